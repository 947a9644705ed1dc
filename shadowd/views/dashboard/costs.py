"""Cost and value: the figures, and the scale of their chart."""

import math
from datetime import date

from starlette.requests import Request
from starlette.responses import Response

from shadowd.store.worth import Worth, breakdown
from shadowd.views.dashboard.site import number, site_of

_PERIODS = (7, 30, 90)
_MAX_GRID_LINES = 5


async def page(request: Request) -> Response:
    site, days = site_of(request), number(request, "days", 30, 366)
    project, projects = await site.project(request)
    found = await site.read(lambda db: breakdown(db, date.today(), days, project))
    catalog = site.catalog(project)
    budget = catalog.config.daily_budget_usd
    return await site.page(
        "cost.html",
        found=found,
        days=days,
        periods=_PERIODS,
        project=project,
        projects=projects,
        budget=budget,
        grid=_grid(max(budget or 0, *(day.usd for day in found.days.values()))),
        names={shadow.id: shadow.name for shadow in catalog.shadows},
        by_project=_dearest_first(found.projects),
        by_shadow=_dearest_first(found.shadows),
    )


def _grid(highest: float) -> list[float]:
    """Round amounts from zero to past `highest`."""
    least_step = max(highest * 1.05 / _MAX_GRID_LINES, 0.01)
    power = 10.0 ** math.floor(math.log10(least_step))
    step = next(power * times for times in (1, 2, 5, 10) if power * times >= least_step)
    return [step * line for line in range(max(math.ceil(highest * 1.05 / step), 1) + 1)]


def _dearest_first(parts: dict[str, Worth]) -> list[tuple[str, Worth]]:
    return sorted(parts.items(), key=lambda part: (-part[1].usd, -part[1].reports, part[0]))
