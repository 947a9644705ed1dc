"""What the guard saves before a call destroys it, and how that comes back."""

import os
import shutil
import subprocess
import zlib

import pytest

from shadowd.definitions.home import Home
from shadowd.project import copies
from shadowd.project.copies import Doomed, save_copy, why_not_copied
from shadowd.project.restoring import files_in, find_saved, restorable, restore
from tests.support.repository import Repository
from tests.support.tracking import CODE, changed


@pytest.fixture
def save(repo, home):
    def run(*paths, refs=()):
        doomed = Doomed(
            paths=[repo.path / it for it in paths], refs=[(repo.path, it) for it in refs]
        )
        before = repo.fingerprint()
        problem = why_not_copied(Home.locate(home.path), repo.path, doomed, 60)
        copy = save_copy(Home.locate(home.path), repo.path, doomed, 60)
        assert (copy.problem, repo.fingerprint()) == (problem, before)
        return copy

    return run


@pytest.fixture
def bring_back(home):
    return lambda copy: restore(home.path, find_saved(home.path, copy.snapshot), None)


def contents(folder):
    """The bytes and mode of every file, and the mode of every folder."""
    found = Repository(folder).fingerprint()
    return {path: it[:2] for path, it in found.items() if ".git" not in path.parts}


def stored(home):
    return b"".join(zlib.decompress(it.read_bytes()) for it in home.path.glob("*/*/objects/??/*"))


def collect_garbage(repo):
    repo.git("reflog", "expire", "--expire-unreachable=now", "--all")
    repo.git("gc", "-q", "--prune=now")


def test_the_command_brings_back_every_kind_of_file(repo, save, tmp_path):
    repo.commit({".gitignore": "data/\n"})
    repo.write({"a.py": changed(3), "new/it's.txt": "x\r\n", "data/out/big": os.urandom(6_000_000)})
    repo.write({"../outside/notes": "notes\n"})
    (repo.path / "new/it's.txt").chmod(0o600)
    (repo.path / "new/link").symlink_to("../a.py")
    (repo.path / "data/empty").mkdir(0o700)
    before = contents(repo.path)
    copy = save("a.py", "new", "data", "../outside")
    repo.git("reset", "--hard")
    repo.git("clean", "-fdx")
    shutil.rmtree(repo.path / "../outside")
    subprocess.run(copy.command, shell=True, cwd=tmp_path, check=True)
    assert (contents(repo.path), repo.read("../outside/notes")) == (before, "notes\n")


def test_staged_versions_are_saved_too(repo, home, save, bring_back):
    repo.write({"a.py": changed(3), "b.py": "b = 2\n"})
    repo.git("add", ".")
    repo.write({"a.py": changed(4), "b.py": "b = 1\n"})
    copy = save("a.py", "b.py")
    repo.git("reset", "--hard")
    collect_garbage(repo)
    bring_back(copy)
    assert (repo.read("a.py"), repo.read("b.py")) == (changed(4), "b = 2\n")
    restore(home.path, find_saved(home.path, copy.staged_command.split()[-2]), None)
    assert repo.read("a.py") == changed(3)


def test_stashes_and_branches_come_back_as_they_were(repo, home, save, bring_back):
    repo.git("switch", "-qc", "feature/spike")
    tip = repo.commit({"spike.py": "spike = 1\n"})
    repo.git("switch", "-q", "main")
    for number in (1, 2):
        repo.write({"a.py": changed(number), "new": f"{number}\n"})
        repo.git("stash", "-u", "-m", f"idea {number}")
    stashes = repo.git("stash", "list", "--format=%H %gs")
    copy = save(refs=["refs/heads/feature/spike", "stash@{0}", "stash@{1}"])
    repo.git("stash", "clear")
    repo.git("branch", "-D", "feature/spike")
    collect_garbage(repo)
    assert files_in(home.path, restorable(home.path, repo.path)[0])[0] == "feature/spike"
    for _ in range(2):
        bring_back(copy)
        assert repo.git("stash", "list", "--format=%H %gs") == stashes
    assert repo.git("rev-parse", "feature/spike") == tip
    repo.git("fsck")


