"""`open-findings` in the real process, on a real repository with a bare remote."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.daemon.test_before_tool import TOKEN
from tests.e2e.test_findings import DIVIDES, EMPTY, finds, held, listed, sent
from tests.support.model_server import Answer, ModelServer, call
from tests.support.repository import Repository
from tests.support.working import FILES, Working

FAULTY = f"def mean(prices):\n    {DIVIDES}\n"
FIXED = f"def mean(prices):\n    if not prices:\n        return 0\n    {DIVIDES}\n"
REWRITTEN = "def mean(prices):\n    return total(prices) / max(len(prices), 1)\n"
SHIP = "git add -A && git commit -m x && git push"
ALLOWED = {"decision": "allow", "reason": "", "shadow_id": None}


def settles(request):
    verdict = {"id": re.search(r"f-[0-9a-f]{6}", request.text)[0], "state": "fixed", "why": "Yes."}
    return call("report_to_main", settled=[verdict])


class Shipping(Working):
    def ask(self, command, **params):
        """Asks about a command, and runs nothing."""
        self._calls += 1
        call_id = f"asked{self._calls}"
        params |= {"id": call_id, "name": "bash", "arguments": {"command": command}}
        return self.host.call("before_tool", **params)

    def refuses(self, command):
        return self.ask(command)["decision"] == "deny"

    @property
    def notice(self):
        return self.host.events("call_decided")[-1]["text"]


@pytest.fixture
def server():
    with ModelServer(lambda request: finds(EMPTY)) as running:
        yield running


@pytest.fixture
def start(home, project, spawn, server, tmp_path):
    def start(**config):
        repository = Repository.create(project, FILES)
        repository.git("init", "--bare", tmp_path / "remote.git")
        repository.git("remote", "add", "origin", tmp_path / "remote.git")
        repository.git("push", "-u", "origin", "HEAD")
        home.configure(**server.config() | config)
        home.shadow("open-findings", check="open-findings")
        fields = {"when_changed": ["**"], "sees": ["changes"], "min_severity": 0.5}
        home.shadow("review", triggers=["completion"], delivery="carry", **fields)
        return Shipping(spawn(), repository).prompt().write("stats.py", FAULTY)

    return start


def test_a_push_waits_for_its_review_is_refused_and_goes_after_the_fix(start, server):
    work = start()
    answer = work.ask(SHIP)
    assert (answer["decision"], answer["shadow_id"]) == ("deny", "open-findings")
    assert re.search(rf"stats.py:2: Empty list\n> +{re.escape(DIVIDES)}", answer["reason"])
    assert work.notice.startswith("Stopped a push with 1 open finding: stats.py:2 Empty list")

    server.script = settles
    assert work.write("stats.py", FIXED).ask(SHIP) == ALLOWED
    work.shell(SHIP).answer()
    assert listed(work.host, all=True) == [("Empty list", "fixed")]
    assert (sent(work.host), len(server.requests)) == ([], 2)
    assert "✉" not in str(work.host.call("status"))
    assert [it for it in work.host.call("inbox_list")["reports"] if not it["read"]] == []


def test_a_commit_and_then_its_push_are_each_refused_once(start, server):
    work = start().answer()
    commit = "git add . && git commit -m x"
    assert [work.refuses(commit), work.refuses(commit)] == [True, False]
    work.shell(commit)
    assert [work.refuses("git push"), work.refuses("git push origin HEAD")] == [True, False]
    assert work.notice.startswith("The push went with 1 open finding")
    assert len(server.requests) == 1


def test_only_what_a_call_really_holds_counts(start):
    work = start().write("notes.md", "More.\n").answer()
    for command in (
        "git commit -am 'Leaves the untracked file out'",
        "git add notes.md && git commit -m x && git push",
        "git add -A && git commit -m x notes.md",
        "git add -A && git reset stats.py && git commit -m x",
        "git add -A && git push",
        "echo 'git add -A && git commit'",
    ):
        assert work.ask(command) == ALLOWED, command
    work.shell("git switch -c topic && git add -A && git commit -m x && git switch -")
    assert work.ask("git push") == work.ask("git push origin :topic") == ALLOWED
    assert work.refuses("git merge topic && git push")


def test_a_fix_that_is_not_committed_does_not_clear_the_push(start, server):
    work = start().shell("git add -A && git commit -m x").answer()
    server.script = settles
    work.write("stats.py", REWRITTEN)
    assert work.ask("git commit -am 'A commit does not wait'") == ALLOWED
    assert "the fix is not in" in work.ask("git push")["reason"]


def test_a_pull_request_holds_what_was_pushed_before(start):
    work = start().shell("git switch -c topic && git add -A && git commit -m x")
    work.shell("git push -u origin topic")
    assert work.ask("git push") == ALLOWED
    assert "The pull request holds" in work.ask("gh pr create --fill")["reason"]


def test_a_minor_finding_stops_nothing(start, server):
    server.script = finds(EMPTY | {"severity": 0.2})
    work = start()
    assert work.ask(SHIP) == ALLOWED
    assert listed(work.host) == [("Empty list", "open")]


def test_a_command_runs_before_the_push_and_again_after_the_fix(start, server, home):
    server.script = "NO_FINDINGS"
    home.shadow("lint", command="! grep -n prices stats.py", when_changed=["*.py"])
    work = start()
    assert "def mean(prices)" in work.ask(SHIP)["reason"]
    assert work.write("stats.py", "mean = 0\n").ask(SHIP) == ALLOWED


def test_a_slow_review_is_waited_for_only_so_long_and_reports_later(start, server):
    server.script = slow = held(finds(EMPTY))
    work = start(push_wait_seconds=2)
    assert not work.refuses(SHIP)
    assert work.notice == "The push went unreviewed: review did not finish in time."
    assert "The push waits for review" in work.host.events("still_deciding")[-1]["text"]
    slow.hold.set()
    work.settle()
    assert sent(work.host) == ["Empty list"]


def test_what_the_person_saves_while_a_push_waits_is_not_the_agents(start, server):
    server.script = slow = held(Answer("NO_FINDINGS"))
    work = start()
    with ThreadPoolExecutor() as pool:
        asked = pool.submit(work.ask, SHIP)
        server.wait_for(1)
        work.repository.write({"notes.md": "The person's own.\n"})
        slow.hold.set()
        assert asked.result() == ALLOWED
    work.settle().answer()
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("config", "why"),
    [
        ({}, "shadowd is paused"),
        ({"push_wait_seconds": 0}, "push_wait_seconds is 0"),
        ({"hard_budget_tokens": 0}, "the budget is spent"),
        ({"default_shadow_model": None}, "review has no model that it can use"),
    ],
)
def test_it_spends_nothing_that_was_not_allowed_and_says_so(start, server, config, why):
    work = start(**config)
    if not config:
        work.host.call("pause")
    assert not work.refuses(SHIP)
    assert (work.notice, server.requests) == (f"The push went unreviewed: {why}.", [])


@pytest.mark.parametrize("removal", ["echo 'TOKEN = None' > keys.py", "rm keys.py"])
def test_a_secret_that_only_an_earlier_commit_holds_stops_the_push(start, server, home, removal):
    server.script = "NO_FINDINGS"
    home.shadow("secret-leak", check="secret-leak")
    work = start().write("keys.py", f'TOKEN = "{TOKEN}"\n').shell("git add -A && git commit -m x")
    assert work.refuses("git push")
    work.shell(removal)
    assert work.ask("git commit -a --amend -m x && git push") == ALLOWED
    work.shell("git commit -am 'Remove the token'")
    reason = work.ask("git push")["reason"]
    assert "an earlier commit" in reason
    assert TOKEN not in reason
    assert not work.refuses("git push")
    work.shell("git reset --soft @{upstream} && git commit -m x")
    assert work.ask("git push") == ALLOWED


def test_a_finding_made_above_a_repository_belongs_to_that_repository(home, project, spawn, server):
    inner = Repository.create(project / "shop", FILES)
    home.configure(**server.config())
    home.shadow("open-findings", check="open-findings")
    home.shadow("review", triggers=["completion"], when_changed=["**"], sees=["changes"])
    server.script = finds(EMPTY | {"evidence": [{"path": "shop/stats.py", "quote": DIVIDES}]})
    above = Shipping(spawn(), Repository(project)).prompt().write("shop/stats.py", FAULTY).answer()
    assert "shop/stats.py:2: Empty list" in above.host.report()["text"]
    assert above.refuses(f"cd shop && {SHIP}")

    inside = Shipping(spawn(cwd=inner.path), inner).prompt()
    assert listed(inside.host) == listed(above.host) == [("Empty list", "open")]
    assert inside.refuses(SHIP)

    server.script = settles
    above.prompt().write("shop/stats.py", FIXED).answer()
    assert listed(inside.host, all=True) == [("Empty list", "fixed")]


def test_a_push_from_a_linked_work_tree_holds_only_its_own_findings(start, tmp_path):
    work, tree = start().shell("rm stats.py"), tmp_path / "linked"
    command, file = f"git worktree add -b topic {tree}", str(tree / "stats.py")
    work.announced("bash", {"command": command}, command)
    work.announced("write", {"path": file, "content": FAULTY}, {file: FAULTY}, cwd=tree)
    assert "stats.py:2: Empty list" in work.ask(SHIP, cwd=str(tree))["reason"]
    assert work.ask(SHIP) == ALLOWED
