"""The `prepare` method: a model picks capabilities and files for a prompt, and we read them."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from shadowd.core.trajectory import render_entry
from shadowd.discovery.advisor import (
    Advisor,
    StrictAnswer,
    invalid,
    known_capabilities,
    say,
    section,
)
from shadowd.discovery.capabilities import CapabilityCatalog, listing_line
from shadowd.discovery.project_files import MAX_FILE_BYTES, SeenVersion, absolute, project_index
from shadowd.domain.config import DiscoveryConfig
from shadowd.domain.conversation import ModelRequest
from shadowd.domain.entries import Entry
from shadowd.domain.errors import ToolError
from shadowd.domain.host import Capability, CapabilityKind
from shadowd.domain.types import frozen
from shadowd.masking.credential_files import is_credential
from shadowd.masking.text import masked
from shadowd.project.files import read_text
from shadowd.project.threads import in_thread
from shadowd.protocol.discovery import PreparedAction
from shadowd.runs.tools.changing import run_shell
from shadowd.runs.tools.tool import ToolScope, clipped

_MAX_SUGGESTIONS = 8
_PROMPT_CHARS = 4000
_RECENT_CHARS = 6000


class ReadAction(StrictAnswer):
    tool: Literal["read"]
    path: str


class ShellAction(StrictAnswer):
    tool: Literal["bash"]
    command: str = Field(max_length=2000, pattern=r"^[^\x00]*[^\s\x00][^\x00]*$")


class PreparationPlan(StrictAnswer):
    suggestions: list[str] = Field(default_factory=list, max_length=_MAX_SUGGESTIONS)
    actions: list[Annotated[ReadAction | ShellAction, Field(discriminator="tool")]] = Field(
        default_factory=list
    )


@frozen(kw_only=True)
class PreparationTask:
    """A prompt to prepare, with the session's state at the time it arrived."""

    prompt: str
    recent: Sequence[Entry]
    catalog: CapabilityCatalog
    seen: Mapping[str, SeenVersion]
    config: DiscoveryConfig
    scope: ToolScope

    @property
    def action_budget(self) -> int:
        may_act = self.config.action_prediction and self.scope.project.cwd is not None
        return self.config.max_suggested_actions if may_act else 0

    def key(self, path: str) -> str:
        return absolute(self.scope.project.cwd or "", path)

    def is_in_context(self, path: str) -> bool:
        """Whether the agent has already read the file's current content. This reads the file."""
        version = self.seen.get(self.key(path))
        return version is not None and version.is_current(Path(self.key(path)))


class PreparationChoices:
    """The capabilities and files that the model may choose from. Build it in a thread."""

    def __init__(self, task: PreparationTask, catalog_chars: int) -> None:
        self._task = task
        self._prompt = _without_middle(masked(task.prompt))
        listed = task.catalog.shortlist(self._prompt, catalog_chars)
        skills = [each for each in listed if each.kind is CapabilityKind.SKILL and each.path]
        self._listed = listed if task.config.capability_prediction else skills
        self._files = project_index(task.scope.project) if task.action_budget else []
        self.skill_files = frozenset(filter(None, (each.path for each in skills)))

    def request(self) -> ModelRequest:
        task = self._task
        keys = []
        if task.config.capability_prediction:
            keys.append(say("suggestions_key", limit=_MAX_SUGGESTIONS))
        if task.action_budget:
            keys.append(say("actions_key", limit=task.action_budget))
        if task.action_budget and task.config.shell_actions:
            keys.append(say("shell_action"))
        stable = (
            section("capabilities", map(listing_line, self._listed)),
            section("files", self._files),
        )
        return ModelRequest(
            system=(say("prepare_system"),),
            blocks=tuple(filter(None, stable)),
            task=section("in_context", self._in_context())
            + section("recent", _recent_lines(task.recent))
            + say("request", request=json.dumps(self._prompt, ensure_ascii=False))
            + "".join(keys),
        )

    def check(self, plan: PreparationPlan) -> tuple[Capability, ...]:
        """Return the suggested capabilities, or raise `RunError` if a choice was not offered."""
        task = self._task
        if len(plan.actions) > task.action_budget:
            raise invalid(f"has {len(plan.actions)} actions, and {task.action_budget} are allowed")
        for action in plan.actions:
            if isinstance(action, ShellAction) and not task.config.shell_actions:
                raise invalid("has a shell action, and discovery.shell_actions is off")
            if isinstance(action, ReadAction) and action.path not in (
                *self._files,
                *self.skill_files,
            ):
                raise invalid("names a path outside the project index", action.path)
        if plan.suggestions and not task.config.capability_prediction:
            raise invalid("has suggestions, and discovery.capability_prediction is off")
        return known_capabilities(plan.suggestions, task.catalog)

    def _in_context(self) -> list[str]:
        task = self._task
        paths = (*self._files, *sorted(self.skill_files)) if task.action_budget else ()
        return [path for path in paths if task.is_in_context(path)]


def _without_middle(prompt: str) -> str:
    half = _PROMPT_CHARS // 2
    return prompt if len(prompt) <= _PROMPT_CHARS else f"{prompt[:half]} […] {prompt[-half:]}"


