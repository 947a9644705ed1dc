import shutil
import subprocess

import pytest

from shadowd.project.workspace import LocalWorkspace

pytestmark = pytest.mark.skipif(shutil.which("git") is None, reason="asks git")


@pytest.fixture
def git(project):
    def git(*arguments, cwd=project):
        identity = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
        subprocess.run(["git", *identity, *arguments], cwd=cwd, check=True, capture_output=True)

    git("init", "-q")
    return git


async def test_a_worktree_follows_the_common_exclude_file(granted, git, put, tmp_path):
    git("commit", "--allow-empty", "-m", "start")
    git("worktree", "add", tmp_path / "linked")
    put({".git/info/exclude": "notes\n", "../linked/notes": "mine", "../linked/a.py": ""})
    tools = granted(cwd=str(tmp_path / "linked"))
    assert "ignored by git" in await tools.error("read", path="notes")
    assert await tools.ok("ls") == "a.py"


@pytest.mark.parametrize(
    ("config", "rules", "name"),
    [
        ("[core]\nexcludesFile = ~/rules", {"../person/rules": "notes"}, "notes"),
        (
            "[include]\npath = more",
            {".git/more": "[core]\nexcludesFile = ~/rules", "../person/rules": "notes"},
            "notes",
        ),
        ("[core]\nignoreCase = true", {".gitignore": "notes"}, "NOTES"),
        ("", {".gitignore": "dump[[:digit:]]"}, "dump1"),
        ("", {".gitignore": "*a*b*c*d*e*f"}, "abcdef"),
        ("", {".gitignore": ":odd"}, ":odd"),
    ],
)
async def test_every_source_of_rules_counts(granted, git, put, project, config, rules, name):
    put({".git/config": f"{(project / '.git/config').read_text()}{config}\n", name: "mine"} | rules)
    assert "ignored by git" in await granted().error("read", path=name)
    assert await granted().ok("grep", pattern="mine") == "No matches."


async def test_a_tracked_file_is_readable_though_a_rule_names_it(granted, git, put):
    put({".gitignore": "build/\n", "build/kept.py": "needle", "build/made.py": "needle"})
    git("add", "-f", "build/kept.py")
    assert await granted().ok("grep", pattern="needle") == "build/kept.py:1:needle"
    assert await granted().ok("read", path="build/kept.py") == "1\tneedle"
    assert "ignored by git" in await granted().error("read", path="build/made.py")


async def test_a_nested_repository_has_its_own_rules(granted, git, put, project):
    git("init", "-q", "inner")
    put({"inner/.git/info/exclude": "notes", "inner/notes": "", "inner/a.py": "", "notes": ""})
    assert await granted().ok("find", pattern="*") == "inner/a.py\nnotes"


async def test_asking_git_writes_nothing_and_runs_nothing(granted, git, put, project, tmp_path):
    put({".gitignore": "*.log", "a.log": "", "a.py": "", "../watch": f"#!/bin/sh\n>{tmp_path}/ran"})
    (tmp_path / "watch").chmod(0o755)
    git("add", ".")
    git("update-index", "--split-index")
    git("config", "core.fsmonitor", tmp_path / "watch")
    before = {path: path.stat().st_mtime_ns for path in project.rglob("*")}
    assert await granted().ok("ls") == ".gitignore\na.py"
    assert {path: path.stat().st_mtime_ns for path in project.rglob("*")} == before
    assert not (tmp_path / "ran").exists()


async def test_when_git_fails_nothing_is_shown(granted, git, put):
    put({".gitignore": "notes", "notes": "mine", ".git/index": "garbage" * 20})
    assert "Cannot tell which files git ignores" in await granted().error("read", path="notes")


@pytest.mark.parametrize("has_git", [True, False])
async def test_rules_hold_with_no_repository_or_no_git(granted, put, project, monkeypatch, has_git):
    kept = ["a.py", "docs/build", "keep.log", "only/deep/b.py", "out/keep.py", "src/top"]
    ignored = ["a.log", "build/keep.log", "top", "out/a", "only/deep/b.txt", "x.swp", "abcdef.z"]
    put(dict.fromkeys(kept + ignored, "needle"))
    rules = "*.log\n!keep.log\nbuild/\n/top\nout/**\n!out/keep.py\n*a*b*c*d*e*f.z\n[\n\\\n"
    put({".gitignore": rules, "only/.gitignore": "*\n!*/\n!*.py\n"})
    put({"../person/.config/git/ignore": "*.swp"})
    if not has_git:
        monkeypatch.setenv("PATH", "")
    assert (await granted().ok("find", pattern="!.gitignore")).split() == kept
    assert list(filter(LocalWorkspace(str(project)).is_ignored, kept + ignored)) == ignored


async def test_a_homes_credential_stores_stay_unread(granted, put, person):
    stores = [".cache/huggingface/token", ".config/rclone/rclone.conf", ".m2/settings.xml"]
    stores += [".config/new-tool/login", "Library/Keychains/login", ".claude.json"]
    others = ["code/.github/ci.yml", ".config/nvim/init.lua"]
    put({f"../person/{name}": "needle" for name in stores + others})
    tools = granted(cwd=str(person))
    for name in stores:
        assert "holds credentials" in await tools.error("read", path=name)
    assert await tools.ok("grep", pattern="needle") == "code/.github/ci.yml:1:needle"
    assert await granted(cwd=str(person / ".config/nvim")).ok("read", path="init.lua")


async def test_without_git_a_rule_past_five_wildcards_is_widened(granted, put, monkeypatch):
    monkeypatch.setenv("PATH", "")
    put({".gitignore": "*a*a*a*a*a\n*b*b*b*b*b*b\n", "aaaaa": "", "aaaa": "", "b": ""})
    assert (await granted().ok("ls")).split() == [".gitignore", "aaaa"]


@pytest.mark.timeout(30)
@pytest.mark.parametrize(
    ("rule", "folder"),
    [("*a*a*a*a*ab", "."), ("*" * 40 + "b", "."), ("**/a/" * 4 + "**/b", "a/" * 300)],
    ids=["stars", "a run of stars", "folders"],
)
async def test_our_matching_does_not_backtrack(granted, put, project, monkeypatch, rule, folder):
    monkeypatch.setenv("PATH", "")
    (project / folder).mkdir(parents=True, exist_ok=True)
    put({".gitignore": rule, f"{folder}/{'a' * 250}": "text"})
    assert await granted().ok("read", path=f"{folder}/{'a' * 250}") == "1\ttext"
    assert await granted().ok("find", pattern=rule) == "No files match."


async def test_a_file_with_a_git_filter_is_listed_but_not_searched(granted, git, put):
    put({".git/info/attributes": "*.txt filter=crypt\n", "a.txt": "plum", "b.py": "plum"})
    tools = granted()
    assert await tools.ok("grep", pattern="plum") == "b.py:1:plum"
    assert "git filter" in await tools.error("read", path="a.txt")
    assert "a.txt" in await tools.ok("ls")
