"""The `shadowd` command. Each subcommand is imported only when it is called."""

import gc
import importlib
import io
import sys
from typing import TYPE_CHECKING, Any

import click

from shadowd import __version__
from shadowd.domain.errors import InvalidInputError, ShadowdError

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

# The commands under each help heading, as NAME: (the module with `NAME_command`, its help line).
SECTIONS = {
    "Every day": {
        "status": ("status", "Show what runs here, today's cost, and what is in the way."),
        "review": ("review", "Review uncommitted changes, or a branch, with no agent."),
        "findings": ("findings", "List what is still open in this project, or dismiss it."),
        "inbox": ("inbox", "Read the reports that did not reach your agent."),
        "feedback": ("inbox", "Mark a finding or a report as useful or wrong."),
        "restore": ("restore", "Bring back uncommitted work that was thrown away."),
        "guard": ("guard", "Explain whether the guard would stop a command here."),
        "rules": ("rules", "Keep a correction as a rule, or list this repository's rules."),
        "ui": ("report", "Open a local dashboard of every session."),
        "watch": ("stats", "Follow runs and reports as they happen."),
        "stats": ("stats", "Total up what each Shadow did and cost."),
    },
    "Set up": {
        "install": ("install", "Put shadowd into your agent."),
        "init": ("gallery", "Add the starter Shadows, or this project's tests (--here)."),
        "doctor": ("status", "Check the installation, the models and their keys."),
        "completion": ("completion", "Set up Tab completion for bash, zsh or fish."),
        "uninstall": ("install", "Take shadowd out of your agent."),
    },
    "Shadows and settings": {
        "list": ("definitions", "List your Shadows, and when each runs."),
        "add": ("gallery", "Add a Shadow from the gallery, or one of your own."),
        "enable": ("changes", "Turn Shadows on, or shadowd in this project."),
        "disable": ("changes", "Turn Shadows off, or shadowd in this project."),
        "config": ("changes", "Show or change settings."),
        "trust": ("definitions", "Read this project's own Shadows, and let them run."),
        "validate": ("definitions", "Check Shadows and settings for mistakes."),
    },
    "Past sessions": {
        "replay": ("replay", "See what the Shadows would have said in a past session."),
        "report": ("report", "Write an HTML page of what the Shadows did."),
        "eval": ("evaluate", "Score Shadows on sessions that passed or failed."),
        "convert": ("report", "Print a transcript as protocol events."),
    },
    "Started by agents and editors": {
        "serve": ("serve", "Run the daemon, speaking JSON-RPC on stdin and stdout."),
        "mcp": ("serve", "Serve the hooks of Codex or Claude Code."),
        "acp": ("serve", "Run an editor's ACP agent with Shadows beside it."),
    },
}
_COMMANDS = {name: entry for section in SECTIONS.values() for name, entry in section.items()}


class _LazyGroup(click.Group):
    def main(self, *args: Any, **kwargs: Any) -> Any:
        # Replace characters that the console cannot encode. The protocol and JSON are unaffected.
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
        module = importlib.import_module(f"shadowd.cli.{_COMMANDS[cmd_name][0]}")
        gc.freeze()
        gc.enable()
        command: click.Command = getattr(module, f"{cmd_name}_command")
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _COMMANDS))
        for heading, section in SECTIONS.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), it[1]) for name, it in section.items()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        """Complete command names without importing every command, as Click's version would."""
        from click.shell_completion import CompletionItem

        names = (name for name in _COMMANDS if name.startswith(incomplete))
        # Click's script for fish cuts a help text at its first comma.
        commands = [CompletionItem(it, help=_COMMANDS[it][1].replace(",", "")) for it in names]
        return commands + click.Command.shell_complete(self, ctx, incomplete)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """Suggest similar names for a mistyped command. Click knows only the loaded commands."""
        if args[0] not in _COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            from difflib import get_close_matches

            near = " or ".join(map(repr, get_close_matches(args[0][:80], _COMMANDS, 2, 0.7)))
            ctx.fail(f"No such command {args[0]!r}." + (near and f" Did you mean {near}?"))
        return super().resolve_command(ctx, args)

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
    """A second pair of eyes for any coding agent.

    Shadows are reviewers that watch your agent work, and tell it what it missed. To begin, run
    `shadowd install AGENT` and then `shadowd status`.
    """
    # `--home` belongs to each command, but people also type it before the command's name.
    ctx.obj = home
