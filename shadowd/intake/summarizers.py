"""Summarizes a tool call and its result as masked facts, so that the raw text is not kept."""

import json
from contextlib import suppress
from itertools import islice
from math import isfinite
from pathlib import PurePosixPath

from shadowd.domain.calls import Quality, SuiteTally, ToolCall, ToolKind, ToolResult, Trait
from shadowd.domain.config import ArgumentDisclosure, ResultDisclosure
from shadowd.domain.paths import is_code
from shadowd.domain.text import compiled, count
from shadowd.intake import outputs
from shadowd.intake.edits import diffs_of, kept_path
from shadowd.intake.host_tools import read_call
from shadowd.intake.key_lines import key_lines
from shadowd.intake.outputs import read_tally
from shadowd.masking.credential_files import is_credential
from shadowd.masking.text import MASK, mask

_KEPT_EACH, _KEPT_TOTAL = 32_000, 64_000
_SHOWN_EACH, _SHOWN_TOTAL = 2_000, 6_000
_LONGEST_SUBJECT = 100
_LONGEST_COMMAND = 2_000
_KEY_CHARS_OF_SUCCESS, _KEY_CHARS_OF_FAILURE = 400, 1500
_MOST_FILES = 200
# An agent varies these arguments without changing what the call does.
_INCIDENTAL = frozenset(
    ("description", "explanation", "justification", "timeout", "timeout_ms", "yield_time_ms")
)


def describe_call(
    id: str, name: str, arguments: object, disclosure: ArgumentDisclosure
) -> ToolCall:
    """Summarizes a call. `arguments` is any parsed JSON or a string, and `name` is masked."""
    shortener = _ArgumentCopier(_KEPT_EACH, _KEPT_TOTAL, masks=True)
    kept = shortener.dump({} if arguments is None else arguments)
    has_secret = MASK in kept or not shortener.is_whole
    kind, activity = read_call(name, arguments)
    return ToolCall(
        id=id,
        name=name,
        kind=kind,
        arguments=kept,
        shown=_shown(kept, disclosure),
        digest=outputs.digest(name + _essential_arguments(arguments, kept)),
        quality=tuple(dict.fromkeys(activity.quality)),
        reads=_files(activity.reads, has_secret),
        writes=_files([edit.path for edit in activity.edits], has_secret),
        mutates=bool(activity.edits),
        diffs=diffs_of(activity.edits[:_MOST_FILES], has_secret),
        command=_command(activity.command, has_secret),
        scripts=_files(activity.scripts, has_secret),
        folders=_files(activity.folders, has_secret),
        traits=tuple(sorted(activity.traits)),
        subject=_subject(activity.subject or name, has_secret),
        job=activity.job and outputs.digest(activity.job),
    )


def describe_result(
    call: ToolCall,
    text: str,
    *,
    is_error: bool,
    exit_code: int | None,
    disclosure: ResultDisclosure,
    keeps_output: bool = False,
) -> ToolResult:
    runs = call.kind is ToolKind.SHELL or Trait.POLLS in call.traits or bool(call.quality)
    runs = runs or (Trait.OPAQUE in call.traits and "test" in call.name.lower())
    if exit_code is None and (runs or (call.mutates and text.startswith(("Exit code", "{")))):
        exit_code = outputs.stated_exit_code(text)
    failed = is_error or bool(exit_code) or (call.mutates and _is_rejected_edit(text))
    refused = (failed or (runs and exit_code is None)) and outputs.is_refusal(text)
    pending = runs and exit_code is None and outputs.is_pending(text)
    output = outputs.window(text) if runs and _may_report_tests(call) else ""
    tally = read_tally(output) if output else None
    failing = () if refused else _failing(call, output, tally, failed)
    ignores_numbers = runs and bool(failed or call.quality or tally)
    is_read = call.kind is ToolKind.READ
    digest = (
        outputs.digest(text)
        if is_read
        else outputs.fingerprint(text, ignores_numbers=ignores_numbers)
    )
    return ToolResult(
        call_id=call.id,
        summary=_summary(call, text, failed or bool(failing), pending, exit_code, tally),
        excerpt=outputs.excerpt(text) if disclosure is ResultDisclosure.EXCERPT else "",
        key_lines=_kept_key_lines(call, text, failed or bool(failing)) if keeps_output else "",
        failed=failed,
        exit_code=exit_code,
        digest=digest,
        changed_files=call.mutates and not refused and (not failed or _failed_after_edit(call)),
        quality_failed=bool(failing),
        tally=tally,
        failing=failing,
        ends_badly=Trait.HIDES_EXIT in call.traits and outputs.ends_badly(output),
        ran_nothing=Quality.TEST in call.quality and outputs.shows_no_tests(output, tally),
        pending=pending,
        job=outputs.job_of(text) if pending else "",
        in_progress=_may_ask_for_progress(call) and outputs.is_in_progress(text),
        refused=refused,
        blamed=outputs.names_blamed(output) if Quality.TEST in failing else (),
    )


