"""Which paths git ignores or filters. Git runs in a git folder of ours that names no program."""

import os
import re
import shutil
import tempfile
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache, cached_property, lru_cache
from pathlib import Path

from shadowd.definitions.repository import is_top, top_of
from shadowd.domain.errors import ToolError
from shadowd.domain.paths import MAX_WILDCARDS
from shadowd.project.files import read_text
from shadowd.project.git import (
    Git,
    Repository,
    SnapshotError,
    filtered_paths,
    find_repository,
    joined,
    personal_folder,
    quoted,
    read_settings,
    split,
)

_SECONDS = 20
_SETTINGS = r"^core\.(excludesfile|attributesfile|ignorecase|precomposeunicode)$"


class Ignores:
    """Verdicts for one tool call. If git cannot give one, it raises `ToolError`."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._git = Git(_SECONDS)
        self._trees: dict[Path, _Tree] = {}
        self._tops: dict[Path, Path] = {}

    def __enter__(self) -> "Ignores":
        return self

    def __exit__(self, *_: object) -> None:
        for tree in self._trees.values():
            tree.close()

    @cached_property
    def covers_root(self) -> bool:
        """Whether a repository around the project ignores all of it. Its own rules then count."""
        return self._outer != self._root and bool(self._ask(self._outer, [self._root]))

    def covers(self, path: Path) -> bool:
        """The path, or a folder between it and the root."""
        steps = (path, *path.parents)
        return bool(self.among(steps[: steps.index(self._root)]))

    def among(self, paths: Iterable[Path]) -> set[Path]:
        """Each is judged by the nearest repository around it."""
        ignored, by_top = set(), defaultdict(list)
        for path in paths:
            if path.name.lower() == ".git":
                ignored.add(path)
            else:
                by_top[self._top_of(path.parent)].append(path)
        return ignored.union(*(self._ask(top, inside) for top, inside in by_top.items()))

    def filtered(self, paths: Iterable[Path]) -> set[Path]:
        """The files that have a git filter, on disk or in the last commit."""
        by_top = defaultdict(list)
        for path in paths:
            by_top[self._top_of(path.parent)].append(path)
        return set().union(*(self._ask_filtered(top, inside) for top, inside in by_top.items()))

    def _ask_filtered(self, top: Path, paths: list[Path]) -> set[Path]:
        if not shutil.which("git"):
            return filtered_by_rules(top, paths)
        try:
            return self._tree(top).filtered(paths)
        except SnapshotError as error:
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

    def _ask(self, top: Path, paths: list[Path]) -> set[Path]:
        files = (folder / ".gitignore" for folder in {top, *(path.parent for path in paths)})
        # Git would wait for ever on an ignore file that is a pipe.
        if not shutil.which("git") or any(map(_is_pipe, files)):
            return ignored_by_rules(top, paths)
        try:
            return self._tree(top).ignored(paths)
        except SnapshotError as error:
            raise ToolError(f"Cannot tell which files git ignores. {error}") from None


class _Tree:
    """A work tree, or a plain folder that is taken for one."""

    def __init__(self, git: Git, top: Path) -> None:
        self._git, self._top = git, top
        self._repository = _repository(git, top)
        # Git runs without a home folder, so it is told of the files that it would look for there.
        usual = {"core.excludesfile": "ignore", "core.attributesfile": "attributes"}
        settings = read_settings(git, self._repository, _SETTINGS)
        for key, name in usual.items():
            settings[key] = os.path.expanduser(settings.get(key, str(personal_folder() / name)))
        self._options = [word for pair in settings.items() for word in ("-c", "=".join(pair))]
        self._scratch = tempfile.TemporaryDirectory(prefix="shadowd-", ignore_cleanup_errors=True)
        self._folder = Path(self._scratch.name)
        object_format = f"--object-format={self._repository.object_format}"
        git.run("init", "--bare", "--template=", object_format, cwd=self._folder, env={})
        (self._folder / "info").mkdir()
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

    def filtered(self, paths: list[Path]) -> set[Path]:
        named = {path.relative_to(self._top).as_posix(): path for path in paths}
        env = {
            "GIT_DIR": str(self._folder),
            "GIT_WORK_TREE": str(self._top),
            "GIT_INDEX_FILE": str(self._folder / "no-index"),
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": quoted(f"{self._repository.common_dir}/objects"),
        }
        found = filtered_paths(self._git, env, named, [self._head], self._options)
        return {named[name] for name in found}

    @cached_property
    def _head(self) -> str | None:
        """None without a commit, and in a repository that git will not open."""
        if not is_top(self._top):
            return None
        question = ("rev-parse", "-q", "--verify", "HEAD")
        return self._git.run(*question, cwd=self._top, highest_code=128).decode().strip() or None

    def _is_tracked(self, name: str) -> bool:
        """A tracked file is never ignored, and nor is the way to it."""
        file, inside = (bisect_left(self._tracked, each) for each in (name, f"{name}/"))
        following = "".join(self._tracked[inside : inside + 1])
        return self._tracked[file : file + 1] == [name] or following.startswith(f"{name}/")

    @cached_property
    def _tracked(self) -> list[str]:
        # On a copy, since git touches a split index even to read it.
        git_dir = self._repository.git_dir
        for file in (git_dir / "index", *git_dir.glob("sharedindex.*")):
            if file.is_file():
                shutil.copyfile(file, self._folder / file.name)
        return sorted(self._run("ls-files", "-z"))

    def _run(self, *arguments: str, stdin: bytes = b"") -> list[str]:
        env = {"GIT_DIR": str(self._folder), "GIT_WORK_TREE": str(self._top)}
        return split(
            self._git.run(
                *self._options, *arguments, cwd=self._top, env=env, stdin=stdin, highest_code=1
            )
        )


def _repository(git: Git, top: Path) -> Repository:
    """One that git will not open, such as another user's, still has its rules."""
    try:
        if is_top(top) and (found := find_repository(git, top)).top == top:
            return found
    except SnapshotError:
        git.check_time()
    folder = top / ".git"
    return Repository(top=top, git_dir=folder, common_dir=folder, object_format="sha1", prefix="")


