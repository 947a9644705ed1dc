"""Narrows a replay to one prompt: what came before is only context, and the rest is not read."""

from collections.abc import Iterable, Iterator

from shadowd.core import events
from shadowd.daemon.daemon import Daemon
from shadowd.domain.config import Config
from shadowd.domain.errors import InvalidInputError
from shadowd.domain.messages import Prompt
from shadowd.domain.text import count
from shadowd.intake.intake import Intake
from shadowd.transcripts.readers.turns import Event


def only_prompt(
    number: int, stream: Iterable[Event], daemon: Daemon, name: str
) -> Iterator[list[Event]]:
    """One event at a time, so that each has been carried out before the next is looked at."""
    prompts = 0
    for event in stream:
        opens_prompt = _is_prompt(event)
        prompts += opens_prompt
        if prompts > number:
            return
        for live in list(daemon.sessions.values()):
            if prompts < number and not live.view.paused:
                live.feed(events.PauseSet(True))
            elif prompts == number and opens_prompt:
                live.feed(events.Skipped())
                live.feed(events.PauseSet(False))
        # Without its time, since nobody wants to wait through the context at the recorded pace.
        yield [event if prompts == number else event._replace(at=None)]
    if prompts < number:
        raise InvalidInputError(f"{name} has {count(prompts, 'prompt')}, so no --prompt {number}")


def _is_prompt(event: Event) -> bool:
    if event.method != "message" or event.params.get("role") != "user":
        return False
    return any(isinstance(each, Prompt) for each in Intake().sanitize(event.params, Config()))
