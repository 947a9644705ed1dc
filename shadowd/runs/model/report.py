"""The `report_to_main` tool: turns a model's arguments into verified and masked findings."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, Field, Json, StringConstraints, ValidationError
from pydantic_core import from_json

from shadowd.domain.codes import Verdict
from shadowd.domain.entries import EntryKind
from shadowd.domain.errors import InvalidInputError
from shadowd.domain.findings import Evidence, Finding, FindingState, Settlement
from shadowd.domain.ports import Workspace
from shadowd.domain.reports import Correction
from shadowd.domain.runs import Run
from shadowd.domain.shadow import Shadow
from shadowd.domain.text import letters
from shadowd.masking.text import mask, scrubbed
from shadowd.runs.model.briefing import Briefing
from shadowd.runs.model.corrections import corrections_in
from shadowd.runs.model.evidence import false_citations, verify, with_locations
from shadowd.runs.tools.tool import field_errors

_MAX_PROBLEMS = 8
_MAX_ITEMS = 100
_QUOTED = re.compile(r"""["“«「](.+?)["”»」]|(?<!\w)['‘](.+?)['’](?!\w)""", re.DOTALL)
# A quote of the person must be this long. A shorter one, such as a function's name, does not show
# what they want.
_MIN_WISH_BYTES = 10

_Model = TypeVar("_Model", bound=BaseModel)
_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class _Quote(BaseModel):
    quote: str
    path: str | None = None
    seq: int | None = None


class _GivenFinding(BaseModel):
    content: _Text
    title: str | None = None
    verdict: Verdict | None = None
    severity: float | None = Field(default=None, ge=0, le=1)
    refs: list[int] | None = Field(default=None, max_length=8)
    evidence: list[_Quote] | None = Field(default=None, max_length=16)
    data: Any = None


class _GivenSettlement(BaseModel):
    id: _Text
    state: Literal["fixed", "dismissed", "open"]
    why: str = ""


class _ReportArguments(BaseModel, extra="allow"):
    """The items are checked one by one. Some models send a list as a string of JSON."""

    findings: list[Any] | Json[list[Any]] | None = None
    settled: list[Any] | Json[list[Any]] | None = None
    rules: Any = None


@dataclass(slots=True)
class CheckedReport:
    findings: list[Finding] = field(default_factory=list)
    settlements: list[Settlement] = field(default_factory=list)
    corrections: list[Correction] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """Why the other items were refused."""
    lacks_finding: bool = False
    """Whether a refused item may have been a finding, in which case a fault may go unreported."""


def check_report(
    arguments: str, run: Run, briefing: Briefing, workspace: Workspace | None
) -> CheckedReport:
    """Verify each finding and settlement by itself. Call it in a thread."""
    try:
        findings, settlements, rules = _items(arguments)
    except InvalidInputError as error:
        return CheckedReport(problems=[str(error)], lacks_finding=True)
    report = CheckedReport(corrections=corrections_in(rules, run, briefing.holdout))
    for label, item in findings.items():
        try:
            report.findings.append(_finding(item, run.shadow, briefing, workspace))
        except InvalidInputError as error:
            report.problems.append(f"{label}{error}")
    report.lacks_finding = bool(report.problems)
    for label, item in settlements.items():
        try:
            if settlement := _settlement(item, run, briefing):
                report.settlements.append(settlement)
        except InvalidInputError as error:
            report.problems.append(f"{label}{error}")
    return report


def _items(arguments: str) -> tuple[dict[str, object], dict[str, object], object]:
    """Parse a report into findings, settlements and rules. Labels name the items in errors."""
    try:
        value = _strict_json(arguments)
    except (ValueError, TypeError) as error:
        raise _refusal([f"arguments: not valid JSON ({error})"]) from None
    given = _parsed(_ReportArguments, value)
    if max(len(given.findings or ()), len(given.settled or ())) > _MAX_ITEMS:
        raise _refusal([f"arguments: a list may have at most {_MAX_ITEMS} items"])
    findings = {f"findings.{at}: ": item for at, item in enumerate(given.findings or ())}
    alone = given.model_extra or {}
    has_no_list = given.findings is None and given.settled is None and given.rules is None
    # If there are `findings`, a `content` with no evidence only sums them up, so it is ignored.
    if has_no_list or (alone.get("content") and (alone.get("evidence") or not findings)):
        findings[""] = alone
    settlements = {f"settled.{at}: ": item for at, item in enumerate(given.settled or ())}
    return findings, settlements, given.rules


def _finding(
    item: object, shadow: Shadow, briefing: Briefing, workspace: Workspace | None
) -> Finding:
    given = _parsed(_GivenFinding, item)
    data = (
        given.data if shadow.model_part.output_schema is None else _decoded_data(given.data, shadow)
    )
    problems = []
    if unseen := set(given.refs or ()).difference(entry.seq for entry in briefing.entries()):
        numbers = ", ".join(f"#{seq}" for seq in sorted(unseen))
        problems.append(f"refs: the record has no entry {numbers}")
    problems += _data_problems(data, shadow)
    evidence = []
    for number, quote in enumerate(given.evidence or ()):
        try:
            evidence.append(verify(Evidence(**quote.model_dump()), briefing, workspace))
        except InvalidInputError as error:
            problems.append(f"evidence.{number}: {error}")
    if shadow.model_part.require_evidence and not given.evidence:
        problems.append("evidence: at least one exact quote is required")
    record = "\n".join((*briefing.work(), *(rule.path for rule in briefing.rule_files)))
    for name, text in (("title", given.title or ""), ("content", given.content)):
        problems += (f"{name}: {it}" for it in false_citations(text, record, workspace))
    if problems:
        raise _refusal(problems)

    def clean(text: str) -> str:
        return mask(briefing.holdout.hide(text))

    finding = Finding(
        content=clean(given.content),
        title=" ".join(clean(given.title or "").split()),
        verdict=given.verdict,
        severity=given.severity,
        refs=tuple(dict.fromkeys(given.refs or ())),
        # Quotes come from text that is already masked, but the model wrote the paths itself.
        evidence=tuple(Evidence(e.quote, e.path and clean(e.path), e.seq) for e in evidence),
        data=scrubbed(data, clean),
    )
    return with_locations(finding, briefing, workspace)


def _settlement(item: object, run: Run, briefing: Briefing) -> Settlement | None:
    given = _parsed(_GivenSettlement, item)
    if given.state == "open":
        return None
    if all(finding.id != given.id for finding in briefing.open_findings):
        raise _refusal(["id: <open_findings> has no finding with this id"])
    if given.state == "dismissed" and not (run.has_user and _quotes_user(given.why, briefing)):
        raise _refusal(
            [
                "why: only the user can dismiss a finding. Copy their exact words from a USER "
                "entry, in double quotes, or leave it open. Nobody else's words count, and a "
                "commit message does not"
            ]
        )
    return Settlement(given.id, FindingState(given.state), mask(briefing.holdout.hide(given.why)))


def _quotes_user(why: str, briefing: Briefing) -> bool:
    prompts = [letters(it.text) for it in briefing.entries() if it.kind is EntryKind.PROMPT]
    quoted = (double or single for double, single in _QUOTED.findall(why))
    return any(
        quote == prompt or (len(quote.encode()) >= _MIN_WISH_BYTES and quote in prompt)
        for quote in map(letters, (why, why.partition(":")[2], *quoted))
        for prompt in prompts
        if quote
    )


def _parsed(model: type[_Model], value: object) -> _Model:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        raise _refusal(field_errors(error)) from None


def _strict_json(text: str) -> object:
    """Parse JSON, but reject what cannot be sent on: lone surrogates, deep nesting, NaN, 1e999."""
    value = from_json(text)
    json.dumps(value, allow_nan=False)
    return value


def _decoded_data(data: object, shadow: Shadow) -> object:
    """Decode `data`. The tool declares it as a JSON string, as some providers require a type."""
    if isinstance(data, str) and _data_problems(data, shadow):
        with suppress(ValueError):
            return _strict_json(data)
    return data


def _data_problems(data: object, shadow: Shadow) -> list[str]:
    if shadow.model_part.output_schema is None:
        return []
    from shadowd.runs.model.output_schema import mismatches

    return mismatches(data, shadow.model_part.output_schema)


def _refusal(problems: list[str]) -> InvalidInputError:
    return InvalidInputError("; ".join(problems[:_MAX_PROBLEMS]))
