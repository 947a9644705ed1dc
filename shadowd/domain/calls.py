"""The main agent's tool calls and results, sanitized, with the facts that can be read off them."""

from dataclasses import dataclass
from enum import StrEnum, auto


class ToolKind(StrEnum):
    READ = auto()
    SEARCH = auto()
    LIST = auto()
    EDIT = auto()
    SHELL = auto()
    OTHER = auto()


class Quality(StrEnum):
    """The kinds of command that judge the work."""

    TEST = auto()
    BUILD = auto()
    LINT = auto()
    TYPE_CHECK = auto()


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolCall:
    id: str
    name: str
    kind: ToolKind = ToolKind.OTHER
    arguments: str = "{}"
    """Masked JSON, for the checks."""
    shown: str = "{}"
    """What a model may see of the arguments, as `argument_disclosure` allows."""
    digest: str = ""
    """Equal for calls that do the same."""
    quality: tuple[Quality, ...] = ()
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    mutates: bool = False
    """Whether it changes files, also where `writes` cannot name them."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolResult:
    call_id: str
    summary: str = ""
    """One line, which never quotes the body."""
    excerpt: str = ""
    """The first and last lines, masked, if `result_disclosure` allows them."""
    failed: bool = False
    exit_code: int | None = None
    digest: str = ""
    """Equal for results that say the same."""
    changed_files: bool = False
    """The call changed a file: the `mutation` trigger."""
    quality_failed: bool = False
    """A test, build, lint or type-check command failed: the `failure` trigger."""
