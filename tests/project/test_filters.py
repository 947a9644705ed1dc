"""The content of a file with a git filter reaches neither a model nor the state folder."""

import hashlib
import os
import time
import zlib

import pytest

from shadowd.domain.errors import ToolError
from shadowd.project.access import Project
from shadowd.project.git import Git
from shadowd.project.rule_files import DiskSource, find_rules
from tests.support.repository import Repository

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the filter is a shell command")


@pytest.fixture
def repo(project):
    repo = Repository.create(project)
    repo.add_filter("vault/**")
    repo.commit({"vault/a.txt": "plum one\n", "vault/AGENTS.md": "plum rule\n", "b.py": "b = 1\n"})
    return repo


def copies(home):
    return b"".join(zlib.decompress(it.read_bytes()) for it in home.path.glob("**/objects/??/*"))


def test_a_session_names_a_filtered_file_and_copies_nothing_of_it(repo, track, home):
    session = track(repo.path)
    assert session.turn().steps == ()
    repo.write({"vault/a.txt": "plum two\n", "vault/new.txt": "plum\n", "b.py": "b = 2\n"})
    seen = session.turn("vault/a.txt", "vault/new.txt")
    known = {step.path: step.known for step in seen.steps}
    assert (known, seen.unseen) == (
        {"b.py": True, "vault/a.txt": False, "vault/new.txt": False},
        (),
    )
    repo.commit()
    assert session.turn().steps == ()
    repo.commit({"vault/a.txt": "plum three\n"})
    assert [step.known for step in session.turn().steps] == [False]
    repo.write({".gitattributes": None, "vault/a.txt": "plum four, unfiltered\n"})
    session.turn()
    assert session.changes().keys() == {".gitattributes", "b.py"}
    assert b"b = 2" in copies(home)
    assert b"plum" not in copies(home)


def test_an_lfs_file_with_only_a_new_time_has_not_changed(project, track, home):
    oid = hashlib.sha256(b"plum\n").hexdigest()
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize 5\n"
    repo = Repository.create(project, {".gitattributes": "*.csv filter=lfs\n", "t.csv": pointer})
    session = track(project)
    repo.write({"t.csv": "plum\n"})
    os.utime(project / "t.csv", (time.time() - 60,) * 2)
    assert session.turn().steps == ()
    assert b"plum" not in copies(home)


@pytest.mark.parametrize("case", ["plain", "attributes deleted", "no git"])
def test_neither_tools_nor_rules_read_a_filtered_file(repo, case, monkeypatch):
    repo.write({"AGENTS.md": "Open rule. @vault/a.txt @vault/AGENTS.md\n"})
    (repo.path / "link").symlink_to("vault/a.txt")
    if case == "attributes deleted":
        repo.write({".gitattributes": None})
    if case == "no git":
        monkeypatch.setenv("PATH", "")
    project = Project(str(repo.path))
    for gate in (project.readable, project.writable):
        assert gate("b.py")
        for path in ("vault/a.txt", "link"):
            with pytest.raises(ToolError, match="has a git filter"):
                gate(path)
    rules = find_rules(DiskSource(str(repo.path)), "", ["vault/a.txt"])
    assert [rule.path for rule in rules] == ["AGENTS.md"]


@pytest.fixture
def git_commands(monkeypatch):
    commands, run = [], Git.run

    def recording(self, *arguments, **options):
        commands.append(arguments[0])
        return run(self, *arguments, **options)

    monkeypatch.setattr(Git, "run", recording)
    return commands


def test_without_a_filter_attribute_only_the_first_question_starts_git(project, git_commands):
    Repository.create(project, {".gitattributes": "* text=auto\n", "a.py": "", "src/b.py": ""})
    assert not Project(str(project)).is_filtered(project / "a.py")
    git_commands.clear()
    assert not Project(str(project)).is_filtered(project / "src/b.py")
    assert git_commands == []


def test_the_last_commit_is_read_once_for_many_files(repo, git_commands):
    for path in ("b.py", "vault/a.txt", "vault/AGENTS.md"):
        assert Project(str(repo.path)).is_filtered(repo.path / path) == (path != "b.py")
    assert git_commands.count("ls-tree") + git_commands.count("read-tree") == 1


@pytest.mark.parametrize("place", ["src/.gitattributes", ".git/info/attributes", "HEAD", "config"])
def test_a_filter_that_is_added_between_two_reads_counts_at_once(project, place):
    repo, rule = Repository.create(project, {"src/a.txt": "plum\n"}), "*.txt filter=crypt\n"
    files = Project(str(project))
    assert files.readable("src/a.txt")
    if place == "HEAD":
        repo.commit({"src/.gitattributes": rule})
        repo.write({"src/.gitattributes": None})
    elif place == "config":
        repo.write({"rules": rule})
        repo.git("config", "core.attributesFile", str(project / "rules"))
    else:
        repo.write({place: rule})
    with pytest.raises(ToolError, match="has a git filter"):
        files.readable("src/a.txt")
