"""Stand-ins for a replay's models, which cache replies, estimate costs or keep requests."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import trio
from pydantic import TypeAdapter

from shadowd.atomic import replace_file
from shadowd.domain.codes import Reason, Thinking
from shadowd.domain.config import Config
from shadowd.domain.conversation import ModelRequest, Reply
from shadowd.domain.errors import RunError, log
from shadowd.domain.ports import Model
from shadowd.domain.runs import Run
from shadowd.domain.types import JsonObject, frozen
from shadowd.domain.usage import Usage
from shadowd.providers import prices, windows
from shadowd.providers.logins import named_login
from shadowd.runs.context import ModelSource
from shadowd.runs.model.prompt_text import estimate_tokens

_REPLY = TypeAdapter(Reply)
# The estimate allows for a little thinking and a short report.
_ASSUMED_OUTPUT_TOKENS = 300


@dataclass(slots=True)
class Estimate:
    """For each model, how many runs would be paid for, and the usage of their first requests."""

    runs: Counter[str] = field(default_factory=Counter)
    usage: dict[str, Usage] = field(default_factory=lambda: defaultdict(Usage))


class _Wrapped:
    def __init__(self, model: Model) -> None:
        self._model = model
        self.name = model.name
        self.context_window = model.context_window

    def thinking_level(self, wanted: Sequence[Thinking | None]) -> Thinking | None:
        return self._model.thinking_level(wanted)


class _Metered(_Wrapped):
    """Sends nothing: it adds the request to the estimate, and ends the run in silence."""

    def __init__(self, model: Model, config: Config, estimate: Estimate) -> None:
        super().__init__(model)
        self._config = config
        self._estimate = estimate
        self._is_counted = False

    async def reply(self, request: ModelRequest, on_start: Callable[[], None]) -> Reply:
        on_start()
        texts = (repr(request.tools), *request.system, *request.blocks, request.task)
        tokens = Usage(sum(map(estimate_tokens, texts)), _ASSUMED_OUTPUT_TOKENS)
        usage = replace(tokens, cost_usd=prices.cost(self.name, tokens, self._config))
        self._estimate.runs[self.name] += not self._is_counted
        self._is_counted = True
        self._estimate.usage[self.name] += usage
        return Reply(text="NO_FINDINGS", usage=usage)


class _Unapproved(_Wrapped):
    async def reply(self, request: ModelRequest, on_start: Callable[[], None]) -> Reply:
        message = "The estimate did not foresee this request, so it was not sent. Add --yes."
        raise RunError(Reason.MODEL_UNAVAILABLE, message)


class ReplyCache:
    """Keeps each reply in a file that is named after a hash of the model and the request."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def find(self, model: str, request: ModelRequest) -> Reply | None:
        try:
            return _REPLY.validate_python(json.loads(self._path(model, request).read_bytes()))
        except (OSError, ValueError):
            return None

    def keep(self, model: str, request: ModelRequest, reply: Reply) -> None:
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            replace_file(
                self._path(model, request), json.dumps(asdict(reply)).encode(), private=True
            )
        except OSError as error:
            log().warning("reply_not_cached", folder=str(self.folder), cause=error.strerror)

    def _path(self, model: str, request: ModelRequest) -> Path:
        # The blocks are joined, because their boundaries depend on which other Shadows ran.
        shown = asdict(request) | {"blocks": "".join(request.blocks), "model": model}
        digest = hashlib.sha256(json.dumps(shown, sort_keys=True).encode()).hexdigest()
        return self.folder / f"{digest}.json"


class _Cached(_Wrapped):
    """Answers from the cache if it can. A cached reply keeps its usage, so costs stay realistic."""

    def __init__(self, model: Model, cache: ReplyCache) -> None:
        super().__init__(model)
        self._cache = cache

    async def reply(self, request: ModelRequest, on_start: Callable[[], None]) -> Reply:
        if reply := await trio.to_thread.run_sync(self._cache.find, self.name, request):
            on_start()
            return reply
        reply = await self._model.reply(request, on_start)
        if not isinstance(self._model, _Metered):
            with trio.CancelScope(shield=True):
                await trio.to_thread.run_sync(self._cache.keep, self.name, request, reply)
        return reply


def metered(config: Config, estimate: Estimate, cache: ReplyCache | None) -> ModelSource:
    return _source(lambda model: _Metered(model, config, estimate), cache)


def real(cache: ReplyCache | None, *, may_spend: bool) -> ModelSource:
    return _source(lambda model: model if may_spend else _Unapproved(model), cache)


def _source(wrap: Callable[[Model], Model], cache: ReplyCache | None) -> ModelSource:
    async def model_for(_run: Run, open_model: Callable[[], Awaitable[Model]]) -> Model:
        model = wrap(await open_model())
        return _Cached(model, cache) if cache else model

    return model_for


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
    """The `ModelSource` of `--show-request`. It keeps each first request and sends nothing."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self.requests: list[ShownRequest] = []

    async def __call__(self, run: Run, _open_model: Callable[[], Awaitable[Model]]) -> Model:
        window = await trio.to_thread.run_sync(context_window, run.model or "", self._config)
        return _Unsent(run, window, self.requests)


def context_window(name: str, config: Config) -> int:
    """Look up a model's context window without opening the model. This may block."""
    with suppress(RunError):  # A name that is wrong is reported when the model is opened.
        if login := named_login(name, config):
            return windows.login_window(login, config)
    return windows.context_window(name, config)


class _Unsent:
    def __init__(self, run: Run, window: int, requests: list[ShownRequest]) -> None:
        self.name = run.model or "the model"
        self.context_window = window
        self._run = run
        self._requests = requests

    def thinking_level(self, wanted: Sequence[Thinking | None]) -> Thinking | None:
        return next(filter(None, wanted), None)

    async def reply(self, request: ModelRequest, on_start: Callable[[], None]) -> Reply:
        on_start()
        # Only the first request is kept, since later ones depend on what the model would say.
        if not request.exchanges:
            run = self._run
            shown = ShownRequest(run.shadow.id, run.model, run.captured_through_seq, request)
            self._requests.append(shown)
        return Reply(text="NO_FINDINGS")
