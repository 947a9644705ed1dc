"""Random changes with real git: each is read or named, and exit 0 means that all was read."""

import itertools
import os
import random
import re

import pytest

from tests.support.repository import Repository

pytestmark = pytest.mark.skipif(os.name == "nt", reason="uses sh, links and file modes")
SEEDS = range(int(os.environ.get("SHADOWD_TEST_SEEDS", "6")))
NAMES = ["a.py", "b.sh", "src/c.py", "vendor/d.py", "e f.txt", "-g.md", ":h*.py", "ünï.py", "i\nj"]
# Every line that must be read holds a word that is used once.
WORD = re.compile(rb"word\d+x")
MAY_GO_UNREAD = re.compile(r"\.(?:png|crypt|lock)$|^(?:sub|nested)")


class Person:
    """Each method whose name starts with `do_` is one thing that may happen to a repository."""

    def __init__(self, repo, seed):
        self.repo, self.random, self.numbers = repo, random.Random(seed), itertools.count()

    def act(self):
        getattr(self, self.random.choice([name for name in dir(self) if name.startswith("do_")]))()

    def text(self, lines=2):
        return "".join(f"word{next(self.numbers)}x = 1\n" for _ in range(lines))

    def file(self):
        present = [name for name in NAMES if (self.repo.path / name).is_file()]
        return self.repo.path / self.random.choice(present or NAMES)

    def put(self, content):
        name = self.random.choice(NAMES)
        (self.repo.path / name).unlink(missing_ok=True)
        self.repo.write({name: content})

    def do_write(self):
        self.put(self.text())

    def do_write_oddly(self):
        text = self.text()
        odd = [f"# @generated\n{text}", f"{'long ' * 400}{text}", f"\f{text}".rstrip()]
        self.put(self.random.choice([*odd, text.encode("utf-16"), b"caf\xe9\n" + text.encode()]))

    def do_write_much(self):
        self.put(self.text(3000))

    def do_write_too_much(self):
        if self.random.random() < 0.3:
            self.repo.write({"huge.sql": self.text() + "-- padding\n" * 600_000})

    def do_write_unreadable(self):
        name = self.random.choice(["p.png", "s.crypt", "uv.lock"])
        self.repo.write({name: f"{chr(0) * (name == 'p.png')}private {next(self.numbers)}\n"})

    def do_convert(self):
        if (file := self.file()).exists() and b"\0" not in (content := file.read_bytes()):
            file.write_bytes(content.replace(b"\n", b"\r\n"))

    def do_chmod(self):
        if (file := self.file()).exists():
            file.chmod(file.stat().st_mode ^ 0o111)

    def do_delete(self):
        self.file().unlink(missing_ok=True)

    def do_link(self):
        (file := self.file()).unlink(missing_ok=True)
        file.symlink_to(self.text(1).strip())

    def do_rename(self):
        if (file := self.file()).exists():
            file.rename(self.repo.path / self.random.choice(NAMES))

    def do_stage(self):
        self.repo.git("add", "-A")

    def do_unstage_the_disk(self):
        self.repo.git("restore", "--source=main", "--", f":(literal){self.file()}", check=False)

    def do_untrack(self):
        self.repo.git("rm", "-f", "--cached", "--", f":(literal){self.file()}", check=False)

    def do_commit(self):
        self.repo.git("commit", "--allow-empty", "-m", "More")

    def do_work_in_the_submodule(self):
        submodule = Repository(self.repo.path / "sub")
        submodule.write({"lib.txt": f"{next(self.numbers)}\n"})
        if self.random.random() < 0.5:
            submodule.commit()

    def do_nest_a_repository(self):
        Repository.create(self.repo.path / f"nested{next(self.numbers)}", {"n.txt": "n\n"})


def expected(repo, base, *, staged):
    """Each path that git says has changed, with the new words in any of its versions."""

    def names(*command):
        return {name.rstrip("/") for name in repo.git(*command).split("\0") if name}

    def words(content):
        return set(WORD.findall(content.replace(b"\0", b"")))

    def held(commit, path):
        return words(os.fsencode(repo.git("cat-file", "blob", f"{commit}:./{path}", check=False)))

    diff = ("diff", "--name-only", "--no-renames", "-z")
    paths = names(*diff, base, "HEAD") | names(*diff, "--cached", base)
    if not staged:
        paths |= names(*diff, base) | names("ls-files", "-z", "--others", "--exclude-standard")
    old = set().union(*(held(base, path) for path in paths))
    found = {}
    for path in paths:
        found[path], file = held("HEAD", path) | held("", path), repo.path / path
        if not staged and file.is_symlink():
            found[path] |= words(os.fsencode(os.readlink(file)))
        elif not staged and file.is_file():
            found[path] |= words(file.read_bytes())
    return {path: {word.decode() for word in new - old} for path, new in found.items()}


@pytest.mark.parametrize("seed", SEEDS)
def test_every_change_is_read_or_named(repo, model, review, seed):
    person = Person(repo, seed)
    repo.git("checkout", "-q", "main")
    repo.add_filter("*.crypt")
    Repository.create(repo.path / "sub", {"lib.txt": "lib\n"})
    repo.commit({name: person.text() for name in NAMES} | {"s.crypt": "private\n"})
    repo.git("checkout", "-q", "-B", "work")
    for _ in range(person.random.randint(5, 40)):
        person.act()
    options = [("--base", "main"), (), ("--staged",)][seed % 3]

    result = review(*options)

    shown = "".join(request.text for request in model.requests)
    read = {word.decode() for word in WORD.findall(shown.encode())}
    unreviewed = {path for gap in result["unreviewed"] for path in gap["files"]}
    assert unreviewed <= {"huge.sql"}
    assert result["exit"] == (3 if unreviewed else 0)
    assert not any(word in shown for word in ("private ", "cevingr"))
    base = "main" if "--base" in options else "HEAD"
    for path, new_words in expected(repo, base, staged="--staged" in options).items():
        if MAY_GO_UNREAD.search(path):
            assert path in result["left_out"] or f"renamed from {path}" in shown
        elif path not in unreviewed:
            assert new_words <= read, path
            assert path in result["left_out"] or path.replace("\n", "\\n") in shown
