"""Calls a model by running the `codex` or `claude` CLI, which uses the login that it already has.

Each turn is one process, in an empty folder, with all of the CLI's own tools switched off.
"""

import json
import os
import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import field, replace
from pathlib import Path
from typing import Any

from shadowd.domain.codes import Reason, Thinking
from shadowd.domain.config import Config
from shadowd.domain.conversation import ModelRequest, Reply
from shadowd.domain.errors import RunError
from shadowd.domain.types import JsonObject, frozen
from shadowd.domain.usage import Usage
from shadowd.project.process import run_process
from shadowd.providers import structured
from shadowd.providers.api import anthropic_usage, token_count
from shadowd.providers.failures import BilledError, Breaker, Failure, presentable
from shadowd.providers.loading import load
from shadowd.providers.logins import Login, LoginKind, listed_name, program_of, read_codex_config
from shadowd.providers.prices import with_cost
from shadowd.providers.routes import cloud_login_variables, key_variables
from shadowd.providers.windows import login_window

_OUTPUT_BYTES = 4_000_000
_LEVELS = (Thinking.LOW, Thinking.MEDIUM, Thinking.HIGH, Thinking.XHIGH)
_NOT_SIGNED_IN = re.compile(
    r"\b401\b|\b(log|logged|sign) ?in\b|missing environment variable", re.IGNORECASE
)
# A 403 means that the login worked, even though Claude Code's message may suggest logging in.
_FORBIDDEN = re.compile(r"\b403\b")

_CODEX_FEATURES_OFF = (
    *("hooks", "plugins", "apps", "memories", "goals", "tool_suggest", "sleep_tool"),
    *("shell_tool", "unified_exec", "shell_snapshot", "code_mode", "code_mode_host"),
    *("view_image", "image_generation", "browser_use", "computer_use", "multi_agent_v2"),
    # Codex's daemon would outlive shadowd, and endless retries would hide a network failure.
    *("daemon_auto_start", "unbounded_connection_retries"),
)
_CODEX_SETTINGS = (
    "approval_policy=never",
    "web_search=disabled",
    "agents.enabled=false",
    "notify=[]",
    "project_doc_max_bytes=0",
    "developer_instructions=''",
    "skills.include_instructions=false",
    "include_environment_context=false",
    "include_permissions_instructions=false",
    "analytics.enabled=false",  # Sending analytics can delay its exit by five seconds.
)
_SKILL_MENTION = re.compile(r"\$([A-Za-z0-9][\w:-]{0,63})", re.ASCII)
_MAX_MENTIONS = 500


@frozen
class _Invocation:
    arguments: Sequence[str]
    own_keys: Sequence[str]
    """The key variables that the CLI may see, as it would if the user ran it."""
    env: Mapping[str, str] = field(default_factory=dict)


@frozen
class _ProgramResult:
    text: str | None = None
    """The reply, or None if the CLI gave none."""
    usage: Usage = Usage()
    error: str = ""
    """The CLI's error message. It is empty on success, and also if the CLI crashed."""


