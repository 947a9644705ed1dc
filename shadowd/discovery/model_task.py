"""One piece of discovery's work with a model: timed, cancellable, and paid for like a run."""

import secrets
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

import trio

from shadowd.core.view import SessionView
from shadowd.domain.codes import Decision, Outcome, Reason
from shadowd.domain.errors import Problem, RunError, log_bug
from shadowd.domain.notices import RunEnded
from shadowd.domain.ports import Model
from shadowd.domain.runs import Progress, RunLabel
from shadowd.domain.types import frozen
from shadowd.domain.usage import Usage

if TYPE_CHECKING:
    from shadowd.discovery.advisor import Advisor
    from shadowd.runs.tools.tool import ToolScope

_Result = TypeVar("_Result")


@frozen(kw_only=True)
class DaemonLink:
    """What discovery needs from the daemon."""

    spent: Callable[[], Awaitable[Decision | None]]
    """The budget that rules out a request, if one does."""
    model: Callable[[RunLabel, bool, Callable[[Usage], None]], Awaitable[Model]]
    """Given whether the model is the main agent's, and who hears its usage. Raises `RunError`."""
    scope: Callable[[], "ToolScope"]
    account: Callable[[RunEnded], None]
    """Charges the prompt's budget and writes to the store."""
    tell: Callable[[Problem], None]


class ModelTask:
    """Keeps the config and the model that it was made with."""

    def __init__(self, name: str, view: SessionView, link: DaemonLink) -> None:
        config, setting = view.config, view.setting
        named = view.frugal_model or config.discovery.model or config.default_shadow_model
        self._label = RunLabel(
            # The session's own ids must depend on its events alone, for a recording to replay.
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
        self._seconds = config.discovery.timeout_seconds
        self._link = link
        self._scope = trio.CancelScope()
        self._began = trio.current_time()
        self._progress = Progress()
        self.voided_by: Reason | None = None

    def void(self, reason: Reason) -> None:
        self.voided_by = self.voided_by or reason
        self._scope.cancel()

    @property
    def cost(self) -> str:
        model = self._label.model or "no model"
        return f"{model}, {trio.current_time() - self._began:.1f} s, {self._progress.usage.text}"

    async def run(self, work: Callable[["Advisor"], Awaitable[_Result]]) -> _Result:
        """Raises nothing but `RunError`."""
        failure: RunError | None = RunError(Reason.DAEMON_SHUTDOWN, "the daemon stopped")
        try:
            result = await self._within_limits(work)
            failure = None
        except RunError as error:
            failure = error
            raise
        finally:
            self._account(failure)
        return result

    async def _within_limits(self, work: Callable[["Advisor"], Awaitable[_Result]]) -> _Result:
        from shadowd.discovery.advisor import Advisor

        self._scope.deadline = self._began + self._seconds
        with self._scope:
            try:
                await trio.lowlevel.checkpoint()
                model = await self._link.model(self._label, self._inherits, self._count)
                result = await work(Advisor(model, self._levels, self._note))
            except RunError:
                raise
            except Exception as error:
                log_bug(error)
                raise RunError(Reason.INTERNAL_ERROR, type(error).__name__) from None
            if not self.voided_by:
                return result
        if self.voided_by:
            raise RunError(self.voided_by, "it was no longer wanted")
        message = f"it took over discovery.timeout_seconds ({self._seconds:g} s)"
        raise RunError(Reason.SHADOW_TIMEOUT, message)

    def _note(self, progress: Progress) -> None:
        self._progress = replace(progress, usage=self._progress.usage)

    def _count(self, usage: Usage) -> None:
        self._progress = replace(self._progress, usage=usage)

    def _account(self, failure: RunError | None) -> None:
        reason = failure.reason if failure else None
        stopped = reason in (self.voided_by, Reason.SHADOW_TIMEOUT, Reason.DAEMON_SHUTDOWN)
        outcome = Outcome.SILENT if not failure else Outcome.ABORTED if stopped else Outcome.FAILED
        error = str(failure) if outcome is Outcome.FAILED else None
        elapsed_ms = (trio.current_time() - self._began) * 1000
        self._link.account(
            RunEnded(self._label, outcome, reason, error, elapsed_ms, self._progress)
        )
