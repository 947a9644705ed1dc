"""The main agent's tool calls and results, masked, with the facts that intake derives."""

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
    """The kinds of command that check code: tests, builds, linters and type checkers."""

    TEST = auto()
    BUILD = auto()
    LINT = auto()
    TYPE_CHECK = auto()


class Trait(StrEnum):
    """A further fact about a tool call, which the checks use."""

    INERT = auto()
    """The call only reads, and changes nothing."""
    POLLS = auto()
    """The call waits for a background job, or asks for its progress."""
    DELEGATES = auto()
    """The call starts or asks about work that shadowd cannot see, such as a sub-agent or CI."""
    OPAQUE = auto()
    """The call runs an unknown program or tool, which may have run the tests."""
    HIDES_EXIT = auto()
    """The exit code is not the test or build command's own, as after `| tail` or `|| true`."""
    SHARES_EXIT = auto()
    """Another command follows the test or build, and may be the cause of a failing exit code."""
    COMMITS = auto()
    BYPASSES_HOOKS = auto()
    STASHES = auto()
    """The call stashes the agent's changes, so a test run after it tests the code without them."""
    UNSTASHES = auto()
    DETACHES = auto()
    """The call starts a command or a sub-agent that goes on after the call has returned."""


@frozen(kw_only=True)
class SuiteTally:
    """The counts that a test runner printed in its summary."""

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
    """The arguments as masked JSON, for the checks to read."""
    shown: str = "{}"
    """What a model may see of the arguments, as `argument_disclosure` allows."""
    digest: str = ""
    """A hash that is equal for calls that do the same thing."""
    quality: tuple[Quality, ...] = ()
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    mutates: bool = False
    """Whether the call changes files, even if `writes` cannot name them."""
    diffs: tuple[FileDiff, ...] = ()
    """The edits that the arguments describe, with paths as the agent wrote them."""
    command: str = ""
    """The masked command line of a shell call."""
    scripts: tuple[str, ...] = ()
    """The script files that the call runs."""
    traits: tuple[Trait, ...] = ()
    subject: str = ""
    """A short masked name for the call that the agent will recognise, such as `pytest -q`."""
    job: str = ""
    """The host's id for the background command that this call polls."""
    folders: tuple[str, ...] = ()
    """The other folders that the call works in, as after `cd` or with `git -C`."""

    @property
    def may_change_files(self) -> bool:
        """True for every tool except those known to only read, search or list."""
        return self.kind not in (ToolKind.READ, ToolKind.SEARCH, ToolKind.LIST)

    @property
    def may_write(self) -> bool:
        """Like `may_change_files`, but also False for a command or tool that only looks."""
        only_looks = Trait.INERT in self.traits and Trait.DELEGATES not in self.traits
        return bool(self.diffs) or (self.may_change_files and not only_looks)


@frozen(kw_only=True)
class ToolResult:
    call_id: str
    summary: str = ""
    """One line about the result, which never quotes the tool's output."""
    excerpt: str = ""
    """The first and last lines, masked, if `result_disclosure` allows them."""
    key_lines: str = ""
    """The masked lines that say how a command or sub-agent fared, if a Shadow `sees` outputs."""
    failed: bool = False
    exit_code: int | None = None
    digest: str = ""
    """A hash that is equal for results that say the same thing."""
    changed_files: bool = False
    """Whether the call changed a file. This fires the `mutation` trigger."""
    quality_failed: bool = False
    """Whether a test, build, lint or type check failed. This fires the `failure` trigger."""
    tally: SuiteTally | None = None
    failing: tuple[Quality, ...] = ()
    """The kinds of `quality` command that failed, even if the exit code hides the failure."""
    ends_badly: bool = False
    """The exit code is hidden and the output ends in words like "error", so it may have failed."""
    ran_nothing: bool = False
    """A test runner says that it found no test, or skipped them all."""
    pending: bool = False
    """The command is still running."""
    job: str = ""
    """The host's id for the running command, which later calls use to poll it."""
    in_progress: bool = False
    """The output says that something is still in progress, so repeating the call is not a loop."""
    refused: bool = False
    """The user or the host did not let the call run, or interrupted it."""
    blamed: tuple[str, ...] = ()
    """The names of the files and the failed tests that a failing test run mentions."""
