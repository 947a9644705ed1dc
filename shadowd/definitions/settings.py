"""Reads the JSON settings files, `config.json` and `holdout-keys.json`, and hides their secrets."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import field
from typing import Any

from shadowd.definitions import dialects
from shadowd.definitions.document import Document, Key, errors, parse_json
from shadowd.definitions.schema import FieldReader, build, misspelt_config_limits
from shadowd.definitions.source import Source, UnreadableError
from shadowd.domain.codes import Level
from shadowd.domain.config import Config, DebugRetention, DiscoveryConfig
from shadowd.domain.errors import Problem, ProblemCode
from shadowd.domain.types import JsonObject, frozen

# The sections below decide where API keys and code are sent. They can be set only by editing
# `config.json` in shadowd's home folder.
GUARDED = ("providers", "services")
# A project may switch these off, never on.
ONE_WAY = (("enabled",), ("discovery", "shell_actions"))

_SECTIONS: Mapping[Key, type] = {
    (): Config,
    ("discovery",): DiscoveryConfig,
    ("debug_retention",): DebugRetention,
}
_FOREIGN_SECTIONS = {key[:end] for key in dialects.CONFIG_NAMES for end in range(1, len(key))}
_URL = re.compile(r"https?://[^\s/?#]+\S*", re.IGNORECASE)
_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+\n[\t -~]*", re.ASCII)


@frozen
class Settings:
    """The valid values of one config file, under shadowd's own key names."""

    values: Mapping[Key, Any] = field(default_factory=dict, repr=False)
    problems: tuple[Problem, ...] = ()
    document: Document = field(default_factory=lambda: Document("", {}))
    spelt: Mapping[Key, Key] = field(default_factory=dict)
    """Maps each of shadowd's keys to its spelling in the file, which a dialect may change."""

    @property
    def blockers(self) -> list[Problem]:
        """The errors and misspelt limits, which make it unclear what the person allowed."""
        return [*errors(self.problems), *misspelt_config_limits(self.problems)]

    def warning(self, key: Key, message: str) -> Problem:
        return self.document.problem(Level.WARNING, self.spelt[key], message)


def read_settings(source: Source | None, *, project: bool = False) -> Settings:
    if source is None:
        return Settings()
    try:
        return check_settings(parse_json(source), project=project)
    except UnreadableError as error:
        return Settings(problems=(error.problem,))


def check_settings(document: Document, *, project: bool) -> Settings:
    reader = FieldReader(document)
    values: dict[Key, Any] = {}
    spelt: dict[Key, Key] = {}
    written = dict(leaves(document.data))
    provider = written.pop(dialects.DISCOVERY_PROVIDER, None)
    for key, value in written.items():
        ours = our_key(key)
        if key[-1] in dialects.IDLE_KEYS:
            continue
        if key[-1] in dialects.REPLACED_KEYS:
            reader.warn(key, f"has no effect; {dialects.REPLACED_KEYS[key[-1]]}")
        elif ours in spelt:
            reader.error(key, f"means the same as `{'.'.join(spelt[ours])}`; keep one of the two")
        elif project and ours[0] in GUARDED:
            reader.warn(key, "is ignored in a project; move it to the home's config.json")
        elif key in _FOREIGN_SECTIONS and value is not None:
            reader.error(key, 'should be an object: {"key": value}')
        elif ours[:-1] not in _SECTIONS:
            message = "unknown key; docs/reference.md lists the keys"
            reader.warn(key, message, ProblemCode.UNKNOWN_KEY)
        else:
            spelt[ours] = key
            if provider and key == ("capabilityDiscovery", "model"):
                value = f"{provider}/{value}"
            checked = reader.field(_SECTIONS[ours[:-1]], ours[-1], _in_our_unit(key, value), key)
            if project and ours in ONE_WAY and checked.get(ours[-1]):
                reader.warn(key, "is ignored: only the home's config.json can turn this on")
            elif checked:
                values[ours] = checked[ours[-1]]
    _check_routes(values, reader)
    return Settings(values, tuple(reader.problems), document, spelt)


def effective_config(values: Mapping[Key, Any]) -> Config:
    given = dict(dialects.CONFIG_DEFAULTS[values.get(("dialect",))])
    for key, value in values.items():
        section = given.setdefault(key[0], {}) if len(key) > 1 else given
        section[key[-1]] = value
    return build(Config, given)


