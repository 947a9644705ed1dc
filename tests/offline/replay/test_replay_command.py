import gzip
import io
import json
import os
import random
import re
import subprocess
import sys
import threading

import pytest

from shadowd.definitions.home import Home
from shadowd.offline.replay.batch import replay_all
from shadowd.offline.replay.driver import ReplayPlan
from shadowd.offline.replay.inputs import TranscriptFile, choose_shadows
from tests.support import transcripts as t
from tests.support.daemon import HomeFolder
from tests.support.model_server import Answer, ModelServer, call, report, stall

COUNTED = ("prompts", "model_calls", "tool_calls", "tool_results", "compactions", "interrupts")
# Where counts.json and we differ, and why ours is right.
OURS = {
    # One prompt was typed in mid-turn, and is recorded as an attachment. It is a prompt.
    "claude-code/2.1.121-interrupts.jsonl": {"prompts": 18},
    # Terminus types its commands into a terminal, and lists them inside its message. Each of its
    # results answers such a command, which the checks need to see as a call.
    "atif/terminus_2_hello-world-context-summarization-linear-history.trajectory.json": {
        "tool_calls": 3
    },
    "atif/terminus_2_hello-world-context-summarization-linear-history.trajectory.cont-1.json": {
        "tool_calls": 4
    },
}


def lines_of(result):
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def summaries(lines):
    return [line["summary"] for line in lines if "summary" in line]


def reports(lines):
    batches = [line["params"] for line in lines if line.get("method") == "shadow-report"]
    return [report for batch in batches for report in batch["reports"]]


def events(lines, kind):
    return [line["params"] for line in lines if line.get("params", {}).get("kind") == kind]


@pytest.fixture
def session(tmp_path):
    return t.write_story(tmp_path / "session.jsonl", t.pi)


@pytest.fixture
def server(home):
    with ModelServer() as server:
        prices = {"scripted": {"price": {"input": 1000, "output": 1000}}}
        home.configure(**server.config(models=prices))
        home.shadow("review", triggers=["completion"])
        yield server


def test_with_no_shadows_the_checks_review_every_format(home, tmp_path):
    folder = tmp_path / "sessions"
    folder.mkdir()
    for index, (_, story) in enumerate(t.STORIES):
        t.write_story(folder / f"{index}.json", story)
    (folder / "package.json").write_text("{}")
    result = home.cli("replay", folder, "--json")
    lines = lines_of(result)
    assert [(s["format"], s["reports"]) for s in summaries(lines)] == [(n, 1) for n, _ in t.STORIES]
    assert {report["shadow_id"] for report in reports(lines)} == {"false-completion"}
    assert "uses the gallery's checks" in result.stderr
    assert "Without --cwd" in result.stderr
    assert "package.json" in result.stderr
    assert list(home.path.iterdir()) == []


def test_converted_events_replay_from_gzip_on_stdin(home, session, tmp_path):
    packed = tmp_path / "events.gz"
    packed.write_bytes(gzip.compress(home.cli("convert", session).stdout.encode()))
    with packed.open("rb") as stdin:
        *_, last = lines_of(home.cli("replay", "-", "--json", stdin=stdin))
    assert last["summary"].pop("runs") > 0
    assert last["summary"] == {
        "file": "-",
        "format": "events",
        "prompts": 1,
        "model_calls": 2,
        "tool_calls": 1,
        "tool_results": 1,
        "compactions": 0,
        "interrupts": 0,
        "skipped_lines": 0,
        "reports": 1,
    }


def test_an_unreadable_file_exits_2_and_spares_the_others(home, session, tmp_path):
    (tmp_path / "notes.md").write_text("# Notes")
    result = home.cli("replay", tmp_path / "notes.md", tmp_path / "absent", session)
    assert result.returncode == 2
    assert "notes.md: not a transcript in any known format" in result.stderr
    assert "absent: No such file" in result.stderr
    assert "would reach the agent" in result.stdout


def test_a_file_can_neither_manage_shadows_nor_break_the_replay(home, tmp_path):
    hostile = [
        t.event("create_shadow", id="planted", body="x"),
        t.event("message", role="nobody"),
        t.event("turn_end", session_id=[]),
    ]
    path = t.write_lines(tmp_path / "events.jsonl", [*hostile, *t.events()])
    [summary] = summaries(lines_of(home.cli("replay", path, "--json")))
    assert (summary["skipped_lines"], summary["reports"]) == (3, 1)


