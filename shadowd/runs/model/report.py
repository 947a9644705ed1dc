"""The `report_to_main` tool: turns a model's arguments into a verified and masked finding."""

import json
from contextlib import suppress
from typing import Annotated, Any

from pydantic import BaseModel, Field, StringConstraints, ValidationError
from pydantic_core import from_json

from shadowd.domain.codes import Verdict
from shadowd.domain.errors import InvalidInputError
from shadowd.domain.findings import Evidence, Finding
from shadowd.domain.ports import Workspace
from shadowd.domain.shadow import Shadow
from shadowd.masking.text import mask, scrubbed
from shadowd.runs.model.briefing import Briefing
from shadowd.runs.model.evidence import false_citations, verify
from shadowd.runs.tools.tool import field_errors

_MAX_PROBLEMS = 8


class _Quote(BaseModel):
    quote: str
    path: str | None = None
    seq: int | None = None


class _ReportArguments(BaseModel):
    content: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    verdict: Verdict | None = None
    severity: float | None = Field(default=None, ge=0, le=1)
    refs: list[int] | None = Field(default=None, max_length=8)
    evidence: list[_Quote] | None = Field(default=None, max_length=16)
    data: Any = None


def accept(
    arguments: str, shadow: Shadow, briefing: Briefing, workspace: Workspace | None
) -> Finding:
    """Verify a report, or raise `InvalidInputError` listing its problems. Call it in a thread."""
    given = _parse(arguments)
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
    problems += (f"content: {text}" for text in false_citations(given.content, record, workspace))
    if problems:
        raise _refusal(problems)

    def clean(text: str) -> str:
        return mask(briefing.holdout.hide(text))

    return Finding(
        content=clean(given.content),
        verdict=given.verdict,
        severity=given.severity,
        refs=tuple(dict.fromkeys(given.refs or ())),
        # Quotes come from text that is already masked, but the model wrote the paths itself.
        evidence=tuple(Evidence(e.quote, e.path and clean(e.path), e.seq) for e in evidence),
        data=scrubbed(data, clean),
    )


def _parse(arguments: str) -> _ReportArguments:
    try:
        return _ReportArguments.model_validate(_strict_json(arguments))
    except ValidationError as error:
        raise _refusal(field_errors(error)) from None
    except (ValueError, TypeError) as error:
        raise _refusal([f"arguments: not valid JSON ({error})"]) from None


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
