"""Works out which options a command has, and which files or names its words stand for."""

import glob
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import islice, pairwise, takewhile

from shadowd.domain.text import code_span, compiled
from shadowd.guard.calls import absolute, text_of
from shadowd.guard.survey import Survey
from shadowd.project.git import split
from shadowd.shell.programs import FOUND_PATH, names, program
from shadowd.shell.words import ShellCommand, ShellWord

_MOST_FIND_WORDS = 200
_LONGEST_PIPELINE = 10
_FILTERS = names("grep egrep rg sort uniq head tail tr awk cut sed")
_FIND_FLAGS = names("-depth -xdev -mount -follow -true -readable -writable -executable -daystart")
_FIND_ACTIONS = names("-delete -print -print0 -exec -execdir -ok -okdir")


class Arguments:
    """Splits a command's words into options and operands, as `getopt` does."""

    def __init__(self, words: Sequence[ShellWord], with_value: str = "") -> None:
        self.options: dict[str, list[str]] = {}
        self.operands: list[ShellWord] = []
        self.before_dashes: int | None = None
        """How many operands come before `--`, if it is there."""
        takes_value, rest = with_value.split(), iter(words)
        for word in rest:
            if word == "--":
                self.before_dashes = len(self.operands)
                self.operands += rest
            elif word.startswith("--"):
                name, is_given, value = word.partition("=")
                value = next(rest, "") if name in takes_value and not is_given else value
                self.options.setdefault(name, []).append(value)
            elif word.startswith("-") and word != "-":
                for end, letter in enumerate(word[1:], 2):
                    values = self.options.setdefault(f"-{letter}", [])
                    if f"-{letter}" in takes_value:
                        values.append(word[end:] or next(rest, ""))
                        break
            else:
                self.operands.append(word)

    def has(self, options: str) -> bool:
        return any(option in self.options for option in options.split())

    def values(self, options: str) -> list[str]:
        return [value for option in options.split() for value in self.options.get(option, ())]


def paths_of(survey: Survey, command: ShellCommand, words: Iterable[ShellWord]) -> list[str]:
    """Returns the paths that the words name. A word that cannot be expanded is recorded as a
    possible loss."""
    paths: list[str] = []
    for word in words:
        if (found := known_paths(survey, command, word)) is not None:
            paths += found
        elif compiled(r"\$\{?\w++\}?/\*?").fullmatch(word):
            survey.final(f"reach all of `/` if the variable in {code_span(word)} is empty")
        else:
            survey.unknown(f"it does not know which files {code_span(word)} stands for")
    return paths


def known_paths(survey: Survey, command: ShellCommand, word: ShellWord) -> list[str] | None:
    texts = values_of(survey, command, word)
    if texts is None:
        start = compiled(r"[^$`{]*+").findall(word)[0]
        is_named = os.path.isabs(start) and survey.is_scratch(os.path.realpath(f"{start}x"))
        return [] if is_named and not start.endswith("/") else None
    if not (command.folder.is_resolved or all(map(os.path.isabs, texts))):
        return None
    # With a slash at its end, a link stands for the folder that it points to.
    paths = ((text, absolute(command.folder, text)) for text in texts if text)
    return [os.path.realpath(path) if text.endswith("/") else path for text, path in paths]


def values_of(survey: Survey, command: ShellCommand, word: ShellWord) -> list[str] | None:
    """The texts that a word may expand to, or None if they cannot be told."""
    survey.git.check_time()
    if word.is_resolved:
        if not word.glob:
            return [word]
        if not (command.folder.is_resolved or os.path.isabs(word)):
            return None
        return glob.glob(word.glob.replace("\0", ""), root_dir=absolute(command.folder, "."))
    if not word.sources:
        # A numbered range such as `{1..9}` is widened to a wildcard.
        pattern = ShellWord(compiled(r"\{\w++\.\.\w++\}").sub("*", word))
        pattern.glob = pattern
        return None if compiled("[$`{]").search(pattern) else values_of(survey, command, pattern)
    lines = output_of(survey, word.sources[-1])
    parts = compiled(r"(?s)([^$`{]*+)(?:\{\}|\$\w++|\$\{\w++\}|\$\(.*\)|`.*`)([^$`{]*+)")
    if lines is None or not (found := parts.fullmatch(word)):
        return None
    if not word.is_quoted and not (word == FOUND_PATH and {"-0", "-I"} & {*command.prefix}):
        is_split = "find" not in command.inside
        lines = [*lines, *(part for line in lines if is_split for part in line.split())]
    return [found[1] + line + found[2] for line in dict.fromkeys(lines)]


