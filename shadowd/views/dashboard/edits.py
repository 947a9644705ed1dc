"""Changing Shadows and settings from the dashboard.

A change is first tried on a copy of the files, and refused if it would have no effect. Otherwise it
is shown as a diff, and written once the person confirms it.
"""

from collections.abc import Callable, Collection

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from shadowd.definitions import gallery
from shadowd.definitions.catalog import Catalog, firing_rate
from shadowd.definitions.changes import ProposedChange
from shadowd.definitions.document import FieldProblem
from shadowd.definitions.layers import Scope
from shadowd.domain.errors import ConflictError, InvalidInputError, NotFoundError
from shadowd.domain.text import plain
from shadowd.rules import book
from shadowd.views.dashboard import forms
from shadowd.views.dashboard.forms import FormEdit
from shadowd.views.dashboard.site import Site, done, form_of, site_of
from shadowd.views.dashboard.targets import NEW_SHADOW, Target, find_shadow, target_of

_INHERITED = (
    "This value is inherited, so emptying it here would change nothing. Give another value, or "
    "empty it for all projects."
)
_NO_EFFECT = "This would change nothing: the value that is in force would stay as it is."


async def add(request: Request) -> Response:
    name, target = request.path_params["shadow"], await _writable(request)
    fields, body = gallery.gallery_entry(name)
    changes = site_of(request).changes
    change = changes.create_shadow(id=name, fields=fields, body=body, **target.place)
    sends = gallery.STARTER_SENDS if name == gallery.STARTER_REVIEW else ""
    return _ask(request, change, f"Add {name}?", "Add", about=sends)


async def switch(request: Request) -> Response:
    site, name = site_of(request), request.path_params["shadow"]
    target, on = await _writable(request), "on" in await form_of(request)
    inherited = target.project and find_shadow(site.catalog(None), name)
    is_as_inherited = inherited and inherited.enabled == on
    wanted = FormEdit(unset=["enabled"]) if is_as_inherited else FormEdit({"enabled": on})
    change = _update(site, target, name, wanted)
    after = find_shadow(site.changes.catalog_after(change), name)
    if after and after.enabled != on:
        raise ConflictError(f"A .shadowd folder above this project keeps {name} switched off.")
    verb = "Switch on" if on else "Switch off"
    about = _overridden(site, target, name, ["enabled"])
    return _ask(request, change, f"{verb} {name}?", verb, about=about)


async def delete(request: Request) -> Response:
    name, target = request.path_params["shadow"], await target_of(request)
    if target.shared_from:
        raise ConflictError(str(target.why_read_only))
    change = site_of(request).changes.delete_shadow(id=name, **target.place)
    return _ask(request, change, f"Delete this file of {name}?", "Delete", leaves=True)


async def remove_rule(request: Request) -> Response:
    name, target = request.path_params["rule"], await target_of(request)
    rule = next((rule for rule in target.catalog.rules if rule.shadow.id == name), None)
    if rule is None:
        raise NotFoundError("That rule has already been removed.")
    scope = book.scope_of(rule, target.library, target.cwd) if target.cwd else Scope.USER
    change = site_of(request).changes.delete_shadow(id=name, scope=scope, cwd=target.cwd)
    return _ask(request, change, "Remove this rule?", "Remove")


async def edit(request: Request) -> Response:
    site, form, target = site_of(request), await form_of(request), await target_of(request)
    shadow = target.shadow(request.path_params.get("shadow"))
    name, is_new = shadow.id or form.get("id", "").strip(), shadow is NEW_SHADOW
    inherited = find_shadow(site.catalog(None), shadow.id) if target.project else None
    wanted = forms.read_edit(shadow, form, inherited)

    def propose() -> ProposedChange:
        if not is_new:
            return _update(site, target, name, wanted)
        fields = dict(wanted.given)
        body = fields.pop("body", None)
        try:
            if find_shadow(target.catalog, name):
                raise ConflictError(f"there is already a Shadow with the id {name}; choose another")
            return site.changes.create_shadow(id=name, body=body, fields=fields, **target.place)
        except ConflictError as error:
            raise InvalidInputError(str(error), "id") from None

    def record_in(catalog: Catalog) -> object:
        return find_shadow(catalog, name)

    if not (is_new or wanted.names):
        return done("Nothing has changed.")
    change = _tried(site, target, wanted, propose, None if is_new else record_in)
    if change is None:
        return _errors(wanted)
    about, after = _overridden(site, target, name, wanted.names), site.changes.catalog_after(change)
    if is_new and (made := find_shadow(after, name)):
        about = f"It will run: {firing_rate(made, after.config)}."
    return _ask(request, change, f"Save {name}?", "Save", about=about, leaves=is_new)


