"""`shadowd rules`."""

import shutil
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

from shadowd.cli.changes import note_if_inert
from shadowd.cli.console import can_ask, home_option, json_option, print_json
from shadowd.definitions.home import Home
from shadowd.definitions.layers import Scope
from shadowd.definitions.library import Library
from shadowd.definitions.validation import is_inert
from shadowd.domain.codes import Level, Reason
from shadowd.domain.errors import InvalidInputError, Problem, RunError, UnavailableError
from shadowd.domain.text import escaped_line, plain
from shadowd.rules import book
from shadowd.store.database import reading

if TYPE_CHECKING:
    from shadowd.rules.patterns import Enforcement, PatternWriter

_T = TypeVar("_T")
_PROGRAMS = {"claude-code": "claude", "codex": "codex"}
_NO_MODEL = (
    "There is no model to ask. Add --model PROVIDER/ID, cli/claude or cli/codex, or use "
    "/shadow remember in your agent."
)
_REVIEWER = "The reviewer holds the agent to it."

_yes_option = click.option("-y", "--yes", is_flag=True, help="Accept without being asked.")
_scope_option = click.option(
    "--project",
    "scope",
    is_flag=True,
    callback=lambda _ctx, _param, given: Scope.PROJECT if given else Scope.PERSONAL,
    help="Write to .shadowd/, for the whole team.",
)
_model_option = click.option(
    "--model",
    envvar="SHADOWD_MODEL",
    metavar="PROVIDER/ID",
    help="The model that writes patterns. Defaults to default_shadow_model, then to the login of "
    "the Claude Code or Codex that you have used here.",
)


@click.group("rules", invoke_without_command=True)
@home_option
@json_option
@click.pass_context
def rules_command(ctx: click.Context, home: Home, as_json: bool) -> None:
    """List this repository's rules, with how many calls each has stopped."""
    if ctx.invoked_subcommand:
        if ctx.get_parameter_source("home") is click.core.ParameterSource.COMMANDLINE:
            ctx.find_root().obj = str(home.config_dir)
        return
    library = Library(home)
    with reading(home.state_dir) as db:
        rows = book.listed(library, Path.cwd(), db)
    if as_json:
        print_json({"rules": rows})
    else:
        empty = 'No rules here yet. Keep one with: shadowd rules add "Use pnpm, not npm."'
        click.echo("\n".join(map(book.rule_line, rows)) or empty)
    for problem in library.catalog(Path.cwd()).problems:
        if problem.level is Level.ERROR or (problem.code and is_inert(library, Path.cwd())):
            _warn(problem)


@rules_command.command("add")
@click.argument("words", metavar="TEXT", nargs=-1, required=True)
@_yes_option
@_scope_option
@_model_option
@click.option("--no-pattern", is_flag=True, help="Ask no model, and leave it to the reviewer.")
@home_option
def add_command(
    words: tuple[str, ...], yes: bool, scope: Scope, model: str | None, no_pattern: bool, home: Home
) -> None:
    """Keep a rule for this repository, in every host and work tree.

    TEXT is the rule, or the number of an offer. If a pattern can enforce it, you are shown what
    that would refuse, and what it would have stopped in your recent sessions.
    """
    with reading(home.state_dir) as db:
        text = book.text_of(" ".join(words), Library(home), Path.cwd(), db)
    adding = _Adding(home, scope, model, yes)
    writer = adding.writer(text)
    if writer.is_enforced:
        click.echo(f"That is already the rule {writer.id}, and a pattern enforces it.")
        return
    click.echo(f"Rule: {plain(text)}")
    try:
        enforcement = None if no_pattern else adding.ask(lambda it: it.for_rule(text))
        if enforcement and adding.offer(writer, enforcement):
            return
        if not (enforcement or no_pattern):
            click.echo("It needs judgement, so no pattern can enforce it.")
    except (RunError, InvalidInputError) as error:
        click.echo(f"No pattern was made: {plain(str(error))}")
    if writer.is_kept:
        click.echo(f"It is already kept as {writer.id}. {_REVIEWER}")
    elif yes or click.confirm("Keep it for the reviewer to check?"):
        adding.keep(writer, None)