def output_of(survey: Survey, command: ShellCommand) -> list[str] | None:
    """Predicts the output of a command such as `find` or `ls` without running it. The result may
    include extra lines, and is None if it cannot be predicted."""
    pipeline = list(islice(_upstream(command), _LONGEST_PIPELINE))
    filters = list(takewhile(_is_filter, pipeline))
    if len(filters) == len(pipeline):
        return None
    source = pipeline[len(filters)]
    lists_branches = source.words[1:2] in (["branch"], ["for-each-ref"])
    if not lists_branches and any(it.words[0] in ("awk", "sed", "cut") for it in filters):
        return None
    if (lines := _listing(survey, source)) is None:
        return None
    # `git branch -v` shows more than the names, and a filter may look at the rest.
    is_plain = not any(word.startswith(("-v", "--format")) for word in source.words)
    tests = [test for test in map(_grep, filters) if test and is_plain]
    return [line for line in lines if all(test(line) for test in tests)]


def _is_filter(command: ShellCommand) -> bool:
    return bool(command.words and command.fed_by) and program(command.words[0]) in _FILTERS


def _listing(survey: Survey, command: ShellCommand) -> list[str] | None:
    name, *words = command.words or [ShellWord("")]
    if name == "find":
        return list(find(survey, command)) if command.folder.is_resolved else None
    if name == "git":
        return _git_listing(survey, command)
    if name not in ("ls", "cat", "echo", "printf"):
        return None
    arguments = Arguments(words)
    operands = arguments.operands[name == "printf" :] or [ShellWord("*")]
    operands[0].glob = operands[0].glob or ("" if arguments.operands else "*")
    values = [values_of(survey, command, word) if word.is_resolved else None for word in operands]
    if None in values:
        return None
    texts = [text for value in values for text in value or ()]
    if name == "cat":
        return [it for text in texts for it in text_of(absolute(command.folder, text)).splitlines()]
    return texts


def _upstream(command: ShellCommand) -> Iterator[ShellCommand]:
    yield command
    while command.fed_by:
        yield (command := command.fed_by[-1])


def _grep(command: ShellCommand) -> Callable[[str], bool] | None:
    """Imitates a `grep` for plain text. Any other filter is taken to let everything through."""
    arguments = Arguments(command.words[1:])
    if "grep" not in command.words[0] or len(arguments.operands) != 1:
        return None
    plain = compiled(r"\^?(?:[\w/-]|\\?\.)++\$?").fullmatch(arguments.operands[0])
    if not plain or arguments.options.keys() - {"-v", "-E"}:
        return None
    search = re.compile(plain[0]).search
    return lambda line: bool(search(line)) != arguments.has("-v")


def _git_listing(survey: Survey, command: ShellCommand) -> list[str] | None:
    verb, *words = command.words[1:] or [ShellWord("")]
    folder, arguments = absolute(command.folder, "."), Arguments(words, "--format")
    if not (os.path.isdir(folder) and (checkout := survey.checkout(folder))):
        return None
    if verb in ("branch", "for-each-ref"):
        if arguments.has("--merged"):
            return []
        heads = (ref.removeprefix("refs/heads/") for ref in checkout.refs if "refs/heads/" in ref)
        patterns = [it.removeprefix("refs/heads").lstrip("/") or "*" for it in arguments.operands]
        is_listed = arguments.has("--list -l") or verb != "branch"
        patterns = patterns if is_listed and patterns else ["*"]
        return [name for name in heads if any(fnmatchcase(name, f"{it}*") for it in patterns)]
    if verb == "ls-files":
        known = "-o --others -i --ignored -m --modified -d --deleted --exclude-standard -c --cached"
        options = [option for option in arguments.options if option in known.split()]
        return split(checkout.look(folder, verb, "-z", *options, "--", *arguments.operands))
    if verb == "diff" and arguments.has("--name-only"):
        return sorted(checkout.changed & checkout.tracked)
    return None


