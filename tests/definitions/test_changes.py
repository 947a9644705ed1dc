import codecs
import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shadowd.definitions.changes import LIFETIME_SECONDS, MAX_PENDING, ChangeProposals
from shadowd.definitions.definition import read_definition
from shadowd.definitions.definition_edit import updated_definition
from shadowd.definitions.source import Source
from shadowd.domain.errors import ConflictError, InvalidInputError, NotFoundError

SECRET = "made-up-" + "header-value"
PROVIDERS = {"gw": {"base_url": f"https://u:{SECRET}@gw.test/v1", "headers": {"X-A": SECRET}}}


def update(changes, fields, *, unset=(), body=None, scope="user", cwd=None, id="a"):
    return changes.update_shadow(id=id, fields=fields, body=body, unset=unset, scope=scope, cwd=cwd)


def create(changes, id="a", fields=None, scope="user", cwd=None, body="Look."):
    return changes.create_shadow(id=id, fields=fields or {}, body=body, scope=scope, cwd=cwd)


def configure(changes, fields, *, unset=(), scope="user", cwd=None):
    return changes.update_config(fields=fields, unset=unset, scope=scope, cwd=cwd)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_no_file_changes_without_confirmation(changes, define, project, tmp_path):
    define("a")
    before = contents(tmp_path)
    proposed = [
        create(changes, "b"),
        create(changes, "c", scope="project", cwd=project),
        update(changes, {"priority": 3}),
        changes.set_enabled(id="a", enabled=False, scope="user", cwd=None),
        changes.delete_shadow(id="a", scope="user", cwd=None),
        configure(changes, {"max_queued": 3}),
    ]
    assert all(change.diff for change in proposed)
    assert not any(changes.confirm(change.id, False) for change in proposed)
    assert contents(tmp_path) == before


def test_a_shadow_is_created_updated_and_deleted(changes, library, home):
    assert changes.confirm(create(changes, fields={"triggers": ["failure"]}).id, True)
    assert (home / "a.md").read_text() == "---\ntriggers: [failure]\n---\n\nLook.\n"
    changes.confirm(update(changes, {"name": "A"}, unset=["triggers"], body="See.").id, True)
    (shadow,) = library.catalog(None).shadows
    assert (shadow.name, shadow.triggers, shadow.body) == ("A", ("heartbeat",), "See.")
    changes.confirm(changes.delete_shadow(id="a", scope="user", cwd=None).id, True)
    assert list(home.iterdir()) == []


def test_a_change_is_single_use_expires_and_is_evicted(library):
    now = [0.0]
    changes = ChangeProposals(library, clock=lambda: now[0])
    declined, expired = create(changes), create(changes)
    changes.confirm(declined.id, False)
    now[0] += LIFETIME_SECONDS + 1
    for change in (declined, expired):
        with pytest.raises(NotFoundError):
            changes.confirm(change.id, True)
    evicted, *_, kept = [create(changes) for _ in range(MAX_PENDING + 1)]
    with pytest.raises(NotFoundError):
        changes.confirm(evicted.id, True)
    assert changes.confirm(kept.id, True)


def test_a_file_that_changed_meanwhile_is_a_conflict(changes, define):
    define("a")
    proposed = [update(changes, {"priority": 1}), create(changes, "b")]
    paths = [define("a", "priority: 2"), define("b", "priority: 2")]
    for change, path in zip(proposed, paths, strict=True):
        with pytest.raises(ConflictError):
            changes.confirm(change.id, True)
        assert "priority: 2" in path.read_text()


