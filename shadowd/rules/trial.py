"""Tests a pattern against the tool calls of a repository's recent sessions. Nothing is sent."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from shadowd.definitions.repository import ProjectFolders
from shadowd.domain.errors import InvalidInputError
from shadowd.domain.shadow import SearchIn, Shadow
from shadowd.domain.text import count, one_line, visible
from shadowd.guard.calls import Call, look_at
from shadowd.guard.rules import breach_of
from shadowd.masking.text import mask
from shadowd.rules.patterns import Enforcement
from shadowd.transcripts.latest import recent_sessions
from shadowd.transcripts.transcript import open_transcript

_SESSIONS = 10
_SECONDS = 5
_MOST_SHOWN = 5
_SHOWN_CHARS = 120


class RecentCalls:
    """The tool calls of recent sessions. Loading and testing them blocks for a few seconds."""

    def __init__(self, project: ProjectFolders) -> None:
        self._root = project.root
        self._calls: list[Call] = []
        self.hosts: list[str] = []
        """The hosts of those sessions, the latest first."""
        folders = map(Path, {project.cwd, project.root, project.identity})
        deadline = time.monotonic() + _SECONDS
        with tempfile.TemporaryDirectory() as scratch:
            for host, path in recent_sessions(folders, _SESSIONS, Path(scratch)):
                self.hosts.append(host)
                with suppress(InvalidInputError):
                    self._calls += _calls_in(path, project.root, deadline)

    def describe(self, enforcement: Enforcement) -> str:
        """Describes the pattern and the recent calls that it would have stopped, for the person to
        approve. Raises `InvalidInputError` if the pattern is too slow."""
        fields = enforcement.fields
        paths = visible(", ".join(fields.get("paths", ())))
        if fields.get("search_in") == SearchIn.COMMANDS:
            refused = f"commands that match {visible(fields['pattern'])}"
        elif "pattern" in fields:
            refused = f"new lines in {paths or 'any file'} that match {visible(fields['pattern'])}"
        else:
            refused = f"any change to {paths}"
        lines = [f"A pattern can enforce it, by refusing {refused}"]
        for label, kind in (("refuses", "match"), ("allows ", "no_match")):
            lines += (f"  {label} {_shown(it)}" for it in fields["examples"][kind][:_MOST_SHOWN])
        return "\n".join([*lines, *self._trial(enforcement.shadow)])

    def _trial(self, rule: Shadow) -> list[str]:
        if not self._calls:
            return ["There is no recent session here to try it on."]
        stopped, tried, deadline = [], 0, time.monotonic() + _SECONDS
        for call in self._calls:
            if time.monotonic() > deadline:
                break
            tried += 1
            try:
                breach = breach_of(rule, call, self._root)
            except TimeoutError:
                raise InvalidInputError("The model's pattern was slow on a recent call.") from None
            except OSError:
                continue
            if breach:
                stopped.append(call.effects.command or f"{call.name} {breach}")
        calls = count(tried, "call")
        summary = f"In your recent sessions it would have stopped {len(stopped):,} of {calls}."
        return [summary, *(f"  {_shown(it)}" for it in [*dict.fromkeys(stopped)][:_MOST_SHOWN])]


def _calls_in(path: Path, folder: str, deadline: float) -> Iterator[Call]:
    with open_transcript(path) as transcript:
        for event in transcript.events():
            if time.monotonic() > deadline:
                return
            for call in event.params.get("tool_calls") or ():
                yield look_at("", str(call.get("name")), call.get("arguments"), folder)


def _shown(text: str) -> str:
    return one_line(mask(text), _SHOWN_CHARS)
