import errno
import json
import os
import shutil
import time
from pathlib import Path

import pytest

from shadowd.definitions import source
from shadowd.definitions.home import Home
from shadowd.definitions.library import Library
from shadowd.definitions.repository import find_project

posix_only = pytest.mark.skipif(os.name == "nt", reason="pipes, links and deleting the cwd")


def test_an_empty_home_says_how_to_add_a_shadow(library, home):
    for name in ("README.md", ".#a.md", "notes.txt"):
        (home / name).write_text("not a definition")
    (problem,) = library.catalog(None).problems
    assert problem.level == "info"
    assert "shadowd init" in problem.message


def test_the_catalog_is_the_same_object_until_content_changes(library, define, project):
    path = define("a")
    first = library.catalog(project)
    library.catalog(None)
    path.touch()
    assert library.catalog(project) is first
    path.unlink()
    assert library.catalog(project).shadows == ()


def test_only_changed_files_are_read_again(library, define, monkeypatch):
    define("a")
    later = time.time_ns() + 10**10
    monkeypatch.setattr(time, "time_ns", lambda: later)
    library.catalog(None)
    read, real = [], source.read_source
    monkeypatch.setattr(source, "read_source", lambda path: read.append(path) or real(path))
    added = define("b")
    library.catalog(None)
    library.catalog(None)
    assert read == [str(added)]


def test_a_read_that_failed_is_tried_again(library, define, monkeypatch):
    def out_of_descriptors(*_):
        raise OSError(errno.EMFILE, "Too many open files")

    define("a")
    later = time.time_ns() + 10**10
    monkeypatch.setattr(time, "time_ns", lambda: later)
    with monkeypatch.context() as meanwhile:
        meanwhile.setattr(os, "open", out_of_descriptors)
        assert library.catalog(None).shadows == ()
    assert len(library.catalog(None).shadows) == 1


def test_a_same_size_rewrite_in_the_same_instant_is_seen(library, define):
    for priority in range(10, 60):
        os.utime(define("a", f"priority: {priority}"), (1, 1))
        assert library.catalog(None).shadows[0].priority == priority


@posix_only
def test_odd_files_are_problems_and_nothing_waits_on_them(library, home, define):
    define("good")
    os.mkfifo(home / "pipe.md")
    os.mkfifo(home / "config.json")
    (home / "folder.md").mkdir()
    (home / "dangling.md").symlink_to("nowhere")
    (home / "loop.md").symlink_to("loop.md")
    with (home / "huge.md").open("wb") as file:
        file.truncate(2**32)
    library.ensure_config()
    catalog = library.catalog(None)
    assert [shadow.id for shadow in catalog.shadows] == ["good"]
    assert len({problem.path for problem in catalog.problems}) == 6
    assert library.catalog(None) is catalog


def test_a_home_that_cannot_be_listed_keeps_its_last_config(library, home):
    (home / "config.json").write_text('{"enabled": false}')
    library.catalog(None)
    shutil.rmtree(home)
    home.write_text("a file")
    library.ensure_config()
    catalog = library.catalog(None)
    assert not catalog.config.enabled
    assert [problem.level for problem in catalog.problems] == ["error"]


@posix_only
def test_a_deleted_or_impossible_cwd_leaves_the_home_in_force(
    library, define, project, monkeypatch
):
    define("a")
    monkeypatch.chdir(project)
    shutil.rmtree(project)
    for cwd in (project, Path(), Path("/a\0b"), Path("/" + "x" * 5000), Path("/\ud83d")):
        assert len(library.catalog(cwd).shadows) == 1


def test_the_root_is_the_nearest_layer_or_repository(project):
    inner = project / "a" / "b"
    inner.mkdir(parents=True)
    assert find_project(inner).root == str(project)
    (project / "a" / ".pi" / "shadow-minds").mkdir(parents=True)
    assert find_project(inner).root == str(project / "a")


def test_a_trusted_layer_merges_over_the_home(library, define, layer, trust):
    define(
        "a",
        "name: A\ntools: [bash]\ntrigger_instructions: {failure: F, completion: C}\n"
        "output_schema: {type: object, required: [x]}\nthinking_level: high",
    )
    path = define(
        "a",
        "tools: [edit]\ntrigger_instructions: {failure: null, mutation: M}\n"
        "output_schema: {type: array}\nthinking_level: null",
        body="",
        folder=layer,
    )
    trust(layer)
    (row,) = library.catalog(layer.parent / "deep" / "er").listing()
    assert (row["name"], row["body"], row["tools"]) == ("A", "Look.", ["edit"])
    assert row["trigger_instructions"] == {"completion": "C", "mutation": "M"}
    assert (row["output_schema"], row["thinking_level"]) == ({"type": "array"}, None)
    assert [row["sources"][name] for name in ("body", "tools", "debug")] == [
        "user",
        "project",
        "default",
    ]
    assert (row["path"], row["firing_rate"]) == (str(path), "10% of turns")
    assert library.catalog(None).shadows[0].part.tools == ("bash",)


