"""Rests a provider that keeps failing, for longer each time, and says so once."""

from collections.abc import Callable

import trio

from shadowd.domain.codes import Level, Reason
from shadowd.domain.errors import Problem, RunError

FAILURES_BEFORE_REST = 3
FIRST_REST_SECONDS = 30.0
LONGEST_REST_SECONDS = 600.0


class Breaker:
    def __init__(self, provider: str, on_problem: Callable[[Problem], None]) -> None:
        self._provider = provider
        self._on_problem = on_problem
        self._failures = 0
        self._rest = 0.0
        self._until = float("-inf")
        self._message = ""

    def check(self) -> None:
        """Raises `RunError` while the provider rests."""
        if trio.current_time() < self._until:
            raise RunError(Reason.PROVIDER_ERROR, self._message)

    def succeeded(self) -> None:
        self._failures, self._rest, self._until = 0, 0.0, float("-inf")

    def failed(self, error: RunError, retry_after: float) -> None:
        self._failures += 1
        now = trio.current_time()
        if self._failures < FAILURES_BEFORE_REST or now < self._until:
            return
        if not self._rest:
            self._message = (
                f"The provider '{self._provider}' keeps failing, so it is rested and will be "
                f"tried again later. {error}"
            )
            self._on_problem(Problem(Level.WARNING, self._message))
        self._rest = min(max(FIRST_REST_SECONDS, 2 * self._rest, retry_after), LONGEST_REST_SECONDS)
        self._until = now + self._rest
