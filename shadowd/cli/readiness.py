"""What will run in a folder, and what stands in the way. It calls no model."""

import math
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path

from shadowd.definitions.firing import firing_rate
from shadowd.definitions.home import Home
from shadowd.definitions.library import Library
from shadowd.domain.codes import Level, Reason
from shadowd.domain.errors import ProblemCode, ShadowdError
from shadowd.domain.shadow import Shadow
from shadowd.domain.text import shadowd_command
from shadowd.domain.types import frozen
from shadowd.domain.usage import Usage, dollars
from shadowd.hosts.diagnosis import Health, diagnose
from shadowd.hosts.install import HOSTS, Launch
from shadowd.hosts.models import Reach, reach
from shadowd.store import activity
from shadowd.store.costs import midnight
from shadowd.store.database import reading

_WITHOUT_SNAPSHOTS = "Shadows see only the agent's edit calls, and lost work cannot be restored."


@frozen
class Obstacle:
    topic: str
    message: str
    fix: str


@frozen(kw_only=True)
class Prospect:
    id: str
    when: str
    model: str | None
    """None for a Shadow that needs none."""
    command: str | None
    will_run: bool


@frozen(kw_only=True)
class Activity:
    """From the store. The costs are None if it cannot be read."""

    today: Usage | None = None
    today_here: Usage | None = None
    last_session: activity.LastSession | None = None
    failures: Sequence[activity.FailedRun] = ()
    inbox: int = 0
    is_paused: bool = False
    obstacles: tuple[Obstacle, ...] = ()