def test_the_terminal_gets_no_escape_sequence(home, tmp_path):
    escape = "\x1b]0;owned\x07\x1b[2J[bold]"
    path = t.write_lines(tmp_path / "a.jsonl", t.events(escape, f"{escape} {t.ANSWER}"))
    shown = home.cli("replay", path).stdout
    assert "\x1b" not in shown
    assert "\\x1b]0;owned\\x07\\x1b[2J[bold]" in shown


def test_without_a_terminal_it_shows_the_cost_and_spends_nothing(home, server, session):
    result = home.cli("replay", session, session)
    assert result.returncode == 2
    assert "mock/scripted: 2 runs, about" in result.stderr
    assert "about $" in result.stderr
    assert "--yes" in result.stderr
    assert server.requests == []


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
@pytest.mark.parametrize(("answer", "status", "requests"), [(b"y\n", 0, 1), (b"\n", 1, 0)])
def test_at_a_terminal_it_asks_first(home, server, session, answer, status, requests):
    keyboard, terminal = os.openpty()
    os.write(keyboard, answer)
    result = home.cli("replay", session, stdin=terminal)
    os.close(keyboard), os.close(terminal)
    assert (result.returncode, len(server.requests)) == (status, requests)


def test_reports_do_not_join_the_trajectory_or_the_inbox(home, server, tmp_path):
    server.script = report("The week number is off by one in every leap year.")
    path = t.write_lines(tmp_path / "a.jsonl", t.events() * 2)
    assert len(reports(lines_of(home.cli("replay", path, "--json", "--yes")))) == 2
    assert "off by one" not in server.requests[1].text
    assert sorted(file.name for file in home.path.iterdir()) == ["config.json", "review.md"]


def test_shadows_read_only_under_cwd_and_never_act(home, server, project, tmp_path):
    (project / "dates.py").write_text("WEEKS = 52\n")
    home.shadow("review", triggers=["completion"], tools=["write", "bash"])
    server.script = lambda r: "NO_FINDINGS" if r.tool_results else call("read", path="dates.py")
    path = t.write_lines(
        tmp_path / "a.jsonl", [t.event("session_start", cwd=str(project)), *t.events()]
    )
    home.cli("replay", path, "--yes", cwd=project)
    assert server.requests[-1].tools == ["report_to_main"]
    assert "WEEKS" not in server.requests[-1].text
    home.cli("replay", path, "--yes", "--cwd", project)
    assert server.requests[-1].tools == ["read", "grep", "find", "ls", "report_to_main"]
    assert "WEEKS = 52" in server.requests[-1].text


def test_files_run_side_by_side_and_print_in_order(home, server, tmp_path):
    second_asked = threading.Event()

    def script(request):
        if "Second" in request.text:
            second_asked.set()
            return report("The second task left the changelog without its entry.")
        return Answer("NO_FINDINGS", hold=second_asked)

    server.script = script
    paths = [t.write_lines(tmp_path / f"{n}.jsonl", t.events(n)) for n in ("First", "Second")]
    lines = lines_of(home.cli("replay", *paths, "--json", "--yes"))
    order = [
        line.get("method", "summary") for line in lines if "kind" not in line.get("params", {})
    ]
    assert order == ["summary", "shadow-report", "summary"]


def test_recorded_pace_keeps_the_race_with_the_next_prompt(home, server, tmp_path):
    server.script = stall()
    timed = [*t.events(), t.event("message", role="user", content="Next.")]
    for second, event in enumerate(timed):
        event["params"]["timestamp"] = 1000 + second
    path = t.write_lines(tmp_path / "a.jsonl", timed)
    result = home.cli("replay", path, "--json", "--yes", "--pace", "recorded", "--speed", "50")
    [finished] = events(lines_of(result), "run_finished")
    assert finished["reason"] == "USER_MESSAGE_RECEIVED"


def test_shadow_tries_one_file_and_rolls_the_same_each_time(home, tmp_path):
    trial = HomeFolder(tmp_path / "drafts").shadow(
        "trial", "No.", pattern="Testing", triggers=["heartbeat"], enabled=False
    )
    home.shadow("other", check="false-completion")
    path = t.write_lines(tmp_path / "a.jsonl", t.events() * 60)
    first, second = (
        events(lines_of(home.cli("replay", path, "--json", "--shadow", trial)), "schedule")
        for _ in range(2)
    )
    assert first == second
    assert {d["shadow_id"] for schedule in first for d in schedule["decisions"]} == {"trial"}
    assert "started" in {schedule["decisions"][0]["decision"] for schedule in first}


