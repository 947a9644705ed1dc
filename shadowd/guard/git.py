"""Judges the git commands that discard uncommitted changes, stashes or local commits."""

import os
from collections.abc import Callable, Collection, Iterable
from functools import wraps

from shadowd.domain.text import code_span, compiled
from shadowd.guard.calls import absolute
from shadowd.guard.checkout import Checkout
from shadowd.guard.own_work import version_on_disk
from shadowd.guard.stakes import Gravity, Stake, some
from shadowd.guard.survey import Survey
from shadowd.guard.targets import Arguments, paths_of, values_of
from shadowd.shell.words import ShellCommand, ShellWord

WHOLE_TREE = [ShellWord(":/")]
_STASH_FIRST = "Run `git stash -u` first, or name only the files that you changed."
_WITH_VALUE = "-e --exclude -s --source -b -B -c -C --orphan -o --push-option --repo --message"


class GitCommand:
    """A git command, in the work tree where it would run."""

    def __init__(self, survey: Survey, command: ShellCommand, checkout: Checkout) -> None:
        self.survey, self.command, self.checkout = survey, command, checkout
        self.folder = os.path.realpath(absolute(command.folder, "."))
        self.verb = command.words[1]
        with_value = {
            "branch": "",
            "commit": "-m -F -C -c -t --message --file --author --date --fixup --squash --trailer",
            "stash": "-m --message",
        }
        self.arguments = Arguments(command.words[2:], with_value.get(self.verb, _WITH_VALUE))
        self.has, self.operands = self.arguments.has, self.arguments.operands

    def texts(self, words: Iterable[ShellWord], otherwise: Iterable[str]) -> list[str]:
        """Expands the words. A word with an unknown value is assumed to mean all of `otherwise`."""
        found: list[str] = []
        for word in words:
            values = values_of(self.survey, self.command, word)
            found += otherwise if values is None else values or ([word] if word.glob else [])
        return found

    def files(self, words: Collection[ShellWord], *options: str) -> set[str]:
        specs = [spec for spec in self.texts(words, [":/"]) if spec]
        return self.checkout.matching(self.folder, specs, *options) if specs else set()

    def discard(self, files: Iterable[str], *, is_whole: bool = False) -> None:
        checkout = self.checkout
        lost = [it for it in checkout.changed & set(files) if self.survey.is_work(it, checkout)]
        self.survey.lose_files(lost, "discard the changes to", _STASH_FIRST)
        if is_whole:
            self.drop_stashes(checkout.unstashed)

    def discard_all(self, target: str) -> None:
        """Judges making the work tree match a commit, which may also replace untracked files."""
        checkout = self.checkout
        arriving = checkout.objects.changes(checkout.head or None, target) if target else {}
        self.discard(checkout.tracked | checkout.added | checkout.absolute(arriving), is_whole=True)

    def move_ref(self, ref: str, target: str, what: str) -> None:
        checkout = self.checkout
        commits = checkout.only_in(ref, target)
        if commits and not checkout.is_applied(commits[0], target or checkout.head):
            self.survey.lose_commits(checkout, commits, [ref], what)
        checkout.moved[ref] = target

    def drop_stashes(self, stashes: Iterable[str | set[str]]) -> None:
        checkout, own = self.checkout, self.survey.own
        for stash in stashes:
            if isinstance(stash, set):
                checkout.put_away -= stash
                self.discard(stash)
                continue
            lost = [
                path
                for path, _, version, _ in checkout.objects.changes_in(stash)
                if version and version not in own.versions
                if version != version_on_disk(os.path.join(checkout.top, path), len(version))
            ]
            if lost:
                name = f"stash@{{{checkout.ask('rev-list', '-g', 'refs/stash').index(stash)}}}"
                effect = f"would destroy `{name}`, the only copy of changes to {some(lost)}"
                advice = "Look at it with `git stash show -p`, or keep it with `git stash branch`."
                refs = [(checkout.top, name)]
                self.survey.stakes.append(Stake(Gravity.COPYABLE, effect, advice, refs=refs))


def in_checkout(judge: Callable[[GitCommand], None]) -> Callable[[Survey, ShellCommand], None]:
    @wraps(judge)
    def find_and_judge(survey: Survey, command: ShellCommand) -> None:
        folder = os.path.realpath(absolute(command.folder, "."))
        if not command.folder.is_resolved:
            survey.unknown(f"it does not know which folder {code_span(command.folder)} is")
        elif survey.is_scratch(folder) and command.words[1] != "push":
            return
        elif os.path.isdir(folder) and (checkout := survey.checkout(folder)):
            judge(GitCommand(survey, command, checkout))

    return find_and_judge