@pytest.mark.parametrize(
    ("before", "fields", "unset", "after"),
    [
        (
            "# top\nname:   'A'\nenabled: true   # why\n\n# next\ntools:\n- bash",
            {"enabled": False},
            [],
            "# top\nname:   'A'\nenabled: false   # why\n\n# next\ntools:\n- bash",
        ),
        (
            "tools:\n  # first\n  - bash # risky\n  - 'a#b'\n\n# next\nname: A",
            {"tools": ["edit", "*"]},
            [],
            "# first\n# risky\ntools: [edit, '*']\n\n# next\nname: A",
        ),
        ("name: A # mine\npriority: 1\ndebug: true", {}, ["name", "debug"], "# mine\npriority: 1"),
        ("tools:\n# next\nname: A", {"tools": ["bash"]}, [], "tools: [bash]\n# next\nname: A"),
        (
            "description: |\n  one # two\n\n# next\nname: A",
            {"description": "x"},
            [],
            "description: x\n\n# next\nname: A",
        ),
        ("  name: A\n  debug: true", {"priority": 1}, ["name"], "  debug: true\n  priority: 1"),
        ("trigger: heartbeat", {"triggers": ["completion"]}, [], "trigger: [final_response]"),
        ("reasoning_effort: low", {"thinking_level": "high"}, [], "reasoning_effort: high"),
        ("promptVersion: 1", {"max_turns": 3}, [], "promptVersion: 1\nmaxTurns: 3"),
        ("name: A\ncolour: red", {}, ["colour"], "name: A"),
        ("max_turns: lots", {"max_turns": 2}, [], "max_turns: 2"),
        (
            "trigger_instructions:\n  failure: F\nname: A",
            {"trigger_instructions": {"completion": "C"}},
            [],
            "trigger_instructions:\n  failure: F\n  completion: C\nname: A",
        ),
    ],
)
def test_an_edit_keeps_comments_order_and_spelling(changes, define, before, fields, unset, after):
    path = define("a", before)
    changes.confirm(update(changes, fields, unset=unset).id, True)
    assert path.read_text() == f"---\n{after}\n---\nLook.\n"


@given(st.text(st.characters(codec="utf-8"), min_size=1).filter(str.strip))
def test_any_text_survives_being_written(text):
    source = Source("a.md", b"---\npattern: x # kept\nname: A\n---\nBody")
    schema = {"enum": [text, None, 1.5], text: {"a": [{"b": text}]}}
    edited = updated_definition(source, {"output_schema": schema, "pattern": f"{text}$"}, [], None)
    fields = read_definition(edited).fields
    assert fields["pattern"] == f"{text}$"
    assert fields["output_schema"]["enum"] == schema["enum"] or text == "enum"
    assert (fields["name"], fields["body"]) == ("A", "Body")


@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
    ],
)
def test_an_edit_keeps_encoding_and_line_endings(changes, home, mark, encoding):
    text = "\r\n--- \r\nname: 审查🐙\r\nenabled: true\r\n---\r\n看。"
    (home / "a.md").write_bytes(mark + text.encode(encoding))
    changes.confirm(update(changes, {"enabled": False}).id, True)
    assert (home / "a.md").read_bytes() == mark + text.replace("true", "false").encode(encoding)


@pytest.mark.skipif(os.name == "nt", reason="links and modes")
def test_a_linked_home_file_stays_a_link_and_keeps_its_mode(changes, define, home, tmp_path):
    real = define("real", folder=tmp_path)
    real.chmod(0o640)
    (home / "a.md").symlink_to(real)
    changes.confirm(update(changes, {"priority": 1}).id, True)
    assert (home / "a.md").is_symlink()
    assert "priority: 1" in real.read_text()
    assert real.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("fields", ["tools: [read", "{name: A}", "name: &n A\ndescription: *n"])
def test_a_file_that_cannot_be_edited_safely_is_left_alone(changes, define, fields):
    define("a", fields)
    with pytest.raises(InvalidInputError, match=r"a\.md"):
        update(changes, {"name": "B", "debug": True})


def test_an_unreadable_config_is_not_rewritten(changes, home):
    (home / "config.json").write_text('{"providers": {},}')
    with pytest.raises(InvalidInputError, match=r"config\.json:1"):
        configure(changes, {"max_queued": 1})


@pytest.mark.parametrize("bad", ["../a", "a/b", "a\\b", "/a", "", ".", "a\n", "a" * 65, "README"])
def test_an_id_is_never_a_path(changes, bad):
    with pytest.raises(InvalidInputError) as refused:
        create(changes, bad)
    assert refused.value.field == "id"


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"activation_probability": 2}, "activation_probability"),
        ({"timeout_seconds": 601}, "timeout_seconds"),
        ({"priority": True}, "priority"),
        ({"trigers": []}, "trigers"),
        ({"id": "b"}, "id"),
        ({"completion_gate": True}, "completion_gate"),
        ({"pattern": "("}, "pattern"),
        ({"holdout": True}, "holdout"),
    ],
)
def test_a_bad_field_is_refused_by_name(changes, define, fields, field):
    define("a")
    with pytest.raises(InvalidInputError) as refused:
        update(changes, fields)
    assert refused.value.field == field


def test_missing_and_taken_ids_are_told_apart(changes, define):
    define("a")
    define("b", "id: c")
    with pytest.raises(NotFoundError, match="there are: a, c"):
        update(changes, {}, id="z")
    for taken in "abc":
        with pytest.raises(ConflictError):
            create(changes, taken)


