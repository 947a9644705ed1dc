"""Fuzz targets for what reads diffs and shell commands. Each checks the result, where it can."""

import difflib
import os
import tempfile
from collections import Counter
from itertools import pairwise
from pathlib import Path

from shadowd.domain.change_log import Change, changed_paths, net_changes
from shadowd.domain.changes import Sign
from shadowd.intake import outputs
from shadowd.intake.edits import FileEdit, diffs_of, patch_edits
from shadowd.intake.key_lines import key_lines
from shadowd.intake.outputs import read_tally
from shadowd.intake.shell_calls import classify
from shadowd.project import objects
from shadowd.project.git import Git
from shadowd.project.hunks import masked_hunks
from tests.support.repository import Repository
from tests.support.tracking import Session

APART = b"\n%%\n"
"""Between the texts in one input."""
_CODE = b"def f(a):\n    if a:\n        return 1\n    return 2\n\n-- note\nx = 1\n"
_KEY = b"-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASC\n-----END PRIVATE KEY-----\n"
_VERSIONS = [
    APART.join([_CODE, _CODE.replace(b"1", b"3"), _CODE + b"++ y\n"]),
    APART.join([_CODE, _CODE + _KEY, b'password = "hunter2hunter2"\r\n']),
    APART.join([b"-- a\nx\n", b"++ b\nx\n"]),
    APART.join([b"a\nb\na\nb", b"b\na\nc", b"a\nb\na\nb"]),
]
SEEDS = {
    "patches": [
        b"*** Begin Patch\n*** Update File: a.py\n*** Move to: b.py\n@@ def f():\n-a\n+b\n c\n"
        b"*** Add File: c.py\n+x\n*** Delete File: d.py\n*** End Patch",
        b"--- a/a.py\n+++ b/a.py\n@@ -1,2 +1,2 @@ f\n-a\n+b\n c\n--- /dev/null\n+++ b/n\n@@\n+x",
        *_VERSIONS,
    ],
    "git": [
        *(b'a b\t"c"\n.py' + APART + texts for texts in _VERSIONS),
        APART.join([b"? \xff", b"@@ -1 +1 @@\n", b"diff --git a/0 b/0\n@@ -1 +1 @@\n"]),
    ],
    "hunks": _VERSIONS,
    "edits": _VERSIONS,
    "shell": [
        b"cd a && sed -i 's/a/b/;2d' t.py; cat > x <<'E'\nskip\nE\nnpm test 2>&1 | tail -n 5",
        b'(cd "$(git rev-parse --show-toplevel)" && uv run pytest -q) || git checkout -- `ls`',
        b"printf '%s\\n' a >> b; echo -e 'x\\ty' | tee c; mv a b; rm -rf d; perl -pi -e s/a/b/ f",
        b"python - <<E\nopen('a.py', 'w').write('x')\nE\nbash -lc 'git reset --hard; make test'",
        b"Set-Content -Path a.txt -Value @'\nx\n'@; Remove-Item .\\b -Recurse; dotnet test",
        b"\x1b[31mFAILED\x1b[0m t.py::a - E\n=== 1 failed, 2 passed in 0.1s ===\nExit code: 1",
    ],
}


def patches(data):
    """As a patch itself, and as two texts whose patch must be read as their difference."""
    _through_the_log(patch_edits(data.decode(errors="replace")))
    old, new = (_short_lines(text) for text in _texts(data, 2))
    patch = "\n".join(difflib.unified_diff(old, new, "a/f", "b/f", lineterm=""))
    files = diffs_of(list(patch_edits(patch)), has_secret=False)
    assert [file.path for file in files] == ["f"] * (old != new)
    _assert_accounts_for(files, old, new)


def git(data):
    """What real git prints of any name and content must be read as just that change."""
    raw_name, *texts = _texts(data, 3)
    name = "f" + os.fsdecode(raw_name[:100].translate(None, b"/\0"))
    with tempfile.TemporaryDirectory() as folder:
        old, new = map(_lines, texts)
        (edits,) = objects.LineDiffer(Git(20), Path(folder)).between([tuple(texts)])
        for edit in reversed(edits):
            old[edit.old.start : edit.old.stop] = new[edit.new.start : edit.new.stop]
        assert old == new

        # Some names are those of credential files, which snapshots leave out.
        tracked, added = f"{name}.c", f"{name}.h"
        repo = Repository.create(Path(folder, "project"), {tracked: texts[0]})
        session = Session(repo.path, Path(folder, "state"))
        session.prompt()
        repo.write({tracked: texts[1] + b"\nmore", added: b"new"})
        paths = {step.path for step in session.answer().steps}
        assert paths == {tracked, added} or texts[0].endswith(b"more")
        assert {diff.path for diff in session.diffs()} <= paths
        session.tracker.close()


def hunks(data):
    """Masking moves no line, and every changed line is shown once, in order."""
    old, new = _texts(data, 2)
    matcher = difflib.SequenceMatcher(None, _lines(old)[:200], _lines(new)[:200])
    edits = [
        objects.LineEdit(range(a, b), range(c, d))
        for tag, a, b, c, d in matcher.get_opcodes()
        if tag != "equal"
    ]
    found = masked_hunks("a.py", old.decode(errors="replace"), new.decode(errors="replace"), edits)
    lines = [line for hunk in found for line in hunk.lines]
    for sign, side in ((Sign.REMOVED, "old"), (Sign.ADDED, "new")):
        numbers = [line.number - 1 for line in lines if line.sign is sign]
        assert numbers == [number for edit in edits for number in getattr(edit, side)]
    shown = [line.number for line in lines if line.sign is not Sign.REMOVED]
    assert shown == sorted(set(shown))


def edits(data):
    """The net of edit calls from each text to the next is the difference of first and last."""
    versions = [_short_lines(text) for text in data.split(APART)[:6]]
    calls = []
    for old, new in pairwise(versions):
        for group in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(len(data) % 3):
            before, after = old[group[0][1] : group[-1][2]], new[group[0][3] : group[-1][4]]
            texts = ("".join(f"{line}\n" for line in side) for side in (before, after))
            calls.append(FileEdit.of_part("f", *texts))
    _assert_accounts_for(_through_the_log(calls, has_secret=False), versions[0], versions[-1])


def shell(data):
    """As a command of either kind of shell, and as a command's output."""
    text = data.decode(errors="replace")
    for windows in (False, True):
        _through_the_log(classify(text, windows=windows).edits)
    window = outputs.window(text)
    outputs.shows_no_tests(window, read_tally(window))
    outputs.shows_failure(window, text, has_counts=False)
    outputs.names_blamed(window)
    outputs.ends_badly(window)
    outputs.stated_exit_code(text)
    assert len(key_lines(text, 500)) <= 500


def _through_the_log(calls, *, has_secret=True):
    diffs = (diff for call in calls for diff in diffs_of([call], has_secret))
    log = [Change(seq, diff) for seq, diff in enumerate(diffs)]
    net = net_changes(log, None, partial=False)
    assert sorted(changed_paths(log)) == [file.path for file in net]
    return net.files


def _assert_accounts_for(files, old, new):
    lines = Counter(old)
    for file in files:
        lines.update(line.text for line in file.added)
        lines.subtract(line.text for line in file.removed)
    assert lines == Counter(new)


def _texts(data, count):
    return (data.split(APART) + [b""] * count)[:count]


def _lines(text):
    return text.removesuffix(b"\n").split(b"\n") if text else []


def _short_lines(text):
    """Within the bounds on a call's diff, past which it is cut on purpose."""
    return [line[:200].decode(errors="replace").rstrip("\r") for line in _lines(text)[:100]]
