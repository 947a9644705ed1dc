"""The fuzz target for the guard. It only asks about each input, in a project of its own."""

import atexit
import os
import shutil
import tempfile
import time
from functools import cache
from pathlib import Path

from shadowd.guard.judging import stakes_of
from shadowd.guard.oversight import oversight_stakes
from shadowd.guard.own_work import OwnWork
from shadowd.guard.table import known_commands
from tests.guard.scene import WORK, Scene

SEEDS = [example.encode() for row in known_commands() for example in (row.stops, row.passes)]


@cache
def _scene():
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    os.environ["HOME"] = f"{folder}/person"
    return Scene(Path(folder), WORK)


def guard(data):
    scene, own = _scene(), OwnWork(dict)
    root, command = str(scene.path), data.decode(errors="replace")
    call = scene.guard.read("call", "bash", {"command": command}, None)
    oversight_stakes(call, scene.home, root)
    stakes = stakes_of(call, own, scene.home, root, time.monotonic() + 1)
    assert not (call.only_reads and any(stake.paths or stake.refs for stake in stakes))
    own.note_reads(call.effects.reads, call.folder)
    own.start(call)
    own.end(call.id)
