"""A daemon's providers: their clients, their health, and what their models have refused."""

import importlib
from collections.abc import Callable
from contextlib import suppress

import trio

from shadowd.domain.codes import Reason
from shadowd.domain.config import Api, Config
from shadowd.domain.errors import Problem, RunError
from shadowd.domain.ports import Model
from shadowd.providers.api import Client
from shadowd.providers.breaker import Breaker
from shadowd.providers.failures import presentable
from shadowd.providers.loading import load
from shadowd.providers.prices import listed_window
from shadowd.providers.routes import Endpoint, Route, resolve
from shadowd.providers.sdk_model import Quirks, SdkModel

_CLIENTS = {
    Api.ANTHROPIC: ("shadowd.providers.anthropic_messages", "MessagesClient"),
    Api.OPENAI_RESPONSES: ("shadowd.providers.openai_responses", "ResponsesClient"),
    Api.OPENAI_CHAT: ("shadowd.providers.openai_chat", "ChatClient"),
}


class Providers:
    def __init__(self, on_problem: Callable[[Problem], None]) -> None:
        self._on_problem = on_problem
        self._clients: dict[Endpoint, tuple[Client, Breaker]] = {}
        self._quirks: dict[Route, Quirks] = {}

    async def model(self, name: str | None, config: Config) -> Model:
        """Raises `RunError`. A missing key is found before any SDK is imported."""
        route = resolve(name, config)
        if route not in self._quirks:
            try:
                await load(lambda: self._open(route, config))
            except Exception as error:  # A broken install, proxy variable or certificate file.
                cause = presentable(f"{type(error).__name__}: {error}", route.endpoint)
                message = f"The client for '{route.endpoint.provider}' cannot start: {cause}"
                raise RunError(Reason.MODEL_UNAVAILABLE, message) from None
        return SdkModel(route, config, *self._clients[route.endpoint], self._quirks[route])

    async def preload(self, name: str | None, config: Config) -> None:
        """Gets a model ready for its first run, which is also what reports any problem."""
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
            with suppress(ImportError):  # Or the first request would import it, on the loop.
                importlib.import_module("anyio._backends._trio")
            self._clients[endpoint] = client, Breaker(endpoint.provider, self._on_problem)
        self._quirks.setdefault(route, Quirks(listed_window(route.name, config)))
