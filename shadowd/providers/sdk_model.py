"""Calls a model through its provider's SDK, with retries, and keeps the clients between runs."""

import importlib
import json
import random
import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeAlias

import trio

from shadowd.domain.codes import Reason, Thinking
from shadowd.domain.config import Api, Config
from shadowd.domain.conversation import ModelRequest, Reply
from shadowd.domain.errors import Problem, RunError
from shadowd.domain.ports import Model
from shadowd.domain.types import frozen
from shadowd.domain.usage import Usage
from shadowd.providers.api import ApiClient, OptionalFeature, RequestOptions
from shadowd.providers.failures import (
    Breaker,
    BrokenStreamError,
    Failure,
    UnknownStopError,
    presentable,
)
from shadowd.providers.loading import load
from shadowd.providers.prices import cost, listed_window
from shadowd.providers.routes import Endpoint, Route, model_config, resolve
from shadowd.providers.windows import context_window

RETRY_DELAYS = (0.5, 1.5)
LONGEST_RETRY_AFTER = 10
# After the final event, wait this long for the usage and for the server to close the stream.
_DRAIN_SECONDS = 2
_THINKING_WORDS = re.compile("think|reasoning|effort|output_config", re.IGNORECASE)


@frozen
class Quirks:
    """What we have learnt about a model: the options that it rejects."""

    refused: set[Thinking | OptionalFeature] = field(default_factory=set)


@dataclass(slots=True)
class Attempt:
    """Tracks one request, so that it can be charged to the budget even if it fails."""

    on_begun: Callable[[Usage], None] = lambda _: None
    """Called with the input tokens, if the provider reports them before its reply."""
    usage: Usage = field(default_factory=Usage)
    was_refused: bool = False
    """True if the request never reached a model, and so cost nothing."""


Send: TypeAlias = Callable[[Attempt], Awaitable[Reply]]


@frozen
class SdkModel:
    route: Route
    config: Config
    client: ApiClient
    breaker: Breaker
    quirks: Quirks

    @property
    def name(self) -> str:
        return self.route.name

    @property
    def context_window(self) -> int:
        return context_window(self.name, self.config)

    def thinking_level(self, wanted: Sequence[Thinking | None]) -> Thinking | None:
        stated = model_config(self.name, self.config).thinking_levels
        levels = self.client.thinking_levels(self.route.model_id) if stated is None else stated
        supported = set(levels) - self.quirks.refused
        return next((level for level in wanted if level in supported), None)

    async def reply(
        self,
        request: ModelRequest,
        on_start: Callable[[], None],
        each: Callable[[Send], Awaitable[Reply]] = lambda send: send(Attempt()),
    ) -> Reply:
        """Get a reply, retrying on failure. `each` wraps every attempt, so it can count them."""
        self.breaker.check()
        delays = iter(RETRY_DELAYS)
        while True:
            options = self._options(request)
            body = self._encode(request, options)
            try:
                reply = await each(partial(self._attempt, body, on_start))
            except RunError:
                raise
            # The SDK, the network or a malformed event can raise anything.
            except Exception as error:
                failure = Failure.of(error)
            else:
                self.breaker.succeeded()
                return reply
            if not self._learn_refusal(failure, request, options):
                await trio.sleep(self._delay(failure, next(delays, None)))

    def _options(self, request: ModelRequest) -> RequestOptions:
        return RequestOptions(
            provider=self.route.endpoint.provider,
            model_id=self.route.model_id,
            context_window=self.context_window,
            thinking_level=self.thinking_level([request.thinking_level]),
            extras=frozenset(OptionalFeature) - self.quirks.refused,
        )

    def _encode(self, request: ModelRequest, options: RequestOptions) -> bytes:
        body = self.client.body(request, options)
        text = json.dumps(body, ensure_ascii=False, separators=(",", ":"), default=dict)
        return text.encode(errors="replace")  # Model output can contain lone surrogates.

    async def _attempt(self, body: bytes, on_start: Callable[[], None], attempt: Attempt) -> Reply:
        reader = self.client.reader()
        begun = False
        try:
            with trio.CancelScope() as drain:
                async with await self.client.post(body) as events:
                    async for event in events:
                        if not begun and (begun := reader.has_begun(event)):
                            on_start()
                        reader.take(event)
                        if reader.usage.tokens and not attempt.usage.tokens and not reader.stop:
                            attempt.usage = reader.usage
                            attempt.on_begun(reader.usage)
                        if reader.stop:
                            drain.deadline = trio.current_time() + _DRAIN_SECONDS
        except Exception as error:
            # After the final event the reply is complete, and a retry would pay for it twice.
            if reader.stop is None:
                attempt.was_refused = Failure.of(error).was_refused
                raise
        finally:
            attempt.usage = reader.used_so_far
        if reader.stop is None:
            raise BrokenStreamError("the stream ended before the reply was complete")
        if reader.unknown_stop_reason:
            raise UnknownStopError(reader.unknown_stop_reason)
        reply = reader.reply(reader.stop)
        if reply.usage.cost_usd is not None:
            return reply
        price = cost(self.name, reply.usage, self.config)
        return replace(reply, usage=replace(reply.usage, cost_usd=price))

    def _learn_refusal(self, failure: Failure, request: ModelRequest, sent: RequestOptions) -> bool:
        """Remember an option that the server rejected. Return whether to retry without it."""
        if failure.status not in (400, 422) or failure.is_overflow:
            return False
        for feature in OptionalFeature:
            if feature in sent.extras and failure.mentions(re.compile(feature.value)):
                self.quirks.refused.add(feature)
                return True
        # After the first turn, such an error is about replayed thinking, not the thinking level.
        if sent.thinking_level and not request.exchanges and failure.mentions(_THINKING_WORDS):
            self.quirks.refused.add(sent.thinking_level)
            return True
        return False

    def _delay(self, failure: Failure, backoff: float | None) -> float:
        """How long to wait before the next attempt. Raises `RunError` if there is to be none."""
        if backoff and failure.is_transient and failure.retry_after <= LONGEST_RETRY_AFTER:
            return max(failure.retry_after, backoff * random.uniform(0.5, 1))
        error = failure.to_error(self.route)
        if failure.is_outage:
            self.breaker.failed(error, failure.retry_after)
        raise error


