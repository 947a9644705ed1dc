"""A model reached over the host's own connection, with `shadow-model-call`."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, Field, NonNegativeInt, ValidationError

from shadowd.domain.codes import Reason, Thinking
from shadowd.domain.config import Config
from shadowd.domain.conversation import ModelRequest, Reply, Stop, ToolUse
from shadowd.domain.errors import RunError
from shadowd.domain.ports import HostLink
from shadowd.domain.types import JsonObject, frozen
from shadowd.domain.usage import Usage
from shadowd.providers import structured
from shadowd.providers.api import NO_TEXT, cache_key, parsed_arguments, tool_definition
from shadowd.providers.failures import Failure, presentable
from shadowd.providers.logins import Login, LoginKind
from shadowd.providers.prices import with_cost
from shadowd.providers.routes import model_config
from shadowd.providers.windows import login_window

_NO_SUCH_MODEL = re.compile(r"no such model|model_not_found|\b404\b")
_STOPS = {
    "max_tokens": Stop.MAX_TOKENS,
    "max_output_tokens": Stop.MAX_TOKENS,
    "length": Stop.MAX_TOKENS,
    "refusal": Stop.REFUSAL,
    "content_filter": Stop.REFUSAL,
}


class _HostFunction(BaseModel):
    name: str = ""
    arguments: Any = None


class _HostCall(_HostFunction):
    id: str | None = None
    function: _HostFunction | None = None


class _HostBlock(_HostCall):
    type: str = ""
    text: str | None = None
    input: Any = None


class _HostMessage(BaseModel):
    """A message in our protocol's format, or in that of OpenAI Chat, Anthropic or Pi."""

    content: str | list[_HostBlock] | None = None
    tool_calls: list[_HostCall] | None = None
    error: str | None = Field(default=None, alias="errorMessage")


class _HostUsage(BaseModel):
    input: NonNegativeInt | None = None
    output: NonNegativeInt | None = None
    cache_read: NonNegativeInt | None = None
    cache_write: NonNegativeInt | None = None
    cost_usd: float | None = Field(default=None, ge=0, allow_inf_nan=False)


class _HostResult(BaseModel):
    message: _HostMessage
    stop_reason: str | None = None
    usage: _HostUsage | None = None


@frozen
class HostModel:
    """Sends each request to the host. It never retries, because the host does."""

    link: HostLink
    session_id: str
    run_id: str
    name: str
    config: Config
    takes_tools: bool = True
    """If False, the host is asked for a JSON reply that lists the tool calls."""

    @property
    def context_window(self) -> int:
        return login_window(Login(LoginKind.HOST, self.name), self.config)

    def thinking_level(self, wanted: Sequence[Thinking | None]) -> Thinking | None:
        stated = model_config(self.name, self.config).thinking_levels
        levels = tuple(Thinking) if stated is None else stated
        return next((level for level in wanted if level in levels), None)

    async def reply(self, request: ModelRequest, on_start: Callable[[], None]) -> Reply:
        try:
            answer = await self.link.request("shadow-model-call", self._params(request))
            result = _HostResult.model_validate(answer)
        except ConnectionError as error:
            raise self._failure(str(error)) from None
        except ValidationError as error:
            place = ".".join(map(str, error.errors()[0]["loc"])) or "result"
            raise self._failure(f"its answer has no valid {place}") from None
        reply = _reply(result)
        if reply.usage.tokens or result.stop_reason != "error":
            on_start()
        if result.stop_reason in ("error", "aborted"):
            raise self._failure(result.message.error or reply.text or result.stop_reason)
        if not self.takes_tools:
            reply = structured.with_calls(reply, request)
        if not reply.usage.tokens:
            return reply
        return replace(reply, usage=await with_cost(self.name, reply.usage, self.config))

    def _params(self, request: ModelRequest) -> JsonObject:
        schema = {}
        if not self.takes_tools:
            schema["output_schema"] = structured.reply_schema(request.tools)
            request = structured.without_tools(request)
        return {
            **schema,
            "session_id": self.session_id,
            "run_id": self.run_id,
            "model": self.name,
            "system": request.system_text,
            "messages": _messages(request),
            "tools": [tool_definition(tool) for tool in request.tools],
            "thinking_level": request.thinking_level,
            "cache_key": cache_key(request),
        }

    def _failure(self, detail: str) -> RunError:
        reason = Reason.CONTEXT_OVERFLOW if Failure(detail).is_overflow else Reason.PROVIDER_ERROR
        if _NO_SUCH_MODEL.search(detail):
            reason = Reason.MODEL_UNAVAILABLE
        return RunError(reason, f"The host could not call {self.name}: {presentable(detail)}")


def _messages(request: ModelRequest) -> list[JsonObject]:
    shared = [text for text in request.blocks if text]
    blocks = [
        {"text": text, "cache": number == len(shared)}
        for number, text in enumerate((*shared, request.task), start=1)
    ]
    messages: list[JsonObject] = [
        {"role": "user", "content": request.opening_text, "blocks": blocks}
    ]
    for reply, response in request.exchanges:
        calls = [
            {"id": use.id, "name": use.name, "arguments": parsed_arguments(use)}
            for use in reply.tool_uses
        ]
        text = reply.text or ("" if calls else NO_TEXT)
        messages.append({"role": "assistant", "content": text, "tool_calls": calls})
        messages += (
            {"role": "tool", "tool_call_id": id_, "content": out.content, "is_error": out.is_error}
            for id_, out in response.outputs
        )
        if response.text:
            messages.append({"role": "user", "content": response.text})
    return messages


def _reply(result: _HostResult) -> Reply:
    content = result.message.content or ""
    blocks = [_HostBlock(type="text", text=content)] if isinstance(content, str) else content
    calls = [
        *(result.message.tool_calls or ()),
        *(block for block in blocks if block.type in ("tool_use", "toolCall")),
    ]
    return Reply(
        text="".join(block.text or "" for block in blocks if block.type == "text"),
        tool_uses=tuple(_use(call, number) for number, call in enumerate(calls)),
        stop=_STOPS.get(result.stop_reason or "", Stop.TOOL_USE if calls else Stop.END),
        usage=Usage(**(result.usage or _HostUsage()).model_dump()),
    )


def _use(call: _HostCall, number: int) -> ToolUse:
    function = call.function or call
    given = function.arguments or getattr(call, "input", None) or {}
    arguments = given if isinstance(given, str) else json.dumps(given)
    return ToolUse(call.id or f"call_{number}", function.name, arguments)
