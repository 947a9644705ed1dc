"""`shadowd enable`, `disable` and `config`. They apply changes without asking again."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from shadowd.cli.completion import setting_words, shadow_ids
from shadowd.cli.console import home_option, json_option, print_json, print_table
from shadowd.definitions.changes import ChangeProposals, ProposedChange, command_notice
from shadowd.definitions.consent import Consent
from shadowd.definitions.definition import our_field
from shadowd.definitions.document import errors
from shadowd.definitions.home import Home
from shadowd.definitions.layers import Scope
from shadowd.definitions.library import Library
from shadowd.definitions.schema import unknown
from shadowd.definitions.settings import leaves, our_key
from shadowd.definitions.validation import is_inert, layer_problems
from shadowd.domain.errors import InvalidInputError, NotFoundError
from shadowd.domain.text import escaped_line, plain
from shadowd.domain.types import JsonObject

_ARGUMENTS = {"show": (), "get": ("KEY",), "set": ("KEY", "VALUE"), "unset": ("KEY",)}
_TEXT_FIELDS = ("body", "name", "description", "pattern", "command")

scope_option = click.option(
    "--project",
    "scope",
    is_flag=True,
    callback=lambda _ctx, _param, given: Scope.PROJECT if given else Scope.USER,
    help="Write to this project's .shadowd folder, and not to your own settings.",
)


@click.command("enable")
@click.argument("ids", nargs=-1, metavar="[ID]...", shell_complete=shadow_ids)
@click.option("--here", is_flag=True, help="Undo `disable --here` for this project.")
@scope_option
@home_option
def enable_command(ids: tuple[str, ...], here: bool, scope: Scope, home: Home) -> None:
    """Turn Shadows on, or shadowd in this project."""
    _switch(Library(home), ids, here, scope, on=True)


@click.command("disable")
@click.argument("ids", nargs=-1, metavar="[ID]...", shell_complete=shadow_ids)
@click.option("--here", is_flag=True, help="Turn shadowd off in this project, for you alone.")
@click.option("--delete", is_flag=True, help="Delete the Shadows' files.")
@scope_option
@home_option
def disable_command(
    ids: tuple[str, ...], here: bool, delete: bool, scope: Scope, home: Home
) -> None:
    """Turn Shadows off, or shadowd in this project."""
    library = Library(home)
    if not delete:
        _switch(library, ids, here, scope, on=False)
        return
    if here or not ids:
        raise click.UsageError("--delete takes the ids of Shadows, and no --here.")
    changes = ChangeProposals(library)
    apply(
        changes,
        [changes.delete_shadow(id=id, scope=scope, cwd=Path()) for id in dict.fromkeys(ids)],
    )
    note_if_inert(library, scope)


@click.command("config")
@click.argument("action", type=click.Choice(list(_ARGUMENTS)), default="show")
@click.argument("words", nargs=-1, metavar="[KEY [VALUE]]", shell_complete=setting_words)
@click.option(
    "--shadow",
    metavar="ID",
    shell_complete=shadow_ids,
    help="Work on this Shadow's fields, not on config.json.",
)
@scope_option
@home_option
@json_option
def config_command(
    action: str, words: tuple[str, ...], shadow: str | None, scope: Scope, home: Home, as_json: bool
) -> None:
    """Show or change settings.

    VALUE is JSON or plain text. `providers` and `services` are set only by editing config.json.

    \b
      shadowd config set daily_budget_usd 2
      shadowd config get discovery.model
      shadowd config set --shadow change-review triggers completion,failure
    """
    if len(words) != len(_ARGUMENTS[action]):
        raise click.UsageError(f"Write: shadowd config {action} {' '.join(_ARGUMENTS[action])}")
    library = Library(home)
    if action in ("show", "get"):
        _show(library, shadow, words[0] if words else None, as_json)
        return
    changes = ChangeProposals(library)
    fields = {words[0]: _parse(*words)} if action == "set" else {}
    unset = () if fields else words
    if shadow is None:
        change = changes.update_config(fields=fields, unset=unset, scope=scope, cwd=Path())
    else:
        body = fields.pop("body", None)
        change = changes.update_shadow(
            id=shadow, fields=fields, body=body, unset=unset, scope=scope, cwd=Path()
        )
    if as_json:
        print_json(
            {"applied": changes.confirm(change.id, True), "path": change.path, "diff": change.diff}
        )
    else:
        apply(changes, [change])
    note_if_inert(library, scope)


def apply(changes: ChangeProposals, proposed: Iterable[ProposedChange]) -> None:
    for change in proposed:
        changes.confirm(change.id, True)
        click.echo(
            plain(change.diff).rstrip("\n") or f"{escaped_line(change.path)} already says so."
        )


def note_if_inert(library: Library, scope: Scope) -> None:
    """Warn if a change that was just written to the project's folder has no effect yet."""
    layer = library.project(Path()).layer
    if scope is not Scope.PROJECT or layer is None:
        return
    snapshot = library.layer_snapshot(layer)
    for problem in layer_problems(library, snapshot):
        click.echo(f"{problem.level}: {escaped_line(str(problem))}", err=True)
    if is_inert(library, Path()):
        click.echo(
            "This project's .shadowd folder does nothing until you run `shadowd trust`.", err=True
        )


