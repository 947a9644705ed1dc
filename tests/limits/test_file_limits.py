"""docs/reference.md and limits.md: the size of the home, and the caps on fields and keys."""

import json

import pytest

from tests.support.daemon import HomeFolder
from tests.support.model_server import Answer, Call, call, stall

LARGEST_FILE = 256 * 1024
FIELD_CAPS = {"timeout_seconds": 600, "max_turns": 32, "max_tool_calls": 128}
KEY_CAPS = {"max_parallel_shadows": 16, "default_max_turns": 32, "default_max_tool_calls": 128}
KEY_CAPS["default_shadow_timeout_seconds"] = 600
DISCOVERY_CAPS = {"max_suggested_actions": 8, "timeout_seconds": 600}


def raised(caps, by):
    return {name: cap + by for name, cap in caps.items()}


def pad(file, size, filler=b" "):
    file.write_bytes(file.read_bytes().ljust(size, filler))


def problems(host):
    return host.call("status")["problems"]


@pytest.mark.parametrize("name", ["rule.md", "config.json", "holdout-keys.json", "projects.json"])
def test_a_file_past_256_kib_is_refused(home, project, host, name):
    home.shadow("rule", holdout=True)
    home.configure()
    (home.path / "holdout-keys.json").write_text('{"rule": ["plum-pudding"]}')
    (home.path / "projects.json").write_text("{}")
    pad(home.path / name, LARGEST_FILE)
    assert problems(host) == []
    pad(home.path / name, LARGEST_FILE + 1)
    refused = [each["path"] for each in problems(host) if "262,144 bytes" in each["message"]]
    assert refused == [str(home.path / name)]


def test_a_home_past_2000_files_is_not_loaded(tmp_path):
    home = HomeFolder(tmp_path / "crowded")
    home.shadow("rule", check="stuck-loop")
    for number in range(1999):
        (home.path / f"{number}.txt").touch()
    assert home.cli("validate").returncode == 0
    (home.path / "one-more.txt").touch()
    refused = home.cli("validate")
    assert (refused.returncode, "over 2,000 files" in refused.stdout) == (1, True)


def test_a_home_past_4_mib_is_not_loaded(home, host):
    (home.path / "config.json").unlink(missing_ok=True)
    for number in range(16):
        pad(home.shadow(f"rule-{number}"), LARGEST_FILE)
    assert len(host.call("list_shadows")["shadows"]) == 16
    home.shadow("one-more")
    listed = host.call("list_shadows")
    assert (listed["shadows"], "4,194,304 bytes" in str(listed["problems"])) == ([], True)


@pytest.mark.parametrize(("field", "size"), [("description", 65_500), ("pattern", 4000)])
def test_an_oversized_field_stops_only_its_shadow(home, host, field, size):
    home.shadow("fits", **{field: "x" * size})
    refused = home.shadow("over", **{field: "x" * (size + (1 if field == "pattern" else 40))})
    assert [shadow["id"] for shadow in host.call("list_shadows")["shadows"]] == ["fits"]
    assert [each["path"] for each in problems(host)] == [str(refused)]


@pytest.mark.timeout(30)
def test_a_file_full_of_carriage_returns_is_read(home, host):
    for number in range(8):
        pad(home.shadow(f"rule-{number}"), LARGEST_FILE, b"\r")
    listed = host.call("list_shadows")
    assert (len(listed["shadows"]), listed["problems"]) == (8, [])


def test_an_id_past_64_characters_is_refused(home, host):
    home.shadow("a" * 64)
    too_long = home.shadow("a" * 65)
    assert [shadow["id"] for shadow in host.call("list_shadows")["shadows"]] == ["a" * 64]
    assert [(each["path"], each["level"]) for each in problems(host)] == [(str(too_long), "error")]


def test_a_probability_outside_0_to_1_is_an_error(home, host):
    for value, errors in (0, 0), (1, 0), (-0.001, 2), (1.001, 2):
        home.shadow("critic", activation_probability=value)
        home.configure(heartbeat_probability=value)
        assert [each["level"] for each in problems(host)] == ["error"] * errors


@pytest.mark.parametrize(("past", "warnings"), [(0, 0), (1, 9)])
def test_a_number_over_its_cap_warns_and_the_cap_is_used(home, host, past, warnings):
    home.shadow("critic", **raised(FIELD_CAPS, past))
    home.configure(**raised(KEY_CAPS, past), discovery=raised(DISCOVERY_CAPS, past))
    status = host.call("status")
    assert [each["level"] for each in status["problems"]] == ["warning"] * warnings
    assert KEY_CAPS.items() <= status["config"].items()
    assert DISCOVERY_CAPS.items() <= status["config"]["discovery"].items()
    fields = json.loads(home.cli("config", "--shadow", "critic", "--json").stdout)
    assert FIELD_CAPS.items() <= fields.items()


def test_a_run_stops_at_32_turns_and_128_tool_calls(home, server, host):
    home.shadow("critic", triggers=[], **raised(FIELD_CAPS, 1))
    server.script = lambda request: call("ls")
    host.call("run", shadow_id="critic")
    assert (host.event("run_finished")["reason"], len(server.requests)) == ("TURN_LIMIT", 32)
    server.script = lambda request: Answer(calls=[Call("ls") for _ in range(129)])
    host.call("run", shadow_id="critic")
    assert host.event("run_finished")["tools"] == {"ls": 128}
    assert server.requests[-1].tool_results[-1].startswith("No tool calls are left.")


def test_16_runs_go_at_once_and_32_wait(home, server, host):
    server.script = stall()
    home.configure(max_parallel_shadows=17)
    for number in range(16 + 32 + 1):
        home.shadow(f"critic-{number}", triggers=["completion"])
    host.prompt()
    host.answer()
    decisions = [each["decision"] for each in host.event("schedule")["decisions"]]
    assert sorted(decisions) == ["queue_full"] + ["queued"] * 32 + ["started"] * 16
    assert len(server.wait_for(16)) == 16
    assert len(host.call("status")["running"]) == 16