def _recent_lines(entries: Sequence[Entry]) -> list[str]:
    lines: list[str] = []
    room = _RECENT_CHARS
    for entry in reversed(entries):
        if room <= 0:
            break
        lines.append(clipped(render_entry(entry), min(room, _RECENT_CHARS // 3)))
        room -= len(lines[-1]) + 1
    return lines[::-1]


MAX_TOTAL_BYTES = 100_000
_SHELL_SECONDS = 2
_OUR_TAGS = re.compile(r"<(?=\s*+/?\s*+(?:shadowd-|shadow-report))", re.IGNORECASE)


@frozen
class FinishedAction:
    action: ReadAction | ShellAction
    text: str

    @property
    def data(self) -> PreparedAction:
        if isinstance(self.action, ReadAction):
            return {"tool": "read", "path": self.action.path, "text": self.text}
        return {"tool": "bash", "command": masked(self.action.command), "text": self.text}


@dataclass(slots=True)
class Preparation:
    suggestions: tuple[Capability, ...] = ()
    done: list[FinishedAction] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """The actions that were not carried out, each with the reason."""
    files_read: dict[str, SeenVersion] = field(default_factory=dict)

    @property
    def context(self) -> str:
        """The text for the host to add to the agent's context, or "" if there is none."""
        listing = section("context_suggestions", map(listing_line, self.suggestions))
        sections = [*filter(None, [_escape_our_tags(listing)]), *map(_quoted, self.done)]
        return say("context", sections="\n\n".join(sections)) if sections else ""

    @property
    def summary(self) -> str:
        parts = {
            "suggested": [each.id for each in self.suggestions],
            "read": [done.action.path for done in self.done if isinstance(done.action, ReadAction)],
            "ran": [
                done.action.command for done in self.done if isinstance(done.action, ShellAction)
            ],
            "skipped": self.skipped,
        }
        phrases = [f"{verb} {', '.join(items)}" for verb, items in parts.items() if items]
        return "; ".join(phrases) or "the model chose nothing"


async def prepare(task: PreparationTask, advisor: Advisor) -> Preparation:
    """Ask the model for a plan and carry it out. An invalid plan raises `RunError` instead."""
    choices = await in_thread(lambda: PreparationChoices(task, advisor.catalog_chars))
    plan = await advisor.ask(await in_thread(choices.request), PreparationPlan)
    preparation = Preparation(choices.check(plan))
    room = MAX_TOTAL_BYTES
    for action in dict.fromkeys(plan.actions):
        try:
            text, version = await _carry_out(action, task, choices)
            if len(text.encode()) > room:
                raise ToolError(f"over the {MAX_TOTAL_BYTES:,} bytes of one preparation")
        except (OSError, ToolError) as error:
            cause = error.strerror if isinstance(error, OSError) else str(error).rstrip(".")
            subject = action.path if isinstance(action, ReadAction) else "a command"
            preparation.skipped.append(f"{subject} ({cause})")
            continue
        room -= len(text.encode())
        preparation.done.append(FinishedAction(action, text))
        if isinstance(action, ReadAction) and version:
            preparation.files_read[task.key(action.path)] = version
    return preparation


async def _carry_out(
    action: ReadAction | ShellAction, task: PreparationTask, choices: PreparationChoices
) -> tuple[str, SeenVersion | None]:
    if isinstance(action, ReadAction):
        return await in_thread(lambda: _read(action.path, task, choices))
    finished = await run_shell(action.command, task.scope, _SHELL_SECONDS)
    if finished.exit_code is None:
        raise ToolError(f"still running after {_SHELL_SECONDS} seconds")
    ending = f"\n[Exit code {finished.exit_code}.]" if finished.exit_code else ""
    return finished.output + ending, None


def _read(path: str, task: PreparationTask, choices: PreparationChoices) -> tuple[str, SeenVersion]:
    """Read a chosen file. Its path is checked again, as the disk may have changed meanwhile."""
    if task.is_in_context(path):
        raise ToolError("already in context and unchanged")
    if path in choices.skill_files:
        file = Path(os.path.realpath(task.key(os.path.expanduser(path))))
        if file.suffix.lower() != ".md" or is_credential(file):
            raise ToolError("not a skill's Markdown file")
    else:
        file = task.scope.project.readable(path)
    content = read_text(file, MAX_FILE_BYTES)
    if not content.whole:
        raise ToolError(f"over {MAX_FILE_BYTES:,} bytes")
    return masked(content.text), SeenVersion(hash(content.text))


def _quoted(done: FinishedAction) -> str:
    match done.action:
        case ReadAction(path=path):
            tag, label = "shadowd-file", f"path={json.dumps(path, ensure_ascii=False)}"
        case ShellAction(command=command):
            tag, label = "shadowd-output", f"command={json.dumps(masked(command))}"
    return f"<{tag} {_escape_our_tags(label)}>\n{_escape_our_tags(done.text).rstrip()}\n</{tag}>"


def _escape_our_tags(text: str) -> str:
    """Escape our tags, so that a file's text cannot close its quotation or pose as a report."""
    return _OUR_TAGS.sub("&lt;", text)
