"""Carries out the calls in a model's reply: its tools, within their budget, and its report."""

from collections.abc import Sequence

import trio

from shadowd.domain.codes import Stage
from shadowd.domain.conversation import Response, ToolOutput, ToolUse
from shadowd.domain.errors import InvalidInputError
from shadowd.domain.reports import Finding
from shadowd.domain.shadow import Shadow
from shadowd.masking.text import mask
from shadowd.runs.model.briefing import Briefing
from shadowd.runs.model.meter import Meter
from shadowd.runs.model.report import accept
from shadowd.runs.model.resources import RunResources
from shadowd.runs.model.wording import REPORT_TOOL, say

UNKNOWN_TOOL = "unknown"
"""What made-up names are counted as: they are a model's text, which metadata never holds."""


class Dispatcher:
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
        self.overdrawn = False
        """Whether the model has called a tool with no calls left."""

    async def carry_out(self, uses: Sequence[ToolUse], briefing: Briefing) -> Response:
        """A report goes last, since it ends the run and may quote what the other calls wrote."""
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
            self.overdrawn = True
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
