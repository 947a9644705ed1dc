"""Describes what a call would destroy, in messages for the agent and the person."""

from collections.abc import Sequence
from enum import IntEnum, auto
from typing import Self

from shadowd.domain.text import code_span, one_line
from shadowd.domain.types import frozen
from shadowd.masking.text import mask

_MOST_FACTS = _MOST_NAMES = 8
_LONGEST_NAME = 200


class Gravity(IntEnum):
    UNKNOWN = auto()
    COPYABLE = auto()
    """The call would destroy someone's work, but shadowd can save a copy first."""
    FINAL = auto()
    """The call would destroy something that shadowd cannot restore."""


@frozen
class Stake:
    gravity: Gravity
    effect: str
    """Completes the sentence "This call ...", as in "would delete `notes.md`"."""
    advice: str = ""
    """A safe way to do what the agent probably wants."""
    paths: Sequence[str] = ()
    """The files and folders to copy before the call runs."""
    refs: Sequence[tuple[str, str]] = ()
    """The branches and stashes to copy, each with the top of its work tree."""

    @classmethod
    def unknown(cls, why: str, advice: str = "") -> Self:
        advice = advice or "Check for yourself what it would remove or overwrite."
        return cls(Gravity.UNKNOWN, f"may destroy work, but shadowd cannot tell: {why}", advice)

    @classmethod
    def not_copied(cls, why: str) -> Self:
        return cls(Gravity.FINAL, f"cannot be undone from a copy. {why.rstrip('.')}")


def some(names: Sequence[str]) -> str:
    first = (shown([name]) for name in names[:_MOST_NAMES])
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(first) + more


def shown(words: Sequence[str]) -> str:
    """Formats a command for a message. Masking comes first, because a secret that was cut short
    would not be recognised."""
    return code_span(one_line(mask(" ".join(words)), _LONGEST_NAME))


def facts_of(stakes: Sequence[Stake]) -> str:
    effects = list(dict.fromkeys(stake.effect for stake in stakes))
    if len(effects) > _MOST_FACTS:
        effects[_MOST_FACTS:] = ["would destroy more than is listed here"]
    return " ".join(f"{'It' if at else 'The call'} {effect}." for at, effect in enumerate(effects))


def advice_for(stakes: Sequence[Stake]) -> str:
    return "".join(f"{advice} " for advice in dict.fromkeys(it.advice for it in stakes) if advice)
