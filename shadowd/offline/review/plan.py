"""Plans a review before anything is spent: which Shadows read which files, and what is left out."""

import shutil
import tomllib
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from importlib.resources import files as package_files
from pathlib import Path

from shadowd.definitions.catalog import Catalog
from shadowd.definitions.home import Home
from shadowd.domain import paths
from shadowd.domain.changes import FileDiff, FileStatus, Omission
from shadowd.domain.config import ArgumentDisclosure, Config
from shadowd.domain.errors import RunError
from shadowd.domain.host import HostTraits
from shadowd.domain.shadow import Shadow
from shadowd.domain.snapshots import FileStep
from shadowd.domain.types import frozen
from shadowd.domain.usage import Usage
from shadowd.intake.intake import clean_text
from shadowd.offline.replay.models import Estimate, context_window
from shadowd.offline.review.lineup import choose
from shadowd.offline.review.result import Gap, Review
from shadowd.project.branch import CLONE_WHOLE, Branch, CommitRules
from shadowd.project.branch_changes import read_changes
from shadowd.project.git import has_attributes_file
from shadowd.providers import prices
from shadowd.providers.logins import LoginKind, login_for, program_of
from shadowd.providers.routes import resolve
from shadowd.runs.model.diff import why_only_listed, why_unreadable
from shadowd.runs.model.parts import DiffPart, in_parts, room_for
from shadowd.runs.model.prompt_text import estimate_tokens, fair_share, shorten

WORDING = tomllib.loads(
    package_files("shadowd.offline.review").joinpath("prompts.toml").read_text("utf-8")
)
# A run's usage besides the diff: its instructions, tools and one rule file, and a short reply.
_ASSUMED = Usage(input=3500, output=300)
_NO_MODEL = (
    "No model is named, and there is no agent whose model it could use. Add --model PROVIDER/ID "
    "or set SHADOWD_MODEL, with that provider's key (such as ANTHROPIC_API_KEY) in the "
    "environment, or set default_shadow_model."
)
_WITHHELD = "argument_disclosure is `redacted`, so no model may be shown the diff."
_NOTHING_STAGED = "Nothing is staged, so nothing was reviewed. To review commits, use --base."
_MERGED = "taken as it is from the merged branch"
_NEW_FILTER = (
    "Source code with a git filter is not read, and this change edits the attributes that set "
    "filters. Review it by hand."
)
_NEVER_SHOWN = {
    f"omitted_{Omission.CREDENTIAL_FILE}": "credential file",
    f"omitted_{Omission.BINARY}": "binary",
    "omitted_generated": "generated or lock file",
}
_UNREADABLE = {
    Omission.TOO_LARGE: "Too large to compare. Review it by hand, or have git ignore it.",
    Omission.NO_ROOM: "It took too long to compare. Review less at once.",
    Omission.UNKNOWN: f"Git does not have its content here. {CLONE_WHOLE}",
    Omission.BINARY: "Source code with a NUL byte cannot be read as text. Take the byte out.",
}


