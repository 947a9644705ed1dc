"""Resolves a model's name to its provider's URL and API key, without importing an SDK."""

import os
import re
from dataclasses import field
from urllib.parse import urlsplit

from shadowd.domain.codes import Reason
from shadowd.domain.config import Api, Config, ModelConfig, ProviderConfig
from shadowd.domain.errors import RunError
from shadowd.domain.types import frozen
from shadowd.providers.logins import codex_key_variables


@frozen
class _Preset:
    api: Api
    base_url: str
    key_variables: tuple[str, ...] = ()
    url_variable: str = ""


_PRESETS = {
    "anthropic": _Preset(
        Api.ANTHROPIC,
        "https://api.anthropic.com",
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        "ANTHROPIC_BASE_URL",
    ),
    "openai": _Preset(
        Api.OPENAI_RESPONSES, "https://api.openai.com/v1", ("OPENAI_API_KEY",), "OPENAI_BASE_URL"
    ),
    "openrouter": _Preset(Api.OPENAI_CHAT, "https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",)),
    "google": _Preset(
        Api.OPENAI_CHAT,
        "https://generativelanguage.googleapis.com/v1beta/openai/",
        ("GEMINI_API_KEY",),
    ),
    "deepseek": _Preset(Api.OPENAI_CHAT, "https://api.deepseek.com", ("DEEPSEEK_API_KEY",)),
    "ollama": _Preset(Api.OPENAI_CHAT, "http://localhost:11434/v1"),
}
_NO_PRESET = _Preset(Api.OPENAI_CHAT, "")
_BARE_IDS = {"anthropic": re.compile("claude-"), "openai": re.compile(r"gpt-|o\d(-|$)")}
# shadowd inherits the host's environment, so other vendors' keys must be hidden from commands too.
_MODEL_VENDORS = (
    "AI_GATEWAY|AMP|ANT_LING|ANTHROPIC|AZURE_AI|AZURE_OPENAI|BASETEN|CEREBRAS|CLAUDE|CODEX|COHERE"
    "|COPILOT|CURSOR|DASHSCOPE|DEEPINFRA|DEEPSEEK|FACTORY|FIREWORKS|GEMINI|GOOGLE_GENERATIVE_AI"
    "|GROQ|HF|HUGGING_?FACE|KIMI|LITELLM|LLM|MINIMAX|MISTRAL|MOONSHOT|NVIDIA|OLLAMA|OPENAI|OPENCODE"
    "|OPENROUTER|PERPLEXITY|QWEN|REPLICATE|TOGETHER|XAI|XIAOMI|ZAI|ZHIPU"
)
_MODEL_LOGIN = re.compile(
    rf"(\w+_)?({_MODEL_VENDORS})_(\w+_)?(KEY|TOKEN|SECRET|HEADERS)(_FILE|_FILE_DESCRIPTOR|_\d+)?"
    r"|(AZURE|GOOGLE|GOOGLE_CLOUD)_API_KEY|AWS_BEARER_TOKEN_BEDROCK|OPENCODE_(AUTH|CONFIG)_CONTENT",
    re.IGNORECASE,
)
# Cloud credentials count as a model's login only when the matching Claude Code variable is set.
_CLOUD_LOGINS = {
    "CLAUDE_CODE_USE_BEDROCK": ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"),
    "CLAUDE_CODE_USE_VERTEX": ("GOOGLE_APPLICATION_CREDENTIALS",),
    "CLAUDE_CODE_USE_FOUNDRY": ("AZURE_CLIENT_SECRET",),
}


@frozen(kw_only=True)
class Endpoint:
    """The settings of a connection to a provider. Equal endpoints share one client."""

    provider: str
    api: Api
    base_url: str
    key_variable: str | None = None
    key: str | None = field(default=None, repr=False)
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)


@frozen
class Route:
    endpoint: Endpoint
    model_id: str

    @property
    def name(self) -> str:
        return f"{self.endpoint.provider}/{self.model_id}"


