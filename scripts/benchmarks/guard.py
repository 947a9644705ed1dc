"""The guard's time for long commands, and with a folder of sessions, how many calls it stops.

python -m scripts.benchmarks.guard FOLDER
"""

import gzip
import json
import sys
import tempfile
import time
from pathlib import Path

from shadowd.domain.calls import ToolKind
from tests.guard.scene import Scene

# Each is repeated up to a length: many commands, many operands, a long pipeline and long SQL.
SHAPES = (
    ("", "cp a{0:04} b{0:04} && rm -rf c{0:04}; ", ""),
    ("rm -rf ", "folder/file{0:04} ", ""),
    ("ls ", "| grep a{0:04} ", "; rm a"),
    ("psql -c '", "delete from t{0:04} where a; ", "'"),
)


def growth(short=8_000, long=32_000):
    """The most that any shape slows down when it is four times as long."""
    with tempfile.TemporaryDirectory() as folder:
        scene = Scene(Path(folder))

        def seconds(shape, length):
            start, piece, end = shape
            command = (
                start + "".join(map(piece.format, range(length // len(piece.format(0))))) + end
            )
            began = time.process_time()
            if reason := scene.first_answer(command).reason:
                raise RuntimeError(reason)
            return time.process_time() - began

        def best(shape, length):
            return min(seconds(shape, length) for _ in range(3))

        return max(best(shape, long) / best(shape, short) for shape in SHAPES)


def shell_calls(session):
    """Yields each call's name, its arguments as JSON, and the session's folder."""
    with gzip.open(session, "rt") as lines:
        events = [json.loads(line)["params"] for line in lines]
    for event in events:
        for call in event.get("tool_calls") or ():
            yield call["name"], json.dumps(call.get("arguments")), events[0].get("cwd")


def main(sessions):
    asked = stopped = 0
    with tempfile.TemporaryDirectory() as folder:
        scene = Scene(Path(folder))
        for session in sorted(Path(sessions).glob("*.jsonl.gz")):
            for name, text, cwd in shell_calls(session):
                arguments = json.loads(text.replace(cwd, str(scene.path)) if cwd else text)
                if scene.guard.read("", name, arguments, None).kind is not ToolKind.SHELL:
                    continue
                scene.forget()
                asked += 1
                if (answer := scene.tool(name, arguments)).decision != "allow":
                    stopped += 1
                    print(f"{answer.decision}: {str(arguments)[:300]}\n    {answer.reason[:250]}")
    print(f"{stopped} of {asked:,} shell calls were stopped ({stopped / asked:.2%}).")


if __name__ == "__main__":
    main(sys.argv[1])