@rules_command.command("import")
@_yes_option
@_scope_option
@_model_option
@home_option
def import_command(yes: bool, scope: Scope, model: str | None, home: Home) -> None:
    """Enforce the rules in AGENTS.md, CLAUDE.md and the like, where a pattern can.

    The reviewer already reads those files, so their other rules are not copied.
    """
    from shadowd.project.rule_files import DiskSource, find_rules

    project = Library(home).project(Path.cwd())
    folder = "/".join(Path(project.cwd).relative_to(project.root).parts)
    source = DiskSource(project.root, (home.config_dir, home.state_dir))
    if not (files := find_rules(source, folder, (), project.root)):
        raise UnavailableError("There is no AGENTS.md, CLAUDE.md or other rule file here.")
    adding, has_failed = _Adding(home, scope, model, yes), False
    for file in files:
        click.echo(f"Reading {escaped_line(file.path)}")
        try:
            found = adding.ask(lambda it, text=file.text: it.for_file(text))  # type: ignore[misc]
        except RunError as error:
            click.echo(f"It was not imported: {plain(str(error))}", err=True)
            has_failed = True
            continue
        for text, outcome in found.items():
            click.echo(f"\nRule: {plain(text)}")
            if (writer := adding.writer(text)).is_enforced:
                click.echo(f"That is already the rule {writer.id}.")
                continue
            try:
                if isinstance(outcome, RunError):
                    raise outcome
                adding.offer(writer, outcome)
            except (RunError, InvalidInputError) as error:
                click.echo(f"No pattern was made: {plain(str(error))}")
    click.echo("The reviewer reads these files, and holds the agent to their other rules.")
    if has_failed:
        raise SystemExit(1)


@rules_command.command("remove")
@click.argument("rule_id", metavar="ID")
@click.option("-y", "--yes", is_flag=True, hidden=True, expose_value=False)
@home_option
def remove_command(rule_id: str, home: Home) -> None:
    """Remove a rule, and its pattern."""
    rule = book.remove(Library(home), Path.cwd(), rule_id)
    click.echo(f"Removed {rule_id}: {plain(rule.shadow.body)}")


class _Adding:
    """The steps that `add` and `import` share: ask a model, show its pattern, and keep the rule."""

    def __init__(self, home: Home, scope: Scope, model: str | None, yes: bool) -> None:
        if not (yes or can_ask()):
            raise InvalidInputError("A rule needs your consent. Use a terminal, or add --yes.")
        from shadowd.rules.trial import RecentCalls

        self._library, self._scope, self._yes = Library(home), scope, yes
        self._catalog = self._library.catalog(Path.cwd())
        self._project = self._library.project(Path.cwd())
        self._recent = RecentCalls(self._project)
        # Only a program that has already worked on this project is sent any of it.
        used = (_PROGRAMS[host] for host in self._recent.hosts if host in _PROGRAMS)
        login = next((f"cli/{program}" for program in used if shutil.which(program)), None)
        self._model = model or self._catalog.config.default_shadow_model or login

    def writer(self, text: str) -> book.RuleWriter:
        return book.RuleWriter(self._library, Path.cwd(), text, self._scope)

    def ask(self, question: Callable[["PatternWriter"], Awaitable[_T]]) -> _T:
        import trio

        from shadowd.health.models import model_access
        from shadowd.offline.patterns import with_pattern_writer

        if self._model is None:
            raise RunError(Reason.MODEL_UNAVAILABLE, _NO_MODEL)
        note = model_access(self._model, self._catalog.config).note or ""
        click.echo(plain(f"Asking {self._model} for a pattern. {note}".strip()), err=True)
        given = self._library, self._catalog, self._model, _warn
        return trio.run(with_pattern_writer, *given, question)

    def offer(self, writer: book.RuleWriter, enforcement: "Enforcement") -> bool:
        click.echo(self._recent.describe(enforcement))
        if is_accepted := self._yes or click.confirm("Enforce it with this pattern?"):
            self.keep(writer, enforcement)
        return is_accepted

    def keep(self, writer: book.RuleWriter, enforcement: "Enforcement | None") -> None:
        change = writer.propose(enforcement.fields if enforcement else {})
        writer.confirm(change)
        effect = "Calls that break it are refused." if enforcement else _REVIEWER
        click.echo(f"Kept as {writer.id}, in {escaped_line(change.path)}. {effect}")
        note_if_inert(self._library, self._scope)


def _warn(problem: Problem) -> None:
    click.echo(f"{problem.level}: {escaped_line(str(problem))}", err=True)
