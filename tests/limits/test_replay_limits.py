"""docs/replay.md, through the real command."""

import gzip
import json
import threading

import pytest

from tests.support import transcripts as t
from tests.support.daemon import PATIENCE

LONGEST_LINE = 64 * 1024 * 1024


def summaries(done):
    assert (done.returncode, "Traceback" in done.stderr) == (0, False), done.stderr
    return [
        line["summary"] for line in map(json.loads, done.stdout.splitlines()) if "summary" in line
    ]


def replayed(home, file, *lines):
    """Prompts and skipped lines, when `lines` stand between two prompts."""
    prompt = json.dumps(t.event("message", role="user", content="Go on."))
    with gzip.open(file, "wt", compresslevel=1) as text:
        text.writelines(f"{line}\n" for line in (prompt, *lines, prompt))
    (summary,) = summaries(home.cli("replay", file, "--json"))
    return summary["prompts"], summary["skipped_lines"]


def test_a_line_past_64_mi_characters_is_skipped(home, tmp_path):
    prompt = json.dumps(t.event("message", role="user", content="Go on."))
    lines = prompt.ljust(LONGEST_LINE), prompt.ljust(LONGEST_LINE + 1)
    assert replayed(home, tmp_path / "long.gz", *lines) == (3, 1)


@pytest.mark.usefixtures("needs_memory_cap")
def test_a_line_that_does_not_fit_in_memory_costs_only_itself(home, tmp_path):
    line = '{"x": [' + "{}," * (LONGEST_LINE // 4) + "{}]}"
    assert replayed(home, tmp_path / "dense.gz", line) == (2, 1)


def test_four_files_run_at_a_time(home, server, tmp_path):
    home.shadow("critic", triggers=["completion"])
    four_asked, fifth_asked = threading.Event(), threading.Event()
    overtaken = []

    def script(request):
        if len(server.requests) >= 4:
            four_asked.set()
        if server.requests.index(request) == 4:
            fifth_asked.set()
        else:
            assert four_asked.wait(PATIENCE)
            overtaken.append(fifth_asked.wait(0.5))
        return "NO_FINDINGS"

    server.script = script
    paths = [t.write_lines(tmp_path / f"{n}.jsonl", t.events(f"Task {n}.")) for n in range(5)]
    assert len(summaries(home.cli("replay", *paths, "--json", "--yes"))) == 5
    assert overtaken[0] is False