@frozen
class ProgramModel:
    """Runs a CLI for each request. It never retries, because the CLI does."""

    login: Login
    name: str
    config: Config
    context_window: int
    breaker: Breaker

    @classmethod
    async def open(cls, login: Login, config: Config, breaker: Breaker) -> "ProgramModel":
        """Create the model, or raise `RunError` if its CLI is not installed."""
        program_of(login)
        name, window = await load(lambda: (listed_name(login), login_window(login, config)))
        return cls(login, name, config, window, breaker)

    def thinking_level(self, wanted: Sequence[Thinking | None]) -> Thinking | None:
        level = next(filter(None, wanted), None)
        if level in (Thinking.OFF, Thinking.MINIMAL):
            return Thinking.LOW
        return level if level is None or level in _LEVELS else Thinking.XHIGH

    async def reply(self, request: ModelRequest, on_start: Callable[[], None]) -> Reply:
        self.breaker.check()
        outcome, stderr = await self._run(request)
        if outcome.usage.tokens or not outcome.error:
            on_start()
        if outcome.text is not None:
            self.breaker.succeeded()
            usage = await with_cost(self.name, outcome.usage, self.config)
            return structured.with_calls(Reply(text=outcome.text, usage=usage), request)
        error = self._failure(outcome.error or stderr or "it gave no answer")
        if outcome.usage.tokens or outcome.usage.cost_usd:
            raise BilledError(error, await with_cost(self.name, outcome.usage, self.config))
        if error.reason is Reason.PROVIDER_ERROR:
            self.breaker.failed(error, retry_after=0)
        raise error

    async def _run(self, request: ModelRequest) -> tuple[_ProgramResult, str]:
        invoke, read = _PROGRAMS[self.login.way]
        try:
            with tempfile.TemporaryDirectory(prefix="shadowd-", ignore_cleanup_errors=True) as name:
                folder, plain = Path(name), structured.without_tools(request)
                (folder / "system.md").write_bytes(plain.system_text.encode(errors="replace"))
                invocation = invoke(self.login, request, folder)
                finished = await run_process(
                    [program_of(self.login), *invocation.arguments],
                    cwd=folder,
                    hidden_env=key_variables(self.config) - set(invocation.own_keys)
                    | {"CLAUDECODE"},
                    env=invocation.env,
                    stdin=plain.opening_text.encode(errors="replace"),
                    kept_bytes=_OUTPUT_BYTES,
                    reads_data=True,
                )
        except OSError as error:
            message = f"{self.login.name} cannot start: {error.strerror}."
            raise RunError(Reason.MODEL_UNAVAILABLE, message) from None
        lines = _objects(finished.data)
        if not lines and finished.exit_code:
            # The CLI rejected its arguments or its config, so a retry would fail too.
            answer = presentable(" ".join(finished.output.splitlines()[-3:]))
            raise RunError(Reason.MODEL_UNAVAILABLE, f"{self.login.name} cannot start: {answer}")
        return read(lines), finished.output

    def _failure(self, detail: str) -> RunError:
        if Failure(detail).is_overflow:
            reason = Reason.CONTEXT_OVERFLOW
        elif _NOT_SIGNED_IN.search(detail) and not _FORBIDDEN.search(detail):
            # The detail varies, so it is left out: identical messages are shown only once.
            message = f"{self.login.name} is not signed in. Run `{self.login.way}` and sign in."
            if self.login.way is LoginKind.CODEX:
                message += " If its key is in a variable, run `shadowd install codex` again."
            return RunError(Reason.MODEL_UNAVAILABLE, message)
        else:
            reason = Reason.PROVIDER_ERROR
        return RunError(reason, f"{self.login.name} failed: {presentable(detail)}")


def _codex(login: Login, request: ModelRequest, folder: Path) -> _Invocation:
    """Build the `codex` command. It keeps the user's config, which names the model and login."""
    config = read_codex_config()
    servers = ",".join(f"{_toml(name)}={{enabled=false}}" for name in config.servers)
    # Codex inserts a skill's text when a prompt contains `$name`, so disable each one mentioned.
    names = _SKILL_MENTION.findall(structured.without_tools(request).opening_text)
    skills = (f"{{name='{n}',enabled=false}}" for n in [*dict.fromkeys(names)][:_MAX_MENTIONS])
    settings = [
        *(f"features.{feature}=false" for feature in _CODEX_FEATURES_OFF),
        *_CODEX_SETTINGS,
        f"mcp_servers={{{servers}}}",
        f"skills.config=[{','.join(skills)}]",
        f"model_instructions_file={_toml(str(folder / 'system.md'))}",
    ]
    if login.provider:
        settings.append(f"model_provider={_toml(login.provider)}")
    if request.thinking_level:
        settings.append(f"model_reasoning_effort={request.thinking_level}")
    arguments = ["exec", "--json", "--sandbox", "read-only", "--ephemeral", "--skip-git-repo-check"]
    arguments += (word for setting in settings for word in ("-c", setting))
    if schema := structured.reply_schema(request.tools, strict=True):
        (folder / "schema.json").write_text(json.dumps(schema), encoding="utf-8")
        arguments += ["--output-schema", str(folder / "schema.json")]
    if login.model:
        arguments.append(f"--model={login.model}")
    keys = [*config.key_variables, "OPENAI_API_KEY"]
    keys += (name for name in os.environ if name.startswith("CODEX_"))
    if "bedrock" in (login.provider or config.provider):
        keys += ["AWS_BEARER_TOKEN_BEDROCK", *cloud_login_variables()]
    return _Invocation([*arguments, "-"], keys)


