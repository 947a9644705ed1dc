"""For `replay --show-request`: a model that keeps what it would be sent, and calls nothing."""

import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict

import trio

from shadowd.domain.codes import Thinking
from shadowd.domain.config import Config
from shadowd.domain.conversation import ModelRequest, Reply
from shadowd.domain.ports import Model
from shadowd.domain.runs import Run
from shadowd.domain.types import JsonObject, frozen
from shadowd.providers.prices import listed_window
from shadowd.providers.routes import assumed_window, model_config


@frozen
class ShownRequest:
    shadow_id: str
    model: str | None
    seq: int
    request: ModelRequest

    def data(self, file: str) -> JsonObject:
        return {
            "file": file,
            "shadow_id": self.shadow_id,
            "model": self.model,
            "captured_through_seq": self.seq,
            "tools": [asdict(tool) for tool in self.request.tools],
            "system": self.request.system_text,
            "user": self.request.opening_text,
        }

    def text(self, file: str) -> str:
        tools = (json.dumps(asdict(tool), ensure_ascii=False) for tool in self.request.tools)
        parts = {
            "tools": "\n".join(tools),
            "system": self.request.system_text,
            "user": self.request.opening_text,
        }
        title = f"{file}: {self.shadow_id} at #{self.seq}, to {self.model or 'no known model'}"
        body = "".join(f"----- {name} -----\n{text}\n" for name, text in parts.items())
        return f"===== {title} =====\n{body}"


class RequestKeeper:
    """A `ModelSource`. Each run ends in silence, and so counts as a completed review."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self.requests: list[ShownRequest] = []

    async def __call__(self, run: Run, _open_model: Callable[[], Awaitable[Model]]) -> Model:
        window = await trio.to_thread.run_sync(self._window, run.model or "")
        return _Unsent(run, window, self.requests)

    def _window(self, name: str) -> int:
        stated = model_config(name, self._config).context_window
        return stated or (name and listed_window(name, self._config)) or assumed_window(name)


class _Unsent:
    def __init__(self, run: Run, context_window: int, requests: list[ShownRequest]) -> None:
        self.name = run.model or "the model"
        self.context_window = context_window
        self._run = run
        self._requests = requests

    def thinking_level(self, wanted: Sequence[Thinking | None]) -> Thinking | None:
        return next(filter(None, wanted), None)

    async def reply(self, request: ModelRequest, on_start: Callable[[], None]) -> Reply:
        on_start()
        # A later request depends on what the model would have said.
        if not request.exchanges:
            run = self._run
            shown = ShownRequest(run.shadow.id, run.model, run.captured_through_seq, request)
            self._requests.append(shown)
        return Reply(text="NO_FINDINGS")
