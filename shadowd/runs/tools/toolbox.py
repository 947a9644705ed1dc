"""Which tools a run gets, and the one place where a call to any of them is dispatched."""

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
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
from shadowd.project.access import Project
from shadowd.project.threads import in_thread
from shadowd.runs.tools import (
    bash,
    edit,
    find,
    grep,
    library_docs,
    library_search,
    ls,
    pdf_search,
    read,
    web_fetch,
    web_search,
    write,
)
from shadowd.runs.tools.host import RelayedTool, comes_with_wildcard
from shadowd.runs.tools.output import bounded
from shadowd.runs.tools.tool import Scope, Tool


class _Needs(Flag):
    FILES = auto()
    EFFECTS = auto()


# Requests list them in this order.
_BUILT_IN: tuple[tuple[Tool[Any], _Needs], ...] = (
    (read.TOOL, _Needs.FILES),
    (grep.TOOL, _Needs.FILES),
    (find.TOOL, _Needs.FILES),
    (ls.TOOL, _Needs.FILES),
    (write.TOOL, _Needs.FILES | _Needs.EFFECTS),
    (edit.TOOL, _Needs.FILES | _Needs.EFFECTS),
    (bash.TOOL, _Needs.FILES | _Needs.EFFECTS),
    (pdf_search.TOOL, _Needs.FILES),
    (web_search.TOOL, _Needs.EFFECTS),
    (web_fetch.TOOL, _Needs.EFFECTS),
    (library_search.TOOL, _Needs.EFFECTS),
    (library_docs.TOOL, _Needs.EFFECTS),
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
) -> Toolbox:
    """A built-in tool wins over the host's of the same name. Raises `RunError`."""
    shadow = run.shadow
    wanted = {*(_DEFAULTS if shadow.default_tools else ()), *shadow.tools}
    scope = Scope(
        project=Project(run.setting.cwd, shadow_folders),
        services=config.services,
        hidden_env=hidden_env,
        prompts=_prompts(run) if "web_fetch" in wanted else (),
    )
    met = _Needs(0) if run.setting.cwd is None else _Needs.FILES
    met |= _Needs(0) if read_only else _Needs.EFFECTS

    granted: dict[str, _Granted] = {}
    for tool, needs in _BUILT_IN:
        if tool.name in wanted and needs in met:
            granted[tool.name] = _Granted(tool.spec, partial(tool.call, scope))
    if host is not None and not read_only:
        for spec in sorted(run.setting.tools, key=lambda spec: spec.name):
            chosen = spec.name in wanted or (_WILDCARD in wanted and comes_with_wildcard(spec.name))
            if chosen and spec.name not in (*granted, REPORT_TOOL_NAME):
                call = RelayedTool(host, session_id, run.id, spec.name).call
                granted[spec.name] = _Granted(spec, call)

    if missing := [name for name in shadow.required_tools if name not in granted]:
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

    @property
    def specs(self) -> Sequence[ToolSpec]:
        return tuple(tool.spec for tool in self._granted.values())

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