class Readiness:
    def __init__(self, home: Home, cwd: Path) -> None:
        library = Library(home)
        self._home = home
        self._catalog = library.catalog(cwd)
        self._findings = diagnose(home, cwd)
        self.config = self._catalog.config
        self.project = library.project(cwd)
        self.hosts = [host for host in HOSTS if any(f.topic == host for f in self._findings)]
        self.activity = self._read_store()
        self._users: dict[str | None, list[Shadow]] = {}
        for shadow in self._catalog.shadows:
            if shadow.enabled and shadow.needs_model:
                self._users.setdefault(self.config.model_for(shadow), []).append(shadow)
        self._ways = {name: self._ways_to(name) for name in self._users}

    def prospects(self) -> list[Prospect]:
        known = [self._prospect(shadow) for shadow in self._catalog.shadows]
        untrusted = [
            Prospect(
                id=row["id"], when=row["firing_rate"], model=None, command=None, will_run=False
            )
            for row in self._catalog.listing()
            if not row["trusted"]
        ]
        return sorted([*known, *untrusted], key=lambda each: (not each.will_run, each.id))

    def obstacles(self) -> list[Obstacle]:
        """Those that stop everything come first."""
        return [
            *self._switches(),
            *self._installation(),
            *self._files(),
            *self._models(),
            *self._budget(),
            *self.activity.obstacles,
            *self._failures(),
            *self._snapshots(),
        ]

    def _read_store(self) -> Activity:
        since, root = midnight(date.today()), self.project.root
        try:
            with reading(self._home.state_dir) as db:
                return Activity(
                    today=activity.spent_since(db, since),
                    today_here=activity.spent_since(db, since, root),
                    last_session=activity.last_session(db, root),
                    failures=activity.failures(db, root),
                    inbox=activity.inbox_count(db, root),
                    is_paused=activity.is_paused(db, self._home.state_dir, root),
                )
        except (ShadowdError, OSError) as error:
            held = " Until then, daily_budget_usd lets no model be asked." * self._has_budget
            fix = f"Do as it says, and then run: {self._command('status')}"
            return Activity(obstacles=(Obstacle("store", f"{error}{held}", fix),))

    @property
    def _has_budget(self) -> bool:
        return self.config.daily_budget_usd is not None

    @property
    def _is_out_of_money(self) -> bool:
        budget, today = self.config.daily_budget_usd, self.activity.today
        return budget is not None and (today is None or today.counted_usd >= budget)

    def _ways_to(self, name: str | None) -> dict[str | None, Reach]:
        """By host, where the way depends on it. Empty where only a session can tell."""
        if name and not (name.startswith("host/") and "host" not in self.config.providers):
            return {None: reach(name, self.config)}
        ways: dict[str | None, Reach] = {}
        for host in self.hosts:
            # Whatever keeps a host from being asked is among the findings.
            with suppress(ShadowdError):
                ways[host] = reach(name, self.config, host)
        return ways

    def _prospect(self, shadow: Shadow) -> Prospect:
        when, model, stop = firing_rate(shadow, self.config), None, None
        is_on = self.config.enabled and shadow.enabled
        if shadow.needs_model:
            name = self.config.model_for(shadow)
            model, ways = name or "your agent's own model", self._ways.get(name)
            if self._catalog.models_blocked:
                stop = "the settings cannot be read"
            elif ways and all(way.obstacle for way in ways.values()):
                stop = "its model is out of reach"
            elif self._is_out_of_money or self.config.hard_budget_tokens == 0:
                stop = "no budget is left"
        return Prospect(
            id=shadow.id,
            when=f"not now ({stop})" if is_on and stop else when,
            model=model,
            command=shadow.command,
            will_run=is_on and not stop and bool(shadow.triggers),
        )

    def _switches(self) -> Iterator[Obstacle]:
        catalog = self._catalog
        if not self.config.enabled:
            library = Library(self._home)
            is_off_here = any(problem.code is ProblemCode.OFF_HERE for problem in catalog.problems)
            if is_off_here:
                fix = self._command("enable", "--here")
                yield Obstacle("off", "You turned shadowd off in this project.", fix)
            if not is_off_here or not library.catalog(None).config.enabled:
                fix = self._setting("enabled", "true")
                yield Obstacle("off", "shadowd is turned off in the settings.", fix)
        if self.activity.is_paused:
            message = "The Shadows are paused in a session that is open here."
            yield Obstacle("paused", message, "In that session: /shadow resume")
        if not catalog.shadows and not catalog.inert:
            yield Obstacle("shadows", "There is no Shadow to run.", self._command("init"))
        elif catalog.shadows and not any(shadow.enabled for shadow in catalog.shadows):
            first = catalog.shadows[0].id
            fix = self._command("enable", first, *self._scope_of(first, "enabled"))
            yield Obstacle("shadows", "Every Shadow is disabled.", fix)

    def _installation(self) -> Iterator[Obstacle]:
        for finding in self._findings:
            if finding.health is Health.OK:
                continue
            if finding.topic == "hosts":
                found = [host for host in HOSTS if shutil.which(host.removesuffix("-code"))]
                fix = self._command("install", next(iter(found or HOSTS)))
                message = f"shadowd is installed in no agent ({', '.join(HOSTS)})."
                yield Obstacle("hosts", message, fix)
            elif finding.topic in ("home", "snapshots", *HOSTS):
                lead = f"{finding.topic}: " if finding.topic in HOSTS else ""
                fix = finding.fix or f"Do as it says, and then run: {self._command('doctor')}"
                yield Obstacle(finding.topic, lead + finding.message, fix)

    def _files(self) -> Iterator[Obstacle]:
        for problem in self._catalog.problems:
            if problem.level is Level.INFO:
                continue
            if problem.code is ProblemCode.NEEDS_TRUST:
                fix = self._command("trust")
            else:
                fix = f"Edit that file, and check it with: {self._command('validate')}"
            yield Obstacle("files", str(problem), fix)

    def _models(self) -> Iterator[Obstacle]:
        for name, shadows in self._users.items():
            ids, first = ", ".join(shadow.id for shadow in shadows), shadows[0]
            if first.model_part.run_with_model:
                scope = self._scope_of(first.id, "run_with_model")
                words = ("config", "set", *scope, "--shadow", first.id, "run_with_model")
                other = self._command(*words, "PROVIDER/ID")
            else:
                other = self._setting("default_shadow_model", "PROVIDER/ID")
            for host, way in self._ways[name].items():
                if way.obstacle:
                    message = f"{ids} cannot run{f' in {host}' if host else ''}. {way.obstacle}"
                    yield Obstacle("models", message, f"Do that, or name another model: {other}")

    def _budget(self) -> Iterator[Obstacle]:
        if not self._users:
            return
        budget, today = self.config.daily_budget_usd, self.activity.today
        if budget is not None and today is not None and self._is_out_of_money:
            message = f"Today's budget of {dollars(budget)} is spent, so no model is asked."
            more = math.floor(max(budget, today.counted_usd)) + 2
            yield Obstacle("budget", message, self._setting("daily_budget_usd", str(more)))
        if self.config.hard_budget_tokens == 0:
            fix = self._setting("hard_budget_tokens", "2000000")
            yield Obstacle("budget", "hard_budget_tokens is 0, so no model is asked.", fix)

    def _failures(self) -> Iterator[Obstacle]:
        enabled = {shadow.id for shadow in self._catalog.shadows if shadow.enabled}
        for run in self.activity.failures:
            if run.shadow_id not in enabled:
                continue
            if run.reason == Reason.SHADOW_TIMEOUT:
                scope = self._scope_of(run.shadow_id, "id")
                words = ("config", "set", *scope, "--shadow", run.shadow_id, "timeout_seconds")
                message = f"The last run of {run.shadow_id} here timed out."
                yield Obstacle("runs", message, self._command(*words, "SECONDS"))
            else:
                message = f"The last run of {run.shadow_id} here failed. {run.error or ''}"
                fix = f"Once that is mended, see it run with: {self._command('watch', '--here')}"
                yield Obstacle("runs", message.strip(), fix)

    def _snapshots(self) -> Iterator[Obstacle]:
        if not self.config.snapshots:
            # Settings that cannot be read count as the most cautious ones, and are told of above.
            if not self._catalog.models_blocked:
                fix = self._setting("snapshots", "true")
                yield Obstacle("snapshots", f"Snapshots are off: {_WITHOUT_SNAPSHOTS}", fix)
        elif self.project.repository is None:
            message = f"This folder is in no git repository: {_WITHOUT_SNAPSHOTS}"
            yield Obstacle("snapshots", message, "git init")

    def _scope_of(self, shadow_id: str, name: str) -> tuple[str, ...]:
        is_projects = self._catalog.origins[shadow_id].sources.get(name) == "project"
        return ("--project",) * is_projects

    def _setting(self, key: str, value: str) -> str:
        """The command that changes it where the value in force is written."""
        at_home = Library(self._home).catalog(None).config
        if getattr(at_home, key) == getattr(self.config, key):
            return self._command("config", "set", key, value)
        change = self._command("config", "set", "--project", key, value)
        return f"{change} && {self._command('trust')}"

    def _command(self, *words: str) -> str:
        return shadowd_command(words, Launch.current(self._home).home)
