"""Decides which built-in and host tools a run gets, and dispatches the calls to them."""

import json
import re
from collections.abc import Awaitable, Callable, Mapping
from enum import Flag, auto
from functools import partial
from pathlib import Path
from typing import Any

from shadowd.domain.codes import Level, Reason
from shadowd.domain.config import Config
from shadowd.domain.conversation import ToolOutput, ToolSpec, ToolUse
from shadowd.domain.entries import EntryKind, Record
from shadowd.domain.errors import Problem, RunError, ToolError, log_bug
from shadowd.domain.ports import HostLink, Toolbox
from shadowd.domain.reports import REPORT_TOOL_NAME
from shadowd.domain.runs import Run
from shadowd.domain.types import JsonObject, frozen
from shadowd.project.access import EarlierText, Project
from shadowd.project.threads import in_thread
from shadowd.runs.tools.changing import bash, edit, write
from shadowd.runs.tools.grep import grep
from shadowd.runs.tools.reading import find, ls, pdf_search, read
from shadowd.runs.tools.tool import Tool, ToolScope, bounded
from shadowd.runs.tools.web import library_docs, library_search, web_fetch, web_search

# Hosts prefix the names of an extension's tools, as in `mcp__shadowd__manage_shadows`.
_MANAGES_SHADOWS = re.compile(
    r"(^|[_.:/-])(shadowd($|[_.:/-])|(list|manage)_shadows$"
    r"|(create|update|enable|disable|delete)_shadow$)"
    r"|^(shadow_)?(get|update)_(shadow_)?config$|^(shadow_)?tool_search$",
    re.IGNORECASE,
)
_STARTS_AGENTS = re.compile(
    r"(^|__|[.:/])(task|agents?|workflow|oracle|new_task)$"
    r"|sub_?-?agent|delegate|(spawn|dispatch|launch|run|resume|call)_?agent",
    re.IGNORECASE,
)


def comes_with_wildcard(name: str) -> bool:
    """Whether `*` grants a host tool. One that manages Shadows or starts agents must be named."""
    return not _MANAGES_SHADOWS.search(name) and not _STARTS_AGENTS.search(name)


@frozen
class RelayedTool:
    """One of the host's tools. The host runs it, under its own permission checks."""

    host: HostLink
    session_id: str
    run_id: str
    name: str

    async def call(self, arguments: JsonObject) -> str:
        params = {
            "session_id": self.session_id,
            "run_id": self.run_id,
            "name": self.name,
            "arguments": arguments,
        }
        try:
            result = await self.host.request("shadow-tool-call", params)
        except ConnectionError as error:
            raise ToolError(f"The host did not run {self.name}: {error}") from None
        if not isinstance(result, dict):
            raise ToolError(f"The host's answer to {self.name} was not {{content, is_error}}.")
        text = _text(result.get("content")) or "[No output.]"
        if result.get("is_error"):
            raise ToolError(text)
        return text


def _text(content: object) -> str:
    """Convert a host's tool result, which is a string or a list of content blocks, to text."""
    match content:
        case None:
            return ""
        case str(text) | {"type": "text", "text": str(text)}:
            return text
        case {"type": "image" | "audio" as kind}:
            return f"[{kind}]"
        case list(blocks):
            return "\n".join(map(_text, blocks))
        case _:
            return json.dumps(content, ensure_ascii=False)


class _Needs(Flag):
    FILES = auto()
    EFFECTS = auto()


# Model requests list the tools in this order.
_BUILT_IN: tuple[tuple[Tool[Any], _Needs], ...] = (
    (read, _Needs.FILES),
    (grep, _Needs.FILES),
    (find, _Needs.FILES),
    (ls, _Needs.FILES),
    (write, _Needs.FILES | _Needs.EFFECTS),
    (edit, _Needs.FILES | _Needs.EFFECTS),
    (bash, _Needs.FILES | _Needs.EFFECTS),
    (pdf_search, _Needs.FILES),
    (web_search, _Needs.EFFECTS),
    (web_fetch, _Needs.EFFECTS),
    (library_search, _Needs.EFFECTS),
    (library_docs, _Needs.EFFECTS),
)
_DEFAULTS = ("read", "grep", "find", "ls")
_WILDCARD = "*"


