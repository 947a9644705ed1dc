"""Which of a Shadow's triggers a turn fires."""

from fnmatch import fnmatchcase
from random import Random

from shadowd.core.agent import Turn
from shadowd.domain.codes import Decision, Trigger
from shadowd.domain.config import Config, HeartbeatTurns
from shadowd.domain.shadow import Shadow, Sight
from shadowd.domain.types import frozen


def turn_triggers(turn: Turn) -> list[Trigger]:
    """The triggers that this turn fires for every Shadow, most urgent first."""
    fired = (
        (Trigger.COMPLETION, turn.answered),
        (Trigger.FAILURE, turn.failed),
        (Trigger.MUTATION, turn.mutated),
        (Trigger.TOOL_TURN, bool(turn.tools)),
    )
    return [trigger for trigger, fires in fired if fires]


def reviews_changes(shadow: Shadow) -> bool:
    """Whether the Shadow's triggers ensure that it reviews every change to the files it watches."""
    if shadow.part.is_instant:
        return shadow.reads_changes and Trigger.MUTATION in shadow.triggers
    is_about_changes = shadow.waits_for_change or Sight.CHANGES in shadow.model_part.sees
    certain = {Trigger.COMPLETION, Trigger.MUTATION, Trigger.TOOL_TURN}
    return is_about_changes and not certain.isdisjoint(shadow.triggers)


def matches_model(shadow: Shadow, model: str | None) -> bool:
    if not shadow.active_for_models:
        return True
    full = model or ""
    names = (full, full.partition("/")[2] or full)
    return any(fnmatchcase(name, glob) for glob in shadow.active_for_models for name in names)


@frozen
class Heartbeat:
    """The session's random roll for one turn. `roll` is None if the turn does not qualify."""

    roll: float | None
    fired: bool

    @classmethod
    def for_turn(cls, turn: Turn, config: Config, dice: Random) -> "Heartbeat":
        needs_tool = config.heartbeat_turns is HeartbeatTurns.TOOL
        if (needs_tool and not turn.tools) or not _used_any(config.heartbeat_tools, turn):
            return cls(None, fired=False)
        roll = dice.random()
        return cls(roll, roll < config.heartbeat_probability)

    def roll_for(
        self, shadow: Shadow, turn: Turn, dice: Random
    ) -> tuple[Decision | None, float | None]:
        """Roll for one Shadow. Returns why its heartbeat does not fire (or None), and the roll.

        This must not depend on which runs are active, or timing would change the later rolls.
        """
        without_tool = shadow.heartbeat_needs_tool and not turn.tools
        if self.roll is None or without_tool or not _used_any(shadow.activation_tools, turn):
            return Decision.TOOL_FILTER, None
        if not self.fired and not shadow.rolls_alone:
            return Decision.HEARTBEAT_MISSED, None
        roll = dice.random()
        return (None if roll < shadow.activation_probability else Decision.ROLL_MISSED), roll


def _used_any(tools: tuple[str, ...], turn: Turn) -> bool:
    return not tools or not turn.tools.isdisjoint(tools)
