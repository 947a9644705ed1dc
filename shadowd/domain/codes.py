"""The stable codes of the protocol and the store."""

from enum import StrEnum, auto


class Trigger(StrEnum):
    """Why a Shadow runs, in the order in which queued work starts."""

    MANUAL = auto()
    COMPLETION = auto()
    FAILURE = auto()
    HINT = auto()
    MUTATION = auto()
    TOOL_TURN = auto()
    INTERVAL = auto()
    HEARTBEAT = auto()
    BEFORE_TOOL = auto()
    """The Shadow is consulted while a call waits. A run has it if a push waits for the run."""


class Permission(StrEnum):
    """Whether a tool call may run."""

    ALLOW = auto()
    DENY = auto()
    ASK = auto()


class Decision(StrEnum):
    """Why a Shadow did or did not start at the end of a turn."""

    STARTED = auto()
    QUEUED = auto()
    MERGED = auto()
    DISABLED = auto()
    MUTED = auto()
    MODEL_MISMATCH = auto()
    NOT_TRIGGERED = auto()
    HEARTBEAT_MISSED = auto()
    ROLL_MISSED = auto()
    TOOL_FILTER = auto()
    UNCHANGED = auto()
    ALREADY_RUNNING = auto()
    NO_SLOT = auto()
    QUEUE_FULL = auto()
    ROUNDS_SPENT = auto()
    REPORT_TURN = auto()
    COOLING_DOWN = auto()
    RUN_BUDGET = auto()
    TOKEN_BUDGET = auto()
    DAILY_BUDGET = auto()
    UNREADABLE_SETTINGS = auto()


BUDGET_REFUSALS = (
    Decision.RUN_BUDGET,
    Decision.TOKEN_BUDGET,
    Decision.DAILY_BUDGET,
    Decision.UNREADABLE_SETTINGS,
)


class Policy(StrEnum):
    """What a definition's `delivery` allows its reports to do."""

    WAKE = auto()
    CARRY = auto()
    STEER = auto()
    NOTIFY = auto()


class Delivery(StrEnum):
    """What the host does with a batch."""

    STEER = auto()
    FOLLOW_UP = auto()


class Outcome(StrEnum):
    """How a run ended."""

    REPORT = auto()
    SILENT = auto()
    NOT_RELEVANT = auto()
    ABORTED = auto()
    FAILED = auto()


class Stage(StrEnum):
    """How far a run had come."""

    PREPARE = auto()
    START = auto()
    RUN = auto()
    VALIDATE = auto()
    RELAY = auto()


class Verdict(StrEnum):
    """A report's opinion of the agent's work."""

    CHALLENGE = auto()
    GAP = auto()
    CONFIRM = auto()
    UNCERTAIN = auto()


class ReportState(StrEnum):
    """How far a report has been delivered. `waiting` is temporary, and hosts never see it."""

    WAITING = auto()
    SENT = auto()
    CONFIRMED = auto()
    INBOX = auto()
    DISMISSED = auto()


class ReviewState(StrEnum):
    """What the status line says of the work since the person's latest prompt."""

    WATCHING = auto()
    REVIEWING = auto()
    REVIEWED = auto()
    PARTLY_REVIEWED = auto()
    CHECKED = auto()
    NOT_REVIEWED = auto()
    NOT_DUE = auto()


class Thinking(StrEnum):
    """How hard a model thinks, from least to most."""

    OFF = auto()
    MINIMAL = auto()
    LOW = auto()
    MEDIUM = auto()
    HIGH = auto()
    XHIGH = auto()
    MAX = auto()


class Level(StrEnum):
    """How serious a diagnostic is."""

    INFO = auto()
    WARNING = auto()
    ERROR = auto()


class Reason(StrEnum):
    """Why a run was aborted or failed, or why a report went to the inbox."""

    @staticmethod
    def _generate_next_value_(name: str, start: int, count: int, last_values: list[str]) -> str:
        return name

    USER_MESSAGE_RECEIVED = auto()
    USER_TURN_ABORTED = auto()
    SHADOW_PAUSED = auto()
    SHADOW_TIMEOUT = auto()
    CANCELLED = auto()
    SUPERSEDED = auto()
    HISTORY_REPLACED = auto()
    SESSION_ENDED = auto()
    DAEMON_SHUTDOWN = auto()
    HEADLESS_DRAIN_TIMEOUT = auto()

    MODEL_UNAVAILABLE = auto()
    BUDGET_SPENT = auto()
    PROVIDER_ERROR = auto()
    PROVIDER_REFUSAL = auto()
    PROVIDER_MAX_TOKENS = auto()
    CONTEXT_OVERFLOW = auto()
    REQUIRED_TOOL_MISSING = auto()
    TURN_LIMIT = auto()
    INVALID_REPORT = auto()
    NO_VERDICT = auto()
    PARTLY_READ = auto()
    DEGENERATE_OUTPUT = auto()
    COMMAND_UNAVAILABLE = auto()
    INTERNAL_ERROR = auto()

    NOTIFY = auto()
    STALE_EPOCH = auto()
    AGENT_IDLE = auto()
    DUPLICATE = auto()
    EVIDENCE_CHANGED = auto()
    REPORT_LIMIT = auto()
    FOLLOW_UP_LIMIT = auto()
    LOW_VALUE = auto()
    HOST_DROPPED = auto()
    UNCONFIRMED = auto()
    RECOVERED = auto()
    MARKED_WRONG = auto()
    MUTED = auto()
    BELOW_SEVERITY = auto()
