"""Proposes changes to definitions and config as a diff, and writes them once confirmed."""

import difflib
import os
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from shadowd.definitions import config_edit, definition_edit
from shadowd.definitions.assembly import CatalogBuilder
from shadowd.definitions.catalog import Catalog
from shadowd.definitions.consent import Consent
from shadowd.definitions.definition import ID, ID_RULE, our_field, read_definition
from shadowd.definitions.document import FieldProblem, errors
from shadowd.definitions.layers import Scope, by_id, resolve
from shadowd.definitions.library import Library
from shadowd.definitions.repository import LAYER_FOLDER
from shadowd.definitions.schema import refuse
from shadowd.definitions.settings import read_settings
from shadowd.definitions.source import (
    CONFIG_FILE,
    FolderContents,
    Source,
    is_definition,
    read_source,
    unwritable,
    write_source,
)
from shadowd.definitions.validation import resolve_draft
from shadowd.domain.errors import ConflictError, InvalidInputError, NotFoundError
from shadowd.domain.shadow import Shadow
from shadowd.domain.text import visible
from shadowd.domain.types import JsonObject, frozen

LIFETIME_SECONDS = 15 * 60
MAX_PENDING = 64


@frozen
class ProposedChange:
    id: str
    path: str
    diff: str
    """The diff starts with `notice`, because every host shows the diff to the person."""
    notice: str = ""


@frozen
class _Edit:
    """A change to one file. `before` is None for a new file, and `after` for a deleted one."""

    scope: Scope
    path: str
    before: Source | None
    after: Source | None
    owner: str | None = None
    """The project folder that the file must stay inside."""


@frozen
class _Place:
    scope: Scope
    folder: FolderContents
    owner: str | None = None

    def edit(self, before: Source | None, after: Source | None) -> _Edit:
        path = next(source.path for source in (before, after) if source)
        return _Edit(self.scope, path, before, after, self.owner)

    def blank(self, name: str, data: bytes) -> Source:
        return Source(os.path.join(self.folder.path, name), data)


