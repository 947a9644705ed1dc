"""Snapshots work in any repository, and leave no trace in it."""

import json
import os
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from shadowd.domain.errors import ToolError
from shadowd.project import series, snapshot_store, status, tracker
from shadowd.project.access import Project
from shadowd.project.git import Git, NoRepositoryError, SnapshotError
from shadowd.project.threads import Deadline
from tests.support.repository import Repository
from tests.support.tracking import CODE, Session, changed, moment

EDIT = {"a.py": ["-line_3 = 3", "+line_3 = 'changed'"]}
FILES = {"a.py": CODE, "b.py": "b = 1\n", "far/away/c.py": "c = 1\n"}


def plain(folder):
    return Repository.create(folder, FILES)


def no_commit(folder):
    repo = Repository.create(folder)
    repo.write(FILES)
    return repo


def sha256(folder):
    return Repository.create(folder, FILES, "--object-format=sha256")


def packed(folder):
    repo = plain(folder)
    repo.git("gc", "-q")
    return repo


def linked_worktree(folder):
    plain(folder / "main").git("worktree", "add", "-q", "../linked")
    return Repository(folder / "linked")


def with_submodule(folder):
    repo = plain(folder / "main")
    repo.git("submodule", "add", "-q", str(plain(folder / "library").path), "library")
    repo.commit()
    repo.write({"library/b.py": "b = 2\n"})
    Repository.create(repo.path / "nested")
    return repo


def inside_submodule(folder):
    return Repository(with_submodule(folder).path / "library")


def sparse(folder):
    repo = plain(folder)
    repo.git("sparse-checkout", "set", "near")
    return repo


def sparse_index(folder):
    repo = plain(folder)
    repo.git("sparse-checkout", "set", "--sparse-index", "near")
    return repo


def partial_shallow_clone(folder):
    origin = plain(folder / "origin")
    origin.git("config", "uploadpack.allowFilter", "true")
    origin.commit()
    return origin.clone(folder / "clone", "--filter=blob:none", "--depth=1", "--sparse")


def split_index(folder):
    repo = plain(folder)
    repo.git("update-index", "--split-index", "--untracked-cache")
    return repo


def assumed_unchanged(folder):
    repo = plain(folder)
    repo.git("update-index", "--assume-unchanged", "a.py")
    return repo


def skipped(folder):
    repo = plain(folder)
    repo.git("update-index", "--skip-worktree", "a.py")
    return repo


def merging(folder):
    repo = plain(folder)
    repo.git("switch", "-qc", "other")
    repo.commit({"b.py": "b = 2\n"})
    repo.git("switch", "-q", "main")
    repo.commit({"b.py": "b = 3\n"})
    repo.git("merge", "other", check=False)
    return repo


def odd_folder(folder):
    return plain(folder / os.fsdecode(b'a:b "c" \\ \n\xff'))


def arm(repo, marker):
    """Makes every program that a repository can name leave a mark."""
    program = marker.with_name("program")
    program.write_text(f"#!/bin/sh\necho \"$0 $*\" >> '{marker}'\ncat\n")
    program.chmod(0o755)
    hooks = marker.with_name("hooks")
    hooks.mkdir()
    for hook in ("post-index-change", "reference-transaction", "post-checkout", "pre-auto-gc"):
        (hooks / hook).symlink_to(program)
    info = repo.path / repo.git("rev-parse", "--git-common-dir") / "info"
    (info / "attributes").write_text("b.py filter=x\n*.py diff=x merge=x\n")
    names = ("filter.x.clean", "filter.x.smudge", "diff.x.textconv", "diff.external")
    for name in (*names, "merge.x.driver", "core.pager", "gpg.program", "core.fsmonitor"):
        repo.git("config", name, str(program))
    repo.git("config", "core.hooksPath", str(hooks))


