"""Puts saved files, branches and stashes back. Files need neither git nor the repository."""

import errno
import os
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain
from pathlib import Path

from shadowd.atomic import replacing
from shadowd.definitions.home import Home
from shadowd.definitions.repository import main_tree_of, top_of
from shadowd.domain.errors import ConflictError, NotFoundError, UnavailableError
from shadowd.domain.text import command_text, plain, spelt_out, visible
from shadowd.domain.types import frozen
from shadowd.masking.credential_files import is_credential
from shadowd.project.git import Git, ask_git_folder, marks_of, name_from
from shadowd.project.ignores import Ignores
from shadowd.project.snapshot_store import (
    EXECUTABLE,
    KEPT_DAYS,
    LINK,
    PLAIN,
    Occasion,
    Saved,
    SavedFile,
    SavedRef,
    SnapshotStore,
    saved_snapshots,
    store_of,
)

_MOST_BYTES_OVERWRITTEN = 500_000_000
_GIT_SECONDS = 120


@frozen(kw_only=True)
class Restored:
    """What a restore did. Files are named from `root`."""

    root: Path
    written: list[str]
    deleted: list[str]
    refs: list[str]
    """What each branch or stash is called now, such as `branch spike`."""
    undo: str
    """The snapshot to restore in order to undo this restore. It is empty if none was needed."""


@cache
def restore_program(home: Home) -> str:
    """Returns a `restore` command that works in the agent's shell, where PATH and shadowd's home
    folder may differ from the daemon's."""
    program = ["shadowd"] if shutil.which("shadowd") else [sys.executable, "-P", "-m", "shadowd"]
    where = ["--home", str(home.state_dir)] if home.state_dir == home.config_dir else []
    return command_text([*program, "restore", *where])


def restorable(state_dir: Path, cwd: Path) -> list[Saved]:
    """The snapshots of the project around `cwd`, newest first.

    These include its other work trees, and repositories below it.
    """
    cwd = cwd.resolve()
    top = Path(top_of(cwd) or cwd)
    main = main_tree_of(str(top)).path if top_of(cwd) else None

    @cache
    def belongs(folder: Path, marks: tuple[str, ...]) -> bool:
        if folder.is_relative_to(top) or (main is None and folder in cwd.parents):
            return True
        if top_of(folder) == str(folder) and main_tree_of(str(folder)).path == main:
            return True
        if not (marks or folder.exists()):
            return folder.parent == top.parent  # It was a work tree beside this one.
        return _has_moved(folder, marks, top)

    found = (it for it in saved_snapshots(state_dir) if belongs(Path(it.top), tuple(it.marks)))
    return sorted(found, key=lambda it: -it.time)


def find_saved(state_dir: Path, name: str) -> Saved:
    for saved in saved_snapshots(state_dir, name):
        return saved
    raise NotFoundError(
        f"There is no snapshot {name} in {state_dir}. Snapshots are kept for {KEPT_DAYS} days. "
        "`shadowd restore` lists them, and `--home` chooses another home."
    )


def files_in(state_dir: Path, saved: Saved) -> list[str]:
    """The snapshot's branches and stashes, and its files that have not been pruned."""
    store = store_of(state_dir, saved)
    kept = [path for path, it in saved.files.items() if not (it and it[1]) or store.lists(it[1])]
    return [*(ref.label for ref in saved.refs), *_shown(saved, kept)]


def restore(
    state_dir: Path, saved: Saved, names: Sequence[str] | None, into: Path | None = None
) -> Restored:
    """Restores the named files, folders, branches and stashes, or everything for None.

    Nothing is written until every copy has been checked, and the files to be replaced are saved.
    """
    source, top = store_of(state_dir, saved), _destination(saved, into)
    wanted, refs = _chosen(saved, top, names)
    for path, file in wanted.items():
        if file and file[1] and not source.has(file[1]):
            raise NotFoundError(
                f"The copy of {path} has been pruned or damaged, so nothing was restored. "
                "Name the other files to bring those back."
            )
        _check_place(saved, top, path, is_folder=_is_folder(file))
    wanted |= dict.fromkeys(_newer_refs(saved, top, wanted))
    undo = _back_up(SnapshotStore(state_dir, top, saved.object_format), saved, top, wanted)
    # Git takes a pack into use when it finds its index, so the indexes are written last.
    for path in sorted(wanted, key=lambda path: (path.endswith(".idx"), path)):
        try:
            _put(source, top / path, wanted[path])
        except OSError as error:
            raise UnavailableError(
                f"{path} could not be written: {error.strerror}. Put that right, and retry. "
                f"Snapshot {undo} holds the files as they were before."
            ) from error
    written = _shown(saved, [path for path, file in wanted.items() if file])
    deleted = _shown(saved, [path for path, file in wanted.items() if not file])
    git = Git(_GIT_SECONDS)
    return Restored(
        root=top / saved.prefix,
        written=written,
        deleted=[name for name in deleted if name not in written],
        # The stashes were saved newest first.
        refs=[_put_ref(git, top / ref.git_dir, ref, saved.name) for ref in reversed(refs)],
        undo=undo,
    )


