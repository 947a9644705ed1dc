"""Works out which Shadows will run in a folder, and what is in the way. It calls no model."""

import math
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from shadowd.definitions.catalog import firing_rate
from shadowd.definitions.home import Home
from shadowd.definitions.library import Library
from shadowd.domain.codes import Level, Reason
from shadowd.domain.errors import ProblemCode, ShadowdError
from shadowd.domain.shadow import Shadow
from shadowd.domain.text import shadowd_command
from shadowd.domain.types import frozen
from shadowd.domain.usage import Usage, dollars
from shadowd.health.commands import missing_program
from shadowd.health.installation import (
    Health,
    HealthNote,
    check_adapter,
    check_folders,
    has_adapter,
    starter_notes,
)
from shadowd.health.models import AGENTS_MODEL, ModelAvailability, model_access
from shadowd.hosts.install import Launch
from shadowd.hosts.registry import HOSTS
from shadowd.intake.shapes import well_formed
from shadowd.project.work_trees import repositories_below
from shadowd.providers.prices import cost, unpriced_warning
from shadowd.store import activity
from shadowd.store.database import reading
from shadowd.store.folder_findings import FolderFindings

_WITHOUT_SNAPSHOTS = "Shadows see only the agent's edit calls, and lost work cannot be restored."


@frozen(kw_only=True)
class ShadowStatus:
    """Whether one Shadow can run, and if not, why not."""

    id: str
    name: str = ""
    when: str
    """When it runs, in words."""
    model: str | None = None
    command: str | None = None
    will_run: bool = False
    """Whether its triggers will start it."""
    why_not: str | None = None
    """What stops it, apart from its own `enabled` switch and its triggers."""


@frozen(kw_only=True)
class StoredActivity:
    """What the store knows about today and this project. If it is unreadable, `error` says why."""

    today: Usage | None = None
    today_here: Usage | None = None
    last_session: activity.LastSession | None = None
    failures: Sequence[activity.FailedRun] = ()
    inbox: int = 0
    open_findings: int = 0
    is_paused: bool = False
    error: str | None = None


