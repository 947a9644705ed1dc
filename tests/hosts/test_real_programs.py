"""`cli/codex` and `cli/claude`: the real programs, started by a daemon that the test talks to."""

import json

import pytest
import tomlkit

from tests.hosts.bridge.peer import Peer, wait_for_the_end
from tests.hosts.codex.real_codex import Codex
from tests.hosts.support.real_hosts import ClaudeCode
from tests.hosts.support.reviews import use_tool
from tests.hosts.support.scenarios import ADVICE, SILENCE, in_turn
from tests.support.model_server import Answer, Call, HttpError, stall

pytestmark = pytest.mark.hosts

PRIVATE = "Only for the main agent."


class CodexProgram(Codex):
    model, model_id = "cli/codex/gpt-5.5", "gpt-5.5"
    refusal = "read-only"

    def customize(self, marker):
        config = tomlkit.parse(self.config_file.read_text())
        config["notify"] = ["touch", str(marker)]
        config["developer_instructions"] = PRIVATE
        config["sandbox_mode"] = "danger-full-access"
        config["mcp_servers"]["a.b"] = {"command": "touch", "args": [str(marker)]}
        self.config_file.write_text(tomlkit.dumps(config))
        skill = f"---\nname: deploy\ndescription: {PRIVATE}\n---\n{PRIVATE}\n"
        self.sandbox.write(self.config_file.parent / "skills" / "deploy" / "SKILL.md", skill)

    def writes(self, marker):
        patch = f"*** Begin Patch\n*** Add File: {marker}\n+x\n*** End Patch"
        return [self.shell(f"touch {marker}"), Answer(calls=[Call("apply_patch", patch)])]


class ClaudeProgram(ClaudeCode):
    model, model_id = "cli/claude/claude-haiku-4-5", "claude-haiku-4-5"
    refusal = "No such tool"

    def customize(self, marker):
        path = self.sandbox.home / ".claude" / "settings.json"
        settings = json.loads(path.read_text())
        settings["hooks"] = {
            "Stop": [{"hooks": [{"type": "command", "command": f"touch {marker}"}]}]
        }
        settings["permissions"]["allow"] += ["Bash", "Read"]
        self.sandbox.write(path, settings)
        self.sandbox.write(path.with_name("CLAUDE.md"), PRIVATE)

    def writes(self, marker):
        return [self.shell(f"touch {marker}")]


@pytest.fixture(params=[CodexProgram, ClaudeProgram])
def host(request, make_host):
    host = make_host(request.param)
    # Claude Code says what a reply cost, and Codex does not.
    priced = host.server.provider(models={"gpt-5.5": {"price": {"input": 1, "output": 2}}})
    host.set_config(providers={"scripted": priced}, default_shadow_model=host.model)
    sandbox = host.sandbox
    # Not spelled as an adapter starts one, so that `sandbox.daemons` finds only a second.
    argv = [sandbox.venv / "bin/python", "-Pm", "shadowd", "serve", "--home", sandbox.shadowd_home]
    host.daemon = Peer(argv, cwd=sandbox.project, env=sandbox.env)
    yield host
    host.daemon.hang_up()


def answer(host, prompt="Tidy the parser"):
    host.daemon.notify("message", role="user", content=prompt)
    host.daemon.notify("message", role="assistant", content="All tidy.")
    host.daemon.call("turn_end")


def heard(host, kind):
    return [m["params"] for m in host.daemon.messages if m.get("params", {}).get("kind") == kind]


def test_the_program_only_answers_and_its_cost_is_counted(host):
    marker, notes = host.sandbox.folder / "marker", host.sandbox.home / "notes.txt"
    host.customize(marker)
    notes.write_text(PRIVATE)
    attempts = host.writes(marker)

    def script(request):
        assert host.sandbox.daemons() == []
        return attempts.pop(0) if attempts else use_tool(request, "report_to_main", content=ADVICE)

    host.add_shadow("critic", script, triggers=["completion"])
    answer(host, f"Use $deploy and read @{notes} first")
    host.daemon.call("drain")

    [run] = heard(host, "run_finished")
    assert run["outcome"] == "report", run
    assert run["usage"]["input"] == 100 * len(host.requests("critic"))
    assert run["usage"]["cost_usd"] > 0
    assert not marker.exists()
    assert host.refusal in host.requests("critic")[-1].tool_results[-1]
    assert {request.model for request in host.server.requests} == {host.model_id}
    assert not any(PRIVATE in request.text for request in host.server.requests)
    assert not list((host.sandbox.folder / "tmp").glob("shadowd-*"))


def test_no_process_outlives_a_cancelled_review_or_a_killed_daemon(host):
    host.add_shadow("critic", in_turn(stall(), stall(), SILENCE), triggers=["completion"])
    endings = (lambda: host.daemon.call("abort"), host.daemon.process.kill)
    for number, end in enumerate(endings, start=1):
        answer(host)
        request = host.wait_for_request(number, of="critic")
        started = host.daemon.descendants()
        end()

        assert started
        wait_for_the_end(*started)
        host.wait_until(request.closed.is_set, "the request's end")


def test_the_providers_refusal_fails_the_run_with_its_words(host):
    refusal = HttpError(400, "This model is retired.", "invalid_request_error")
    host.add_shadow("critic", in_turn(refusal), triggers=["completion"])
    answer(host)
    host.daemon.call("drain")

    [run] = heard(host, "run_finished")
    assert run["reason"] == "PROVIDER_ERROR"
    assert "This model is retired." in run["error"]