def _has_moved(old: Path, marks: Sequence[str], new: Path) -> bool:
    return set(marks).isdisjoint(marks_of(old)) and not set(marks).isdisjoint(marks_of(new))


def _destination(saved: Saved, into: Path | None) -> Path:
    """The top of the work tree to restore in."""
    if into:
        return into.resolve()
    top, here = Path(saved.top), top_of(Path.cwd().resolve())
    if here and _has_moved(top, saved.marks, Path(here)):
        return Path(here)
    # A copy that holds `.git` was made because the whole work tree was being deleted.
    has_git = any(path.split("/")[0] == ".git" for path in saved.files)
    if top.is_dir() or has_git or saved.occasion is Occasion.REMOVED:
        return top
    raise UnavailableError(
        f"{top} is gone. Run this in the project's new folder, or name a folder with `--into`."
    )


def _chosen(
    saved: Saved, top: Path, names: Sequence[str] | None
) -> tuple[dict[str, SavedFile | None], list[SavedRef]]:
    if names is None:
        return dict(saved.files), list(saved.refs)
    by_name = {name_from(saved.prefix, path): path for path in saved.files}
    # Reports escape unprintable characters in a name, so the escaped forms are accepted too.
    by_name = {
        show(it): path for it, path in by_name.items() for show in (plain, visible, spelt_out)
    } | by_name
    refs = [ref for ref in saved.refs if ref.label in names]
    paths = [path for path in saved.files if refs and _is_pack(path)]
    for name in names:
        if name in by_name and not _is_folder(saved.files[by_name[name]]):
            paths.append(by_name[name])
        elif name not in (ref.label for ref in refs):
            paths += _under(saved, top, name)
    return {path: saved.files[path] for path in paths}, refs


def _under(saved: Saved, top: Path, name: str) -> list[str]:
    """The snapshot's paths for a file or folder that is named relative to the current folder."""
    folder, last = os.path.split(os.path.abspath(name))
    file = Path(os.path.realpath(folder), last)
    found = [path for path in saved.files if (top / path).is_relative_to(file)]
    if name and found and file not in top.parents:
        return found
    raise NotFoundError(
        f"Snapshot {saved.name} does not hold {name}, so nothing was restored. "
        f"`shadowd restore {saved.name}` lists its files."
    )


def _shown(saved: Saved, paths: Sequence[str]) -> list[str]:
    """Returns the paths relative to the project's root. A saved git folder is shown as one name."""
    whole = {path[:-5] for path in saved.files if path.endswith("/HEAD") and ".git/" in path}
    names = []
    for path in paths:
        above = (folder.as_posix() for folder in reversed(Path(path).parents))
        if (git_dir := next((it for it in above if it in whole), None)) or not _is_pack(path):
            names.append(name_from(saved.prefix, git_dir or path))
    return list(dict.fromkeys(names))


def _is_folder(file: SavedFile | None) -> bool:
    return file is not None and not file[1]


def _is_pack(path: str) -> bool:
    return "/objects/pack/pack-" in path


def _check_place(saved: Saved, top: Path, path: str, *, is_folder: bool) -> None:
    """Raises unless the path can be written without following a link or replacing a folder."""
    file, parts = top / path, path.lower().split("/")
    if ".." in parts or (".git" in parts and saved.occasion is Occasion.PROMPT):
        raise ConflictError(f"{path} is not a file of the project, so nothing was restored.")
    for folder in chain([file] if is_folder else [], file.parents[: len(parts)]):
        if folder.is_symlink() or (folder.exists() and not folder.is_dir()):
            raise ConflictError(f"{folder} is no longer a real folder. Move it away, and retry.")
    if is_folder or file.is_symlink() or not file.exists():
        return
    if not file.is_file():
        raise ConflictError(f"{file} is no longer a file. Move it away, and retry.")
    if file.stat().st_size > _MOST_BYTES_OVERWRITTEN:
        raise ConflictError(f"{file} is too large to be saved first. Move it away, and retry.")


