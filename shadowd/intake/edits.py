"""An edit as the agent's call spells it out. Nothing here is masked yet."""

from typing import NamedTuple, Self

from shadowd.domain import paths
from shadowd.domain.changes import FileStatus
from shadowd.domain.frozen import frozen
from shadowd.masking.text import mask

_LONGEST_PATH = 500


class Passage(NamedTuple):
    """As much as is known of a stretch of text, before and after."""

    old: str
    new: str
    heading: str = ""


@frozen
class Edit:
    path: str
    status: FileStatus = FileStatus.MODIFIED
    passages: tuple[Passage, ...] = ()
    old_path: str | None = None
    is_complete: bool = True
    """False if it also takes out text that the call does not show."""
    is_cosmetic: bool = False
    """It changes only layout or timestamps, as a formatter does."""

    @classmethod
    def of_whole(cls, path: str, text: str) -> Self:
        return cls(path, FileStatus.WRITTEN, (Passage("", text),))

    @classmethod
    def of_part(cls, path: str, old: str, new: str, *, is_complete: bool = True) -> Self:
        passages = (Passage(old, new),) if old or new else ()
        return cls(path, passages=passages, is_complete=is_complete)

    @classmethod
    def of_move(cls, source: str, target: str, passages: tuple[Passage, ...] = ()) -> list[Self]:
        return [cls(source, FileStatus.DELETED), cls(target, FileStatus.RENAMED, passages, source)]


def kept_path(path: str, has_secret: bool) -> str:
    if len(path) > _LONGEST_PATH:
        return ""
    return paths.normal(mask(path) if has_secret else path)