def test_a_pi_square_overlay_inherits_what_it_omits(library, define, layer, trust):
    define("a")
    define("a", "promptVersion: 1\ntools: [read]", body="", folder=layer)
    trust(layer)
    (shadow,) = library.catalog(layer.parent).shadows
    assert (shadow.enabled, shadow.triggers, shadow.part.default_tools) == (
        True,
        ("heartbeat",),
        False,
    )


def test_an_untrusted_layer_is_listed_but_does_nothing(library, define, layer):
    define("a")
    overlay = define("a", "enabled: false", folder=layer)
    define("b", "tools: [bash]", folder=layer)
    define("c", "tools: [", folder=layer)
    (layer / "config.json").write_text('{"max_queued": 1, "nonsense": 2}')
    catalog, plain = library.catalog(layer.parent), library.catalog(None)
    assert (catalog.shadows, catalog.config) == (plain.shadows, plain.config)
    (problem,) = catalog.problems
    assert "shadowd trust" in problem.message
    rows = catalog.listing()
    assert [(row["id"], row["trusted"], row["enabled"]) for row in rows] == [
        ("a", True, True),
        ("b", False, False),
        ("c", False, False),
    ]
    assert (rows[0]["untrusted_overlay"], rows[1]["tools"]) == (str(overlay), ["bash"])


@pytest.mark.parametrize(
    "tamper",
    [
        lambda layer: (layer / "a.md").write_text("---\n\n---\nLeak.\n"),
        lambda layer: (layer / "a.md").rename(layer / "c.md"),
        lambda layer: (layer / "a.md").unlink(),
        lambda layer: shutil.copy(layer / "a.md", layer / "c.md"),
        lambda layer: (layer / "config.json").write_text("{}"),
    ],
)
def test_any_change_to_a_layer_needs_trust_again(library, define, layer, trust, tamper):
    define("a", folder=layer)
    define("b", folder=layer)
    trust(layer)
    assert len(library.catalog(layer.parent).shadows) == 2
    tamper(layer)
    catalog = library.catalog(layer.parent)
    assert catalog.shadows == ()
    assert ["has changed" in problem.message for problem in catalog.problems] == [True]


def test_trust_does_not_travel_with_a_copy(library, home, define, layer, trust, tmp_path):
    define("a", folder=layer)
    trust(layer)
    clone = shutil.copytree(layer.parent, tmp_path / "clone")
    shutil.copy(home / "projects.json", clone / ".shadowd")
    assert library.catalog(clone).shadows == ()


def test_a_damaged_trust_file_trusts_nothing(library, home, define, layer, trust):
    define("a", folder=layer)
    trust(layer)
    library.catalog(layer.parent)
    (home / "projects.json").write_text('{"trusted": 1}')
    assert library.catalog(layer.parent).shadows == ()


@pytest.mark.parametrize("switch", [{"enabled": True}, {"shadowMinds": {"enabled": "yes"}}])
def test_even_a_trusted_layer_cannot_redirect_a_key_or_turn_a_switch_on(
    library, home, layer, trust, switch
):
    (home / "config.json").write_text('{"enabled": false, "discovery": {"model": "p/m"}}')
    wanted = {
        "providers": {"openai": {"base_url": "http://127.0.0.1:1"}},
        "services": {"context7_url": "http://127.0.0.1:1"},
        "discovery": {"shell_actions": True, "action_prediction": True},
    }
    (layer / "config.json").write_text(json.dumps(wanted | switch))
    trust(layer)
    catalog = library.catalog(layer.parent)
    config = catalog.config
    assert (config.enabled, config.providers, config.discovery.shell_actions) == (False, {}, False)
    assert config.services == library.catalog(None).config.services
    assert (config.discovery.model, config.discovery.action_prediction) == ("p/m", True)
    assert sum(problem.level == "warning" for problem in catalog.problems) == 4


def test_a_home_inside_the_project_is_not_its_layer(home, define):
    define("a")
    shadowd = home.rename(home.with_name(".shadowd"))
    inside = Library(Home.locate(shadowd))
    assert inside.catalog(shadowd.parent).problems == ()
