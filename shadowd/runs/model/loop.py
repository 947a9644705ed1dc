"""The turn loop of a model Shadow, for one change or one part of a large change."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import trio

from shadowd.domain.codes import Outcome, Reason, Stage
from shadowd.domain.config import Config
from shadowd.domain.conversation import Reply, Response, Stop, ToolOutput, ToolUse
from shadowd.domain.errors import RunError
from shadowd.domain.findings import Finding, Settlement, worst_first
from shadowd.domain.reports import Correction
from shadowd.domain.runs import Run, RunResult, Unread
from shadowd.domain.shadow import Sight
from shadowd.domain.text import one_line
from shadowd.masking.text import mask
from shadowd.runs.model.briefing import Briefing, BriefingBuilder, RunLimits
from shadowd.runs.model.dialogue import Dialogue
from shadowd.runs.model.prompt_text import REPORT_TOOL, Holdout, say
from shadowd.runs.model.report import check_report
from shadowd.runs.model.resources import Meter, RunResources

UNKNOWN_TOOL = "unknown"
"""A call to a made-up tool is counted under this name, since metadata must hold no model text."""


class Dispatcher:
    """Executes the tool calls in a model's replies, and keeps the accepted parts of its reports."""

    def __init__(self, run: Run, resources: RunResources, meter: Meter, max_calls: int) -> None:
        self._run = run
        self._resources = resources
        self._meter = meter
        self._calls_left = max_calls
        self.findings: dict[str, Finding] = {}
        """The accepted findings, keyed by their text so that a repeated one is kept once."""
        self.settlements: dict[str, Settlement] = {}
        self.corrections: list[Correction] = []
        self.refusal: str | None = None
        """Why some or all of the latest report was refused."""
        self.time_limit = trio.CancelScope()
        self.has_reported = False
        self.lost_finding = False
        self.exceeded_call_limit = False

    async def carry_out(self, uses: Sequence[ToolUse], briefing: Briefing) -> Response:
        """Run the calls. Reports go last: they end the run, and may quote a file just written."""
        outputs, refusals = [], []
        for use in sorted(uses, key=lambda use: use.name == REPORT_TOOL.name):
            if use.name == REPORT_TOOL.name:
                output, refusal = await self._report(use, briefing)
                refusals.append(refusal)
            else:
                output = await self._call(use)
            shown = ToolOutput(briefing.holdout.hide(output.content), output.is_error)
            outputs.append((use.id, shown))
        if refusals:
            self.refusal = " ".join(filter(None, refusals)) or None
            self.has_reported = self.refusal is None
        is_spent = not (self._calls_left or self.has_reported)
        return Response(tuple(outputs), say("calls_spent") if is_spent else "")

    async def _call(self, use: ToolUse) -> ToolOutput:
        if not self._calls_left:
            self.exceeded_call_limit = True
            return ToolOutput(say("calls_spent"), is_error=True)
        self._calls_left -= 1
        toolbox = self._resources.toolbox
        known = any(spec.name == use.name for spec in toolbox.specs)
        self._meter.count_call(use.name if known else UNKNOWN_TOOL)
        return await toolbox.call(use)

    async def _report(self, use: ToolUse, briefing: Briefing) -> tuple[ToolOutput, str]:
        """Returns the answer to the call, and why any of it was refused."""
        self._meter.update(stage=Stage.VALIDATE)
        given = use.arguments, self._run, briefing, self._resources.workspace
        report = await trio.to_thread.run_sync(check_report, *given, abandon_on_cancel=True)
        self.findings |= {finding.content: finding for finding in report.findings}
        self.settlements |= {settlement.id: settlement for settlement in report.settlements}
        if self.findings:
            self.time_limit.deadline = self._resources.wrap_up_at
        self.corrections += report.corrections
        self.lost_finding |= report.lacks_finding
        if not report.problems:
            return ToolOutput(say("accepted")), ""
        self._meter.update(stage=Stage.RUN)
        problems = mask("\n".join(report.problems))
        wording = "partly_refused" if report.findings or report.settlements else "refused"
        return ToolOutput(say(wording, problems=problems), is_error=True), problems


_TURNS_TO_CORRECT = 3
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


async def review(
    run: Run, config: Config, resources: RunResources, meter: Meter, deadline: float = math.inf
) -> RunResult:
    limits = RunLimits.of(run.shadow, config)
    holdout = Holdout(resources.holdout)
    builder = BriefingBuilder(run, limits, resources.toolbox.specs, holdout, resources.extra)
    dialogue = Dialogue(run, config, resources, builder, meter)
    dispatcher = Dispatcher(run, resources, meter, limits.tool_calls)
    dispatcher.time_limit.deadline = deadline
    result = _failed(Reason.SHADOW_TIMEOUT, "It ran out of time. Raise its timeout_seconds.")
    try:
        with dispatcher.time_limit:
            await dialogue.fit()
            turns = (
                await _plan(dialogue, limits) if limits.allows_plan(run.shadow) else limits.turns
            )
            needs_verdict = Sight.CHANGES in run.shadow.model_part.sees
            ending = await _converse(
                dialogue, dispatcher, turns, resources.is_over_budget, needs_verdict=needs_verdict
            )
            result = _verdict(ending, dispatcher, meter, holdout)
            if cut := dialogue.briefing.diff.cut:
                result = replace(result, unread=Unread(paths=cut))
    except RunError as error:
        result = _failed(error.reason, str(error))
    result = replace(result, corrections=tuple(dispatcher.corrections))
    findings = tuple(sorted(dispatcher.findings.values(), key=worst_first))
    return replace(result, findings=findings, settlements=tuple(dispatcher.settlements.values()))


async def _plan(dialogue: Dialogue, limits: RunLimits) -> int:
    """Ask for a plan, and return the number of turns that are left."""
    plan, turns = await dialogue.ask(with_tools=False), limits.turns - 1
    response = _with_last_turn_warning(Response(text=say("planned")), turns)
    dialogue.answer(Reply(text=plan.text), response)
    return turns


def _verdict(
    ending: RunResult, dispatcher: Dispatcher, meter: Meter, holdout: Holdout
) -> RunResult:
    """Decide the run's result. The accepted findings count even if others were refused."""
    if dispatcher.refusal and dispatcher.lost_finding and not dispatcher.findings:
        meter.update(stage=Stage.VALIDATE)
        why = one_line(holdout.hide(dispatcher.refusal), _REFUSAL_CHARS)
        return _failed(Reason.INVALID_REPORT, f"Every report it made was refused. The last: {why}")
    if ending.outcome is Outcome.FAILED and ending.reason is not Reason.TURN_LIMIT:
        return ending
    if dispatcher.findings:
        return RunResult(Outcome.REPORT)
    return RunResult(Outcome.SILENT) if dispatcher.refusal else ending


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
        if dispatcher.has_reported:
            dialogue.answer(reply, response)
            return RunResult(Outcome.SILENT)
        if dispatcher.findings or (dispatcher.refusal and not dispatcher.lost_finding):
            turns = min(turns, _TURNS_TO_CORRECT)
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
