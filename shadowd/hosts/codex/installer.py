"""Installs an MCP server in Codex's `config.toml`, hooks in `hooks.json`, and their token."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable

from shadowd.definitions.home import Home
from shadowd.definitions.settings import effective_config, read_settings
from shadowd.definitions.source import read_source
from shadowd.domain.errors import InvalidInputError, UnavailableError
from shadowd.hosts import install as plans
from shadowd.hosts.codex import Codex, token_file
from shadowd.hosts.install import InstallPlan, InstallStep, Launch, RemovePath, WriteFile
from shadowd.hosts.mcp.hooks import CALL_FIELDS, SERVER, hook_groups, token_to_install
from shadowd.providers.logins import read_codex_config
from shadowd.transcripts.host_folders import codex_folder

# PreModelRequest is the first hook to fire after the previous turn is fully in Codex's transcript.
_EVENTS = {
    "UserPromptSubmit": ("prompt",),
    "PreToolUse": CALL_FIELDS,
    **dict.fromkeys(("PreModelRequest", "PostToolUse", "Stop", "Interrupt"), ()),
}
# Codex gives an MCP server only the variables that are named for it.
_VARIABLES = (
    *("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OPENAI_API_KEY", "OPENROUTER_API_KEY"),
    *("GEMINI_API_KEY", "DEEPSEEK_API_KEY", "ALL_PROXY", "all_proxy"),
    *("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "JINA_API_KEY", "CONTEXT7_API_KEY"),
    *("HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "https_proxy", "http_proxy", "no_proxy"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "CODEX_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME"),
    # `codex exec` needs these to find its login, and the project's commands need VIRTUAL_ENV.
    *("DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR", "CODEX_CA_CERTIFICATE", "VIRTUAL_ENV"),
)
_REVIEW = (
    "Start `codex` and trust shadowd's hooks when it says that hooks need review (or type /hooks). "
    "Until then Codex skips them without a word."
)
_REVIEW_OTHERS = "Codex will ask you to review the hooks that came after shadowd's."
_BOM = "\ufeff"


class _ConfigFile:
    """Edits `config.toml` while keeping its comments, order, BOM and line endings."""

    def __init__(self) -> None:
        self._path = codex_folder() / "config.toml"
        try:
            self._text = self._path.read_bytes().decode() if self._path.exists() else ""
            text = self._text.removeprefix(_BOM).replace("\r\n", "\n")
            self.document: Any = tomlkit.parse(text)
        except (OSError, ValueError, TOMLKitError) as error:
            raise _unusable(self._path, f"cannot be read ({error})") from error
        self._before = self.document.unwrap()
        for keys in (("mcp_servers", SERVER), ("hooks", "state")):
            if not isinstance(self.table(*keys), Mapping):
                raise _unusable(self._path, f"has a `{'.'.join(keys)}` that is no table")

    def table(self, *keys: str) -> Any:
        found = self.document
        for key in keys:
            found = found.get(key, {}) if isinstance(found, Mapping) else None
        return found

    def add_server(self, server: Mapping[str, object]) -> None:
        if isinstance(servers := self.table("mcp_servers"), InlineTable):
            servers[SERVER] = server
            return
        # Append the table as text. tomlkit could insert it among dotted keys, and the keys after it
        # would then become part of it.
        table = tomlkit.dumps({"mcp_servers": {SERVER: server}})
        self.document = tomlkit.parse(
            f"{tomlkit.dumps(self.document).rstrip()}\n\n{table}".lstrip()
        )

    def steps(self) -> list[InstallStep]:
        if self.document.unwrap() == self._before:
            return []
        text = tomlkit.dumps(self.document).rstrip("\n") + "\n"
        if _without_empty_tables(tomllib.loads(text)) != _without_empty_tables(
            self.document.unwrap()
        ):
            raise _unusable(self._path, "has a layout that cannot be edited safely")
        if not text.strip():
            return (
                [RemovePath(self._path)]
                if not self._path.is_symlink()
                else [WriteFile(self._path, "")]
            )
        if "\r\n" in self._text:
            text = text.replace("\n", "\r\n")
        return [WriteFile(self._path, _BOM + text if self._text.startswith(_BOM) else text)]


def install(launch: Launch) -> InstallPlan:
    config, settings = _ConfigFile(), _read_hooks()
    _put_server(config, launch)
    token = token_to_install(token_file())
    reviews, unreviewed = config.table("hooks", "state"), False
    for event, group in hook_groups(Codex.name, SERVER, token, _EVENTS).items():
        groups = settings.setdefault("hooks", {}).setdefault(event, [])
        # Keep our hook where it is, since Codex records its trust in hooks by their positions.
        at, within = next(_our_positions(groups), (len(groups), 0))
        if at == len(groups):
            groups.append({**group, "hooks": [None]})
        key = _review_key(event, at, within)
        if groups[at]["hooks"][within] != (hook := group["hooks"][0]):
            groups[at]["hooks"][within] = hook
            reviews.pop(key, None)
        unreviewed |= "trusted_hash" not in reviews.get(key, {})
    steps = [WriteFile(token_file(), token, private=True), _write_hooks(settings), *config.steps()]
    left = plans.missing_host(Codex.program)
    return InstallPlan.of(steps, [*left, _REVIEW] if unreviewed else left)


def uninstall() -> InstallPlan:
    config, settings = _ConfigFile(), _read_hooks()
    servers, reviews = config.table("mcp_servers"), config.table("hooks", "state")
    if servers.pop(SERVER, None) is not None and not servers:
        del config.document["mcp_servers"]
    hooks, moved_others = settings.get("hooks", {}), False
    ours = {event: list(_our_positions(groups)) for event, groups in hooks.items()}
    for event, positions in ours.items():
        for at, within in reversed(positions):
            beside = hooks[event][at]["hooks"]
            del beside[within]
            reviews.pop(_review_key(event, at, within), None)
            if not beside:
                del hooks[event][at]
            moved_others |= within < len(beside) if beside else at < len(hooks[event])
        if positions and not hooks[event]:
            del hooks[event]
    steps: list[InstallStep] = []
    if any(ours.values()):
        is_empty = settings == {"hooks": {}} and not _hooks_file().is_symlink()
        steps.append(RemovePath(_hooks_file()) if is_empty else _write_hooks(settings))
    left = [_REVIEW_OTHERS] if moved_others else []
    return InstallPlan.of([*steps, *config.steps(), RemovePath(token_file())], left)


def installed() -> Launch | None:
    if not (server := _ConfigFile().table("mcp_servers", SERVER)):
        return None
    try:
        return Launch.from_argv([str(word) for word in (server["command"], *server["args"])])
    except (LookupError, TypeError) as error:
        raise UnavailableError(f"The server `{SERVER}` in Codex's config is damaged.") from error


def _put_server(config: _ConfigFile, launch: Launch) -> None:
    """Add or update our MCP server, keeping any other keys and variables that the person set."""
    source = read_source(str(Home.locate(launch.home).config_file))
    providers = effective_config(read_settings(source).values).providers.values()
    keys = [provider.api_key_env for provider in providers if provider.api_key_env]
    keys += read_codex_config().key_variables
    server = config.table("mcp_servers", SERVER)
    variables = list(server.get("env_vars", ()))
    variables += [name for name in dict.fromkeys((*keys, *_VARIABLES)) if name not in variables]
    command, *arguments = launch.argv("mcp")
    listed = tomlkit.array().multiline(True)
    listed.extend(variables)
    wanted = {"command": command, "args": arguments, "env_vars": listed}
    if SERVER not in config.table("mcp_servers"):
        config.add_server(wanted)
    else:
        server.update({key: value for key, value in wanted.items() if server.get(key) != value})


def _without_empty_tables(table: Mapping[str, Any]) -> dict[str, Any]:
    """Return the table without its empty subtables, which tomlkit may or may not write."""
    pruned = {
        key: _without_empty_tables(v) if isinstance(v, Mapping) else v for key, v in table.items()
    }
    return {key: value for key, value in pruned.items() if value != {}}


def _our_positions(groups: list[Any]) -> Iterator[tuple[int, int]]:
    """Yield (group index, hook index) for our hooks. A group may also hold the person's own."""
    for at, group in enumerate(groups):
        listed = group.get("hooks") if isinstance(group, dict) else None
        for within, hook in enumerate(listed if isinstance(listed, list) else ()):
            match hook:
                case {"type": "mcp_tool", "server": server} if server == SERVER:
                    yield at, within


def _review_key(event: str, group: int, within: int) -> str:
    """Return the key under which Codex records that a hook is trusted."""
    words = re.sub(r"(?<!^)(?=[A-Z])", "_", event).lower()
    return f"{_hooks_file().parent.resolve() / 'hooks.json'}:{words}:{group}:{within}"


def _read_hooks() -> dict[str, Any]:
    settings = plans.read_host_json(_hooks_file())
    hooks = settings.get("hooks", {})
    if not (isinstance(hooks, dict) and all(isinstance(groups, list) for groups in hooks.values())):
        raise _unusable(_hooks_file(), "does not hold a list for each event under `hooks`")
    return settings


def _write_hooks(settings: dict[str, Any]) -> WriteFile:
    """Plan to write `hooks.json`. It holds the token, so it is made private even if unchanged."""
    path = _hooks_file()
    changes = plans.write_host_json(path, settings, private=True)
    return changes[0] if changes else WriteFile(path, path.read_bytes().decode(), private=True)


def _hooks_file() -> Path:
    return codex_folder() / "hooks.json"


def _unusable(path: Path, problem: str) -> InvalidInputError:
    return InvalidInputError(f"{path} {problem}. Repair it first.")