def describe_tally(tally: SuiteTally) -> str:
    errors = "error" if tally.errors == 1 else "errors"
    counts = (tally.failed, "failed"), (tally.errors, errors), (tally.passed, "passed")
    return ", ".join(f"{n} {word}" for n, word in (*counts, (tally.skipped, "skipped")) if n)


def _files(paths: list[str], has_secret: bool) -> tuple[str, ...]:
    if not paths:
        return ()
    kept = [kept_path(path, has_secret) for path in paths[:_MOST_FILES]]
    return tuple(dict.fromkeys(filter(None, kept)))


def _shown(kept: str, disclosure: ArgumentDisclosure) -> str:
    if disclosure is ArgumentDisclosure.REDACTED:
        return "…"
    if disclosure is ArgumentDisclosure.FULL or len(kept) <= _SHOWN_EACH:
        return kept
    try:
        value = json.loads(kept)
    except ValueError:  # Masking a number or a key can leave text that is no longer JSON.
        value = kept
    return _ArgumentCopier(_SHOWN_EACH, _SHOWN_TOTAL, masks=False).dump(value)


def _essential_arguments(arguments: object, kept: str) -> str:
    """Returns the arguments that decide whether two calls are the same call."""
    if not isinstance(arguments, dict) or _INCIDENTAL.isdisjoint(arguments):
        return kept
    with suppress(ValueError):
        fields = json.loads(kept)
        essential = sorted(item for item in fields.items() if item[0] not in _INCIDENTAL)
        return repr(essential) if essential else kept
    return kept


def _command(script: str, has_secret: bool) -> str:
    script = script[:_KEPT_EACH]
    return (mask(script) if has_secret else script).strip()[:_LONGEST_COMMAND]


def _kept_key_lines(call: ToolCall, text: str, failed: bool) -> str:
    """Returns the key lines of a command's or a sub-agent's output.

    A file's content is never kept. A Shadow must use its own tools, which refuse secret files.
    """
    if Trait.DELEGATES in call.traits and call.kind is not ToolKind.SHELL:
        return key_lines(text, _KEY_CHARS_OF_FAILURE)
    if call.kind is not ToolKind.SHELL and Trait.POLLS not in call.traits and not call.quality:
        return ""
    words = set(compiled(r"[\s;|&<>()'\"=,]++").split(call.command.replace("\\", "/")))
    only_reads = Trait.INERT in call.traits and call.reads and not _may_report_tests(call)
    if only_reads or any(is_credential(PurePosixPath(word)) for word in {*words, *call.reads}):
        return ""
    return key_lines(text, _KEY_CHARS_OF_FAILURE if failed else _KEY_CHARS_OF_SUCCESS)


def _subject(text: str, has_secret: bool) -> str:
    text = text[:_KEPT_EACH]
    line = (mask(text) if has_secret else text).strip().partition("\n")[0].replace("`", "'")
    return line if len(line) <= _LONGEST_SUBJECT else f"{line[:_LONGEST_SUBJECT]}…"


def _is_rejected_edit(text: str) -> bool:
    """Recognises a failed edit, which some hosts report in the text and not with an error flag."""
    return text.startswith(("apply_patch verification failed", "<tool_use_error>", "ERROR:"))


def _failed_after_edit(call: ToolCall) -> bool:
    """Says whether a failed call has still written its file, as in `cat > a.py && python a.py`."""
    return call.kind is ToolKind.SHELL and bool(call.quality or Trait.OPAQUE in call.traits)


def _may_ask_for_progress(call: ToolCall) -> bool:
    if call.kind is ToolKind.SHELL and call.reads:
        return not any(map(is_code, call.reads))
    return call.kind in (ToolKind.SHELL, ToolKind.OTHER) and not (call.quality or call.mutates)


def _may_report_tests(call: ToolCall) -> bool:
    """Says whether test counts in the output come from a run, and not from a file or a search."""
    if Trait.INERT in call.traits and Trait.POLLS not in call.traits:
        return any(path.endswith((".log", ".out", ".txt")) for path in call.reads)
    return bool(call.quality) or not call.mutates or bool(call.scripts)


