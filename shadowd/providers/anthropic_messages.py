"""Anthropic's Messages API."""

import json
import re
from collections.abc import Sequence
from typing import Any

import anthropic

from shadowd.domain.codes import Thinking
from shadowd.domain.conversation import ModelRequest, Reply, Response, Stop, ToolUse
from shadowd.domain.types import JsonObject
from shadowd.providers import api
from shadowd.providers.api import Channel
from shadowd.providers.failures import BrokenStreamError
from shadowd.providers.routes import Endpoint

_TAKES_A_BUDGET = re.compile(r"claude-(3-7|(haiku|sonnet|opus)-4(-[015])?(-\d{8})?$)")
_BUDGETS = {Thinking.MINIMAL: 1024, Thinking.LOW: 2048, Thinking.MEDIUM: 8192, Thinking.HIGH: 16384}
_MAX_TOKENS = 32_000
# These settings turn thinking off for each model. Unlisted models get the lowest effort instead.
_THINKING_OFF: dict[str, JsonObject] = {
    r"claude-(3|(haiku|sonnet|opus)-4)": {},
    r"claude-(sonnet-5|opus-5|haiku-5[-.]5)(?![-.]\d{1,2}\b)": {"thinking": {"type": "disabled"}},
    r"claude-sonnet-5[-.]5\b": {"thinking": {"type": "between_tools"}},
}
_STOPS = {
    "end_turn": Stop.END,
    "stop_sequence": Stop.END,
    "tool_use": Stop.TOOL_USE,
    "max_tokens": Stop.MAX_TOKENS,
    "model_context_window_exceeded": Stop.MAX_TOKENS,
    "refusal": Stop.REFUSAL,
}
_DELTAS = {
    "text_delta": ("text", Channel.TEXT),
    "thinking_delta": ("thinking", Channel.THINKING),
    "signature_delta": ("signature", None),
    "input_json_delta": ("partial_json", Channel.ARGUMENTS),
}


