"""Two findings from their review to their end, as the person sees them in the terminal."""

import json
import re
import threading
from dataclasses import replace

from tests.hosts.support.host import TASK
from tests.hosts.support.reviews import after_a_thought
from tests.hosts.support.scenarios import in_turn
from tests.support.model_server import call

FILE = "__init__.py"
DIVIDES, LEAKS = "sum(values) / len(values)", "open(path).read()"
EMPTY, UNCLOSED = "mean([]) divides by zero.", "load() never closes its file."
SCRIPTS = {
    "faulty.txt": f"def mean(values):\n    return {DIVIDES}\n\n\n"
    f"def load(path):\n    return {LEAKS}\n",
    "simplify.sh": f"cp faulty.txt {FILE}\n",
    "mend.sh": f"sed -i 's|/ len(values)|/ max(len(values), 1)|' {FILE}\n",
}


def finding(title, content, quote, severity):
    evidence = [{"path": FILE, "quote": quote}]
    return {"title": title, "content": content, "severity": severity, "evidence": evidence}


def listed(host, *options):
    found = json.loads(host.sandbox.shadowd("findings", "--json", *options).stdout)["findings"]
    return [(each["title"], each["state"]) for each in found]


class Findings:
    shadow = "/shadow"
    """What the person types before `findings` or `fix`."""

    def test_one_finding_is_fixed_and_one_stays_open_for_the_next_session(self, host):
        sandbox, released = host.sandbox, threading.Event()
        for name, text in SCRIPTS.items():
            sandbox.write(sandbox.project / name, text)
        sandbox.run("git", "add", ".")
        sandbox.run("git", "-c", "user.name=t", "-c", "user.email=t@t", "commit", "-qm", "Start")
        both = [finding("Empty list", EMPTY, DIVIDES, 0.9), finding("Leak", UNCLOSED, LEAKS, 0.6)]

        def review(request):
            if not (shown := re.search(r"\bf-[0-9a-f]{6}\b", request.text)):
                return call("report_to_main", findings=both)
            verdict = {"id": shown[0], "state": "fixed", "why": "The divisor is at least 1."}
            answer = call("report_to_main", findings=both[1:], settled=[verdict])
            return replace(answer, hold=released)

        fields = {"triggers": ["completion"], "sees": ["changes"], "when_changed": ["*.py"]}
        host.add_shadow("critic", review, delivery="carry", **fields)
        write, mend = host.shell("sh simplify.sh"), host.shell("sh mend.sh")
        host.agent = after_a_thought(write, "Written.", mend, "The leak is fine.", "It is a float.")
        terminal = host.open_terminal()
        terminal.submit(TASK)
        terminal.wait_for("The leak is fine.")
        host.wait_for_request(2, of="critic")
        terminal.submit("What does mean() return?")
        terminal.wait_for("It is a float.")
        released.set()
        host.wait_until(lambda: listed(host) == [("Leak", "open")], "the verdict")
        terminal.submit(f"{self.shadow} findings")
        assert f"{FILE}:6" in terminal.wait_for("1 open finding.").partition("It is a float.")[2]

        assert listed(host, "--all") == [("Leak", "open"), ("Empty list", "fixed")]
        assert not re.search(r"\binit\.py|✉", terminal.screen())
        assert len(host.requests("critic")) == 2
        assert [host.requests()[-1].text.count(it) for it in (EMPTY, UNCLOSED)] == [1, 1]
        assert len(host.requests()) == 5

        host.agent = in_turn("Hello again.", "I will close it.")
        terminal.submit(host.new_session)
        host.wait_until(lambda: "It is a float." not in terminal.screen(), "a clear screen")
        terminal.submit("Good morning")
        terminal.wait_for("Hello again.")
        terminal.submit(f"{self.shadow} findings all")
        terminal.wait_for("1 open finding, 1 fixed.")
        terminal.submit(f"{self.shadow} fix")
        terminal.wait_for("I will close it.")
        assert [host.requests()[-1].text.count(it) for it in (EMPTY, UNCLOSED)] == [0, 1]
