"""Works out which files a call would commit, push or propose, and which findings are in them.

It follows the call's git commands without running them. Everything here blocks.
"""

import os
import tempfile
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

from shadowd.definitions.home import Home
from shadowd.domain.errors import UnavailableError
from shadowd.domain.findings import Finding, Location
from shadowd.domain.shadow import Shadow
from shadowd.findings.quotes import contains_quote
from shadowd.guard.calls import Call, Publishing, absolute, is_within, publishing
from shadowd.guard.checkout import Checkout
from shadowd.guard.git import WHOLE_TREE, GitCommand
from shadowd.guard.own_work import OwnWork
from shadowd.guard.survey import Survey
from shadowd.guard.table import unwrapped
from shadowd.guard.targets import Arguments
from shadowd.project.git import Git, split
from shadowd.project.workspace import TreeFiles
from shadowd.shell.programs import program
from shadowd.shell.words import ShellWord

Files: TypeAlias = dict[str, str]
"""Maps a file's absolute path to the id of its content, to `ON_DISK`, or to "" if it is deleted."""
ON_DISK = "on disk"
_GIT_SECONDS = 2
_USUAL_BASES = ("HEAD", "main", "master")


@dataclass(slots=True)
class Outgoing:
    """The changed files that a call would publish from one work tree."""

    top: str
    committed: Files = field(default_factory=dict)
    pushed: Files = field(default_factory=dict)
    """What a push or a pull request holds, with the commits that the call makes first."""
    commits: set[str] = field(default_factory=set)
    """The existing commits that a push or a pull request holds."""


def outgoing_files(call: Call, home: Home, root: str, seconds: float) -> list[Outgoing]:
    """Returns the files that a call would publish. This blocks, and may raise `ShadowdError`."""
    trees: dict[str, _PredictedTree] = {}
    with tempfile.TemporaryDirectory(prefix="shadowd-", ignore_cleanup_errors=True) as scratch:
        survey = Survey(Git(seconds), OwnWork(dict), home, root, Path(scratch))
        for command in map(unwrapped, call.commands):
            action = publishing(command)
            if not (action or (command.words[1:] and program(command.words[0]) == "git")):
                continue
            if action and not command.folder.is_resolved:
                raise UnavailableError("Its folder is not known.")
            if not (checkout := survey.checkout(absolute(command.folder, "."))):
                continue
            if checkout.top not in trees:
                trees[checkout.top] = _PredictedTree(checkout)
            trees[checkout.top].follow(GitCommand(survey, command, checkout), action)
    return [tree.outgoing for tree in trees.values()]


class _PredictedTree:
    """A work tree's index and branch, as the call's commands so far would leave them."""

    def __init__(self, checkout: Checkout) -> None:
        self.outgoing = Outgoing(checkout.top)
        self._checkout = checkout
        self._branch = checkout.branch.removeprefix("refs/heads/")
        self._tips = [checkout.head]
        """The existing commits that the branch would contain."""
        self._staged = self._read_index()
        self._amended = ""

    def follow(self, git: GitCommand, action: Publishing | None) -> None:
        if action is Publishing.COMMIT:
            self._commit(git)
        elif action is Publishing.PUSH:
            self._push(git)
        elif action is Publishing.PULL_REQUEST:
            self._propose(git.command.words[3:])
        elif git.verb in ("add", "stage") and not git.has("-n --dry-run"):
            untracked = () if git.has("-u --update") else ("-o", "--exclude-standard")
            self._stage(git.files(git.operands or WHOLE_TREE, "-m", *untracked))
        elif git.verb == "reset" or (git.verb == "restore" and git.has("-S --staged")):
            paths = [word for word in git.operands if not self._checkout.commit(word)]
            for path in git.files(paths or WHOLE_TREE, "-co", "--exclude-standard"):
                self._staged.pop(path, None)
        elif git.verb == "merge":
            self._tips += map(self._checkout.commit, git.operands)
        elif git.verb in ("checkout", "switch"):
            self._switch(git)

    def _read_index(self) -> Files:
        checkout = self._checkout
        base = checkout.head or checkout.repository.empty_tree
        question = ("diff-index", "--cached", "-z", "--no-renames", base)
        records = split(checkout.look(checkout.top, *question))
        versions = (header.split()[3] for header in records[::2])
        return {
            absolute(checkout.top, path): version if version.strip("0") else ""
            for version, path in zip(versions, records[1::2], strict=True)
        }

    def _stage(self, paths: Iterable[str]) -> None:
        self._staged |= dict.fromkeys(paths, ON_DISK)

    def _commit(self, git: GitCommand) -> None:
        self._stage(git.files(WHOLE_TREE if git.has("-a --all") else git.operands, "-m"))
        if git.has("--amend"):
            self._amended = self._tips[0]
        taken = set(self._staged)
        if git.operands and not git.has("-i --include"):
            taken &= git.files(git.operands, "-co", "--exclude-standard")
        self.outgoing.committed |= {path: self._staged.pop(path) for path in taken}

    def _switch(self, git: GitCommand) -> None:
        target = "".join(git.operands[:1])
        if created := git.arguments.values("-b -B -c -C"):
            self._branch = created[0]
        elif f"refs/heads/{target}" in self._checkout.refs and len(git.operands) == 1:
            self._branch, self._tips = target, [self._checkout.commit(target)]

    def _push(self, git: GitCommand) -> None:
        if git.has("-d --delete"):
            return
        specs = git.texts(git.operands[1:], ["HEAD"])
        if git.has("--all --branches --mirror"):
            specs += ["HEAD", *(it for it in self._checkout.refs if it.startswith("refs/heads/"))]
        elif not specs and not git.has("--tags"):
            specs = ["HEAD"]
        prefix = f"refs/remotes/{git.operands[0]}/" if git.operands else "refs/remotes/"
        there = [it for ref, it in self._checkout.refs.items() if ref.startswith(prefix)]
        for spec in specs:
            if source := spec.removeprefix("+").partition(":")[0]:
                self._send(source, there)

    def _propose(self, words: Sequence[ShellWord]) -> None:
        heads, bases = "-H --head --source-branch", "-B --base --target-branch"
        arguments = Arguments(words, f"{heads} {bases} -t --title -b --body")
        names, refs = arguments.values(bases) or _USUAL_BASES, self._checkout.refs
        remote = (ref for ref in refs if ref.startswith("refs/remotes/"))
        there = [refs[ref] for ref in remote if ref.split("/", 3)[-1] in names]
        self._send([*arguments.values(heads), "HEAD"][0], there)

    def _send(self, source: str, there: Sequence[str]) -> None:
        """`there` lists the commits that the other side has."""
        is_current = source.removeprefix("refs/heads/") in ("HEAD", "@", self._branch)
        # A name that git does not know is one that the call itself gives to its work.
        if not is_current and (tip := self._checkout.commit(source)):
            self.outgoing.pushed |= self._new_in(tip, there)
            return
        for tip in filter(None, self._tips):
            self.outgoing.pushed |= self._new_in(tip, there)
        self.outgoing.pushed |= self.outgoing.committed

    def _new_in(self, tip: str, there: Sequence[str]) -> Files:
        objects, lines = self._checkout.objects, [tip, *(f"^{commit}" for commit in there)]
        commits = objects.run("rev-list", "--boundary", "--stdin", lines=lines).decode().split()
        if not commits:
            return {}
        self.outgoing.commits |= {it for it in commits if it[0] != "-" and it != self._amended}
        bases = [commit[1:] for commit in commits if commit.startswith("-")]
        # What a merge brought in from the other side equals one of the bases.
        first, *others = [objects.changes(it, tip) for it in bases] or [objects.changes(None, tip)]
        return {
            absolute(self._checkout.top, path): version or ""
            for path, (_, version) in first.items()
            if all(path in changes for changes in others)
        }


