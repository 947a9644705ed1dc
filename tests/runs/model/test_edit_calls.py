"""Edit calls that touch the same lines add up to a diff that reads as the file does."""

import pytest

from shadowd.domain.change_log import Change, net_changes
from shadowd.domain.changes import FileDiff, FileStatus, Hunk, Line, Sign


def edit(text, status=FileStatus.MODIFIED):
    is_whole = status is FileStatus.WRITTEN
    words = enumerate(text.split(), 1)
    lines = (Line(Sign(w[0].replace("=", " ")), w[1:], n if is_whole else None) for n, w in words)
    return FileDiff(path="a.py", status=status, hunks=(Hunk(tuple(lines)),))


def net(*edits):
    return net_changes([Change(n, each) for n, each in enumerate(edits)], None, partial=True)


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        (["=a -b +c +d =e", "=c -d +x +y"], ["=a -b +c +x +y =e"]),
        (["=a -b +c =e", "=c -e +f"], ["=a -b +c -e +f"]),
        (["=a -b +c", "-c +b"], []),
        (["=a +b", "-x +y"], ["=a +b", "-x +y"]),
        (["+a +b +a", "=a +z"], ["+a +b +a", "=a +z"]),
    ],
)
def test_a_later_edit_goes_where_its_lines_stand(edits, expected):
    hunks = [hunk for file in net(*map(edit, edits)) for hunk in file.hunks]
    assert hunks == [edit(text).hunks[0] for text in expected]


def test_a_file_that_is_written_and_then_edited_is_shown_whole_and_renumbered():
    written = edit("+a +b +c", FileStatus.WRITTEN)
    assert net(written, edit("=a -b +x +y")).files == (edit("+a +x +y +c", FileStatus.WRITTEN),)
