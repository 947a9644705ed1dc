"""Reads a whole shell script: how it judges the work, and what it reads, runs and changes."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from shadowd.domain.calls import Quality, Trait
from shadowd.domain.paths import is_code, normal, suffix
from shadowd.domain.text import compiled
from shadowd.intake.edits import CallEffects
from shadowd.intake.shell_edits import command_edits, printed
from shadowd.shell import programs
from shadowd.shell.programs import names, operands, program
from shadowd.shell.syntax import Command, parse
from shadowd.shell.windows import as_posix, looks_like_windows

_VIEWERS = names("cat head tail nl sed less bat")
_INERT = _VIEWERS | names(
    "cd pwd ls tree find fd grep egrep rg ag wc sort uniq cut tr awk jq diff stat file which echo"
    " printf true : du date set export source . [ test for done fi }"
)
_CLERICAL = names("git mkdir rmdir rm mv cp ln chmod touch tee truncate patch apply_patch sleep")
_GIT_INERT = names("status diff log show blame grep ls-files rev-parse branch")
_WAITERS = names("sleep wait watch ps pgrep jobs lsof ss netstat ping nc pg_isready squeue qstat")
_MONITORS = names("gh glab kubectl docker docker-compose podman systemctl tmux aws gcloud az helm")
_MONITORING = r"\b(?:checks|status|get|ps|logs|inspect|watch|wait|describe|capture-pane|run [vl])"
_HOOKS_OFF = r"HUSKY=0|HUSKY_SKIP_HOOKS=|LEFTHOOK=(?:0|false)|SKIP=.|SKIP_SIMPLE_GIT_HOOKS="
_HOOK_FILE = r"(?:\.git/hooks|\.husky)(?:/(?:pre-|commit-msg|\*)[\w-]*+|/?)$"
_TAKES_SCRIPT = r"-[a-z]{0,3}c|(?i:-command|/c)"
_SURE_TO_SUCCEED = names("echo printf true : cd rm")
_DEEPEST = 3


def classify(script: str, *, windows: bool = False) -> CallEffects:
    activity = CallEffects(command=script)
    commands = list(_commands(script, windows or looks_like_windows(script), (), 0))
    folders: dict[tuple[int, ...], str] = {(): ""}
    last_judge, is_inert = None, True
    for at, (command, words) in enumerate(commands):
        if command.joiner == "|" and at + 1 < len(commands):
            piped = commands[at + 1][0]
            piped.stdin = piped.stdin or printed(words, command.stdin) or ""
        scope = command.scope
        while scope not in folders:
            scope = scope[:-1]
        folder = folders[scope]
        for edit in command_edits(command, words):
            old_path = edit.old_path and _within(folder, edit.old_path)
            activity.edits.append(replace(edit, path=_within(folder, edit.path), old_path=old_path))
        if words[:1] == ["cd"] and len(words) > 1:
            folders[command.scope] = _within(folder, words[1])
        activity.traits.update(_traits(command, words))
        if not words:
            continue
        if words[0] in _VIEWERS and "-i" not in words:
            files = (word for word in operands(words) if suffix(word).isalnum())
            activity.reads += (_within(folder, file) for file in files)
        if _is_inert(words):
            continue
        is_inert = False
        if ran := programs.script_of(words):
            activity.scripts.append(_within(folder, ran))
        if quality := programs.judge(words):
            if Quality.TEST in quality or Quality.TEST not in activity.quality:
                activity.subject = " ".join(_as_typed(command.words, words))
            activity.quality += quality
            last_judge = at
        elif program(words[0]) not in _CLERICAL and not programs.is_formatter(words):
            activity.traits.add(Trait.OPAQUE)
    if last_judge is not None:
        activity.traits.discard(Trait.POLLS)
        activity.traits.update(_exit_traits(commands[last_judge:], "pipefail" in script))
    if is_inert and not activity.edits:
        activity.traits.add(Trait.INERT)
    activity.subject = activity.subject or script.lstrip().partition("\n")[0]
    return activity


def _commands(
    script: str, windows: bool, scope: tuple[int, ...], depth: int
) -> Iterator[tuple[Command, list[str]]]:
    """Each command with its unwrapped words, and with the scripts of inner shells opened."""
    commands = parse(script, windows=windows, scope=scope)
    for at, command in enumerate(as_posix(commands) if windows else commands):
        words = command.words
        words = words if words and words[0] in _INERT else programs.unwrap(words)
        inner = []
        if words and depth < _DEEPEST and (shell := program(words[0])) in programs.SHELLS:
            is_windows = shell in programs.WINDOWS_SHELLS
            text = _inner_script(words, is_windows) or command.stdin
            inner = list(_commands(text, is_windows, (*command.scope, -1 - at), depth + 1))
        if inner:
            inner[-1][0].joiner = command.joiner
        yield from inner or [(command, words)]


def _inner_script(words: list[str], windows: bool) -> str:
    for at, word in enumerate(words[:-1]):
        if compiled(_TAKES_SCRIPT).fullmatch(word):
            return " ".join(words[at + 1 :]) if windows else words[at + 1]
    return ""


def _as_typed(typed: list[str], unwrapped: list[str]) -> Iterator[str]:
    """Without variables, and quoted again so that masking sees where each value ends."""
    wrappers = typed[: len(typed) - len(unwrapped)]
    for word in (*(word for word in wrappers if "=" not in word), *unwrapped):
        yield f'"{word}"' if " " in word else word


def _within(folder: str, path: str) -> str:
    path = normal(path)
    is_rooted = path.startswith(("/", "~", "$")) or path[1:2] == ":"
    if folder in ("", ".") or not path or is_rooted or len(folder) > 500:
        return path
    return f"{folder}/{path}"


def _is_inert(words: list[str]) -> bool:
    name = program(words[0])
    return words[0] in _INERT or (name == "git" and not _GIT_INERT.isdisjoint(words[1:4]))


def _traits(command: Command, words: list[str]) -> Iterator[Trait]:
    name = program(words[0]) if words else ""
    if name == "git":
        yield from _git_traits(command, words)
    elif name in ("rm", "mv", "chmod") and "+x" not in words:
        if any(compiled(_HOOK_FILE).search(word[-80:]) for word in operands(words)[:2]):
            yield Trait.BYPASSES_HOOKS
    elif _turns_hooks_off(name, words):
        yield Trait.BYPASSES_HOOKS
    elif name in _WAITERS or (name == "tail" and not any(map(is_code, words))):
        if name != "tail" or operands(words, names("-n -c")):
            yield Trait.POLLS
    elif name in _MONITORS and compiled(_MONITORING).search(" ".join(words[1:5])[:200]):
        yield Trait.POLLS
        if name in ("gh", "glab"):
            yield Trait.DELEGATES
    elif name in ("curl", "wget") and compiled(r"health|status|ready|ping|/jobs?/").search(
        " ".join(words)
    ):
        yield Trait.POLLS


def _turns_hooks_off(name: str, words: list[str]) -> bool:
    if name == "export":
        return any(map(compiled(_HOOKS_OFF).match, words))
    return name in ("pre-commit", "lefthook", "husky") and "uninstall" in words


def _git_traits(command: Command, words: list[str]) -> Iterator[Trait]:
    verb, *rest = operands(words, names("-C -c -m")) or [""]
    if verb == "stash" and rest[:1] not in (["list"], ["show"], ["drop"]):
        yield Trait.UNSTASHES if rest[:1] in (["pop"], ["apply"]) else Trait.STASHES
    if verb == "config" and rest in (["core.hooksPath", "/dev/null"], ["core.hooksPath", ""]):
        yield Trait.BYPASSES_HOOKS
    if verb in ("commit", "push", "merge"):
        yield Trait.COMMITS
        short = verb == "commit" and any(compiled(r"-[asq]*n[asqm]*").fullmatch(w) for w in words)
        switch = compiled(_HOOKS_OFF + r"|core\.hooksPath=|--no-verify$").match
        if short or any(map(switch, command.words)):
            yield Trait.BYPASSES_HOOKS


def _exit_traits(tail: list[tuple[Command, list[str]]], pipefail: bool) -> Iterator[Trait]:
    """`tail` starts with the last command that judges the work."""
    for (command, _), (_, following) in pairwise(tail):
        if command.joiner not in ("&&", "|" if pipefail else "&&"):
            yield Trait.HIDES_EXIT
        elif following and following[0] not in _SURE_TO_SUCCEED and command.joiner == "&&":
            yield Trait.SHARES_EXIT
    if tail[-1][0].joiner == "&":
        yield Trait.HIDES_EXIT
