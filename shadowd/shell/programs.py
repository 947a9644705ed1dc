"""Finds the program that a command runs: behind wrappers, or under a Windows name."""

import posixpath
from collections.abc import Sequence
from itertools import pairwise

from shadowd.domain.paths import base_name, is_code
from shadowd.domain.text import compiled
from shadowd.shell.words import ShellCommand, ShellWord


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


WINDOWS_SHELLS = names("pwsh powershell cmd")
SHELLS = WINDOWS_SHELLS | names("sh bash zsh dash ksh fish")
CONTAINER_PROGRAMS = names("docker docker-compose podman")
FOUND_PATH = "{}"
"""The text of the unresolved word that stands for the paths which `xargs` or `find` supplies."""

_RUNNER_OPTIONS = names(
    "-n -p --with --python --project --directory --package --extra --group --name --from"
    " --env-file --source --filter"
)
# Each wrapper, with those of its options that take a value.
_WRAPPERS = {
    **dict.fromkeys(names("! nohup setsid builtin command cross-env corepack"), names("")),
    **dict.fromkeys(names("sudo doas"), names("-u -g -p -C -D -h -U --user --group --chdir")),
    **dict.fromkeys(names("timeout gtimeout"), names("-k -s --signal --kill-after")),
    **dict.fromkeys(names("nice ionice stdbuf xvfb-run dotenv"), names("-n -c -i -o -e -s")),
    **dict.fromkeys(names("npx bunx pnpx uvx c8 nyc"), _RUNNER_OPTIONS),
    "env": names("-u -C --unset --chdir"),
    "exec": names("-a"),
    "time": names("-f -o"),
    "xargs": names("-n -I -J -L -P -s -d -a -E --max-args --max-procs --delimiter"),
}
_WRAPPING_SUBCOMMANDS = {
    **dict.fromkeys(names("uv poetry pipenv pdm pipx rye conda mamba micromamba coverage"), "run"),
    **dict.fromkeys(names("bundle npm pnpm yarn mise direnv"), "exec"),
    "bun": "x",
}
_CONTAINER_OPTIONS = names(
    "-e -v -w -u -p -l -m --env --env-file --volume --workdir --user --name --network --publish"
    " --platform --mount --entrypoint --label --memory --cpus"
)
_WINDOWS_NAMES = {
    "rm": "remove-item rm ri del erase rd rmdir",
    "mv": "move-item mv mi move rename-item rni ren",
    "cp": "copy-item cp copy",
    "cat": "get-content gc type",
    "cd": "set-location cd sl chdir",
    "pushd": "push-location pushd",
    "popd": "pop-location",
    "echo": "write-output write-host echo",
    "ls": "get-childitem gci dir get-item test-path get-location select-string findstr"
    " select-object where-object sort-object measure-object out-string out-null format-table",
    "sleep": "start-sleep",
    "tee": "set-content add-content ac out-file tee-object new-item ni",
    "truncate": "clear-content",
    "eval": "invoke-expression iex",
}
_POSIX_NAMES = {name: posix for posix, known in _WINDOWS_NAMES.items() for name in known.split()}
_PATHS = ("-path", "-literalpath", "-filepath")
_TARGETS = ("-destination", "-newname")
_SETTINGS = ("-encoding", "-erroraction", "-ea", "-itemtype", "-tail", "-totalcount", "-exclude")
_NAMED = (*_PATHS, *_TARGETS, *_SETTINGS, "-name", "-value")
_WINDOWS_SIGNS = r"(?:^|[;|(\n] ?)(?:[A-Z][a-z]++-[A-Z][a-z]|(?:& )?[\"']?(?:\.|[A-Za-z]:)\\\w)"


def program(word: str) -> str:
    """Returns a program's plain name: `python` for `.venv/bin/python3.12`, `npm` for `npm.cmd`."""
    if word.isalpha() and not word.startswith("py"):
        return word
    name = base_name(word.replace("\\", "/"))
    if name.lower().endswith((".exe", ".cmd", ".bat")):
        name = name[:-4].lower()
    is_python = name.startswith("py") and compiled(r"py(?:thon|py)?[\d.]*").fullmatch(name)
    return "python" if is_python else name.partition("@")[0]


def operands(words: Sequence[str], takes_value: frozenset[str] = frozenset()) -> list[str]:
    """Returns the arguments that are neither options nor values of the `takes_value` options."""
    return [
        word
        for before, word in pairwise(words)
        if not word.startswith(("-", "+")) and before not in takes_value
    ]


def wrapped_start(words: Sequence[str]) -> int:
    """For a wrapper such as `sudo`, returns the index of the command that it runs. Otherwise 0."""
    name, start = program(words[0]), 0
    subcommand = words[1] if len(words) > 1 else ""
    if name in _WRAPPERS and not (name == "command" and subcommand in ("-v", "-V")):
        start = _past_options(words, 1, _WRAPPERS[name])
        if name.endswith("timeout"):
            start += 1  # Its first operand is the duration.
    elif name in _WRAPPING_SUBCOMMANDS and subcommand in (_WRAPPING_SUBCOMMANDS[name], "dlx"):
        start = _past_options(words, 2, _RUNNER_OPTIONS)
    elif name == "python" and "-m" in words[:5]:
        start = 0 if any(map(is_code, words[1 : words.index("-m")])) else words.index("-m") + 1
    elif name in CONTAINER_PROGRAMS:
        verb = next((at for at, word in enumerate(words[:5]) if word in ("run", "exec")), 0)
        start = verb and _past_options(words, verb + 1, _CONTAINER_OPTIONS) + 1
    return start if start < len(words) else 0


