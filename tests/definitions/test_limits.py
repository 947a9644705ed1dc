"""What a project may change of the person's settings, and what happens when they cannot be read."""

import json

import pytest

from shadowd.definitions.assembly import model_advice
from shadowd.domain.config import Config
from shadowd.providers.routes import split_name


@pytest.fixture
def configure(library, home, layer, trust):
    def write(personal, project=None):
        (home / "config.json").write_text(json.dumps(personal))
        (layer / "config.json").write_text(json.dumps(project or {}))
        trust(layer)
        return library.catalog(layer.parent)

    return write


@pytest.mark.parametrize(
    ("key", "tight", "loose"),
    [
        ("daily_budget_usd", 1, 1000),
        ("daily_budget_usd", 0, None),
        ("hard_budget_tokens", 10, None),
        ("soft_budget_tokens", 10, 11),
        ("max_runs_per_prompt", 2, 99),
        ("max_parallel_shadows", 1, 8),
        ("max_follow_ups", 0, 5),
        ("default_max_turns", 2, 30),
        ("argument_disclosure", "redacted", "masked"),
        ("argument_disclosure", "masked", "full"),
        ("result_disclosure", "summary", "excerpt"),
        ("snapshots", False, True),
    ],
)
def test_a_project_tightens_a_limit_and_never_loosens_it(configure, key, tight, loose):
    refused = configure({key: tight}, {key: loose})
    assert getattr(refused.config, key) == tight
    assert any(f"{key}: is ignored" in problem.message for problem in refused.problems)
    assert getattr(configure({key: loose}, {key: tight}).config, key) == tight
    assert getattr(configure({}, {key: loose}).config, key) == loose


@pytest.mark.parametrize(
    "theirs", [{"dialect": "pi"}, {"dialect": None}, {"argumentDisclosure": "full"}]
)
def test_a_limit_that_a_dialect_sets_holds_under_any_spelling(configure, theirs):
    assert configure({"dialect": "dsh"}, theirs).config.argument_disclosure == "redacted"


def test_outputs_are_withheld_only_where_a_file_says_so(configure):
    summary = {"result_disclosure": "summary"}
    assert not configure({}).withholds_outputs
    assert configure({}, summary).withholds_outputs
    assert configure(summary, {"result_disclosure": "excerpt"}).withholds_outputs


@pytest.mark.parametrize(
    ("personal", "theirs"),
    [("local/m", "hosted/m"), ("local/m", None), (None, "cli/claude"), (None, "cli/claude/opus")],
)
def test_a_project_cannot_choose_the_model(configure, define, layer, personal, theirs):
    define("mine", "run_with_model: own/m")
    for name in ("mine", "theirs"):
        define(name, f"run_with_model: {json.dumps(theirs)}", folder=layer)
    wanted = {
        "default_shadow_model": theirs,
        "frugal_model": theirs,
        "discovery": {"model": theirs},
    }
    catalog = configure({"default_shadow_model": personal}, wanted)
    config = catalog.config
    assert config.default_shadow_model == personal
    assert (config.frugal_model, config.discovery.model) == (None, None)
    assert [shadow.part.run_with_model for shadow in catalog.shadows] == ["own/m", None]
    assert catalog.origins["mine"].sources["run_with_model"] == "user"


def test_a_project_names_a_model_where_the_person_has_not(configure, define, layer):
    define("theirs", "run_with_model: b/m", folder=layer)
    catalog = configure({}, {"default_shadow_model": "a/m"})
    assert (catalog.config.default_shadow_model, catalog.problems) == ("a/m", ())
    assert catalog.shadows[0].part.run_with_model == "b/m"


def test_a_frugal_model_cannot_replace_the_model_of_a_home_shadow(configure, define):
    define("mine", "run_with_model: local/m")
    catalog = configure({}, {"frugal_model": "hosted/m", "soft_budget_tokens": 0})
    assert catalog.config.frugal_model is None


