"""Reads a whole shell script: how it judges the work, and what it reads, runs and changes."""

from collections.abc import Iterator
from dataclasses import replace

from shadowd.domain.calls import Quality, Trait
from shadowd.domain.paths import is_code, normal, suffix
from shadowd.domain.patterns import compiled
from shadowd.intake.activity import Activity
from shadowd.intake.shell import programs
from shadowd.intake.shell.programs import names, operands, program
from shadowd.intake.shell.syntax import Command, parse
from shadowd.intake.shell.writes import command_edits, inline_code, printed

_VIEWERS = names("cat head tail nl sed less bat")
_INERT = _VIEWERS | names(
    "cd pwd ls tree find fd grep egrep rg ag wc sort uniq cut tr awk jq diff stat file which echo"
    " printf true : du date set export source . [ test"
)
_GIT_INERT = names("status diff log show blame grep ls-files rev-parse branch")
_WAITERS = names("sleep wait watch ps pgrep jobs lsof ss netstat ping nc pg_isready squeue qstat")
_MONITORS = names("gh glab kubectl docker docker-compose podman systemctl tmux aws gcloud az helm")
_MONITORING = r"\b(?:checks|status|get|ps|logs|inspect|watch|wait|describe|capture-pane|run [vl])"
_HOOKS_OFF = r"HUSKY=0|HUSKY_SKIP_HOOKS=|LEFTHOOK=(?:0|false)|SKIP=.|SKIP_SIMPLE_GIT_HOOKS="
_HOOK_FILE = r"(?:\.git/hooks|\.husky)(?:/(?:pre-|commit-msg|\*)[\w-]*+|/?)$"
_SURE_TO_SUCCEED = names("echo printf true : cd rm")
_DEEPEST = 3


def classify(script: str) -> Activity:
    activity = Activity(command=script)
    commands = list(_flatten(parse(script), 0))
    folder, last_judge, is_inert = "", None, True
    for at, (command, words) in enumerate(commands):
        if command.joiner == "|" and at + 1 < len(commands):
            piped = commands[at + 1][0]
            piped.stdin = piped.stdin or printed(words, command.stdin) or ""
        for edit in command_edits(command, words):
            path = _within(folder, edit.path)
            if path != edit.path or last_judge is not None:
                edit = replace(edit, path=path, after_run=last_judge is not None)
            activity.edits.append(edit)
        if words[:1] == ["cd"] and len(words) > 1:
            folder = _within(folder, words[1])
        activity.traits.update(_traits(command, words))
        if not words:
            continue
        only_looks = _is_inert(words)
        is_inert = is_inert and only_looks
        if words[0] in _VIEWERS or not only_looks:
            _note_files(activity, command, words, folder)
        if not only_looks and (quality := programs.judge(words)):
            if Quality.TEST in quality or Quality.TEST not in activity.quality:
                activity.subject = " ".join(_as_typed(command.words, words))
            activity.quality += quality
            activity.edits = [replace(edit, after_run=False) for edit in activity.edits[:200]]
            last_judge = at
    if last_judge is not None:
        activity.traits.discard(Trait.POLLS)
        activity.traits.update(_exit_traits(commands[last_judge:], "pipefail" in script))
    if is_inert and not activity.edits:
        activity.traits.add(Trait.INERT)
    activity.subject = activity.subject or script.lstrip().partition("\n")[0]
    return activity


def _flatten(commands: list[Command], depth: int) -> Iterator[tuple[Command, list[str]]]:
    """Each command with its unwrapped words, and with `bash -c` scripts opened."""
    for command in commands:
        words = command.words
        words = words if words and words[0] in _INERT else programs.unwrap(words)
        inner = []
        if words and depth < _DEEPEST and program(words[0]) in programs.SHELLS:
            takes_script = any(compiled(r"-[a-z]*c|-Command").fullmatch(w) for w in words[1:4])
            inner = parse(words[-1] if takes_script else command.stdin)
        if inner:
            inner[-1].joiner = command.joiner
            yield from _flatten(inner, depth + 1)
        else:
            yield command, words


def _as_typed(typed: list[str], unwrapped: list[str]) -> Iterator[str]:
    """Without variables, and quoted again so that masking sees where each value ends."""
    wrappers = typed[: len(typed) - len(unwrapped)]
    for word in (*(word for word in wrappers if "=" not in word), *unwrapped):
        yield f'"{word}"' if " " in word else word


def _within(folder: str, path: str) -> str:
    path = normal(path)
    if not folder or not path or path.startswith(("/", "~", "$")) or len(folder) > 500:
        return path
    return f"{folder}/{path}" if folder != "." else path


def _note_files(activity: Activity, command: Command, words: list[str], folder: str) -> None:
    name = program(words[0])
    if name in _VIEWERS:
        if "-i" not in words:
            files = (word for word in operands(words) if suffix(word).isalnum())
            activity.reads += (_within(folder, file) for file in files)
    elif script := programs.script_of(words):
        activity.scripts.append(_within(folder, script))
    elif name in programs.INTERPRETERS:
        code = inline_code(words, command.stdin)
        if "assert" in code or "test" in code.lower():
            activity.scripts.append("-")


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
    for (command, _), (_, following) in zip(tail, tail[1:], strict=False):  # noqa: RUF007
        if command.joiner not in ("&&", "|" if pipefail else "&&"):
            yield Trait.HIDES_EXIT
        elif following and following[0] not in _SURE_TO_SUCCEED and command.joiner == "&&":
            yield Trait.SHARES_EXIT
    if tail[-1][0].joiner == "&":
        yield Trait.HIDES_EXIT
