"""Applies one of the person's own rules, a `pattern` Shadow, to a call that has not run yet."""

import glob
import os
from collections.abc import Iterator
from itertools import islice

from shadowd.checks.matching import Matcher, command_texts, strings_in
from shadowd.definitions.repository import top_of
from shadowd.domain.calls import ToolKind, Trait
from shadowd.domain.changes import FileStatus
from shadowd.domain.shadow import SearchIn, Shadow
from shadowd.domain.text import code_span
from shadowd.guard.calls import Call, absolute, is_within, located, text_of
from shadowd.shell.programs import operands

_MOST_FILES = 5000


def breach_of(rule: Shadow, call: Call, root: str) -> str:
    """Says how the call breaks the rule, such as "would change `a.py`", or "" if it does not."""
    matcher = Matcher(rule)
    if not matcher.covers_tool(call.name):
        return ""

    def covered(path: str) -> str:
        top = os.path.realpath(root)
        for each in (located(path), os.path.realpath(path)):
            base = top if is_within(each, top) else top_of(each)
            if matcher.covers_path(name := os.path.relpath(each, base) if base else each):
                return name
        return ""

    if matcher.forbids_any_change:
        name = next(filter(None, map(covered, islice(_written(call), _MOST_FILES))), "")
        return name and f"would change {code_span(name)}"
    if matcher.part.search_in is SearchIn.ADDED:
        edits = (edit for edit in call.edits if covered(absolute(call.folder, edit.path)))
        texts = (
            line
            for edit in edits
            for passage in edit.passages
            for line in _added(
                passage.old or text_of(absolute(call.folder, edit.path)), passage.new
            )
        )
        return (found := matcher.first(texts)) and f"would add {found}"
    if matcher.globs and not any(map(covered, islice(_named(call), _MOST_FILES))):
        return ""
    if call.kind is ToolKind.SHELL:
        found = matcher.first(command_texts(call.commands))
    elif matcher.part.search_in is SearchIn.COMMANDS:
        found = ""
    elif call.kind is ToolKind.EDIT and (matcher.globs or rule.activation_tools):
        found = matcher.first(strings_in(call.arguments))
    elif rule.activation_tools or matcher.globs or Trait.OPAQUE in call.effects.traits:
        found = matcher.first([call.name, *strings_in(call.arguments)])
    else:
        # Only the call's paths are matched. Text that it writes or searches for may mention a
        # forbidden command without running it.
        found = matcher.first(os.path.relpath(path, root) for path in _named(call))
    return found and f"matches {found}"


def _written(call: Call) -> Iterator[str]:
    """Yields the files that the call would change, also those in a folder that it removes."""
    yield from call.writes
    for edit in filter(lambda edit: edit.path, call.edits):
        named = absolute(call.folder, edit.path)
        for path in (named, *glob.iglob(named)):
            yield path
            for folder, _, files in os.walk(path) if edit.status is FileStatus.DELETED else ():
                yield from (os.path.join(folder, file) for file in files)


def _named(call: Call) -> Iterator[str]:
    yield from call.writes
    yield from (absolute(call.folder, path) for path in call.effects.reads)
    for command in call.commands:
        yield from (absolute(command.folder, word) for word in operands(command.words))


def _added(old: str, new: str) -> list[str]:
    kept = {line.strip() for line in old.splitlines()}
    return [line for line in new.splitlines() if line.strip() not in kept]
