"""Saves a verified copy of what a call is about to destroy: files, folders, stashes and branches.

Commits are put into a git pack, which is then saved like any other file. When a whole git folder is
copied, one such pack replaces its objects.
"""

import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePath

from shadowd.definitions.home import Home
from shadowd.definitions.repository import is_top, top_of
from shadowd.domain.errors import ToolError
from shadowd.domain.snapshots import restore_line
from shadowd.domain.text import code_span
from shadowd.domain.types import frozen
from shadowd.masking.credential_files import is_credential
from shadowd.masking.text import mask
from shadowd.project.git import (
    Git,
    SnapshotError,
    ask_git_folder,
    find_repository,
    git_dir_of,
    name_from,
    quoted,
)
from shadowd.project.ignores import Ignores
from shadowd.project.objects import Objects
from shadowd.project.restoring import restore_program
from shadowd.project.snapshot_store import (
    Occasion,
    SavedFile,
    SavedRef,
    SnapshotStore,
    exact_mode,
)
from shadowd.project.status import GitStatus

MAX_COPY_BYTES = 500_000_000
MAX_COPY_FILES = 10_000
_NAMES_TOLD = 5
_TOO_MUCH = (
    f"It is more than shadowd can copy, which is {MAX_COPY_BYTES // 10**6} MB and "
    f"{MAX_COPY_FILES:,} files."
)
_CACHES = re.compile(
    r"node_modules|__pycache__|\.(?:[\w-]*cache|venv|tox|nox|next|nuxt|turbo|gradle|svelte-kit"
    r"|hypothesis|nyc_output|dart_tool|ipynb_checkpoints|ds_store|coverage)"
    r"|.*\.(?:py[co]|egg-info|tsbuildinfo)"
)
_OUTPUTS = re.compile(
    r"_?build|dist|target|out|bin|obj|venv|vendor|pods|deps|coverage|htmlcov|_?site|cache|logs?"
    r"|te?mp|cmake-build-.*|bazel-.*|\.terraform|\.build|test-results|coverage\.\w+"
    r"|.*\.(?:log|o|a|so|obj|dll|exe|dylib|class|jar|whl|map|out|pid|tmp|sw[po]|lock)"
)
_PLAIN_TEXT_STORES = ("lfs", "annex", "git-crypt", "crypt")
"""Folders in a git folder where filters keep their keys, or the contents of filtered files."""
_FILTER_SECTION = re.compile(r'(?im)^\[(?:filter "(?!lfs")|transcrypt)')


@frozen(kw_only=True)
class Doomed:
    """What a call is about to destroy."""

    paths: Sequence[Path] = ()
    """The absolute paths of files and folders. Their staged versions are copied too."""
    refs: Sequence[tuple[Path, str]] = ()
    """Pairs of a folder in a repository and a ref, such as `refs/heads/x`, `stash@{0}` or HEAD."""


@frozen(kw_only=True)
class Copy:
    snapshot: str = ""
    command: str = ""
    """The command that brings the copy back. It is empty if nothing was copied."""
    staged_command: str = ""
    """The command that brings back staged versions, where they differed from the files on disk."""
    problem: str = ""
    """What was not copied, and why."""

    @property
    def text(self) -> str:
        """What to tell the person."""
        sentences = [self.problem] if self.problem else []
        if self.command:
            what = "the rest" if self.problem else "it"
            sentences.append(f"A copy was saved. {code_span(self.command)} brings {what} back.")
        if self.staged_command:
            sentences.append(f"For the staged versions, use {code_span(self.staged_command)}.")
        return " ".join(sentences)


def why_not_copied(home: Home, root: Path, doomed: Doomed, seconds: float) -> str:
    """Says what `save_copy` would leave out, or "" for nothing. It blocks, and copies nothing."""
    return _attempt(home, root, doomed, seconds, saves=False).problem


def save_copy(home: Home, root: Path, doomed: Doomed, seconds: float) -> Copy:
    """Saves a copy for the project at `root`, and checks it. It blocks for at most `seconds`."""
    return _attempt(home, root, doomed, seconds, saves=True)


def is_build_output(path: PurePath, *, is_ignored: bool) -> bool:
    """Whether a path inside a project is a cache, or something that a build makes again."""
    parts = [part.lower() for part in path.parts]
    return any(_CACHES.fullmatch(it) or (is_ignored and _OUTPUTS.fullmatch(it)) for it in parts)