@pytest.mark.parametrize(
    "setup",
    [
        *(plain, no_commit, sha256, packed, linked_worktree, with_submodule, inside_submodule),
        *(sparse, sparse_index, partial_shallow_clone, split_index, assumed_unchanged, skipped),
        *(merging, odd_folder),
    ],
)
def test_an_edit_is_seen_and_nothing_is_touched_or_run(
    setup, project, track, tmp_path, monkeypatch
):
    repo, marker = setup(project), tmp_path / "ran"
    arm(repo, marker)
    (tmp_path / "global").write_text(f"[core]\nfsmonitor = {tmp_path / 'program'}\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "global"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(project / "inherited"))
    monkeypatch.setenv("GIT_DIR", str(project / "inherited.git"))
    everything = Repository(project)
    before = everything.fingerprint()
    session = track(repo.path)
    assert everything.fingerprint() == before
    repo.write({"a.py": changed(3)})
    before = everything.fingerprint()
    assert session.answer("a.py", ".env").losses == ()
    session.tracker.close()
    assert session.changes() == EDIT
    assert everything.fingerprint() == before
    assert not marker.exists()
    repo.git("status", check=False)
    assert marker.exists()


@pytest.mark.parametrize("setup", [sparse, sparse_index])
def test_files_that_enter_or_leave_a_sparse_checkout_have_not_changed(setup, project, track):
    repo = setup(project)
    session = track(project)
    for folder in ("far", "near"):
        repo.git("sparse-checkout", "set", folder)
        assert session.turn().steps == ()


@pytest.mark.parametrize("by", ["config", "attributes"])
def test_line_endings_are_no_change(repo, track, by):
    if by == "config":
        repo.git("config", "core.autocrlf", "true")
    else:
        repo.commit({".gitattributes": "*.py text eol=crlf\n"})
    session = track(repo.path)
    repo.write({"a.py": None, "b.py": None})
    repo.git("checkout", ".")
    assert "\r\n" in repo.read("a.py")
    assert session.turn().steps == ()
    repo.write({"a.py": changed(3).replace("\n", "\r\n")})
    session.turn()
    assert session.changes() == EDIT
    repo.git("checkout", "a.py")
    session.turn()
    assert session.changes() == {}
    repo.write({"a.py": changed(3).replace("\n", "\r\n")})
    session.turn()
    repo.commit()
    assert session.turn().steps == ()
    assert session.changes() == EDIT


def test_odd_names_come_back_right(repo, track):
    names = ["-n", "*.py", ":(top)x", 'a "b"\\', "two\nlines", "中 文", os.fsdecode(b"caf\xe9")]
    repo.commit(dict.fromkeys(names, "old\n"))
    session = track(repo.path)
    repo.write(dict.fromkeys(names, "new\n"))
    seen = session.turn(*names)
    assert (json.loads(json.dumps([it.path for it in seen.steps])), seen.unseen) == (
        sorted(names),
        (),
    )
    assert session.changes() == {name: ["-old", "+new"] for name in names}


def test_nothing_is_read_through_a_link_or_from_a_pipe(repo, track, tmp_path):
    repo.commit({"folder/c.py": "c = 1\n"})
    session = track(repo.path)
    shutil.move(repo.path / "folder", tmp_path / "outside")
    (tmp_path / "outside/c.py").write_text("private\n")
    (repo.path / "folder").symlink_to("../outside")
    repo.write({"b.py": None})
    os.mkfifo(repo.path / "b.py")
    session.turn()
    assert session.changes() == {
        "b.py": ["-b = 1"],
        "folder": ["+../outside"],
        "folder/c.py": ["-c = 1"],
    }


def test_sessions_share_the_store_at_the_same_time(repo, track):
    with ThreadPoolExecutor(4) as pool:
        sessions = list(pool.map(track, [repo.path] * 4))
        repo.write({"a.py": changed(3)})
        list(pool.map(Session.turn, sessions))
    assert [session.changes() for session in sessions] == [EDIT] * 4


def test_the_store_is_private_and_holds_no_credential_file_nor_itself(repo):
    state = repo.path / "state [1]"
    repo.write({".env": "KEY=hush\n", "key.pem": "hush\n"})
    repo.git("add", "key.pem")
    session = Session(repo.path, state)
    session.prompt()
    repo.write({".env": "KEY=hush-hush\n", "key.pem": "hush-hush\n", "a.py": changed(3)})
    steps = [(it.path, it.known) for it in session.turn().steps]
    assert steps == [(".env", False), ("a.py", True), ("key.pem", False)]
    (store,) = (state / "snapshots").glob("*/")
    assert Repository(store).git("cat-file", "--batch-all-objects", "--batch").endswith(CODE[-9:-1])
    assert "hush" not in Repository(store).git("cat-file", "--batch-all-objects", "--batch")
    assert [it.stat().st_mode & 0o077 for it in (store, store.parent)] == [0, 0]
    session.tracker.close()
    assert list((store / "scratch").iterdir()) == []


def test_the_store_is_held_to_its_age_and_size(repo, home, track, monkeypatch):
    repo.write({f"{days}.txt": f"{days}\n" for days in (0, 1, 2, 9)})
    track(repo.path)
    files = {}
    for days in (0, 1, 2, 9):
        version = repo.git("hash-object", f"{days}.txt")
        (files[days],) = home.path.glob(f"snapshots/*/objects/{version[:2]}/{version[2:]}")
        os.utime(files[days], (time.time() - days * 86_400,) * 2)
    for most, left in ((10**9, [0, 1, 2]), (3 * 4096, [0, 1])):
        monkeypatch.setattr(snapshot_store, "MAX_STORE_BYTES", most)
        os.utime(home.path / "snapshots/pruned", (0, 0))
        snapshot_store.prune(home.path)
        assert [days for days, file in files.items() if file.exists()] == left


def test_a_session_outlives_its_store(repo, home, track):
    session = track(repo.path)
    shutil.rmtree(home.path / "snapshots")
    repo.write({"a.py": changed(3)})
    session.turn()
    assert session.changes() == EDIT


def test_a_folder_that_git_does_not_follow_has_no_snapshots(repo, track):
    repo.write({".gitignore": "ignored\n", "ignored/a.py": CODE})
    with pytest.raises(NoRepositoryError):
        track(repo.path / "ignored")


@pytest.mark.parametrize("cause", ["PATH", "home folder"])
def test_lasting_trouble_names_its_cause(repo, track, monkeypatch, cause):
    monkeypatch.setenv("PATH" if cause == "PATH" else "HOME", str(repo.path))
    with pytest.raises(SnapshotError, match=cause) as raised:
        track(repo.path)
    assert raised.value.lasting


def test_snapshots_come_back_once_a_flood_of_files_is_ignored(repo, track, monkeypatch):
    monkeypatch.setattr(status, "MAX_UNCOMMITTED_FILES", 3)
    repo.write({"b.py": "b = 2\n"})
    session = track(repo.path)
    repo.write({"a.py": changed(3), **{f"deps/{number}": "" for number in range(5)}})
    with pytest.raises(SnapshotError, match="uncommitted") as raised:
        session.turn()
    assert not raised.value.lasting
    repo.write({".git/info/exclude": "deps/\n"})
    repo.git("checkout", "b.py")
    assert [loss.path for loss in session.turn().losses] == ["b.py"]
    assert session.changes()["a.py"] == EDIT["a.py"]


def test_after_a_full_disk_the_persons_edits_are_not_the_agents(repo, track, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    session = track(repo.path)
    session.answer()
    repo.write({"a.py": changed(3)})
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", full)
        with pytest.raises(SnapshotError, match="Free some space") as raised:
            session.prompt(moment())
    assert not raised.value.lasting
    repo.write({"b.py": "b = 2\n"})
    assert [(it.path, it.known) for it in session.turn().steps] == [("b.py", False)]
    repo.git("checkout", "a.py")
    assert [loss.path for loss in session.turn().losses] == ["a.py"]


@pytest.mark.parametrize("end", ["took over", "closed"])
def test_a_git_that_hangs_is_ended(repo, track, tmp_path, monkeypatch, end):
    (tmp_path / "git").write_text("#!/bin/sh\nexec sleep 600\n")
    (tmp_path / "git").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(tracker, "SNAPSHOT_SECONDS", 600 if end == "closed" else 0.1)
    session = track(repo.path, prompt=False)
    if end == "closed":
        threading.Timer(0.1, session.tracker.close).start()
    with pytest.raises(SnapshotError, match=end):
        session.prompt()


@pytest.mark.parametrize(("slow_turns", "caught_up"), [(1, EDIT), (2, {})])
def test_a_comparison_that_ran_out_of_time_is_tried_once_more(
    repo, track, monkeypatch, slow_turns, caught_up
):
    def slow(objects, *_):
        patch.setattr(Deadline, "passed", lambda _: True)
        objects.git.check_time()

    session = track(repo.path)
    repo.write({"a.py": changed(3)})
    for _ in range(slow_turns):
        with monkeypatch.context() as patch:
            patch.setattr(series, "differences", slow)
            with pytest.raises(SnapshotError, match="took over"):
                session.turn()
    session.turn()
    assert session.changes() == caught_up


def test_snapshots_go_on_after_the_history_is_replaced(repo, track):
    session = track(repo.path)
    shutil.rmtree(repo.path / ".git")
    Repository.create(repo.path, {"new.py": "x = 1\n"})
    seen = session.turn()
    assert ([loss.path for loss in seen.losses], "was deleted" in seen.trouble) == ([".git"], True)
    repo.write({"a.py": changed(3)})
    session.turn()
    assert session.changes() == EDIT


@pytest.mark.parametrize("file", [".config/git/ignore", "ignored"])
def test_the_persons_own_ignore_rules_hold(repo, track, tmp_path, monkeypatch, file):
    Repository(tmp_path / "user").write({file: "*.log\n"})
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    if file == "ignored":
        repo.git("config", "core.excludesFile", "~/ignored")
    session = track(repo.path)
    repo.write({"a.log": "x\n", "b.tmp": "x\n", "a.py": changed(3), ".git/info/exclude": "*.tmp"})
    session.turn()
    assert session.changes() == EDIT


def test_two_daemons_on_one_folder_each_keep_the_work(repo, home, spawn):
    home.shadow("lost-work", "", check="lost-work")
    repo.write({"a.py": changed(3)})
    hosts = [spawn(), spawn()]
    for host in hosts:
        host.prompt()
    for host in hosts:
        host.call("drain")
    repo.git("reset", "--hard")
    for host in hosts:
        host.tool_turn("bash", {"command": "git reset --hard"}, "HEAD is now at 1a2b3c4", 0)
    for host in hosts:
        assert "shadowd restore" in json.dumps(host.report())


def test_a_safe_directory_in_the_environment_counts(repo, track, monkeypatch, tmp_path):
    """A container often declares it there, for a checkout that another user owns."""
    wrapper = tmp_path / "bin/git"
    wrapper.parent.mkdir()
    real = shutil.which("git")
    wrapper.write_text(
        f'#!/bin/sh\n[ "$GIT_DIR" ] || export GIT_TEST_ASSUME_DIFFERENT_OWNER=1\nexec {real} "$@"\n'
    )
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{wrapper.parent}{os.pathsep}{os.environ['PATH']}")
    with pytest.raises(SnapshotError, match="dubious ownership"):
        track(repo.path)
    monkeypatch.setenv("GIT_CONFIG_COUNT", "1")
    monkeypatch.setenv("GIT_CONFIG_KEY_0", "safe.directory")
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", str(repo.path))
    session = track(repo.path)
    repo.write({"a.py": changed(3)})
    session.turn()
    assert session.changes() == EDIT


def test_a_later_read_starts_git_once_and_follows_the_settings(repo, tmp_path, monkeypatch):
    project, started, run = Project(str(repo.path)), [], Git.run
    project.readable("a.py")
    monkeypatch.setattr(Git, "run", lambda *given, **how: started.append(1) or run(*given, **how))
    project.readable("b.py")
    assert len(started) == 1
    repo.write({"new.py": ""})
    (tmp_path / "ignore").write_text("new.py\n")
    repo.git("config", "core.excludesFile", str(tmp_path / "ignore"))
    with pytest.raises(ToolError, match="ignored"):
        project.readable("new.py")
