"""What each API's file provides, and the few conversions that they share.

Requests go through the SDKs' `post` rather than `create`, which walks every block against its
types and so stalls the loop on a long trajectory. It also lets the messages come last in a body.
"""

import hashlib
import json
import math
import os
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from enum import Enum, auto
from typing import Any, TypeVar

from shadowd.domain.codes import Reason, Thinking
from shadowd.domain.conversation import ModelRequest, Reply, Stop, ToolUse
from shadowd.domain.errors import RunError
from shadowd.domain.types import JsonObject, frozen
from shadowd.domain.usage import Usage
from shadowd.providers.routes import Endpoint

MAX_CHARS = 160_000
_CHECK_EVERY = 256
_PROSE_LOOP_CHARS = 1024
# Rules, tables, indentation and a file's contents repeat for good reasons, but not this long.
_ANY_LOOP_CHARS = 8192
_MIN_REPEATS = 4


class Channel(Enum):
    TEXT = auto()
    THINKING = auto()
    ARGUMENTS = auto()


class Watchdog:
    """Watches one reply."""

    def __init__(self) -> None:
        self._tails: defaultdict[Channel, str] = defaultdict(str)
        self.seen = 0
        """Characters so far."""
        self._checked = 0

    def watch(self, channel: Channel, piece: str) -> None:
        """Raises `RunError` once the reply has degenerated."""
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
    """The unit of which the last `span` characters are nothing but repeats, if there is one."""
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
"""Stands in for an empty message, which the APIs refuse."""


class OptionalFeature(Enum):
    """A part of a request that some servers refuse, and that it can do without."""

    CACHE_HINTS = auto()
    STREAM_USAGE = auto()
    REASONING_REPLAY = auto()
    EMPTY_REASONING = auto()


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
        """Set by the terminal event."""
        self.odd_ending: str | None = None
        """The reason that it gave, if that is none which we know to mean a finished reply."""
        self.usage = Usage()

    @property
    def used_so_far(self) -> Usage:
        """Output is reported at the end, so until then it is judged by the characters."""
        return replace(self.usage, output=max(self.usage.output or 0, self.watchdog.seen // 3))

    def end(self, reason: str, stops: Mapping[str, Stop]) -> None:
        self.stop = stops.get(reason.lower(), Stop.END)
        self.odd_ending = None if reason.lower() in stops else reason

    def has_begun(self, event: JsonObject) -> bool:
        """Whether the event shows that the model has read the prompt."""
        return True

    @abstractmethod
    def take(self, event: JsonObject) -> None: ...

    @abstractmethod
    def reply(self, stop: Stop) -> Reply: ...


class ApiClient(ABC):
    """One endpoint, through its SDK. Building one blocks: do it in a thread."""

    def thinking_levels(self, model_id: str) -> Sequence[Thinking]:
        """The levels worth trying with a model whose config lists none."""
        return tuple(Thinking)

    @abstractmethod
    def body(self, request: ModelRequest, options: RequestOptions) -> JsonObject: ...

    @abstractmethod
    def reader(self) -> StreamReader: ...

    @abstractmethod
    async def post(self, body: bytes) -> AbstractAsyncContextManager[AsyncIterator[Any]]: ...

    @abstractmethod
    async def aclose(self) -> None: ...


def http_settings() -> dict[str, Any]:
    import httpx2

    return {
        # A redirect would carry the provider's headers to another host.
        "follow_redirects": False,
        # A thinking model may be silent for long: the run's own timeout ends a stall.
        "timeout": httpx2.Timeout(None, connect=10),
        # Long enough to outlast a turn of the main agent, which saves a TLS handshake.
        "limits": httpx2.Limits(max_keepalive_connections=16, keepalive_expiry=60),
    }


def own_headers(endpoint: Endpoint, sdk: str, omit: _Omit) -> dict[str, str | _Omit]:
    """Overrides what an SDK takes from the environment and would send to any provider."""
    lines = os.environ.get(f"{sdk.upper()}_CUSTOM_HEADERS", "").split("\n")
    ambient = [line.partition(":")[0].strip() for line in lines if ":" in line]
    ambient += ["OpenAI-Organization", "OpenAI-Project"]
    layers: list[tuple[str, str | _Omit]] = [
        *((name, omit) for name in ambient if endpoint.provider != sdk),
        ("Authorization", f"Bearer {endpoint.key}" if endpoint.key else omit),
        *endpoint.headers,
    ]
    # The last of each name wins, in the spelling that the SDK knows it by.
    spelling = {name.lower(): name for name, _ in reversed(layers)}
    return {spelling[name.lower()]: value for name, value in layers}


def cache_key(request: ModelRequest) -> str:
    """Sends requests that begin alike to the same cache."""
    head = "\0".join((*(tool.name for tool in request.tools), *request.system))
    return hashlib.sha256(head.encode(errors="replace")).hexdigest()[:16]


def text_parts(texts: Sequence[str], marked: bool) -> list[JsonObject]:
    """Text blocks, with a cache marker on the last if `marked`."""
    parts: list[JsonObject] = [{"type": "text", "text": text} for text in texts if text]
    if parts and marked:
        parts[-1] = {**parts[-1], **CACHE_MARKER}
    return parts


def parsed_arguments(use: ToolUse) -> JsonObject:
    """Broken arguments are replayed as none, since servers refuse a history that holds them."""
    try:
        arguments = json.loads(use.arguments, parse_constant=str)
    except (ValueError, RecursionError):
        return {}
    return arguments if isinstance(arguments, dict) else {}


def replayable_arguments(use: ToolUse) -> str:
    return use.arguments if parsed_arguments(use) else "{}"


def token_count(usage: JsonObject, key: str) -> int | None:
    count = usage.get(key)
    return count if type(count) is int and count >= 0 else None


def openai_usage(usage: JsonObject, given: str, made: str) -> Usage:
    """OpenAI's input total includes the cached tokens, and ours does not."""
    total = token_count(usage, given)
    details = usage.get(f"{given}_details") or {}
    read, write = token_count(details, "cached_tokens"), token_count(details, "cache_write_tokens")
    if read is None:  # Kimi and DeepSeek have their own names for it.
        hits = (token_count(usage, key) for key in ("cached_tokens", "prompt_cache_hit_tokens"))
        read = next((count for count in hits if count is not None), None)
    fresh = None if total is None else max(0, total - (read or 0) - (write or 0))
    return Usage(fresh, token_count(usage, made), read, write, _charge(usage))


def _charge(usage: JsonObject) -> float | None:
    """OpenRouter's. With the person's own upstream key, `cost` is only its fee."""
    parts = [usage.get("cost")]
    if usage.get("is_byok"):
        parts.append((usage.get("cost_details") or {}).get("upstream_inference_cost"))
    amounts = [n for n in parts if isinstance(n, int | float) and 0 <= n < math.inf]
    return float(sum(amounts)) if len(amounts) == len(parts) else None
