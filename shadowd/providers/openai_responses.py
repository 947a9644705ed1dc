"""OpenAI's Responses API, with nothing stored on the server."""

import re
from typing import Any

from shadowd.domain.conversation import ModelRequest, Reply, Response, Stop, ToolUse
from shadowd.domain.types import JsonObject
from shadowd.providers import api
from shadowd.providers.api import Channel
from shadowd.providers.failures import BrokenStreamError
from shadowd.providers.openai_client import OpenAiClient, effort

_TAKES_BREAKPOINTS = re.compile(r"gpt-(5\.([6-9]|\d\d)|[6-9])")
_BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}
_CUT_SHORT = {
    "max_output_tokens": Stop.MAX_TOKENS,
    "max_tokens": Stop.MAX_TOKENS,
    "content_filter": Stop.REFUSAL,
}
_CHANNELS = {
    "response.output_text.delta": Channel.TEXT,
    "response.refusal.delta": Channel.TEXT,
    "response.reasoning_text.delta": Channel.THINKING,
    "response.reasoning_summary_text.delta": Channel.THINKING,
    "response.function_call_arguments.delta": Channel.ARGUMENTS,
}


class ResponsesClient(OpenAiClient):
    path = "/responses"

    def body(self, request: ModelRequest, options: api.RequestOptions) -> JsonObject:
        body: dict[str, Any] = {"model": options.model_id, "stream": True, "store": False}
        if request.tools:
            body["tools"] = [
                {"type": "function", **api.tool_definition(tool, "parameters"), "strict": False}
                for tool in request.tools
            ]
        if request.system:
            body["instructions"] = request.system_text
        if api.OptionalFeature.CACHE_HINTS in options.extras:
            body["prompt_cache_key"] = api.cache_key(request)
        if api.OptionalFeature.REASONING_REPLAY in options.extras:
            body["include"] = ["reasoning.encrypted_content"]
        if options.thinking_level:
            body["reasoning"] = {"effort": effort(options.thinking_level)}
        items: list[JsonObject] = [{"role": "user", "content": _opening(request, options)}]
        for reply, response in request.exchanges:
            items += [*(reply.native or _assistant_items(reply)), *_user_items(response)]
        return body | {"input": items}

    def reader(self) -> api.StreamReader:
        return _ResponsesReader()


def _opening(request: ModelRequest, options: api.RequestOptions) -> list[JsonObject]:
    if api.OptionalFeature.CACHE_HINTS in options.extras and _TAKES_BREAKPOINTS.match(
        options.model_id
    ):
        # The provider looks up its cache only at the breakpoints in a request, so every block gets
        # one.
        shared = [_part(block) | _BREAKPOINT for block in request.blocks]
        return [*shared, _part(request.task)]
    return [_part(request.opening_text)]


def _part(text: str) -> dict[str, Any]:
    return {"type": "input_text", "text": text}


def _assistant_items(reply: Reply) -> list[JsonObject]:
    content = [{"type": "output_text", "text": reply.text or api.NO_TEXT}]
    message: JsonObject = {"type": "message", "role": "assistant", "content": content}
    calls = [_call(use) for use in reply.tool_uses]
    return [message, *calls] if reply.text or not calls else calls


def _call(use: ToolUse) -> JsonObject:
    arguments = api.replayable_arguments(use)
    return {"type": "function_call", "call_id": use.id, "name": use.name, "arguments": arguments}


def _user_items(response: Response) -> list[JsonObject]:
    items: list[JsonObject] = [
        {"type": "function_call_output", "call_id": use_id, "output": output.content}
        for use_id, output in response.outputs
    ]
    return [*items, {"role": "user", "content": response.text}] if response.text else items


class _ResponsesReader(api.StreamReader):
    def __init__(self) -> None:
        super().__init__()
        self._items: list[JsonObject] = []

    def has_begun(self, event: JsonObject) -> bool:
        waiting = "response.created", "response.queued", "response.in_progress"
        return event.get("type") not in waiting

    def take(self, event: JsonObject) -> None:
        match event.get("type"):
            case kind if kind in _CHANNELS:
                self.watchdog.watch(_CHANNELS[kind], event["delta"])
            case "response.output_item.done":
                self._items.append(event["item"])
                self.watchdog.watch(Channel.ARGUMENTS, event["item"].get("name", ""))
            case "response.completed" | "response.incomplete":
                self._finish(event["response"])
            case "response.failed":
                raise BrokenStreamError(event["response"].get("error") or "the response failed")
            case "error":
                raise BrokenStreamError(event)

    def _finish(self, response: JsonObject) -> None:
        self._items = response.get("output") or self._items
        self.usage = api.openai_usage(response.get("usage") or {}, "input_tokens", "output_tokens")
        self.stop = Stop.END
        if response.get("status") == "incomplete":
            reason = (response.get("incomplete_details") or {}).get("reason")
            self.end(reason or "max_output_tokens", _CUT_SHORT)

    def reply(self, stop: Stop) -> Reply:
        parts: list[JsonObject] = []
        uses: list[ToolUse] = []
        native: list[JsonObject] = []
        for item in self._items:
            if item["type"] == "function_call":
                uses.append(ToolUse(item["call_id"], item["name"], item.get("arguments") or "{}"))
                native.append({**item, **_call(uses[-1])})
            elif item["type"] == "message":
                parts += item.get("content") or ()
                native.append(item)
            elif item.get("encrypted_content") or item.get("content"):
                # Reasoning with only an id is dropped, because the server did not store its
                # content.
                native.append(item)
        if any(part.get("type") == "refusal" for part in parts):
            stop = Stop.REFUSAL
        return Reply(
            text="".join(part.get("text") or "" for part in parts),
            tool_uses=tuple(uses),
            stop=Stop.TOOL_USE if uses and stop is Stop.END else stop,
            usage=self.usage,
            native=tuple(native),
        )
