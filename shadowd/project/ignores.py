"""Asks git which paths it ignores or filters. A temporary git folder is used, so that no program
from the project's config can run."""

import os
import shutil
import tempfile
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from shadowd.definitions.repository import is_top, top_of
from shadowd.domain.errors import ToolError
from shadowd.domain.types import frozen
from shadowd.project.files import MAX_FILE_BYTES, read_bytes
from shadowd.project.git import (
    Git,
    Repository,
    SnapshotError,
    config_file,
    copy_index,
    filtered_paths,
    find_repository,
    has_attributes_file,
    joined,
    personal_folder,
    quoted,
    read_settings,
    split,
    stamp_of,
)
from shadowd.project.ignore_rules import filtered_by_rules, ignored_by_rules, text_if_any

_SECONDS = 20
_REMEMBERED_SECONDS = 60
_SETTINGS = r"^core\.(excludesfile|attributesfile|ignorecase|precomposeunicode)$"


@frozen(kw_only=True)
class _Attributes:
    shared_files: tuple[Path, ...]
    """The attributes files outside the work tree: the repository's, the user's and the system's."""
    head_index: bytes
    """A git index that holds only HEAD's attributes files. Empty if HEAD has none."""
    head_names_filter: bool

    def may_filter(self, top: Path, paths: list[Path]) -> bool:
        """False if no attributes file that applies to the paths contains the word `filter`."""
        folders = {
            it for folder in {path.parent for path in paths} for it in (folder, *folder.parents)
        }
        own = (folder / ".gitattributes" for folder in folders if folder.is_relative_to(top))
        return self.head_names_filter or any(map(_may_name_filter, (*self.shared_files, *own)))


@dataclass(kw_only=True, slots=True)
class _Setup:
    """What git said about a work tree, cached so that a later tool call starts git only once."""

    repository: Repository
    settings: dict[str, str]
    stamps: dict[Path, tuple[int, ...]]
    """The state of the files that determine HEAD and the git settings."""
    expires: float
    """When this record expires. It must, because `stamps` does not cover included config files."""
    attributes: _Attributes | None = None

    def is_current(self) -> bool:
        is_unchanged = all(stamp_of(file) == stamp for file, stamp in self.stamps.items())
        return is_unchanged and time.monotonic() < self.expires


# The dictionary below is replaced and never changed in place, because several threads read it.
_setups: dict[Path, _Setup] = {}


def _setup_of(git: Git, top: Path) -> _Setup:
    global _setups
    if not ((found := _setups.get(top)) and found.is_current()):
        repository, now = _repository(git, top), time.monotonic()
        found = _Setup(
            repository=repository,
            # The stamps are taken before the settings are read, so that a change in between
            # invalidates the cache.
            stamps={file: stamp_of(file) for file in _head_and_config_files(repository)},
            settings=read_settings(git, repository, _SETTINGS),
            expires=now + _REMEMBERED_SECONDS,
        )
        _setups = {other: it for other, it in _setups.items() if now < it.expires} | {top: found}
    return found


