"""Classifies failed requests from any SDK or server, and pauses a provider that keeps failing."""

import json
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

import trio

from shadowd.domain.codes import Level, Reason
from shadowd.domain.errors import Problem, RunError
from shadowd.domain.types import frozen
from shadowd.domain.usage import Usage
from shadowd.masking.text import MASK, mask
from shadowd.providers.routes import Endpoint, Route

_OVERFLOW = re.compile(
    "context[_ ](length|window|size|limit)|(prompt|input)( is)? too long|maximum prompt length"
    "|input token count.{0,40}exceeds|request_too_large|prompt exceeds max length"
    "|exceeded model token limit|range of input length|input exceeds the maximum length",
    re.IGNORECASE,
)
_MARKUP = re.compile(r"<(!doctype|/?(html|head|body|h1|title|div|p|script))\b", re.IGNORECASE)
_MAX_DETAIL = 300
_CONNECT_ERRORS = ("ConnectError", "ConnectTimeout", "ProxyError", "PoolTimeout")
# After a gateway timeout the model may have kept working, so the request may still be billed.
_GATEWAY_TIMEOUTS = (504, 524)


class BrokenStreamError(Exception):
    """A streamed reply that carried an error, or that ended before it was complete."""

    def __init__(self, body: object) -> None:
        super().__init__()
        self.body = body


class UnknownStopError(BrokenStreamError):
    """A reply whose stop reason we do not recognize, so it may be incomplete."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"the reply ended with {reason}")
        self.is_transient = reason in ("network_error", "insufficient_system_resource")


@frozen
class Failure:
    detail: str
    """The provider's message. It may contain secrets or markup: show it through `presentable`."""
    code: str = ""
    status: int | None = None
    """The HTTP status, or None if the connection failed or the stream broke midway."""
    retry_after: float = 0
    connected: bool = True
    is_permanent: bool = False
    """True if a retry is known not to help."""

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        """Classify an error. Both SDKs give it a `body`, and a `response` if a server answered."""
        body, code = _message_and_code(getattr(error, "body", None))
        if isinstance(error, UnknownStopError):
            return cls(str(body), is_permanent=not error.is_transient)
        response = getattr(error, "response", None)
        if response is None or response.is_success:
            # Use only the error's class name, since its message may quote a secret header.
            cause = type(error.__cause__ or error).__name__
            return cls(
                str(body or f"no usable answer ({cause})"),
                code,
                connected=cause not in _CONNECT_ERRORS,
            )
        return cls(str(body or ""), code, response.status_code, _retry_after(response.headers))

    @property
    def was_refused(self) -> bool:
        """Whether the request reached no model, and so cost nothing."""
        if self.status is None:
            return not self.connected or self.is_overflow
        return self.status not in _GATEWAY_TIMEOUTS

    @property
    def is_overflow(self) -> bool:
        return self.status == 413 or (self.status != 429 and self.mentions(_OVERFLOW))

    @property
    def is_transient(self) -> bool:
        may_pass = self.status is None or self.status in (408, 409, 429) or self.status >= 500
        return may_pass and not (self.is_overflow or self.is_permanent)

    @property
    def is_outage(self) -> bool:
        """Whether any other request to this provider would have failed too."""
        return self.is_transient or self.status in (401, 402)

    def mentions(self, words: re.Pattern[str]) -> bool:
        return bool(words.search(f"{self.code} {self.detail}"))

    def to_error(self, route: Route) -> RunError:
        reason, advice = self._advice(route)
        status = f"HTTP {self.status}" if self.status else ""
        detail = ": ".join(filter(None, (status, presentable(self.detail, route.endpoint))))
        return RunError(reason, f"{route.name} failed: {detail.rstrip('.')}. {advice}".strip())

    def _advice(self, route: Route) -> tuple[Reason, str]:
        entry = f"providers.{route.endpoint.provider}"
        if self.is_overflow:
            return Reason.CONTEXT_OVERFLOW, f"Set the model's context_window under {entry}.models."
        if self.status == 404:
            return Reason.MODEL_UNAVAILABLE, f"Check the model's id and {entry}.base_url."
        advice = ""
        if self.status in (401, 403):
            variable = route.endpoint.key_variable
            advice = f"Check the key in {variable}." if variable else f"Set {entry}.api_key_env."
        elif self.retry_after:
            advice = f"It asks for a wait of {self.retry_after:.0f} s."
        elif self.is_permanent:
            advice = "If this recurs, use another model."
        elif self.status is None:
            advice = f"If this recurs, check the network and {entry}.base_url."
        elif self.status < 400:
            advice = f"Redirects are not followed: put the final URL in {entry}.base_url."
        return Reason.PROVIDER_ERROR, advice


