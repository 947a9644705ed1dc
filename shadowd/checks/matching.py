"""Says what a `pattern` Shadow matches: before a call, after it, and in its own examples."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from time import monotonic

from shadowd.domain.codes import Trigger
from shadowd.domain.errors import InvalidInputError
from shadowd.domain.paths import base_name, path_matcher
from shadowd.domain.shadow import ExampleKind, PatternPart, SearchIn, Shadow
from shadowd.domain.text import code_span, compiled, one_line
from shadowd.masking.text import mask
from shadowd.shell.programs import is_runner, names, program
from shadowd.shell.reader import read_script
from shadowd.shell.words import ASSIGNMENT, ShellCommand

TIMEOUT_SECONDS = 1.0
_LONGEST_MATCH = 120
_SEARCHES = names("grep egrep fgrep rg ag ack")
_TAKE_TEXT = names("echo printf sed awk jq")
_TEXT_OPTION = r"-a?m|--(?:message|title|body|grep)"


class Matcher:
    """One Shadow's pattern. Its searches share a time limit, and then raise `TimeoutError`."""

    def __init__(self, shadow: Shadow) -> None:
        # Unlike `re`, `regex` can be timed out, and lets other threads run while it backtracks.
        import regex

        assert isinstance(shadow.part, PatternPart)
        self.part = shadow.part
        self.globs = self.part.paths or shadow.when_changed
        self._tools = [tool.lower() for tool in shadow.activation_tools]
        self._pattern = regex.compile(self.part.pattern or "")
        self._seconds_left = TIMEOUT_SECONDS

    @property
    def forbids_any_change(self) -> bool:
        """Whether the Shadow forbids every change to its files. That is so if it has globs, and its
        pattern is missing or matches any line, as `.` does."""
        return bool(self.globs) and all(map(self.search, "aZ0#é"))

    def search(self, text: str) -> str:
        """Returns the matched text as it is shown in a message, or "" if there is none."""
        start = monotonic()
        found = self._pattern.search(text, timeout=max(0.001, self._seconds_left), concurrent=True)
        self._seconds_left -= monotonic() - start
        if not found:
            return ""
        # The match may be part of a secret, which masking would miss on its own. So the match is
        # shown only if it survives masking the whole text.
        shown = found[0] if found[0] in mask(text) else "[a masked value]"
        return code_span(one_line(shown, _LONGEST_MATCH) or " ")

    def first(self, texts: Iterable[str]) -> str:
        return next(filter(None, map(self.search, texts)), "")

    def covers_tool(self, name: str) -> bool:
        return not self._tools or name.lower() in self._tools

    def covers_path(self, path: str) -> bool:
        """Whether the path matches the Shadow's globs. The project's root is not known here, so for
        an absolute path each parent folder is tried as the root."""
        if not self.globs:
            return True
        parts, matches = path.split("/"), path_matcher(self.globs)
        starts = range(1, len(parts)) if path.startswith("/") or path[1:2] == ":" else (0,)
        return bool(path) and any(matches("/".join(parts[start:])) for start in starts)


def command_texts(commands: Sequence[ShellCommand]) -> Iterator[str]:
    """Yields the texts that a pattern is matched against: each command and each pipeline.

    Quoted prose, such as a commit message, is blanked out. A command behind a prefix such as `sudo`
    is yielded both with and without the prefix.
    """
    pipeline = []
    for command in commands:
        prefix, text = command.prefix, _without_text(command)
        start = next((at for at, word in enumerate(prefix) if is_runner(word)), len(prefix))
        pipeline.append(" ".join([*prefix[start:], text]))
        yield pipeline[-1]
        if start:
            yield " ".join([*prefix, text])
            yield " ".join([*(it for it in prefix if not compiled(ASSIGNMENT).match(it)), text])
        if command.joiner != "|":
            if len(pipeline) > 1:
                yield " | ".join(pipeline)
            pipeline = []


def is_search(command: ShellCommand) -> bool:
    name, *rest = list(map(str, command.words)) or [""]
    return program(name) in _SEARCHES or (name == "git" and rest[:1] in (["grep"], ["log"]))


def strings_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        items = list(value.values()) if isinstance(value, dict) else value
        for item in items:
            yield from strings_in(item)
        if items is value and all(isinstance(item, str) for item in items):
            yield " ".join(items)  # Some hosts give a command as a list of words.


def example_fault(shadow: Shadow) -> str | None:
    """Describes the first of a Shadow's `examples` that does not behave as it says."""
    matcher = Matcher(shadow)
    part = matcher.part
    are_commands = part.search_in is SearchIn.COMMANDS or (
        Trigger.BEFORE_TOOL in shadow.triggers and part.search_in is not SearchIn.ADDED
    )
    for kind, examples in (part.examples or {}).items():
        for example in examples:
            texts = command_texts(read_script(example).commands) if are_commands else [example]
            try:
                found = matcher.first(texts) if part.pattern else matcher.covers_path(example)
            except TimeoutError:
                return "take too long to match; remove nested repeats such as (a+)+"
            except InvalidInputError:
                return None  # The faulty glob is reported under its own field.
            if bool(found) != (kind is ExampleKind.MATCH):
                outcome = "matches" if found else "does not match"
                shown = code_span(one_line(mask(example), _LONGEST_MATCH))
                return f"{shown} is under `{kind}` but {outcome}; correct the rule or the example"
    return None


def _without_text(command: ShellCommand) -> str:
    words = command.words
    shown = [base_name(word) if word.startswith("/") else str(word) for word in words[:1]]
    takes_text = is_search(command) or not _TAKE_TEXT.isdisjoint(shown)
    for before, word in pairwise(words):
        is_text = takes_text or compiled(r"\s").search(word) or compiled(_TEXT_OPTION).match(before)
        shown.append('""' if word.is_quoted and is_text else word)
    written = (each for each in command.redirections if each.writes_file)
    return " ".join([*shown, *(f"{each.operator} {each.target}" for each in written)])
