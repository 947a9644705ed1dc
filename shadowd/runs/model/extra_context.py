"""Gathers what a Shadow's `sees` setting adds to its prompt: the diff, outputs, rules and hints.

The user's disclosure settings limit what is gathered. It reads files, so call it in a thread.
"""

from collections.abc import Container, Iterable, Sequence
from dataclasses import replace

from shadowd.domain import paths
from shadowd.domain.calls import ToolCall, ToolKind
from shadowd.domain.change_log import Differ, changed_paths, net_changes
from shadowd.domain.changes import Changes, FileDiff, Omission
from shadowd.domain.config import ArgumentDisclosure, Config
from shadowd.domain.entries import Entry, Record
from shadowd.domain.findings import Finding
from shadowd.domain.reports import GivenHint
from shadowd.domain.runs import Run
from shadowd.domain.shadow import Capture, Sight
from shadowd.domain.types import frozen
from shadowd.masking.text import mask
from shadowd.project.git import has_attributes_file
from shadowd.project.rule_files import RuleFile, RuleSource, find_rules
from shadowd.runs.model.diff import holds_credentials, shown_path
from shadowd.runs.model.project_paths import ProjectPaths
from shadowd.runs.model.prompt_text import say


@frozen(kw_only=True)
class ExtraContext:
    """All paths here are relative to the session's folder, as in the Shadow's file tools."""

    changes: Changes | None = None
    part: Changes | None = None
    """The part of `changes` that this request shows, or None if it shows them all."""
    part_note: str = ""
    filtered: frozenset[str] = frozenset()
    """The paths in the agent's calls whose files have a git filter, such as git-crypt."""
    outputs: bool = False
    rules: tuple[RuleFile, ...] = ()
    hints: tuple[GivenHint, ...] = ()
    open_findings: tuple[Finding, ...] = ()
    """The Shadow's open findings in the changed files. Their paths start at the project's root."""


def gather_context(
    run: Run,
    config: Config,
    *,
    differ: Differ | None,
    rule_source: RuleSource | None,
    withholds_outputs: bool,
    own_rules: Sequence[str] = (),
) -> ExtraContext:
    view, sees, project_paths = run.view, run.shadow.model_part.sees, ProjectPaths(run.setting)
    assert isinstance(view, Record)
    entries = [entry for block in view.blocks for entry in block.entries]
    calls = [entry.call for entry in entries if entry.call]
    # Looking a path up is slow, so a file that was only read matters only if its output is shown.
    quoting = (
        entry.call
        for entry in entries
        if entry.call and entry.result and (entry.result.excerpt or entry.result.key_lines)
    )
    named = [path for call in quoting for path in call.reads]
    named += (path for call in calls for path in _written(call))
    extra = ExtraContext(
        filtered=project_paths.filtered(named),
        outputs=Sight.OUTPUTS in sees and not withholds_outputs,
        hints=view.hints if Sight.HINTS in sees else (),
    )
    may_show_code = config.argument_disclosure is not ArgumentDisclosure.REDACTED
    if may_show_code and run.open_findings:
        written = (project_paths.from_root(path) for call in calls for path in _written(call))
        changed = {*changed_paths(view.changes), *written}
        extra = replace(extra, open_findings=findings_in(changed, run.open_findings))
    if Sight.CHANGES in sees and may_show_code:
        net = net_changes(view.changes, differ, partial=not view.has_snapshots)
        files = tuple(
            project_paths.with_session_paths(file)
            for file in net
            if not project_paths.is_outside(file.path)
        )
        filtered = project_paths.filtered(it.path for it in files if it.hunks or it.omission)
        # Files with a git filter are not shown to the model. If the change itself edits git's
        # attributes, it could be hiding its own code, so those files must not count as reviewed.
        is_doubtful = project_paths.has_failed or has_attributes_file(it.path for it in files)
        files = tuple(
            _withheld(file, is_doubtful=is_doubtful)
            if file.path in filtered
            else project_paths.marked_if_binary(file)
            for file in files
        )
        extra = replace(extra, changes=Changes(files, net.partial))
    if Sight.RULES in sees and rule_source:
        rules = find_rules(
            rule_source, project_paths.folder, changed_paths(view.changes), run.setting.root or ""
        )
        extra = replace(
            extra, rules=tuple(replace(r, path=project_paths.from_cwd(r.path)) for r in rules)
        )
    if Sight.RULES in sees and own_rules:
        own = RuleFile(say("own_rules"), mask("\n".join(f"- {rule}" for rule in own_rules)))
        extra = replace(extra, rules=(own, *extra.rules))
    return extra


def _withheld(file: FileDiff, *, is_doubtful: bool) -> FileDiff:
    needs_reading = is_doubtful and paths.is_code(file.path)
    return replace(
        file, hunks=(), omission=Omission.UNKNOWN if needs_reading else Omission.FILTERED
    )


def findings_in(files: Container[str], findings: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(it for it in findings if any(place.path in files for place in it.locations))


class EntryView:
    """Adapts an entry for one Shadow: adds its output, and removes withheld or repeated edits."""

    def __init__(self, extra: ExtraContext, capture: Capture) -> None:
        self._extra = extra
        self._in_diff: dict[str, list[str]] = {}
        # With `since-review`, an edit is left out of the conversation if the diff shows it. Other
        # captures also send older entries, and changing those would spoil the provider's cache.
        if extra.changes and capture is Capture.SINCE_REVIEW:
            for file in extra.changes:
                if file.omission not in (Omission.UNKNOWN, Omission.FILTERED):
                    self._in_diff.setdefault(paths.base_name(file.path), []).append(file.path)

    def __call__(self, entry: Entry) -> Entry:
        call, result = entry.call, entry.result
        if call is None:
            return entry
        has_output = self._extra.outputs and not any(map(holds_credentials, call.reads))
        if result and not self._extra.filtered.isdisjoint(call.reads):
            result, has_output = replace(result, excerpt=""), False
        if result and result.key_lines and has_output:
            result = replace(result, excerpt=result.key_lines)
        if not self._extra.filtered.isdisjoint(_written(call)):
            call = replace(call, shown=_placeholder(_written(call), "edit_filtered"))
        elif shown := self._without_edits(call):
            call = replace(call, shown=shown)
        return Entry(entry.seq, entry.kind, call=call, result=result)

    def _without_edits(self, call: ToolCall) -> str | None:
        written = _written(call)
        is_edit = call.kind is ToolKind.EDIT
        if any(map(holds_credentials, written)):
            has_content = is_edit or any(diff.hunks or diff.omission for diff in call.diffs)
            return _placeholder(written, "edit_withheld") if has_content else None
        in_diff = [path for path in map(self._path_in_diff, written) if path]
        if is_edit and written and len(in_diff) == len(written):
            return _placeholder(in_diff, "edit_in_changes")
        return None

    def _path_in_diff(self, written: str) -> str | None:
        path = paths.normal(written)
        alike = self._in_diff.get(paths.base_name(path), ())
        same = (other for other in alike if paths.same_file(path, other.replace("../", "")))
        return max(same, key=lambda other: (other == path, len(other)), default=None)


def writes_credentials(entries: Iterable[Entry]) -> bool:
    written = {path for entry in entries if entry.call for path in entry.call.writes}
    return any(map(holds_credentials, written))


def _written(call: ToolCall) -> list[str]:
    if not (call.writes or call.diffs):
        return []
    return [*dict.fromkeys((*call.writes, *(diff.path for diff in call.diffs)))]


def _placeholder(files: Sequence[str], why: str) -> str:
    return f"{', '.join(map(shown_path, dict.fromkeys(files)))} {say(why)}"
