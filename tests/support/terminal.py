"""Runs the real command on a pseudo-terminal."""

import contextlib
import os
import subprocess
import sys

import pytest


def at_terminal(*arguments, answers=()):
    """What the screen showed. Each `[y/N]` gets the next answer, and then an empty one."""
    if os.name == "nt":
        pytest.skip("needs a pseudo-terminal")
    terminal, child_end = os.openpty()
    ends = dict.fromkeys(("stdin", "stdout", "stderr"), child_end)
    shown, asked, answers = b"", 0, iter(answers)
    with subprocess.Popen([sys.executable, "-m", "shadowd", *arguments], **ends):
        os.close(child_end)
        with contextlib.suppress(OSError):  # Linux ends a terminal's output with an error.
            while piece := os.read(terminal, 4096):
                shown += piece
                if shown.count(b"[y/N]") > asked:
                    asked += 1
                    os.write(terminal, f"{next(answers, '')}\n".encode())
    os.close(terminal)
    return shown.decode()
