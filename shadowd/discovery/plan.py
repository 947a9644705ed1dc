"""What the model may choose from for one prompt, and whether it kept to that."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from shadowd.core.trajectory import render_entry
from shadowd.discovery.advisor import StrictAnswer, invalid, known_capabilities
from shadowd.discovery.capabilities import CapabilityCatalog, listing_line
from shadowd.discovery.project_index import project_index
from shadowd.discovery.seen import Sighting, absolute
from shadowd.discovery.wording import say, section
from shadowd.domain.config import DiscoveryConfig
from shadowd.domain.conversation import ModelRequest
from shadowd.domain.entries import Entry
from shadowd.domain.host import Capability, CapabilityKind
from shadowd.domain.types import frozen
from shadowd.masking.long_text import masked
from shadowd.runs.tools.output import clipped
from shadowd.runs.tools.tool import Scope

_MAX_SUGGESTIONS = 8
_PROMPT_CHARS = 4000
_RECENT_CHARS = 6000


class ReadAction(StrictAnswer):
    tool: Literal["read"]
    path: str


class ShellAction(StrictAnswer):
    tool: Literal["bash"]
    command: str = Field(max_length=2000, pattern=r"^[^\x00]*[^\s\x00][^\x00]*$")


class Plan(StrictAnswer):
    suggestions: list[str] = Field(default_factory=list, max_length=_MAX_SUGGESTIONS)
    actions: list[Annotated[ReadAction | ShellAction, Field(discriminator="tool")]] = Field(
        default_factory=list
    )


@frozen(kw_only=True)
class Task:
    """A prompt, and how things stood when it came."""

    prompt: str
    recent: Sequence[Entry]
    catalog: CapabilityCatalog
    seen: Mapping[str, Sighting]
    config: DiscoveryConfig
    scope: Scope

    @property
    def action_budget(self) -> int:
        may_act = self.config.action_prediction and self.scope.project.cwd is not None
        return self.config.max_suggested_actions if may_act else 0

    def key(self, path: str) -> str:
        return absolute(self.scope.project.cwd or "", path)

    def is_in_context(self, path: str) -> bool:
        """Whether the agent has seen the file as it is now. It blocks."""
        sighting = self.seen.get(self.key(path))
        return sighting is not None and sighting.still_holds(Path(self.key(path)))


class Menu:
    """Making one blocks."""

    def __init__(self, task: Task, catalog_chars: int) -> None:
        self._task = task
        self._prompt = _ends(masked(task.prompt))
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
            + section("recent", _tail(task.recent))
            + say("request", request=json.dumps(self._prompt, ensure_ascii=False))
            + "".join(keys),
        )

    def check(self, plan: Plan) -> tuple[Capability, ...]:
        """The suggested capabilities. Raises `RunError` if any part strays from the menu."""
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


def _ends(prompt: str) -> str:
    half = _PROMPT_CHARS // 2
    return prompt if len(prompt) <= _PROMPT_CHARS else f"{prompt[:half]} […] {prompt[-half:]}"


def _tail(entries: Sequence[Entry]) -> list[str]:
    lines: list[str] = []
    room = _RECENT_CHARS
    for entry in reversed(entries):
        if room <= 0:
            break
        lines.append(clipped(render_entry(entry), min(room, _RECENT_CHARS // 3)))
        room -= len(lines[-1]) + 1
    return lines[::-1]
