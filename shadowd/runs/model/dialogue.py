"""Sends a run's requests to its model, and keeps the conversation inside the context window."""

import hashlib
import sys
from dataclasses import replace

import trio

from shadowd.domain.codes import Reason, Stage
from shadowd.domain.config import Config, Overflow
from shadowd.domain.conversation import Exchange, ModelRequest, Reply, Response, Stop
from shadowd.domain.errors import RunError
from shadowd.domain.runs import Run
from shadowd.runs.model.briefing import Briefing, BriefingBuilder
from shadowd.runs.model.resources import Meter, RunResources

# The rest of the window is for the model's replies and its tools' outputs.
_BRIEFING_SHARE = 0.75


class Dialogue:
    briefing: Briefing
    """What the model was last shown, after any trimming."""

    def __init__(
        self,
        run: Run,
        config: Config,
        resources: RunResources,
        builder: BriefingBuilder,
        meter: Meter,
    ) -> None:
        self._builder = builder
        self._resources = resources
        self._meter = meter
        self._may_trim = config.on_overflow is Overflow.TRIM
        self._exchanges: tuple[Exchange, ...] = ()
        wanted = (
            run.shadow.model_part.thinking_level,
            config.default_thinking_level,
            run.setting.thinking_level,
        )
        self._thinking_level = resources.model.thinking_level(wanted)

    async def fit(self) -> None:
        """Build a briefing that fits the model's window. Call this before the first `ask`."""
        model = self._resources.model
        room = int(model.context_window * _BRIEFING_SHARE)
        await self._brief(room)
        if self.briefing.is_trimmed and not self._may_trim:
            await self._brief(sys.maxsize)
            raise RunError(
                Reason.CONTEXT_OVERFLOW,
                f"The trajectory takes about {self.briefing.tokens:,} tokens and {model.name} has "
                f"room for {room:,}. Set on_overflow to trim, or narrow the Shadow's capture.",
            )

    async def ask(self, *, with_tools: bool = True) -> Reply:
        try:
            reply = await self._send(with_tools)
        except RunError as error:
            if error.reason is not Reason.CONTEXT_OVERFLOW or not self._may_trim:
                raise
            self._may_trim = False
            await self._brief(self.briefing.tokens - self.briefing.work_tokens // 2)
            # Providers reject thinking blocks once the text before them changes, so drop them.
            self._exchanges = tuple((replace(r, native=()), to) for r, to in self._exchanges)
            reply = await self._send(with_tools)
        self._meter.update(
            usage=self._meter.progress.usage + reply.usage,
            thinking_level=self._resources.model.thinking_level([self._thinking_level]),
        )
        if log := self._resources.log:
            hide = self.briefing.holdout.hide
            uses = tuple(replace(use, arguments=hide(use.arguments)) for use in reply.tool_uses)
            log.replied(replace(reply, text=hide(reply.text), tool_uses=uses))
        if reply.stop is Stop.REFUSAL:
            name = self._resources.model.name
            raise RunError(Reason.PROVIDER_REFUSAL, f"{name} declined to review this trajectory.")
        return reply

    def answer(self, reply: Reply, response: Response) -> None:
        self._exchanges += ((reply, response),)
        if log := self._resources.log:
            log.responded(response)

    async def _brief(self, tokens: int) -> None:
        brief = self._builder.brief
        self.briefing = await trio.to_thread.run_sync(brief, tokens, abandon_on_cancel=True)

    async def _send(self, with_tools: bool) -> Reply:
        model = self._resources.model
        request = replace(
            self.briefing.request(),
            tools=self.briefing.tools if with_tools else (),
            exchanges=self._exchanges,
            thinking_level=self._thinking_level,
        )
        prefix_hash = _prefix_hash(model.name, request)
        if self._meter.progress.stage is Stage.PREPARE:
            self._meter.update(stage=Stage.START, thinking_level=self._thinking_level)
            if log := self._resources.log:
                log.requested(model.name, request)
        self._meter.update(prefix_hash=prefix_hash)
        key = hash((prefix_hash, request.blocks[0]))
        async with self._resources.prefixes.turn(key, self.briefing.tokens) as release_siblings:
            sent = trio.current_time()

            def on_start() -> None:
                release_siblings()
                if self._meter.progress.first_token_ms is None:
                    waited = (trio.current_time() - sent) * 1000
                    self._meter.update(stage=Stage.RUN, first_token_ms=waited)

            return await model.reply(request, on_start)


def _prefix_hash(model: str, request: ModelRequest) -> str:
    head = "\0".join((model, repr(request.tools), *request.system))
    return hashlib.sha256(head.encode(errors="replace")).hexdigest()[:16]
