"""A person is given words where a program is given codes."""

import pytest

from shadowd.domain.codes import Reason, Trigger
from shadowd.views import words


@pytest.mark.parametrize("code", sorted(set(Reason) - {Reason.CANCELLED}))
def test_every_reason_has_words_of_its_own(code):
    assert words.reason(code) != code.replace("_", " ").lower()


def test_every_trigger_has_words():
    assert words.TRIGGERS.keys() == set(Trigger)


def test_a_code_from_a_newer_version_is_still_readable():
    assert words.whereabouts("inbox", "TOO_LATE") == "in the inbox: too late"
