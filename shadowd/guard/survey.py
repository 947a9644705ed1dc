"""Finds out what a call would destroy. It blocks, so it runs in a thread."""

from collections.abc import Sequence
from pathlib import Path

from shadowd.definitions.home import Home
from shadowd.guard.calls import Call
from shadowd.guard.own_work import OwnWork
from shadowd.guard.stakes import Gravity, Stake
from shadowd.guard.table import rows_for
from shadowd.project.copies import Doomed


def stakes_of(call: Call, own: OwnWork, home: Home, root: str, deadline: float) -> list[Stake]:
    rows = (row for command in call.commands for row in rows_for(command))
    return [Stake(Gravity.FINAL, f"would {row.destroys}") for row in rows]


def doomed_in(stakes: Sequence[Stake]) -> Doomed:
    return Doomed(
        paths=[Path(path) for stake in stakes for path in stake.paths],
        refs=[(Path(top), name) for stake in stakes for top, name in stake.refs],
    )
