"""Lets `shadowd rules` ask a model to write a rule's pattern, without a host."""

import secrets
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

import trio

from shadowd.daemon.daemon import open_store
from shadowd.definitions.catalog import Catalog
from shadowd.definitions.library import Library
from shadowd.domain.errors import Problem, RunError
from shadowd.domain.host import HostTraits, SessionLabel
from shadowd.intake.shapes import well_formed
from shadowd.rules.patterns import PatternWriter
from shadowd.runs.context import NoHost, RunContext, RunServices, remember_keys

_T = TypeVar("_T")


async def with_pattern_writer(
    library: Library,
    catalog: Catalog,
    model: str,
    warn: Callable[[Problem], None],
    work: Callable[[PatternWriter], Awaitable[_T]],
) -> _T:
    """Run work that asks a model for a pattern. Its cost counts against the daily budget."""
    remember_keys(catalog.config)
    project = well_formed(str(catalog.project_root))
    label = SessionLabel(
        id=secrets.token_hex(6), session_id="rules", client="rules", project=project
    )
    outcome: _T | RunError
    async with (
        open_store(library.home.state_dir, library, warn) as store,
        trio.open_nursery() as nursery,
    ):
        services = RunServices(nursery, library.home, NoHost(), store, warn)
        context = RunContext(
            services=services,
            session=label,
            catalog=catalog,
            traits=HostTraits(),
            warn=warn,
            is_over_budget=lambda: False,
            differ=None,
        )
        async with services.open():
            try:
                outcome = await work(
                    PatternWriter(context, model, None, partial(store.note, label))
                )
            except RunError as error:
                # The error is raised later, since the nursery would wrap it in an exception group.
                outcome = error
    if isinstance(outcome, RunError):
        raise outcome
    return outcome
