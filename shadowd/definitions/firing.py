"""How often a Shadow runs, in words: two dice and a filter are hard to work out by eye."""

from shadowd.domain.codes import Trigger
from shadowd.domain.config import Config, HeartbeatTurns
from shadowd.domain.shadow import Shadow

_OCCASIONS = {
    Trigger.COMPLETION: "each final answer",
    Trigger.FAILURE: "each failed test or build",
    Trigger.HINT: "each hint from a check",
    Trigger.MUTATION: "each turn that edits",
    Trigger.TOOL_TURN: "each tool turn",
}


def firing_rate(shadow: Shadow, config: Config) -> str:
    if not config.enabled:
        return "never (shadowd is off)"
    if not shadow.enabled:
        return "never (disabled)"
    rate = ", ".join(_occasion(trigger, shadow, config) for trigger in shadow.triggers)
    if rate and shadow.waits_for_change:
        globs = () if "**" in shadow.when_changed else shadow.when_changed
        rate += f", after a change{' to ' if globs else ''}{' or '.join(globs)}"
    if rate and shadow.active_for_models and "*" not in shadow.active_for_models:
        return f"{rate} (some models only)"
    return rate or "manual only"


def _occasion(trigger: Trigger, shadow: Shadow, config: Config) -> str:
    if trigger is Trigger.INTERVAL:
        return "each turn" if shadow.every_steps == 1 else f"every {shadow.every_steps} turns"
    if trigger is not Trigger.HEARTBEAT:
        return _OCCASIONS[trigger]
    chance = shadow.activation_probability * (
        1 if shadow.rolls_alone else config.heartbeat_probability
    )
    if tools := shadow.activation_tools or config.heartbeat_tools:
        turns = f"turns with {' or '.join(tools)}"
    elif shadow.heartbeat_needs_tool or config.heartbeat_turns is HeartbeatTurns.TOOL:
        turns = "tool turns"
    else:
        turns = "turns"
    return f"{chance * 100:.3g}% of {turns}"