def leaves(data: JsonObject, within: Key = ()) -> Iterator[tuple[Key, Any]]:
    """Yield each setting with its full key, so that config files can be merged key by key."""
    for name, value in data.items():
        key = (*within, name)
        if isinstance(value, Mapping) and (key in _SECTIONS or key in _FOREIGN_SECTIONS):
            yield from leaves(value, key)
        else:
            yield key, value


def our_key(key: Key) -> Key:
    return dialects.CONFIG_NAMES.get(key, key)


def _in_our_unit(key: Key, value: Any) -> Any:
    if (
        key[-1] not in dialects.DIVISORS
        or type(value) not in (int, float)
        or not abs(value) < 2**53
    ):
        return value
    scaled = value / dialects.DIVISORS[key[-1]]
    return (round(scaled) or None) if key[-1].endswith("Chars") else scaled


def _check_routes(values: dict[Key, Any], reader: FieldReader) -> None:
    """Validate providers and services. An invalid URL is kept so that requests fail. Dropping it
    would send them to the provider's default address."""
    url_advice = "should be a URL that starts with https:// or http://"
    for name, url in values.get(("services",), {}).items():
        if not _URL.fullmatch(url):
            reader.error(("services", name), url_advice)
    for name, provider in values.get(("providers",), {}).items():
        key = ("providers", name)
        if not re.fullmatch(r"[^/\s]+", name):
            reader.error(key, "a provider's name cannot hold `/` or a space; rename it")
        if provider.get("base_url") and not _URL.fullmatch(provider["base_url"]):
            reader.error((*key, "base_url"), url_advice)
        if provider.get("api_key_env") and not VARIABLE_NAME.fullmatch(provider["api_key_env"]):
            advice = "should be the name of an environment variable, such as MY_API_KEY, not a key"
            reader.error((*key, "api_key_env"), advice)
            # Removing the setting would send the preset's API key to this provider.
            provider["api_key_env"] = "INVALID_API_KEY_ENV"
        for header, value in list(provider.get("headers", {}).items()):
            if not _HEADER.fullmatch(f"{header}\n{value}"):
                reader.error((*key, "headers"), "write each header as one line of ASCII text")
                del provider["headers"][header]


_HIDDEN = "***"
# A long value in mixed case is more likely to be the API key itself than a variable's name.
VARIABLE_NAME = re.compile(r"[A-Z_][A-Z0-9_]*|[A-Za-z_][A-Za-z0-9_]{0,23}")

_SECRET_NAME = re.compile(r"header|key|token|secret|password|auth", re.IGNORECASE)
_URL_USER = re.compile(r"^(\s*[\w+.-]+://)?.*@", re.DOTALL)
_URL_QUERY = re.compile(r"([?#]).*", re.DOTALL)


def without_secrets(value: Any, name: str = "", *, secret: bool = False) -> Any:
    """Hide the secrets in config data, including those under misspelt or unknown keys."""
    if name == "api_key_env" and VARIABLE_NAME.fullmatch(str(value)):
        return value
    secret = secret or bool(_SECRET_NAME.search(name) and not name.lower().endswith("tokens"))
    if isinstance(value, Mapping):
        if name in ("providers", "models") and not secret:
            # The person chose these keys, so a word such as "token" in one does not mark a secret.
            return {key: without_secrets(item) for key, item in value.items()}
        return {key: without_secrets(item, key, secret=secret) for key, item in value.items()}
    if isinstance(value, list):
        return [without_secrets(item, name, secret=secret) for item in value]
    if secret and value is not None:
        return _HIDDEN
    if isinstance(value, str) and ("://" in value or "url" in name.lower()):
        return _URL_QUERY.sub(rf"\1{_HIDDEN}", _URL_USER.sub(rf"\1{_HIDDEN}@", value))
    return value


HOLDOUT_FILE = "holdout-keys.json"


def read_holdout(source: Source | None) -> tuple[dict[str, tuple[str, ...]], list[Problem]]:
    """Read the strings that each Shadow must never see. An invalid entry is left out, which stops
    its Shadow from running."""
    if source is None:
        return {}, []
    try:
        document = parse_json(source)
    except UnreadableError as error:
        return {}, [error.problem]
    holdout: dict[str, tuple[str, ...]] = {}
    problems: list[Problem] = []
    for shadow_id, strings in document.data.items():
        if isinstance(strings, list) and all(isinstance(s, str) and s.strip() for s in strings):
            if strings:
                holdout[shadow_id] = tuple(dict.fromkeys(strings))
        else:
            advice = 'should be a list of strings that are not blank: ["text to hide"]'
            problems.append(document.problem(Level.ERROR, (shadow_id,), advice))
    return holdout, problems
