"""`prepare`: one request to a model, then the reads that it chose."""

import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from shadowd.discovery.advisor import Advisor
from shadowd.discovery.capabilities import listing_line
from shadowd.discovery.plan import Menu, Plan, ReadAction, ShellAction, Task
from shadowd.discovery.project_index import MAX_FILE_BYTES
from shadowd.discovery.seen import Sighting
from shadowd.discovery.wording import say, section
from shadowd.domain.errors import ToolError
from shadowd.domain.host import Capability
from shadowd.domain.types import frozen
from shadowd.masking.credential_files import is_credential
from shadowd.masking.long_text import masked
from shadowd.project.files import read_text
from shadowd.project.threads import in_thread
from shadowd.protocol.discovery import PreparedAction
from shadowd.runs.tools.bash import run_shell

MAX_TOTAL_BYTES = 100_000
_SHELL_SECONDS = 2
_OUR_TAGS = re.compile(r"<(?=\s*+/?\s*+(?:shadowd-|shadow-report))", re.IGNORECASE)


@frozen
class Done:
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
    done: list[Done] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """Each action that was left out, and why."""
    sightings: dict[str, Sighting] = field(default_factory=dict)

    @property
    def context(self) -> str:
        """Ready to inject, and empty if there is nothing to say."""
        listing = section("context_suggestions", map(listing_line, self.suggestions))
        sections = [*filter(None, [_inert(listing)]), *map(_quoted, self.done)]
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
        told = [f"{verb} {', '.join(items)}" for verb, items in parts.items() if items]
        return "; ".join(told) or "the model chose nothing"


async def prepare(task: Task, advisor: Advisor) -> Preparation:
    """Raises `RunError`, before any action, if the model fails or strays from its menu."""
    menu = await in_thread(lambda: Menu(task, advisor.catalog_chars))
    plan = await advisor.ask(await in_thread(menu.request), Plan)
    preparation = Preparation(menu.check(plan))
    room = MAX_TOTAL_BYTES
    for action in dict.fromkeys(plan.actions):
        try:
            text, sighting = await _carry_out(action, task, menu)
            if len(text.encode()) > room:
                raise ToolError(f"over the {MAX_TOTAL_BYTES:,} bytes of one preparation")
        except (OSError, ToolError) as error:
            cause = error.strerror if isinstance(error, OSError) else str(error).rstrip(".")
            subject = action.path if isinstance(action, ReadAction) else "a command"
            preparation.skipped.append(f"{subject} ({cause})")
            continue
        room -= len(text.encode())
        preparation.done.append(Done(action, text))
        if isinstance(action, ReadAction) and sighting:
            preparation.sightings[task.key(action.path)] = sighting
    return preparation


async def _carry_out(
    action: ReadAction | ShellAction, task: Task, menu: Menu
) -> tuple[str, Sighting | None]:
    if isinstance(action, ReadAction):
        return await in_thread(lambda: _read(action.path, task, menu))
    finished = await run_shell(action.command, task.scope, _SHELL_SECONDS)
    if finished.exit_code is None:
        raise ToolError(f"still running after {_SHELL_SECONDS} seconds")
    ending = f"\n[Exit code {finished.exit_code}.]" if finished.exit_code else ""
    return finished.output + ending, None


def _read(path: str, task: Task, menu: Menu) -> tuple[str, Sighting]:
    """Vets the path again: the disk may have changed while the model thought."""
    if task.is_in_context(path):
        raise ToolError("already in context and unchanged")
    if path in menu.skill_files:
        file = Path(os.path.realpath(task.key(os.path.expanduser(path))))
        if file.suffix.lower() != ".md" or is_credential(file):
            raise ToolError("not a skill's Markdown file")
    else:
        file = task.scope.project.readable(path)
    content = read_text(file, MAX_FILE_BYTES)
    if not content.whole:
        raise ToolError(f"over {MAX_FILE_BYTES:,} bytes")
    return masked(content.text), Sighting(hash(content.text))


def _quoted(done: Done) -> str:
    match done.action:
        case ReadAction(path=path):
            tag, label = "shadowd-file", f"path={json.dumps(path, ensure_ascii=False)}"
        case ShellAction(command=command):
            tag, label = "shadowd-output", f"command={json.dumps(masked(command))}"
    return f"<{tag} {_inert(label)}>\n{_inert(done.text).rstrip()}\n</{tag}>"


def _inert(text: str) -> str:
    """So that no file can close its quotation, or pose as a report."""
    return _OUR_TAGS.sub("&lt;", text)
