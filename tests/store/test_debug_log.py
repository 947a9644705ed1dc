import json
import os
import time

import pytest

from shadowd.domain.codes import Outcome, Reason
from shadowd.domain.config import Config, DebugRetention
from shadowd.domain.host import AgentEnvironment
from shadowd.domain.runs import RunResult
from shadowd.store.debug_log import DebugLog, _writer
from tests.support.model_server import Answer, Call, ModelServer, report
from tests.support.reviews import config_for, in_turn, make_run, reviewed

TOKEN = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"


def flush():
    _writer.submit(int).result()


async def logged_run(state, cwd):
    calls = [Call("grep", {"pattern": TOKEN}), Call("read", '{"broken')]
    script = in_turn(Answer(f"{TOKEN} plum", calls, thinking="private thought"), report("Found."))
    with ModelServer(script) as server:
        run, config = (
            make_run(setting=AgentEnvironment(cwd=str(cwd)), max_turns=2),
            config_for(server),
        )
        log = DebugLog(state, run, config)
        result = (await reviewed(run, config, log=log, holdout=("plum",))).result
    log.finished(result)
    flush()
    return log.path, result


async def test_a_run_is_one_masked_pi_session(tmp_path):
    path, _ = await logged_run(tmp_path / "state", tmp_path)
    text = path.read_text()
    header, *entries = map(json.loads, text.splitlines())

    assert path.parent == tmp_path / "state/logs/critic"
    assert (header["type"], header["version"]) == ("session", 3)
    assert [e["parentId"] for e in entries] == [None, *(e["id"] for e in entries[:-1])]
    roles = [e["message"]["role"] for e in entries if e["type"] == "message"]
    assert " ".join(roles) == "system user assistant toolResult toolResult assistant toolResult"
    assert entries[-1]["data"]["findings"][0]["content"] == "Found."
    assert [word for word in (TOKEN, "private thought", "plum") if word in text] == []
    if os.name == "posix":
        assert [p.stat().st_mode & 0o077 for p in (path, *path.parents[:3])] == [0] * 4


async def test_a_log_that_cannot_be_written_changes_no_result(tmp_path):
    (tmp_path / "state").write_text("not a folder")
    _, result = await logged_run(tmp_path / "state", tmp_path)
    assert result.outcome is Outcome.REPORT


@pytest.mark.parametrize(
    ("retention", "kept"),
    [
        (DebugRetention(), [0, 1, 2, 3]),
        (DebugRetention(max_logs_per_shadow=1), [2, 3]),
        (DebugRetention(max_total_bytes=1), [3]),
    ],
)
def test_the_oldest_logs_go_but_not_a_live_one_or_a_strangers_file(tmp_path, retention, kept):
    config = Config(debug_retention=retention)
    live = DebugLog(tmp_path, make_run(id="a"), config)
    flush()
    notes = live.path.with_name("notes.jsonl")
    notes.write_text("mine")
    paths = []
    for shadow_id in "abab":
        time.sleep(0.002)  # Logs are named by the millisecond.
        log = DebugLog(tmp_path, make_run(id=shadow_id), config)
        log.finished(RunResult(Outcome.ABORTED, reason=Reason.CANCELLED))
        paths.append(log.path)
    flush()
    assert [number for number, path in enumerate(paths) if path.exists()] == kept
    assert live.path.exists()
    assert notes.exists()