def find(survey: Survey, command: ShellCommand) -> Iterator[str]:
    """Yields the paths that a `find` would act on. Unsupported tests are assumed to match."""
    words = [word for word in command.words[1:] if word not in ("-H", "-L", "-P", "-E")]
    starts = list(takewhile(lambda word: word[:1] not in ("-", "(", "!"), words))
    tests: list[str] = [*words[len(starts) :]]
    tests = tests if len(tests) <= _MOST_FIND_WORDS else []
    numbers = {name: int(it) for name, it in pairwise(tests) if compiled(r"\d{1,9}").fullmatch(it)}
    least, most = numbers.get("-mindepth", 0), numbers.get("-maxdepth", 1000)
    for start in starts or [ShellWord(".")]:
        if (texts := values_of(survey, command, start)) is None:
            paths_of(survey, command, [start])
        waiting = [(text, 0) for text in texts or ()]
        while waiting:
            survey.git.check_time()
            shown, depth = waiting.pop()
            entry = _FindEntry(shown, absolute(command.folder, shown), tests)
            if depth >= least and os.path.lexists(entry.path) and entry.is_chosen():
                yield shown
            is_open = depth < most and not entry.is_pruned and os.access(entry.path, os.R_OK)
            if is_open and os.path.isdir(entry.path) and not (depth and os.path.islink(entry.path)):
                waiting += ((os.path.join(shown, it), depth + 1) for it in os.listdir(entry.path))


class _FindEntry:
    """Evaluates the expression of a `find` for one path."""

    def __init__(self, shown: str, path: str, tests: Sequence[str]) -> None:
        self.path, self.is_pruned = path, False
        self._shown, self._is_acted_on = shown, False
        self._has_action = not _FIND_ACTIONS.isdisjoint(tests)
        self._words = iter(tests)

    def is_chosen(self) -> bool:
        holds = self._group(is_reached=True, doubt=True)
        return self._is_acted_on if self._has_action else holds

    def _group(self, *, is_reached: bool, doubt: bool) -> bool:
        """Evaluates tests up to the closing bracket. An unsupported test evaluates to `doubt`."""
        earlier, holds, negated = False, True, False
        for word in self._words:
            if word == ")":
                break
            if word in ("-o", "-or"):
                earlier, holds = earlier or holds, True
            elif word in ("!", "-not"):
                negated = not negated
            elif word not in ("-a", "-and"):
                runs = is_reached and holds and not earlier
                result = self._test(word, is_reached=runs, doubt=doubt != negated)
                holds, negated = holds and result != negated, False
        return earlier or holds

    def _test(self, word: str, *, is_reached: bool, doubt: bool) -> bool:
        if word == "(":
            return self._group(is_reached=is_reached, doubt=doubt)
        if word in _FIND_ACTIONS:
            self._is_acted_on |= is_reached
            if word.startswith(("-exec", "-ok")):
                list(takewhile(lambda it: it not in (";", "+"), self._words))
            return True
        if word == "-prune":
            self.is_pruned |= is_reached
        if word == "-prune" or word in _FIND_FLAGS:
            return True
        is_folder = os.path.isdir(self.path) and not os.path.islink(self.path)
        if word == "-empty":
            return not (os.listdir(self.path) if is_folder else os.lstat(self.path).st_size)
        value = next(self._words, "")
        if word in ("-name", "-iname", "-path", "-ipath", "-wholename"):
            text = os.path.basename(self._shown) if word in ("-name", "-iname") else self._shown
            fold = str.lower if word.startswith("-i") else str
            return fnmatchcase(fold(text), fold(value))
        if word == "-type":
            return ("d" if is_folder else "l" if os.path.islink(self.path) else "f") in value
        if word in ("-mtime", "-mmin") and compiled(r"[+-]\d{1,9}").fullmatch(value):
            age = (time.time() - os.lstat(self.path).st_mtime) // (60 if word == "-mmin" else 86400)
            return age > int(value) if value[0] == "+" else age < -int(value)
        return doubt or word.endswith("depth")