def _switch(library: Library, ids: tuple[str, ...], here: bool, scope: Scope, *, on: bool) -> None:
    if bool(ids) == here:
        raise click.UsageError(
            "Give either the ids of Shadows or --here. For one Shadow in one project, add "
            "--project to its id. The master switch is `shadowd config set enabled true|false`."
        )
    if here:
        _switch_here(library, on=on)
        return
    changes = ChangeProposals(library)
    # Propose every change before applying any, so that one mistyped id changes nothing.
    apply(
        changes,
        [
            changes.set_enabled(id=id, enabled=on, scope=scope, cwd=Path())
            for id in dict.fromkeys(ids)
        ],
    )
    note_if_inert(library, scope)
    for shadow in library.catalog(Path()).shadows:
        if shadow.id in ids and shadow.enabled != on and scope is Scope.USER:
            click.echo(f"This project overrides {shadow.id}; repeat with --project.", err=True)


def _switch_here(library: Library, *, on: bool) -> None:
    project, consent = library.project(Path()), Consent.load(library.home)
    if not on:
        consent.disabling(project.root).save(library.home)
        click.echo(
            f"shadowd is off in {escaped_line(project.root)}; `shadowd enable --here` undoes it."
        )
        return
    if folders := consent.disabled_around(project.cwd):
        replace(consent, disabled=consent.disabled.difference(folders)).save(library.home)
    if (catalog := library.catalog(Path())).config.enabled:
        click.echo(command_notice(s for s in catalog.shadows if s.enabled), nl=False)
        click.echo(f"shadowd is on in {escaped_line(folders[-1] if folders else project.root)}.")
    else:
        click.echo("shadowd is still off: your config or the project's has `enabled: false`.")


def _show(library: Library, shadow_id: str | None, key: str | None, as_json: bool) -> None:
    catalog = library.catalog(Path())
    for problem in errors(catalog.problems):
        click.echo(f"error: {escaped_line(str(problem))}", err=True)
    shown: Any = catalog.shown_config()
    if shadow_id is not None:
        shown = next((row for row in catalog.listing() if row["id"] == shadow_id), None)
        if shown is None:
            raise NotFoundError(f"no Shadow {shadow_id!r} is loaded here; see `shadowd list`")
    if key is not None:
        shown = _lookup(shown, our_field(key) if shadow_id else key)
    if as_json:
        print_json(shown)
    elif key is not None:
        click.echo(plain(shown if isinstance(shown, str) else _json(shown)))
    elif shadow_id is None:
        print_table([(".".join(name), _json(value)) for name, value in leaves(shown)])
    else:
        print_table(
            [(name, source, _json(shown[name])) for name, source in shown["sources"].items()]
        )


def _lookup(shown: JsonObject, key: str) -> Any:
    value: Any = shown
    for name in our_key(tuple(key.split("."))):
        if not isinstance(value, Mapping) or name not in value:
            raise InvalidInputError(
                f"{key}: {unknown(name, value if isinstance(value, Mapping) else ())}"
            )
        value = value[name]
    return value


def _parse(key: str, text: str) -> Any:
    if key in _TEXT_FIELDS:
        return text
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return text
    if value is None:
        raise InvalidInputError(
            f"`shadowd config unset {key}` restores the default; to write null, edit the file"
        )
    return value


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
