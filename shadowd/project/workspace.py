"""Reads the project's current files for checks, evidence and findings. Every function blocks."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path, PurePath

from shadowd.definitions.repository import branch_of, in_main_tree, top_of
from shadowd.domain.errors import ToolError
from shadowd.findings.quotes import contains_quote
from shadowd.masking.text import masked
from shadowd.project.access import EarlierText, Project, Walk
from shadowd.project.files import MAX_FILE_BYTES, read_bytes
from shadowd.project.git import Git, SnapshotError, split
from shadowd.project.ignores import Ignores
from shadowd.project.threads import Deadline

_LOCATE_SECONDS = 2
_GIT_SECONDS = 2


class LocalWorkspace:
    """Reads files inside the project only. No method raises."""

    def __init__(self, cwd: str, earlier: EarlierText | None = None) -> None:
        self._project = Project(cwd, earlier=earlier)

    def contains(self, path: str) -> bool:
        with suppress(OSError, ToolError):
            return bool(self._project.resolve(path))
        return False

    def exists(self, path: str) -> bool:
        with suppress(OSError, ToolError):
            return os.path.exists(self._project.resolve(path))
        return False

    def locate(self, path: str) -> str | None:
        """Finds a file whose path ends with `path`. None means that there certainly is none."""
        if self.exists(path):
            return path
        if os.path.isabs(path):
            return None
        ending = "/" + PurePath(path).as_posix()
        try:
            walk = Walk(self._project, self._project.root(), Deadline(_LOCATE_SECONDS))
            found = next((node.name for node in walk if node.name.endswith(ending)), None)
        except (OSError, ToolError):
            return path  # The search failed, so the file may still exist.
        return found or (None if walk.complete else path)

    def is_ignored(self, path: str) -> bool:
        try:
            target = self._project.resolve(path)
            with Ignores(self._project.root()) as ignores:
                return ignores.covers_root or ignores.covers(target)
        except (OSError, ToolError):
            return False

    def read(self, path: str, *, even_ignored: bool = False) -> str | None:
        """Reads a file's masked text, or returns None if it is unavailable.

        `even_ignored` skips asking git. Use it only for text that is neither sent nor stored.
        """
        try:
            target = self._project.readable(path, even_ignored=even_ignored)
            return masked(self._project.text_of(target).text)
        except (OSError, ToolError):
            return None


class TreeFiles:
    """Reads each file once. A file's version is the id that git would give its content."""

    def __init__(self, root: str) -> None:
        self.root = root
        self._content = cache(self._read)
        self.renamed_since = cache(self._renamed_since)
        self.descends_from = cache(self._descends_from)
        self.text = cache(self._text)
        """A file's masked text, or None. It may be a file that git ignores, so only search it."""

    @cached_property
    def repository(self) -> str:
        """The name that all work trees of the project share."""
        return self.root and in_main_tree(self.root, needs_proof=True)

    @cached_property
    def branch(self) -> str:
        return branch_of(self.root) if self.root else ""

    def version(self, path: str) -> str:
        """Returns the file's git blob id, or "" if there is no such file."""
        content = self._content(path)
        return "" if content is None else _blob_id("sha1", content)

    def possible_versions(self, path: str) -> set[str]:
        """The versions that git may give the file. There are none if it cannot be read."""
        content = self._content(path)
        if content is None or (not content and Path(self.root, path).stat().st_size):
            return set()
        return {_blob_id("sha1", each) for each in (content, content.replace(b"\r\n", b"\n"))}

    def is_one_of(self, path: str, versions: Iterable[str]) -> bool:
        if (content := self._content(path)) is None:
            return "" in versions
        # Git may have turned LF into CRLF when it checked the file out.
        spellings = {content, content.replace(b"\r\n", b"\n")}
        return any(
            version == _blob_id("sha256" if len(version) == 64 else "sha1", spelling)
            for version in versions
            for spelling in spellings
        )

    def committed_version_without(self, path: str, quotes: Iterable[str]) -> str:
        """The file's version in the latest commit, if that holds none of the quotes.

        This starts a process.
        """
        with suppress(SnapshotError, OSError, ValueError):
            if top_of(self.root):
                question = ("cat-file", "blob", f"HEAD:./{path}")
                content = Git(_GIT_SECONDS).run(*question, cwd=Path(self.root))
                text = masked(content[:MAX_FILE_BYTES].decode(errors="replace"))
                if not any(contains_quote(text, quote) for quote in quotes):
                    return _blob_id("sha1", content)
        return ""

    def _renamed_since(self, time: float) -> list[str]:
        """The old and new names of the files that any branch has renamed since then."""
        renames = ("-M", "--diff-filter=R", "--name-status", "--relative", "--format=", "-z")
        commits = (f"--since=@{int(time)}", "--branches", "HEAD", "--no-show-signature")
        records = self._ask_git("log", *renames, *commits, "--")
        return [*records[2::3], *records[1::3]]

    @cached_property
    def uncommitted_names(self) -> list[str]:
        """The files that the latest commit does not have. This starts processes."""
        added = ("--cached", "--diff-filter=A", "--name-only", "--relative", "-z", "HEAD", "--")
        untracked = self._ask_git("ls-files", "-z", "--others", "--exclude-standard")
        return self._ask_git("diff-index", *added) + untracked

    def _descends_from(self, branch: str) -> bool:
        """Whether the latest commit has all of that branch's commits."""
        question = ("for-each-ref", "--merged=HEAD", "--format=%(refname)%00")
        return f"refs/heads/{branch}" in self._ask_git(*question, f"refs/heads/{branch}")

    def _ask_git(self, *arguments: str) -> list[str]:
        offline = ("-c", "protocol.allow=never", "-c", "core.fsmonitor=false")
        with suppress(SnapshotError, OSError):
            if top_of(self.root):
                return split(Git(_GIT_SECONDS).run(*offline, *arguments, cwd=Path(self.root)))
        return []

    def text_of(self, version: str, top: str) -> str:
        """The masked text of a version in the repository at `top`. This starts a process."""
        content = Git(_GIT_SECONDS).run("cat-file", "blob", version, cwd=Path(top))
        return masked(content[:MAX_FILE_BYTES].decode(errors="replace"))

    def _text(self, path: str) -> str | None:
        return LocalWorkspace(self.root).read(path, even_ignored=True)

    def _read(self, path: str) -> bytes | None:
        """A folder, a credential file or a file that cannot be read counts as empty."""
        project = Project(self.root)
        with suppress(OSError, ToolError):
            if not project.resolve(path).exists():
                return None
            return read_bytes(project.readable(path, even_ignored=True), MAX_FILE_BYTES)
        return b""


def _blob_id(algorithm: str, content: bytes) -> str:
    return hashlib.new(algorithm, b"blob %d\0%s" % (len(content), content)).hexdigest()
