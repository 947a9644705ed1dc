"""Judges a push that overwrites or deletes what is on a remote, without asking the network.

A remote on this machine is read directly. Any other is known only as it was last fetched.
"""

import os
from collections.abc import Iterator
from pathlib import Path

from shadowd.domain.text import code_span
from shadowd.guard.calls import absolute
from shadowd.guard.git import GitCommand, in_checkout
from shadowd.guard.stakes import Gravity, Stake, some
from shadowd.project.git import ask_git_folder

_SHARED_BRANCHES = ("main", "master", "trunk", "develop", "production")
_MERGE_FIRST = "Fetch, rebase onto the remote branch, and push without force."
_MOST_COMMITS = "--max-count=500"


@in_checkout
def push(git: GitCommand) -> None:
    checkout = git.checkout
    branch = checkout.branch.removeprefix("refs/heads/")
    remote = "".join(git.operands[:1]) or checkout.answer("config", f"branch.{branch}.remote")
    remote = remote or "origin"
    prefix = f"refs/remotes/{remote}/"
    fetched = {ref.removeprefix(prefix): it for ref, it in checkout.refs.items() if prefix in ref}
    url = checkout.answer("remote", "get-url", "--push", "--", remote)
    actual = _local_branches(git, url or remote)
    for source, name, is_forced in _updates(git, branch, fetched if actual is None else actual):
        # With a lease, git itself refuses if the remote has moved since the last fetch.
        is_leased = not is_forced and not checkout.is_fetched
        tips = fetched if actual is None or (is_leased and source) else actual
        shown = code_span(f"{remote}/{name}")
        stakes = len(git.survey.stakes)
        if not source and name in _SHARED_BRANCHES:
            git.survey.final(f"delete the shared branch {shown}")
        elif name in tips:
            _judge_update(git, source, name, tips[name], shown)
        if actual is None and is_forced and len(git.survey.stakes) == stakes:
            if name in _SHARED_BRANCHES:
                effect = f"overwrite whatever others have pushed to {shown} since the last fetch"
                git.survey.final(effect, _MERGE_FIRST)
            elif source or (name not in tips and f"refs/tags/{name}" not in checkout.refs):
                advice = "Use `--force-with-lease`." if source else "Fetch it, and look first."
                git.survey.unknown(
                    f"others may have pushed to {shown} since the last fetch", advice
                )


def _updates(git: GitCommand, branch: str, tips: dict[str, str]) -> Iterator[tuple[str, str, bool]]:
    """Yields (source, remote branch, has no lease) for each forced update or deletion.

    The source is empty for a deletion. A lease is what `--force-with-lease` gives.
    """
    refs, is_forced = git.checkout.refs, git.has("-f --force --mirror")
    specs = git.texts(git.operands[1:], tips)
    if git.has("--mirror --all --prune"):
        specs = [ref for ref in refs if ref.startswith("refs/heads/")]
        gone = [f":{name}" for name in tips if f"refs/heads/{name}" not in refs]
        specs += gone if git.has("--mirror --prune") else []
    for spec in specs or ([] if git.has("--tags") or git.operands[1:] else [branch]):
        source, _, name = spec.removeprefix("+").partition(":")
        source, name = "" if git.has("-d --delete") else source, name or source
        name = branch if name in ("HEAD", "@") else name.removeprefix("refs/heads/")
        has_no_lease = is_forced or spec.startswith("+") or not source
        if has_no_lease or git.has("--force-with-lease"):
            yield source, name.removeprefix("refs/tags/"), has_no_lease


def _local_branches(git: GitCommand, url: str) -> dict[str, str] | None:
    folder = Path(absolute(git.checkout.top, url.removeprefix("file://")))
    git_dir = next((it for it in (folder / ".git", folder) if (it / "objects").is_dir()), None)
    if git_dir is None:
        return None
    listing = ("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads")
    lines = map(str.split, ask_git_folder(git.survey.git, git_dir, *listing))
    return dict(lines)


def _judge_update(git: GitCommand, source: str, name: str, tip: str, shown: str) -> None:
    checkout, survey = git.checkout, git.survey
    if not checkout.commit(tip):
        survey.final(f"destroy commits on {shown} that have never been fetched", _MERGE_FIRST)
        return
    if not source:
        commits = checkout.only_in(f"refs/remotes/{shown.strip('`')}")
        if commits and not checkout.is_applied(tip, checkout.head):
            subjects = some([fields[3] for fields in checkout.described(commits[:20])])
            survey.final(f"delete {shown}, the only branch with {subjects}", "Merge it first.")
        return
    local = checkout.branch if source in ("HEAD", "@") else f"refs/heads/{source}"
    new = checkout.moved.get(local) or checkout.commit(source) or checkout.head
    dropped = checkout.described(checkout.ask("rev-list", _MOST_COMMITS, tip, f"^{new}"))
    added = checkout.described(checkout.ask("rev-list", _MOST_COMMITS, new, f"^{tip}"))
    # A commit that was rebased keeps its author, time and subject.
    rebased = {tuple(fields[1:]) for fields in added}
    dropped = [fields for fields in dropped if tuple(fields[1:]) not in rebased]
    if not dropped:
        return
    mine = {checkout.answer("config", "user.email"), os.environ.get("GIT_AUTHOR_EMAIL", "")} - {""}
    mine = mine or {fields[1] for fields in added[:1]}
    earlier = checkout.ask("rev-list", "-g", _MOST_COMMITS, "--ignore-missing", local, "HEAD")
    lines = [tip, *(f"^{commit}" for commit in earlier)]
    never_here = checkout.objects.run("rev-list", "--stdin", lines=lines).decode().split()
    if others := [it for it in dropped if it[1] not in mine or it[0] in never_here]:
        described = some([f"{subject} ({author})" for _, author, _, subject in others])
        survey.final(f"remove other people's commits from {shown}: {described}", _MERGE_FIRST)
    elif name in _SHARED_BRANCHES and not added:
        effect = f"would remove {some([it[3] for it in dropped])} from the shared branch {shown}"
        advice = "Use `git revert`, which keeps the history."
        survey.stakes.append(Stake(Gravity.COPYABLE, effect, advice, refs=[(checkout.top, tip)]))