def resolve(name: str | None, config: Config) -> Route:
    """Find a model's route, or raise `RunError`. Messages are stable, so repeats can be dropped."""
    if not name:
        raise _unavailable(
            "No model is known for Shadows. Set default_shadow_model in config.json, "
            "as in: shadowd config set default_shadow_model anthropic/claude-haiku-4-5"
        )
    provider, model_id = split_name(name, config)
    if not provider or not model_id:
        raise _unavailable(
            f"The model '{name}' has no known provider. Name a model as PROVIDER/ID in "
            "default_shadow_model or run_with_model."
        )
    return Route(_endpoint(provider, config), model_id)


def split_name(name: str, config: Config) -> tuple[str | None, str]:
    """Split a name into provider and id. A bare id is looked up in the config, then by prefix."""
    provider, slash, model_id = name.partition("/")
    if slash and (provider in config.providers or provider in _PRESETS):
        return provider, model_id
    listing = next((key for key, entry in config.providers.items() if name in entry.models), None)
    if listing is None and slash:
        return provider, model_id
    return listing or next((key for key, ids in _BARE_IDS.items() if ids.match(name)), None), name


def model_config(name: str, config: Config) -> ModelConfig:
    provider, model_id = split_name(name, config)
    entry = config.providers.get(provider or "", ProviderConfig())
    return entry.models.get(model_id, ModelConfig())


def key_variables(config: Config) -> frozenset[str]:
    """Every environment variable that may hold a model's key, login or headers."""
    named = (entry.api_key_env for entry in config.providers.values() if entry.api_key_env)
    preset = (variable for entry in _PRESETS.values() for variable in entry.key_variables)
    logins = filter(_MODEL_LOGIN.fullmatch, os.environ)
    return frozenset((*named, *preset, *logins, *cloud_login_variables(), *codex_key_variables()))


def cloud_login_variables() -> list[str]:
    """The credentials of the cloud through which Claude Code reaches its model, if any."""
    switched_on = (s for s in _CLOUD_LOGINS if _variable(s).lower() in ("1", "true", "yes", "on"))
    return [variable for switch in switched_on for variable in _CLOUD_LOGINS[switch]]


def _endpoint(provider: str, config: Config) -> Endpoint:
    if provider not in config.providers and provider not in _PRESETS:
        known = ", ".join(sorted({*_PRESETS, *config.providers}))
        raise _unavailable(
            f"The provider '{provider}' is unknown. Add it under providers in the home's "
            f"config.json (`shadowd doctor` shows where), or name a model of one of these: {known}."
        )
    entry = config.providers.get(provider, ProviderConfig())
    preset = _PRESETS.get(provider, _NO_PRESET)
    base_url = entry.base_url or _variable(preset.url_variable) or preset.base_url
    if not _is_http(base_url):
        source = f"providers.{provider}.base_url in config.json"
        if not entry.base_url and preset.url_variable:
            source = preset.url_variable
        raise _unavailable(f"The provider '{provider}' needs an http or https URL in {source}.")
    variables = (entry.api_key_env,) if entry.api_key_env else preset.key_variables
    variable = _key_variable(provider, variables) if variables else None
    return Endpoint(
        provider=provider,
        api=entry.api or preset.api,
        base_url=base_url,
        key_variable=variable,
        key=variable and _variable(variable),
        headers=tuple(entry.headers.items()),
    )


def _key_variable(provider: str, variables: tuple[str, ...]) -> str:
    variable = next(filter(_variable, variables), None)
    if variable is None:
        raise _unavailable(
            f"The provider '{provider}' has no API key. Set {variables[0]} in the shell that "
            "starts your agent or the shadowd command, and start that again."
        )
    if not re.fullmatch("[ -~]+", _variable(variable)):
        raise _unavailable(f"{variable} holds a character that no API key has. Set it again.")
    return variable


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _is_http(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _unavailable(message: str) -> RunError:
    return RunError(Reason.MODEL_UNAVAILABLE, message)
