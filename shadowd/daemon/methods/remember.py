"""`/shadow remember`, `enforce` and `rules`.

These commands have no protocol methods, so that an agent's tool cannot make a rule for the person.
"""

import importlib
import sqlite3
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import trio

from shadowd.daemon.daemon import Daemon
from shadowd.daemon.live import LiveSession
from shadowd.daemon.methods.discovery import account
from shadowd.definitions.library import Library
from shadowd.domain.codes import Level
from shadowd.domain.errors import NotFoundError, Problem, ShadowdError, UnavailableError
from shadowd.domain.text import one_line, plain
from shadowd.protocol.management import CommandParams, CommandResult
from shadowd.providers.loading import load

if TYPE_CHECKING:
    from shadowd.rules.book import RuleWriter

_T = TypeVar("_T")
# A host assumes that the daemon is frozen if a request is unanswered for 15 seconds.
_ANSWER_SECONDS = 8
_SHOWN_CHARS = 300
_USAGE = "/shadow remember TEXT keeps a rule, and `shadowd rules remove ID` removes one."
_LATER = "A model is looking for a pattern that enforces it. You will be told of the result."


async def rules(daemon: Daemon, params: CommandParams) -> CommandResult:
    from shadowd.rules import book

    rows = await _query(daemon, partial(book.listed, *_place(daemon, params)))
    return {"text": "\n".join([*map(book.rule_line, rows), _USAGE])}


async def remember(daemon: Daemon, params: CommandParams, given: str | None) -> CommandResult:
    """Save the person's words as a rule at once. A model's pattern for it needs `enforce` first."""
    from shadowd.rules import book

    if not given:
        return await rules(daemon, params)
    live, (library, cwd) = daemon.session(params.session_id), _place(daemon, params)
    text = await _query(daemon, partial(book.text_of, given, library, cwd))
    writer = book.RuleWriter(library, cwd, text)
    if not writer.is_kept:
        writer.confirm(writer.propose({}))
    live.reload()
    kept = f"Kept for this repository as {writer.id}: {one_line(text, _SHOWN_CHARS)}"
    if writer.is_enforced:
        return {"text": f"{kept}\nA pattern already enforces it."}
    send, receive = trio.open_memory_channel[str](1)

    async def look_for_pattern() -> None:
        outcome = plain(await _propose_pattern(daemon, live, writer, library, cwd))
        try:
            send.send_nowait(outcome)
        except trio.BrokenResourceError:
            live.announcer.announce(Problem(Level.WARNING, f"About {writer.id}: {outcome}"))

    daemon.services.background.spawn(look_for_pattern)
    outcome = _LATER
    with receive:
        with trio.move_on_after(_ANSWER_SECONDS):
            outcome = await receive.receive()
    return {"text": f"{kept}\n{outcome}"}


async def enforce(daemon: Daemon, params: CommandParams, rule_id: str | None) -> CommandResult:
    live = daemon.session(params.session_id)
    waiting = live.proposed_patterns
    if rule_id is None and len(waiting) == 1:
        (rule_id,) = waiting
    if rule_id not in waiting:
        known = " ".join(f"Type /shadow enforce {each}." for each in waiting)
        raise NotFoundError(known or "No pattern waits. /shadow remember TEXT proposes one.")
    waiting.pop(rule_id)()
    live.reload()
    return {"text": f"From now on, calls that break {rule_id} are refused in this repository."}


async def _propose_pattern(
    daemon: Daemon, live: LiveSession, writer: "RuleWriter", library: Library, cwd: Path
) -> str:
    await load(partial(importlib.import_module, "shadowd.rules.trial"))
    from shadowd.rules.patterns import PatternWriter
    from shadowd.rules.trial import RecentCalls

    patterns = PatternWriter(
        live.run_context(),
        live.catalog.config.default_shadow_model,
        live.view.setting.model,
        partial(account, daemon, live),
    )
    try:
        if (enforcement := await patterns.for_rule(writer.text)) is None:
            return "It needs judgement, so the reviewer holds the agent to it."
        shown = await trio.to_thread.run_sync(
            lambda: RecentCalls(library.project(cwd)).describe(enforcement), abandon_on_cancel=True
        )
        change = writer.propose(enforcement.fields)
    except ShadowdError as error:
        return (
            f"The reviewer holds the agent to it. No pattern was made: {error}\n"
            "To try for a pattern again, repeat the command."
        )
    live.proposed_patterns[writer.id] = partial(writer.confirm, change)
    return f"{shown}\nTo accept the pattern, type /shadow enforce {writer.id}"


def _place(daemon: Daemon, params: CommandParams) -> tuple[Library, Path]:
    if (cwd := daemon.session(params.session_id).view.setting.cwd) is None:
        raise UnavailableError("This session has no folder, so there is no repository for a rule.")
    return Library(daemon.services.home), Path(cwd)


async def _query(daemon: Daemon, read: Callable[[sqlite3.Connection], _T]) -> _T:
    if (store := daemon.services.store) is None:
        raise UnavailableError("A replay keeps no rules.")
    return await store.query(read)
