import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shadowd.definitions.schema import field_types
from shadowd.definitions.settings import effective_config, read_settings
from shadowd.definitions.source import Source
from shadowd.domain.config import Config, DiscoveryConfig, ModelConfig, Price, ProviderConfig

SECRET = "made-up-" + "value-91"


@pytest.fixture
def load(library, home, define):
    define("a")

    def write(data):
        text = data if isinstance(data, str) else json.dumps(data, indent=1)
        (home / "config.json").write_text(text)
        return library.catalog(None)

    return write


def test_the_first_start_writes_no_default_and_overwrites_nothing(library, home):
    home.rmdir()
    library.ensure_config()
    assert json.loads((home / "config.json").read_text()) == {}
    (home / "config.json").write_text("broken")
    library.ensure_config()
    assert (home / "config.json").read_text() == "broken"


def test_providers_are_read_to_the_last_level(load):
    model = {"context_window": 9, "thinking_levels": ["low"], "price": {"input": 1, "output": 2}}
    catalog = load({"providers": {"gw": {"api": "openai-chat", "models": {"a/b.1": model}}}})
    expected = ModelConfig(
        context_window=9, thinking_levels=("low",), price=Price(input=1, output=2)
    )
    assert catalog.config.providers == {
        "gw": ProviderConfig(api="openai-chat", models={"a/b.1": expected})
    }


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ({"hard_budget_tokens": None, "max_queued": None}, Config(hard_budget_tokens=None)),
        (
            {"headless_drain_timeout_seconds": 7, "excluded_extensions": ["x"]},
            Config(headless_drain_seconds=7),
        ),
        (
            {"sessionShadowSoftBudgetChars": 4000, "frugalShadowModel": "p/m"},
            Config(soft_budget_tokens=1000, frugal_model="p/m"),
        ),
        (
            {"version": 2, "shadowMinds": {"enabled": False, "defaults": {"maxConcurrentRuns": 4}}},
            Config(enabled=False, max_parallel_shadows=4),
        ),
        (
            {"capabilityDiscovery": {"provider": "p", "model": "m", "actionPrediction": True}},
            Config(discovery=DiscoveryConfig(model="p/m", action_prediction=True)),
        ),
        (
            {"capabilityDiscovery": {"recommendation": {"timeoutMs": 1500}}},
            Config(discovery=DiscoveryConfig(timeout_seconds=1.5)),
        ),
        (
            {"dialect": "pi", "headless_drain_seconds": 1},
            Config(
                dialect="pi",
                heartbeat_turns="tool",
                default_shadow_timeout_seconds=300,
                headless_drain_seconds=1,
            ),
        ),
    ],
)
def test_each_systems_keys_are_accepted(load, written, expected):
    catalog = load(written)
    assert (catalog.config, catalog.problems) == (expected, ())


def test_the_configs_dialect_applies_to_model_shadows_only(load, define):
    define("b", "check: stuck-loop")
    assert [shadow.enabled for shadow in load({"dialect": "pi-square"}).shadows] == [False, True]


def test_a_written_timeout_beats_a_dialects(load, define):
    define("a", "dialect: dsh")
    assert load({"default_shadow_timeout_seconds": 9}).shadows[0].timeout_seconds is None


@pytest.mark.parametrize(
    ("bad", "line", "fix"),
    [
        ('{\n"max_queued": 1,}', 2, "trailing comma"),
        ("", 1, "should hold {}"),
        ("[]", 1, "one object"),
        ("[" * 200_000, 1, "simplify"),
        ('{"max_queued": 1,\n"max_queued": 2}', 2, "keep one"),
        ('{"max_queued": 1,\n"heartbeat_probability": NaN}', 2, "finite"),
        ({"enabled": True, "discovery": {"model": 3}}, 4, "should be text"),
        ({"max_parallel_shadows": 0}, 2, "greater than or equal to 1"),
        ({"providers": {"p": {"base_url": "host:1"}}}, 4, "https://"),
        ({"providers": {"p": {"models": {"m": {"price": {"input": 1}}}}}}, 6, "output"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_config_leaves_the_last_good_one(load, bad, line, fix):
    good = load({"max_queued": 5}).config
    catalog = load(bad)
    (problem,) = catalog.problems
    assert catalog.config == good
    assert (problem.level, problem.line) == ("error", line)
    assert fix in problem.message
    assert load({}).problems == ()


def test_with_no_good_config_yet_the_valid_keys_still_hold(load):
    provider = {"base_url": "http://127.0.0.1:1", "models": 3}
    config = load({"enabled": False, "max_queued": "x", "providers": {"openai": provider}}).config
    assert not config.enabled
    assert config.providers == {"openai": ProviderConfig(base_url="http://127.0.0.1:1")}
    assert (config.argument_disclosure, config.snapshots) == ("redacted", False)
    assert config.store_retention_days > 3650


@pytest.mark.parametrize(
    "provider",
    [
        {"headers": {"X-A": SECRET}},
        {"headers": {"X-A": f"{SECRET}\nmore"}},
        {"headers": SECRET},
        {"api_key_env": SECRET},
        {"api_key": SECRET},
        {"base_url": f"https://user:{SECRET}@gw.test/v1"},
        {"base_url": f"https://gw.test/v1?key={SECRET}"},
    ],
)
def test_no_secret_is_shown(load, provider):
    catalog = load({"providers": {"gw": provider}})
    assert "gw" in catalog.shown_config()["providers"]
    assert SECRET not in json.dumps(catalog.shown_config()) + str(catalog.problems)


def test_what_is_no_secret_is_shown(load):
    provider = {"base_url": "https://gw.test/v1", "api_key_env": "GW_KEY", "headers": {"X-A": "b"}}
    shown = load({"providers": {"monkey": provider}}).shown_config()
    assert shown["providers"]["monkey"] == provider | {
        "api": None,
        "headers": {"X-A": "***"},
        "models": {},
    }
    assert shown["hard_budget_tokens"] == 2_000_000


NAMES = st.sampled_from(
    [
        *field_types(Config),
        *field_types(ProviderConfig),
        "price",
        "input",
        "model",
        "shadowMinds",
        "defaults",
        "capabilityDiscovery",
        "timeoutMs",
        "context7_url",
    ]
)
LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3)
VALUES = st.recursive(
    LEAVES, lambda inner: st.lists(inner) | st.dictionaries(NAMES, inner), max_leaves=8
)


@given(st.dictionaries(NAMES, VALUES, max_size=3))
def test_any_json_yields_a_usable_config(data):
    settings = read_settings(Source("config.json", json.dumps(data).encode()))
    assert 1 <= effective_config(settings.values).max_parallel_shadows <= 16


def test_holdout_needs_its_strings_and_never_shows_them(library, home, define):
    define("a", "holdout: true")
    keys = home / "holdout-keys.json"
    keys.write_text(json.dumps({"a": [SECRET, " 4 2 "]}), encoding="utf-16")
    catalog = library.catalog(None)
    assert (catalog.holdout, len(catalog.shadows)) == ({"a": (SECRET, " 4 2 ")}, 1)
    for bad in (json.dumps({"a": [SECRET, 42]}), json.dumps({"a": SECRET}), f'{{"a": ["{SECRET}"'):
        keys.write_text(bad)
        catalog = library.catalog(None)
        assert catalog.shadows == ()
        assert SECRET not in str(catalog.problems)
