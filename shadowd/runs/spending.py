"""Tracks what has been spent on models today, across all daemons that share the store."""

from contextlib import suppress
from datetime import date
from math import inf

import trio

from shadowd.domain.codes import Reason
from shadowd.domain.errors import RunError, UnavailableError
from shadowd.domain.host import SessionLabel
from shadowd.domain.usage import Usage
from shadowd.store.costs import RunCost, midnight, spent_by_others
from shadowd.store.store import Store

_FRESH_SECONDS = 0.25
_FIRST_WAIT_SECONDS = 1.0
_WAIT_SECONDS = 0.05


class Spending:
    """This daemon's spending is counted in memory. That of others is read from the store."""

    def __init__(self, store: Store | None) -> None:
        self.store = store
        self._day = date.today()
        self._own = self._others = 0.0
        self._in_flight: dict[RunSpending, float] = {}
        self._read_at = -inf

    @property
    def today(self) -> float:
        return self.settled + sum(self._in_flight.values())

    @property
    def settled(self) -> float:
        """Today's total, without the estimates for this daemon's unanswered requests."""
        self._reset_on_new_day()
        return self._own + self._others

    @property
    def is_stale(self) -> bool:
        return self.store is not None and trio.current_time() > self._read_at + _FRESH_SECONDS

    def reserve(self, tab: "RunSpending", usd: float) -> None:
        self._in_flight[tab] = usd

    def settle(self, tab: "RunSpending", usd: float) -> None:
        self._reset_on_new_day()
        self._in_flight.pop(tab, None)
        self._own += usd

    async def refresh(self) -> None:
        """Read what other daemons have spent. If the store is slow, keep the previous figure."""
        patience = _FIRST_WAIT_SECONDS if self._read_at == -inf else _WAIT_SECONDS
        with trio.move_on_after(patience), suppress(UnavailableError):
            await self.read()
        self._read_at = trio.current_time()

    async def read(self) -> None:
        """Read what other daemons have spent.

        When this returns, every earlier cost is on disk. It raises `UnavailableError` if the store
        fails.
        """
        if (store := self.store) is None:
            return
        self._reset_on_new_day()
        day = self._day
        others = await store.query(lambda db: spent_by_others(db, store.daemon, midnight(day)))
        if store.failure:
            raise UnavailableError(store.failure)
        if day == self._day:
            self._others = others

    def _reset_on_new_day(self) -> None:
        if (day := date.today()) != self._day:
            self._day, self._own, self._others = day, 0, 0


class RunSpending:
    """Records one run's usage in today's spending and in the store."""

    def __init__(
        self, spending: Spending, session: SessionLabel, run_id: str, shadow_id: str
    ) -> None:
        self._spending = spending
        self._session = session
        self._ids = run_id, shadow_id
        self._settled_usd = 0.0
        self.usage = Usage()

    def write(self, usage: Usage, *, in_flight: bool) -> None:
        """`usage` is the run's total. If `in_flight`, it includes an estimate for one request."""
        self.usage = usage
        added = usage.counted_usd - self._settled_usd
        if in_flight:
            self._spending.reserve(self, added)
        else:
            self._spending.settle(self, added)
            self._settled_usd = usage.counted_usd
        if store := self._spending.store:
            store.note_cost(self._session, RunCost(*self._ids, usage))

    async def check_budget(self, budget: float) -> None:
        """Raise `RunError` unless the estimate is on disk and the budget allows the request.

        A run that has already spent money may go on, because the model loop gives it one last turn.
        """
        if self._spending.store is None:
            return
        try:
            await self._spending.read()
        except UnavailableError as error:
            raise RunError(
                Reason.MODEL_UNAVAILABLE,
                f"No model is asked, since daily_budget_usd needs the store. {error}",
            ) from None
        # The budget is checked again, because the run may have started on an outdated figure.
        if not self._settled_usd and self._spending.settled >= budget:
            message = "Today's daily_budget_usd is spent. Raise it, or wait for tomorrow."
            raise RunError(Reason.BUDGET_SPENT, message)
