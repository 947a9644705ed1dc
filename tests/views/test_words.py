"""A person is given words where a program is given codes."""

from types import SimpleNamespace

import pytest

from shadowd.domain.codes import Outcome, Reason, Trigger
from shadowd.domain.notices import RunEnded
from shadowd.domain.runs import Progress, RunLabel
from shadowd.store.totals import Totals
from shadowd.views import words
from shadowd.views.listings import stats_text


@pytest.mark.parametrize("code", sorted(set(Reason) - {Reason.CANCELLED}))
def test_every_reason_has_words_of_its_own(code):
    assert words.reason(code) != code.replace("_", " ").lower()


def test_every_trigger_has_words():
    assert words.TRIGGERS.keys() == set(Trigger)


def test_a_code_from_a_newer_version_is_still_readable():
    assert words.whereabouts("inbox", "TOO_LATE") == "in the inbox: too late"


def test_a_silent_run_without_a_verdict_is_never_worded_as_clean():
    label = RunLabel("run", "review", "Review", 1, (), 1)
    ended = RunEnded(label, Outcome.SILENT, Reason.NO_VERDICT, None, 5, Progress())
    totals = Totals()
    totals.add_run(ended)
    card = SimpleNamespace(ended=ended, reports=(), kind="model")

    assert words.ending(ended.outcome, ended.reason) == "not reviewed: the model gave no verdict"
    assert words.review_status(card)[:2] == ("failed", "No verdict")
    assert "1: 1 not reviewed" in stats_text("review", totals, None)
    assert list(words.shortfalls([totals])) == [
        "Review: nothing was reviewed (1 of 1 run gave no verdict)."
    ]
    assert totals.missed_all
