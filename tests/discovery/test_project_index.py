import itertools
import os
from types import SimpleNamespace

import pytest

from shadowd.discovery import project_files as index
from shadowd.project.access import Project


@pytest.fixture
def unhurried(monkeypatch):
    """A busy machine must not decide which limit is reached."""
    monkeypatch.setattr(index, "_SECONDS", 60)


def test_index_lists_only_what_is_worth_reading(put, project, unhurried):
    unlisted = [
        *("a/b/c/too-deep.py", ".github/ci.yml", "node_modules/x.js", "a/.env", "a/key.pem"),
        *("a/ignored.txt", "line\nbreak.py"),
    ]
    put(dict.fromkeys(["a/b/deep.py", "a/near.py", "top.py", *unlisted], "x"))
    put({"a/.gitignore": "ignored.txt\n.gitignore", "large.txt": "x" * 50_001, "../out/o.py": "x"})
    (project / "out").symlink_to("../out")
    (project / "alias.py").symlink_to("../out/o.py")
    assert index.project_index(Project(str(project))) == ["top.py", "a/near.py", "a/b/deep.py"]


def test_deleted_project_has_an_empty_index(project):
    assert index.project_index(Project(str(project / "gone"))) == []


@pytest.mark.parametrize(("name_length", "expected"), [(1, 200), (150, 6000 // 156)])
def test_index_stops_at_its_paths_or_characters(put, project, unhurried, name_length, expected):
    put({f"{n // 50}/{n % 50:03}{'x' * name_length}": "x" for n in range(300)})
    assert len(index.project_index(Project(str(project)))) == expected


def test_one_folder_gives_sixty_paths(put, project, unhurried):
    put({f"a/{n:02}": "x" for n in range(61)} | {"b/last": "x"})
    assert index.project_index(Project(str(project)))[59:] == ["a/59", "b/last"]


@pytest.mark.parametrize(("seconds", "paths"), [(0.099, ["a.py"]), (0.101, [])])
def test_index_is_given_a_tenth_of_a_second(put, project, monkeypatch, seconds, paths):
    put({"a.py": "x"})
    readings = itertools.chain([0], itertools.repeat(seconds))
    clock = SimpleNamespace(monotonic=lambda: next(readings), sleep=lambda _: None)
    monkeypatch.setattr("shadowd.project.threads.time", clock)
    assert index.project_index(Project(str(project))) == paths


def test_index_keeps_its_limits_on_100_000_files_with_a_link_loop(put, project, monkeypatch):
    put({"main.py": "x", "d00/seed": "x"})
    for folder in range(100):
        here = project / f"d{folder:02}"
        here.mkdir(exist_ok=True)
        (here / "loop").symlink_to(project)
        (here / "0").write_text("x")
        for n in range(1, 1000):
            os.link(f"{here}/0", f"{here}/{n}")
    scandir, opened = os.scandir, []
    monkeypatch.setattr(os, "scandir", lambda path: opened.append(path) or scandir(path))

    monkeypatch.setattr(index, "_SECONDS", 60)
    paths = index.project_index(Project(str(project)))
    assert paths[0] == "main.py"
    assert 100 < len(paths) <= 200
    assert len("\n".join(paths)) <= 6000
    assert not any("loop" in path for path in paths)
    # The root's 101 entries and 500 from each of four folders use up the 2,000 visits.
    assert sum(str(path).startswith(str(project)) for path in opened) == 5