def test_a_branch_that_has_moved_on_is_left_where_it_is(repo, save, bring_back):
    tip = repo.commit({"a.py": changed(3)})
    copy = save(refs=["HEAD"])
    repo.git("reset", "--hard", "HEAD~")
    collect_garbage(repo)
    assert bring_back(copy).refs == [f"the branch main-{copy.snapshot}"]
    assert (repo.git("rev-parse", f"main-{copy.snapshot}"), repo.read("a.py")) == (tip, CODE)


@pytest.mark.parametrize("doomed", [".git", "."])
def test_a_repository_comes_back_even_over_a_new_one(repo, save, bring_back, doomed):
    repo.write({"a.py": changed(3)})
    repo.git("stash")
    repo.git("pack-refs", "--all")
    repo.write({"b.py": "b = 2\n"})
    repo.git("add", "b.py")
    questions = (("log", "--all"), ("stash", "list"), ("status", "--short"))
    before = [repo.git(*it) for it in questions]
    copy = save(doomed)
    shutil.rmtree(repo.path / doomed)
    if doomed == ".git":
        Repository.create(repo.path).commit(message="Start afresh")
    assert ".git" in bring_back(copy).written
    assert [repo.git(*it) for it in questions] == before
    repo.git("fsck")


def test_a_removed_work_tree_comes_back_as_a_work_tree(repo, save, bring_back, tmp_path):
    repo.git("worktree", "add", "--detach", str(tmp_path / "other"))
    other = Repository(tmp_path / "other")
    tip = other.commit({"c.py": "c = 1\n"})
    other.write({"a.py": changed(3), "node_modules/x.js": "x"})
    copy = save(other.path)
    repo.git("worktree", "remove", "--force", str(other.path))
    collect_garbage(repo)
    bring_back(copy)
    assert (other.git("rev-parse", "HEAD"), other.git("status", "--short")) == (tip, "M a.py")


def test_credentials_and_filtered_files_are_named_and_never_copied(repo, home, save):
    repo.add_filter("*.secret")
    repo.commit({"conf/clean.secret": "hush\n", "conf/a.secret": "x\n", ".gitignore": ".env\n"})
    repo.git("switch", "-qc", "keys")
    repo.commit({"id_rsa": "hush\n"})
    repo.git("switch", "-q", "main")
    repo.write({"conf/a.secret": "hush\n", "conf/.env": "KEY=hush\n", "conf/notes": "notes\n"})
    copy = save("conf", ".git", refs=["refs/heads/keys"])
    assert "cannot copy `.git`, `conf/.env`, `conf/a.secret`, `keys`, because" in copy.problem
    assert copy.command.endswith("-- conf/notes")
    assert stored(home) == b"blob 6\0notes\n"


def test_a_token_in_the_git_config_is_not_copied(repo, home, save):
    repo.git("remote", "add", "origin", "https://me:hunter2hunter2@example.com/a.git")
    assert "`.git/config`" in save(".git").problem
    assert b"hunter2" not in stored(home)


@pytest.mark.parametrize("limit", ["MAX_COPY_BYTES", "MAX_COPY_FILES"])
def test_more_than_can_be_copied_is_refused_with_the_limit(home, save, monkeypatch, limit):
    monkeypatch.setattr(copies, limit, 1)
    copy = save("a.py", "b.py")
    assert (copy.command, stored(home)) == ("", b"")
    assert copy.text == "It is more than shadowd can copy, which is 500 MB and 10,000 files."


def test_no_copy_is_promised_out_of_time_or_inside_what_is_deleted(repo, home):
    where = Home.locate(home.path)
    late = save_copy(where, repo.path, Doomed(paths=[repo.path / "a.py"]), 0)
    inside = save_copy(where, repo.path, Doomed(paths=[home.path]), 60)
    assert (late.command, inside.command) == ("", "")
    assert ("in 0 seconds" in late.text, "keeps its copies inside" in inside.text) == (True, True)