def _failing(
    call: ToolCall, output: str, tally: SuiteTally | None, failed: bool
) -> tuple[Quality, ...]:
    if tally and tally.is_red and (Trait.INERT not in call.traits or Trait.POLLS in call.traits):
        return (Quality.TEST,)
    if not call.quality:
        return ()
    others = tuple(quality for quality in call.quality if quality is not Quality.TEST)
    if Trait.HIDES_EXIT in call.traits or (failed and Trait.SHARES_EXIT in call.traits):
        failed = outputs.shows_failure(output, call.command, has_counts=tally is not None)
    return (others if tally and others else call.quality) if failed else ()


def _summary(
    call: ToolCall,
    text: str,
    failed: bool,
    pending: bool,
    code: int | None,
    tally: SuiteTally | None,
) -> str:
    parts = ["failed" if failed else "still running" if pending else "ok"]
    if Trait.HIDES_EXIT in call.traits and call.quality:
        parts.append("exit code hidden")
    elif code is not None:
        parts.append(f"exit {code}")
    if tally and (counts := describe_tally(tally)):
        parts.append(counts)
    elif call.kind is not ToolKind.EDIT:
        lines = text.count("\n") + (not text.endswith("\n"))
        unit = "result line" if call.kind in (ToolKind.SEARCH, ToolKind.LIST) else "line"
        parts.append(count(lines, unit) if text else "no output")
    return ", ".join(parts)


_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False)
_MARGIN = 1 << 14
_DEEPEST = 12
_MOST_ITEMS = 200
# These keys never name a credential, so their values can be masked without looking at the key.
_PLAIN_KEYS = frozenset(
    (
        *("command", "cmd", "description", "workdir", "timeout", "path", "file_path", "filePath"),
        *("content", "offset", "limit", "pattern", "input", "edits", "replace_all", "oldText"),
        *("newText", "old_string", "new_string", "oldString", "newString", "yield_time_ms"),
        "max_output_tokens",
    )
)


class _ArgumentCopier:
    """Copies a call's arguments as JSON, with a size limit for each string and for the whole."""

    def __init__(self, each: int, total: int, *, masks: bool) -> None:
        self._each, self._left, self._masks = each, total, masks
        self._keys_are_plain = True
        self.is_whole = True

    def dump(self, value: object) -> str:
        text = _ENCODER.encode(self._copy(value, 0))
        return text if self._keys_are_plain or not self._masks else mask(text)

    def _copy(self, value: object, depth: int) -> object:
        self._left -= 4
        if isinstance(value, str):
            return self._string(value)
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, int | float):
            return value if abs(value) < 1e30 and isfinite(value) else "…"
        if depth < _DEEPEST and isinstance(value, dict):
            return self._mapping(value, depth)
        if depth < _DEEPEST and isinstance(value, list | tuple):
            self._keys_are_plain &= not any(isinstance(item, str) for item in value[:_MOST_ITEMS])
            items = [self._copy(v, depth + 1) for v in value[:_MOST_ITEMS] if self._left > 0]
            return items + self._omitted(len(value) - len(items))
        return self._omitted(1)[0]

    def _mapping(self, value: dict[object, object], depth: int) -> dict[str, object]:
        copied = {}
        for key, item in islice(value.items(), _MOST_ITEMS):
            if self._left <= 0 and depth:
                break
            self._keys_are_plain &= key in _PLAIN_KEYS
            name = str(key) if key in _PLAIN_KEYS else self._string(str(key))
            copied[name] = self._copy(item, depth + 1)
        return copied | dict.fromkeys(self._omitted(len(value) - len(copied)))

    def _omitted(self, count: int) -> list[str]:
        self.is_whole &= not count
        return [f"[… {count} more]"] if count else []

    def _string(self, text: str) -> str:
        room, size = max(120, min(self._each, self._left)), len(text)
        if self._masks and size > room + _MARGIN:
            # The margin lets masking see the whole of a credential that straddles the cut.
            masked = mask(text[: room + _MARGIN])
            head = masked[: min(room, max(0, len(masked) - _MARGIN // 2))]
            self._left -= room
            self.is_whole = False
            return f"{head}[… {size - len(head)} more characters]"
        text = mask(text) if self._masks else text
        self._left -= min(room, len(text))
        if len(text) <= room:
            return text
        self.is_whole = False
        tail = room // 4
        return f"{text[: room - tail]}[… {len(text) - room} more characters]{text[-tail:]}"
