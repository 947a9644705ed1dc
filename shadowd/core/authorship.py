"""Decides when to take a snapshot, and whose changes it will show.

A snapshot shows when a file changed, but not who changed it. So one is taken whenever the agent
starts or stops working, which separates its changes from those of the person or a command Shadow.
"""

from shadowd.core.agent import Turn
from shadowd.core.context import SessionContext
from shadowd.domain.snapshots import Author, SnapshotRequest


def at_start(context: SessionContext) -> None:
    _ask(context, Author.OTHERS, _current_author(context), opens_prompt=context.agent.working)


def at_prompt(context: SessionContext) -> None:
    _ask(context, _interrupted(context), Author.AGENT, opens_prompt=True)


def at_turn_end(context: SessionContext, turn: Turn) -> None:
    if turn.answered or context.change_log.may_have_changed:
        _ask(context, Author.AGENT, _current_author(context))


def at_abort(context: SessionContext) -> None:
    if context.agent.working or context.change_log.may_have_changed:
        _ask(context, _interrupted(context), Author.OTHERS)


def after_others(context: SessionContext, *, agent_goes_on: bool = False) -> None:
    """Take a snapshot whose changes are not the agent's: after a command, or before a follow-up."""
    if not context.change_log.may_have_changed:
        _ask(context, Author.OTHERS, Author.AGENT if agent_goes_on else _current_author(context))


def _current_author(context: SessionContext) -> Author:
    return Author.AGENT if context.agent.working else Author.OTHERS


def _interrupted(context: SessionContext) -> Author:
    """Who made the changes before an interruption.

    Hosts may report an interruption late, so the agent gets them only if it had called a writing
    tool.
    """
    in_flight = context.change_log.may_have_changed and not context.agent.aborted
    return Author.AGENT if in_flight else Author.OTHERS


def _ask(
    context: SessionContext, author: Author, then: Author, *, opens_prompt: bool = False
) -> None:
    if context.change_log.has_snapshots:
        request = SnapshotRequest(author=author, then=then, opens_prompt=opens_prompt)
        context.change_log.request_snapshot(request, context.trajectory.seq, context.now)
