import hashlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import zlib

import pytest

from shadowd.domain.errors import NotFoundError
from shadowd.project import restoring, snapshot_store
from tests.support.repository import Repository
from tests.support.tracking import Session

ODD = ["-rf", "a*b [1].txt", "two\nlines", os.fsdecode(b"caf\xe9")]


@pytest.fixture
def repo(project):
    return Repository.create(project, {"app/a.py": "a = 1\n", "b.py": "b = 1\n"})


@pytest.fixture
def lose(repo, home):
    """Throws away all that is uncommitted, and gives the snapshot's name."""

    def run(root=repo.path):
        session = Session(root, home.path)
        session.prompt()
        repo.git("reset", "--hard")
        repo.git("clean", "-fd")
        (name,) = {loss.snapshot for loss in session.turn().losses}
        session.tracker.close()
        repo.git("gc", "-q", "--prune=now")
        return name

    return run


@pytest.fixture
def restore(home, tmp_path):
    def run(*arguments, cwd=tmp_path):
        command = [sys.executable, "-m", "shadowd", "restore", "--home", home.path, *arguments]
        return subprocess.run(command, cwd=cwd, capture_output=True, text=True)

    return run


def test_named_files_come_back_from_any_folder_and_that_can_be_undone(repo, lose, restore):
    repo.write({"app/a.py": "a = 2\r\n", "b.py": "b = 2\n", "app/new": "new\n", "left": "x\n"})
    repo.git("add", "b.py")
    name = lose(repo.path / "app")
    repo.write({"b.py": "b = 3\n"})
    git_folder = Repository(repo.path / ".git").fingerprint()
    done = restore(name, "--", "a.py", "../b.py", "new")
    assert [repo.read(it) for it in ("app/a.py", "b.py", "app/new")] == [
        "a = 2\r\n",
        "b = 2\n",
        "new\n",
    ]
    assert not (repo.path / "left").exists()
    assert Repository(repo.path / ".git").fingerprint() == git_folder
    assert restore(*undo_of(done)).returncode == 0
    assert repo.git("status", "--porcelain") == "M b.py"
    assert repo.read("b.py") == "b = 3\n"


def test_a_folder_stands_for_the_snapshots_files_in_it(repo, lose, restore):
    repo.write({"app/a.py": "a = 2\n", "app/new": "new\n", "apple": "x\n", "b.py": "b = 2\n"})
    name = lose()
    for outside in ("", ".."):
        assert restore(name, "--", outside, cwd=repo.path).returncode == 1
    restore(name, "--", ".", cwd=repo.path / "app")
    assert repo.git("status", "--porcelain").split() == ["M", "app/a.py", "??", "app/new"]
    restore(name, "--", ".", cwd=repo.path)
    assert (repo.read("apple"), repo.read("b.py")) == ("x\n", "b = 2\n")


def test_odd_names_links_and_the_executable_bit_come_back(repo, lose, restore, tmp_path):
    repo.write({name: f"{number}\n" for number, name in enumerate([*ODD, "bin/run"])})
    (repo.path / "bin/run").chmod(0o755)
    (repo.path / "link").symlink_to("b.py")
    name = lose()
    (tmp_path / "outside").write_text("safe")
    (repo.path / "-rf").symlink_to(tmp_path / "outside")
    assert restore(name, "--", *ODD, "bin/run", "link").returncode == 0
    assert [repo.read(it) for it in ODD] == ["0\n", "1\n", "2\n", "3\n"]
    assert os.access(repo.path / "bin/run", os.X_OK)
    assert os.readlink(repo.path / "link") == "b.py"
    assert (tmp_path / "outside").read_text() == "safe"


def test_nothing_is_written_if_one_file_cannot_be(repo, lose, restore, tmp_path):
    repo.write({"app/a.py": "a = 2\n", "b.py": "b = 2\n"})
    name = lose()
    shutil.move(repo.path / "app", tmp_path / "elsewhere")
    (repo.path / "app").symlink_to(tmp_path / "elsewhere")
    for arguments, cause in (
        ((name, "b.py", "app/a.py"), "no longer a real folder"),
        ((name, "b.py", "../other"), "does not hold ../other"),
        (("*", "b.py"), "There is no snapshot *"),
    ):
        done = restore(*arguments)
        assert (done.returncode, cause in done.stderr) == (1, True)
    assert (repo.read("b.py"), repo.read("app/a.py")) == ("b = 1\n", "a = 1\n")


