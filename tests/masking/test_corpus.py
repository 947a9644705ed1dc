"""Everyday ways to write a secret, and the harmless lines that resemble them. Model-written."""

import json
import re
from pathlib import Path

import pytest

from shadowd.masking.text import MASK, mask

TOKENS = ["q7Zr2LmX9vKd4TnB8wYc3HsJ", "9f86d081884c7d659a2feaa0c55ad015", "hlmegwbcehzqgmua"]
PASSWORDS = ["Tr0ub4dor!x", "hunter22", "Summer2024!", *TOKENS]


def cases(name):
    lines = Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines()
    return [line.replace("⏎", "\n") for line in lines if not re.match("# (?!TODO)", line)]


def each_line(lead):
    return lambda text: "".join(f"{lead}{line}\n" for line in text.split("\n"))


FORMS = {
    "plain": str,
    "added": each_line("+"),
    "removed": each_line("-"),
    "numbered": each_line("    12\t"),
    "crlf": lambda text: f"a\n{text}\nb".replace("\n", "\r\n"),
    "json": lambda text: json.dumps({"content": f"a\n{text}\nb"}),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_secret_is_masked_and_nothing_around_it(form):
    wrong = {}
    for case in cases("secrets.txt"):
        expected = form(re.sub("§|¶|«.*?»", MASK, case))
        for value in PASSWORDS if "¶" in case else TOKENS:
            masked = mask(form(re.sub("«|»", "", re.sub("§|¶", value, case))))
            if masked != expected:
                wrong[case] = masked
    assert wrong == {}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_harmless_lines_stay_whole(form):
    texts = map(form, cases("harmless.txt"))
    assert {text: mask(text) for text in texts if mask(text) != text} == {}
