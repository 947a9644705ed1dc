"""The sentences that the review's terminal, Markdown and SARIF formats share."""

from collections.abc import Iterator, Mapping, Sequence

from shadowd.domain.text import count, shadow_label
from shadowd.offline.review.result import Gap, Remark, Review

_FILES_NAMED = 30


def headline(review: Review) -> str:
    found = count(len(review.findings), "finding")
    if review.gaps:
        so_far = f", with {found} so far" if review.findings else ""
        return f"The review could not finish{so_far}."
    if not review.files:
        return "There are no changes to review."
    return f"{found if review.findings else 'No findings'} in {_scope(review)}."


def _scope(review: Review) -> str:
    kind = "changed" if review.base else "staged" if review.is_staged else "uncommitted"
    files = count(len(review.files), f"{kind} file")
    return f"{files} since the merge base with {review.base}" if review.base else files


def accounts(review: Review) -> Iterator[str]:
    """Yield lines that say what was settled, which Shadows ran on what, and what it cost."""
    for settlement in review.settled:
        yield f"{settlement.id} is {settlement.state}: {settlement.why}".removesuffix(": ")
    if any(finding.is_old for finding in review.findings):
        yield "A finding stays open until a review finds it fixed, or `shadowd feedback ID wrong`."
    if review.ran:
        parts = f" The diff was cut into {review.parts} parts." if review.parts > 1 else ""
        yield f"Ran: {', '.join(_shadow(each.id, review) for each in review.ran)}.{parts}"
    if review.files and review.skipped:
        skipped = {_shadow(key, review): why for key, why in review.skipped.items()}
        yield f"Not run: {_by_reason(skipped)}."
    if review.left_out:
        yield f"Not shown to a model: {_by_reason(review.left_out)}."
    if review.usage.counted_tokens:
        yield f"Used {review.usage.text}."


def title(remark: Remark) -> str:
    return f"{remark.title} (already open)".lstrip() if remark.is_old else remark.title


def hint_text(hint: Remark) -> str:
    place = f" at {hint.places[0]}" if hint.id and hint.places else ""
    return f"Hint from {hint.shadow.name}{place}: {hint.text}"


def gap_text(gap: Gap, review: Review) -> str:
    text = f"{_shadow(gap.shadow_id, review)}: {gap.message}" if gap.shadow_id else gap.message
    return f"{text} Not reviewed: {_named(gap.files)}." if gap.files else text


def _shadow(shadow_id: str, review: Review) -> str:
    return shadow_label(shadow_id, review.names.get(shadow_id, ""))


def _by_reason(reasons: Mapping[str, str]) -> str:
    groups: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        groups.setdefault(reason, []).append(name)
    return "; ".join(f"{_named(names)} ({reason})" for reason, names in groups.items())


def _named(names: Sequence[str]) -> str:
    more = len(names) - _FILES_NAMED
    shown = ", ".join(names[:_FILES_NAMED])
    return f"{shown} and {more} more (see --format json)" if more > 0 else shown