def _attempt(home: Home, root: Path, doomed: Doomed, seconds: float, *, saves: bool) -> Copy:
    git = Git(seconds)
    try:
        copier = Copier(git, home.state_dir, root)
        copier.add(doomed)
        if not saves:
            return Copy(problem=copier.problem)
        name, staged = copier.save(Occasion.GUARD)
    except (SnapshotError, ToolError, OSError) as error:
        if git.is_out_of_time:
            return Copy(
                problem=f"It is more than shadowd can copy in {round(seconds, 1):g} seconds."
            )
        if str(error) == _TOO_MUCH:
            return Copy(problem=_TOO_MUCH)
        return Copy(problem=f"No copy can be saved: {str(error).rstrip('.')}.")
    program = restore_program(home)
    return Copy(
        snapshot=name,
        command=name and restore_line(program, name, copier.names),
        staged_command=staged and restore_line(program, staged),
        problem=copier.problem,
    )


class Copier:
    """Lists what is to be copied with `add`, and then copies it with `save`."""

    def __init__(self, git: Git, state_dir: Path, root: Path) -> None:
        self._git, self._state_dir = git, state_dir
        self._top, self._prefix, object_format = root.resolve(), "", "sha1"
        if top_of(self._top):
            project = find_repository(git, root)
            self._top, self._prefix = project.top, project.prefix
            object_format = project.object_format
        self._store = SnapshotStore(state_dir, self._top, object_format)
        self._files: set[Path] = set()
        self._folders: dict[Path, str] = {}
        self._staged: dict[Path, tuple[Objects, SavedFile, str | None]] = {}
        """Each file's repository, staged version and committed version."""
        self._packs: dict[Path, set[str]] = {}
        """The objects to pack from each git folder."""
        self._refs: list[SavedRef] = []
        self._left_out: dict[str, str] = {}
        """Maps each path or commit that is not copied to its name in a message."""
        self._bytes = 0
        self.names: list[str] = []
        """The saved files' names, if only files were saved. Set by `save`."""

    @property
    def problem(self) -> str:
        if not self._left_out:
            return ""
        names = sorted(set(self._left_out.values()))
        more = f" and {len(names) - _NAMES_TOLD} more" if len(names) > _NAMES_TOLD else ""
        return (
            f"shadowd cannot copy {', '.join(map(code_span, names[:_NAMES_TOLD]))}{more}, because "
            "it keeps nothing that holds credentials or has a git filter."
        )

    def add(self, doomed: Doomed) -> None:
        by_tree: dict[Path, list[Path]] = {}
        for named in doomed.paths:
            path = named.parent.resolve() / named.name if named.name != ".." else named.resolve()
            if self._state_dir.resolve().is_relative_to(path):
                raise SnapshotError(f"shadowd keeps its copies inside {path}")
            tree = path if is_top(path) and not path.is_symlink() else path.parent
            by_tree.setdefault(Path(top_of(tree) or tree), []).append(path)
        for tree, paths in by_tree.items():
            self._add_paths(tree, paths)
        self._add_refs(doomed.refs)

    def save(self, occasion: Occasion) -> tuple[str, str]:
        """Saves the copy, and returns two snapshot names: one for the files and refs, and one for
        staged versions. A name is empty if there was nothing to save."""
        store = self._store
        store.prepare()
        if shutil.disk_usage(store.folder).free < 2 * self._bytes:
            raise SnapshotError(f"there is too little free space in {self._state_dir}")
        files = {path: store.put_file(path, self._git.check_time) for path in self._files}
        files |= {path: (mode, "") for path, mode in self._folders.items()}
        for git_dir, names in self._packs.items():
            files |= self._pack(git_dir, names)
        staged = {}
        for path, (objects, (mode, version), committed) in self._staged.items():
            copy = store.put(objects.run("cat-file", "blob", version))
            if path not in files or files[path][1] == committed:
                files[path] = (mode, copy)  # The staged version is the only work in this file.
            else:
                staged[self.key(path)] = (mode, copy)
        keyed = {self.key(path): it for path, it in sorted(files.items())}
        if not (self._refs or self._packs or self._folders):
            self.names = [name_from(self._prefix, key) for key in keyed]
        name = store.save(occasion, self._prefix, keyed, self._refs, sorted(self._left_out))
        staged_name = store.save(Occasion.STAGED, self._prefix, staged) if staged else ""
        return name if keyed or self._refs else "", staged_name

    def _add_paths(self, tree: Path, paths: list[Path]) -> None:
        """Adds files and folders that all lie in one work tree, or in a folder outside any."""
        with Ignores(tree, self._git) as ignores:
            found = self._walk(tree, paths, ignores)
            own = [path for path in found if ".git" not in path.parts]
            withheld = {path for path in own if is_credential(path)} | ignores.filtered(own)
            at_risk = withheld
            if is_top(tree) and any(".git" not in path.parts for path in paths):
                # Git itself can bring back a file that is tracked and unchanged.
                at_risk = (withheld & self._uncommitted(tree, paths)) | ignores.among(withheld)
        for path in at_risk:
            self._leave_out(path)
        self._files |= found.keys() - withheld
        self._count(sum(size for path, size in found.items() if path not in withheld))

    def _walk(self, tree: Path, paths: list[Path], ignores: Ignores) -> dict[Path, int]:
        """The size of each file under the paths, one level of folders at a time."""
        found, level = {}, paths
        while level:
            below: list[Path] = []
            for path in filter(os.path.lexists, level):
                self._git.check_time()
                status = path.lstat()
                if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                    if not self._is_secret_config(path):
                        found[path] = status.st_size
                elif stat.S_ISDIR(status.st_mode):
                    below += self._open_folder(tree, path, status.st_mode)
                self._count(0, len(found))
            outputs = {it for it in below if ".git" not in it.parts and _is_output(it, True)}
            caches = {it for it in outputs if _is_output(it, False)}
            # In an ignored folder of data, a name such as `out` does not mark a build's output.
            ignored = ignores.among(
                {up for it in outputs - caches for up in (it, it.parent)} - {tree}
            )
            skipped = caches | {it for it in outputs & ignored if it.parent not in ignored}
            level = [path for path in below if path not in skipped]
        return found

    def _open_folder(self, tree: Path, folder: Path, st_mode: int) -> list[Path]:
        """Records a folder, and returns the entries in it that still need to be copied."""
        if folder != tree and is_top(folder):
            self._add_paths(folder, [folder])
            return []
        entries = {path.name: path for path in folder.iterdir()}
        if {"HEAD", "objects", "refs"} <= entries.keys():
            if not self._add_commits(folder, ["--all", "--reflog", "--indexed-objects"]):
                self._leave_out(folder)
                return []
            self._folders[entries.pop("objects")] = exact_mode(st_mode)
            for store in filter(None, (entries.pop(name, None) for name in _PLAIN_TEXT_STORES)):
                if any(files for _, _, files in os.walk(store)):
                    self._leave_out(store)
        elif (own := git_dir_of(folder)).joinpath("commondir").exists():
            # This is a linked work tree. Its HEAD and index lie in the repository's git folder.
            if not self._add_commits(own, ["HEAD", "--not", "--glob=refs/*"]):
                self._leave_out(own)
            entries[""] = own
        if not entries or not st_mode & stat.S_IROTH:
            self._folders[folder] = exact_mode(st_mode)
        return list(entries.values())

    def _is_secret_config(self, file: Path) -> bool:
        """Leaves out a git config file that has a token in an address, or a filter's password."""
        if not (file.name.startswith("config") and file.with_name("HEAD").is_file()):
            return False
        text = file.read_text("utf-8", "replace")
        if is_secret := mask(text) != text or bool(_FILTER_SECTION.search(text)):
            self._leave_out(file)
        return is_secret

    def _uncommitted(self, tree: Path, paths: list[Path]) -> set[Path]:
        """The uncommitted files under the paths. It also adds their staged versions."""
        objects = Objects.prepared(self._git, find_repository(self._git, tree), self._state_dir)
        status = GitStatus(objects, self._state_dir)
        try:
            head = objects.ask_project("rev-parse", "-q", "--verify", "HEAD")
            entries = {tree / it.path: it for it in status.uncommitted(head[0] if head else None)}
        finally:
            status.discard()
        named = set(paths)
        inside = {file for file in entries if not named.isdisjoint((file, *file.parents))}
        for file in inside:
            if not (staged := entries[file].staged):
                continue
            if entries[file].is_filtered or is_credential(file):
                self._leave_out(file)
            else:
                self._staged[file] = (objects, staged, entries[file].committed)
        versions = (self._staged[file][1][1] for file in inside & self._staged.keys())
        self._count(sum(objects.sizes(versions).values()))
        return inside

    def _add_refs(self, refs: Sequence[tuple[Path, str]]) -> None:
        by_repository: dict[Path, list[SavedRef]] = {}
        for folder, name in refs:
            own = git_dir_of(Path(top_of(folder.resolve()) or folder))
            shared = _shared_git_dir(own)
            question = ("rev-parse", "--verify", "--end-of-options", name)
            (commit,) = ask_git_folder(self._git, own, *question)
            if name.removeprefix("refs/").partition("@")[0] == "stash":
                (message,) = ask_git_folder(
                    self._git, own, "rev-list", "-1", "--format=%s", commit
                )[1:]
                ref = SavedRef(self.key(shared), "refs/stash", commit, mask(message))
            else:
                full = ask_git_folder(self._git, own, "rev-parse", "--symbolic-full-name", name)
                is_named = bool(full) and full[0].startswith("refs/")
                ref_name = full[0] if is_named else f"refs/heads/detached-{commit[:7]}"
                ref = SavedRef(self.key(shared), ref_name, commit)
            by_repository.setdefault(shared, []).append(ref)
        for git_dir, found in by_repository.items():
            self.add_saved_refs(git_dir, found)

    def add_saved_refs(self, git_dir: Path, refs: Sequence[SavedRef]) -> None:
        """Adds the refs, with the commits that none of the repository's other refs has."""
        others = ["--not", *(f"--exclude={ref.name}" for ref in refs), "--glob=refs/*"]
        for ref in refs:
            if self._add_commits(git_dir, [ref.commit, *others]):
                self._refs.append(ref)
            else:
                self._left_out[ref.commit] = ref.label

    def _add_commits(self, git_dir: Path, revisions: list[str]) -> bool:
        """Adds the objects of these commits, unless a credential file is among them."""
        listing = ("rev-list", "--objects", "--missing=allow-any", "--ignore-missing", *revisions)
        found = [line.partition(" ") for line in ask_git_folder(self._git, git_dir, *listing)]
        if any(is_credential(PurePath(path)) for path in {path for _, _, path in found}):
            return False
        if names := {name for name, _, _ in found}:
            shared = _shared_git_dir(git_dir)
            question = ("cat-file", "--batch-check=%(objectsize:disk)")
            sizes = ask_git_folder(self._git, shared, *question, stdin=_lines(names))
            self._count(sum(int(size) for size in sizes if size.isdecimal()))
            self._packs.setdefault(shared, set()).update(names)
        return True

    def _pack(self, git_dir: Path, names: set[str]) -> dict[Path, SavedFile]:
        """Packs the objects in a private git folder, and saves the pack and its index."""
        object_format = "sha1" if len(next(iter(names))) == 40 else "sha256"
        with tempfile.TemporaryDirectory(dir=self._store.scratch) as scratch:
            private = SnapshotStore(Path(scratch), git_dir, object_format)
            private.prepare()
            env = {
                "GIT_DIR": str(private.folder),
                "GIT_ALTERNATE_OBJECT_DIRECTORIES": quoted(str(git_dir / "objects")),
            }
            packing = ("pack-objects", "-q", "--window=0", "--compression=1", "pack")
            self._git.run(*packing, cwd=private.scratch, env=env, stdin=_lines(names))
            packs = git_dir / "objects/pack"
            if any(packs.glob("*.promisor")):
                # In a partial clone, this tells git that it may fetch what the pack lacks.
                next(private.scratch.glob("*.pack")).with_suffix(".promisor").touch()
            made, check_time = private.scratch.iterdir(), self._git.check_time
            return {packs / file.name: self._store.put_file(file, check_time) for file in made}

    def _count(self, size: int, more_files: int = 0) -> None:
        self._bytes += size
        if self._bytes > MAX_COPY_BYTES or len(self._files) + more_files > MAX_COPY_FILES:
            raise SnapshotError(_TOO_MUCH)

    def _leave_out(self, path: Path) -> None:
        self._left_out[self.key(path)] = name_from(self._prefix, self.key(path))

    def key(self, path: Path) -> str:
        """The name under which a snapshot holds this path."""
        return (path.relative_to(self._top) if path.is_relative_to(self._top) else path).as_posix()


def _is_output(path: Path, is_ignored: bool) -> bool:
    return is_build_output(PurePath(path.name), is_ignored=is_ignored)


def _shared_git_dir(git_dir: Path) -> Path:
    way = git_dir / "commondir"
    return (git_dir / os.fsdecode(way.read_bytes().strip())).resolve() if way.exists() else git_dir


def _lines(names: Iterable[str]) -> bytes:
    return "".join(f"{name}\n" for name in sorted(names)).encode()
