"""docs/tools.md, as a model meets it in the real daemon."""

import os
import re

import pytest

from tests.support.model_server import Answer, Call
from tests.support.reviews import in_turn

KEY_LINE = "Zk3Qw9Lm2Xv8Rt5Y" * 2 + "b7Nc4Hd6Fj1Gs0Pa" * 2


@pytest.fixture
def use(home, server, host):
    """Has a Shadow call one tool, and gives what the model was then told."""
    home.shadow("critic", triggers=[], tools=["edit", "bash", "echo"])
    echo = {"name": "echo", "description": "Repeats.", "input_schema": {"type": "object"}}
    host.call("session_start", tools=[echo])

    def use(tool, /, **arguments):
        server.script = in_turn(Answer(calls=[Call(tool, arguments)]), "NO_FINDINGS")
        host.call("run", shadow_id="critic")
        if tool == "echo":
            host.reply(host.request("shadow-tool-call"), {"content": "x" * arguments["size"]})
        assert host.event("run_finished")["outcome"] == "silent"
        return server.requests[-1].tool_results[0]

    return use


def test_output_is_cut_past_30_000_characters(use):
    assert use("echo", size=30_000) == "x" * 30_000
    assert use("echo", size=30_001) == "x" * 30_000 + " [cut: 30,001 characters in all]"


def test_read_gives_500_lines_of_2000_characters(use, put):
    put({"at": "x\n" * 500, "past": "x\n" * 501, "wide": f"{'x' * 2000}\n{'x' * 2001}"})
    assert use("read", path="at").endswith("\n500\tx")
    assert use("read", path="past").endswith(
        "500\tx\n[The file has 501 lines. Go on with offset=501.]"
    )
    assert use("read", path="past", limit=501).endswith("\n501\tx")
    cut = " [cut: 2,001 characters in all]"
    assert use("read", path="wide") == f"1\t{'x' * 2000}\n2\t{'x' * 2000}{cut}"


def test_grep_gives_100_matches_of_300_characters(use, put):
    put({"at": "x\n" * 100, "past": "x\n" * 101, "wide": f"{'x' * 300}\n{'x' * 301}"})
    assert use("grep", pattern="x", path="at").endswith("at:100:x")
    assert "past:100:x\n[There are more matches" in use("grep", pattern="x", path="past")
    assert use("grep", pattern="x", path="past", limit=101).endswith("past:101:x")
    cut = " [cut: 301 characters in all]"
    assert use("grep", pattern="x", path="wide") == f"wide:1:{'x' * 300}\nwide:2:{'x' * 300}{cut}"


@pytest.mark.parametrize(
    ("tool", "arguments", "limit", "note"),
    [("find", {"pattern": "*"}, 200, "stopped early"), ("ls", {}, 500, "more entries")],
)
def test_find_gives_200_paths_and_ls_500(use, put, tool, arguments, limit, note):
    put({f"{number}.py": "" for number in range(limit)})
    assert len(use(tool, **arguments).splitlines()) == limit
    put({"more.py": ""})
    *paths, last = use(tool, **arguments).splitlines()
    assert (len(paths), note in last) == (limit, True)


def test_files_are_read_searched_and_edited_up_to_2_mb(use, put):
    filler = ("word " * 19 + "word\n") * 19_999
    put({"at": filler + "needle".rjust(100), "past": filler + "needle".rjust(101)})
    assert use("read", path="at", offset=20_000).endswith("needle")
    assert "first 2,000,000 bytes" in use("read", path="past", offset=20_000)
    assert use("grep", pattern="needle", path="at").startswith("at:20000:")
    assert use("grep", pattern="needle", path="past").startswith("No matches.\n[Long files")
    assert use("edit", path="at", old_text="needle", new_text="thread") == "Edited at."
    assert "too long" in use("edit", path="past", old_text="needle", new_text="thread")


@pytest.mark.skipif(os.name != "posix", reason="needs a shell")
@pytest.mark.parametrize("before", [7000, 9000, 60_000])
@pytest.mark.parametrize(
    ("lead", "secret"),
    [
        (
            "-----BEGIN " + "PRIVATE KEY-----\nMIIE",
            f"{KEY_LINE}\n" * 25 + "-----END PRIVATE KEY-----",
        ),
        ("Authorization: Bear", f"er {KEY_LINE}"),
    ],
    ids=["key", "token"],
)
def test_bash_shows_no_credential_that_the_cut_parts_from_its_start(use, put, before, lead, secret):
    end = f"{secret}\n".ljust(16_000 - 4, "\n") + "last"
    put({"log": "y\n" * (before // 2) + "n\n" * 600 + lead + end})
    output = use("bash", command="cat log")
    assert KEY_LINE not in output
    assert output.endswith("last")


@pytest.mark.skipif(os.name != "posix", reason="needs a shell")
def test_bash_keeps_the_first_8_kb_and_the_last_16(use):
    assert use("bash", command="yes | head -c 24000") == "\n".join("y" * 12_000)
    # The second would not fit under the memory cap.
    for size in (24_001, 900_000_000):
        output = use("bash", command=f"yes | head -c {size}")
        head, left_out, tail = re.split(r"\[cut: (\d+) bytes left out]", output)
        assert (round(len(head), -1), round(len(tail), -1)) == (8000, 16_000)
        assert int(left_out) == size - 24_000
    assert "less than or equal to 600" in use("bash", command="true", timeout=601)
