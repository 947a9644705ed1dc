"""The base classes and conversions shared by the API clients, and a watchdog for their streams.

Requests use the SDKs' `post`, not `create`. `create` type-checks every block, which stalls the
event loop on a long trajectory. `post` also lets us put the messages last in the body.
"""

import hashlib
import json
import math
import os
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from enum import Enum, auto
from functools import partial
from typing import Any, ClassVar, TypeVar

from shadowd.domain.codes import Reason, Thinking
from shadowd.domain.conversation import ModelRequest, Reply, Stop, ToolSpec, ToolUse
from shadowd.domain.errors import RunError
from shadowd.domain.types import JsonObject, frozen
from shadowd.domain.usage import Usage
from shadowd.providers.routes import Endpoint

MAX_CHARS = 160_000
_CHECK_EVERY = 256
_PROSE_LOOP_CHARS = 1024
# Separator lines, tables and file contents repeat legitimately, so they get a higher limit.
_ANY_LOOP_CHARS = 8192
_MIN_REPEATS = 4


class Channel(Enum):
    TEXT = auto()
    THINKING = auto()
    ARGUMENTS = auto()


class Watchdog:
    """Aborts a streamed reply that keeps repeating itself or never ends."""

    def __init__(self) -> None:
        self._tails: defaultdict[Channel, str] = defaultdict(str)
        self.seen = 0
        """The number of characters received so far."""
        self._checked = 0

    def watch(self, channel: Channel, piece: str) -> None:
        """Take the next piece of the reply. Raise `RunError` if it loops or is too long."""
        self.seen += len(piece)
        if self.seen > MAX_CHARS:
            raise _degenerate(f"went past {MAX_CHARS:,} characters")
        tail = self._tails[channel] = (self._tails[channel] + piece)[-_ANY_LOOP_CHARS:]
        if self.seen - self._checked < _CHECK_EVERY:
            return
        self._checked = self.seen
        unit = "" if channel is Channel.ARGUMENTS else _repeated(tail, _PROSE_LOOP_CHARS)
        if _is_prose(unit) or _repeated(tail, _ANY_LOOP_CHARS):
            raise _degenerate("kept repeating itself")


def _repeated(text: str, span: int) -> str:
    """Return the string that repeats to fill the last `span` characters, or "" if none does."""
    if len(text) < span:
        return ""
    tail = text[-span:]
    longest = span // _MIN_REPEATS
    period = tail.find(tail[:-longest], 1)
    return tail[:period] if period > 0 and tail[period:] == tail[:-period] else ""


def _is_prose(unit: str) -> bool:
    return "|" not in unit and any(character.isalpha() for character in unit)


def _degenerate(what: str) -> RunError:
    message = f"The model's reply {what} and was cut. If this recurs, use another model."
    return RunError(Reason.DEGENERATE_OUTPUT, message)


_Omit = TypeVar("_Omit")

CACHE_MARKER = {"cache_control": {"type": "ephemeral"}}
NO_TEXT = "(no text)"
"""Sent in place of an empty message, which the APIs reject."""


class OptionalFeature(Enum):
    """A part of a request that some servers reject. Its value matches their error message."""

    REASONING_REPLAY = "(?i)encrypted"
    EMPTY_REASONING = "reasoning_content.{0,60}(unsupported|not (supported|permitted|allowed))"
    CACHE_HINTS = "prompt_cache|cache_control"
    STREAM_USAGE = "stream_options|include_usage"


@frozen(kw_only=True)
class RequestOptions:
    provider: str
    model_id: str
    context_window: int
    thinking_level: Thinking | None
    extras: frozenset[OptionalFeature]