class Ignores:
    """Says which paths git ignores or filters. Use one instance for each tool call. Its methods
    raise `ToolError` if git fails."""

    def __init__(self, root: Path, git: Git | None = None) -> None:
        self._root = root
        self._git = git or Git(_SECONDS)
        self._trees: dict[Path, _Tree] = {}
        self._tops: dict[Path, Path] = {}

    def __enter__(self) -> "Ignores":
        return self

    def __exit__(self, *_: object) -> None:
        for tree in self._trees.values():
            tree.close()

    @cached_property
    def covers_root(self) -> bool:
        """Whether an outer repository ignores the whole project. If so, its rules are not used."""
        return self._outer != self._root and bool(self._ask_ignored(self._outer, [self._root]))

    def covers(self, path: Path) -> bool:
        """Whether git ignores the path, or a folder between it and the project's root."""
        steps = (path, *path.parents)
        return bool(self.among(steps[: steps.index(self._root)]))

    def among(self, paths: Iterable[Path]) -> set[Path]:
        """The paths that git ignores. Each is judged by the nearest repository around it."""
        paths = set(paths)
        git_folders = {path for path in paths if path.name.lower() == ".git"}
        groups = self._by_top(paths - git_folders)
        return git_folders.union(*(self._ask_ignored(*group) for group in groups.items()))

    def filtered(self, paths: Iterable[Path]) -> set[Path]:
        """The files that have a git filter, on disk or in the last commit."""
        return set().union(*(self._ask_filtered(*group) for group in self._by_top(paths).items()))

    def _by_top(self, paths: Iterable[Path]) -> dict[Path, list[Path]]:
        groups = defaultdict(list)
        for path in paths:
            groups[self._top_of(path.parent)].append(path)
        return groups

    def _ask_filtered(self, top: Path, paths: list[Path]) -> set[Path]:
        if not shutil.which("git"):
            return filtered_by_rules(top, paths)
        try:
            setup = _setup_of(self._git, top)
            attributes = setup.attributes = setup.attributes or self._tree(top).read_attributes()
            if not attributes.may_filter(top, paths):
                return set()
            return self._tree(top).filtered(paths, attributes.head_index)
        except (SnapshotError, OSError) as error:
            raise ToolError(f"Cannot tell which files have a git filter. {error}") from None

    def _tree(self, top: Path) -> "_Tree":
        if top not in self._trees:
            self._trees[top] = _Tree(self._git, top)
        return self._trees[top]

    @cached_property
    def _outer(self) -> Path:
        return Path(top_of(self._root) or self._root)

    def _top_of(self, folder: Path) -> Path:
        if folder not in self._tops:
            if folder == self._root:
                self._tops[folder] = folder if self.covers_root else self._outer
            else:
                self._tops[folder] = folder if is_top(folder) else self._top_of(folder.parent)
        return self._tops[folder]

    def _ask_ignored(self, top: Path, paths: list[Path]) -> set[Path]:
        files = (folder / ".gitignore" for folder in {top, *(path.parent for path in paths)})
        # Git would hang on an ignore file that is a named pipe.
        if not shutil.which("git") or any(map(_is_pipe, files)):
            return ignored_by_rules(top, paths)
        try:
            return self._tree(top).ignored(paths)
        except (SnapshotError, OSError) as error:
            raise ToolError(f"Cannot tell which files git ignores. {error}") from None


