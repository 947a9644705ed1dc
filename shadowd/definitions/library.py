"""The home and the project layers, kept current for every session of a daemon."""

import contextlib
import functools
import os
from dataclasses import replace
from pathlib import Path

from shadowd.definitions.catalog import Catalog
from shadowd.definitions.consent import CONSENT_FILE, Consent
from shadowd.definitions.document import errors
from shadowd.definitions.folder import CONFIG_FILE, Folder, Snapshot
from shadowd.definitions.holdout import HOLDOUT_FILE, read_holdout
from shadowd.definitions.home import Home
from shadowd.definitions.layers import Scope, resolve
from shadowd.definitions.project import ProjectFolders, find_project
from shadowd.definitions.settings import Settings, effective_config, read_settings
from shadowd.definitions.source import UnreadableError
from shadowd.domain.codes import Level
from shadowd.domain.config import ResultDisclosure
from shadowd.domain.errors import Problem

# As many as a daemon may have sessions, so that a busy one never evicts a project in use.
_MAX_PROJECTS = 1024
_EMPTY_HOME = (
    "no Shadows yet; run `shadowd init` for the starters, or `shadowd add` to see the gallery"
)


class Library:
    def __init__(self, home: Home) -> None:
        self.home = home
        self._home_path = str(home.config_dir)
        self._home_folder = Folder(self._home_path, (CONFIG_FILE, HOLDOUT_FILE, CONSENT_FILE))
        self._layer_folder = functools.lru_cache(_MAX_PROJECTS)(Folder)
        self._catalogs: dict[ProjectFolders | None, tuple[Snapshot, Snapshot | None, Catalog]] = {}
        self._good_settings: Settings | None = None
        self._good_consent = Consent()

    def ensure_config(self) -> None:
        """Create `config.json` with no keys, so that later changes of default still apply."""
        with contextlib.suppress(OSError):
            self.home.config_dir.mkdir(parents=True, exist_ok=True)
            # Private, because providers' headers go in this file.
            created = os.open(self.home.config_file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            try:
                with open(created, "wb") as file:
                    file.write(b"{}\n")
            except OSError:
                self.home.config_file.unlink()

    def catalog(self, cwd: Path | None) -> Catalog:
        """The same object for as long as no file changes. Never raises."""
        project = None if cwd is None else self.project(cwd)
        home = self.home_snapshot()
        layer = self.layer_snapshot(project.layer) if project and project.layer else None
        known = self._catalogs.pop(project, None)
        catalog = (
            known[2] if known and known[:2] == (home, layer) else self._build(home, project, layer)
        )
        self._catalogs[project] = (home, layer, catalog)
        if len(self._catalogs) > _MAX_PROJECTS:
            del self._catalogs[next(iter(self._catalogs))]
        return catalog

    def project(self, cwd: Path) -> ProjectFolders:
        return find_project(cwd, self._home_path)

    def home_snapshot(self) -> Snapshot:
        return self._home_folder.snapshot()

    def layer_snapshot(self, path: str) -> Snapshot:
        return self._layer_folder(path).snapshot()

    def _build(
        self, home: Snapshot, project: ProjectFolders | None, layer: Snapshot | None
    ) -> Catalog:
        problems = home.problems
        settings = dict(self._settings(home, problems).values)
        consent = self._consent(home, problems)
        holdout, holdout_problems = read_holdout(home.files.get(HOLDOUT_FILE))
        problems += holdout_problems

        layers = {Scope.USER: home.definitions}
        inert = []
        if layer is not None and consent.trusts(layer):
            overrides = read_settings(layer.files.get(CONFIG_FILE), project=True)
            settings |= overrides.values
            problems += [*layer.problems, *overrides.problems]
            layers[Scope.PROJECT] = layer.definitions
        elif layer is not None:
            inert = layer.definitions
            state = (
                "has changed since you trusted it"
                if layer.path in consent.trusted
                else "is not trusted"
            )
            message = (
                f"this project layer {state}, so it does nothing; review it with `shadowd trust`"
            )
            problems.append(Problem(Level.WARNING, message, layer.path))

        if project and (switched_off := consent.disabled_around(project.cwd)):
            settings["enabled",] = False
            message = "shadowd is off in this project; `shadowd enable --here` turns it on"
            problems.append(Problem(Level.INFO, message, switched_off[0]))
        if not any(layers.values()) and not inert and home.failure is None:
            problems.append(Problem(Level.INFO, _EMPTY_HOME, home.path))

        resolved = resolve(layers, settings, holdout)
        return Catalog(
            config=effective_config(settings),
            shadows=resolved.shadows,
            problems=(*problems, *resolved.problems),
            holdout=holdout,
            project_root=Path(project.root) if project else None,
            origins=resolved.origins,
            inert=tuple(inert),
            withholds_outputs=settings.get(("result_disclosure",)) is ResultDisclosure.SUMMARY,
        )

    def _settings(self, home: Snapshot, problems: list[Problem]) -> Settings:
        settings = read_settings(home.files.get(CONFIG_FILE))
        if home.failure is None and not errors(settings.problems):
            self._good_settings = settings
        meanwhile = (
            "the last good config stays in force"
            if self._good_settings
            else "defaults stand in for what cannot be read"
        )
        problems += [
            replace(problem, message=f"{problem.message} (until then, {meanwhile})")
            if problem.level is Level.ERROR
            else problem
            for problem in settings.problems
        ]
        return self._good_settings or settings

    def _consent(self, home: Snapshot, problems: list[Problem]) -> Consent:
        try:
            if home.failure is None:
                self._good_consent = Consent.parse(home.files.get(CONSENT_FILE))
                return self._good_consent
        except UnreadableError as error:
            problems.append(error.problem)
        # What was off stays off, and nothing is trusted on the strength of a memory.
        return Consent(disabled=self._good_consent.disabled)
