"""`shadowd guard`."""

import shlex
from functools import partial
from pathlib import Path

import click
import trio

from shadowd.cli.console import home_option, json_option, print_json
from shadowd.definitions.gallery import gallery_shadows
from shadowd.definitions.home import Home
from shadowd.definitions.library import Library
from shadowd.domain.codes import Permission
from shadowd.guard.guard import CHECK, Guard

_NOT_ON = "The guard is not on here, so it would not be consulted. `shadowd status` says why."


@click.command("guard", context_settings={"ignore_unknown_options": True})
@click.argument("words", metavar="COMMAND", nargs=-1, required=True, type=click.UNPROCESSED)
@home_option
@json_option
def guard_command(words: tuple[str, ...], home: Home, as_json: bool) -> None:
    """Explain what the guard and your rules would decide for a shell command in this folder.

    The command is never run. Quote it, so that your shell does not run or expand it either.
    """
    catalog = Library(home).catalog(Path.cwd())
    shadows = [shadow for shadow in catalog.shadows if shadow.enabled and catalog.config.enabled]
    is_on = any(shadow.check == CHECK for shadow in shadows)
    shadows += () if is_on else gallery_shadows([CHECK])
    guard = Guard(home, str(Path.cwd()))
    script = words[0] if len(words) == 1 else shlex.join(words)
    call = guard.read("", "bash", {"command": script}, None)
    answer = trio.run(partial(guard.decide, call, shadows, can_ask=True, epoch=0))
    reason = answer.reason or answer.notice
    if not reason and call.only_reads:
        reason = "It only reads."
    elif not reason and call.looks_destructive:
        reason = "It would lose nothing here that git or a build cannot bring back."
    elif not reason:
        reason = "It has no command that the guard knows to destroy anything."
    if as_json:
        data = {"decision": answer.decision, "reason": reason, "shadow_id": answer.shadow_id}
        print_json({**data, "guard_is_on": is_on})
        return
    colour = "green" if answer.decision is Permission.ALLOW else "yellow"
    click.echo(f"{click.style(answer.decision, fg=colour, bold=True)}: {reason}")
    if not is_on:
        click.echo(_NOT_ON, err=True)