def is_runner(word: str) -> bool:
    """Whether a wrapper chooses what runs, as `uv run` does and `sudo` does not."""
    name = program(word)
    is_other = name in _WRAPPING_SUBCOMMANDS or name in ("python", *CONTAINER_PROGRAMS)
    return is_other or _WRAPPERS.get(name) is _RUNNER_OPTIONS


def activates_virtualenv(words: Sequence[str]) -> bool:
    """Whether the command sources a virtualenv's `activate` script, which only sets variables."""
    return len(words) == 2 and words[0] in ("source", ".") and words[1].endswith("/activate")


def _past_options(words: Sequence[str], at: int, takes_value: frozenset[str]) -> int:
    while at < len(words) and words[at].startswith("-"):
        at += 2 if words[at] in takes_value else 1
    return at


def looks_like_windows(script: str) -> bool:
    """Guesses from its first line whether a script is for PowerShell or cmd. Some hosts give their
    shell tool the same name on every system."""
    first_line = script[:300].partition("\n")[0]
    return bool(compiled(_WINDOWS_SIGNS).search(first_line.partition("'")[0]))


def translate_to_posix(command: ShellCommand) -> None:
    """Rewrites a file command of PowerShell or cmd as the POSIX command that does the same."""
    name, words = command.words[0].lower(), command.words[1:]
    if (posix := _POSIX_NAMES.get(name)) is None:
        return
    if posix in ("echo", "eval"):
        # With `-E`, a POSIX `echo` leaves backslashes alone, as Windows does.
        command.words = [*map(ShellWord, ["echo", "-E"] if posix == "echo" else [posix]), *words]
        return
    switches = set(map(str.lower, words))
    named, rest = _parameters(words)
    first, last = ([w for key in keys for w in named.get(key, ())] for keys in (_PATHS, _TARGETS))
    rest = [*first, *rest, *last]
    files = [word.replace("\\", "/") for word in rest]
    if "-whatif" in switches:
        posix = ":"
    elif name.startswith(("ren", "rni")) and len(files) == 2:
        files[1] = posixpath.join(posixpath.dirname(files[0]), posixpath.basename(files[1]))
    elif posix == "rm" and not switches.isdisjoint(("-recurse", "-r", "-rf", "/s")):
        files.insert(0, "-r")
    elif posix == "tee":
        if lines := named.get("-value", rest[1:]):
            is_computed = any(line[:1] == "$" and not line.is_resolved for line in lines)
            command.stdin = None if is_computed else ShellWord.made_from("\n".join(lines), lines)
        rest = [*rest[:1], *named.get("-name", ())]
        files = ["/".join(rest).replace("\\", "/")]
        files += ["-a"] if name in ("add-content", "ac") or "-append" in switches else []
        source: Sequence[str] = command.fed_by[-1].words if command.fed_by else []
        if name in ("new-item", "ni") and not lines:
            posix = "touch"
        elif "-replace" in source[:-2]:
            old, new = source[source.index("-replace") + 1 :][:2]
            posix, files = "sed", ["-i", f"s\1{old}\1{new}\1", *files]
    is_resolved = all(word.is_resolved for word in rest)
    command.words = [ShellWord(posix), *map(ShellWord, files)]
    for word in command.words[1:]:
        # These commands match wildcards themselves, whether quoted or not.
        word.is_resolved, word.glob = is_resolved, word if "*" in word or "?" in word else ""


def _parameters(words: list[ShellWord]) -> tuple[dict[str, list[ShellWord]], list[ShellWord]]:
    """Returns the values of PowerShell's named parameters, and the other operands."""
    named: dict[str, list[ShellWord]] = {}
    rest: list[ShellWord] = []
    values = rest
    for word in words:
        flag, colon, value = word.partition(":")
        if flag.lower() in _NAMED:
            values = named[flag.lower()] = []
            if not (colon and value):
                continue
            word = ShellWord.made_from(value, [word])
        elif compiled(r"-\w++$|/\w$").match(flag) and word.lower() != "-replace":
            continue
        values.append(word)
        values = values if values is named.get("-value") else rest
    return named, rest


def xargs_command(
    options: list[ShellWord], words: list[ShellWord], sources: Sequence[ShellCommand]
) -> list[ShellWord]:
    """Returns the command that `xargs` runs, with an unresolved word for what it reads."""
    found = compiled(r"(?:^| )(?:-[IJ] ?(\S++)|-i\b|--replace\b)").search(" ".join(options))
    if found:
        return with_found_paths(words, found[1] or "{}", sources)
    return [*words, ShellWord.unresolved(FOUND_PATH, sources)]


def with_found_paths(
    words: list[ShellWord], placeholder: str, sources: Sequence[ShellCommand]
) -> list[ShellWord]:
    """Marks the words that hold the placeholder of `xargs` or `find` as unresolved."""
    return [
        ShellWord.unresolved(word.replace(placeholder, FOUND_PATH), sources)
        if placeholder in word
        else word
        for word in words
    ]