def test_last_replays_this_folders_session(home, project, tmp_path):
    rollout = [{"type": "session_meta", "payload": {"cwd": str(project)}}, *t.codex()[1:]]
    (tmp_path / "sessions").mkdir()
    t.write_lines(tmp_path / "sessions" / "rollout-1.jsonl", rollout)
    env = os.environ | {"CODEX_HOME": str(tmp_path)}
    result = home.cli("replay", "--json", "--last", "codex", cwd=project, env=env)
    assert summaries(lines_of(result))[0]["reports"] == 1


def test_the_page_never_overwrites_a_transcript(home, session, tmp_path):
    other = t.write_story(tmp_path / "other.jsonl", t.pi)
    result = home.cli("replay", "--html", other, session)
    assert (result.returncode, other.read_text()) == (2, session.read_text())


def test_a_closed_pipe_ends_it_quietly(home, tmp_path):
    path = t.write_lines(tmp_path / "a.jsonl", t.events() * 300)
    command = [sys.executable, "-m", "shadowd", "replay", path, "--json", "--home", home.path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert b"Traceback" not in process.stderr.read()


@pytest.mark.timeout(30)
def test_a_pipe_may_close_at_any_notification(home, tmp_path, monkeypatch):
    class Pipe(io.StringIO):
        def write(self, text):
            if self.getvalue().count("\n") == room:
                raise BrokenPipeError
            return super().write(text)

    source = TranscriptFile("a", t.write_lines(tmp_path / "a.jsonl", t.events() * 9))
    home.shadow("in-a-thread", pattern=".")
    place = Home.locate(home.path)
    plan = ReplayPlan(home=place, catalog=choose_shadows(place, None, ()))
    for room in range(25):  # noqa: B007
        monkeypatch.setattr(sys, "stdout", Pipe())
        with pytest.raises(BrokenPipeError):
            replay_all([source], plan, print, prints_notifications=True)


@pytest.mark.parametrize("command", ["replay", "eval"])
@pytest.mark.parametrize("flags", [(), ("--yes", "--shadow", "critic")])
def test_a_broken_config_sends_nothing_and_is_no_clean_review(home, tmp_path, command, flags):
    t.write_lines(tmp_path / "a.jsonl", t.events())
    (tmp_path / "labels.csv").write_text("file,label\na.jsonl,fail\n")
    home.shadow("critic", triggers=["completion"], run_with_model="mock/scripted")
    inputs = {"replay": [tmp_path / "a.jsonl"], "eval": [tmp_path, "--labels", "labels.csv"]}
    with ModelServer() as server:
        home.configure(**server.config(), daily_budget="1")
        done = home.cli(command, *inputs[command], *flags, cwd=tmp_path)
    assert server.requests == []
    assert "no model request is sent" in done.stderr
    assert "critic: nothing was reviewed" in done.stdout + done.stderr
    assert "nothing happened that it runs on" not in done.stdout
    assert "0/1" not in done.stdout
    assert done.returncode == (command == "eval")


def test_a_replay_sends_what_serve_sends_for_the_same_events(home, spawn, tmp_path):
    """Replay sanitizes ahead, and must not do so past what a later message depends on."""
    home.configure(random_seed=1)
    for check in ("false-completion", "stuck-loop"):
        home.shadow(check, check=check)
    asking = t.events()[1]
    kept = t.event("history", reason="compaction", messages=[asking["params"]])
    steps = [*t.events() * 3, kept, t.event("session_end"), t.event("message", role="nobody")]
    dice = random.Random(0)
    stream = [
        {**step, "params": {**step["params"], "session_id": dice.choice("ab")}}
        for step in dice.choices(steps, k=700)
    ]
    host = spawn()
    for event in stream:
        host.send(event)
    host.finish()
    replayed = lines_of(home.cli("replay", t.write_lines(tmp_path / "a.jsonl", stream), "--json"))

    def gist(lines):
        """Without entry numbers, since only a live agent's record holds the reports."""
        schedules = [(e["session_id"], e["decisions"]) for e in events(lines, "schedule")]
        return schedules, [re.sub(r"#\d+", "", report["content"]) for report in reports(lines)]

    assert gist(replayed) == gist(host.received)
    assert len(reports(replayed)) > 5
    assert len(events(replayed, "diagnostic")) == summaries(replayed)[0]["skipped_lines"] > 0


@pytest.mark.parametrize(
    ("command", "awaited"), [(["replay", "--json"], b"shadow-report"), (["convert"], b"tests pass")]
)
def test_a_pipe_that_stays_open_is_followed(home, command, awaited):
    argv = [sys.executable, "-um", "shadowd", *command, "-", "--home", home.path]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write("".join(f"{json.dumps(e)}\n" for e in t.events() * 2).encode())
        process.stdin.flush()
        assert any(awaited in line for line in process.stdout)
        process.communicate()


def test_a_session_is_not_heard_of_before_its_first_event(home, tmp_path):
    home.shadow("broken", triggers=["never"])
    home.shadow("rule", check="stuck-loop")
    late = t.event("message", role="user", content="Hello.", session_id="late")
    path = t.write_lines(tmp_path / "a.jsonl", [*t.events(), late])
    *lines, _ = lines_of(home.cli("replay", path, "--json"))
    sessions = [line["params"]["session_id"] for line in lines]
    assert (sessions, sessions[-1]) == (sorted(sessions), "late")


def test_exact_names_a_shadow_that_never_ran(home, spawn, tmp_path):
    home.shadow("idle", check="stuck-loop", name="Loop watcher")
    host = spawn("--record", tmp_path / "recording.jsonl")
    host.answer()
    host.finish()
    shown = home.cli("replay", tmp_path / "recording.jsonl", "--exact").stdout
    assert "Loop watcher never ran" in shown


def test_exact_tells_what_the_host_was_told_and_fails_on_a_difference(home, spawn, tmp_path):
    home.shadow("false-completion", check="false-completion")
    recording = tmp_path / "recording.jsonl"
    host = spawn("--record", recording)
    for event in t.events():
        host.send(event)
    batch = host.report()
    host.call("shutdown")
    host.process.wait()
    assert reports(lines_of(home.cli("replay", recording, "--exact", "--json"))) == batch["reports"]
    recording.write_text(recording.read_text().replace('"follow_up"', '"steer"'))
    result = home.cli("replay", recording, "--exact")
    assert (result.returncode, "differs" in result.stdout) == (1, True)


def test_report_pages_a_live_session_from_the_store(home, spawn, tmp_path):
    home.shadow("false-completion", check="false-completion")
    host = spawn()
    for event in t.events():
        host.send(event)
    host.report()
    host.call("shutdown")
    host.process.wait()
    assert home.cli("report", cwd=tmp_path).returncode == 0
    page = (tmp_path / "shadowd-report.html").read_text("utf-8")
    assert "sent to the agent" in page
    assert "pytest -q" in page
    assert home.cli("report", "--session", "other", cwd=tmp_path).returncode == 1


def test_real_transcripts_have_their_counts(home, shared_data):
    folder = shared_data / "transcripts"
    expected = json.loads((folder / "counts.json").read_text())
    found = summaries(lines_of(home.cli("replay", ".", "--json", cwd=folder)))
    assert len(found) == len(list(folder.glob("*/*")))
    by_name = {summary["file"].replace(os.sep, "/"): summary for summary in found}
    for name, counts in expected.items():
        wanted = {key: counts[key] for key in COUNTED} | OURS.get(name, {})
        assert {key: by_name[name][key] for key in COUNTED} == wanted, name
    for name, summary in by_name.items():
        bad_lines = expected.get(name, {}).get("notes", {}).get("bad_lines", 0)
        assert summary["skipped_lines"] == bad_lines, name


def test_a_large_real_session_replays_with_a_model_shadow(home, server, shared_data):
    name, folder = "pi/v1-large-session.jsonl", shared_data / "transcripts"
    server.script = report("The theme loader is never given the user's own folder.")
    [summary] = summaries(lines_of(home.cli("replay", folder / name, "--json", "--yes")))
    expected = json.loads((folder / "counts.json").read_text())[name]
    assert {key: summary[key] for key in COUNTED} == {key: expected[key] for key in COUNTED}
    assert summary["runs"] == summary["reports"] == len(server.requests) > 50


def test_a_page_replaces_only_a_page_and_is_private(home, tmp_path):
    notes, page = tmp_path / "a.traj", tmp_path / "old.html"
    for file in (notes, page):
        file.write_text("mine")
        file.chmod(0o644)
    assert [home.cli("report", "--html", file).returncode for file in (notes, page)] == [2, 0]
    assert (notes.read_text(), page.stat().st_mode & 0o777) == ("mine", 0o600)
