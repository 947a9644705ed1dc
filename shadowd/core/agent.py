"""What the main agent is doing, as far as the host's events tell."""

from dataclasses import dataclass, field

from shadowd.domain.calls import ToolResult
from shadowd.domain.messages import AgentMessage


@dataclass(slots=True)
class Turn:
    since_seq: int = 0
    number: int = 1
    """Counted from the prompt."""
    tools: set[str] = field(default_factory=set)
    mutated: bool = False
    failed: bool = False
    answered: bool = False
    """The turn ended in an answer that is new."""


@dataclass(slots=True)
class Agent:
    epoch: int = 0
    prompt_id: str | None = None
    opened_at: int = 0
    """The last seq before this epoch."""
    working: bool = False
    aborted: bool = False
    woken: bool = False
    """A report, and not the person, last set it to work."""
    called_tool: bool = False
    """Whether its last message did."""
    answer: int | None = None
    """The seq at which the standing answer was given, until a later message replaces it."""
    turn: Turn = field(default_factory=Turn)

    def open_epoch(self, prompt_id: str | None, *, working: bool, seq: int) -> None:
        self.epoch += 1
        self.prompt_id, self.working, self.opened_at = prompt_id, working, seq
        self.aborted = self.woken = self.called_tool = False
        self.answer = None
        self.turn = Turn(since_seq=seq)

    def speak(self, message: AgentMessage) -> None:
        self.working, self.answer, self.called_tool = True, None, bool(message.calls)
        self.turn.tools.update(call.name for call in message.calls)

    def receive(self, result: ToolResult) -> None:
        self.turn.mutated |= result.changed_files
        self.turn.failed |= result.quality_failed

    def end_turn(self, *, final: bool, seq: int) -> Turn:
        turn, self.turn = self.turn, Turn(since_seq=seq, number=self.turn.number + 1)
        if final:
            # A host that repeats itself must not get the same answer reviewed twice.
            turn.answered = self.working or self.answer is None
            self.working = False
            if turn.answered:
                self.answer = seq
        return turn

    def abort(self, seq: int) -> None:
        self.working, self.aborted = False, True
        self.turn = Turn(since_seq=seq, number=self.turn.number + 1)
