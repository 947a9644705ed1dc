"""Drives a `Tracker` as the daemon does."""

import time

from shadowd.domain.snapshots import Author, SnapshotRequest
from shadowd.project.tracker import Tracker

CODE = "".join(f"line_{number} = {number}\n" for number in range(1, 31))


def changed(*numbers, text=CODE, to="changed"):
    for number in numbers:
        text = text.replace(f"line_{number} = {number}\n", f"line_{number} = '{to}'\n")
    return text


def moment():
    """A time that files' coarser clocks tell apart from what comes after it."""
    now = time.time()
    time.sleep(0.03)
    return now


class Session:
    def __init__(self, root, state_dir, name=None):
        self.tracker = Tracker(root, state_dir, name or str(id(self)))
        self.steps = []

    def prompt(self, at=None):
        return self._observe(Author.OTHERS, Author.AGENT, at, opens_prompt=True)

    def before_call(self, *upcoming, at=None, folders=()):
        return self._observe(
            Author.OTHERS, Author.AGENT, at, about_to_edit=upcoming, folders=folders
        )

    def edit_call(self, *edited):
        return self._observe(Author.OTHERS, Author.OTHERS, None, edited=edited)

    def turn(self, *edited, **fields):
        return self._observe(Author.AGENT, Author.OTHERS, None, edited=edited, **fields)

    def answer(self, *edited, at=None):
        return self._observe(Author.AGENT, Author.OTHERS, at, edited=edited, agent_has_stopped=True)

    def diffs(self):
        return self.tracker.diff([step for step in self.steps if step.known])

    def changes(self):
        """The signed lines of each changed file."""
        return {
            diff.path: [f"{it.sign}{it.text}" for it in (*diff.removed, *diff.added)]
            for diff in self.diffs()
        }

    def _observe(self, author, then, at, **fields):
        request = SnapshotRequest(author=author, then=then, **fields)
        observation = self.tracker.observe(request, at or time.time())
        self.steps += observation.steps
        return observation
