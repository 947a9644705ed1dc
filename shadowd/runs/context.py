"""What a run is given to work with. `serve`, `replay` and `review` each choose these parts."""

import contextlib
import importlib
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from typing import TYPE_CHECKING, TypeAlias

import trio

from shadowd.definitions.catalog import Catalog
from shadowd.definitions.home import Home
from shadowd.domain.change_log import Change, Differ
from shadowd.domain.config import Config
from shadowd.domain.errors import Problem
from shadowd.domain.host import HostTraits, SessionLabel
from shadowd.domain.ports import HostLink, Model
from shadowd.domain.runs import Run
from shadowd.domain.shadow import ShadowKind
from shadowd.domain.types import JsonObject, frozen
from shadowd.masking.text import credential_headers, remember_secrets
from shadowd.providers.loading import load
from shadowd.providers.routes import key_variables
from shadowd.runs.jobs import Background
from shadowd.runs.spending import Spending
from shadowd.store.feedback import MarkedWrong
from shadowd.store.store import Store

if TYPE_CHECKING:
    from shadowd.project.rule_files import RuleSource
    from shadowd.runs.model_access import ModelAccess

ModelSource: TypeAlias = Callable[[Run, Callable[[], Awaitable[Model]]], Awaitable[Model]]
"""Chooses a run's model. It is given the run, and a function that opens the real model."""


class NoHost:
    """The `HostLink` of a command that runs without a host."""

    def notify(self, method: str, params: JsonObject, *, droppable: bool = False) -> None:
        pass

    async def request(self, method: str, params: JsonObject) -> object:
        raise ConnectionError("There is no host to ask.")


class RunServices:
    """The parts that all runs share. Use it inside `async with services.open()`."""

    def __init__(
        self,
        nursery: trio.Nursery,
        home: Home,
        host: HostLink,
        store: Store | None,
        warn: Callable[[Problem], None],
        *,
        kinds: Collection[ShadowKind] = tuple(ShadowKind),
        read_only_tools: bool = False,
        model_source: ModelSource | None = None,
    ) -> None:
        """`warn` gets the problems that belong to no one session. Only `kinds` are run."""
        self.background = Background(nursery)
        self.home = home
        self.host = host
        self.store = store
        self.kinds = kinds
        self.read_only_tools = read_only_tools
        self.model_source = model_source
        self.spending = Spending(store)
        self.marked_wrong = MarkedWrong(home.state_dir if store else None)
        self._nursery = nursery
        self._warn = warn
        self._models: ModelAccess | None = None

    async def models(self) -> "ModelAccess":
        """Imported in a thread on first use, because a daemon that runs only checks needs none."""
        if self._models is None:
            module = await load(lambda: importlib.import_module("shadowd.runs.model_access"))
            self._models = self._models or module.ModelAccess(self._warn)
        return self._models

    @contextlib.asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        """Leaving the block cancels the nursery's tasks and closes the providers' connections."""
        try:
            yield
        finally:
            self._nursery.cancel_scope.cancel()
            if self._models:
                with trio.CancelScope(shield=True):
                    await self._models.providers.aclose()


@frozen(kw_only=True)
class RunContext:
    """What one run needs from the session or the review that it belongs to."""

    services: RunServices
    session: SessionLabel
    catalog: Catalog
    """The definitions and config as they were when the run started."""
    traits: HostTraits
    warn: Callable[[Problem], None]
    is_over_budget: Callable[[], bool]
    differ: Differ | None
    """Turns the run's changes into diffs. It is None if no snapshot has been taken."""
    rule_source: "RuleSource | None" = None
    """Where to read rule files, if not from the work tree."""
    work_tree: str | None = None
    """If the run works on a copy of the files, the real work tree, to which its findings belong."""
    all_changes: Callable[[], Sequence[Change]] = tuple
    """The session's changes so far, including those made since the run started."""
    count_findings: Callable[[], Awaitable[None]] = trio.lowlevel.checkpoint
    """Tells the session to count its open findings again."""


def remember_keys(config: Config) -> None:
    """Have the providers' keys masked from now on, wherever they appear."""
    remember_secrets(os.environ[name] for name in key_variables(config) if name in os.environ)
    for provider in config.providers.values():
        remember_secrets(credential_headers(provider.headers))
