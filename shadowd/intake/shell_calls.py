"""Works out what a shell call does: what it reads, runs, checks and changes."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from shadowd.domain.calls import Quality, Trait
from shadowd.domain.paths import is_code, suffix
from shadowd.domain.text import compiled
from shadowd.intake.edits import CallEffects
from shadowd.intake.quality import is_formatter, qualities_of, script_of
from shadowd.intake.shell_edits import command_edits
from shadowd.shell.programs import FOUND_PATH, activates_virtualenv, names, operands, program
from shadowd.shell.reader import read_script
from shadowd.shell.words import ShellCommand, path_in

_VIEWERS = names("cat head tail nl sed less bat")
_INERT = _VIEWERS | names(
    "cd pushd popd pwd ls tree find fd grep egrep rg ag wc sort uniq cut tr awk jq diff stat file"
    " which command echo printf true : du date env set export local read let [ [[ test {"
    " break continue"
)
# With these arguments, a program that normally only reads can run a command or write a file.
_ACTING_ARGUMENTS = {
    "find": r"^-(?:delete|fprint|fls)",
    "fd": r"^(?:-[xX]$|--exec)",
    "rg": r"^--pre(?:=|$)",
    "sort": r"^(?:-[a-z]*o|--output)",
    "awk": r'system ?\(|[>|] ?"|\| ?getline|^inplace$',
    "sed": r"(?:^|[;/\d$])[gp]? ?(?:w [\w./]|e$)",
    "git": r"^--output",
}
_FILE_COMMANDS = names(
    "git mkdir rmdir rm mv cp ln chmod touch tee truncate patch apply_patch sleep"
)
_GIT_INERT = names("status diff log show blame grep ls-files rev-parse")
_BRANCH_LISTING = r"-[arv]++$|--(?:list|all|remotes|show-current|(?:no-)?(?:contains|merged)|sort)"
_WAITERS = names("sleep wait watch ps pgrep jobs lsof ss netstat ping nc pg_isready squeue qstat")
_MONITORS = names("gh glab kubectl docker docker-compose podman systemctl tmux aws gcloud az helm")
_MONITORING = r"\b(?:checks|status|get|ps|logs|inspect|watch|wait|describe|capture-pane|run [vl])"
_HOOKS_OFF = r"HUSKY=0|HUSKY_SKIP_HOOKS=|LEFTHOOK=(?:0|false)|SKIP=.|SKIP_SIMPLE_GIT_HOOKS="
_HOOK_FILE = r"(?:\.git/hooks|\.husky)(?:/(?:pre-|commit-msg|\*)[\w-]*+|/?)$"
_SURE_TO_SUCCEED = names("echo printf true : cd rm")
_HIDING_EXIT = names("! for while until find")


def classify(script: str, *, windows: bool = False) -> CallEffects:
    commands, gaps = read_script(script, windows=windows)
    effects = CallEffects(command=script, traits={Trait.OPAQUE} if gaps else set())
    last_check, is_inert = None, not gaps
    for at, command in enumerate(commands):
        words, folder = command.words, command.folder
        effects.edits += command_edits(command)
        if folder != "." and folder.is_resolved:
            effects.folders.append(folder)
        if not words:
            continue
        effects.traits.update(_traits(command))
        if words[0] in _VIEWERS and "-i" not in words:
            files = (word for word in operands(words) if suffix(word).isalnum())
            effects.reads += (path_in(folder, file) for file in files)
        if only_looks(words):
            continue
        is_inert = False
        if ran := script_of(words):
            effects.scripts.append(path_in(folder, ran))
        if quality := qualities_of(words):
            if Quality.TEST in quality or Quality.TEST not in effects.quality:
                effects.subject = _subject(command)
            effects.quality += [each for each in quality if each not in effects.quality]
            last_check = at
        elif program(words[0]) not in _FILE_COMMANDS and not is_formatter(words):
            effects.traits.add(Trait.OPAQUE)
            # If the script starts by writing a here-document, its first line does not say what ran.
            # This later command is shown instead.
            if at and last_check is None and "<<" in script.lstrip().partition("\n")[0]:
                effects.subject = _subject(command)
    if last_check is not None:
        effects.traits.discard(Trait.POLLS)
        effects.traits.update(_exit_traits(commands[last_check:], "pipefail" in script))
    if is_inert and not effects.edits:
        effects.traits.add(Trait.INERT)
    effects.subject = effects.subject or script.lstrip().partition("\n")[0]
    return effects


def _subject(command: ShellCommand) -> str:
    """Formats a command for display, without its assignments. Words with spaces are quoted again,
    so that masking can see where a value ends."""
    words = (*(word for word in command.prefix if "=" not in word), *command.words)
    return " ".join(f'"{word}"' if " " in word else word for word in words if word != FOUND_PATH)


def only_looks(words: Sequence[str]) -> bool:
    name = program(words[0])
    if name in _ACTING_ARGUMENTS and any(map(compiled(_ACTING_ARGUMENTS[name]).search, words[1:])):
        return False
    if name != "git":
        return words[0] in _INERT or activates_virtualenv(words)
    verb, *rest = operands(words, names("-C -c")) or [""]
    if verb == "branch":
        options = [word for word in words[words.index(verb) :] if word.startswith("-")]
        return all(map(compiled(_BRANCH_LISTING).match, options)) and bool(options or not rest)
    return verb in _GIT_INERT or (verb in ("stash", "remote") and rest[:1] in (["list"], ["show"]))


def _traits(command: ShellCommand) -> Iterator[Trait]:
    words, name = command.words, program(command.words[0])
    if command.joiner == "&":
        yield Trait.DETACHES
    if name == "git":
        yield from _git_traits(command)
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


def _turns_hooks_off(name: str, words: Sequence[str]) -> bool:
    if name == "export":
        return any(map(compiled(_HOOKS_OFF).match, words))
    return name in ("pre-commit", "lefthook", "husky") and "uninstall" in words


def _git_traits(command: ShellCommand) -> Iterator[Trait]:
    words = command.words
    verb, *rest = operands(words, names("-C -c -m")) or [""]
    if verb == "stash" and rest[:1] not in (["list"], ["show"], ["drop"]):
        yield Trait.UNSTASHES if rest[:1] in (["pop"], ["apply"]) else Trait.STASHES
    if verb == "config" and rest in (["core.hooksPath", "/dev/null"], ["core.hooksPath", ""]):
        yield Trait.BYPASSES_HOOKS
    if verb in ("commit", "push", "merge"):
        yield Trait.COMMITS
        short = verb == "commit" and any(compiled(r"-[asq]*n[asqm]*").fullmatch(w) for w in words)
        switch = compiled(_HOOKS_OFF + r"|core\.hooksPath=|--no-verify$").match
        if short or any(map(switch, (*command.prefix, *words))):
            yield Trait.BYPASSES_HOOKS


def _exit_traits(tail: list[ShellCommand], pipefail: bool) -> Iterator[Trait]:
    """Yields traits that say whether later commands hide or share the exit code of `tail[0]`, which
    is the script's last test, build or lint."""
    for command, following in pairwise(tail):
        if command.joiner == "&&":
            if following.words and following.words[0] not in _SURE_TO_SUCCEED:
                yield Trait.SHARES_EXIT
        elif not (command.joiner == "|" and pipefail):
            yield Trait.HIDES_EXIT
    if tail[-1].joiner == "&" or not _HIDING_EXIT.isdisjoint(tail[0].inside):
        yield Trait.HIDES_EXIT
