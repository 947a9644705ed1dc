import pytest

from shadowd.domain.changes import Changes, FileDiff, Hunk, Line, Sign
from shadowd.domain.findings import Evidence, Finding
from shadowd.runs.model.quoted_lines import with_quoted_lines

DIFF = (
    " one",
    " two",
    " three",
    "+if late:",
    "-    wait()",
    "+    leave()",
    " four",
    " five",
    " six",
)
HUNK = Hunk(tuple(Line(Sign(text[0]), text[1:]) for text in DIFF))


@pytest.mark.parametrize(
    ("evidence", "quoted", "shown"),
    [
        (Evidence("late:\n  leave", "a.py"), ["if late:", "    leave()"], 7),
        (Evidence("wait()"), ["    wait()"], 5),
        (Evidence("one", "./a.py"), ["one"], 3),
        (Evidence("leave()", "b.py"), [], 0),
        (Evidence("wait()", seq=3), [], 0),
    ],
)
def test_a_quote_gets_its_lines_of_the_diff_and_two_on_each_side(evidence, quoted, shown):
    changes = Changes((FileDiff(path="a.py", hunks=(HUNK,)),))
    (placed,) = with_quoted_lines(Finding("", evidence=(evidence,)), changes).evidence
    lines, positions = (placed.diff.lines, placed.diff.quoted) if placed.diff else ((), ())
    assert ([lines[at].text for at in positions], len(lines)) == (quoted, shown)