@in_checkout
def follow(git: GitCommand) -> None:
    """Records what a harmless git command, such as `git stash`, changes for later commands."""
    checkout, first = git.checkout, "".join(git.operands[:1])
    if git.verb == "add" and not git.has("-n --dry-run"):
        listed = "-c" if git.has("-u --update") else "-co"
        checkout.added |= git.files(git.operands or WHOLE_TREE, listed, "--exclude-standard")
    elif git.verb == "commit" and not git.has("--dry-run"):
        unstaged = set() if git.has("-a --all") else git.files(WHOLE_TREE, "-m")
        committed = (checkout.tracked - unstaged) | checkout.added
        if git.operands and not git.has("-i --include"):
            committed &= git.files(git.operands, "-co")
        checkout.put_away |= committed
    elif git.verb == "stash" and first == "pop":
        for stash in _take_stashes(git):
            if isinstance(stash, set):
                checkout.put_away -= stash
            else:
                checkout.unstashed.append(stash)
    elif git.verb == "stash" and (
        first in ("", "push", "save") or git.arguments.before_dashes == 0
    ):
        paths = git.operands[first == "push" :] if first != "save" else []
        options = ["-co"] if git.has("-u --include-untracked -a --all") else []
        options += [] if git.has("-a --all") else ["--exclude-standard"]
        files = git.files(paths or WHOLE_TREE, "-c", *options) | checkout.added
        if stashed := (files & checkout.changed) - checkout.put_away:
            checkout.stashes.insert(0, stashed)
        checkout.put_away |= files
    elif git.verb in ("branch", "tag") and first and not git.arguments.options:
        checkout.moved[f"refs/heads/{first}"] = checkout.commit([*git.operands, "HEAD"][1])
    elif git.verb in ("checkout", "switch"):
        new = "".join(git.arguments.values("-b -c -B -C")[:1])
        if new or f"refs/heads/{first}" in checkout.refs:
            checkout.branch = f"refs/heads/{new or first}"
            checkout.head = checkout.head or checkout.commit(first)
    elif git.verb == "merge" and (tip := checkout.commit(first)):
        checkout.moved[f"merged {first}"] = tip
    elif git.verb in ("fetch", "pull"):
        checkout.is_fetched = True


@in_checkout
def reset(git: GitCommand) -> None:
    checkout, name = git.checkout, [*git.operands, "HEAD"][0]
    target = checkout.commit(name)
    git.discard_all(target)
    if git.verb == "reset" and git.operands and target:
        git.move_ref(checkout.branch, target, f"move the branch to {code_span(name)}")


@in_checkout
def checkout(git: GitCommand) -> None:
    """Judges `checkout`, `switch`, `restore` and `checkout-index`."""
    tree, words = git.checkout, git.operands
    source = "".join(git.arguments.values("-s --source")[:1])
    if git.verb in ("checkout", "switch") and words and git.arguments.before_dashes != 0:
        is_named = git.verb == "switch" or git.arguments.before_dashes or tree.commit(words[0])
        source, words = (words[0], words[1:]) if is_named else ("", words)
    for name in git.arguments.values("-B -C"):
        git.move_ref(f"refs/heads/{name}", tree.commit(source or "HEAD"), f"reset `{name}`")
    is_forced = git.has("-f --force --discard-changes")
    if not words:
        if is_forced:
            git.discard_all(tree.commit(source or "HEAD"))
    elif source or git.has("-S --staged"):
        target = tree.commit(source or "HEAD") or tree.head
        git.discard(git.files(words, *([f"--with-tree={target}"] if target else [])))
    else:
        # The files are restored from the index, so staged changes survive. Choosing one side of a
        # merge conflict does not count as discarding work.
        conflicts = git.has("--ours --theirs -m --merge")
        git.discard(set() if conflicts else git.files(words, "-m") - tree.added)


@in_checkout
def clean(git: GitCommand) -> None:
    options = [option for option in ("-d", "-x", "-X") if git.has(option)]
    options += (
        ["-ff"] if compiled(r" -\w*f\w*f| -f.* -f").search(" ".join(git.command.words)) else []
    )
    options += [f"--exclude={pattern}" for pattern in git.arguments.values("-e --exclude")]
    question = ("-c", "core.quotePath=false", "clean", "-n", *options, "--")
    output = git.checkout.look(git.folder, *question, *git.texts(git.operands, ["."]))
    paths = []
    for name in compiled(r"(?m)^Would remove (.*)$").findall(os.fsdecode(output)):
        if name.startswith('"'):
            name = os.fsdecode(os.fsencode(name[1:-1]).decode("unicode_escape").encode("latin-1"))
        paths.append(absolute(git.folder, name))
    advice = "Run it with `-n` to see the list, and delete only what you made."
    git.survey.lose(paths, "delete", advice)


