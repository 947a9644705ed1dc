"""What a diff shows of a change."""

import random
import string

import pytest

from shadowd.domain.changes import FileStatus, Omission, Sign
from shadowd.project import diffs
from tests.support.tracking import CODE, changed

BODY = "".join(f"    step({number})\n" for number in range(20))


def token(length, seed=1):
    return "".join(random.Random(seed).choices(string.ascii_letters + string.digits, k=length))


@pytest.fixture
def diff(repo, track):
    def between(before, after):
        repo.commit(before)
        session = track(repo.path)
        repo.write(after)
        session.turn()
        return {each.path: each for each in session.diffs()}

    return between


@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        ("def run(job):\n", ""),
        ("async def run(\n    job,\n) -> None:\n", ""),
        ("export const run = async (job) => {\n", "};\n"),
        ("func (s *Server) Run(job Job) error {\n", "}\n"),
        ("static int run(int job)\n{\n", "}\n"),
        ("def run(job)\n", "end\n"),
    ],
)
def test_a_hunk_is_headed_by_its_enclosing_function(diff, opening, closing):
    function = f"{opening}{BODY}    if (x) {{\n        old\n    }}\n{BODY}{closing}"
    text = CODE + function + CODE
    (hunk,) = diff({"f": text}, {"f": text.replace("old", "new")})["f"].hunks
    assert hunk.heading == opening.splitlines()[0]


def test_a_long_function_gives_its_heading_and_some_lines(diff):
    text = f"def run():\n{BODY * 4}    old\n{BODY}"
    (hunk,) = diff({"f": text}, {"f": text.replace("old", "new")})["f"].hunks
    assert (hunk.heading, len(hunk.lines)) == ("def run():", 12)


def test_every_line_has_its_number(diff):
    chance = random.Random(7)
    pieces = ["def f():", "    x", "  y\f", "", "}", "@@ -1 +1 @@", "diff --git a/1 b/1", "z\rz"]

    def texts():
        return {
            str(n): "\n".join(chance.choices(pieces, k=chance.randrange(40))) for n in range(80)
        }

    before, after = texts(), texts()
    found = diff(before, after)
    assert len(found) == sum(before[name] != after[name] for name in before)
    for name, file in found.items():
        old, new = before[name].split("\n"), after[name].split("\n")
        lines = [line for hunk in file.hunks for line in hunk.lines]
        for line in lines:
            assert line.text == (old if line.sign is Sign.REMOVED else new)[line.number - 1]
        numbers = [line.number for line in lines if line.sign is not Sign.REMOVED]
        assert numbers == sorted(set(numbers))


def test_renames_are_found(diff):
    found = diff({}, {"a.py": None, "b.py": None, "x/a.py": changed(3), "x/b.py": "b = 1\n"})
    assert [(it.path, it.old_path, it.status, len(it.added)) for it in found.values()] == [
        ("x/a.py", "a.py", FileStatus.RENAMED, 1),
        ("x/b.py", "b.py", FileStatus.RENAMED, 0),
    ]


def test_credentials_are_masked_and_new_ones_named(diff):
    old, new = f"ghp_{token(36)}", f"ghp_{token(36, 2)}"
    key = [token(64, seed) for seed in range(3, 23)]
    pem = "\n".join(["-----BEGIN PRIVATE KEY-----", *key, "-----END PRIVATE KEY-----", ""])
    found = diff(
        {"s.py": f"a = '{old}'\n", "k.txt": pem + "x\n"},
        {"s.py": f"b = '{old}'\nc = '{new}'\n", "k.txt": pem + "y\n", "n.txt": pem[::1] + CODE},
    )
    assert not any(secret in repr(found) for secret in (old, new, *key))
    assert [(it.number, it.credential) for it in found["s.py"].added] == [
        (1, ""),
        (2, "a GitHub token"),
    ]
    assert [(it.number, it.credential) for it in found["k.txt"].added] == [(23, "")]
    assert [it.credential for it in found["n.txt"].added if it.credential] == ["a private key"]


def test_what_has_no_lines_says_why(diff, monkeypatch):
    monkeypatch.setattr(diffs, "MAX_DIFF_LINES", 100)
    found = diff({}, {"image": b"\0\1", "long": CODE * 4, "wide": "x" * 3_000_000, "small": "x\n"})
    assert {path: it.omission for path, it in found.items()} == {
        "image": Omission.BINARY,
        "long": Omission.TOO_LARGE,
        "wide": Omission.TOO_LARGE,
        "small": None,
    }


def test_an_edit_in_between_that_cannot_be_merged_gives_separate_hunks(repo, track):
    session = track(repo.path)
    repo.write({"a.py": changed(3, to="agent")})
    session.answer()
    repo.write({"a.py": changed(3, to="person")})
    session.prompt()
    repo.write({"a.py": changed(3, to="again")})
    session.turn()
    (file,) = session.diffs()
    assert [line.text for line in file.added] == ["line_3 = 'agent'", "line_3 = 'again'"]
    assert len(file.hunks) == 2
