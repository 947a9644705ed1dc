import itertools
import os
import shutil
import subprocess
from types import SimpleNamespace

import pytest
import trio

from shadowd.masking.text import masked
from shadowd.project.threads import scan
from shadowd.project.workspace import LocalWorkspace
from shadowd.runs.tools.tool import MAX_OUTPUT_CHARS

TOKEN = "ghp" + "_" + "a1B2c3D4" * 5
KEY_LINE = "MIIEvQIBADANBgkqhkiG9w0B" + "AQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj"
KEY = "-----BEGIN PRIVATE" + " KEY-----\n" + f"{KEY_LINE}\n" * 25 + "-----END PRIVATE KEY-----\n"


@pytest.mark.parametrize(
    "data",
    [
        "één\n中文\n".encode(),
        "één\r\n中文".encode("utf-8-sig"),
        "één\r\n中文\r\n".encode("utf-16"),
        "\ufefféén\n中文\n".encode("utf-16-be"),
    ],
)
async def test_file_reads_the_same_however_it_was_saved(granted, put, data):
    put({"a.txt": data})
    assert await granted().ok("read", path="a.txt") == "1\téén\n2\t中文"
    assert await granted().ok("grep", pattern="^中文$") == "a.txt:2:中文"


async def test_read_says_how_to_go_on(granted, put):
    put({"a.txt": "a\nb\nc\nd\n", "wide.txt": ("w " * 5000 + "\n") * 100, "empty": ""})
    tools = granted()
    page = await tools.ok("read", path="a.txt", offset=2, limit=2)
    assert page == "2\tb\n3\tc\n[The file has 4 lines. Go on with offset=4.]"
    assert "has 4 lines" in await tools.error("read", path="a.txt", offset=5)
    wide = await tools.ok("read", path="wide.txt", limit=None)
    assert len(wide) < MAX_OUTPUT_CHARS
    assert wide.endswith("offset=14.]")
    assert "empty" in await tools.ok("read", path="empty")


async def test_nothing_outside_the_project_can_be_reached(granted, project, tmp_path):
    for folder in ("outside", "project-two"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "note.txt").write_text("private")
    (project / "file-link").symlink_to(tmp_path / "outside" / "note.txt")
    (project / "folder-link").symlink_to(tmp_path / "outside")
    (project / "loop").symlink_to("loop")
    tools, workspace = granted(), LocalWorkspace(str(project))
    for path in (
        *("../outside/note.txt", "../project-two/note.txt", str(tmp_path / "outside/note.txt")),
        *("file-link", "folder-link/note.txt", "missing/../folder-link/note.txt", "..", "~/x"),
        "loop/../folder-link/note.txt",
    ):
        for tool, more in (("read", {}), ("ls", {}), ("grep", {"pattern": "."})):
            assert "private" not in await tools.error(tool, path=path, **more)
        assert not workspace.contains(path)
        assert workspace.read(path) is None
    assert await tools.ok("grep", pattern="private") == "No matches."
    assert await tools.ok("find", pattern="note.txt") == "No files match."


async def test_project_may_be_reached_through_a_link(granted, put, project, tmp_path):
    put({"a.txt": "hello"})
    (tmp_path / "alias").symlink_to(project)
    (project / "inner").symlink_to("a.txt")
    tools = granted(cwd=str(tmp_path / "alias"))
    for path in ("inner", str(tmp_path / "alias" / "a.txt"), str(project / "a.txt")):
        assert await tools.ok("read", path=path) == "1\thello"


@pytest.mark.parametrize(
    "name",
    [
        *(".env", ".ENV", "api/.env.production", "prod.env", ".npmrc", "certs/server.key"),
        *("id_ed25519", ".aws/config", ".git/config"),
        "holdout-keys.json",
    ],
)
async def test_credential_files_stay_unread(granted, put, project, name):
    put({name: "swordfish"})
    (project / "innocent.txt").symlink_to(name)
    tools = granted()
    for path in (name, "innocent.txt"):
        assert "not available" in await tools.error("read", path=path)
        assert "not available" in await tools.error("grep", pattern="sword", path=path)
        assert LocalWorkspace(str(project)).read(path) is None
    assert await tools.ok("grep", pattern="sword", glob="*") == "No matches."


async def test_shadowds_own_config_stays_unread(granted, put):
    put({"shadow-home/config.json": "swordfish"})
    assert "credentials" in await granted().error("read", path="shadow-home/config.json")
    assert await granted().ok("grep", pattern="sword") == "No matches."


@pytest.mark.parametrize("name", [".env.example", "credentials.py", "credentials/store.py"])
async def test_files_that_only_sound_secret_are_readable(granted, put, name):
    put({name: "hello"})
    assert await granted().ok("read", path=name) == "1\thello"