@frozen(kw_only=True)
class ReviewPlan:
    """What a review will do. The paths in `files` and `parts` are relative to `root`."""

    branch: Branch
    catalog: Catalog
    root: Path
    folder: Path
    """Where the reviewed files are: `root`, or a copy of what is staged there."""
    prefix: str
    """The path from the top of the work tree to `root`."""
    messages: Sequence[str]
    files: Sequence[FileDiff]
    steps: Mapping[str, FileStep]
    parts: Sequence[DiffPart]
    room: int
    outline: Review
    """The parts of the result that are known before any run."""

    @property
    def rules(self) -> CommitRules | None:
        files = self.branch.base_files
        return CommitRules(files, self.prefix) if files else None

    def reviewers(self, part: DiffPart) -> list[Shadow]:
        return [s for s in self.catalog.shadows if s.needs_model and is_due(s, part.files)]

    def prompt(self, number: int) -> str:
        """Describe the change to the models that read this part. Parts are counted from 1."""
        note = self.parts[number - 1].note(number, len(self.parts), (it.path for it in self.files))
        lines = [WORDING["opening"], *note.splitlines()]
        lines.append(WORDING["messages" if self.messages else "no_messages"])
        share = fair_share([*map(estimate_tokens, self.messages)], self.room // 6)
        for message in self.messages:
            lines += ["", *(f"> {line}" for line in shorten(message, share).splitlines())]
        return clean_text("\n".join(lines))

    def estimate(self) -> Estimate:
        estimate, config = Estimate(), self.catalog.config
        for part in self.parts:
            for shadow in self.reviewers(part):
                name, usage = config.model_for(shadow) or "", _ASSUMED + Usage(part.tokens)
                estimate.runs[name] += 1
                estimate.usage[name] += replace(usage, cost_usd=prices.cost(name, usage, config))
        return estimate


def make_plan(
    home: Home,
    scratch: Path,
    *,
    base: str | None,
    trust_base: bool,
    model: str | None,
    untracked: bool,
    staged: bool,
    index: Path | None,
    own_files: Container[tuple[int, int]],
) -> ReviewPlan:
    """Plan the review. `own_files` identifies, by device and inode, the review's output files."""
    branch = Branch(Path.cwd(), base, scratch, index)
    lineup, top = choose(home, branch, trust_base=trust_base, model=model), branch.repository.top
    root = lineup.root if top in lineup.root.parents else top
    prefix = "" if root == top else f"{root.relative_to(top).as_posix()}/"
    with branch.explaining_partial_clone():
        found = read_changes(branch, home.state_dir, staged=staged, untracked=untracked)
    changed = [file for file in found.files if staged or not _is_among(own_files, file, top)]
    left_out = found.named | dict.fromkeys(found.merged, _MERGED)
    left_out |= {f.path: f"outside {prefix}" for f in changed if not f.path.startswith(prefix)}
    files = [_from_root(file, prefix) for file in changed if file.path.startswith(prefix)]

    config, gaps, skipped = lineup.catalog.config, list(lineup.gaps), dict(lineup.skipped)
    shadows = []
    for shadow in lineup.catalog.shadows if files else ():
        if not is_due(shadow, files):
            skipped[shadow.id] = "watches none of the changed files"
        elif shadow.needs_model and config.argument_disclosure is ArgumentDisclosure.REDACTED:
            gaps.append(Gap(_WITHHELD, shadow.id))
        elif shadow.needs_model and (cause := _why_no_model(config.model_for(shadow), config)):
            gaps.append(Gap(cause, shadow.id))
        else:
            shadows.append(shadow)
    reviewers = [shadow for shadow in shadows if shadow.needs_model]

    shown, unreadable = [], dict[Omission, list[str]]()
    hidden_code = []
    changes_attributes = has_attributes_file(file.path for file in changed)
    for file in files:
        if file.omission is Omission.FILTERED:
            left_out[prefix + file.path] = "has a git filter"
            if changes_attributes and paths.is_code(file.path):
                hidden_code.append(prefix + file.path)
        elif omission := why_unreadable(file):
            unreadable.setdefault(omission, []).append(prefix + file.path)
        elif not reviewers:
            continue
        elif why := _why_not_shown(file, reviewers):
            left_out[prefix + file.path] = why
        else:
            shown.append(file)
    gaps += (Gap(_UNREADABLE[why], files=tuple(names)) for why, names in unreadable.items())
    # If the change edits git's attributes, code with a git filter is reported as unreviewed.
    # Otherwise a branch could hide its code from review by giving it a filter.
    if hidden_code:
        gaps.append(Gap(_NEW_FILTER, files=tuple(hidden_code)))
    models = {config.model_for(shadow) for shadow in reviewers} | {config.frugal_model}
    room = min((room_for(context_window(name, config)) for name in models if name), default=0)
    parts = in_parts(shown, room)
    return ReviewPlan(
        branch=branch,
        catalog=replace(lineup.catalog, shadows=tuple(shadows), project_root=root),
        root=root,
        folder=found.staged_copy / prefix if found.staged_copy else root,
        prefix=prefix,
        messages=[clean_text(message) for message in branch.messages()],
        files=files,
        steps={
            path.removeprefix(prefix): FileStep(path.removeprefix(prefix), *versions)
            for path, versions in found.versions.items()
            if path.startswith(prefix)
        },
        parts=parts,
        room=room,
        outline=Review(
            base=base,
            is_staged=staged,
            merge_base=base and branch.start,
            head=branch.head,
            prefix=prefix,
            files=tuple(sorted({*(file.path for file in changed), *found.named})),
            parts=len(parts),
            gaps=tuple(gaps),
            left_out=left_out,
            names={shadow.id: shadow.name for shadow in lineup.catalog.shadows},
            skipped=skipped,
            warnings=(
                *lineup.warnings,
                *[_NOTHING_STAGED] * (staged and not (changed or left_out)),
            ),
        ),
    )


def is_due(shadow: Shadow, files: Sequence[FileDiff]) -> bool:
    return any(shadow.watches(path) for file in files for path in file.names)


def _why_no_model(name: str | None, config: Config) -> str | None:
    if not name:
        hint = " --model cli/codex needs no key." if shutil.which(LoginKind.CODEX) else ""
        return _NO_MODEL + hint
    try:
        if login := login_for(name, config, HostTraits(), inherited=False, agent=None):
            program_of(login)
        else:
            resolve(name, config)
    except RunError as error:
        return str(error)
    return None


def _is_among(own_files: Container[tuple[int, int]], file: FileDiff, top: Path) -> bool:
    try:
        status = (top / file.path).lstat()
    except OSError:
        return False
    return file.status is FileStatus.ADDED and (status.st_dev, status.st_ino) in own_files


def _from_root(file: FileDiff, prefix: str) -> FileDiff:
    old_path = file.old_path and file.old_path.removeprefix(prefix)
    return replace(file, path=file.path.removeprefix(prefix), old_path=old_path)


def _why_not_shown(file: FileDiff, reviewers: Sequence[Shadow]) -> str | None:
    if not any(is_due(shadow, [file]) for shadow in reviewers):
        return "watched by no model Shadow"
    return _NEVER_SHOWN.get(why_only_listed(file) or "")