def test_an_overlay_cannot_lift_a_holdout(configure, define, home, layer):
    (home / "holdout-keys.json").write_text('{"a": ["42"]}')
    define("a", "holdout: true")
    define("a", "holdout: false", folder=layer)
    assert configure({}).shadows[0].part.holdout


def test_the_commands_say_that_a_loosening_has_no_effect(shadowd):
    shadowd("config set daily_budget_usd 1")
    assert "already 1" in shadowd("config set --project daily_budget_usd 9")
    assert "already 1" in shadowd("validate")


@pytest.mark.parametrize("nested", ["empty", "untrusted", "trusted"])
def test_a_nested_layer_hides_no_limit(configure, library, define, layer, trust, nested):
    define("a")
    define("a", "enabled: false", folder=layer)
    define("outer", folder=layer)
    configure({}, {"enabled": False, "daily_budget_usd": 1, "result_disclosure": "excerpt"})
    inner = layer.parent / "sub" / ".shadowd"
    inner.mkdir(parents=True)
    if nested != "empty":
        (inner / "config.json").write_text('{"daily_budget_usd": 5}')
    if nested == "trusted":
        trust(inner)
    catalog = library.catalog(inner.parent)
    assert catalog.config == Config(enabled=False, daily_budget_usd=1)
    assert [(shadow.id, shadow.enabled) for shadow in catalog.shadows] == [("a", False)]


def test_a_changed_layer_keeps_its_limits_and_nothing_else(configure, library, define, layer):
    define("a", "sees: [changes, rules]")
    define("a", "sees: [rules]\ntools: [bash]\nrun_with_model: local/m", folder=layer)
    configure({}, {"daily_budget_usd": 1, "hard_budget_tokens": None, "heartbeat_probability": 1})
    for file in layer.iterdir():
        file.unlink()
    catalog = library.catalog(layer.parent)
    assert (catalog.config, catalog.models_blocked) == (Config(daily_budget_usd=1), None)
    (shadow,) = catalog.shadows
    assert (shadow.part.sees, shadow.part.tools, shadow.part.run_with_model) == (
        ("rules",),
        (),
        "local/m",
    )
    assert "has changed" in catalog.problems[0].message


def test_a_changed_layer_keeps_shell_actions_off(configure, library, layer):
    configure({"discovery": {"shell_actions": True}}, {"discovery": {"shell_actions": False}})
    (layer / "config.json").write_text("{}")
    assert not library.catalog(layer.parent).config.discovery.shell_actions


@pytest.mark.parametrize(
    ("written", "blocks"),
    [
        ({"daily_budget": 1}, True),
        ({"dailyBudgetUsd": 1}, True),
        ({"enable": False}, True),
        ({"default_model": "p/m"}, True),
        ({"discovery.model": "p/m"}, True),
        ({"providers": {"openai": {"baseURL": "http://127.0.0.1:1"}}}, True),
        ({"shadowMinds": False}, True),
        ({"colour": "red", "max_queud": 1, "heartbeat_probabilty": 1}, False),
    ],
)
def test_a_misspelt_limit_is_not_taken_for_none(configure, written, blocks):
    assert bool(configure(written).models_blocked) == blocks


def test_a_shadow_with_a_misspelt_model_field_does_not_run(library, define):
    define("a", "run_with_modle: local/m")
    define("b", "prioritty: 1")
    catalog = library.catalog(None)
    assert [shadow.id for shadow in catalog.shadows] == ["b"]
    assert "does not run" in catalog.problems[0].message


@pytest.mark.parametrize("name", ["config.json", "projects.json"])
def test_only_checks_run_while_off_cannot_be_ruled_out(library, home, define, project, name):
    define("check", "check: stuck-loop")
    define("command", "command: make test")
    (home / name).write_text("")
    catalog = library.catalog(project)
    assert [shadow.id for shadow in catalog.shadows if shadow.enabled] == ["check"]
    assert catalog.config.enabled
    assert name in catalog.models_blocked
    (home / name).write_text("{}")
    catalog = library.catalog(project)
    assert (len(catalog.shadows), catalog.models_blocked) == (2, None)


