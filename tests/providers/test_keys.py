import subprocess
import sys

import pytest

from shadowd.domain.codes import Reason
from shadowd.domain.config import Api, Config, ModelConfig, ProviderConfig
from shadowd.domain.conversation import ModelRequest
from shadowd.domain.errors import RunError
from shadowd.domain.usage import Usage
from shadowd.providers.prices import cautious_cost, cost
from shadowd.providers.routes import key_variables, resolve
from tests.support.model_server import HttpError, ModelServer
from tests.support.reviews import MODEL, config_for

KEY = "made-up-" + "own-key"


async def ask(providers, config, name=MODEL):
    model = await providers.model(name, config)
    return await model.reply(ModelRequest(task="task"), lambda: None)


@pytest.fixture
def ambient(monkeypatch):
    for name in "API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID":
        monkeypatch.setenv(f"OPENAI_{name}", "ambient-openai")
    for name in "API_KEY", "AUTH_TOKEN":
        monkeypatch.setenv(f"ANTHROPIC_{name}", "ambient-anthropic")
    for sdk in "openai", "anthropic":
        names = "X-Team", "authorization", "X-Api-Key", "anthropic-beta"
        headers = "\n".join(f"{name}: ambient-{sdk}" for name in names)
        monkeypatch.setenv(f"{sdk.upper()}_CUSTOM_HEADERS", headers)


@pytest.mark.parametrize("keyed", [False, True])
async def test_a_provider_gets_only_its_own_key(
    server, providers, api, ambient, monkeypatch, keyed
):
    monkeypatch.setenv("MOCK_KEY", f"{KEY}\n")
    own = {"api_key_env": "MOCK_KEY" if keyed else None, "headers": {"x-team": "ours"}}
    await ask(providers, config_for(server, api, provider=own))
    headers = server.requests[0].headers
    assert "ambient" not in str(headers)
    assert headers.get("authorization") == (f"Bearer {KEY}" if keyed else None)
    assert headers["x-team"] == "ours"


@pytest.mark.parametrize(("sdk", "bare"), [("anthropic", "claude-x"), ("openai", "gpt-x")])
async def test_a_preset_honours_its_sdks_variables(
    server, providers, ambient, monkeypatch, sdk, bare
):
    monkeypatch.setenv(f"{sdk.upper()}_BASE_URL", server.url)
    await ask(providers, Config(), bare)
    headers = server.requests[0].headers
    assert headers["x-team"] == f"ambient-{sdk}"
    assert {value.split("ambient-")[1] for value in headers.values() if "ambient" in value} == {sdk}


async def test_a_redirect_is_not_followed(server, providers, api):
    with ModelServer() as other:
        server.script = lambda r: HttpError(307, headers={"Location": other.url + r.path})
        with pytest.raises(RunError, match="final URL"):
            await ask(providers, config_for(server, api))
        assert other.requests == []


async def test_an_echoed_key_stays_out_of_the_error(server, providers, api, monkeypatch):
    monkeypatch.setenv("MOCK_KEY", KEY)
    server.script = HttpError(401, f"We do not know {KEY} of team-of-ours")
    own = {"api_key_env": "MOCK_KEY", "headers": {"X-Team": "team-of-ours"}}
    with pytest.raises(RunError, match="Check the key in MOCK_KEY") as caught:
        await ask(providers, config_for(server, api, provider=own))
    assert KEY not in str(caught.value)
    assert "team-of-ours" not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "fix"),
    [
        (None, "default_shadow_model"),
        ("mystery", "PROVIDER/ID"),
        ("anthropic/", "PROVIDER/ID"),
        ("nobody/model", "under providers"),
        ("claude-haiku-4-5", "ANTHROPIC_API_KEY"),
        ("o4-mini", "OPENAI_API_KEY"),
        ("openrouter/a/b", "OPENROUTER_API_KEY"),
        ("schemeless/model", "providers.schemeless.base_url"),
    ],
)
def test_an_unavailable_model_names_the_fix(name, fix):
    config = Config(providers={"schemeless": ProviderConfig(base_url="localhost:80")})
    with pytest.raises(RunError, match=fix) as caught:
        resolve(name, config)
    assert caught.value.reason is Reason.MODEL_UNAVAILABLE


def test_a_bare_id_finds_the_provider_that_lists_it():
    entry = ProviderConfig(base_url="http://127.0.0.1:1", models={"org/small": ModelConfig()})
    route = resolve("org/small", Config(providers={"lab": entry}))
    assert (route.name, route.endpoint.api) == ("lab/org/small", Api.OPENAI_CHAT)


def test_key_variables_cover_presets_and_the_config(monkeypatch):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Key: made-up")
    config = Config(providers={"lab": ProviderConfig(api_key_env="LAB_KEY")})
    assert key_variables(config) >= {"LAB_KEY", "ANTHROPIC_AUTH_TOKEN", "OPENAI_CUSTOM_HEADERS"}


def test_a_listed_model_is_priced_and_an_unknown_one_is_not():
    usage = Usage(1_000_000, 1_000_000, 1_000_000)
    assert cost("anthropic/claude-haiku-4-5", usage, Config()) == pytest.approx(6.1)
    assert cost("ollama/llama3", usage, Config()) is None
    assert cost("anthropic/claude-haiku-4-5", Usage(), Config()) is None


@pytest.mark.parametrize(
    ("name", "url", "usd"),
    [
        ("ollama/llama3", None, 0),
        ("ollama/llama3", "http://127.0.0.1:9/v1", 0),
        ("ollama/llama3", "https://ollama.example/v1", 10),
        ("ollama/gpt-oss:120b-cloud", None, 10),
        ("gateway/reviewer", "http://127.0.0.1:9/v1", 10),
        ("anthropic/claude-opus-5-6", None, 4),
    ],
)
def test_without_a_price_only_a_local_ollama_counts_as_free(name, url, usd):
    config = Config(providers={name.partition("/")[0]: ProviderConfig(base_url=url)})
    assert cautious_cost(name, Usage(1_000_000), config) == pytest.approx(usd)


def test_a_missing_key_imports_no_sdk():
    program = """
import sys, trio
from shadowd.domain.config import Config
from shadowd.providers.sdk_model import Providers
trio.run(Providers(print).preload, "claude-x", Config())
print(*{"anthropic", "openai", "httpx2", "genai_prices"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program]).strip() == b""