@in_checkout
def remove(git: GitCommand) -> None:
    git.discard(git.files(git.operands))


@in_checkout
def reverse(git: GitCommand) -> None:
    """Judges `git diff | git apply -R`. Reversing a patch file is safe, because the file still
    holds the changes."""
    for source in git.command.fed_by[-1:]:
        if source.words[:2] == ["git", "diff"]:
            paths = [word for word in Arguments(source.words[2:]).operands if word != "HEAD"]
            git.discard(git.files(paths or WHOLE_TREE))


@in_checkout
def stash(git: GitCommand) -> None:
    git.drop_stashes(_take_stashes(git))


def _take_stashes(git: GitCommand) -> list[str | set[str]]:
    stashes = git.checkout.stashes
    named = compiled(r"(?:stash@\{)?(\d{1,6})\}?").fullmatch([*git.operands, "0", "0"][1])
    is_one = named and git.operands[0] != "clear"
    span = slice(int(named[1]), int(named[1]) + 1) if named and is_one else slice(None)
    taken = stashes[span]
    del stashes[span]
    return taken


@in_checkout
def branch(git: GitCommand) -> None:
    checkout = git.checkout
    heads = [ref.removeprefix("refs/heads/") for ref in checkout.refs if "refs/heads/" in ref]
    names = git.texts(git.operands, heads)
    if git.has("-D -d --delete"):
        for name in dict.fromkeys(names):
            if f"refs/heads/{name}" != checkout.branch:
                git.move_ref(f"refs/heads/{name}", "", f"delete the branch {code_span(name)}")
    elif names:
        name, *start = reversed(names) if git.has("-M -C -m -c") else names
        target = checkout.commit([*start, "HEAD"][0])
        git.move_ref(f"refs/heads/{name}", target, f"replace the branch {code_span(name)}")


@in_checkout
def ref(git: GitCommand) -> None:
    """Judges `update-ref` and `tag -d`."""
    checkout = git.checkout
    if git.verb == "tag":
        for name in git.texts(git.operands, ()):
            git.move_ref(f"refs/tags/{name}", "", f"delete the tag {code_span(name)}")
    elif git.operands == ["refs/stash"]:
        git.drop_stashes(checkout.stashes)
    elif git.operands:
        name = checkout.branch if git.operands[0] == "HEAD" else git.operands[0]
        target = "" if git.has("-d") else checkout.commit([*git.operands, "HEAD"][1])
        git.move_ref(name, target, f"move or delete {code_span(name)}")


@in_checkout
def work_tree(git: GitCommand) -> None:
    """Judges `worktree remove` and `submodule deinit`."""
    survey, paths = git.survey, paths_of(git.survey, git.command, git.operands[1:])
    if git.verb == "submodule":
        tracked = git.files(git.operands[1:] or WHOLE_TREE)
        paths = [path for path in tracked if os.path.isdir(path)]
    elif not all(map(os.path.isdir, paths)):
        # A work tree may also be named by the end of its path.
        listed = (
            it.partition("worktree ")[2]
            for it in git.checkout.ask("worktree", "list", "--porcelain")
        )
        paths = [path for path in listed if path.endswith(f"/{git.operands[-1]}")]
    for path in paths:
        other = survey.checkout(path)
        # Without `--force`, git refuses to remove a work tree that has changes. It does remove a
        # clean one, together with its ignored files.
        if other and (git.has("-f --force") or not other.changed):
            survey.lose([path], "delete", "Commit or move the files in that work tree first.")
            if other.branch == "HEAD" and git.verb == "worktree":
                survey.lose_commits(other, other.only_in("HEAD"), ["HEAD"], "remove a work tree")


@in_checkout
def prune(git: GitCommand) -> None:
    """Judges the commands that expire reflogs or prune objects, after which git can no longer
    recover dropped commits."""
    checkout = git.checkout
    if git.verb == "reflog":
        commits = checkout.ask("rev-list", "--reflog", "--not", "--all")
    else:
        found = checkout.ask("fsck", "--dangling", "--connectivity-only", "--no-progress")
        commits = [line.split()[2] for line in found if line.startswith("dangling commit ")]
    git.survey.lose_commits(checkout, commits, commits[:100], "empty git's safety net")


@in_checkout
def rewrite(git: GitCommand) -> None:
    checkout = git.checkout
    if checkout.head:
        effect = "would rewrite the repository's history, and remove filtered files from disk"
        advice = "Try it in a fresh clone. To untrack files, `git rm --cached` is enough."
        git_folder = str(checkout.repository.common_dir.resolve())
        git.survey.stakes.append(Stake(Gravity.COPYABLE, effect, advice, paths=[git_folder]))
        git.discard(checkout.tracked)
