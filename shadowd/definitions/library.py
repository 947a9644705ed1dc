"""Loads the catalog for any folder, and reloads it when a definition or config file changes."""

import contextlib
import functools
import hashlib
import os
import re
from dataclasses import replace
from pathlib import Path

from shadowd.definitions.assembly import CatalogBuilder
from shadowd.definitions.catalog import Catalog
from shadowd.definitions.consent import CONSENT_FILE, Consent
from shadowd.definitions.home import Home
from shadowd.definitions.repository import LAYER_FOLDERS, ProjectFolders, find_project
from shadowd.definitions.settings import HOLDOUT_FILE, Settings, read_settings
from shadowd.definitions.source import CONFIG_FILE, Folder, FolderContents, Source, UnreadableError
from shadowd.domain.codes import Level
from shadowd.domain.errors import Problem, ProblemCode

# This equals the daemon's limit on sessions, so a project in use is never evicted.
_MAX_PROJECTS = 1024
_RULES_FOLDER = "rules"
_EMPTY_HOME = (
    "no Shadows yet; run `shadowd init` for the starters, or `shadowd add` to see the gallery"
)
_UNTRUSTED = "this folder is not trusted, so it does nothing; review it with `shadowd trust`"
_CHANGED = "this folder has changed since you trusted it"


def _needs_trust(message: str, layer: FolderContents) -> Problem:
    return Problem(Level.WARNING, message, layer.path, code=ProblemCode.NEEDS_TRUST)