class Diagnosis:
    """The state of shadowd in the folder `cwd`, or outside any project if that is None."""

    def __init__(self, home: Home, cwd: Path | None) -> None:
        self._home, self._library = home, Library(home)
        self._catalog = self._library.catalog(cwd)
        self._project = self._library.project(cwd) if cwd else None
        self.config = self._catalog.config
        self.root = self._project.root if self._project else ""
        self.hosts = [name for name, host in HOSTS.items() if has_adapter(host)]
        self.activity = self._read_store()
        self._shadows_by_model: dict[str | None, list[Shadow]] = {}
        for shadow in self._catalog.shadows:
            if shadow.enabled and shadow.needs_model:
                self._shadows_by_model.setdefault(self.config.model_for(shadow), []).append(shadow)
        self._access = {name: self._access_by_host(name) for name in self._shadows_by_model}

    def shadows(self) -> list[ShadowStatus]:
        """Return the status of every Shadow, with those that will run first."""
        statuses = [self._status(shadow) for shadow in self._catalog.shadows]
        statuses += [
            ShadowStatus(
                id=row["id"],
                name=row["name"],
                when=row["firing_rate"],
                why_not="Run `shadowd trust`.",
            )
            for row in self._catalog.listing()
            if not row["trusted"]
        ]
        return sorted(statuses, key=lambda status: (not status.will_run, status.id))

    def notes(self) -> list[HealthNote]:
        """Run every check. Problems that stop all Shadows come first."""
        return [
            *self._check_switches(),
            *check_folders(self._home),
            *self._check_hosts(),
            *self._check_files(),
            *self._check_models(),
            *self._check_commands(),
            *self._check_budget(),
            *self._check_runs(),
            *self._check_snapshots(),
            *starter_notes(self._home),
        ]

    def obstacles(self) -> list[HealthNote]:
        """Return the notes that keep something from working, each with a fix."""
        fallback = f"Do as it says, and then run: {self._command('status')}"
        return [
            replace(
                each,
                message=f"{each.topic}: {each.message}" if each.topic in HOSTS else each.message,
                fix=each.fix or fallback,
            )
            for each in self.notes()
            if each.health is not Health.OK and not each.is_advice
        ]

    def _read_store(self) -> StoredActivity:
        project = well_formed(self.root)
        try:
            with reading(self._home.state_dir) as db:
                return StoredActivity(
                    today=activity.spent_today(db),
                    today_here=activity.spent_today(db, project),
                    last_session=activity.last_session(db, project),
                    failures=activity.failures(db, project),
                    inbox=activity.inbox_count(db, project),
                    open_findings=len(FolderFindings(db, self.root).listed()) if self.root else 0,
                    is_paused=activity.is_paused(db, self._home.state_dir, project),
                )
        except (ShadowdError, OSError) as error:
            return StoredActivity(error=str(error))

    def _access_by_host(self, name: str | None) -> dict[str | None, ModelAvailability]:
        """Say how each host reaches a model.

        If the host does not matter, the dict's one key is None.
        """
        if name and not (name.startswith("host/") and "host" not in self.config.providers):
            return {None: model_access(name, self.config)}
        found: dict[str | None, ModelAvailability] = {}
        for host in self.hosts:
            # If the host itself is broken, `check_adapter` reports that.
            with suppress(ShadowdError):
                found[host] = model_access(name, self.config, HOSTS[host])
        return found

    def _status(self, shadow: Shadow) -> ShadowStatus:
        when, model, why_not = firing_rate(shadow, self.config), None, None
        if shadow.needs_model:
            model = self.config.model_for(shadow) or AGENTS_MODEL
        if not self.config.enabled:
            why_not = "shadowd is turned off."
        elif model and shadow.enabled and (obstacle := self._model_obstacle(shadow)):
            when, why_not = f"not now ({obstacle[0]})", obstacle[1]
        elif missing := self._missing_program(shadow):
            when, why_not = "not now (its program is missing)", missing
        return ShadowStatus(
            id=shadow.id,
            name=shadow.name,
            when=when,
            model=model,
            command=shadow.command,
            will_run=shadow.enabled and not why_not and bool(shadow.triggers),
            why_not=why_not,
        )

    def _model_obstacle(self, shadow: Shadow) -> tuple[str, str] | None:
        """Say why the Shadow cannot use its model: once in a few words, and once in full."""
        obstacles = [each.obstacle for each in self._access[self.config.model_for(shadow)].values()]
        if blocked := self._catalog.models_blocked:
            return "the settings cannot be read", blocked
        if obstacles and all(obstacles):
            return "its model is out of reach", str(obstacles[0])
        for limit in self._check_budget():
            # An unreadable store matters only if there is a daily budget to keep.
            if limit.topic == "budget" or self.config.daily_budget_usd is not None:
                return "no budget is left", limit.message
        return None

    def _check_switches(self) -> Iterator[HealthNote]:
        catalog = self._catalog
        if not self.config.enabled:
            is_off_here = any(problem.code is ProblemCode.OFF_HERE for problem in catalog.problems)
            if is_off_here:
                fix = self._command("enable", "--here")
                yield HealthNote("off", "You turned shadowd off in this project.", fix)
            if not is_off_here or not self._library.catalog(None).config.enabled:
                fix = self._set_command("enabled", "true")
                yield HealthNote("off", "shadowd is turned off in the settings.", fix)
        if self.activity.is_paused:
            message = "The Shadows are paused in a session that is open here."
            yield HealthNote("paused", message, "In that session: /shadow resume")
        if enabled := sum(shadow.enabled for shadow in catalog.shadows):
            message = f"{enabled} of {len(catalog.shadows)} enabled"
            yield HealthNote("shadows", message, health=Health.OK)
        elif catalog.shadows:
            first = catalog.shadows[0].id
            fix = self._command("enable", first, *self._scope_option(first, "enabled"))
            yield HealthNote("shadows", "Every Shadow is disabled.", fix)
        elif not catalog.inert:
            yield HealthNote("shadows", "There is no Shadow to run.", self._command("init"))

    def _check_hosts(self) -> Iterator[HealthNote]:
        for name in self.hosts:
            yield from check_adapter(HOSTS[name], self._home)
        if not self.hosts:
            on_path = [name for name, host in HOSTS.items() if shutil.which(host.program)]
            message = f"shadowd is installed in no agent ({', '.join(HOSTS)})."
            yield HealthNote("hosts", message, self._command("install", [*on_path, *HOSTS][0]))

    def _check_files(self) -> Iterator[HealthNote]:
        for problem in self._catalog.problems:
            if problem.code is ProblemCode.NEEDS_TRUST:
                fix = self._command("trust")
            else:
                fix = f"Edit that file, and check it with: {self._command('validate')}"
            if problem.level is not Level.INFO:
                yield HealthNote("files", str(problem), fix, Health(problem.level.value))

    def _check_models(self) -> Iterator[HealthNote]:
        for name, shadows in self._shadows_by_model.items():
            first = shadows[0]
            if first.model_part.run_with_model:
                change = self._set_field_command(first.id, "run_with_model", "PROVIDER/ID")
            else:
                change = self._set_command("default_shadow_model", "PROVIDER/ID")
            users = ", ".join(shadow.id for shadow in shadows)
            yield from self._check_model(name, self._access[name], users, change)
        frugal, discovery = self.config.frugal_model, self.config.discovery.model
        for key, name in (("frugal_model", frugal), ("discovery.model", discovery)):
            if name:
                change = self._command("config", "set", key, "PROVIDER/ID")
                yield from self._check_model(name, self._access_by_host(name), key, change)

    def _check_model(
        self,
        name: str | None,
        by_host: dict[str | None, ModelAvailability],
        users: str,
        change: str,
    ) -> Iterator[HealthNote]:
        if not by_host:
            message = f"{name or AGENTS_MODEL}, for {users}. It depends on the host."
            yield HealthNote("models", message, health=Health.OK)
        for host, access in by_host.items():
            place = f" in {host}" if host else ""
            if access.obstacle:
                message = f"{users} cannot run{place}. {access.obstacle}"
                fix = f"Do that, or name another model: {change}"
                yield HealthNote("models", message, fix, Health.WARNING if host else Health.ERROR)
            else:
                message = f"{access.description}, for {users}{place}"
                yield HealthNote("models", message, health=Health.OK)
                if (priced := access.priced_as) and cost(priced, Usage(1, 1), self.config) is None:
                    unknown = f"The price of {priced} is unknown, so its cost is only estimated."
                    message = unpriced_warning(priced, self.config) or unknown
                    yield HealthNote("models", message, is_advice=True)
            if access.note:
                yield HealthNote("models", access.note, is_advice=True)

    def _missing_program(self, shadow: Shadow) -> str | None:
        name = shadow.enabled and shadow.command and missing_program(shadow.command, self.root)
        if not name:
            return None
        where = "is no program in this project" if "/" in name else "is not on the PATH"
        return f"The command of {shadow.id} cannot start: {name} {where}."

    def _check_commands(self) -> Iterator[HealthNote]:
        for shadow in self._catalog.shadows:
            if message := self._missing_program(shadow):
                change = self._set_field_command(shadow.id, "command", "COMMAND")
                yield HealthNote("commands", message, f"Install it, or run: {change}")

    def _check_budget(self) -> Iterator[HealthNote]:
        budget, today = self.config.daily_budget_usd, self.activity.today
        if self._shadows_by_model and self.config.hard_budget_tokens == 0:
            fix = self._set_command("hard_budget_tokens", "2000000")
            yield HealthNote("budget", "hard_budget_tokens is 0, so no model is asked.", fix)
        if today is None:
            message = str(self.activity.error)
            if budget is not None:
                message += " Until then, daily_budget_usd lets no model be asked."
            yield HealthNote("store", message)
        elif self._shadows_by_model and budget is not None and today.counted_usd >= budget:
            message = f"Today's budget of {dollars(budget)} is spent, so no model is asked."
            more = math.floor(today.counted_usd) + 2
            yield HealthNote("budget", message, self._set_command("daily_budget_usd", str(more)))

    def _check_runs(self) -> Iterator[HealthNote]:
        enabled = {shadow.id for shadow in self._catalog.shadows if shadow.enabled}
        for run in self.activity.failures:
            if run.shadow_id not in enabled:
                continue
            if run.reason == Reason.SHADOW_TIMEOUT:
                message = f"The last run of {run.shadow_id} here timed out."
                fix = self._set_field_command(run.shadow_id, "timeout_seconds", "SECONDS")
            else:
                message = f"The last run of {run.shadow_id} here failed. {run.error or ''}"
                fix = f"Once that is mended, see it run with: {self._command('watch', '--here')}"
            yield HealthNote("runs", message.strip(), fix)

    def _check_snapshots(self) -> Iterator[HealthNote]:
        if not self.config.snapshots:
            # Unreadable settings also turn snapshots off, and `_check_files` has reported those.
            if not self._catalog.models_blocked:
                fix = self._set_command("snapshots", "true")
                yield HealthNote("snapshots", f"Snapshots are off: {_WITHOUT_SNAPSHOTS}", fix)
        elif not shutil.which("git"):
            fix = f"Install git, or run: {self._set_command('snapshots', 'false')}"
            yield HealthNote("snapshots", f"git is not on PATH: {_WITHOUT_SNAPSHOTS}", fix)
        elif self._project and self._project.repository is None:
            if repositories_below(Path(self._project.root)):
                return
            message = f"This folder is in no git repository: {_WITHOUT_SNAPSHOTS}"
            yield HealthNote("snapshots", message, "git init")

    def _scope_option(self, shadow_id: str, field: str) -> list[str]:
        """Return `--project` if the project's file sets this field, or else defines the Shadow."""
        sources = self._catalog.origins[shadow_id].sources
        return ["--project"] if sources.get(field, sources.get("id")) == "project" else []

    def _set_field_command(self, shadow_id: str, field: str, value: str) -> str:
        scope = self._scope_option(shadow_id, field)
        return self._command("config", "set", *scope, "--shadow", shadow_id, field, value)

    def _set_command(self, key: str, value: str) -> str:
        """Return the command that changes a setting in the file that its value comes from."""
        if getattr(self._library.catalog(None).config, key) == getattr(self.config, key):
            return self._command("config", "set", key, value)
        change = self._command("config", "set", "--project", key, value)
        return f"{change} && {self._command('trust')}"

    def _command(self, *words: str) -> str:
        return shadowd_command(words, Launch.current(self._home).home)
