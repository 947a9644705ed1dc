"""The turn loop of a model Shadow. It has no timeout of its own: the core cancels a slow run."""

import re
from collections.abc import Callable, Sequence

import trio

from shadowd.domain.codes import Outcome, Reason, Stage
from shadowd.domain.config import Config
from shadowd.domain.conversation import Reply, Response, Stop, ToolOutput, ToolUse
from shadowd.domain.errors import InvalidInputError, RunError
from shadowd.domain.findings import Finding
from shadowd.domain.runs import Run, RunResult
from shadowd.domain.shadow import Shadow, Sight
from shadowd.domain.text import one_line
from shadowd.masking.text import mask
from shadowd.runs.model.briefing import Briefing, BriefingBuilder, RunLimits
from shadowd.runs.model.dialogue import Dialogue
from shadowd.runs.model.prompt_text import REPORT_TOOL, Holdout, say
from shadowd.runs.model.report import accept
from shadowd.runs.model.resources import Meter, RunResources

UNKNOWN_TOOL = "unknown"
"""A call to a made-up tool is counted under this name, since metadata must hold no model text."""


class Dispatcher:
    """Executes the tool calls in a model's replies, and keeps the report once one is accepted."""

    def __init__(
        self, shadow: Shadow, resources: RunResources, meter: Meter, max_calls: int
    ) -> None:
        self._shadow = shadow
        self._resources = resources
        self._meter = meter
        self._calls_left = max_calls
        self.finding: Finding | None = None
        self.refusal: str | None = None
        """Why the latest report was refused."""
        self.exceeded_call_limit = False

    async def carry_out(self, uses: Sequence[ToolUse], briefing: Briefing) -> Response:
        """Run the calls. A report goes last: it ends the run, and may quote a file just written."""
        outputs = []
        for use in sorted(uses, key=lambda use: use.name == REPORT_TOOL.name):
            is_report = use.name == REPORT_TOOL.name
            output = await (self._report(use, briefing) if is_report else self._call(use))
            shown = ToolOutput(briefing.holdout.hide(output.content), output.is_error)
            outputs.append((use.id, shown))
            if self.finding:
                return Response(tuple(outputs))
        return Response(tuple(outputs), "" if self._calls_left else say("calls_spent"))

    async def _call(self, use: ToolUse) -> ToolOutput:
        if not self._calls_left:
            self.exceeded_call_limit = True
            return ToolOutput(say("calls_spent"), is_error=True)
        self._calls_left -= 1
        toolbox = self._resources.toolbox
        known = any(spec.name == use.name for spec in toolbox.specs)
        self._meter.count_call(use.name if known else UNKNOWN_TOOL)
        return await toolbox.call(use)

    async def _report(self, use: ToolUse, briefing: Briefing) -> ToolOutput:
        self._meter.update(stage=Stage.VALIDATE)
        given = use.arguments, self._shadow, briefing, self._resources.workspace
        try:
            self.finding = await trio.to_thread.run_sync(accept, *given, abandon_on_cancel=True)
        except InvalidInputError as error:
            self.refusal = mask(str(error))
            self._meter.update(stage=Stage.RUN)
            return ToolOutput(say("refused", problems=self.refusal), is_error=True)
        return ToolOutput(say("accepted"))


_REFUSAL_CHARS = 300
_REMINDER_CHARS = 300
_ANSWERS = {"NO_FINDINGS": Outcome.SILENT, "NOT_RELEVANT": Outcome.NOT_RELEVANT}
_QUOTED_CHARS = 2000
# The verdict must be the reply's first or last sentence, so that "I cannot answer NO_FINDINGS" does
# not count.
_ANSWER = re.compile(
    r"\A\W*(NO_FINDINGS|NOT_RELEVANT)[*`\"' \r]*(?:[-.:\n(—。]|\Z)"
    r"|[.!:\n—。][*`\"' ]*(NO_FINDINGS|NOT_RELEVANT)\W*\Z"
)