async def configure(request: Request) -> Response:
    site, form, target = site_of(request), await form_of(request), await target_of(request)
    inherited = site.catalog(None).config if target.project else None
    wanted = forms.read_edit(target.catalog.config, form, inherited)

    def propose() -> ProposedChange:
        return site.changes.update_config(fields=wanted.given, unset=wanted.unset, **target.place)

    if not wanted.names:
        return done("Nothing has changed.")
    change = _tried(site, target, wanted, propose, lambda catalog: catalog.config)
    return _ask(request, change, "Save these settings?", "Save") if change else _errors(wanted)


async def confirm(request: Request) -> Response:
    site, form = site_of(request), await form_of(request)
    try:
        site.changes.confirm(request.path_params["change"], approve=True)
    except ConflictError:
        raise ConflictError(
            "The file changed after this diff was made, so nothing was written. "
            "Try again to see a new diff."
        ) from None
    project = request.query_params.get("project")
    back = site.url("/shadows", project=project) if "leaves" in form else None
    return done("Saved. Sessions pick it up at their next turn.", saved=True, go=back)


async def _writable(request: Request) -> Target:
    target = await target_of(request)
    if target.why_read_only:
        raise ConflictError(target.why_read_only)
    return target


def _update(site: Site, target: Target, name: str, wanted: FormEdit) -> ProposedChange:
    """Propose an edit of a Shadow. If it unsets all of a project's overrides, delete that file."""
    origin = target.catalog.origins.get(name)
    sources = origin.sources if origin and target.project else {}
    overlaid = {field for field, scope in sources.items() if scope == Scope.PROJECT}
    if overlaid and not wanted.given and overlaid.issubset(wanted.unset):
        return site.changes.delete_shadow(id=name, **target.place)
    fields = dict(wanted.given)
    body = fields.pop("body", None)
    return site.changes.update_shadow(
        id=name, body=body, fields=fields, unset=wanted.unset, **target.place
    )


def _overridden(site: Site, target: Target, name: str, fields: Collection[str]) -> str:
    """Name the projects that override a change for all projects, and so will not get it."""
    projects = [
        project
        for project in (() if target.project else target.projects)
        if (origin := site.catalog(project).origins.get(name))
        and any(origin.sources.get(field) == Scope.PROJECT for field in fields)
    ]
    if not projects:
        return ""
    return f"These projects set their own value, which stays in force: {', '.join(projects)}."


def _tried(
    site: Site,
    target: Target,
    wanted: FormEdit,
    propose: Callable[[], ProposedChange],
    record_in: Callable[[Catalog], object] | None,
) -> ProposedChange | None:
    """Propose an edit and try it out. Returns None if it fails, and `wanted.errors` says why."""
    if why := target.why_read_only:
        wanted.errors = dict.fromkeys(wanted.names or ["id"], why)
        return None
    change = _validated(wanted, propose)
    if change is None or wanted.errors:
        return None
    after = site.changes.catalog_after(change)
    if record_in and (record := record_in(after)):
        for name in forms.same_fields(record_in(target.catalog), record) & set(wanted.names):
            is_inherited = target.project and name in wanted.unset
            wanted.errors[name] = _INHERITED if is_inherited else _NO_EFFECT
    for problem in after.problems:
        name = problem.field if isinstance(problem, FieldProblem) else ""
        if problem.path == change.path and name in wanted.given:
            wanted.errors[name] = _fault(problem.message, name)
    return None if wanted.errors else change


def _validated(wanted: FormEdit, propose: Callable[[], ProposedChange]) -> ProposedChange | None:
    """Propose the edit, and collect an error for each invalid field.

    Validation stops at the first error, so the edit is proposed again without that field.
    """
    while True:
        try:
            return propose()
        except InvalidInputError as error:
            name = error.field if error.field in wanted.given else error.field.partition(".")[0]
            if not name:
                raise
            # Skip an error in an unedited field, since dropping an invalid field may cause one.
            if name in wanted.given or not wanted.errors:
                wanted.errors[name] = _fault(str(error), error.field)
            if name not in wanted.given:
                return None
            del wanted.given[name]


def _fault(message: str, field: str) -> str:
    """Reword an error about a file, so that it can be shown beside a form field."""
    fault = message.rpartition(f"{field}: ")[2].removesuffix(" below the closing `---`")
    return fault.replace("is ignored:", "this would be ignored:", 1)


def _errors(wanted: FormEdit) -> Response:
    errors = {name: plain(text[:1].upper() + text[1:]) for name, text in wanted.errors.items()}
    return JSONResponse({"errors": errors}, 422)


def _ask(
    request: Request,
    change: ProposedChange,
    title: str,
    verb: str,
    about: str = "",
    leaves: bool = False,
) -> Response:
    """Answer with the dialog that shows a change's diff and asks the person to confirm it."""
    lines = change.diff.removeprefix(change.notice).split("\n")[2:-1]
    if not lines:
        return done("The file already says that.", saved=True)
    dialog = site_of(request).render(
        "confirm.html",
        change=change,
        lines=lines,
        title=title,
        verb=verb,
        about=about,
        leaves=leaves,
        project=request.query_params.get("project"),
    )
    return done(dialog=dialog)
