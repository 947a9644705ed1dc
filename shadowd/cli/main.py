"""The `shadowd` command. Each subcommand is imported only when it is called."""

import gc
import importlib
import io
import sys
from typing import Any

import click

from shadowd import __version__
from shadowd.domain.errors import InvalidInputError, ShadowdError

# The command NAME is `NAME_command` in the module given here.
_COMMANDS = {
    "serve": "serve",
    "init": "gallery",
    "add": "gallery",
    "list": "definitions",
    "validate": "definitions",
    "enable": "changes",
    "disable": "changes",
    "config": "changes",
    "trust": "trust",
    "review": "review",
    "replay": "replay",
    "convert": "convert",
    "eval": "evaluate",
    "inbox": "inbox",
    "feedback": "feedback",
    "restore": "restore",
    "watch": "watch",
    "stats": "stats",
    "report": "report",
    "install": "install",
    "uninstall": "install",
    "doctor": "doctor",
    "mcp": "mcp",
    "acp": "acp",
}


class _LazyGroup(click.Group):
    def main(self, *args: Any, **kwargs: Any) -> Any:
        # A console or a pipe may not take Unicode. The protocol writes bytes, and JSON is ASCII.
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="replace")
        return super().main(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        # Importing makes many objects and no garbage, so collecting would only delay the start.
        gc.disable()
        module = importlib.import_module(f"shadowd.cli.{_COMMANDS[cmd_name]}")
        gc.freeze()
        gc.enable()
        command: click.Command = getattr(module, f"{cmd_name}_command")
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ShadowdError as error:
            from shadowd.domain.text import plain

            click.echo(f"Error: {plain(str(error))}", err=True)
            ctx.exit(2 if isinstance(error, InvalidInputError) else 1)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="shadowd")
@click.option("--home", type=click.Path(file_okay=False), hidden=True)
@click.pass_context
def main(ctx: click.Context, home: str | None) -> None:
    """A second pair of eyes for any coding agent."""
    # `--home` belongs to each command, but people also type it before the command's name.
    ctx.obj = home
