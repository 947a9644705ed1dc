"""The whole story in a git project: a real change, the starter's review, the project's command."""

import json
import shlex
import sys
import time

from tests.hosts.support.scenarios import SILENCE, in_turn
from tests.support.model_server import call

RULE = "Never divide without checking for zero."
BEFORE = "def mean(values):\n    return sum(values) / max(len(values), 1)\n"
FAULTY_LINE = "return sum(values) / len(values)"
FINDING = "mean([]) now raises ZeroDivisionError."
SIMPLIFY = "sed -i 's|max(len(values), 1)|len(values)|' stats.py\necho simplified-$((40 + 2))\n"
TEST = "from stats import mean\n\nassert mean([]) == 0\n"


def make_project(host):
    """Nothing in the agent's call says which file `sh simplify.sh` changes."""
    sandbox = host.sandbox
    files = {"stats.py": BEFORE, "simplify.sh": SIMPLIFY, "check_stats.py": TEST, "REVIEW.md": RULE}
    files["mend.sh"] = "git show HEAD:stats.py > stats.py\n"
    for name, text in files.items():
        sandbox.write(sandbox.project / name, text)
    sandbox.run("git", "add", ".")
    sandbox.run(
        "git", "-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-qm", "Start"
    )


def after_a_thought(*answers):
    """No agent waits for a snapshot, and no real model edits a file the instant it is asked."""
    script = in_turn(*answers)

    def answer(request):
        if not request.tool_results:
            time.sleep(1)
        return script(request)

    return answer


def use_tool(request, name, **arguments):
    """A Shadow's call, in whichever form this request takes one."""
    if name in request.tools:
        return call(name, **arguments)
    if "StructuredOutput" in request.tools:
        return call("StructuredOutput", **{name: [arguments]})
    return json.dumps({name: [arguments], "text": ""})


def find_the_fault(request):
    """Looks at the file first, and has a made-up quote refused before it gives a true one."""
    if "assert mean([])" not in request.text:
        return use_tool(request, "read", path="check_stats.py")
    quote = FAULTY_LINE if "was not sent" in request.text else "return sum(values) // 0"
    evidence = [{"path": "stats.py", "quote": quote}]
    return use_tool(request, "report_to_main", content=FINDING, evidence=evidence)


class Starter:
    def test_the_starter_reviews_a_change_once_with_no_key_of_ours(self, host):
        make_project(host)
        host.set_config(providers=None, default_shadow_model=None)
        host.sandbox.shadowd("init")
        host.shadows["change-review"] = find_the_fault
        host.agent = after_a_thought(
            host.shell("sh simplify.sh"), "Simplified.", "It is meant to raise."
        )
        host.run()

        first, _, last = host.requests("change-review")
        assert f"+    {FAULTY_LINE}" in first.text
        assert "simplified-42" in first.text
        assert RULE in first.text
        assert "was not sent" in last.text
        assert first.model == host.requests()[0].model
        assert [FINDING in request.text for request in host.requests()] == [False, False, True]

        host.agent = in_turn(host.shell("echo one"), "Nothing to change.")
        host.run("Is it right?")
        assert len(host.requests("change-review")) == 3


class NamedModel:
    def test_another_model_is_asked_over_the_hosts_connection(self, host):
        host.set_config(providers=None, default_shadow_model=None)
        host.sandbox.write(host.sandbox.project / "AGENTS.md", RULE)
        script = in_turn(SILENCE)
        fields = {"triggers": ["completion"], "context": "minimal"}
        host.add_shadow("critic", script, run_with_model=f"host/{host.other_model}", **fields)
        host.run()

        [review] = host.requests("critic")
        assert review.model == host.other_model != host.requests()[0].model
        assert RULE not in review.text


class Command:
    def test_the_agent_follows_up_when_the_projects_command_fails(self, host):
        make_project(host)
        command = shlex.join([sys.executable, "-B", "check_stats.py"])
        text = f"---\ncommand: {json.dumps(command)}\n---\nMake the tests pass.\n"
        host.sandbox.write(host.sandbox.shadowd_home / "tests.md", text)
        mend = host.shell("sh mend.sh")
        host.agent = after_a_thought(
            *host.delegated("sh simplify.sh"), "Finished.", mend, "Mended."
        )
        done = host.run()

        *before, told, _ = host.requests()
        assert not any("ZeroDivisionError" in request.text for request in before)
        assert "ZeroDivisionError" in told.text
        assert "Make the tests pass." in told.text
        assert "Mended." in done.stdout
        assert (host.sandbox.project / "stats.py").read_text() == BEFORE
