"""What the main agent is doing, according to the host's events.

A prompt starts the agent, and an answer stops it. A report may then wake it for a follow-up.
Follow-ups have their own states, because some Shadows skip them. An abort lasts until the next
prompt, although messages that were under way may still arrive. A state change that is not in the
table below is ignored.
"""

from dataclasses import dataclass, field
from enum import Enum, auto

from shadowd.domain.calls import ToolResult
from shadowd.domain.messages import AgentMessage


class State(Enum):
    IDLE = auto()
    WORKING = auto()
    FOLLOWING_UP = auto()
    FOLLOWED_UP = auto()
    ABORTED = auto()
    WORKING_AFTER_ABORT = auto()


class Move(Enum):
    SPEAK = auto()
    WAKE = auto()
    STOP = auto()


_TRANSITIONS = {
    State.IDLE: {Move.SPEAK: State.WORKING, Move.WAKE: State.FOLLOWING_UP},
    State.WORKING: {Move.STOP: State.IDLE},
    State.FOLLOWING_UP: {Move.STOP: State.FOLLOWED_UP},
    State.FOLLOWED_UP: {Move.SPEAK: State.FOLLOWING_UP, Move.WAKE: State.FOLLOWING_UP},
    State.ABORTED: {Move.SPEAK: State.WORKING_AFTER_ABORT, Move.WAKE: State.WORKING_AFTER_ABORT},
    State.WORKING_AFTER_ABORT: {Move.STOP: State.ABORTED},
}
_WORKING = (State.WORKING, State.FOLLOWING_UP, State.WORKING_AFTER_ABORT)
_WOKEN = (State.FOLLOWING_UP, State.FOLLOWED_UP)
_ABORTED = (State.ABORTED, State.WORKING_AFTER_ABORT)


@dataclass(slots=True)
class Turn:
    since_seq: int = 0
    number: int = 1
    """The turn's number, starting from 1 at each prompt."""
    tools: set[str] = field(default_factory=set)
    mutated: bool = False
    failed: bool = False
    answered: bool = False
    """Whether the turn ended with a new final answer."""


@dataclass(slots=True)
class Agent:
    state: State = State.IDLE
    epoch: int = 0
    prompt_id: str | None = None
    called_tool: bool = False
    """Whether the agent's last message called a tool."""
    answer: int | None = None
    """The entry number of the agent's final answer. It is None once the agent speaks again."""
    turn: Turn = field(default_factory=Turn)

    @property
    def working(self) -> bool:
        return self.state in _WORKING

    @property
    def woken(self) -> bool:
        """Whether the agent's latest work was started by a report, and not by the person."""
        return self.state in _WOKEN

    @property
    def aborted(self) -> bool:
        return self.state in _ABORTED

    def move(self, move: Move) -> None:
        self.state = _TRANSITIONS[self.state].get(move, self.state)

    def open_epoch(self, prompt_id: str | None, state: State, seq: int) -> None:
        self.epoch += 1
        self.prompt_id, self.state = prompt_id, state
        self.called_tool, self.answer, self.turn = False, None, Turn(seq)

    def speak(self, message: AgentMessage) -> None:
        self.move(Move.SPEAK)
        self.answer, self.called_tool = None, bool(message.calls)
        self.turn.tools.update(call.name for call in message.calls)

    def receive(self, result: ToolResult) -> None:
        self.turn.mutated |= result.changed_files
        self.turn.failed |= result.quality_failed

    def end_turn(self, *, final: bool, seq: int) -> Turn:
        turn, self.turn = self.turn, Turn(seq, self.turn.number + 1)
        if final:
            # If the host sends the end of a turn twice, the answer must be reviewed only once.
            turn.answered = self.working or self.answer is None
            self.move(Move.STOP)
            if turn.answered:
                self.answer = seq
        return turn

    def abort(self, seq: int) -> None:
        self.state, self.turn = State.ABORTED, Turn(seq, self.turn.number + 1)