async def test_credentials_in_ordinary_files_are_masked_and_cannot_be_guessed(granted, put):
    put({"settings.py": f"remote = '{TOKEN}'\n{KEY}last = 1\n"})
    tools = granted()
    assert await tools.ok("grep", pattern="ghp_a1|MIIEv") == "No matches."
    assert await tools.ok("grep", pattern="last") == "settings.py:29:last = 1"
    assert (await tools.ok("read", path="settings.py", offset=9, limit=1)).startswith("9\t[RED")
    assert TOKEN not in await tools.ok("read", path="settings.py")


@pytest.mark.parametrize("filler", ["some words\n", "some words "])
def test_credential_is_masked_wherever_a_long_text_is_divided(filler):
    for repeats in range(0, 3200, 37):
        text = filler * repeats + f"{TOKEN}\n{KEY}" + filler * 2000
        result = masked(text)
        assert KEY_LINE[:20] not in result
        assert KEY_LINE[-20:] not in result
        assert "a1B2" not in result
        assert result.count("\n") == text.count("\n")


@pytest.mark.skipif(shutil.which("git") is None, reason="compares with git")
async def test_ignored_files_are_the_ones_that_git_ignores(granted, put, project, tmp_path):
    subprocess_options = {"cwd": project, "stdin": subprocess.DEVNULL, "capture_stdout": True}
    await trio.run_process(["git", "init", "-q"], **subprocess_options)
    names = """
        a.py a.log keep.log build/x.py build/keep.log src/build/y.py src/top.txt top.txt src/a.log
        src/gen/z.py src/gen.py out/a.py out/keep.py only/a.py only/a.txt only/deep/b.py
        only/deep/b.txt local.txt src/mine.swp docs/build src/deep/a.log
    """.split()  # noqa: SIM905
    put(dict.fromkeys(names, "needle"))
    put(
        {
            ".gitignore": "\ufeff*.log\r\n!keep.log\r\nbuild/\n/top.txt\nout/**\n!out/keep.py\n"
            "# a note\n[\n\\\n",
            "src/.gitignore": "gen/\n!/a.log\n",
            "only/.gitignore": "*\n!*/\n!*.py\n",
            ".git/info/exclude": "local.txt\n",
            "../person/.config/git/ignore": "*.swp\n",
        }
    )
    listing = ["git", "ls-files", "--others", "--exclude-standard"]
    kept = (await trio.run_process(listing, **subprocess_options)).stdout.decode().split()
    tools, workspace = granted(), LocalWorkspace(str(project))
    assert (await tools.ok("find", pattern="*")).split() == sorted(kept)
    assert {n for n in names if workspace.is_ignored(n)} == set(names) - set(kept)
    matches = (await tools.ok("grep", pattern="needle")).split()
    assert {match.split(":")[0] for match in matches} == set(names) & set(kept)
    assert "ignored by git" in await tools.error("read", path="src/gen/z.py")
    below = await granted(cwd=str(project / "src")).ok("find", pattern="*")
    assert below.split() == [n.removeprefix("src/") for n in kept if n.startswith("src/")]


async def test_project_that_an_outer_repository_ignores_is_still_readable(granted, put, project):
    put({"../.git/HEAD": "", "../.gitignore": "*\n", "a.py": "hello"})
    assert await granted().ok("ls") == "a.py"
    assert LocalWorkspace(str(project)).is_ignored("a.py")


async def test_grep_options(granted, put):
    put({"src/a.py": "one\nTwo\nthree\ntwo two\nfive\n", "src/b.ts": "two", "c.bin": b"two\0"})
    tools = granted()
    assert await tools.ok("grep", pattern="two") == "src/a.py:4:two two\nsrc/b.ts:1:two"
    assert await tools.ok("grep", pattern="two", glob="!*.py") == "src/b.ts:1:two"
    around = await tools.ok("grep", pattern="two", path="src/a.py", ignore_case=True, context=1)
    assert [line.split(":")[1] for line in around.splitlines()] == ["1", "2", "3", "4", "5"]
    assert "more matches" in await tools.ok("grep", pattern="two", limit=1)
    assert "Not a valid regular expression" in await tools.error("grep", pattern="two(")


async def test_find_and_ls(granted, put):
    put(dict.fromkeys(["a.py", "src/b.py", "src/c.ts", "src/deep/d.tsx"], ""))
    tools = granted()
    assert await tools.ok("find", pattern="*.py") == "a.py\nsrc/b.py"
    assert await tools.ok("find", pattern="./src/**/*.{ts,tsx}") == "src/c.ts\nsrc/deep/d.tsx"
    assert await tools.ok("find", pattern="deep/*", path="src") == "src/deep/d.tsx"
    assert "wildcards" in await tools.error("find", pattern="*a" * 30)
    assert "alternatives" in await tools.error("find", pattern="{a,b}" * 30)
    assert await tools.ok("ls", path="src") == "b.py\nc.ts\ndeep/"
    assert "not a folder" in await tools.error("ls", path="a.py")
    put({f"many/{n}": "" for n in range(501)})
    assert "stopped early" in await tools.ok("find", pattern="many/*")
    assert "more entries" in await tools.ok("ls", path="many")


