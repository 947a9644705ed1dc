"""Finds what a call would destroy, using the function that `commands.toml` names for each of its
commands."""

import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from shadowd.definitions.home import Home
from shadowd.domain.errors import ShadowdError
from shadowd.domain.text import compiled, one_line
from shadowd.guard import files, git, pushes, scripts, services
from shadowd.guard.calls import Call, absolute, is_within
from shadowd.guard.own_work import OwnWork
from shadowd.guard.stakes import Gravity, Stake, shown
from shadowd.guard.survey import Survey
from shadowd.guard.table import KnownCommand, rows_for, unwrapped
from shadowd.guard.targets import Arguments
from shadowd.intake.shell_calls import only_looks
from shadowd.project.copies import Doomed, why_not_copied
from shadowd.project.git import Git
from shadowd.shell.programs import CONTAINER_PROGRAMS, names
from shadowd.shell.words import ShellCommand, ShellWord

_MODULES = {"files": files, "git": git, "pushes": pushes, "services": services}
_FOLLOWED = names("add commit stash branch tag checkout switch merge fetch pull")
_ELSEWHERE = CONTAINER_PROGRAMS | names("ssh kubectl")
_REPLACEABLE = r"(?i)(?:^|/)\.?(?:te?mp|caches?|node_modules|build|dist|lists|logs?)(?:/|$)"
_DEEPEST_SCRIPT = 3


def stakes_of(call: Call, own: OwnWork, home: Home, root: str, deadline: float) -> list[Stake]:
    """Finds out what a call would destroy. It blocks, so it runs in a thread."""
    with tempfile.TemporaryDirectory(prefix="shadowd-", ignore_cleanup_errors=True) as scratch:
        survey = Survey(Git(deadline - time.monotonic()), own, home, root, Path(scratch))
        _judge_all(survey, call.commands, 0)
    stakes = survey.stakes
    if max((stake.gravity for stake in stakes), default=None) is Gravity.COPYABLE:
        seconds = max(0, deadline - time.monotonic())
        if problem := why_not_copied(home, Path(root), doomed_in(stakes), seconds):
            stakes.append(Stake.not_copied(problem))
    return stakes


def doomed_in(stakes: Sequence[Stake]) -> Doomed:
    return Doomed(
        paths=[Path(path) for stake in stakes for path in stake.paths],
        refs=[(Path(top), name) for stake in stakes for top, name in stake.refs],
    )


def _judge_all(survey: Survey, commands: Sequence[ShellCommand], depth: int) -> None:
    for command in map(unwrapped, _where_they_run(commands)):
        try:
            survey.git.check_time()
            is_here = _ELSEWHERE.isdisjoint(command.inside)
            if is_here:
                files.redirect(survey, command)
            for row in rows_for(command):
                if not row.reads:
                    _judge(survey, command, row, is_here=is_here)
                elif depth < _DEEPEST_SCRIPT:
                    _judge_script(survey, getattr(scripts, row.reads)(survey, command), depth)
            if is_here and command.folder.is_resolved:
                files.follow(survey, command)
                if command.words[:1] == ["git"] and not _FOLLOWED.isdisjoint(command.words[1:2]):
                    git.follow(survey, command)
        except (ShadowdError, OSError, ValueError) as error:
            if survey.git.is_out_of_time:
                survey.unknown("finding out took too long")
                return
            survey.unknown(one_line(str(error), 200).rstrip("."))


def _judge(survey: Survey, command: ShellCommand, row: KnownCommand, *, is_here: bool) -> None:
    module, _, name = row.judge.partition(".")
    if row.is_oversight:
        survey.final(f"{row.destroys}: {shown(command.words)}")
    elif row.destroys:
        services.destroy(survey, command, row.destroys, row.advice)
    elif is_here or module == "services":
        getattr(_MODULES[module], name)(survey, command)
    elif row.judge in ("files.remove", "files.find", "git.reset", "git.clean"):
        operands = Arguments(command.words[1 : 2 if name == "find" else None]).operands
        is_new_container = "run" in command.prefix and not {"-v", "--volume"} & {*command.prefix}
        if not is_new_container and not all(map(compiled(_REPLACEABLE).search, operands)):
            survey.final(f"run {shown(command.words)} where shadowd cannot look or save a copy")


def _judge_script(survey: Survey, commands: Sequence[ShellCommand], depth: int) -> None:
    """Judges the commands inside a script. Scripts compute most of their paths, so unknown paths
    are ignored, and only certain losses are kept."""
    start = len(survey.stakes)
    _judge_all(survey, commands, depth + 1)
    survey.stakes[start:] = [it for it in survey.stakes[start:] if it.gravity > Gravity.UNKNOWN]


def _where_they_run(commands: Sequence[ShellCommand]) -> Iterator[ShellCommand]:
    """Corrects the folder of the commands after a `cd` that would fail."""
    missing, fallback = "", ShellWord("")
    is_skipped = may_be_made = False
    for command in commands:
        name, *rest = command.words or [ShellWord("")]
        if missing and is_within(command.folder, missing) and not is_skipped:
            command = replace(command, folder=fallback)
        yield command
        is_skipped = is_skipped and command.joiner in ("&&", "|")
        if name == "cd" and rest and rest[-1].is_resolved and command.joiner != "||":
            target = absolute(command.folder, rest[-1])
            if not (may_be_made or rest[-1] == "-" or rest[-1].glob or os.path.isdir(target)):
                missing, fallback, is_skipped = target, command.folder, command.joiner == "&&"
        elif name == "set" or (command.words and not only_looks(command.words) and name != "rm"):
            may_be_made = True
