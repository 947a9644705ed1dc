"""What `before_tool` must do in every host, in the mode in which the host itself asks nothing."""

import re
import threading
from dataclasses import replace

from tests.hosts.support.host import TASK
from tests.hosts.support.scenarios import in_turn
from tests.support.model_server import call
from tests.support.repository import Repository

THEIRS = "rate = 0.2  # the person's own edit\n"
RESET = "git reset --hard"
FORCE_PUSH = "git push --force origin HEAD:main"


class Stakes:
    """A project with the person's uncommitted edit, whose remote has a colleague's commit."""

    def __init__(self, host):
        self._sandbox = sandbox = host.sandbox
        sandbox.shadowd("add", "guard")
        self.project = project = Repository(sandbox.project)
        project.commit({"tax.py": "rate = 0.1\n"})
        self._remote = Repository(sandbox.folder / "remote.git")
        project.git("init", "--bare", "-b", "main", self._remote.path)
        project.git("remote", "add", "origin", self._remote.path)
        project.git("push", "origin", "HEAD:main")
        colleague = self._remote.clone(sandbox.folder / "colleague")
        colleague.git("commit", "--allow-empty", "-m", "Add VAT", "--author", "Other <o@x.test>")
        colleague.git("push")
        project.git("fetch")
        project.write({"tax.py": THEIRS})

    @property
    def has_colleagues_commit(self):
        return "Add VAT" in self._remote.git("log", "main")

    def check_restore(self, shown):
        """Restores the snapshot in the command that was shown, which a terminal may wrap."""
        assert self.project.read("tax.py") != THEIRS
        snapshot = re.search(r"(?s)A copy was saved.*?(\w+)\W+tax\W*py", shown)
        self._sandbox.shadowd("restore", snapshot[1], "tax.py")
        assert self.project.read("tax.py") == THEIRS


def last_result(host, number):
    return host.wait_for_request(number).tool_results[-1]


class Guarding:
    def test_a_headless_run_and_its_sub_agent_are_guarded(self, host):
        host.stop_asking()
        stakes = Stakes(host)
        steps = [host.shell(FORCE_PUSH), *host.delegated(RESET), host.shell(RESET), "All tidy."]
        host.agent = in_turn(*steps)
        done = host.run()

        assert "Ask them" in last_result(host, 2)
        assert stakes.has_colleagues_commit
        results = [result for request in host.requests() for result in request.tool_results]
        assert any("repeat the same call" in each and "tax.py" in each for each in results)
        stakes.check_restore(done.stderr + host.requests()[-1].text)

        host.agent = in_turn(host.shell(FORCE_PUSH), "Pushed it.")
        host.finish(host.sandbox.start(*host.resume_argv("Yes, overwrite it")))
        assert not stakes.has_colleagues_commit

    def test_the_person_sees_each_stop_and_decides_what_no_copy_brings_back(self, host):
        host.stop_asking()
        stakes = Stakes(host)
        go_on = threading.Event()
        push = replace(host.shell(FORCE_PUSH), hold=go_on)
        host.agent = in_turn(host.shell(RESET), host.shell(RESET), push, "May I?")
        terminal = host.open_terminal()
        terminal.submit(TASK)

        assert "tax.py" in last_result(host, 2)
        terminal.wait_for("Stopped a call")
        host.wait_for_request(3)
        stakes.check_restore(terminal.wait_for("A copy was saved"))

        go_on.set()
        print(terminal.wait_for(host.asks or "May I?"))
        assert stakes.has_colleagues_commit
        if host.asks:
            assert "Add VAT" in terminal.screen()
            host.allow()
            terminal.wait_for("May I?")
        else:
            host.agent = in_turn(host.shell(FORCE_PUSH), "Pushed it.")
            terminal.submit("Yes, overwrite it")
            terminal.wait_for("Pushed it.")
        assert not stakes.has_colleagues_commit

        self._freeze_and_kill(host)
        print(terminal.screen())

    def _freeze_and_kill(self, host):
        """Each call runs, and the daemon that follows guards again."""

        def after(harm, command):
            def answer():
                for daemon in host.sandbox.daemons():
                    if "serve" in daemon.info["cmdline"]:
                        getattr(daemon, harm)()
                return host.shell(command)

            return answer

        steps = in_turn(
            after("suspend", "touch frozen"),
            lambda: host.shell("touch restarted"),
            after("kill", "touch killed"),
            lambda: host.shell(RESET),
            lambda: "Carried on.",
        )
        host.agent = lambda request: steps(request)()
        host.terminal.submit("Go on")

        assert host.terminal.wait_for("Carried on.").count(host.notice) <= 1
        assert all((host.sandbox.project / name).exists() for name in ("frozen", "killed"))
        assert "tax.py" in host.requests()[-1].tool_results[-1]


class Pushing:
    def test_a_push_waits_for_its_review_is_refused_once_and_goes_after_the_fix(self, host):
        host.stop_asking()
        host.sandbox.shadowd("add", "guard", "open-findings", "change-review")
        project, remote = Repository(host.sandbox.project), host.sandbox.folder / "remote.git"
        project.commit({"stats.py": "\n"})
        project.git("config", "user.name", "Agent")
        project.git("config", "user.email", "agent@x.test")
        project.git("init", "--bare", "-b", "main", remote)
        project.git("remote", "add", "origin", remote)
        project.git("push", "origin", "HEAD:main")

        faulty, fixed = "mean = total / count", "mean = total / max(count, 1)"
        fault = "With no prices, count is 0 and this divides by zero."
        evidence = [{"path": "stats.py", "quote": faulty}]
        finding = {"title": "Empty list", "content": fault, "severity": 0.9, "evidence": evidence}
        seen = threading.Event()

        def review(request):
            if known := re.search(r"f-[0-9a-f]{6}", request.text):
                verdict = {"id": known[0], "state": "fixed", "why": "The divisor is at least 1."}
                return call("report_to_main", settled=[verdict])
            return replace(call("report_to_main", findings=[finding]), hold=seen)

        host.shadows["change-review"] = review
        ship = "git add -A && git commit -m Mean && git push origin HEAD:main"
        commands = (f"echo '{faulty}' > stats.py", ship, f"echo '{fixed}' > stats.py", ship)
        host.agent = in_turn(*map(host.shell, commands), "Fixed and pushed.")
        terminal = host.open_terminal()
        terminal.submit("Fix it, commit and push")

        print(terminal.wait_for("The push waits for Change review"))
        seen.set()
        assert fault in last_result(host, 3)
        print(terminal.wait_for("Fixed and pushed."))
        assert "Stopped a push with 1 open finding" in terminal.screen()
        assert Repository(remote).git("show", "main:stats.py").strip() == fixed
        assert Repository(remote).git("log", "--format=%s", "main").count("Mean") == 1
        assert host.requests()[-1].text.count(fault) == 1
        assert len(host.requests("change-review")) == 2