def _read_codex(lines: Sequence[JsonObject]) -> _ProgramResult:
    text = ""
    for line in lines:
        match line:
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                pass
            case {"type": "turn.failed", "error": {"message": message}}:
                return _ProgramResult(error=str(message))
            case {"type": "turn.completed", "usage": dict(usage)}:
                given = token_count(usage, "input_tokens")
                read = token_count(usage, "cached_input_tokens")
                written = token_count(usage, "cache_write_input_tokens")
                new = given and max(given - (read or 0) - (written or 0), 0)
                return _ProgramResult(
                    text, Usage(new, token_count(usage, "output_tokens"), read, written)
                )
    return _ProgramResult()


def _claude(login: Login, request: ModelRequest, folder: Path) -> _Invocation:
    """Build the `claude` command. It avoids `--bare`, which would ignore a subscription login."""
    arguments = ["-p", "--safe-mode", "--tools", "", "--no-session-persistence"]
    arguments += ["--output-format", "json", "--system-prompt-file", str(folder / "system.md")]
    arguments += ["--max-turns", "3"]
    if schema := structured.reply_schema(request.tools):
        arguments += ["--json-schema", json.dumps(schema)]
    if request.thinking_level:
        arguments += ["--effort", request.thinking_level]
    if login.model:
        arguments.append(f"--model={login.model}")
    keys = [name for name in os.environ if name.startswith(("ANTHROPIC_", "CLAUDE_"))]
    keys += ["AWS_BEARER_TOKEN_BEDROCK", *cloud_login_variables()]
    # Without this variable, the CLI attaches every file that the record mentions as `@path`.
    return _Invocation(arguments, keys, {"CLAUDE_CODE_DISABLE_ATTACHMENTS": "1"})


def _read_claude(lines: Sequence[JsonObject]) -> _ProgramResult:
    result: Any = next((line for line in lines if line.get("type") == "result"), None)
    if result is None:
        return _ProgramResult()
    usage = anthropic_usage(result.get("usage") or {})
    if isinstance(price := result.get("total_cost_usd"), int | float) and price > 0:
        usage = replace(usage, cost_usd=price)
    text = str(result.get("result") or "")
    # Check `is_error`, because `subtype` is "success" even after an API error.
    if result.get("is_error"):
        return _ProgramResult(
            None, usage, text or str(result.get("errors") or result.get("subtype"))
        )
    answer = result.get("structured_output")
    return _ProgramResult(text if answer is None else json.dumps(answer), usage)


def _objects(output: bytes) -> list[JsonObject]:
    """Parse JSON lines. With `verbose` in its config, Claude Code prints a list of objects."""
    found = []
    for line in output.splitlines():
        with suppress(ValueError, RecursionError):
            value = json.loads(line)
            found += value if isinstance(value, list) else [value]
    return [each for each in found if isinstance(each, dict)]


def _toml(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


_PROGRAMS = {LoginKind.CODEX: (_codex, _read_codex), LoginKind.CLAUDE: (_claude, _read_claude)}
