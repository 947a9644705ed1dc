"""Shadows and settings. Every change is proposed, shown as a diff, and written once confirmed."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import trio
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from shadowd.definitions import gallery
from shadowd.definitions.catalog import Catalog
from shadowd.definitions.changes import ProposedChange
from shadowd.definitions.layers import Scope
from shadowd.definitions.validation import is_inert
from shadowd.domain.errors import ConflictError, InvalidInputError, NotFoundError
from shadowd.domain.shadow import Shadow
from shadowd.domain.text import plain
from shadowd.health.diagnosis import Diagnosis
from shadowd.views.dashboard import forms
from shadowd.views.dashboard.site import done, form_of, site_of

_BLANK = Shadow(id="", name="")


async def listing(request: Request) -> Response:
    view = await _view(request)
    rows = view["catalog"].listing()
    present = {row["id"] for row in rows}
    offered = [shadow for shadow in gallery.gallery_shadows() if shadow.id not in present]
    site, cwd = site_of(request), Path(view["project"]) if view["project"] else None
    statuses = await trio.to_thread.run_sync(lambda: Diagnosis(site.home, cwd).shadows())
    why_not = {status.id: status.why_not for status in statuses}
    return await site.page("shadows.html", rows=rows, offered=offered, why_not=why_not, **view)


async def editor(request: Request) -> Response:
    view = await _view(request)
    shadow = _shadow(request, view["catalog"])
    return await site_of(request).page(
        "editor.html", shadow=shadow, groups=forms.groups(shadow), **view
    )


async def settings(request: Request) -> Response:
    view = await _view(request)
    site, groups = site_of(request), forms.groups(view["catalog"].config)
    return await site.page("settings.html", groups=groups, file=site.home.config_file, **view)


async def add(request: Request) -> Response:
    name = request.path_params["shadow"]
    fields, body = gallery.gallery_entry(name)
    changes, place = site_of(request).changes, await _place(request)
    change = changes.create_shadow(id=name, fields=fields, body=body, **place)
    sends = gallery.STARTER_SENDS if name == gallery.STARTER_REVIEW else ""
    return _ask(request, change, f"Add {name}?", "Add", about=sends)


async def switch(request: Request) -> Response:
    name, on = request.path_params["shadow"], "on" in await form_of(request)
    change = site_of(request).changes.set_enabled(id=name, enabled=on, **await _place(request))
    verb = "Switch on" if on else "Switch off"
    return _ask(request, change, f"{verb} {name}?", verb)


async def delete(request: Request) -> Response:
    name = request.path_params["shadow"]
    change = site_of(request).changes.delete_shadow(id=name, **await _place(request))
    return _ask(request, change, f"Delete this file of {name}?", "Delete", leaves=True)


async def edit(request: Request) -> Response:
    site, form, place = site_of(request), await form_of(request), await _place(request)
    shadow = _shadow(request, site.library.catalog(place["cwd"]))
    wanted, name = forms.read_edit(shadow, form), shadow.id or form.get("id", "").strip()

    def propose() -> ProposedChange:
        fields = dict(wanted.given)
        values = {"id": name, "body": fields.pop("body", None), "fields": fields, **place}
        if shadow is _BLANK:
            return site.changes.create_shadow(**values)
        return site.changes.update_shadow(unset=wanted.unset, **values)

    return _review(request, wanted, propose, f"Save {name}?", leaves=shadow is _BLANK)


async def configure(request: Request) -> Response:
    site, form, place = site_of(request), await form_of(request), await _place(request)
    wanted = forms.read_edit(site.library.catalog(place["cwd"]).config, form)

    def propose() -> ProposedChange:
        return site.changes.update_config(fields=wanted.given, unset=wanted.unset, **place)

    return _review(request, wanted, propose, "Save these settings?")


async def confirm(request: Request) -> Response:
    site, form = site_of(request), await form_of(request)
    project, _ = await site.project(request)
    try:
        site.changes.confirm(request.path_params["change"], approve=True)
    except ConflictError:
        raise ConflictError(
            "The file changed after this diff was made, so nothing was written. "
            "Try again to see a new diff."
        ) from None
    effect = "Sessions pick it up at their next turn."
    if project and is_inert(site.library, Path(project)):
        effect = "It does nothing until you run `shadowd trust` in that project."
    back = site.url("/shadows", project=project) if "leaves" in form else None
    return done(f"Saved. {effect}", saved=True, go=back)


async def _view(request: Request) -> dict[str, Any]:
    site = site_of(request)
    project, projects = await site.project(request)
    return {"project": project, "projects": projects, "catalog": site.catalog(project)}


async def _place(request: Request) -> dict[str, Any]:
    project, _ = await site_of(request).project(request)
    if project is None:
        return {"scope": Scope.USER, "cwd": None}
    return {"scope": Scope.PROJECT, "cwd": Path(project)}


def _shadow(request: Request, catalog: Catalog) -> Shadow:
    if (name := request.path_params.get("shadow")) is None:
        return _BLANK
    for shadow in catalog.shadows:
        if shadow.id == name:
            return shadow
    raise NotFoundError(
        f"{name} is gone, or its file has an error. The list of Shadows says which."
    )


def _review(
    request: Request,
    wanted: forms.FormEdit,
    propose: Callable[[], ProposedChange],
    title: str,
    *,
    leaves: bool = False,
) -> Response:
    """Propose an edit, and answer with its diff or with an error for each invalid field.

    Validation stops at the first error, so the proposal is repeated without each invalid field.
    """
    while True:
        try:
            change = propose()
            break
        except InvalidInputError as error:
            name = error.field if error.field in wanted.given else error.field.partition(".")[0]
            if not name:
                raise
            # Skip an error in an unedited field, since dropping an invalid field may cause one.
            if name in wanted.given or not wanted.errors:
                fault = str(error).rpartition(f"{error.field}: ")[2]
                wanted.errors[name] = fault.removesuffix(" below the closing `---`")
            if name not in wanted.given:
                break
            del wanted.given[name]
    if wanted.errors:
        errors = {name: plain(text[:1].upper() + text[1:]) for name, text in wanted.errors.items()}
        return JSONResponse({"errors": errors}, 422)
    if not (wanted.given or wanted.unset or leaves):
        return done("Nothing has changed.")
    return _ask(request, change, title, "Save", leaves=leaves)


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
