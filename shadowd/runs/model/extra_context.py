"""What a Shadow's `sees` adds to the record, as far as the person's limits allow. It blocks."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from shadowd.domain import paths
from shadowd.domain.calls import ToolCall, ToolKind
from shadowd.domain.change_log import Differ, changed_paths, net_changes
from shadowd.domain.changes import Changes, FileDiff, Omission
from shadowd.domain.config import ArgumentDisclosure, Config
from shadowd.domain.entries import Entry, Record
from shadowd.domain.errors import ToolError
from shadowd.domain.host import AgentEnvironment
from shadowd.domain.reports import GivenHint
from shadowd.domain.runs import Run
from shadowd.domain.shadow import Capture, Sight
from shadowd.domain.types import frozen
from shadowd.project.access import Project
from shadowd.project.files import read_text
from shadowd.project.ignores import Ignores
from shadowd.project.rule_files import RuleFile, RuleSource, find_rules
from shadowd.runs.model.diff import holds_credentials, is_generated, shown_path
from shadowd.runs.model.prompt_text import say

_FILES_SNIFFED = 200
_SNIFFED_BYTES = 1000


@frozen(kw_only=True)
class ExtraContext:
    """Paths are as the Shadow's file tools take them."""

    changes: Changes | None = None
    generated: frozenset[str] = frozenset()
    """The changed files whose first lines say so."""
    filtered: frozenset[str] = frozenset()
    """The files with a git filter that the agent's calls name, as those calls spell them."""
    outputs: bool = False
    rules: tuple[RuleFile, ...] = ()
    hints: tuple[GivenHint, ...] = ()


def gather_context(
    run: Run,
    config: Config,
    *,
    differ: Differ | None,
    rule_source: RuleSource | None,
    withholds_outputs: bool,
) -> ExtraContext:
    view, sees, place = run.view, run.shadow.model_part.sees, _ProjectPaths(run.setting)
    assert isinstance(view, Record)
    calls = [entry.call for block in view.blocks for entry in block.entries if entry.call]
    named = (path for call in calls for path in (*call.reads, *_written(call)))
    extra = ExtraContext(
        filtered=place.filtered(named),
        outputs=Sight.OUTPUTS in sees and not withholds_outputs,
        hints=view.hints if Sight.HINTS in sees else (),
    )
    if Sight.CHANGES in sees and config.argument_disclosure is not ArgumentDisclosure.REDACTED:
        net = net_changes(view.changes, differ, partial=not view.has_snapshots)
        files = tuple(place.relocated(file) for file in net if not place.is_elsewhere(file.path))
        filtered = place.filtered(file.path for file in files if file.hunks)
        files = tuple(
            replace(file, hunks=(), omission=Omission.UNKNOWN) if file.path in filtered else file
            for file in files
        )
        extra = replace(
            extra,
            changes=Changes(files, net.partial),
            generated=marked_as_generated(files, run.setting.cwd),
        )
    if Sight.RULES in sees and rule_source:
        rules = find_rules(rule_source, place.folder, changed_paths(view.changes))
        extra = replace(extra, rules=tuple(replace(r, path=place.of(r.path)) for r in rules))
    return extra


