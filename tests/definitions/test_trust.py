"""Trust and `disable --here` across the worktrees of a real repository."""

import json
import shutil
import subprocess

import pytest

from shadowd.definitions.source import FolderContents
from tests.support.terminal import at_terminal

DEFINITION = b"---\n\n---\nLook.\n"
# What the first release recorded for a layer that holds DEFINITION as a.md.
RELEASED_HASH = "ef76031594212995a8d71700a7d657818788d04345aa3e26bb12f83982ac968e"


def git(folder, *arguments):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.test"]
    subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)


@pytest.fixture
def worktree(project, layer, define):
    define("a", folder=layer)
    git(project, "init")
    git(project, "add", ".")
    git(project, "commit", "-m", "Start")

    def add(name):
        git(project, "worktree", "add", "--detach", project.with_name(name))
        return project.with_name(name)

    return add


@pytest.fixture
def runs(library):
    return lambda folder: [shadow.body for shadow in library.catalog(folder).shadows]


def test_each_trusted_content_holds_in_every_worktree(
    shadowd, worktree, runs, trust, define, project
):
    first, second = worktree("first"), worktree("second")
    trust(first / ".shadowd")
    git(project, "worktree", "remove", first)
    assert runs(project) == runs(second / "sub") == ["Look."]
    define("a", body="Other.", folder=second / ".shadowd")
    assert runs(second) == []
    trust(second / ".shadowd")
    assert (runs(project), runs(second)) == (["Look."], ["Other."])
    shadowd("trust --revoke")
    assert runs(project) == runs(second) == runs(worktree("first")) == []


@pytest.mark.parametrize("claim", ["copy", "link", "link to a worktree's", "own git folder"])
def test_claiming_to_be_a_worktree_gains_nothing(worktree, runs, trust, project, layer, claim):
    trust(layer)
    real = worktree("real")
    other = shutil.copytree(real, project.with_name("other"))
    dot_git = other / ".git"
    if claim == "own git folder":
        (other / "private").mkdir()
        (other / "private" / "commondir").write_text(str(project / ".git"))
        (other / "private" / "gitdir").write_text(str(dot_git))
        dot_git.write_text("gitdir: private")
    elif claim != "copy":
        dot_git.unlink()
        dot_git.symlink_to((project if claim == "link" else real) / ".git")
    assert (runs(real), runs(other)) == (["Look."], [])


def test_disable_here_holds_in_every_worktree(shadowd, library, worktree, project, monkeypatch):
    first, second = worktree("first"), worktree("second")
    monkeypatch.chdir(first)
    shadowd("disable --here")
    monkeypatch.chdir(second)
    git(project, "worktree", "remove", first)
    assert not any(library.catalog(each).config.enabled for each in (project, second / "sub"))
    shadowd("enable --here")
    assert library.catalog(project).config.enabled


def test_what_the_first_release_recorded_still_holds(
    library, home, worktree, runs, define, project
):
    first = worktree("first")
    record = {"trusted": {str(first / ".shadowd"): RELEASED_HASH}, "disabled": [str(first)]}
    (home / "projects.json").write_text(json.dumps(record))
    assert runs(first) == runs(project) == ["Look."]
    assert not library.catalog(project).config.enabled
    define("b", folder=first / ".shadowd")
    assert "shadowd trust" in library.catalog(first).models_blocked


def test_trust_shows_only_what_changed(shadowd, runs, trust, define, layer):
    body = "\n".join(f"line {number}" for number in range(20))
    for name, text in (("a", body), ("gone", "Gone."), ("same", "Unchanged.")):
        define(name, body=text, folder=layer)
    trust(layer)
    define("a", body=body.replace("line 9", "line nine"), folder=layer)
    define("new", "command: make test", folder=layer)
    (layer / "gone.md").unlink()
    shown = at_terminal("trust", answers=["y"])
    assert all(text in shown for text in ("-line 9", "+line nine", "-Gone.", "$ make test"))
    assert not any(text in shown for text in ("line 2", "Unchanged."))
    assert len(runs(layer.parent)) == 3


def test_a_hash_trusts_that_content_alone_without_a_terminal(shadowd, runs, define, layer):
    define("a", "command: make a", folder=layer)
    digest = shadowd("trust --print-hash").strip()
    other = define("b", folder=layer)
    for wrong in (digest, "''"):
        refusal = shadowd(f"trust --hash {wrong}", 1) + shadowd("trust", 2)
        assert shadowd("trust --print-hash").strip() not in refusal
    other.unlink()
    assert runs(layer.parent) == []
    assert "$ make a" in shadowd(f"trust --hash {digest}")
    assert runs(layer.parent) == ["Look."]


def test_a_layer_in_memory_replaces_the_one_on_disk(library, home, trust, define, layer):
    base = FolderContents.of(str(layer), {"a.md": DEFINITION, "README.md": b"", "sub/b.md": b""})
    untrusted = library.catalog_with(base)
    assert (untrusted.shadows, len(untrusted.inert)) == ((), 1)
    assert len(library.catalog_with(base, trust=True).shadows) == 1
    assert not (home / "projects.json").exists()
    define("a", folder=layer)
    trust(layer)
    define("a", "enabled: false", folder=layer)
    (layer / "config.json").write_text("{")
    catalog = library.catalog_with(base)
    assert [shadow.enabled for shadow in catalog.shadows] == [True]
    assert (catalog.problems, catalog.project_root) == ((), layer.parent)