async def review(run: Run, config: Config, resources: RunResources) -> RunResult:
    limits = RunLimits.of(run.shadow, config)
    meter = Meter(resources.on_progress)
    holdout = Holdout(resources.holdout)
    builder = BriefingBuilder(run, limits, resources.toolbox.specs, holdout, resources.extra)
    dialogue = Dialogue(run, config, resources, builder, meter)
    dispatcher = Dispatcher(run.shadow, resources, meter, limits.tool_calls)
    turns = limits.turns
    try:
        await dialogue.fit()
        if limits.allows_plan(run.shadow):
            plan = await dialogue.ask(with_tools=False)
            turns -= 1
            dialogue.answer(
                Reply(text=plan.text), _with_last_turn_warning(Response(text=say("planned")), turns)
            )
        result = await _converse(
            dialogue,
            dispatcher,
            turns,
            resources.is_over_budget,
            needs_verdict=Sight.CHANGES in run.shadow.model_part.sees,
        )
    except RunError as error:
        return _failed(error.reason, str(error))
    if dispatcher.refusal and result.outcome is not Outcome.REPORT:
        meter.update(stage=Stage.VALIDATE)
        why = one_line(holdout.hide(dispatcher.refusal), _REFUSAL_CHARS)
        return _failed(Reason.INVALID_REPORT, f"Every report it made was refused. The last: {why}")
    return result


async def _converse(
    dialogue: Dialogue,
    dispatcher: Dispatcher,
    turns: int,
    is_over_budget: Callable[[], bool],
    *,
    needs_verdict: bool,
) -> RunResult:
    reminded_of: list[str] = []
    while turns:
        reply = await dialogue.ask()
        turns -= 1
        if reply.tool_uses:
            response = await dispatcher.carry_out(reply.tool_uses, dialogue.briefing)
        elif answer := _ANSWER.search(reply.text):
            return RunResult(_ANSWERS[answer[1] or answer[2]])
        elif reply.stop is Stop.MAX_TOKENS:
            message = "The reply ran out of output tokens. Lower the Shadow's thinking_level."
            return _failed(Reason.PROVIDER_MAX_TOKENS, message)
        elif (needs_verdict or len(reply.text) > _REMINDER_CHARS) and turns and not reminded_of:
            response, reminded_of = Response(text=say("reminder")), [reply.text]
        elif needs_verdict:
            return _no_verdict([*reminded_of, reply.text], dialogue.briefing.holdout)
        else:
            is_brief = 0 < len(reply.text.strip()) <= _REMINDER_CHARS
            return RunResult(Outcome.SILENT, reason=None if is_brief else Reason.NO_VERDICT)
        if dispatcher.finding:
            dialogue.answer(reply, response)
            return RunResult(Outcome.REPORT, (dispatcher.finding,))
        if dispatcher.exceeded_call_limit or is_over_budget():
            turns = min(turns, 1)
        dialogue.answer(reply, _with_last_turn_warning(response, turns))
    limit = "max_tool_calls" if dispatcher.exceeded_call_limit else "max_turns"
    limit = "budget" if is_over_budget() else limit
    return _failed(Reason.TURN_LIMIT, f"It was still calling tools when it reached its {limit}.")


def _no_verdict(replies: list[str], holdout: Holdout) -> RunResult:
    """Fail a run that gave no verdict. Quote its replies, since they may describe a real fault."""
    texts = (one_line(mask(holdout.hide(text)), _QUOTED_CHARS) for text in dict.fromkeys(replies))
    said = " and then ".join(f'"{text}"' for text in texts if text) or "nothing"
    message = f"Its model neither reported nor answered NO_FINDINGS. It said {said}"
    return _failed(Reason.NO_VERDICT, message)


def _with_last_turn_warning(response: Response, turns_left: int) -> Response:
    if turns_left != 1:
        return response
    return Response(response.outputs, f"{response.text} {say('last_turn')}".strip())


def _failed(reason: Reason, message: str) -> RunResult:
    return RunResult(Outcome.FAILED, reason=reason, error=message)