class _Tree:
    """Asks git about one work tree, or about a plain folder as if it were a work tree."""

    def __init__(self, git: Git, top: Path) -> None:
        self._git, self._top = git, top
        setup = _setup_of(git, top)
        self._repository, self._settings = setup.repository, setup.settings
        self._scratch = tempfile.TemporaryDirectory(prefix="shadowd-", ignore_cleanup_errors=True)
        self._folder = Path(self._scratch.name)
        self._head_index = self._folder / "head-index"
        self._env = {
            "GIT_DIR": str(self._folder),
            "GIT_WORK_TREE": str(top),
            "GIT_INDEX_FILE": str(self._folder / "no-index"),
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": quoted(f"{self._repository.common_dir}/objects"),
        }
        for name in ("info", "objects", "refs"):
            (self._folder / name).mkdir()
        (self._folder / "HEAD").write_bytes(b"ref: refs/heads/none\n")
        config = config_file(self._repository.object_format, self._settings)
        (self._folder / "config").write_bytes(config)
        for name in ("info/exclude", "info/attributes"):
            rules = text_if_any(self._repository.common_dir / name)
            (self._folder / name).write_bytes(rules.encode())

    def close(self) -> None:
        self._scratch.cleanup()

    def ignored(self, paths: list[Path]) -> set[Path]:
        # `./` keeps a name that begins with a colon from being read as pathspec magic.
        start = len(self._top.as_posix().rstrip("/")) + 1
        named = {f"./{path.as_posix()[start:]}": path for path in paths}
        matched = self._run("check-ignore", "--no-index", "-z", "--stdin", stdin=joined([*named]))
        return {named[name] for name in matched if not self._is_tracked(name[2:])}

    def filtered(self, paths: list[Path], head_index: bytes) -> set[Path]:
        named = {path.relative_to(self._top).as_posix(): path for path in paths}
        found = filtered_paths(self._git, self._env, named)
        if head_index:
            self._head_index.write_bytes(head_index)
            found |= filtered_paths(self._git, self._env, named, self._head_index)
        return {named[name] for name in found}

    def read_attributes(self) -> _Attributes:
        index, contents = b"", b""
        if entries := self._attributes_files_in_head():
            env = self._env | {"GIT_INDEX_FILE": str(self._head_index)}
            run = partial(self._git.run, cwd=self._top, env=env)
            self._head_index.unlink(missing_ok=True)
            run("update-index", "--force-write-index", "-z", "--index-info", stdin=joined(entries))
            index = self._head_index.read_bytes()
            blobs = "".join(f"{entry.split()[2]}\n" for entry in entries)
            contents = run("cat-file", "--batch", stdin=blobs.encode())
        git_prefix = Path(shutil.which("git") or "/").parent.parent
        return _Attributes(
            shared_files=(
                self._repository.common_dir / "info/attributes",
                self._top / self._settings["core.attributesfile"],
                git_prefix / "etc/gitattributes",
                Path("/etc/gitattributes"),
            ),
            head_index=index,
            head_names_filter=b"filter" in contents,
        )

    def _attributes_files_in_head(self) -> list[str]:
        """Returns the `ls-tree` records of HEAD's `.gitattributes` files, or [] if git fails."""
        question = ("rev-parse", "-q", "--verify", "HEAD")
        head = (
            self._git.run(*question, cwd=self._top, highest_code=128) if is_top(self._top) else b""
        )
        if not head:
            return []
        listing = self._git.run(
            "ls-tree", "-r", "-z", head.decode().strip(), cwd=self._top, env=self._env
        )
        return [it for it in split(listing) if has_attributes_file([it.partition("\t")[2].lower()])]

    def _is_tracked(self, name: str) -> bool:
        """Whether this is a tracked file or a folder with one in it. Git ignores neither."""
        file, inside = (bisect_left(self._tracked, each) for each in (name, f"{name}/"))
        following = "".join(self._tracked[inside : inside + 1])
        return self._tracked[file : file + 1] == [name] or following.startswith(f"{name}/")

    @cached_property
    def _tracked(self) -> list[str]:
        copy_index(self._repository, self._folder)
        return sorted(self._run("ls-files", "-z"))

    def _run(self, *arguments: str, stdin: bytes = b"") -> list[str]:
        env = {"GIT_DIR": str(self._folder), "GIT_WORK_TREE": str(self._top)}
        return split(self._git.run(*arguments, cwd=self._top, env=env, stdin=stdin, highest_code=1))


def _head_and_config_files(repository: Repository) -> list[Path]:
    own, common = repository.git_dir, repository.common_dir
    branch = text_if_any(own / "HEAD").removeprefix("ref:").strip()
    return [
        *(own / name for name in ("HEAD", "reftable/tables.list", "config.worktree")),
        *(common / name for name in (branch, "packed-refs", "reftable/tables.list", "config")),
        Path(os.environ.get("GIT_CONFIG_GLOBAL") or os.path.expanduser("~/.gitconfig")),
        personal_folder() / "config",
    ]


def _may_name_filter(file: Path) -> bool:
    try:
        content = read_bytes(file, MAX_FILE_BYTES)
    except (FileNotFoundError, NotADirectoryError):
        return False
    except (OSError, ToolError):
        return True
    return b"filter" in content or len(content) > MAX_FILE_BYTES


def _repository(git: Git, top: Path) -> Repository:
    """Finds the repository at `top`. If git will not open it, assumes the usual layout."""
    try:
        if is_top(top) and (found := find_repository(git, top)).top == top:
            return found
    except SnapshotError:
        git.check_time()
    folder = top / ".git"
    return Repository(top=top, git_dir=folder, common_dir=folder, object_format="sha1", prefix="")


def _is_pipe(file: Path) -> bool:
    return os.path.exists(file) and not (os.path.isfile(file) or os.path.isdir(file))