class MessagesClient(api.ApiClient):
    path = "/v1/messages"

    def __init__(self, endpoint: Endpoint) -> None:
        sdk = anthropic.AsyncAnthropic(
            # With no key at all, the SDK would look for one in the environment and on disk.
            api_key=endpoint.key or "unused",
            base_url=endpoint.base_url,
            max_retries=0,
            open_telemetry=False,
            http_client=anthropic.DefaultAsyncHttpxClient(**api.http_settings()),
        )
        headers = api.own_headers(endpoint, "anthropic", anthropic.Omit())
        is_gateway = sdk.base_url.host != "api.anthropic.com"
        if endpoint.key and is_gateway and endpoint.key_variable != "ANTHROPIC_AUTH_TOKEN":
            named = {name.lower() for name, _ in endpoint.headers}
            if "x-api-key" not in named:
                headers["x-api-key"] = endpoint.key
        super().__init__(sdk, anthropic.AsyncStream[object], headers=headers)

    def thinking_levels(self, model_id: str) -> Sequence[Thinking]:
        if _TAKES_A_BUDGET.search(model_id):
            return (Thinking.OFF, *_BUDGETS)
        return [level for level in Thinking if level is not Thinking.MINIMAL]

    def body(self, request: ModelRequest, options: api.RequestOptions) -> JsonObject:
        marked = api.OptionalFeature.CACHE_HINTS in options.extras
        max_tokens = min(_MAX_TOKENS, options.context_window // 4)
        body: dict[str, Any] = {"model": options.model_id, "stream": True, "max_tokens": max_tokens}
        if request.tools:
            body["tools"] = [api.tool_definition(tool) for tool in request.tools]
        if system := api.text_parts(request.system, marked):
            body["system"] = system
        opening = api.opening_parts(request, marked)
        messages: list[dict[str, Any]] = [{"role": "user", "content": opening}]
        for reply, response in request.exchanges:
            messages.append(
                {"role": "assistant", "content": reply.native or _assistant_content(reply)}
            )
            messages.append({"role": "user", "content": _user_content(response)})
        if marked and request.exchanges:
            messages[-1]["content"][-1] |= api.CACHE_MARKER
        return body | _thinking(options, max_tokens) | {"messages": messages}

    def reader(self) -> api.StreamReader:
        return _MessagesReader()


def _thinking(options: api.RequestOptions, max_tokens: int) -> dict[str, Any]:
    level = options.thinking_level
    if level is None:
        return {}
    if level is Thinking.OFF:
        listed = (
            off for models, off in _THINKING_OFF.items() if re.search(models, options.model_id)
        )
        return dict(next(listed, {"output_config": {"effort": Thinking.LOW}}))
    if _TAKES_A_BUDGET.search(options.model_id):
        budget = min(_BUDGETS.get(level, max_tokens), max_tokens * 3 // 4)
        return {"thinking": {"type": "enabled", "budget_tokens": budget}}
    return {"thinking": {"type": "adaptive"}, "output_config": {"effort": level}}


def _assistant_content(reply: Reply) -> list[JsonObject]:
    blocks = api.text_parts([reply.text.strip()], False) + [
        _tool_use_block(use) for use in reply.tool_uses
    ]
    return blocks or api.text_parts([api.NO_TEXT], False)


def _tool_use_block(use: ToolUse) -> JsonObject:
    return {"type": "tool_use", "id": use.id, "name": use.name, "input": api.parsed_arguments(use)}


def _user_content(response: Response) -> list[JsonObject]:
    results: list[JsonObject] = [
        {
            "type": "tool_result",
            "tool_use_id": use_id,
            "content": output.content or api.NO_TEXT,
            "is_error": output.is_error,
        }
        for use_id, output in response.outputs
    ]
    return results + api.text_parts([response.text or ("" if results else api.NO_TEXT)], False)


class _MessagesReader(api.StreamReader):
    def __init__(self) -> None:
        super().__init__()
        self._blocks: dict[int, dict[str, Any]] = {}
        self._counts: dict[str, Any] = {}
        self._stop_reason = "end_turn"

    def take(self, event: JsonObject) -> None:
        match event.get("type"):
            case "message_start":
                self._count(event["message"])
            case "content_block_start":
                block = self._blocks[event["index"]] = dict(event["content_block"])
                self.watchdog.watch(Channel.ARGUMENTS, block.get("name", ""))
            case "content_block_delta" if event["delta"].get("type") in _DELTAS:
                key, channel = _DELTAS[event["delta"]["type"]]
                block, piece = self._blocks[event["index"]], event["delta"][key]
                block[key] = (block.get(key) or "") + piece
                if channel:
                    self.watchdog.watch(channel, piece)
            case "message_delta":
                self._stop_reason = event["delta"].get("stop_reason") or self._stop_reason
                self._count(event)
            case "message_stop":
                self.end(self._stop_reason, _STOPS)
            case "error":
                raise BrokenStreamError(event)

    def reply(self, stop: Stop) -> Reply:
        text = ""
        uses: list[ToolUse] = []
        native: list[JsonObject] = []
        for block in self._blocks.values():
            if block["type"] == "tool_use":
                arguments = block.get("partial_json") or json.dumps(block.get("input") or {})
                uses.append(ToolUse(block["id"], block["name"], arguments))
                native.append(_tool_use_block(uses[-1]))
            elif block["type"] != "text":
                native.append(block)
            elif block["text"].strip():
                text += block["text"]
                native.append({"type": "text", "text": block["text"]})
        return Reply(
            text=text, tool_uses=tuple(uses), stop=stop, usage=self.usage, native=tuple(native)
        )

    def _count(self, holder: JsonObject) -> None:
        self._counts |= {key: n for key, n in (holder.get("usage") or {}).items() if n is not None}
        self.usage = api.anthropic_usage(self._counts)
