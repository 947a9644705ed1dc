"""One piece of discovery's work with a model, which is timed, cancelled and paid for like a run."""

import secrets
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

from shadowd.core.view import SessionView
from shadowd.domain.codes import Decision
from shadowd.domain.errors import Problem
from shadowd.domain.notices import RunEnded
from shadowd.domain.runs import RunLabel
from shadowd.domain.types import frozen
from shadowd.runs.context import RunContext
from shadowd.runs.jobs import Job

if TYPE_CHECKING:
    from shadowd.discovery.advisor import Advisor
    from shadowd.runs.tools.tool import ToolScope

_Result = TypeVar("_Result")


@frozen(kw_only=True)
class DaemonLink:
    """What discovery needs from the daemon."""

    context: Callable[[], RunContext]
    spent: Callable[[], Awaitable[Decision | None]]
    """Returns the budget that rules out a request, if there is one."""
    scope: Callable[[], "ToolScope"]
    account: Callable[[RunEnded], None]
    """Charges the prompt's budget and writes the run to the store."""
    tell: Callable[[Problem], None]


class ModelTask(Job):
    """A job that chooses its model and its time limit when it is made."""

    def __init__(self, name: str, view: SessionView, link: DaemonLink) -> None:
        config, setting = view.config, view.setting
        seconds = config.discovery.timeout_seconds
        too_slow = f"it took over discovery.timeout_seconds ({seconds:g} s)"
        super().__init__(seconds=seconds, timeout_message=too_slow)
        named = view.frugal_model or config.discovery.model or config.default_shadow_model
        self._label = RunLabel(
            # The id does not come from the core, whose ids must be the same in a replay.
            id=f"d-{secrets.token_hex(8)}",
            shadow_id=f"discovery:{name}",
            name=f"Discovery ({name})",
            epoch=view.epoch,
            triggers=(),
            captured_through_seq=view.seq,
            model=named or setting.model,
        )
        self._inherits = named is None
        self._levels = (
            config.discovery.thinking_level,
            config.default_thinking_level,
            setting.thinking_level,
        )
        self._link = link

    @property
    def cost(self) -> str:
        model = self._label.model or "no model"
        return f"{model}, {self.elapsed_seconds:.1f} s, {self.progress.usage.text}"

    async def run(self, work: Callable[["Advisor"], Awaitable[_Result]]) -> _Result:
        """Do the work and record what it cost. Every failure is raised as a `RunError`."""
        return await self.attempt_and_account(
            lambda: self._with_advisor(work), self._label, self._link.account
        )

    async def _with_advisor(self, work: Callable[["Advisor"], Awaitable[_Result]]) -> _Result:
        context, label = self._link.context(), self._label
        models = await context.services.models()
        from shadowd.discovery.advisor import Advisor
        from shadowd.runs.model_access import CountedModel

        model = await models.open(context, label.id, label.model, inherited=self._inherits)
        model = CountedModel(model, context, self, label.id, label.shadow_id)
        return await work(Advisor(model, self._levels, self.note_progress))