def _newer_refs(saved: Saved, top: Path, wanted: Iterable[str]) -> Iterator[str]:
    """Yields the ref files of a newer repository in the same place. They must be removed, or they
    would override the restored refs."""
    for git_dir in (path.removesuffix("HEAD") for path in wanted if path.endswith(".git/HEAD")):
        folder = top / git_dir
        for file in chain(folder.glob("packed-refs"), folder.glob("refs/**/*")):
            path = git_dir + file.relative_to(folder).as_posix()
            if file.is_file() and path not in saved.files:
                yield path


def _back_up(
    store: SnapshotStore, saved: Saved, top: Path, wanted: Mapping[str, SavedFile | None]
) -> str:
    """Saves the files that are about to be replaced, and returns the name of that snapshot."""
    paths = [path for path, it in wanted.items() if not _is_pack(path) and not _is_folder(it)]
    there = {path for path in paths if os.path.lexists(top / path)}
    own = [top / path for path in there if not os.path.isabs(path) and ".git/" not in path]
    with Ignores(top) as ignores:
        for file in chain(filter(is_credential, own), ignores.filtered(own)):
            raise ConflictError(
                f"{file} holds credentials or has a git filter, so shadowd cannot save it first. "
                "Move it away, and retry."
            )
    if not paths:
        return ""
    try:
        store.prepare()
        before = {path: store.put_file(top / path) if path in there else None for path in paths}
        undo = store.save(Occasion.RESTORE, saved.prefix, before)
        store.flush(undo, [file[1] for file in before.values() if file])
    except OSError as error:
        raise UnavailableError(
            f"Nothing was restored, since what it would replace could not be saved: {error}."
        ) from error
    return undo


def _put(store: SnapshotStore, file: Path, wanted: SavedFile | None) -> None:
    """Writes the file, or deletes it for None. An existing link is replaced, not followed."""
    if wanted is None:
        file.unlink(missing_ok=True)
        return
    if not wanted[1]:
        file.mkdir(parents=True, exist_ok=True)
        file.chmod(int(wanted[0], 8) | stat.S_IRWXU)
        return
    file.parent.mkdir(parents=True, exist_ok=True)
    # The temporary file is written outside the work tree if possible, so that a crash leaves
    # nothing there. A rename works only within one file system, so several folders are tried.
    git_dir = Path(top_of(file.parent) or file.parent, ".git")
    for drafts in filter(Path.is_dir, (store.scratch, git_dir, file.parent)):
        try:
            with replacing(file, drafts=drafts) as draft:
                _write(store, draft, wanted, file)
            return
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise


def _write(store: SnapshotStore, draft: Path, wanted: SavedFile, replaced: Path) -> None:
    mode, version = wanted
    if mode == LINK:
        draft.symlink_to(os.fsdecode(b"".join(store.content(version))))
        return
    with draft.open("xb") as stream:
        permissions = int(mode, 8)
        if mode in (PLAIN, EXECUTABLE):
            # Git records only whether a file is executable, so the rest stays as it is.
            template = replaced if replaced.is_file() and not replaced.is_symlink() else draft
            permissions = template.stat().st_mode & 0o666
            if mode == EXECUTABLE:
                permissions |= (permissions & 0o444) >> 2
        draft.chmod(permissions)
        stream.writelines(store.content(version))


def _put_ref(git: Git, git_dir: Path, ref: SavedRef, snapshot: str) -> str:
    """Adds the stash or makes the branch, and says what it is called. It moves no branch."""

    def ask(*arguments: str) -> list[str]:
        return ask_git_folder(git, git_dir, *arguments)

    # This fails if an older commit that the saved ones build on has since been deleted.
    ask("rev-list", "--objects", "--quiet", "--missing=allow-any", ref.commit, "--not", "--all")
    if ref.is_stash:
        if ref.commit not in ask("rev-list", "-g", "--ignore-missing", ref.name, "--"):
            ask("update-ref", "--create-reflog", "-m", ref.message or "stash", ref.name, ref.commit)
        return f"the stash `{ref.message}`"
    existing = dict(map(str.split, ask("for-each-ref", "--format=%(refname) %(objectname)")))
    name = ref.name
    if existing.get(name, ref.commit) != ref.commit:
        name = f"{name}-{snapshot}"
    if existing.get(name) != ref.commit:
        ask("update-ref", "-m", "shadowd restore", name, ref.commit, "")
    return f"the {'tag' if name.startswith('refs/tags/') else 'branch'} {name.split('/', 2)[-1]}"
