"""Collects what the commands of one call would destroy, leaving out what can be replaced."""

import filecmp
import os
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import islice
from pathlib import Path, PurePath

from shadowd.definitions.home import Home
from shadowd.definitions.repository import ancestry, is_top, top_of
from shadowd.domain.text import code_span, compiled, count
from shadowd.guard.calls import is_within, located
from shadowd.guard.checkout import Checkout
from shadowd.guard.own_work import OwnWork
from shadowd.guard.stakes import Gravity, Stake, some
from shadowd.masking.credential_files import is_credential
from shadowd.project.copies import MAX_COPY_FILES, is_build_output
from shadowd.project.git import Git
from shadowd.project.ignores import Ignores

_PERSONAL_FOLDERS = (
    r"(?i)Documents|Desktop|Downloads|Pictures|Movies|Music|Library|AppData|\.config"
)
_SYSTEM_FOLDERS = r"/(?:bin|boot|etc|lib\w*|opt|s?bin|srv|usr(?:/\w+)?|var(?:/lib)?|home|Users)"
_SHARED_CACHES = (
    r"/(?:\.cache|Caches|DerivedData|\.npm|\.pnpm-store|\.m2/repository|\.cargo/registry|go/pkg"
    r"|\.gradle/caches|site-packages|var/cache|apt/lists)(?:/|$)"
)
# The names below count as build output even if the project does not ignore them.
_PLAIN_OUTPUTS = r"build|dist|target|coverage|htmlcov|venv|nohup\.out|.*\.(?:o|class|log|tmp|pid)"
_HISTORY = r"(?:/(?:objects|refs|packed-refs|HEAD|logs|modules|worktrees)(?:/.*(?<!\.lock))?)?"
_DATABASE = r"\.(?:db|sqlite3?|duckdb|rdb)$"
_PROGRAM_MARKS = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"MZ\x90\x00")