def test_without_files_it_only_lists(repo, home, lose, restore):
    repo.write({"b.py": "b = 2\n"})
    name = lose()
    assert "nothing to restore" in restore(cwd=home.path).stdout
    assert f"b.py (in {repo.path})" in restore().stdout
    assert name in restore(cwd=repo.path / "app").stdout
    listed = json.loads(restore("--json", cwd=repo.path).stdout)["snapshots"]
    assert (name, "loss", ["b.py"]) in [(it["name"], it["occasion"], it["files"]) for it in listed]
    assert restore(name).stdout.startswith("b.py\n")
    assert repo.read("b.py") == "b = 1\n"


@pytest.fixture
def lost(repo, lose):
    repo.write({"b.py": "b = 2\n", "n.py": "n = 1\n"})
    (repo.path / "b.py").chmod(0o600)
    return lose()


def undo_of(done):
    return shlex.split(done.stdout.partition("To undo:")[2])[2:]


def test_it_keeps_the_mode_and_says_what_it_did_and_where(repo, lost, restore, tmp_path):
    other = Repository.create(tmp_path / "other", {"b.py": "other\n"})
    done = restore(lost, "--all", cwd=other.path)
    assert f"Restored n.py in {repo.path}\n" in done.stdout
    assert ((repo.path / "b.py").stat().st_mode, other.read("b.py")) == (0o100600, "other\n")
    assert restore(*undo_of(done), cwd=repo.path).stdout.startswith("Restored b.py\nDeleted n.py\n")


@pytest.mark.parametrize("damage", [b"", b"x", zlib.compress(b"blob 6\0b = 9\n")])
def test_a_damaged_copy_is_never_relied_on(repo, home, lost, damage):
    def spoil(content):
        version = hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()
        (objects,) = home.path.glob("snapshots/*/objects")
        (objects / version[:2]).mkdir(exist_ok=True)
        (objects / version[:2] / version[2:]).write_bytes(damage)

    repo.write({"b.py": "b = 3\n"})
    spoil(b"b = 3\n")
    done = restoring.restore(home.path, restoring.find_saved(home.path, lost), ["b.py"])
    restoring.restore(home.path, restoring.find_saved(home.path, done.undo), None)
    spoil(b"b = 2\n")
    with pytest.raises(NotFoundError, match="damaged"):
        restoring.restore(home.path, restoring.find_saved(home.path, lost), None)
    assert repo.read("b.py") == "b = 3\n"


def test_it_follows_a_project_that_has_moved(repo, lost, restore, tmp_path):
    moved = Repository(repo.path.rename(tmp_path / "moved"))
    other = Repository.create(tmp_path / "other", {"b.py": "other\n"})
    assert "--into" in restore(lost, "b.py", cwd=other.path).stderr
    assert lost in restore(cwd=moved.path).stdout
    restore(lost, "b.py", cwd=moved.path / "app")
    assert (moved.read("b.py"), other.read("b.py")) == ("b = 2\n", "other\n")


def test_a_reported_loss_outlasts_a_full_store(repo, home, lost, tmp_path, monkeypatch):
    Session(Repository.create(tmp_path / "other").path, home.path).prompt()
    monkeypatch.setattr(snapshot_store, "MAX_STORE_BYTES", 0)
    os.utime(home.path / "snapshots/pruned", (0, 0))
    snapshot_store.prune(home.path)
    restoring.restore(home.path, restoring.find_saved(home.path, lost), None)
    assert repo.read("b.py") == "b = 2\n"


def test_a_restore_that_is_killed_leaves_nothing_in_the_project(repo, home, lost):
    script = (
        "import os, runpy; replace = os.replace\n"
        "os.replace = lambda a, b: os._exit(9) if str(b).endswith('b.py') else replace(a, b)\n"
        "runpy.run_module('shadowd', run_name='__main__')"
    )
    command = [sys.executable, "-c", script, "restore", "--home", home.path, lost, "b.py"]
    assert subprocess.run(command).returncode == 9
    assert repo.git("status", "--porcelain") == ""