def _is_pipe(file: Path) -> bool:
    return os.path.exists(file) and not (os.path.isfile(file) or os.path.isdir(file))


_EXCLUDES_FILE = re.compile(r'^[ \t]*excludesfile[ \t]*=[ \t]*"?([^"\n]+)', re.I | re.M)
_FILTER_LINE = re.compile(r'^[ \t]*("[^"\n]*"|[^#\s]\S*)[ \t](?:.*[ \t])?filter=', re.M)

_Rule = tuple[Callable[[str], bool], bool]
"""What it matches, and whether that is then ignored."""


def ignored_by_rules(top: Path, paths: list[Path]) -> set[Path]:
    @cache
    def rules_within(folder: str) -> list[tuple[int, _Rule]]:
        """The deciding one first, each after the length of its own folder's name."""
        shared = () if folder else (_personal_file(), top / ".git/info/exclude")
        lines = "\n".join(map(text_if_any, (*shared, top / f"{folder}.gitignore"))).splitlines()
        own = [(len(folder), rule) for line in reversed(lines) if (rule := _rule(line.rstrip(" ")))]
        return own + rules_within(_above(folder)) if folder else own

    @cache
    def is_ignored(name: str) -> bool:
        """A folder's name ends with a slash, and that of the top is empty."""
        if not name or is_ignored(folder := _above(name)):
            return bool(name)
        rules = rules_within(folder)
        return next((ignores for at, (matches, ignores) in rules if matches(name[at:])), False)

    def name_of(path: Path) -> str:
        return "" if path == top else path.relative_to(top).as_posix() + "/" * os.path.isdir(path)

    return {path for path in paths if is_ignored(name_of(path))}


def filtered_by_rules(top: Path, paths: list[Path]) -> set[Path]:
    """Any line that gives a file a filter counts, even if a later line takes the filter away."""

    @cache
    def rules_in(folder: Path) -> list[_Rule]:
        shared = (personal_folder() / "attributes", top / ".git/info/attributes")
        files = (folder / ".gitattributes", *(shared if folder == top else ()))
        patterns = _FILTER_LINE.findall("\n".join(map(text_if_any, files)))
        # A macro may be used for any file.
        patterns = ["*" if it.startswith("[attr]") else it.strip('"') for it in patterns]
        return [rule for pattern in patterns if (rule := _rule(pattern))]

    def is_filtered(path: Path) -> bool:
        return any(
            matches(path.relative_to(folder).as_posix())
            for folder in path.parents
            if folder.is_relative_to(top)
            for matches, _ in rules_in(folder)
        )

    return set(filter(is_filtered, paths))


def _above(name: str) -> str:
    return name[: name.rfind("/", 0, -1) + 1]


def text_if_any(file: Path) -> str:
    try:
        return read_text(file).text
    except (OSError, ToolError):
        return ""


@lru_cache(maxsize=4096)
def _rule(line: str) -> _Rule | None:
    from wcmatch import glob

    ignores, body = not line.startswith("!"), re.sub(r"\*{3,}", "**", line.removeprefix("!"))
    if line.startswith("#") or line.endswith("\\") or not body.strip("/"):
        return None
    wildcards = len(re.findall(r"\*+", body))
    body = body.lstrip("/") if "/" in body.rstrip("/") else f"**/{body}"
    if wildcards > MAX_WILDCARDS:
        if not ignores:
            return None
        body = f"**/*{body.rpartition('*')[2]}"  # Wider, and quick to match.
    if body.endswith("/**"):
        body += "/*"
    flags = glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX | (glob.IGNORECASE if ignores else 0)
    return glob.compile(body, flags=flags).match, ignores


def _personal_file() -> Path:
    git = personal_folder()
    for config in (Path(os.path.expanduser("~/.gitconfig")), git / "config"):
        if found := _EXCLUDES_FILE.search(text_if_any(config)):
            return Path(os.path.expanduser(found[1].strip()))
    return git / "ignore"
