"""The soak's findings and guarded calls, each with its own audit."""

import contextlib
import json
import re
import sqlite3
from collections import Counter

from shadowd.store.database import FILE_NAME
from tests.support import model_server as model

FINDING_ID = r"f-[0-9a-f]{6}"
SHIP = "git add -A && git commit -m Work && git push"


def stored(home, query):
    with contextlib.closing(sqlite3.connect(home.path / FILE_NAME)) as db:
        return db.execute(query).fetchall()


class Finder:
    """A reviewer that reports every `broken` line that it is shown, and settles some at random."""

    BODY = "Find the broken lines."

    def __init__(self, dice):
        self._dice = dice
        self._settled = set()

    @classmethod
    def install(cls, home):
        fields = {"when_changed": ["*.py"], "sees": ["changes"], "delivery": "carry"}
        home.shadow("finder", cls.BODY, triggers=["completion"], timeout_seconds=20, **fields)

    def is_asked(self, request):
        return self.BODY in request.text

    def answer(self, request):
        if request.tool_results:
            return "NO_FINDINGS"
        findings = [
            {
                "title": line,
                "content": f"The line `{line}` sets a value that makes the import fail.",
                "severity": 0.9,
                "evidence": [{"path": path, "quote": line}],
            }
            for path, line in set(
                re.findall(r"(?s)(\w+\.py)(?:(?!\.py).)*?(broken = \d+)", request.text)
            )
        ]
        shown = sorted(set(re.findall(FINDING_ID, request.text)))
        fixed = [each for each in shown if self._dice.random() < 0.3]
        self._settled.update(fixed)
        settled = [{"id": each, "state": "fixed", "why": "It is mended."} for each in fixed]
        if not (findings or settled):
            return "NO_FINDINGS"
        return model.call("report_to_main", findings=findings, settled=settled)

    def audit(self, received, home):
        """Each broken line is unique, so a finding that was never settled is news only once."""
        wrong, refused, sent = Counter(), set(), set()
        rows = stored(home, "SELECT id, shadow_id, state FROM findings")
        lasting = {id_ for id_, shadow_id, _ in rows if shadow_id == "finder"} - self._settled
        for message in received:
            event = message.get("params", {})
            if event.get("kind") == "call_decided" and event["decision"] == "deny":
                refused.update(re.findall(FINDING_ID, event["text"]))
            elif message.get("method") == "shadow-report":
                ids = {it["id"] for report in event["reports"] for it in report["findings"]}
                wrong["finding sent after its refusal"] += len(ids & refused & lasting)
                sent |= ids
        reports = stored(home, "SELECT findings FROM reports WHERE state = 'confirmed'")
        arrived = Counter(
            it["id"] for (text,) in reports for it in json.loads(text) if it["is_sent"]
        )
        wrong["finding sent twice"] = sum(arrived[each] > 1 for each in lasting)
        wrong["lost finding"] = len((sent | refused) - {id_ for id_, _, _ in rows})
        wrong["no finding was made"] = not lasting
        wrong["no push was refused"] = not refused
        print("Findings:", dict(Counter(state for _, _, state in rows)), end=", ")
        print(f"{len(sent):,} sent, {len(refused):,} in refusals")
        return wrong


class Guarded:
    """Asks about calls, and runs none. It does not wait, so other events meet the held calls."""

    def __init__(self, host):
        self._host = host
        self._asked = {}
        self._answers = {}

    def read(self, session):
        self._ask("read", "git status && cat a.py", session)

    def ship(self, session):
        self._ask("ship", SHIP, session)

    def ship_a_fault(self, session, repo, dice):
        path, content = f"{session['session_id']}.py", f"broken = {dice.getrandbits(30)}\n"
        repo.write({path: content})
        self._host.tool_turn("write", {"path": path, "content": content}, "Written.", **session)
        self.ship(session)

    def delete_work(self, session, repo):
        """The file is ignored, so no session takes it for its agent's, and git leaves it alone."""
        name = f"notes-{len(self._asked)}.private"
        (repo.path / ".git/info/exclude").write_text("*.private\n")
        repo.write({name: "The person's only copy.\n"})
        self._ask("delete", f"rm {name}", session)

    def _ask(self, kind, command, session):
        call = {
            "id": f"guarded{len(self._asked)}",
            "name": "bash",
            "arguments": {"command": command},
        }
        self._asked[self._host.begin("before_tool", **call, **session)] = kind

    def await_answers(self):
        """Raises if a call is never answered."""
        for request_id in self._asked.keys() - self._answers.keys():
            decision = self._host.result(request_id)["decision"]
            self._answers[request_id] = self._asked[request_id], decision

    def audit(self, home):
        answers = Counter(self._answers.values())
        print("Guarded calls:", {" ".join(key): count for key, count in sorted(answers.items())})
        told = self._host.events("call_decided")
        ((kept,),) = stored(home, "SELECT count(*) FROM stops")
        return Counter(
            {
                "reading call stopped": answers["read", "deny"],
                "work deleted with no refusal": answers["delete", "allow"],
                "stop told but not stored": abs(len(told) - kept),
            }
        )
