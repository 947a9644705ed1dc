"""Runs git, and finds a project's repository.

A repository's config can name programs that git runs, such as filters and hooks. So commands that
read files or an index use a private git folder without such config. The project's own git folder is
used only to look up names and settings.
"""

import hashlib
import os
import posixpath
import shutil
import subprocess
import time
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from shadowd.definitions.repository import top_of
from shadowd.domain.errors import ShadowdError
from shadowd.domain.types import frozen
from shadowd.masking.text import mask
from shadowd.project.threads import Deadline

# Git before 2.32 ignores GIT_CONFIG_GLOBAL and reads the config in HOME, so HOME is hidden too.
_ISOLATED = {
    **dict.fromkeys(("GIT_CONFIG_GLOBAL", "HOME", "XDG_CONFIG_HOME"), os.devnull),
    "GIT_CONFIG_NOSYSTEM": "1",
}
_WHERE_SETTINGS_ARE = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")
_LAYOUT = (
    "--show-toplevel",
    "--git-dir",
    "--git-common-dir",
    "--show-object-format",
    "--show-prefix",
)


class SnapshotError(ShadowdError):
    def __init__(self, message: str, *, lasting: bool = False) -> None:
        super().__init__(message)
        self.lasting = lasting
        """True if retrying is pointless, so snapshots stay off for the rest of the session."""