_CLIENTS = {
    Api.ANTHROPIC: ("shadowd.providers.anthropic_messages", "MessagesClient"),
    Api.OPENAI_RESPONSES: ("shadowd.providers.openai_responses", "ResponsesClient"),
    Api.OPENAI_CHAT: ("shadowd.providers.openai_chat", "ChatClient"),
}


class Providers:
    """Keeps the daemon's SDK clients, their circuit breakers and what each model has rejected."""

    def __init__(self, on_problem: Callable[[Problem], None]) -> None:
        self._on_problem = on_problem
        self._clients: dict[Endpoint, tuple[ApiClient, Breaker]] = {}
        self._quirks: dict[Route, Quirks] = {}

    async def model(self, name: str | None, config: Config) -> Model:
        """Open a model, or raise `RunError`. A missing key is noticed before an SDK is imported."""
        route = resolve(name, config)
        if route not in self._quirks:
            try:
                await load(lambda: self._open(route, config))
            except Exception as error:  # The install, a proxy or a certificate file is broken.
                cause = presentable(f"{type(error).__name__}: {error}", route.endpoint)
                message = f"The client for '{route.endpoint.provider}' cannot start: {cause}"
                raise RunError(Reason.MODEL_UNAVAILABLE, message) from None
        return SdkModel(route, config, *self._clients[route.endpoint], self._quirks[route])

    async def preload(self, name: str | None, config: Config) -> None:
        """Import a model's SDK ahead of its first run. Errors are left for that run to report."""
        with suppress(RunError):
            await self.model(name, config)

    async def aclose(self) -> None:
        with trio.move_on_after(0.2, shield=True):
            for client, _ in list(self._clients.values()):
                await client.aclose()

    def _open(self, route: Route, config: Config) -> None:
        endpoint = route.endpoint
        if endpoint not in self._clients:
            module, name = _CLIENTS[endpoint.api]
            client = getattr(importlib.import_module(module), name)(endpoint)
            # Import this now, or the first request would import it on the event loop.
            with suppress(ImportError):
                importlib.import_module("anyio._backends._trio")
            self._clients[endpoint] = client, Breaker(endpoint.provider, self._on_problem)
        listed_window(route.name, config)  # The first lookup imports the price list.
        self._quirks.setdefault(route, Quirks())
