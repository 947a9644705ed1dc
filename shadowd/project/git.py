"""Runs git, and finds out where a project's repository is.

The project's own git folder is only asked for names and settings. Whatever reads files or an index
runs in a git folder of ours, whose config names no filter, hook or monitor.
"""

import os
import posixpath
import shutil
import subprocess
import time
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from shadowd.definitions.repository import top_of
from shadowd.domain.errors import ShadowdError
from shadowd.domain.types import frozen
from shadowd.masking.text import mask
from shadowd.project.threads import Deadline

# Before 2.32, git knows no GIT_CONFIG_GLOBAL, and looks in the home folder.
_ISOLATED = {
    **dict.fromkeys(("GIT_CONFIG_GLOBAL", "HOME", "XDG_CONFIG_HOME"), os.devnull),
    "GIT_CONFIG_NOSYSTEM": "1",
}
_WHERE_SETTINGS_ARE = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")


class SnapshotError(ShadowdError):
    def __init__(self, message: str, *, lasting: bool = False) -> None:
        super().__init__(message)
        self.lasting = lasting
        """Do without snapshots for this session. Otherwise the next one may work."""


class NoRepositoryError(SnapshotError):
    """The folder is in no git work tree, which is nothing to warn of."""


class Git:
    """Runs one process at a time, within a time limit. Another thread may `stop` it."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._process: subprocess.Popen[bytes] | None = None
        self._stopped = False
        self.restart_clock()

    def restart_clock(self) -> None:
        self._end = time.monotonic() + self._seconds
        self._deadline = Deadline(self._seconds)

    def stop(self) -> None:
        self._stopped = True
        if process := self._process:
            process.kill()

    def check_time(self) -> None:
        """Long loops call this too, which lets the event loop have its turn."""
        if self._stopped:
            raise SnapshotError("The session has closed.", lasting=True)
        if self._deadline.passed():
            raise SnapshotError(
                f"Reading the project's files took over {self._seconds:g} seconds. If that goes "
                "on, have git ignore large folders, or set `snapshots: false`."
            )

    def run(
        self,
        *arguments: str,
        cwd: Path,
        env: Mapping[str, str] | None = None,
        stdin: bytes = b"",
        highest_code: int = 0,
    ) -> bytes:
        """With `env`, git reads none of the person's settings."""
        self.check_time()
        if not (program := shutil.which("git")):
            raise SnapshotError(
                "git is not on the PATH. Install it, or set `snapshots: false`.", lasting=True
            )
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("GIT_") or name in _WHERE_SETTINGS_ARE
        }
        with subprocess.Popen(
            [os.path.abspath(program), *arguments],
            cwd=cwd,
            env={**inherited, "LC_ALL": "C", **({} if env is None else {**_ISOLATED, **env})},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        ) as process:
            self._process = process
            try:
                self.check_time()
                output, errors = process.communicate(stdin, self._end - time.monotonic())
            except subprocess.TimeoutExpired:
                self._deadline.expire()
            finally:
                process.kill()
                self._process = None
        self.check_time()
        if not 0 <= process.returncode <= highest_code:
            said = mask(" ".join(errors.decode(errors="replace").split()))[:400]
            raise SnapshotError(f"`git {arguments[0]}` failed: {said or process.returncode}")
        return output


@frozen(kw_only=True)
class Repository:
    top: Path
    git_dir: Path
    common_dir: Path
    """What a linked worktree shares with the others."""
    object_format: str
    prefix: str
    """From the top to the project's root, with a closing slash unless it is empty."""

    @property
    def has_ref_tables(self) -> bool:
        """Then refs and their logs are not plain files, and git must be asked for them."""
        return (self.common_dir / "reftable").is_dir()

    def from_root(self, path: str) -> str:
        """Git's name for a file, as the rest of shadowd names it."""
        return name_from(self.prefix, path)

    def from_top(self, path: str) -> str | None:
        """The reverse, which also takes an absolute path. None outside the work tree."""
        if "\0" in path:
            return None
        folder, name = os.path.split(os.path.join(self.top, self.prefix, path))
        file = Path(os.path.realpath(folder), name)
        return file.relative_to(self.top).as_posix() if self.top in file.parents else None


def name_from(prefix: str, path: str) -> str:
    if path.startswith(prefix):
        return path[len(prefix) :]
    return posixpath.relpath(f"/{path}", f"/{prefix}")


def personal_folder() -> Path:
    """Where git looks for the person's `config`, `ignore` and `attributes`."""
    return Path(os.path.expanduser(os.environ.get("XDG_CONFIG_HOME") or "~/.config"), "git")


def find_repository(git: Git, root: Path) -> Repository:
    def ask(question: str) -> str:
        # One at a time, since a folder's name may hold a newline.
        return os.fsdecode(git.run("rev-parse", question, cwd=root)).removesuffix("\n")

    root = root.resolve()
    if top_of(root) is None:
        raise NoRepositoryError(f"{root} is not in a git repository.", lasting=True)
    try:
        top = Path(ask("--show-toplevel")).resolve()
    except SnapshotError as error:
        raise SnapshotError(str(error), lasting=True) from error
    return Repository(
        top=top,
        git_dir=root / ask("--git-dir"),
        common_dir=root / ask("--git-common-dir"),
        object_format="sha256" if ask("--show-object-format") == "sha256" else "sha1",
        prefix=ask("--show-prefix"),
    )


def read_settings(git: Git, repository: Repository, pattern: str) -> dict[str, str]:
    output = git.run("config", "-z", "--get-regexp", pattern, cwd=repository.top, highest_code=1)
    pairs = (record.partition("\n") for record in split(output))
    return {name: value if has_value else "true" for name, has_value, value in pairs}


def split(output: bytes) -> list[str]:
    """The records of a command that was given `-z`."""
    return os.fsdecode(output).split("\0")[:-1]


def joined(paths: list[str]) -> bytes:
    return os.fsencode("".join(f"{path}\0" for path in paths))


def quoted(text: str) -> str:
    """For a config file, or a list of folders."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def read_if_there(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return b""


def filtered_paths(
    git: Git,
    env: Mapping[str, str],
    paths: Collection[str],
    commits: Iterable[str | None],
    options: Collection[str] = (),
) -> set[str]:
    """Those that have a filter by the attributes on disk, or by those in one of the commits.

    `env` names a git folder of ours and the project's work tree.
    """
    if not paths:
        return set()
    top = Path(env["GIT_WORK_TREE"])
    # `./` keeps a name that begins with a colon from being read as pathspec magic.
    names = joined([f"./{path}" for path in paths])

    def ask(env: Mapping[str, str], *source: str) -> set[str]:
        question = (*options, "check-attr", *source, "-z", "--stdin", "filter")
        fields = split(git.run(*question, cwd=top, env=env, stdin=names))
        answers = zip(fields[::3], fields[2::3], strict=True)
        return {name[2:] for name, value in answers if value not in ("unspecified", "unset")}

    found = ask(env)
    # Before 2.40, git reads a commit's attributes only from an index.
    index = Path(env["GIT_DIR"], "attributes-index")
    with_index = {**env, "GIT_INDEX_FILE": str(index)}
    for commit in set(filter(None, commits)):
        git.run("read-tree", commit, cwd=top, env=with_index)
        found |= ask(with_index, "--cached")
        index.unlink()
    return found


def has_attributes_file(paths: Iterable[str]) -> bool:
    return any(posixpath.basename(path) == ".gitattributes" for path in paths)