class Survey:
    def __init__(self, git: Git, own: OwnWork, home: Home, root: str, scratch: Path) -> None:
        self.git, self.own, self.home, self.root = git, own, home, os.path.realpath(root)
        self.stakes: list[Stake] = []
        self.copies: dict[str, str] = {}
        """Maps each path that the call has so far copied or moved to its new place."""
        self.made_from: dict[str, set[str]] = {}
        """Maps each file that the call has so far written to the files that went into it."""
        self.written: dict[str, str] = {}
        """The text of each file that the call has written so far, if the command shows it."""
        self.spared: set[str] = set()
        """The files that the call writes only if they are absent."""
        self._doomed: set[str] = set()
        self._moved_into: dict[str, list[str]] = {}
        self._scratch = scratch
        self._checkouts: dict[str, Checkout] = {}
        self._top_of = cache(top_of)
        self._is_ignored = cache(self._ask_if_ignored)

    def checkout(self, folder: str) -> Checkout | None:
        if (top := self._top_of(os.path.realpath(folder))) is None:
            return None
        if top not in self._checkouts:
            self._checkouts[top] = Checkout(self.git, top, self._scratch, self.home.state_dir)
        return self._checkouts[top]

    def final(self, effect: str, advice: str = "") -> None:
        self.stakes.append(Stake(Gravity.FINAL, f"would {effect}", advice))

    def unknown(self, why: str, advice: str = "") -> None:
        self.stakes.append(Stake.unknown(why, advice))

    def lose(self, paths: Iterable[str], verb: str, advice: str) -> None:
        """Records that these files and folders would be destroyed, as far as they hold work."""
        named = [path for path in dict.fromkeys(map(located, paths)) if path not in self._doomed]
        self._doomed.update(named)
        # Files that the call moved into a folder are lost when that folder is deleted.
        named += [source for path in named for source in self._moved_into.pop(path, ())]
        found = (file for path in named for file in self.work_in(path))
        self.lose_files(list(islice(found, MAX_COPY_FILES + 1)), verb, advice)

    def move(self, source: str, target: str) -> None:
        self.copies[located(source)] = located(target)
        self._doomed.discard(located(target))
        for folder in ancestry(located(target)):
            self._moved_into.setdefault(folder, []).append(located(source))

    def lose_files(self, files: Collection[str], verb: str, advice: str) -> None:
        if secrets := [file for file in files if is_credential(PurePath(file))]:
            self.final(
                f"{verb} {self.names(secrets)}, and shadowd never copies credentials", advice
            )
        if rest := sorted(set(files).difference(secrets)):
            effect = f"would {verb} {self.names(rest)}, whose content is in no commit"
            self.stakes.append(Stake(Gravity.COPYABLE, effect, advice, paths=rest))

    def lose_commits(
        self, checkout: Checkout, commits: Sequence[str], refs: Iterable[str], what: str
    ) -> None:
        if commits := [commit for commit in commits if commit not in self.own.commits]:
            subjects = some([fields[3] for fields in checkout.described(commits[:20])])
            effect = f"would {what}, and so drop {count(len(commits), 'commit')} held nowhere else"
            advice = "To keep the commits, first push them or put a branch on them."
            saved = [(checkout.top, ref) for ref in refs]
            self.stakes.append(Stake(Gravity.COPYABLE, f"{effect}: {subjects}", advice, refs=saved))

    def names(self, paths: Sequence[str]) -> str:
        inside = self.root + os.sep
        return some([path.removeprefix(inside) for path in paths])

    def is_work(self, file: str, checkout: Checkout | None) -> bool:
        """Whether an uncommitted file is somebody else's, and has no copy."""
        self.git.check_time()
        if self._has_copy(file) or self.own.owns(file):
            return False
        # Merely using a database or a key file can update its time, so a recent time does not show
        # that the agent created it.
        is_precious = is_credential(PurePath(file)) or compiled(_DATABASE).search(file)
        is_generated = not is_precious and self.own.has_generated(file)
        if checkout is None:
            return not is_generated
        if file in checkout.put_away:
            return False
        if file in checkout.changed:
            return True
        # Ignored files such as `.env` are often copied from the project to another work tree.
        twin = os.path.join(self.root, os.path.relpath(file, checkout.top))
        has_twin = os.path.isfile(twin) and not _is_under(twin, self._doomed) and twin != file
        is_copy = has_twin and filecmp.cmp(twin, file, shallow=False)
        return not (is_copy or is_generated or _is_program(file))

    def is_scratch(self, path: str) -> bool:
        """Whether the path is in a temporary folder that holds neither the project nor the user's
        home directory."""
        for temporary in self._temporary_folders:
            if path.startswith(temporary + os.sep):
                first = os.path.join(temporary, path[len(temporary) + 1 :].partition(os.sep)[0])
                is_linked = os.path.isfile(os.path.join(self._top_of(path) or first, ".git"))
                return not (is_linked or any(is_within(it, first) for it in (self.root, _home())))
        return False

    def work_in(self, path: str) -> Iterator[str]:
        """Yields the files at or below a path that could not be recovered if it were destroyed."""
        if (
            self.check_reach(path, "destroy")
            and os.path.lexists(path)
            and not self.is_scratch(path)
        ):
            checkout = self.checkout(os.path.dirname(path))
            top = checkout.top if checkout else self.root
            above = [
                it for it in ancestry(os.path.dirname(path)) if is_within(it, top) and it != top
            ]
            if found := compiled(rf"(?s)(.*)/\.git{_HISTORY}").fullmatch(PurePath(path).as_posix()):
                self._lose_history(os.path.normpath(found[1]))
            elif not any(self._is_output(folder, checkout) for folder in above):
                yield from self._walk(path, checkout)

    def _has_copy(self, path: str) -> bool:
        copies = (self.copies[it] for it in ancestry(path) if it in self.copies)
        return any(not _is_under(copy, self._doomed) for copy in copies)

    def _walk(self, start: str, outer: Checkout | None) -> Iterator[str]:
        waiting = [(start, outer)]
        while waiting:
            path, checkout = waiting.pop()
            is_committed = checkout and path in checkout.tracked and path not in checkout.changed
            if is_committed and not is_top(path):
                continue
            self.git.check_time()
            if os.path.islink(path) or self._is_output(path, checkout):
                continue
            if os.path.isdir(path) and os.access(path, os.R_OK):
                if is_top(path):
                    checkout = self.checkout(path)
                    self._lose_history(path)
                waiting += ((os.path.join(path, name), checkout) for name in os.listdir(path))
            elif os.path.isfile(path) and self.is_work(path, checkout):
                yield path

    def _lose_history(self, top: str) -> None:
        git_folder = os.path.join(top, ".git")
        checkout = self.checkout(top) if os.path.isdir(git_folder) else None
        if not checkout or self._has_copy(git_folder):
            return
        unpushed = set(checkout.ask("rev-list", "--all", "--not", "--remotes", "--tags"))
        if not any(ref.startswith("refs/remotes/") for ref in checkout.refs):
            unpushed = set(checkout.ask("rev-list", "--all"))
        is_others = unpushed - self.own.commits and not self.own.has_made(git_folder)
        if is_others or (checkout.head and is_within(self.root, top)):
            held = f", with {count(len(unpushed), 'commit')} on no remote" if unpushed else ""
            effect = f"would destroy the history in {self.names([git_folder])}{held}"
            advice = "Push the commits first, or move the folder aside."
            self.stakes.append(Stake(Gravity.COPYABLE, effect, advice, paths=[git_folder]))

    def _is_output(self, path: str, checkout: Checkout | None) -> bool:
        folder, name = os.path.split(path)
        if name == ".git":
            # A `.git` folder is skipped here, because `_lose_history` checks its commits.
            return True
        if checkout and (path in checkout.tracked or path in checkout.tracked_folders):
            return False
        if is_build_output(PurePath(name), is_ignored=False):
            return True
        if not is_within(path, self.root) and compiled(_SHARED_CACHES).search(path):
            return not is_within(self.root, folder) or name.startswith(".")
        if checkout is None or path in checkout.unignored:
            is_in_project = checkout or is_within(path, self.root)
            return bool(is_in_project and compiled(_PLAIN_OUTPUTS).fullmatch(name))
        # In an ignored folder of data, a name such as `out` does not mark a build's output.
        return is_build_output(PurePath(name), is_ignored=True) and (
            folder in checkout.unignored or not self._is_ignored(checkout.top, folder)
        )

    def _ask_if_ignored(self, top: str, folder: str) -> bool:
        with Ignores(Path(top), self.git) as ignores:
            return bool(ignores.among([Path(folder)]))

    def check_reach(self, path: str, verb: str) -> bool:
        """Returns False if the path is a whole home or system folder. In that case it also records
        that the person must approve the call."""
        folder, name = os.path.split(path)
        is_personal = folder == _home() and compiled(_PERSONAL_FOLDERS).fullmatch(name)
        is_system = compiled(_SYSTEM_FOLDERS).fullmatch(path) or path in self._temporary_folders
        if is_vast := is_within(_home(), path) or is_personal or is_system:
            self.final(f"{verb} all of {code_span(path)}", "Name only the files that you mean.")
        return not is_vast

    @cached_property
    def _temporary_folders(self) -> list[str]:
        folders = {os.path.realpath(it) for it in (tempfile.gettempdir(), "/tmp", "/var/tmp")}
        return sorted(folders, key=len, reverse=True)


def _home() -> str:
    return os.path.realpath(os.path.expanduser("~"))


def _is_under(path: str, folders: Collection[str]) -> bool:
    return bool(folders) and any(folder in folders for folder in ancestry(path))


def _is_program(file: str) -> bool:
    with open(file, "rb") as stream:
        return stream.read(4) in _PROGRAM_MARKS
