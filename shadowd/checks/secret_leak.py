"""`secret-leak`: a credential is written into a file that git does not ignore."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from shadowd.checks.code import place
from shadowd.checks.places import holds_quote, location_of
from shadowd.checks.spec import CheckSpec, CheckView, Need
from shadowd.domain import paths
from shadowd.domain.changes import FileDiff, FileStatus, Line
from shadowd.domain.codes import Trigger, Verdict
from shadowd.domain.findings import Finding
from shadowd.domain.reports import Hint
from shadowd.domain.snapshots import FileStep
from shadowd.domain.text import compiled
from shadowd.masking.credential_files import is_credential
from shadowd.masking.credentials import PRIVATE_KEY
from shadowd.masking.heuristics import SECRET
from shadowd.masking.text import MASK

_SHARED_SUFFIXES = ("md", "rst", "yml", "yaml", "toml", "json", "html", "tf", "ipynb", "example")
_OFTEN_IGNORED = r"(?i)secret|credential|local|private|auth\.json|(?:^|/)\.(?!github/)"
_MOST = 5
_CHANGE = "This change"
_MADE_UP = r"(?<![A-Za-z])(?i:fake|dummy|mock|bogus)|Fake|Dummy|Mock"
_PUBLIC = r"(?i)public|publishable|anon_?key|site_?key"
_HANDLES_SECRETS = r"(?i)redact|mask|scrub|saniti[sz]|secret|leak|scan"


def run(view: CheckView) -> Iterator[Finding | Hint]:
    for file in view.changes:
        # All the lines of a private key count as one leak.
        leaks = (line for line in reversed((*file.added, *file.leaks)) if line.credential)
        lines = {it.credential == PRIVATE_KEY or (it.text, it.checksum): it for it in leaks}
        for line in list(lines.values())[-_MOST:][::-1]:
            yield from _leak(view, file, line)
        is_unread = file.omission and file.status is not FileStatus.DELETED
        if not lines and is_unread and is_credential(PurePosixPath(file.path)):
            yield from _leak(view, file, None)


def _leak(view: CheckView, file: FileDiff, line: Line | None) -> Iterator[Finding | Hint]:
    is_exposed = _is_exposed(view, file)
    seq = max((c.seq for c in view.facts.new_changes if c.what.path == file.path), default=0)
    where = f"`{place(file.path, line)}`" + (f" (#{seq})" if view.has_agent else "")
    location = location_of(file, line)
    if line and is_exposed and not _may_be_harmless(file.path, line):
        author, rotate = (
            ("You", "tell the user to rotate") if view.has_agent else (_CHANGE, "rotate")
        )
        yield Finding(
            f"{author} wrote what looks like {line.credential} into {where}, a file that would be "
            f"committed. Read it from the environment or an ignored file instead, and {rotate} "
            "it if it was committed or pushed.",
            title=f"{file.path} holds what looks like {line.credential}",
            locations=(location,),
            verdict=Verdict.CHALLENGE,
            severity=0.95,
            refs=(seq,),
            key=f"secret-leak:{file.path}:{line.credential}:{line.text.strip()[:80]}:{line.checksum}",
            once=True,
        )
    elif is_exposed is not False:
        what = f"what looks like {line.credential} into" if line else "the credential file"
        author = "The agent" if view.has_agent else _CHANGE
        text = f"{author} wrote {what} {where}, which git may not ignore."
        yield Hint(text, refs=(seq,), key=file.path, location=location)


def _may_be_harmless(path: str, line: Line) -> bool:
    """Says whether the value is labelled fake or public, or is test data for a secret scanner."""
    is_called_public = line.credential == SECRET and compiled(_PUBLIC).search(line.text)
    is_test_data = paths.is_test_file(path) and compiled(_HANDLES_SECRETS).search(
        paths.base_name(path)
    )
    return bool(is_called_public or is_test_data or compiled(_MADE_UP).search(line.text))


def _is_exposed(view: CheckView, file: FileDiff) -> bool | None:
    """Says whether git would commit the file, or returns None if that cannot be known."""
    path = file.path
    steps = (change.what for change in view.facts.new_changes)
    if any(isinstance(step, FileStep) and step.path == path and step.known for step in steps):
        # The file is in a snapshot, and snapshots leave out files that git ignores.
        return True
    if not path or path.startswith(("~", "$")) or ".git" in path.split("/"):
        return False
    if view.workspace is not None:
        return view.workspace.contains(path) and not view.workspace.is_ignored(path)
    if paths.is_temporary(path) or paths.base_name(path).startswith(".env"):
        return path.endswith(".example")
    is_shared_kind = (
        paths.is_code(path)
        or paths.suffix(path) in _SHARED_SUFFIXES
        or paths.base_name(path) in ("Dockerfile", "Makefile")
    )
    return True if is_shared_kind and not compiled(_OFTEN_IGNORED).search(path) else None


def _still_sees(view: CheckView, finding: Finding, text: str) -> bool:
    """Whether the leaked credential is still in the file, even if it was moved or renamed."""
    place = finding.locations[0]
    if place.quote and holds_quote(view, finding, text):
        return True
    added = [line.text for file in view.changes if file.path == place.path for line in file.added]
    lines = text.split("\n")
    here = lines[place.start - 1 : place.start] if place.start else lines
    neighbours = {line.text for line in place.excerpt}
    return any(MASK in line and line not in neighbours for line in (*added, *here))


SPEC = CheckSpec(
    "secret-leak",
    triggers=[Trigger.MUTATION],
    run=run,
    needs=[Need.CHANGES, Need.FILES],
    still_sees=_still_sees,
)
