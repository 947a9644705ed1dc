"""Lets a review that the agent has gone on without read the files as they were at its answer."""

import os
from dataclasses import replace
from pathlib import Path

from shadowd.domain.changes import Sign
from shadowd.domain.runs import Run
from shadowd.domain.snapshots import FileStep
from shadowd.project.tree_files import TreeFiles
from shadowd.runs.context import RunContext
from shadowd.runs.findings import steps_of


def text_at_answer(run: Run, context: RunContext, file: Path) -> str | None:
    """The masked text that a file had, or None if the file on disk is to be read. It blocks."""
    root = run.setting.root
    if not (run.shadow.outlives_prompt and root and context.differ):
        return None
    path = Path(os.path.relpath(file, os.path.realpath(root))).as_posix()
    step = _step_to_answer(run, context, path)
    if step is None or step.after is None or TreeFiles(root).is_one_of(path, [step.after]):
        return None
    # The diff from no file is the whole text, with the masking and limits of every other diff.
    for diff in context.differ([replace(step, before=None)]):
        if diff.omission is None:
            lines = (line for hunk in diff.hunks for line in hunk.lines)
            return "".join(f"{line.text}\n" for line in lines if line.sign is Sign.ADDED)
    return None


def _step_to_answer(run: Run, context: RunContext, path: str) -> FileStep | None:
    """A step that ends in the file's version at the answer, if a snapshot has seen it change."""
    if own := [step for step in steps_of(run) if step.path == path]:
        return own[-1]
    later = (it.what for it in context.all_changes() if it.seq > run.captured_through_seq)
    first = next((it for it in later if isinstance(it, FileStep) and it.path == path), None)
    return replace(first, after=first.before) if first and first.known else None