async def test_deleted_cwd_is_an_in_band_error(granted, project):
    tools = granted("write", "bash")
    project.rmdir()
    assert "no longer exists" in await tools.error("ls")
    assert "no longer exists" in await tools.error("write", path="a", content="")
    assert "no longer exists" in await tools.error("bash", command="true")
    assert not project.exists()


async def test_fifo_does_not_block(granted, project):
    for name in ("pipe", ".gitignore"):
        os.mkfifo(project / name)
    tools = granted("write")
    assert "not a regular file" in await tools.error("read", path="pipe")
    assert "not a regular file" in await tools.error("write", path="pipe", content="x")
    assert await tools.ok("grep", pattern="x") == "No matches."


async def test_five_gigabyte_file_is_read_only_in_part(granted, put, project):
    put({"huge.log": "first line\n" * 1000})
    os.truncate(project / "huge.log", 5 * 2**30)
    tools = granted("edit")
    assert "the rest cannot be read" in await tools.ok("read", path="huge.log")
    assert "Long files such as huge.log" in await tools.ok("grep", pattern="absent")
    assert "too long" in await tools.error("edit", path="huge.log", old_text="a", new_text="b")


@pytest.mark.parametrize(
    ("pattern", "advice"), [("^(a|aa)+$", "backtracks"), ("((a{999}){999}){999}", "too large")]
)
async def test_runaway_pattern_is_stopped(granted, put, pattern, advice):
    put({"a.txt": "a" * 80 + "!"})
    assert advice in await granted().error("grep", pattern=pattern)


async def test_one_slow_file_does_not_cost_the_other_matches(granted, put):
    put({"a.min.js": "a" * 80 + "!", "b.txt": "aaa"})
    found = await granted().ok("grep", pattern="^(a|aa)+$")
    assert found.startswith("b.txt:1:aaa\n[The pattern backtracks too much in a.min.js.")


async def test_grep_gives_up_after_two_files_in_which_it_backtracks(granted, put, monkeypatch):
    # Each file gets a second of CPU. On a busy machine, the search's own time would end first.
    monkeypatch.setattr("shadowd.runs.tools.grep._SECONDS", 120)
    # No single line of the second file takes long.
    put({"1": "a" * 80 + "!", "2": ("a" * 24 + "!\n") * 800, "3": "a"})
    found = await granted().ok("grep", pattern="^(?:(a|aa)+$|a)", limit=1000)
    assert "backtracks too much in 1, 2." in found
    assert "Not all files were searched" in found
    assert "\n3:1:a" not in found


@pytest.mark.parametrize(("tool", "note"), [("grep", "Not all files"), ("find", "stopped early")])
@pytest.mark.parametrize(("seconds", "is_cut"), [(9.9, False), (10.1, True)])
async def test_a_search_is_given_ten_seconds(
    granted, put, monkeypatch, tool, note, seconds, is_cut
):
    put({"a": "a"})
    readings = itertools.chain([0], itertools.repeat(seconds))
    clock = SimpleNamespace(monotonic=lambda: next(readings), sleep=lambda _: None)
    monkeypatch.setattr("shadowd.project.threads.time", clock)
    assert (note in await granted().ok(tool, pattern="a")) == is_cut


async def test_cancelling_a_scan_stops_its_thread():
    started, stopped = trio.Event(), trio.Event()
    token = trio.lowlevel.current_trio_token()

    def work(deadline):
        token.run_sync_soon(started.set)
        while not deadline.passed():
            pass
        token.run_sync_soon(stopped.set)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(scan, work, 600)
        await started.wait()
        nursery.cancel_scope.cancel()
    with trio.fail_after(30):
        await stopped.wait()


def test_workspace_finds_a_file_by_the_end_of_its_path(put, project):
    put({"src/app/parser.py": f"key = '{TOKEN}'"})
    workspace = LocalWorkspace(str(project))
    assert workspace.locate("app/parser.py") == "src/app/parser.py"
    assert workspace.locate("./parser.py") == "src/app/parser.py"
    assert workspace.locate("arser.py") is None
    assert workspace.read("src/app/parser.py") == "key = '[REDACTED]'"
    for odd in ("x" * 5000, "a\0b", "\ud83d", "src/app/parser.py/x"):
        assert (workspace.exists(odd), workspace.read(odd)) == (False, None)
        assert not workspace.is_ignored(odd)


@pytest.mark.parametrize(
    ("rule", "path", "is_ignored"),
    [("a/***/b", "a/x/y/b", True), ("***/b", "x/y/b", True), ("a[!a]*", "c/a/aaa", False)],
)
def test_rare_ignore_rules_mean_what_they_mean_to_git(put, project, rule, path, is_ignored):
    put({".git/HEAD": "", ".gitignore": rule, path: ""})
    assert LocalWorkspace(str(project)).is_ignored(path) == is_ignored
