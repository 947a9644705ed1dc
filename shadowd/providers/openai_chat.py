"""OpenAI's Chat Completions API, including the variations of the many servers that copy it."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from shadowd.domain.codes import Thinking
from shadowd.domain.conversation import ModelRequest, Reply, Stop, ToolUse
from shadowd.domain.types import JsonObject
from shadowd.providers import api
from shadowd.providers.api import Channel
from shadowd.providers.failures import BrokenStreamError
from shadowd.providers.openai_client import OpenAiClient, effort

_STOPS = {
    **dict.fromkeys(("stop", "end", "end_turn", "eos", "eos_token", "stop_sequence"), Stop.END),
    # The reader switches to Stop.TOOL_USE only if the reply really contains calls.
    **dict.fromkeys(("tool_calls", "function_call", "tool_use"), Stop.END),
    **dict.fromkeys(("length", "max_tokens", "model_length"), Stop.MAX_TOKENS),
    **dict.fromkeys(("content_filter", "refusal", "sensitive"), Stop.REFUSAL),
}
# This matches ids on DeepSeek's own API. A router's ids contain a slash, and Ollama's a colon.
_DEEPSEEK_ID = re.compile(r"deepseek-[^/:]+")
_REQUIRES_REASONING_FIELD = re.compile("deepseek|kimi-k3", re.IGNORECASE)
_JOINED_DETAILS = {"reasoning.text": "text", "reasoning.summary": "summary"}
_CHANNELS = {
    "content": Channel.TEXT,
    "refusal": Channel.TEXT,
    "reasoning_content": Channel.THINKING,
    "reasoning": Channel.THINKING,
}


class ChatClient(OpenAiClient):
    path = "/chat/completions"

    def body(self, request: ModelRequest, options: api.RequestOptions) -> JsonObject:
        body: dict[str, Any] = {"model": options.model_id, "stream": True}
        if api.OptionalFeature.STREAM_USAGE in options.extras:
            body["stream_options"] = {"include_usage": True}
        if request.tools:
            functions = (api.tool_definition(tool, "parameters") for tool in request.tools)
            body["tools"] = [{"type": "function", "function": function} for function in functions]
        if api.OptionalFeature.CACHE_HINTS in options.extras:
            body["prompt_cache_key"] = api.cache_key(request)
        if options.thinking_level is Thinking.OFF and _is_deepseek(options):
            body["thinking"] = {"type": "disabled"}
        elif options.thinking_level:
            body["reasoning_effort"] = effort(options.thinking_level)
        messages = _opening(request, options)
        blank = {"reasoning_content": ""} if _requires_reasoning_field(options) else {}
        for reply, response in request.exchanges:
            messages += (
                {**blank, **message} for message in reply.native or [_assistant_message(reply)]
            )
            for use_id, output in response.outputs:
                messages.append({"role": "tool", "tool_call_id": use_id, "content": output.content})
            if response.text:
                messages.append({"role": "user", "content": response.text})
        return body | {"messages": messages}

    def reader(self) -> api.StreamReader:
        return _ChatReader()


def _is_deepseek(options: api.RequestOptions) -> bool:
    by_id = options.provider != "ollama" and _DEEPSEEK_ID.fullmatch(options.model_id)
    return options.provider == "deepseek" or bool(by_id)


def _requires_reasoning_field(options: api.RequestOptions) -> bool:
    """Whether the model rejects earlier turns that lack `reasoning_content`, even an empty one."""
    named = _REQUIRES_REASONING_FIELD.search(f"{options.provider}/{options.model_id}")
    return bool(named) and api.OptionalFeature.EMPTY_REASONING in options.extras


def _opening(request: ModelRequest, options: api.RequestOptions) -> list[JsonObject]:
    system: object = request.system_text
    user: object = request.opening_text
    if api.OptionalFeature.CACHE_HINTS in options.extras and "claude" in options.model_id:
        # Claude models cache only marked blocks, even behind a gateway.
        system = api.text_parts(request.system, True)
        user = api.opening_parts(request, True)
    roles = {"system": system, "user": user}
    return [{"role": role, "content": content} for role, content in roles.items() if content]


def _assistant_message(reply: Reply) -> dict[str, Any]:
    if not reply.tool_uses:
        return {"role": "assistant", "content": reply.text or api.NO_TEXT}
    calls = [
        {
            "id": use.id,
            "type": "function",
            "function": {"name": use.name, "arguments": api.replayable_arguments(use)},
        }
        for use in reply.tool_uses
    ]
    return {"role": "assistant", "content": reply.text or None, "tool_calls": calls}


@dataclass(slots=True)
class _StreamedCall:
    id: str
    name: str = ""
    arguments: str = ""
    signature: JsonObject = field(default_factory=dict)


class _ChatReader(api.StreamReader):
    def __init__(self) -> None:
        super().__init__()
        self._texts = dict.fromkeys(_CHANNELS, "")
        self._details: list[dict[str, Any]] = []
        self._calls: list[_StreamedCall] = []
        self._open_calls: dict[int | None, _StreamedCall] = {}

    def take(self, event: JsonObject) -> None:
        choices = event.get("choices") or ()
        for holder in (*choices, event):  # Kimi reports usage inside the choice.
            if usage := holder.get("usage"):
                self.usage = api.openai_usage(usage, "prompt_tokens", "completion_tokens")
        for choice in choices:
            delta = choice.get("delta") or {}
            for key, channel in _CHANNELS.items():
                if isinstance(piece := delta.get(key), str):
                    self._texts[key] += piece
                    self.watchdog.watch(channel, piece)
            for detail in delta.get("reasoning_details") or ():
                self._take_detail(detail)
            for part in delta.get("tool_calls") or ():
                self._take_call(part)
            if (reason := choice.get("finish_reason")) == "error":
                raise BrokenStreamError(choice.get("error") or "the reply ended in an error")
            if reason:
                self.end(str(reason), _STOPS)

    def _take_detail(self, detail: JsonObject) -> None:
        """Join the pieces of a reasoning block, since OpenRouter needs it sent back whole."""
        last = self._details[-1] if self._details else {}
        key = _JOINED_DETAILS.get(detail.get("type", ""))
        if key and all(last.get(name) == detail.get(name) for name in ("type", "index")):
            joined = (last.get(key) or "") + (detail.get(key) or "")
            last |= {name: value for name, value in detail.items() if value} | {key: joined}
        else:
            self._details.append(dict(detail))

    def _take_call(self, part: JsonObject) -> None:
        """Add a piece of a tool call. Some servers omit its id or index, or reuse one index."""
        call = self._open_calls.get(part.get("index"))
        if call is None or (part.get("id") or call.id) != call.id:
            call = _StreamedCall(part.get("id") or f"call_{len(self._calls)}")
            self._open_calls[part.get("index")] = call
            self._calls.append(call)
        function = part.get("function") or {}
        name, arguments = function.get("name") or "", function.get("arguments") or ""
        piece = arguments if isinstance(arguments, str) else json.dumps(arguments)
        call.name = call.name or name
        call.arguments += piece
        if "extra_content" in part:
            call.signature = {"extra_content": part["extra_content"]}
        self.watchdog.watch(Channel.ARGUMENTS, name + piece)

    def reply(self, stop: Stop) -> Reply:
        text = self._texts["content"]
        uses = tuple(ToolUse(call.id, call.name, call.arguments or "{}") for call in self._calls)
        message = _assistant_message(Reply(text=text, tool_uses=uses))
        for sent, call in zip(message.get("tool_calls", ()), self._calls, strict=True):
            sent |= call.signature
        message |= {key: t for key in ("reasoning_content", "reasoning") if (t := self._texts[key])}
        if self._details:
            message["reasoning_details"] = self._details
        if self._texts["refusal"]:
            stop = Stop.REFUSAL
        elif uses and stop is Stop.END:
            stop = Stop.TOOL_USE
        return Reply(text=text, tool_uses=uses, stop=stop, usage=self.usage, native=(message,))
