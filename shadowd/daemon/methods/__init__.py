"""The protocol's methods. Each handler takes the daemon and its validated params."""

from collections.abc import Callable
from typing import Any

from pydantic import ValidationError

from shadowd.daemon.daemon import Daemon
from shadowd.daemon.methods import (
    command,
    conversation,
    discovery,
    findings,
    inbox,
    lifecycle,
    management,
    runs,
)
from shadowd.domain import errors
from shadowd.masking.text import mask
from shadowd.protocol.jsonrpc import Code, Later, Request, RpcError
from shadowd.protocol.methods import METHODS

HANDLERS: dict[str, Callable[[Daemon, Any], object]] = {
    "initialize": lifecycle.initialize,
    "session_start": lifecycle.describe,
    "session_update": lifecycle.describe,
    "message": conversation.message,
    "before_tool": conversation.before_tool,
    "turn_end": conversation.turn_end,
    "abort": conversation.abort,
    "history": conversation.history,
    "drain": conversation.drain,
    "report_ack": conversation.report_ack,
    "pause": runs.pause,
    "resume": runs.resume,
    "run": runs.run,
    "cancel": runs.cancel,
    "retry": runs.retry,
    "status": runs.status,
    "findings_list": findings.findings_list,
    "inbox_list": inbox.inbox_list,
    "inbox_update": inbox.inbox_update,
    "inbox_send": inbox.inbox_send,
    "list_shadows": management.list_shadows,
    "get_config": management.get_config,
    "create_shadow": management.create_shadow,
    "update_shadow": management.update_shadow,
    "enable_shadow": management.enable_shadow,
    "disable_shadow": management.disable_shadow,
    "delete_shadow": management.delete_shadow,
    "update_config": management.update_config,
    "confirm_change": management.confirm_change,
    "management_tools": management.management_tools,
    "command": command.command,
    "prepare": discovery.prepare,
    "tool_search": discovery.tool_search,
    "session_end": lifecycle.session_end,
    "shutdown": lifecycle.shutdown,
    "rpc.discover": lifecycle.discover,
}
# A notification gets no reply that could carry a batch, so it uses these handlers instead.
_UNANSWERED: dict[str, Callable[[Daemon, Any], object]] = {
    "drain": conversation.drain_unanswered,
    "inbox_send": inbox.inbox_send_unanswered,
}
_CODES = {
    errors.NotFoundError: Code.NOT_FOUND,
    errors.ConflictError: Code.CONFLICT,
    errors.LimitError: Code.OVER_LIMIT,
}
_MAX_PROBLEMS = 20
_MAX_MESSAGE_CHARS = 2000


def handle(daemon: Daemon, request: Request) -> object:
    """Returns the result or a `Later`, or raises `RpcError`. Call `run_deferred` afterwards."""
    params = _validate(request)
    handler = HANDLERS[request.method]
    if not request.answered:
        handler = _UNANSWERED.get(request.method, handler)
    try:
        outcome = handler(daemon, params)
    except errors.ShadowdError as error:
        raise _translate(error) from None
    if not isinstance(outcome, Later):
        return outcome

    async def wait() -> object:
        try:
            return await outcome.wait()
        except errors.ShadowdError as error:
            raise _translate(error) from None

    return Later(wait, outcome.in_order)


def _validate(request: Request) -> Any:
    if isinstance(request.params, list):
        raise _invalid([{"field": "params", "problem": "Pass an object: params go by name."}])
    given = request.params
    if None in given.values():
        given = {name: value for name, value in given.items() if value is not None}
    try:
        return METHODS[request.method].params.model_validate(given)
    except ValidationError as error:
        found = error.errors(include_input=False, include_url=False)[:_MAX_PROBLEMS]
        problems = [{"field": ".".join(map(str, e["loc"])), "problem": e["msg"]} for e in found]
        raise _invalid(problems) from None


def _invalid(problems: list[dict[str, str]]) -> RpcError:
    summary = "; ".join(": ".join(filter(None, problem.values())) for problem in problems)
    return RpcError(Code.INVALID_PARAMS, f"Invalid params: {summary}", problems)


def _translate(error: errors.ShadowdError) -> RpcError:
    # The message is cut and masked, because it may quote anything that the host sent as an id.
    message = mask(str(error)[: 10 * _MAX_MESSAGE_CHARS])[:_MAX_MESSAGE_CHARS]
    if isinstance(error, errors.InvalidInputError):
        return _invalid([{"field": error.field, "problem": message}])
    code = next((code for kind, code in _CODES.items() if isinstance(error, kind)), None)
    return RpcError(code or Code.UNAVAILABLE, message)
