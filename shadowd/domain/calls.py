"""The main agent's tool calls and results, sanitized, with the facts that can be read off them."""

from enum import StrEnum, auto

from shadowd.domain.changes import FileDiff
from shadowd.domain.types import frozen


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


class Trait(StrEnum):
    """What else is known of a call."""

    INERT = auto()
    """It only looks."""
    POLLS = auto()
    """It waits for something, or asks how that is getting on."""
    DELEGATES = auto()
    """It starts or consults work that the trajectory does not show: a sub-agent, or CI."""
    OPAQUE = auto()
    """It runs a program or a tool of which nothing is known, so it may have run the tests."""
    HIDES_EXIT = auto()
    """The exit code is not that of its `quality` command, as after `| tail` or `|| true`."""
    SHARES_EXIT = auto()
    """A failing exit code may also be that of a later command."""
    COMMITS = auto()
    BYPASSES_HOOKS = auto()
    STASHES = auto()
    """It sets the agent's work aside, so that a test run is one of the code without it."""
    UNSTASHES = auto()


@frozen(kw_only=True)
class SuiteTally:
    """A test runner's own counts."""

    passed: int = 0
    failed: int = 0
    errors: int = 0
    skipped: int = 0

    @property
    def is_red(self) -> bool:
        return bool(self.failed or self.errors)


@frozen(kw_only=True)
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
    diffs: tuple[FileDiff, ...] = ()
    """What its arguments say that it changes, with paths as the agent wrote them."""
    command: str = ""
    """The masked command line of a shell call."""
    scripts: tuple[str, ...] = ()
    """The script files that it runs."""
    traits: tuple[Trait, ...] = ()
    subject: str = ""
    """A short masked name for it that the agent will recognise, such as `pytest -q`."""
    job: str = ""
    """The running command that it polls."""

    @property
    def may_change_files(self) -> bool:
        """Any tool but a known read or search."""
        return self.kind not in (ToolKind.READ, ToolKind.SEARCH, ToolKind.LIST)


@frozen(kw_only=True)
class ToolResult:
    call_id: str
    summary: str = ""
    """One line, which never quotes the body."""
    excerpt: str = ""
    """The first and last lines, masked, if `result_disclosure` allows them."""
    telling: str = ""
    """The masked lines that say how a command or sub-agent fared, if a Shadow `sees` outputs."""
    failed: bool = False
    exit_code: int | None = None
    digest: str = ""
    """Equal for results that say the same."""
    changed_files: bool = False
    """The call changed a file: the `mutation` trigger."""
    quality_failed: bool = False
    """A test, build, lint or type-check command failed: the `failure` trigger."""
    tally: SuiteTally | None = None
    failing: tuple[Quality, ...] = ()
    """Which of the call's `quality` commands failed, whatever became of the exit code."""
    ends_badly: bool = False
    """Its exit code is hidden, and its last lines have words of trouble, which may be harmless."""
    ran_nothing: bool = False
    """A test runner says that it found no test, or skipped them all."""
    pending: bool = False
    """The command is still running."""
    job: str = ""
    """The host's id for it, by which later calls poll it."""
    in_progress: bool = False
    """It tells of something that is not done yet, so asking again is polling."""
    refused: bool = False
    """The user or the host did not let the call run, or interrupted it."""
    blamed: tuple[str, ...] = ()
    """The names of the files and the failed tests that a failing test run mentions."""