class PublishedFiles:
    def __init__(self, files: Files, root: str, top: str) -> None:
        """The findings' paths start at `root`, which is in or above the work tree `top`."""
        self.root, self._top, self._tree = os.path.realpath(root), top, TreeFiles(root)
        self.versions = {
            os.path.relpath(path, self.root).replace(os.sep, "/"): version
            for path, version in files.items()
        }

    def held_among(
        self, shown: Iterable[Finding], shadows: Mapping[str, Shadow], edited: Container[str]
    ) -> list[Finding]:
        """Chooses among the findings that are open in this work tree.

        `edited` has the ids of those whose file has changed since their Shadow last looked.
        """
        return [it for it in shown if self._holds(it, shadows.get(it.shadow_id), it.id in edited)]

    def not_on_disk(self, findings: Iterable[Finding]) -> list[Finding]:
        """Chooses the faults that are on another branch, or whose fix would be left behind."""
        places = ((finding, finding.locations[0]) for finding in findings)
        return [
            finding
            for finding, place in places
            if not contains_quote(self._tree.text(place.path) or "", place.quote)
            and self._has_quote(place)
        ]

    def _holds(self, finding: Finding, shadow: Shadow | None, is_edited: bool) -> bool:
        if not finding.locations or (shadow and shadow.part.tests_files):
            return bool(shadow and any(map(shadow.watches, self.versions)))
        first, *others = finding.locations
        if (version := self.versions.get(first.path)) is None:
            return any(map(self._has_quote, others))
        # Editing the quoted lines settles nothing, but the Shadow may not have seen the fix yet.
        may_be_fixed = is_edited and bool(first.quote)
        is_as_on_disk = version == ON_DISK or self._tree.is_one_of(first.path, [version])
        return self._has_quote(first) or (is_as_on_disk and not may_be_fixed)

    def _has_quote(self, place: Location) -> bool:
        if not (place.quote and (version := self.versions.get(place.path))):
            return False
        tree = self._tree
        text = tree.text(place.path) if version == ON_DISK else tree.text_of(version, self._top)
        return contains_quote(text or "", place.quote)


def left_in_history(findings: Iterable[Finding], outgoing: Outgoing, root: str) -> list[Finding]:
    """Chooses the findings whose quoted line is in one of the commits. Paths start at `root`."""
    tree, top, held = TreeFiles(root), outgoing.top, []
    question = ("diff-tree", "--stdin", "-r", "-z", "--root", "--no-renames", "--no-commit-id")
    commits = "".join(f"{commit}\n" for commit in outgoing.commits).encode()
    for finding in findings:
        place = finding.locations[0]
        path = absolute(os.path.realpath(root), place.path)
        if not (place.quote and is_within(path, top)):
            continue
        only = f":(literal){os.path.relpath(path, top)}"
        records = split(Git(_GIT_SECONDS).run(*question, "--", only, cwd=Path(top), stdin=commits))
        versions = {header.split()[3] for header in records[::2]}
        texts = (tree.text_of(version, top) for version in versions if version.strip("0"))
        if any(contains_quote(text, place.quote) for text in texts):
            held.append(finding)
    return held
