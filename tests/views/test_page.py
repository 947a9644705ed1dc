import pytest

from shadowd.domain import notices
from shadowd.domain.codes import Decision, Outcome, Reason, ReportState, Trigger
from shadowd.domain.entries import Entry, EntryKind
from shadowd.domain.findings import Evidence, Finding
from shadowd.domain.reports import Report
from shadowd.domain.runs import Progress, RunLabel
from shadowd.domain.usage import Usage
from shadowd.views import words
from shadowd.views.page import write_page
from shadowd.views.timeline import Timeline

MARKUP = "<img src=x onerror=alert(1)>"


def ended(run_id, outcome, usage):
    run = RunLabel(run_id, "review", MARKUP, 1, (Trigger.COMPLETION,), 1, MARKUP)
    return notices.RunEnded(run, outcome, None, None, 5, Progress(usage=usage))


def timeline_of(content, *, complete=True):
    prompt = Entry(1, EntryKind.PROMPT, MARKUP)
    finding = Finding(content=content, refs=(1,), evidence=(Evidence(MARKUP, path=MARKUP),))
    report = Report(
        id="r", shadow_id="review", name=MARKUP, run_id="a", captured_through_seq=1, advice=finding
    )
    timeline = Timeline(MARKUP, complete=complete)
    for notice in (
        notices.EntriesWritten((prompt, Entry(2, EntryKind.AGENT, "Done."))),
        notices.Scheduled(1, 0.9, False, (notices.Ruling("idle", Decision.ROLL_MISSED),)),
        ended("a", Outcome.REPORT, Usage(100, 10, cost_usd=0.5)),
        ended("b", Outcome.SILENT, Usage(100, 10, cost_usd=0.25)),
        notices.ReportMade(report, (prompt,)),
        notices.ReportMoved(report, ReportState.SENT),
        notices.ReportMoved(report, ReportState.INBOX, Reason.HOST_DROPPED),
    ):
        timeline.add(notice)
    return timeline


def page_of(folder, content, *, replayed):
    write_page(folder / "page.html", [timeline_of(content)], replayed=replayed)
    return (folder / "page.html").read_text("utf-8")


def test_no_text_becomes_markup_or_an_outside_link(tmp_path):
    content = f"{MARKUP} ![a](http://127.0.0.1/a) [b](http://127.0.0.1/b) <http://127.0.0.1/c>"
    page = page_of(tmp_path, content, replayed=True)
    assert "<img" not in page
    assert 'href="http' not in page
    assert "&lt;img src=x onerror=alert(1)&gt;" in page


def test_a_card_links_known_entries_and_tells_the_fate_and_who_did_not_run(tmp_path):
    page = page_of(tmp_path, "See #2 and #7, not `#2`.", replayed=False)
    assert 'See <a href="#s1-2">#2</a> and #7, not <code>#2</code>.' in page
    for told in (
        "inbox: the host could not use",
        "found nothing",
        "not picked for this spot check",
        "$0.75",
    ):
        assert told in page


def test_a_lean_timeline_keeps_the_totals_and_only_what_reports_need():
    timeline = timeline_of("Wrong.", complete=False)
    tally = timeline.tallies["review"]
    assert (list(timeline.cards), list(timeline.entries)) == (["a"], [1])
    assert (tally.runs, tally.sent, tally.held, tally.usage.tokens) == (2, 0, 1, 220)


@pytest.mark.parametrize(
    ("usages", "shown"),
    [
        ([Usage()], ("not reported", "unknown")),
        ([Usage(9, 1)], ("10", "unknown")),
        ([Usage(9, 1), Usage(9, 1, cost_usd=2)], ("20", "over $2.00")),
    ],
)
def test_what_is_unknown_is_not_shown_as_zero(usages, shown):
    timeline = Timeline("")
    for index, usage in enumerate(usages):
        timeline.add(ended(str(index), Outcome.SILENT, usage))
    tally = timeline.tallies["review"]
    assert (words.tokens(tally), words.cost(tally)) == shown
