"""Decides when to take a snapshot, and whose changes it will show.

A snapshot shows that a file changed, but not who changed it. So one is taken before and after each
call of the agent's that may write. A change counts as the agent's if a call, a sub-agent or a
background job was running at the time. Other changes come from the person, another session or a
command Shadow.
"""

from shadowd.core.agent import Turn
from shadowd.core.context import SessionContext
from shadowd.core.events import CallStarting
from shadowd.core.running_calls import Reach
from shadowd.domain.calls import ToolResult
from shadowd.domain.snapshots import Author, SnapshotRequest

# After a turn that only read files, the snapshot waits this long, and is dropped if a writing call
# follows. A host without `before_tool` may report several turns after they have all run, so an
# immediate snapshot could already hold a later turn's changes.
_BURST_SECONDS = 0.05
# A background sub-agent's call is announced while the agent is idle, and its end is never reported.
_UNREPORTED_CALL_SECONDS = 60


def at_start(context: SessionContext) -> None:
    is_working = context.agent.working
    _ask(context, agent_follows=is_working, opens_prompt=is_working)


def at_prompt(context: SessionContext) -> None:
    _end_work(context)
    _ask(context, agent_follows=True, opens_prompt=True)


def before_call(context: SessionContext, event: CallStarting) -> None:
    change_log, call = context.change_log, event.call
    change_log.calls.host_announces = True
    if not call.may_write:
        return
    reach = Reach.of_call(call, context.setting, event.cwd)
    _ask(context, upcoming=reach, agent_follows=True)
    change_log.calls.announce(call.id, reach, event.cwd)
    if not context.agent.working:
        change_log.timer = context.now + _UNREPORTED_CALL_SECONDS


def on_result(context: SessionContext, result: ToolResult) -> None:
    was_announced = context.change_log.calls.is_announced(result.call_id)
    context.write(result)
    if was_announced:
        _ask(context)


def at_turn_end(context: SessionContext, turn: Turn) -> None:
    change_log, calls = context.change_log, context.change_log.calls
    calls.end_calls()
    if turn.answered:
        calls.end_jobs()
    if turn.answered or calls.may_have_written or change_log.has_waiting_edits:
        _ask(context, agent_has_stopped=turn.answered)
    elif change_log.has_snapshots and not calls.host_announces:
        change_log.read_until, change_log.timer = context.now, context.now + _BURST_SECONDS


def at_abort(context: SessionContext) -> None:
    _end_work(context)
    if context.agent.working or context.change_log.calls.may_have_written:
        _ask(context, agent_has_stopped=True)


def after_others(context: SessionContext, *, agent_goes_on: bool = False) -> None:
    """Take a snapshot whose changes are not the agent's: after a command, or before a follow-up."""
    if not context.change_log.calls.may_have_written:
        is_working = agent_goes_on or context.agent.working
        _ask(context, agent_follows=agent_goes_on, agent_has_stopped=not is_working)


def after_reading(context: SessionContext) -> None:
    """Take the snapshot that was put off after a turn that only read, if there is one."""
    change_log = context.change_log
    if (until := change_log.read_until) is not None:
        change_log.read_until = change_log.timer = None
        if not change_log.calls.may_have_written:
            _ask(context, at=until)


def on_timer(context: SessionContext) -> None:
    change_log = context.change_log
    after_reading(context)
    change_log.timer = None
    if change_log.calls.are_running and not context.agent.working:
        change_log.calls.end_calls()
        _ask(context, agent_has_stopped=True)


def _end_work(context: SessionContext) -> None:
    calls = context.change_log.calls
    if context.agent.aborted:
        # The snapshot that was taken at the abort already has these calls' changes.
        calls.take_ended()
    calls.end_calls()
    calls.end_jobs()


def _ask(
    context: SessionContext,
    *,
    upcoming: Reach | None = None,
    agent_follows: bool = False,
    opens_prompt: bool = False,
    agent_has_stopped: bool = False,
    at: float | None = None,
) -> None:
    change_log, upcoming = context.change_log, upcoming or Reach()
    reach = Reach.of_all((change_log.calls.take_ended(), change_log.calls.running))
    change_log.read_until = change_log.timer = None
    request = SnapshotRequest(
        author=Author.AGENT if reach.any_file else Author.OTHERS,
        then=Author.AGENT if agent_follows else Author.OTHERS,
        opens_prompt=opens_prompt,
        agent_has_stopped=agent_has_stopped,
        edited=reach.files,
        about_to_edit=upcoming.files,
        folders=Reach.of_all((reach, upcoming)).folders,
        makes_work_tree=reach.makes_work_tree,
    )
    change_log.request_snapshot(request, context.trajectory.seq, context.now if at is None else at)