class NoRepositoryError(SnapshotError):
    """The folder is not in a git work tree. This is normal, and needs no warning."""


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

    @property
    def is_out_of_time(self) -> bool:
        return self._deadline.passed()

    def check_time(self) -> None:
        """Raises if stopped or out of time. Call it in long loops: it also releases the GIL."""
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
        """Runs git and returns its output. If `env` is given, the user's git config is not read."""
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
        own = _safe_directories() if env is None else {**_ISOLATED, **env}
        with subprocess.Popen(
            [os.path.abspath(program), *arguments],
            cwd=cwd,
            env={**inherited, "LC_ALL": "C", **own},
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
            command = next(it for it in arguments if not it.startswith("-") and "=" not in it)
            raise SnapshotError(f"`git {command}` failed: {said or process.returncode}")
        return output


def _safe_directories() -> dict[str, str]:
    """Returns the `safe.directory` settings from the `GIT_CONFIG_*` variables. Other settings are
    dropped, because they could make git run a program."""
    count = os.environ.get("GIT_CONFIG_COUNT", "")
    numbers = range(min(int(count), len(os.environ)) if count.isdecimal() else 0)
    folders = [
        os.environ.get(f"GIT_CONFIG_VALUE_{number}", "")
        for number in numbers
        if os.environ.get(f"GIT_CONFIG_KEY_{number}", "").lower() == "safe.directory"
    ]
    settings = {"GIT_CONFIG_COUNT": str(len(folders))}
    for number, folder in enumerate(folders):
        settings[f"GIT_CONFIG_KEY_{number}"] = "safe.directory"
        settings[f"GIT_CONFIG_VALUE_{number}"] = folder
    return settings


@frozen(kw_only=True)
class Repository:
    top: Path
    git_dir: Path
    common_dir: Path
    """The git folder that all linked worktrees share."""
    object_format: str
    prefix: str
    """The path from `top` to the project's root. It ends with a slash unless it is empty."""
    hook_index: Path | None = None
    """The index file that git passed to a hook. `git commit FILE` uses a temporary one."""

    @property
    def index(self) -> Path:
        return self.hook_index or self.git_dir / "index"

    @property
    def empty_tree(self) -> str:
        """The id that stands in for a commit where there is none yet."""
        return hashlib.new(self.object_format, b"tree 0\0").hexdigest()

    @property
    def has_ref_tables(self) -> bool:
        """Whether refs are stored in reftable format, so that only git can read them."""
        return (self.common_dir / "reftable").is_dir()

    def from_root(self, path: str) -> str:
        """Converts a path from the work tree's top into a path from the project's root."""
        return name_from(self.prefix, path)


def name_from(prefix: str, path: str) -> str:
    """Makes `path` relative to the folder `prefix`. Both are relative to the work tree's top.

    An absolute path stays as it is.
    """
    if os.path.isabs(path):
        return path
    if path.startswith(prefix):
        return path[len(prefix) :]
    return posixpath.relpath(f"/{path}", f"/{prefix}")


def git_dir_of(top: Path) -> Path:
    """A work tree's git folder. In a linked work tree or a submodule, the file `.git` names it."""
    dot_git = top / ".git"
    with suppress(OSError):
        if dot_git.is_file():
            named = os.fsdecode(dot_git.read_bytes().removeprefix(b"gitdir:").strip())
            return (top / named).resolve()
    return dot_git


def marks_of(top: Path) -> list[str]:
    """Values that stay the same when a work tree is moved, and differ for any other checkout."""
    git_dir, marks = git_dir_of(top), []
    # Git writes these files once, when it makes a repository or a linked work tree.
    for name in ("description", "commondir"):
        with suppress(OSError):
            status = (git_dir / name).stat()
            marks.append(f"{status.st_mtime_ns}-{status.st_ino}")
    with suppress(OSError), (git_dir / "logs/HEAD").open("rb") as reflog:
        if first_entry := reflog.readline(1000):
            marks.append(hashlib.sha256(first_entry).hexdigest()[:16])
    return marks


def ask_git_folder(git: Git, git_dir: Path, *arguments: str, stdin: bytes = b"") -> list[str]:
    """Runs a command on refs or objects in a real git folder, with no hook or file monitor."""
    options = ("-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}")
    output = git.run(*options, f"--git-dir={git_dir}", *arguments, cwd=git_dir, stdin=stdin)
    return os.fsdecode(output).split("\n")[:-1]


def personal_folder() -> Path:
    """Where git looks for the person's `config`, `ignore` and `attributes`."""
    return Path(os.path.expanduser(os.environ.get("XDG_CONFIG_HOME") or "~/.config"), "git")


def find_repository(git: Git, root: Path) -> Repository:
    def ask(*questions: str) -> str:
        return os.fsdecode(git.run("rev-parse", *questions, cwd=root)).removesuffix("\n")

    root = root.resolve()
    if top_of(root) is None:
        raise NoRepositoryError(f"{root} is not in a git repository.", lasting=True)
    try:
        answers = ask(*_LAYOUT).split("\n")
    except SnapshotError as error:
        raise SnapshotError(str(error), lasting=True) from error
    if len(answers) != len(_LAYOUT):  # A folder's name contains a newline.
        answers = list(map(ask, _LAYOUT))
    top, git_dir, common_dir, object_format, prefix = answers
    return Repository(
        top=Path(top).resolve(),
        git_dir=root / git_dir,
        common_dir=root / common_dir,
        object_format="sha256" if object_format == "sha256" else "sha1",
        prefix=prefix,
    )


def read_settings(git: Git, repository: Repository, pattern: str) -> dict[str, str]:
    """The user's git settings whose names match the pattern."""
    # The paths of the personal ignore and attributes files are always included, because git in a
    # private git folder runs without a home folder, and would not find them.
    settings = {
        "core.excludesfile": str(personal_folder() / "ignore"),
        "core.attributesfile": str(personal_folder() / "attributes"),
    }
    output = git.run("config", "-z", "--get-regexp", pattern, cwd=repository.top, highest_code=1)
    for name, has_value, value in (record.partition("\n") for record in split(output)):
        settings[name] = os.path.expanduser(value) if has_value else "true"
    return settings


def config_file(object_format: str, settings: Mapping[str, str]) -> bytes:
    """Returns the `config` file for a private git folder. Only `core.*` settings are kept."""
    lines = ["[core]", f"repositoryformatversion = {int(object_format != 'sha1')}"]
    for name, value in settings.items():
        if name.startswith("core."):
            lines.append(f"{name.removeprefix('core.')} = {quoted(value)}")
    if object_format != "sha1":
        lines += ("[extensions]", f"objectformat = {object_format}")
    return os.fsencode("\n".join([*lines, ""]))


def split(output: bytes) -> list[str]:
    """Splits the NUL-separated output of a git command that was given `-z`."""
    return os.fsdecode(output).split("\0")[:-1]


def joined(paths: list[str]) -> bytes:
    return os.fsencode("".join(f"{path}\0" for path in paths))


def quoted(text: str) -> str:
    """Quotes a value for a git config file or for GIT_ALTERNATE_OBJECT_DIRECTORIES."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def read_if_there(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return b""


def stamp_of(file: Path) -> tuple[int, ...]:
    """A value that changes whenever the file is written or replaced. Empty for a missing file."""
    try:
        status = file.stat()
    except (FileNotFoundError, NotADirectoryError):
        return ()
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino


def copy_index(repository: Repository, folder: Path) -> None:
    """Copies the project's index. Git updates a split index's time even when only reading it, so
    the original is never used."""
    shared = {file.name: file for file in repository.git_dir.glob("sharedindex.*")}
    for name, file in {"index": repository.index, **shared}.items():
        if file.is_file():
            shutil.copyfile(file, folder / name)


def filtered_paths(
    git: Git, env: Mapping[str, str], paths: Collection[str], index: Path | None = None
) -> set[str]:
    """The paths that have a git filter, by the attributes files on disk or else in `index`.

    A filter may encrypt, as git-crypt's does, and shadowd never runs one to find out. So every
    file with a `filter` attribute is treated as private, even if no program is configured for it.
    `env` names a private git folder and the project's work tree.
    """
    if not paths:
        return set()
    command = ["check-attr", "-z", "--stdin", "filter"]
    if index:
        command.insert(1, "--cached")
        env = {**env, "GIT_INDEX_FILE": str(index)}
    # `./` keeps a name that begins with a colon from being read as pathspec magic.
    names = joined([f"./{path}" for path in paths])
    fields = split(git.run(*command, cwd=Path(env["GIT_WORK_TREE"]), env=env, stdin=names))
    answers = zip(fields[::3], fields[2::3], strict=True)
    return {name[2:] for name, value in answers if value not in ("unspecified", "unset")}


def has_attributes_file(paths: Iterable[str]) -> bool:
    return any(posixpath.basename(path) == ".gitattributes" for path in paths)