class ChangeProposals:
    def __init__(self, library: Library, clock: Callable[[], float] = time.monotonic) -> None:
        self._library = library
        self._clock = clock
        self._pending: dict[str, tuple[float, _Edit]] = {}

    def create_shadow(
        self, *, id: str, fields: JsonObject, body: str | None, scope: str, cwd: Path | None
    ) -> ProposedChange:
        place = self._place(scope, cwd)
        if existing := _file_of(id, place):
            raise ConflictError(f"{id!r} already exists in {existing.path}; update it instead")
        return self._write_shadow(id, place, None, fields, (), body)

    def update_shadow(
        self,
        *,
        id: str,
        fields: JsonObject,
        body: str | None,
        unset: Sequence[str],
        scope: str,
        cwd: Path | None,
    ) -> ProposedChange:
        """Propose a change to a Shadow.

        If the scope is a project and the Shadow is defined in shadowd's home folder, the change
        goes into a project file that overrides only the given fields.
        """
        place = self._place_of(id, scope, cwd)
        existing = _file_of(id, place)
        if existing is None and id not in by_id(self._library.home_snapshot().definitions):
            raise self._not_found(id, place, cwd)
        return self._write_shadow(id, place, existing, fields, unset, body)

    def set_enabled(
        self, *, id: str, enabled: bool, scope: str, cwd: Path | None
    ) -> ProposedChange:
        fields = {"enabled": enabled}
        return self.update_shadow(id=id, fields=fields, body=None, unset=(), scope=scope, cwd=cwd)

    def delete_shadow(self, *, id: str, scope: str, cwd: Path | None) -> ProposedChange:
        place = self._place_of(id, scope, cwd)
        existing = _file_of(id, place)
        if existing is None:
            raise self._not_found(id, place, cwd)
        return self._propose(place.edit(existing, None), Source.text)

    def update_config(
        self, *, fields: JsonObject, unset: Sequence[str], scope: str, cwd: Path | None
    ) -> ProposedChange:
        place = self._place(scope, cwd)
        before = place.folder.files.get(CONFIG_FILE)
        start = before or place.blank(CONFIG_FILE, config_edit.BLANK)
        after = config_edit.updated_config(
            start, fields, unset, project=place.scope is Scope.PROJECT
        )
        return self._propose(place.edit(before, after), config_edit.shown_text)

    def catalog_after(self, change: ProposedChange) -> Catalog:
        """Return the catalog as it would be after a pending change, if the project were trusted."""
        _, edit = self._pending[change.id]
        folder, name = os.path.split(edit.path)
        if edit.scope is Scope.USER:
            home = self._library.home_snapshot().replacing(name, edit.after)
            return CatalogBuilder(home).finish(None)
        layer = self._library.layer_snapshot(folder).replacing(name, edit.after)
        return self._library.catalog_with(layer, trust=True)

    def confirm(self, change_id: str, approve: bool) -> bool:
        """Apply or reject a proposed change, and return whether it was applied."""
        deadline, edit = self._pending.pop(change_id, (0, None))
        if edit is None or self._clock() > deadline:
            raise NotFoundError("this change is unknown, spent or expired; propose it again")
        if not approve:
            return False
        _check_inside(edit)
        if read_source(edit.path) != edit.before:
            raise ConflictError(f"{edit.path} changed after the diff was made; propose it again")
        consent = self._consent_after(edit) if edit.scope is Scope.PROJECT else None
        _apply(edit)
        if consent is not None:
            consent.save(self._library.home)
        return True

    def _consent_after(self, edit: _Edit) -> Consent | None:
        """Return a trust record that covers the project's `.shadowd/` folder after this edit.

        Return None if the folder is not trusted now, so that one edit cannot approve other files.
        """
        folder, name = os.path.split(edit.path)
        layer, consent = self._library.layer_snapshot(folder), Consent.load(self._library.home)
        return (
            consent.trusting(layer.replacing(name, edit.after)) if consent.trusts(layer) else None
        )

    def _place_of(self, shadow_id: str, scope: str, cwd: Path | None) -> _Place:
        """Find the folder with a Shadow's file. For the scope "user", the person's own rules for
        this repository are searched too."""
        place = self._place(scope, cwd)
        if scope == Scope.USER and cwd and not _file_of(shadow_id, place):
            personal = self._place(Scope.PERSONAL, cwd)
            return personal if _file_of(shadow_id, personal) else place
        return place

    def _place(self, scope: str, cwd: Path | None) -> _Place:
        if scope == Scope.USER:
            place = _Place(Scope.USER, self._library.home_snapshot())
        elif scope == Scope.PERSONAL and cwd:
            place = _Place(Scope.USER, self._library.personal_snapshot(self._library.project(cwd)))
        elif scope != Scope.PROJECT:
            raise InvalidInputError('the scope is "user" or "project"', "scope")
        elif cwd is None or not os.path.isdir(cwd):
            raise InvalidInputError("the session's folder does not exist; set its `cwd`", "scope")
        else:
            project = self._library.project(cwd)
            path = project.layer or os.path.join(project.root, LAYER_FOLDER)
            if os.path.realpath(path) == os.path.realpath(self._library.home.config_dir):
                raise InvalidInputError(f'{path} is the home; use the scope "user"', "scope")
            place = _Place(Scope.PROJECT, self._library.layer_snapshot(path), project.layer_owner)
        if place.folder.failure:
            raise InvalidInputError(f"{place.folder.path}: {place.folder.failure}")
        return place

    def _write_shadow(
        self,
        shadow_id: str,
        place: _Place,
        before: Source | None,
        fields: JsonObject,
        unset: Sequence[str],
        body: str | None,
    ) -> ProposedChange:
        given = {name: value for name, value in fields.items() if value is not None}
        if given.pop("id", shadow_id) != shadow_id:
            raise InvalidInputError(
                "an id cannot be changed; create a Shadow with the new id", "id"
            )
        start = before or place.blank(f"{shadow_id}.md", definition_edit.BLANK)
        if not is_definition(start.name):
            raise InvalidInputError(
                f"{start.name} is not read as a Shadow; choose another id", "id"
            )
        if before is None and os.path.lexists(start.path):
            raise ConflictError(f"{start.path} holds a Shadow with another id; rename that file")
        after = definition_edit.updated_definition(start, given, unset, body)
        self._check(after, place, set(map(our_field, given)))
        return self._propose(place.edit(before, after), Source.text)

    def _check(self, after: Source, place: _Place, requested: set[str]) -> None:
        layers, project_config = {place.scope: [after]}, None
        if place.scope is Scope.PROJECT:
            home = by_id(self._library.home_snapshot().definitions)
            below = [definition.source for definition in home.get(read_definition(after).id, [])]
            layers = {Scope.USER: below, **layers}
            project_config = place.folder.files.get(CONFIG_FILE)
        problems = resolve_draft(self._library, layers, project_config).problems
        refuse(errors(problems))
        # A warning about a requested field also refuses the change. Some warnings appear only now:
        # a timeout's cap depends on the kind of Shadow, which is known once its files are merged.
        refuse(p for p in problems if isinstance(p, FieldProblem) and p.field in requested)

    def _not_found(self, shadow_id: str, place: _Place, cwd: Path | None) -> NotFoundError:
        known = [row["id"] for row in self._library.catalog(cwd).listing()]
        if shadow_id in known:
            other = Scope.PROJECT if place.scope is Scope.USER else Scope.USER
            advice = f'it is defined in the scope "{other}"'
        else:
            advice = f"there are: {', '.join(known[:30])}" if known else "there are none yet"
        return NotFoundError(f"no Shadow {shadow_id!r} in {place.folder.path}; {advice}")

    def _propose(self, edit: _Edit, show: Callable[[Source], str]) -> ProposedChange:
        _check_inside(edit)
        notice = self._notice(edit) if edit.after != edit.before else ""
        change = ProposedChange(
            f"c-{os.urandom(12).hex()}", edit.path, notice + _diff(edit, show), notice
        )
        self._pending[change.id] = (self._clock() + LIFETIME_SECONDS, edit)
        if len(self._pending) > MAX_PENDING:
            del self._pending[next(iter(self._pending))]
        return change

    def _notice(self, edit: _Edit) -> str:
        """Return the warning about the commands that the edit adds, changes or enables."""
        folder, name = os.path.split(edit.path)
        home, layer = self._library.home_snapshot(), FolderContents(folder)
        if edit.scope is Scope.USER:
            before, after = commands(home, layer), commands(home.replacing(name, edit.after), layer)
        else:
            layer = self._library.layer_snapshot(folder)
            before, after = commands(home, layer), commands(home, layer.replacing(name, edit.after))
        known = {shadow.id: shadow for shadow in before}
        return command_notice(
            shadow
            for shadow in after
            if (old := known.get(shadow.id)) != shadow
            and (shadow.enabled or old is None or old.command != shadow.command)
        )


