"""Counts every request that a run sends, whatever its model and however the request ends.

A request is written down at an estimate before it is sent, and settled when its usage is known.
So one that is cancelled, cut or orphaned by a killed daemon stays counted.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial

from shadowd.domain.codes import Level, Thinking
from shadowd.domain.config import Config
from shadowd.domain.conversation import ModelRequest, Reply
from shadowd.domain.errors import Problem, RunError
from shadowd.domain.ports import Model
from shadowd.domain.usage import Usage
from shadowd.providers import prices
from shadowd.providers.failures import BilledError
from shadowd.providers.sdk_model import Attempt, SdkModel
from shadowd.runs.model.prompt_text import estimate_tokens
from shadowd.runs.spending import RunSpending

ASSUMED_OUTPUT_TOKENS = 2000


class CountedModel:
    """One run's model. `on_usage` hears the run's whole usage each time that it changes."""

    def __init__(
        self,
        model: Model,
        config: Config,
        tab: RunSpending,
        *,
        on_usage: Callable[[Usage], None],
        warn: Callable[[Problem], None],
    ) -> None:
        self._model = model
        self._config = config
        self._tab = tab
        self._on_usage = on_usage
        self._warn = warn
        self._settled = Usage()

    @property
    def name(self) -> str:
        return self._model.name

    @property
    def context_window(self) -> int:
        return self._model.context_window

    def thinking_level(self, wanted: Sequence[Thinking | None]) -> Thinking | None:
        return self._model.thinking_level(wanted)

    async def reply(self, request: ModelRequest, on_start: Callable[[], None]) -> Reply:
        await prices.ready(self.name, self._config)
        count = partial(self._count, _input_tokens(request))
        if isinstance(self._model, SdkModel):
            return await self._model.reply(request, on_start, count)
        return await count(partial(self._ask_once, request, on_start))

    async def _ask_once(
        self, request: ModelRequest, on_start: Callable[[], None], attempt: Attempt
    ) -> Reply:
        """Of a model that does its own retrying, all that is known is whether it began."""
        begun = False

        def begin() -> None:
            nonlocal begun
            begun = True
            on_start()

        try:
            return await self._model.reply(request, begin)
        except RunError:
            attempt.was_refused = not begun
            raise

    async def _count(self, given: int, send: Callable[[Attempt], Awaitable[Reply]]) -> Reply:
        def unfinished(heard: Usage) -> Usage:
            output = max(heard.output or 0, ASSUMED_OUTPUT_TOKENS)
            known = replace(heard, output=0)
            return self._estimate(replace(known if known.tokens else Usage(given), output=output))

        def in_flight(heard: Usage) -> None:
            self._tab.write(self._settled + unfinished(heard), in_flight=True)
            self._on_usage(self._tab.usage)

        attempt = Attempt(in_flight)
        usage = Usage()
        try:
            in_flight(Usage())
            if self._config.daily_budget_usd is not None and unfinished(Usage()).estimated_usd:
                await self._tab.secure(self._config.daily_budget_usd)
            try:
                reply = await send(attempt)
            except BilledError as error:
                usage = self._completed(Reply(text="", usage=error.usage), given)
                raise
            except BaseException:
                usage = Usage() if attempt.was_refused else unfinished(attempt.usage)
                raise
            usage = self._completed(reply, given)
            return replace(reply, usage=usage)
        finally:
            self._settle(usage)

    def _completed(self, reply: Reply, given: int) -> Usage:
        usage = reply.usage
        if usage.tokens:
            unknown = usage.cost_usd is None
            return replace(usage, estimated_usd=self._estimate(usage).estimated_usd * unknown)
        guess = self._estimate(Usage(given, max(_output_tokens(reply), ASSUMED_OUTPUT_TOKENS)))
        return usage + (replace(guess, estimated_usd=0) if usage.cost_usd else guess)

    def _estimate(self, usage: Usage) -> Usage:
        usd = prices.cautious_cost(self.name, usage, self._config)
        return Usage(estimated_tokens=usage.tokens, estimated_usd=usd, cost_usd=None if usd else 0)

    def _settle(self, usage: Usage) -> None:
        self._settled += usage
        self._tab.write(self._settled, in_flight=False)
        self._on_usage(self._settled)
        if usage.estimated_usd and (warning := prices.unpriced_warning(self.name, self._config)):
            self._warn(Problem(Level.WARNING, warning))


def _input_tokens(request: ModelRequest) -> int:
    texts = [repr(request.tools), *request.system, *request.blocks, request.task]
    for _, response in request.exchanges:
        texts += [response.text, *(output.content for _, output in response.outputs)]
    said = sum(_output_tokens(reply) for reply, _ in request.exchanges)
    return said + sum(map(estimate_tokens, texts))


def _output_tokens(reply: Reply) -> int:
    texts = (reply.text, *(use.arguments for use in reply.tool_uses))
    return reply.usage.output or sum(map(estimate_tokens, texts))