class Library:
    def __init__(self, home: Home) -> None:
        self.home = home
        self._home_path = str(home.config_dir)
        self._home_folder = Folder(self._home_path, (CONFIG_FILE, HOLDOUT_FILE, CONSENT_FILE))
        self._layer_folder = functools.lru_cache(_MAX_PROJECTS)(Folder)
        self._catalogs: dict[
            ProjectFolders | None, tuple[FolderContents, list[FolderContents], Catalog]
        ] = {}
        self._good_settings: Settings | None = None
        self._good_consent = Consent()

    def ensure_config(self) -> None:
        """Create `config.json` with no keys, so that later changes of default still apply."""
        with contextlib.suppress(OSError):
            self.home.config_dir.mkdir(parents=True, exist_ok=True)
            # Only the owner may read the file, because provider headers in it can hold API keys.
            created = os.open(self.home.config_file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            try:
                with open(created, "wb") as file:
                    file.write(b"{}\n")
            except OSError:
                self.home.config_file.unlink()

    def catalog(self, cwd: Path | None) -> Catalog:
        """Return a folder's catalog. The same object is returned until a file changes. This method
        never raises."""
        project = None if cwd is None else self.project(cwd)
        home = self._home_for(project)
        paths = (*project.outer_layers, project.layer) if project and project.layer else ()
        layers = [self.layer_snapshot(path) for path in paths]
        known = self._catalogs.pop(project, None)
        catalog = (
            known[2]
            if known and known[:2] == (home, layers)
            else self._build(home, project, layers)
        )
        self._catalogs[project] = (home, layers, catalog)
        if len(self._catalogs) > _MAX_PROJECTS:
            del self._catalogs[next(iter(self._catalogs))]
        return catalog

    def catalog_with(self, layer: FolderContents, *, trust: bool = False) -> Catalog:
        """Return the catalog as if the project's `.shadowd/` folder held the files in `layer`.

        The files take effect if the person has trusted that content in this repository. `trust`
        makes them take effect for this call only. Otherwise they are just listed in
        `Catalog.inert`.
        """
        owner = next(
            (layer.path.removesuffix(name) for name in LAYER_FOLDERS if layer.path.endswith(name)),
            layer.path,
        )
        around = self.project(Path(owner))
        outer = [path for path in (*around.outer_layers, around.layer) if path]
        layers = [self.layer_snapshot(path) for path in outer if not path.startswith(owner)]
        project = replace(around, root=around.cwd)
        return self._build(self._home_for(project), project, [*layers, layer], trust=trust)

    def project(self, cwd: Path) -> ProjectFolders:
        return find_project(cwd, self._home_path)

    def home_snapshot(self) -> FolderContents:
        return self._home_folder.snapshot()

    def layer_snapshot(self, path: str) -> FolderContents:
        return self._layer_folder(path).snapshot()

    def personal_snapshot(self, project: ProjectFolders) -> FolderContents:
        """The person's own rules for a repository."""
        digest = hashlib.sha256(project.identity.encode(errors="surrogatepass")).hexdigest()[:12]
        name = "-".join(
            [*re.findall("[A-Za-z0-9]+", os.path.basename(project.identity)[:40]), digest]
        )
        return self.layer_snapshot(os.path.join(self._home_path, _RULES_FOLDER, name))

    def _home_for(self, project: ProjectFolders | None) -> FolderContents:
        home = self.home_snapshot()
        if project is None or home.failure or (own := self.personal_snapshot(project)).is_empty:
            return home
        # An unreadable folder is reported as an unreadable definition would be.
        sources = [Source(own.path, failure=own.failure)] if own.failure else own.definitions
        added = {f"{_RULES_FOLDER}/{source.name}.md": source for source in sources}
        return replace(home, files={**home.files, **added})

    def _build(
        self,
        home: FolderContents,
        project: ProjectFolders | None,
        layers: list[FolderContents],
        *,
        trust: bool = False,
    ) -> Catalog:
        """Build a catalog. `layers` are the `.shadowd/` folders, with the project's own last."""
        builder = CatalogBuilder(home, self._good_settings)
        self._good_settings = builder.good_settings
        consent = self._consent(home, builder)
        in_force, inert = None, []
        for layer in layers:
            is_own = layer is layers[-1]
            if is_own and trust:
                in_force = layer
            elif consent.has_changed(layer):
                self._keep_limits(layer, consent, builder)
            elif not consent.trusts(layer):
                if is_own:
                    builder.problems.append(_needs_trust(_UNTRUSTED, layer))
            elif is_own:
                in_force = layer
            else:
                builder.limit_by(layer)
        if layers and in_force is None:
            inert = layers[-1].definitions

        if project and (switched_off := consent.disabled_around(project.cwd)):
            builder.switch_off()
            message = "shadowd is off in this project; `shadowd enable --here` turns it on"
            builder.problems.append(
                Problem(Level.INFO, message, switched_off[0], code=ProblemCode.OFF_HERE)
            )
        if not any(each.definitions for each in (home, *layers[-1:])) and home.failure is None:
            builder.problems.append(Problem(Level.INFO, _EMPTY_HOME, home.path))
        root = Path(project.root) if project else None
        return replace(builder.finish(in_force), project_root=root, inert=tuple(inert))

    def _keep_limits(
        self, layer: FolderContents, consent: Consent, builder: CatalogBuilder
    ) -> None:
        """When a trusted `.shadowd/` folder has changed, keep applying its last trusted limits."""
        trusted = consent.last_trusted(layer.path, self.home)
        if trusted is None:
            message = f"{_CHANGED}, and its limits are not known; review it with `shadowd trust`"
            builder.block(_needs_trust(message, layer), limits_unknown=True)
            return
        message = f"{_CHANGED}, so only its earlier limits hold; review it with `shadowd trust`"
        builder.problems.append(_needs_trust(message, layer))
        builder.limit_by(trusted)
        settings = read_settings(layer.files.get(CONFIG_FILE), project=True)
        for problem in (*layer.problems, *settings.blockers):
            builder.block(problem)

    def _consent(self, home: FolderContents, builder: CatalogBuilder) -> Consent:
        try:
            if home.failure is None:
                self._good_consent = Consent.parse(home.files.get(CONSENT_FILE))
                return self._good_consent
        except UnreadableError as error:
            builder.block(error.problem, limits_unknown=True)
        # While projects.json is unreadable, disabled projects stay disabled and nothing is trusted.
        return Consent(disabled=self._good_consent.disabled)