class EntryView:
    """Gives an entry its output, and takes out the edits that the diff already shows."""

    def __init__(self, extra: ExtraContext, capture: Capture) -> None:
        self._extra = extra
        self._in_diff: dict[str, list[str]] = {}
        # Any other record holds more than the diff covers, and must stay as it is to stay cached.
        if extra.changes and capture is Capture.SINCE_REVIEW:
            for file in extra.changes:
                if file.omission is not Omission.UNKNOWN:
                    self._in_diff.setdefault(paths.base_name(file.path), []).append(file.path)

    def __call__(self, entry: Entry) -> Entry:
        call, result = entry.call, entry.result
        if call is None:
            return entry
        has_output = self._extra.outputs and not any(map(holds_credentials, call.reads))
        if result and not self._extra.filtered.isdisjoint(call.reads):
            result, has_output = replace(result, excerpt=""), False
        if result and result.telling and has_output:
            result = replace(result, excerpt=result.telling)
        if not self._extra.filtered.isdisjoint(_written(call)):
            call = replace(call, shown=_naming(_written(call), "edit_filtered"))
        elif self._extra.changes is not None and (shown := self._without_edits(call)):
            call = replace(call, shown=shown)
        return Entry(entry.seq, entry.kind, call=call, result=result)

    def _without_edits(self, call: ToolCall) -> str | None:
        written = _written(call)
        is_edit = call.kind is ToolKind.EDIT
        if any(map(holds_credentials, written)):
            has_content = is_edit or any(diff.hunks or diff.omission for diff in call.diffs)
            return _naming(written, "edit_withheld") if has_content else None
        in_diff = [path for path in map(self._path_in_diff, written) if path]
        if is_edit and written and len(in_diff) == len(written):
            return _naming(in_diff, "edit_in_changes")
        return None

    def _path_in_diff(self, written: str) -> str | None:
        path = paths.normal(written)
        alike = self._in_diff.get(paths.base_name(path), ())
        same = (other for other in alike if paths.same_file(path, other.replace("../", "")))
        return max(same, key=lambda other: (other == path, len(other)), default=None)


def _written(call: ToolCall) -> list[str]:
    return [*dict.fromkeys((*call.writes, *(diff.path for diff in call.diffs)))]


def _naming(files: Sequence[str], why: str) -> str:
    return f"{', '.join(map(shown_path, dict.fromkeys(files)))} {say(why)}"


class _ProjectPaths:
    """Changes and rules go by the project's root, and the file tools by the session's folder."""

    def __init__(self, setting: AgentEnvironment) -> None:
        self._cwd = setting.cwd and os.path.realpath(setting.cwd)
        self._root = os.path.realpath(setting.root) if setting.root else self._cwd
        self._is_known = bool(setting.cwd or setting.recorded_cwd)
        self.folder = _relative(self._cwd, self._root) if self._cwd and self._root else ""

    def is_elsewhere(self, path: str) -> bool:
        """An edit call outside the project, such as to a scratch file, keeps its absolute path."""
        return self._is_known and (path.startswith(("/", "~/")) or path[1:3] == ":/")

    def of(self, path: str) -> str:
        if not (path and self._cwd and self._root):
            return path
        return _relative(os.path.join(self._root, path), self._cwd)

    def filtered(self, names: Iterable[str]) -> frozenset[str]:
        """Those that have a git filter. If git cannot tell, all in the project are taken to."""
        if not (self._cwd and self._root and os.path.isdir(self._root)):
            return frozenset()
        project, files = Project(self._root), {}
        for name in set(filter(None, names)):
            with suppress(OSError, ToolError):
                files[name] = project.resolve(os.path.join(self._cwd, os.path.expanduser(name)))
        files = {name: file for name, file in files.items() if file != Path(self._root)}
        try:
            with Ignores(Path(self._root)) as ignores:
                found = ignores.filtered(files.values())
        except (OSError, ToolError):
            return frozenset(files)
        return frozenset(name for name, file in files.items() if file in found)

    def relocated(self, file: FileDiff) -> FileDiff:
        # Judged here, since the shorter path may no longer name the folder that gives it away.
        if holds_credentials(file.path):
            file = replace(file, hunks=(), omission=Omission.CREDENTIAL_FILE)
        old_path = file.old_path and self.of(file.old_path)
        return replace(file, path=self.of(file.path), old_path=old_path)


def _relative(path: str, start: str) -> str:
    return Path(os.path.relpath(path, start)).as_posix()


def marked_as_generated(files: Sequence[FileDiff], cwd: str | None) -> frozenset[str]:
    """The diff of a change far down a file does not hold the mark at its top."""
    marked = set()
    for file in files[:_FILES_SNIFFED] if cwd else ():
        try:
            top = read_text(Project(cwd).resolve(file.path), _SNIFFED_BYTES).text.split("\n")
        except (OSError, ToolError):
            continue
        added = {line.text for line in file.added}
        if is_generated("", [line for line in top if line not in added]):
            marked.add(file.path)
    return frozenset(marked)