def presentable(text: str, endpoint: Endpoint | None = None) -> str:
    """Reduce a server's message to one short line, without HTML or any secret that it echoes."""
    if _MARKUP.search(text):
        return "an HTML page in place of an answer"
    if endpoint:
        for value in (endpoint.key or "", *(value for _, value in endpoint.headers)):
            for secret in (
                word for word in value.split() if len(word) >= 8 or word == endpoint.key
            ):
                text = text.replace(secret, MASK)
    line = " ".join(mask(text[: _MAX_DETAIL * 20]).split())
    return line if len(line) <= _MAX_DETAIL else f"{line[:_MAX_DETAIL]}…"


def _message_and_code(body: object) -> tuple[object, str]:
    """Unpack an error body. Google wraps it in a list, and OpenRouter nests the upstream error."""
    if isinstance(body, list) and body:
        body = body[0]
    if isinstance(body, Mapping):
        body = body.get("error") or body
    if not isinstance(body, Mapping):
        return body, ""
    code = " ".join(str(body.get(key) or "") for key in ("code", "type", "param"))
    message, metadata = body.get("message") or body, body.get("metadata")
    if not (isinstance(metadata, Mapping) and (raw := metadata.get("raw"))):
        return message, code
    with suppress(TypeError, ValueError, RecursionError):
        raw = json.loads(raw)
    upstream, upstream_code = _message_and_code(raw)
    return f"{message}: {upstream}", f"{code} {upstream_code}"


def _retry_after(headers: Mapping[str, str]) -> float:
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0, float(value))
    with suppress(ValueError):
        return max(0, parsedate_to_datetime(value).timestamp() - time.time())
    return 0


class BilledError(RunError):
    """A request that failed, but whose full usage was reported and must be counted."""

    def __init__(self, error: RunError, usage: Usage) -> None:
        super().__init__(error.reason, str(error))
        self.usage = usage


FAILURES_BEFORE_PAUSE = 3
FIRST_PAUSE_SECONDS = 30.0
LONGEST_PAUSE_SECONDS = 600.0


class Breaker:
    """A circuit breaker. It pauses a failing provider, for longer each time, and warns once."""

    def __init__(self, provider: str, on_problem: Callable[[Problem], None]) -> None:
        self._provider = provider
        self._on_problem = on_problem
        self._failures = 0
        self._pause_seconds = 0.0
        self._until = float("-inf")
        self._message = ""

    def check(self) -> None:
        """Raise `RunError` if the provider is paused."""
        if trio.current_time() < self._until:
            raise RunError(Reason.PROVIDER_ERROR, self._message)

    def succeeded(self) -> None:
        self._failures, self._pause_seconds, self._until = 0, 0.0, float("-inf")

    def failed(self, error: RunError, retry_after: float) -> None:
        self._failures += 1
        now = trio.current_time()
        if self._failures < FAILURES_BEFORE_PAUSE or now < self._until:
            return
        if not self._pause_seconds:
            self._message = (
                f"The provider '{self._provider}' keeps failing, so it is paused and will be "
                f"tried again later. {error}"
            )
            self._on_problem(Problem(Level.WARNING, self._message))
        self._pause_seconds = min(
            max(FIRST_PAUSE_SECONDS, 2 * self._pause_seconds, retry_after), LONGEST_PAUSE_SECONDS
        )
        self._until = now + self._pause_seconds