@frozen
class _Granted:
    spec: ToolSpec
    call: Callable[[JsonObject], Awaitable[str]]


def grant(
    run: Run,
    config: Config,
    *,
    session_id: str,
    host: HostLink | None,
    hidden_env: frozenset[str],
    shadow_folders: tuple[Path, ...],
    read_only: bool,
    on_problem: Callable[[Problem], None],
    earlier: EarlierText | None = None,
) -> Toolbox:
    """Build a run's toolbox. A built-in tool wins over a host tool of the same name."""
    shadow = run.shadow
    wanted = {*(_DEFAULTS if shadow.model_part.default_tools else ()), *shadow.model_part.tools}
    scope = ToolScope(
        project=Project(run.setting.cwd, shadow_folders, earlier),
        services=config.services,
        hidden_env=hidden_env,
        prompts=_prompts(run) if "web_fetch" in wanted else (),
    )
    available = _Needs(0) if run.setting.cwd is None else _Needs.FILES
    available |= _Needs(0) if read_only else _Needs.EFFECTS

    granted: dict[str, _Granted] = {}
    for tool, needs in _BUILT_IN:
        if tool.name in wanted and needs in available:
            granted[tool.name] = _Granted(tool.spec, partial(tool.call, scope))
    if host is not None and not read_only:
        for spec in sorted(run.setting.tools, key=lambda spec: spec.name):
            chosen = spec.name in wanted or (_WILDCARD in wanted and comes_with_wildcard(spec.name))
            if chosen and spec.name not in (*granted, REPORT_TOOL_NAME):
                call = RelayedTool(host, session_id, run.id, spec.name).call
                granted[spec.name] = _Granted(spec, call)

    if missing := [name for name in shadow.model_part.required_tools if name not in granted]:
        raise RunError(
            Reason.REQUIRED_TOOL_MISSING,
            f"{shadow.id} requires {', '.join(missing)}, which this run does not have. A required "
            "tool must be listed in `tools`, and be built in or offered by the host.",
        )
    built_in = (tool.name for tool, _ in _BUILT_IN)
    unknown = sorted(wanted - {*granted, *built_in, _WILDCARD, REPORT_TOOL_NAME})
    if unknown and not read_only:
        message = (
            f"{shadow.id} runs without {', '.join(unknown)}: neither shadowd nor the host has a "
            "tool of that name. Correct `tools` in its definition."
        )
        on_problem(Problem(Level.WARNING, message))
    return _Toolbox(granted)


class _Toolbox:
    def __init__(self, granted: Mapping[str, _Granted]) -> None:
        self._granted = granted
        self.specs = tuple(tool.spec for tool in granted.values())

    async def call(self, use: ToolUse) -> ToolOutput:
        is_error = True
        try:
            text = await self._find(use.name).call(_parse(use.arguments))
            is_error = False
        except ToolError as error:
            text = str(error)
        except OSError as error:
            text = f"{use.name} failed: {error.strerror or type(error).__name__}."
        except Exception as error:
            log_bug(error)
            text = f"{use.name} failed unexpectedly ({type(error).__name__}). Try another way."
        return ToolOutput(await in_thread(lambda: bounded(text)), is_error)

    def _find(self, name: str) -> _Granted:
        if name not in self._granted:
            known = ", ".join([*self._granted, REPORT_TOOL_NAME])
            raise ToolError(f"You have no tool named {name[:100]!r}. Your tools are: {known}.")
        return self._granted[name]


def _parse(arguments: str) -> JsonObject:
    try:
        given = json.loads(arguments.strip() or "{}", parse_constant=_refuse_constant)
    except (ValueError, RecursionError) as error:
        raise ToolError(
            f"The arguments are not valid JSON ({error}). Call again with one JSON object."
        ) from None
    if not isinstance(given, dict):
        raise ToolError("The arguments must be one JSON object, with a key for each argument.")
    return given


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON number")


def _prompts(run: Run) -> tuple[str, ...]:
    blocks = run.view.blocks if isinstance(run.view, Record) else ()
    entries = (entry for block in blocks for entry in block.entries)
    return tuple(entry.text for entry in entries if entry.kind is EntryKind.PROMPT)