def test_a_model_without_a_provider_gets_advice(shadowd, define, home):
    path = define("a", "model: haiku")
    for line in ("validate", f"validate '{path}'"):
        assert "a.md:2: run_with_model: 'haiku' names no provider" in shadowd(line)
    (home / "config.json").write_text(
        '{"frugal_model": "mini", "providers": {"p": {"models": {"haiku": {}}}}}'
    )
    (problem,) = shadowd("validate --json")["problems"]
    assert problem["message"].startswith(
        "frugal_model: 'mini' names no provider; write PROVIDER/ID"
    )


@pytest.mark.parametrize("name", ["claude-x", "gpt-5", "o3", "gemini-3", "deepseek-chat", "opus"])
def test_the_advice_agrees_with_the_routes(name):
    assert bool(model_advice(name, Config())) == (split_name(name, Config())[0] is None)


@pytest.mark.parametrize(
    ("field", "key"),
    [
        ("max_turns", "default_max_turns"),
        ("max_tool_calls", "default_max_tool_calls"),
        ("timeout_seconds", "default_shadow_timeout_seconds"),
    ],
)
def test_a_projects_shadow_stays_within_the_persons_run_limits(
    configure, define, layer, field, key
):
    for name in ("cleared", "raised", "untouched"):
        define(name, f"{field}: 9")
    wanted = {"cleared": "null", "raised": 12, "over": 6, "under": 4}
    for name, value in wanted.items():
        define(name, f"{field}: {value}", folder=layer)
    define("untouched", "priority: 1", folder=layer)
    catalog = configure({key: 5})
    got = {shadow.id: shadow.as_fields()[field] for shadow in catalog.shadows}
    assert got == {"cleared": 9, "raised": 9, "untouched": 9, "over": None, "under": 4}
    assert sum("can only tighten" in problem.message for problem in catalog.problems) == 3
    assert {s.id: s.as_fields()[field] for s in configure({}).shadows}["over"] == 6


def test_a_projects_command_is_not_held_to_the_timeout_of_reviews(configure, define, layer):
    define("tests", "command: make test\ntimeout_seconds: 900", folder=layer)
    assert configure({"default_shadow_timeout_seconds": 5}).shadows[0].timeout_seconds == 900


@pytest.mark.parametrize(
    ("damaged", "running"),
    [
        (b"---\nid: critic\nrun_with_model: [local/m\n---\nLook.", ["free", "other"]),
        (b"---\nid: [critic]\nrun_with_model: local/m\n---\nLook.", ["free", "other"]),
        (b"---\nrun_with_model: local/m\ni", ["free"]),
        (b"\xff\x00\x80", ["free"]),
    ],
)
def test_an_overlay_does_not_outlive_a_damaged_home_file_of_another_name(
    configure, define, home, layer, damaged, running
):
    (home / "mine.md").write_bytes(damaged)
    define("critic", folder=layer)
    define("other", folder=layer)
    define("free", "pattern: x", folder=layer)
    catalog = configure({})
    assert [shadow.id for shadow in catalog.shadows] == running
    assert any("may be an overlay of" in problem.message for problem in catalog.problems)


def test_a_review_that_a_changed_layer_had_made_a_check_stays_off(
    configure, library, define, layer
):
    define("a", "run_with_model: local/m")
    overlay = define("a", "check: stuck-loop", folder=layer)
    assert configure({}, {}).shadows[0].kind == "check"
    overlay.unlink()
    (shadow,) = library.catalog(layer.parent).shadows
    assert (shadow.enabled, shadow.part.run_with_model) == (False, "local/m")
