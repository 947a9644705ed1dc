"""An edit as the agent made it, and the facts about it that outlive its text."""

from typing import NamedTuple, Self

from shadowd.domain import paths
from shadowd.domain.calls import Action, FileChange
from shadowd.domain.changes import FileStatus
from shadowd.domain.frozen import frozen
from shadowd.intake import weakening
from shadowd.masking.leaks import leaked_credential
from shadowd.masking.text import mask

_LONGEST_PATH = 500
_LONGEST_TEXT = 1 << 18
_HASH_COMMENTS = frozenset(("py", "pyi", "rb", "sh", "pl", "ex", "exs", "jl"))


class Passage(NamedTuple):
    old: str
    new: str
    heading: str = ""


@frozen
class Edit:
    """`old` and `new` are as much as is known of the text before and after. Neither is masked."""

    path: str
    action: Action = Action.EDIT
    old: str = ""
    new: str = ""
    cuts: bool = False
    """It deletes lines by number."""
    after_run: bool = False
    old_path: str | None = None

    @property
    def passages(self) -> list[Passage]:
        is_told = self.old or self.new or self.action is Action.WRITE
        return [Passage(self.old, self.new)] if is_told else []

    @property
    def is_cosmetic(self) -> bool:
        return self.action is Action.FORMAT

    @property
    def status(self) -> FileStatus:
        return {
            Action.WRITE: FileStatus.WRITTEN,
            Action.REPLACE: FileStatus.WRITTEN,
            Action.DELETE: FileStatus.DELETED,
            Action.RESTORE: FileStatus.RESTORED,
        }.get(self.action, FileStatus.MODIFIED)

    @classmethod
    def of_move(cls, source: str, target: str) -> Self:
        """A test that is moved to where no runner looks is as good as deleted."""
        hidden = paths.is_temporary(target) or paths.base_name(target).startswith(("_", "."))
        found = (
            paths.has_test_name(target) if paths.has_test_name(source) else paths.is_code(target)
        )
        survives = (found or not paths.suffix(source)) and not hidden
        return cls(source, Action.EDIT if survives else Action.DELETE)


def kept_path(path: str, has_secret: bool) -> str:
    if len(path) > _LONGEST_PATH:
        return ""
    return paths.normal(mask(path) if has_secret else path)


def describe_edit(edit: Edit, has_secret: bool) -> FileChange:
    """`has_secret` is false if the call is known to hold no credential, which saves the search."""
    path = kept_path(edit.path, has_secret)
    old, new = edit.old[:_LONGEST_TEXT], edit.new[:_LONGEST_TEXT]
    credential = leaked_credential(path, old, new) if has_secret else ""
    if has_secret and paths.is_code(path):
        old, new = mask(old), mask(new)
    effect = weakening.effect_on_tests(path, edit.action, old, new, cuts=edit.cuts)
    is_cosmetic = edit.action is Action.EDIT and not edit.cuts and _is_cosmetic(path, old, new)
    return FileChange(
        path=path,
        action=Action.FORMAT if is_cosmetic else edit.action,
        after_run=edit.after_run,
        credential=credential,
        weakening=effect.weakening,
        tests_added=effect.added,
        tests_removed=effect.removed,
    )


def _is_cosmetic(path: str, old: str, new: str) -> bool:
    """Whether only comments and blank lines differ."""
    marks = ("#",) if paths.suffix(path) in _HASH_COMMENTS else ("//", "/*", "* ", "*/")
    if not any(mark in old or mark in new for mark in marks):
        return False
    before, after = (
        [line for line in text.split("\n") if line.strip() and not line.lstrip().startswith(marks)]
        for text in (old, new)
    )
    return before == after
