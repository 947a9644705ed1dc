"""Work that runs in the background, and the timing, cancelling and counting of one run."""

import math
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TypeVar

import trio

from shadowd.domain.codes import Outcome, Reason
from shadowd.domain.errors import RunError, log_bug
from shadowd.domain.notices import RunEnded
from shadowd.domain.runs import Progress, RunLabel, RunResult
from shadowd.domain.usage import Usage

_T = TypeVar("_T")
_NO_PROGRESS = Progress()


class Background:
    """Runs tasks and deferred calls. A bug in one of them is logged and stops no other."""

    def __init__(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery
        self._deferred: list[Callable[[], None]] = []

    def defer(self, call: Callable[[], None]) -> None:
        """Put brief work off until `run_deferred`, so that the host gets its reply first."""
        self._deferred.append(call)

    def run_deferred(self) -> None:
        while self._deferred:
            try:
                self._deferred.pop(0)()
            except Exception as error:
                log_bug(error)

    def spawn(self, work: Callable[[], Awaitable[None]]) -> None:
        async def guarded() -> None:
            try:
                await work()
            except Exception as error:
                log_bug(error)
            # The task may have started checks, and there is no reply for them to wait for.
            self.run_deferred()

        self._nursery.start_soon(guarded)


class Job:
    """One run's deadline, cancellation and totals. The totals are kept however the run ends."""

    def __init__(
        self,
        *,
        seconds: float = math.inf,
        timeout_message: str = "",
        on_progress: Callable[[Progress], object] = lambda _: None,
    ) -> None:
        self._started_at = trio.current_time()
        self._scope = trio.CancelScope(deadline=self._started_at + seconds)
        self._timeout_message = timeout_message
        self._on_progress = on_progress
        self.progress = _NO_PROGRESS
        self.cancelled_for: Reason | None = None

    @property
    def elapsed_seconds(self) -> float:
        return trio.current_time() - self._started_at

    def cancel(self, reason: Reason) -> None:
        self.cancelled_for = self.cancelled_for or reason
        self._scope.cancel()

    async def attempt(self, work: Callable[[], Awaitable[_T]]) -> _T:
        """Await the work. A failure, a timeout, a bug or a call of `cancel` raises `RunError`."""
        with self._scope:
            try:
                await trio.lowlevel.checkpoint_if_cancelled()
                value = await work()
            except Exception as error:
                raise as_run_error(error) from None
            if not self.cancelled_for:
                return value
        raise self.interruption

    async def attempt_and_account(
        self,
        work: Callable[[], Awaitable[_T]],
        label: RunLabel,
        account: Callable[[RunEnded], None],
    ) -> _T:
        """Like `attempt`, and then tells `account` what the work cost, however it ended."""
        result = None
        try:
            value = await self.attempt(work)
            result = RunResult(Outcome.SILENT)
        except RunError as error:
            result = self.result_of(error)
            raise
        finally:
            account(self.ended(label, result or self.result_of(self.interruption)))
        return value

    @property
    def interruption(self) -> RunError:
        """The error that explains why the work was stopped before it had finished."""
        if self.cancelled_for:
            return RunError(self.cancelled_for, "it was no longer wanted")
        if self._scope.cancel_called:
            return RunError(Reason.SHADOW_TIMEOUT, self._timeout_message)
        return RunError(Reason.DAEMON_SHUTDOWN, "the daemon stopped")

    def result_of(self, error: Exception) -> RunResult:
        """The result of a run that ended with this error."""
        error = as_run_error(error)
        if error.reason in (self.cancelled_for, Reason.DAEMON_SHUTDOWN):
            return RunResult(Outcome.ABORTED, reason=error.reason)
        outcome = Outcome.ABORTED if error.reason is Reason.SHADOW_TIMEOUT else Outcome.FAILED
        return RunResult(outcome, reason=error.reason, error=str(error))

    def ended(self, label: RunLabel, result: RunResult) -> RunEnded:
        """The notice for the store, for a run that no session's core keeps track of."""
        duration_ms = self.elapsed_seconds * 1000
        outcome, reason, error = result.outcome, result.reason, result.error
        return RunEnded(label, outcome, reason, error, duration_ms, self.progress)

    def note_usage(self, usage: Usage) -> None:
        self._update(replace(self.progress, usage=usage))

    def note_progress(self, progress: Progress) -> None:
        """Record the progress, but keep the usage that `note_usage` has recorded.

        Only that usage includes the requests that were never answered.
        """
        self._update(replace(progress, usage=self.progress.usage))

    def _update(self, progress: Progress) -> None:
        if progress != self.progress:
            self.progress = progress
            self._on_progress(progress)


def as_run_error(error: Exception) -> RunError:
    """Any other exception is a bug. It is logged, and its text is withheld as it may hold a key."""
    if isinstance(error, RunError):
        return error
    log_bug(error)
    message = f"shadowd has a bug ({type(error).__name__}). Its stderr has the details."
    return RunError(Reason.INTERNAL_ERROR, message)