def _file_of(shadow_id: str, place: _Place) -> Source | None:
    if not ID.fullmatch(shadow_id):
        raise InvalidInputError(ID_RULE, "id")
    definitions = by_id(place.folder.definitions).get(shadow_id, [])
    if len(definitions) > 1:
        paths = " and ".join(definition.source.path for definition in definitions)
        raise ConflictError(f"{paths} share the id {shadow_id!r}; change or remove one by hand")
    return definitions[0].source if definitions else None


def _check_inside(edit: _Edit) -> None:
    """Refuse links, which a cloned repository could use to read or write another file."""
    if edit.owner is None:
        return
    if os.path.islink(edit.path) or not Path(os.path.realpath(edit.path)).is_relative_to(
        edit.owner
    ):
        raise InvalidInputError(f"{edit.path} is behind a link; edit the real file by hand")


def _apply(edit: _Edit) -> None:
    if edit.after is None:
        try:
            os.unlink(edit.path)
        except OSError as error:
            raise unwritable(edit.path, error) from None
    elif edit.after != edit.before:
        is_home_config = edit.scope is Scope.USER and edit.after.name == CONFIG_FILE
        write_source(edit.after, private=is_home_config)


def _diff(edit: _Edit, show: Callable[[Source], str]) -> str:
    def side(source: Source | None) -> tuple[list[str], str]:
        if source is None:
            return [], "/dev/null"
        return show(source).removesuffix("\n").split("\n"), edit.path

    (old, old_name), (new, new_name) = side(edit.before), side(edit.after)
    lines = difflib.unified_diff(old, new, old_name, new_name, lineterm="")
    return "".join(f"{line}\n" for line in lines)


RISK = "runs code that the agent wrote, outside the host's sandbox"


def command_notice(shadows: Iterable[Shadow]) -> str:
    """Return the warning to show before command Shadows are enabled, or "" if there are none."""
    return "".join(
        f"`{shadow.id}` {RISK}, with this command:\n  $ {visible(shadow.command)}\n"
        for shadow in shadows
        if shadow.command is not None
    )


def commands(home: FolderContents, layer: FolderContents) -> list[Shadow]:
    """Return the command Shadows in both folders. All are disabled if shadowd is off."""
    configs = [read_settings(folder.files.get(CONFIG_FILE)) for folder in (home, layer)]
    is_on = all(config.values.get(("enabled",), True) for config in configs)
    resolved = resolve({Scope.USER: home.definitions, Scope.PROJECT: layer.definitions}, {}, ())
    return [
        replace(shadow, enabled=shadow.enabled and is_on)
        for shadow in resolved.shadows
        if shadow.command is not None
    ]
