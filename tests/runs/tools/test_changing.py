import os

import psutil
import pytest
import trio

from tests.support.clock import skipping


async def test_a_private_file_is_never_drafted_in_the_open(granted, project, monkeypatch):
    (project / "notes").write_text("old")
    (project / "notes").chmod(0o600)
    exposed = []
    monkeypatch.setattr(os, "fsync", lambda draft: exposed.append(os.stat(draft).st_mode & 0o077))
    await granted("write").ok("write", path="notes", content="new")
    assert exposed == [0]


async def test_write_creates_folders_and_keeps_the_mode(granted, project):
    tools = granted("write")
    await tools.ok("write", path="bin/run", content="one\n")
    (project / "bin/run").chmod(0o755)
    await tools.ok("write", path="bin/run", content="two\n")
    assert (project / "bin/run").read_text() == "two\n"
    assert (project / "bin/run").stat().st_mode & 0o777 == 0o755
    assert [path.name for path in (project / "bin").iterdir()] == ["run"]


@pytest.mark.parametrize(
    "path",
    [
        *("../escaped", "out/escaped", "dangling", ".git/hooks/pre-commit", "sub/.GIT/config"),
        *(".shadowd/new.md", "sub/.shadowd/new.md", ".pi/shadow-minds/new.md", "hooks/pre-push"),
        *("shadow-home/new.md", "linked-shadows/new.md", ".env"),
    ],
)
async def test_write_and_edit_stay_out_of_forbidden_places(granted, put, project, tmp_path, path):
    put({".git/hooks/pre-push": "old", "linked-shadows/new.md": "old"})
    (project / "out").symlink_to(tmp_path)
    (project / "dangling").symlink_to(tmp_path / "escaped")
    (project / "hooks").symlink_to(".git/hooks")
    (project / ".shadowd").symlink_to("linked-shadows")
    before = sorted(tmp_path.rglob("*"))
    tools = granted("write", "edit")
    refusal = await tools.error("write", path=path, content="new")
    assert await tools.error("edit", path=path, old_text="old", new_text="new") == refusal
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
async def test_edit_keeps_encoding_and_line_endings(granted, put, project, encoding, newline):
    put({"a.txt": "é\na\nb\n".replace("\n", newline).encode(encoding)})
    await granted("edit").ok("edit", path="a.txt", old_text="a\nb", new_text="a\nx\nb")
    expected = "é\na\nx\nb\n".replace("\n", newline).encode(encoding)
    assert (project / "a.txt").read_bytes() == expected


async def test_edit_needs_exactly_one_occurrence(granted, put, project):
    put({"a.txt": "a a"})
    tools = granted("edit")
    assert "2 times" in await tools.error("edit", path="a.txt", old_text="a", new_text="b")
    assert "not in the file" in await tools.error("edit", path="a.txt", old_text="c", new_text="")
    assert "No such file" in await tools.error("edit", path="b.txt", old_text="c", new_text="")
    assert (project / "a.txt").read_text() == "a a"


async def test_bash_runs_in_the_project_without_input(granted, project):
    tools = granted("bash")
    assert await tools.ok("bash", command="cat; pwd") == str(project)
    assert await tools.error("bash", command="echo no >&2; exit 3") == "no\n[Exit code 3.]"


async def test_bash_gets_no_keys(granted, monkeypatch):
    for name in ("ACME_MODEL_KEY", "JINA_API_KEY", "CONTEXT7_API_KEY", "OTHER"):
        monkeypatch.setenv(name, "set")
    command = 'echo "[$ACME_MODEL_KEY$JINA_API_KEY$CONTEXT7_API_KEY] $OTHER"'
    assert await granted("bash").ok("bash", command=command) == "[] set"


async def test_long_output_keeps_its_start_and_end(granted):
    output = await granted("bash").ok("bash", command="seq 500000")
    assert output.startswith("1\n2\n")
    assert output.endswith("499999\n500000")
    assert "bytes left out]" in output


async def test_command_that_never_ends_is_stopped(granted):
    output = await granted("bash").error("bash", command="yes", timeout=0.2)
    assert output.endswith("[Stopped after 0.2 seconds.]")


@pytest.mark.parametrize(("asked", "seconds"), [({}, 60), ({"timeout": 600}, 600)])
async def test_a_command_gets_a_minute_or_up_to_ten(granted, mock_clock, asked, seconds):
    async with skipping(mock_clock, seconds):
        output = await granted("bash").error("bash", command="sleep 601", **asked)
    assert output.endswith(f"[Stopped after {seconds} seconds.]")


async def all_gone(pids):
    def alive(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    for _ in range(500):
        if not any(map(alive, pids)):
            return True
        await trio.sleep(0.01)
    return False


async def test_cancelled_bash_leaves_no_process_behind(granted, project):
    # With job control on, the second sleep is in a process group of its own.
    job_control = "set -m; " if psutil.LINUX else ""
    command = f"trap '' TERM; sleep 60 & a=$!; {job_control}sleep 60 & echo $$ $a $! >p; mv p pids"
    async with trio.open_nursery() as nursery:
        nursery.start_soon(lambda: granted("bash").ok("bash", command=f"{command}; wait"))
        for _ in range(3000):
            if (project / "pids").exists():
                break
            await trio.sleep(0.01)
        nursery.cancel_scope.cancel()
    assert await all_gone([int(pid) for pid in (project / "pids").read_text().split()])


async def test_background_process_ends_with_its_command(granted):
    assert await all_gone([int(await granted("bash").ok("bash", command="sleep 60 & echo $!"))])


async def test_masked_text_is_never_written_back(granted, put, project):
    original = 'password = "hunter2"\nport = 1\n'
    put({"settings.py": original})
    tools = granted("write", "edit")
    seen = (await tools.ok("read", path="settings.py")).split("\n")[0].partition("\t")[2]
    assert "never written" in await tools.error("write", path="settings.py", content=seen)
    edit = {"path": "settings.py", "old_text": "port = 1", "new_text": seen}
    assert "never written" in await tools.error("edit", **edit)
    assert (project / "settings.py").read_text() == original
