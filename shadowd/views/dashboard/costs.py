"""The cost page: totals by day, project and Shadow."""

import math
import sqlite3
from datetime import date, timedelta
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from shadowd.store.costs import Period
from shadowd.store.totals import Totals, TotalsQuery, together
from shadowd.views.dashboard.site import chosen_project, number, site_of

_PERIODS = (7, 30, 90)
_MAX_GRID_LINES = 5


async def page(request: Request) -> Response:
    site, days = site_of(request), number(request, "days", 30, 366)
    projects = await site.projects()
    project = chosen_project(request, projects)
    dates = [date.today() - timedelta(back) for back in reversed(range(days))]

    def read(db: sqlite3.Connection) -> dict[str, Any]:
        query = TotalsQuery(db, Period.last_days(days), project)
        shadows, by_project, by_day = query.breakdown(dates)
        return {
            "total": together(shadows.values()),
            "by_shadow": _most_expensive_first(shadows),
            "by_project": _most_expensive_first(by_project),
            "by_day": by_day,
            # All projects share the daily budget, so today's figure covers them all.
            "today": TotalsQuery(db, Period.last_days(1)).spending(),
        }

    found = await site.read(read)
    catalog = site.catalog(project)
    budget = catalog.config.daily_budget_usd
    return await site.page(
        "cost.html",
        **found,
        days=days,
        periods=_PERIODS,
        project=project,
        projects=projects,
        budget=budget,
        grid=_grid(max(budget or 0, *(day.usage.counted_usd for day in found["by_day"].values()))),
        names={shadow.id: shadow.name for shadow in catalog.shadows},
    )


def _grid(highest: float) -> list[float]:
    """Choose round dollar amounts for the chart's grid lines, from zero to above `highest`."""
    least_step = max(highest * 1.05 / _MAX_GRID_LINES, 0.01)
    power = 10.0 ** math.floor(math.log10(least_step))
    step = next(power * times for times in (1, 2, 5, 10) if power * times >= least_step)
    return [step * line for line in range(max(math.ceil(highest * 1.05 / step), 1) + 1)]


def _most_expensive_first(groups: dict[str, Totals]) -> list[tuple[str, Totals]]:
    return sorted(
        groups.items(), key=lambda g: (-g[1].usage.counted_usd, -g[1].reports.total(), g[0])
    )