class StreamReader(ABC):
    """Builds one reply from its stream's events."""

    def __init__(self) -> None:
        self.watchdog = Watchdog()
        self.stop: Stop | None = None
        """None until the stream's final event arrives."""
        self.unknown_stop_reason: str | None = None
        """The server's stop reason, if it is not one that we recognize."""
        self.usage = Usage()

    @property
    def used_so_far(self) -> Usage:
        """The usage so far. Servers report output tokens last, so they are estimated until then."""
        return replace(self.usage, output=max(self.usage.output or 0, self.watchdog.seen // 3))

    def end(self, reason: str, stops: Mapping[str, Stop]) -> None:
        self.stop = stops.get(reason.lower(), Stop.END)
        self.unknown_stop_reason = None if reason.lower() in stops else reason

    def has_begun(self, event: JsonObject) -> bool:
        """Whether the event shows that the model has read the prompt."""
        return True

    @abstractmethod
    def take(self, event: JsonObject) -> None: ...

    @abstractmethod
    def reply(self, stop: Stop) -> Reply: ...


class ApiClient(ABC):
    """Calls one endpoint through its SDK. Creating a client is slow, so do it in a thread."""

    path: ClassVar[str]

    def __init__(self, sdk: Any, stream_type: type, **request_options: object) -> None:
        self._sdk = sdk
        self._post_arguments = {"options": request_options, "stream_cls": stream_type}

    def thinking_levels(self, model_id: str) -> Sequence[Thinking]:
        """The thinking levels to try when the config lists none for the model."""
        return tuple(Thinking)

    @abstractmethod
    def body(self, request: ModelRequest, options: RequestOptions) -> JsonObject: ...

    @abstractmethod
    def reader(self) -> StreamReader: ...

    async def post(self, body: bytes) -> Any:
        """Send a request. The result is an async context manager that yields the events."""
        return await self._sdk.post(
            self.path, cast_to=object, content=body, stream=True, **self._post_arguments
        )

    async def aclose(self) -> None:
        await self._sdk.close()


def http_settings() -> dict[str, Any]:
    import httpx2

    return {
        # A redirect would carry the provider's headers to another host.
        "follow_redirects": False,
        # There is no read timeout, since a model may think for long. The run has its own.
        "timeout": httpx2.Timeout(None, connect=10),
        # Connections stay open between the main agent's turns, which saves a TLS handshake.
        "limits": httpx2.Limits(max_keepalive_connections=16, keepalive_expiry=60),
    }


def own_headers(endpoint: Endpoint, sdk: str, omit: _Omit) -> dict[str, str | _Omit]:
    """Build the headers, removing any that the SDK would leak from the environment to others."""
    lines = os.environ.get(f"{sdk.upper()}_CUSTOM_HEADERS", "").split("\n")
    ambient = [line.partition(":")[0].strip() for line in lines if ":" in line]
    ambient += ["OpenAI-Organization", "OpenAI-Project"]
    layers: list[tuple[str, str | _Omit]] = [
        *((name, omit) for name in ambient if endpoint.provider != sdk),
        ("Authorization", f"Bearer {endpoint.key}" if endpoint.key else omit),
        *endpoint.headers,
    ]
    # If a header is given twice, the last value wins. The name keeps its first spelling, which is
    # the one that the SDK uses.
    spelling = {name.lower(): name for name, _ in reversed(layers)}
    return {spelling[name.lower()]: value for name, value in layers}


def cache_key(request: ModelRequest) -> str:
    """A key that makes the provider route requests with the same prefix to the same cache."""
    head = "\0".join((*(tool.name for tool in request.tools), *request.system))
    return hashlib.sha256(head.encode(errors="replace")).hexdigest()[:16]


def text_parts(texts: Sequence[str], marked: bool) -> list[JsonObject]:
    """Text blocks, with a cache marker on the last if `marked`."""
    parts: list[JsonObject] = [{"type": "text", "text": text} for text in texts if text]
    if parts and marked:
        parts[-1] = {**parts[-1], **CACHE_MARKER}
    return parts


def opening_parts(request: ModelRequest, marked: bool) -> list[JsonObject]:
    return text_parts(request.blocks, marked) + text_parts([request.task], False)


def tool_definition(tool: ToolSpec, schema_key: str = "input_schema") -> dict[str, object]:
    return {"name": tool.name, "description": tool.description, schema_key: tool.input_schema}


def json_or_none(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text, parse_constant=str)
    return None


def parsed_arguments(use: ToolUse) -> JsonObject:
    """Parse a call's arguments. Invalid ones become {}, since servers reject them in a history."""
    arguments = json_or_none(use.arguments)
    return arguments if isinstance(arguments, dict) else {}


def replayable_arguments(use: ToolUse) -> str:
    return use.arguments if parsed_arguments(use) else "{}"


def token_count(usage: JsonObject, key: str) -> int | None:
    count = usage.get(key)
    return count if type(count) is int and count >= 0 else None


def anthropic_usage(usage: JsonObject) -> Usage:
    count = partial(token_count, usage)
    read, write = count("cache_read_input_tokens"), count("cache_creation_input_tokens")
    return Usage(count("input_tokens"), count("output_tokens"), read, write)


def openai_usage(usage: JsonObject, input_key: str, output_key: str) -> Usage:
    """Convert OpenAI's usage. Its input count includes cached tokens, and ours does not."""
    total = token_count(usage, input_key)
    details = usage.get(f"{input_key}_details") or {}
    read, write = token_count(details, "cached_tokens"), token_count(details, "cache_write_tokens")
    if read is None:  # Kimi and DeepSeek report cached tokens under other keys.
        hits = (token_count(usage, key) for key in ("cached_tokens", "prompt_cache_hit_tokens"))
        read = next((count for count in hits if count is not None), None)
    fresh = None if total is None else max(0, total - (read or 0) - (write or 0))
    return Usage(fresh, token_count(usage, output_key), read, write, _openrouter_cost(usage))


def _openrouter_cost(usage: JsonObject) -> float | None:
    """The cost that OpenRouter reports. If users bring their own key, `cost` is only its fee."""
    parts = [usage.get("cost")]
    if usage.get("is_byok"):
        parts.append((usage.get("cost_details") or {}).get("upstream_inference_cost"))
    amounts = [n for n in parts if isinstance(n, int | float) and 0 <= n < math.inf]
    return float(sum(amounts)) if len(amounts) == len(parts) else None