@pytest.mark.parametrize("scope", ["user", "project"])
@pytest.mark.parametrize(
    ("fields", "unset"),
    [
        ({"providers": {"openai": {"base_url": "http://127.0.0.1:1"}}}, []),
        ({"providers.openai.base_url": "http://127.0.0.1:1"}, []),
        ({"Providers": {}}, []),
        ({"defaults": {"providers": {}}}, []),
        ({"services": {"context7_url": "http://127.0.0.1:1"}}, []),
        ({}, ["providers"]),
        ({}, ["providers.gw.base_url"]),
        ({}, ["services"]),
    ],
)
def test_no_request_can_redirect_a_key(changes, project, scope, fields, unset):
    with pytest.raises(InvalidInputError):
        configure(changes, fields, unset=unset, scope=scope, cwd=project)


def test_a_config_edit_keeps_the_rest_and_its_diff_shows_no_secret(changes, home):
    before = {"headless_drain_timeout_seconds": 5, "providers": PROVIDERS, "apiKey": SECRET}
    (home / "config.json").write_text(json.dumps(before, indent=4))
    change = configure(changes, {"headless_drain_seconds": 9, "discovery.model": "p/m"})
    assert SECRET not in change.diff
    assert '+    "headless_drain_timeout_seconds": 9' in change.diff
    changes.confirm(change.id, True)
    after = before | {"headless_drain_timeout_seconds": 9, "discovery": {"model": "p/m"}}
    assert (home / "config.json").read_text() == json.dumps(after, indent=4) + "\n"


def test_config_sections_merge_and_foreign_units_are_replaced(changes, home):
    before = {"discovery": {"model": "p/m"}, "sessionShadowHardBudgetChars": 400, "randomSeed": 1}
    (home / "config.json").write_text(json.dumps(before))
    fields = {"discovery": {"action_prediction": True}, "hard_budget_tokens": 7}
    changes.confirm(configure(changes, fields, unset=["random_seed"]).id, True)
    assert json.loads((home / "config.json").read_text()) == {
        "discovery": {"model": "p/m", "action_prediction": True},
        "hard_budget_tokens": 7,
    }


@pytest.mark.parametrize("fields", [{"enabled": True}, {"discovery": {"shell_actions": True}}])
def test_a_project_change_cannot_turn_a_switch_on(changes, project, fields):
    with pytest.raises(InvalidInputError, match="only the home"):
        configure(changes, fields, scope="project", cwd=project)


def test_confirmed_project_changes_start_and_keep_trust(changes, library, define, project):
    define("a", "priority: 1")
    here = {"scope": "project", "cwd": project}
    changes.confirm(update(changes, {"priority": 2}, **here).id, True)
    changes.confirm(configure(changes, {"max_queued": 3}, **here).id, True)
    catalog = library.catalog(project)
    assert (catalog.shadows[0].priority, catalog.config.max_queued, catalog.problems) == (2, 3, ())
    assert (project / ".shadowd" / "a.md").read_text() == "---\npriority: 2\n---\n"
    changes.confirm(changes.delete_shadow(id="a", **here).id, True)
    catalog = library.catalog(project)
    assert (catalog.shadows[0].priority, catalog.config.max_queued, catalog.problems) == (1, 3, ())


@pytest.mark.parametrize("arrives", ["before the proposal", "before the confirmation"])
def test_a_confirmed_change_does_not_trust_other_files(changes, library, define, layer, arrives):
    if arrives == "before the proposal":
        define("stranger", folder=layer)
    change = create(changes, scope="project", cwd=layer.parent)
    define("stranger", folder=layer)
    assert changes.confirm(change.id, True)
    assert library.catalog(layer.parent).shadows == ()


@pytest.mark.skipif(os.name == "nt", reason="links")
def test_a_project_change_does_not_follow_links(changes, home, project, tmp_path):
    (home / "config.json").write_text("{}")
    (tmp_path / "elsewhere").mkdir()
    (project / ".shadowd").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(InvalidInputError, match="link"):
        create(changes, scope="project", cwd=project)
    (project / ".shadowd").unlink()
    (project / ".shadowd").mkdir()
    (project / ".shadowd" / "config.json").symlink_to(home / "config.json")
    with pytest.raises(InvalidInputError, match="link"):
        configure(changes, {"max_queued": 1}, scope="project", cwd=project)
