"""Opens the model for a run, and counts every request however that request ends.

A request is recorded at an estimate before it is sent, and settled when its usage is known.
So a request stays counted if it is cancelled or cut off, or if the daemon is killed.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial

from shadowd.domain.codes import Level, Reason, Thinking
from shadowd.domain.conversation import ModelRequest, Reply
from shadowd.domain.errors import Problem, RunError
from shadowd.domain.ports import Model
from shadowd.domain.usage import Usage
from shadowd.providers import prices
from shadowd.providers.failures import BilledError, Breaker
from shadowd.providers.host import HostModel
from shadowd.providers.logins import Login, LoginKind, login_for
from shadowd.providers.programs import ProgramModel
from shadowd.providers.sdk_model import Attempt, Providers, SdkModel
from shadowd.providers.windows import check_whole_prompt
from shadowd.runs.context import RunContext
from shadowd.runs.jobs import Job
from shadowd.runs.model.prompt_text import estimate_tokens
from shadowd.runs.model.resources import WarmPrefixes
from shadowd.runs.spending import RunSpending

ASSUMED_OUTPUT_TOKENS = 2000


class ModelAccess:
    """Holds the providers' clients, which all runs share."""

    def __init__(self, warn: Callable[[Problem], None]) -> None:
        self.providers = Providers(warn)
        self.prefixes = WarmPrefixes()
        self._warn = warn
        self._breakers: dict[Login, Breaker] = {}

    async def open(
        self,
        context: RunContext,
        run_id: str,
        name: str | None,
        *,
        inherited: bool,
        agent: str | None = None,
    ) -> Model:
        """Open a model for `CountedModel` to wrap. `agent` names the main agent's model."""
        if blocked := context.catalog.models_blocked:
            raise RunError(Reason.MODEL_UNAVAILABLE, blocked)
        config, traits = context.catalog.config, context.traits
        login = login_for(name, config, traits, inherited=inherited, agent=agent)
        if login is None:
            return await self.providers.model(name, config)
        if login.way is not LoginKind.HOST:
            breaker = self._breakers.setdefault(login, Breaker(login.name, self._warn))
            return await ProgramModel.open(login, config, breaker)
        await prices.ready(login.model or "", config)
        host, session_id = context.services.host, context.session.session_id
        takes_tools = not traits.structured_replies
        return HostModel(host, session_id, run_id, login.model or "", config, takes_tools)


class CountedModel:
    """Wraps one run's model, so that the job and the budgets learn of every request."""

    def __init__(
        self, model: Model, context: RunContext, job: Job, run_id: str, shadow_id: str
    ) -> None:
        self._model = model
        self._config = context.catalog.config
        self._spending = RunSpending(context.services.spending, context.session, run_id, shadow_id)
        self._on_usage = job.note_usage
        self._warn = context.warn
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
            reply = await self._model.reply(request, on_start, count)
        else:
            reply = await count(partial(self._ask_once, request, on_start))
        check_whole_prompt(self.name, self._config, request, reply.usage)
        return reply

    async def _ask_once(
        self, request: ModelRequest, on_start: Callable[[], None], attempt: Attempt
    ) -> Reply:
        """Ask a model that retries by itself. A request that fails before it begins is free."""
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

    async def _count(self, input_tokens: int, send: Callable[[Attempt], Awaitable[Reply]]) -> Reply:
        def unfinished(so_far: Usage) -> Usage:
            output = max(so_far.output or 0, ASSUMED_OUTPUT_TOKENS)
            known = replace(so_far, output=0)
            return self._estimate(
                replace(known if known.tokens else Usage(input_tokens), output=output)
            )

        def in_flight(so_far: Usage) -> None:
            self._spending.write(self._settled + unfinished(so_far), in_flight=True)
            self._on_usage(self._spending.usage)

        attempt = Attempt(in_flight)
        usage = Usage()
        try:
            in_flight(Usage())
            if self._config.daily_budget_usd is not None and unfinished(Usage()).estimated_usd:
                await self._spending.check_budget(self._config.daily_budget_usd)
            try:
                reply = await send(attempt)
            except BilledError as error:
                usage = self._completed(Reply(text="", usage=error.usage), input_tokens)
                raise
            except BaseException:
                usage = Usage() if attempt.was_refused else unfinished(attempt.usage)
                raise
            usage = self._completed(reply, input_tokens)
            return replace(reply, usage=usage)
        finally:
            self._settle(usage)

    def _completed(self, reply: Reply, input_tokens: int) -> Usage:
        usage = reply.usage
        if usage.tokens:
            usd = self._estimate(usage).estimated_usd if usage.cost_usd is None else 0.0
            return replace(usage, estimated_usd=usd)
        guess = self._estimate(
            Usage(input_tokens, max(_output_tokens(reply), ASSUMED_OUTPUT_TOKENS))
        )
        return usage + (replace(guess, estimated_usd=0) if usage.cost_usd else guess)

    def _estimate(self, usage: Usage) -> Usage:
        usd = prices.cautious_cost(self.name, usage, self._config)
        return Usage(estimated_tokens=usage.tokens, estimated_usd=usd, cost_usd=None if usd else 0)

    def _settle(self, usage: Usage) -> None:
        self._settled += usage
        self._spending.write(self._settled, in_flight=False)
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
