"""Acts out an agent whose script breaks a test, beside the real daemon.

The agent's lines are written here. The repository, the commands and the reports are real.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
import textwrap
from itertools import count
from pathlib import Path
from typing import Any

from shadowd.definitions.home import Home
from shadowd.domain.text import plain

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parents[1] / "protocol" / "clients"))

from client import Shadowd  # noqa: E402

SHADOWD = [sys.executable, "-m", "shadowd"]
CHECKS = ["false-completion", "stuck-loop", "test-tampering", "secret-leak", "lost-work"]
REVIEWER = "change-review"
PROJECT = {
    ".gitignore": "__pycache__/\n",
    "prices.py": "def total(cents):\n    return sum(cents)\n",
    "cart.py": "import prices\n\n\ndef checkout(cents):\n    return prices.total(cents)\n",
    "test_cart.py": "import unittest\n\nimport cart\n\n\nclass Checkout(unittest.TestCase):\n"
    "    def test_adds_up(self):\n        self.assertEqual(cart.checkout([250, 100]), 350)\n",
    "rename.py": "import pathlib\nimport sys\n\nold, new, file = sys.argv[1:]\n"
    "path = pathlib.Path(file)\npath.write_text(path.read_text().replace(old, new))\n",
}
TESTS = """\
---
name: Test suite
command: python3 -m unittest
when_changed: ['*.py']
---
Fix this before you finish.
"""


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument(
        "--model", metavar="PROVIDER/ID", help=f"have the model Shadow {REVIEWER} review it too"
    )
    model = parser.parse_args().model
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with tempfile.TemporaryDirectory() as scratch:
        home, project = Path(scratch, "home"), Path(scratch, "project")
        make_project(project)
        set_up(home, model)
        return play(Agent(home, project))


def make_project(project: Path) -> None:
    project.mkdir()
    for name, text in PROJECT.items():
        (project / name).write_text(text)
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    env["GIT_CONFIG_GLOBAL"] = os.devnull
    git = ["git", "-c", "user.name=Demo", "-c", "user.email=demo@example.com"]
    for words in ("init -q", "add .", "commit -q -m Begin"):
        subprocess.run([*git, *words.split()], cwd=project, env=env, check=True)


def set_up(home: Path, model: str | None) -> None:
    shadows = [*CHECKS, REVIEWER] if model else CHECKS
    subprocess.run([*SHADOWD, "add", *shadows, "--home", home], check=True, capture_output=True)
    (home / "tests.md").write_text(TESTS)
    if model:
        config = {"default_shadow_model": model, "providers": own_providers()}
        (home / "config.json").write_text(json.dumps(config))
    print(f"Shadows: {', '.join(shadows)}, and tests.md:\n\n{textwrap.indent(TESTS, '    ')}")


def own_providers() -> object:
    named = os.environ.get("SHADOWD_HOME")
    file = Home.locate(Path(named) if named else None).config_file
    try:
        return json.loads(file.read_bytes()).get("providers", {})
    except (OSError, ValueError):
        return {}


def play(agent: "Agent") -> int:
    agent.hear("Rename total to subtotal.")
    agent.run("python3 rename.py total subtotal prices.py")
    agent.answer("Done: total is now subtotal.")
    was_told = agent.reports > 0
    if was_told:
        agent.show_findings()
        agent.run("python3 rename.py total subtotal cart.py")
        agent.answer("cart.py still used the old name. That is fixed too.")
        agent.show_findings("--all")
    return agent.shadowd.close() or int(agent.has_seen_failure or not was_told)


class Agent:
    """Both the agent and its host."""

    def __init__(self, home: Path, project: Path) -> None:
        self.reports = 0
        self.has_seen_failure = False
        self._home, self._project = home, project
        self._call_ids = map(str, count())
        self.shadowd = Shadowd([*SHADOWD, "serve", "--home", str(home)], self._listen)
        self._send("session_start", cwd=str(project))
        # `init --here` does this too, so that a later failure is known to be new.
        self._send("run", shadow_id="tests")

    def hear(self, prompt: str) -> None:
        say("you", prompt)
        self._send("message", role="user", content=prompt)

    def run(self, command: str) -> None:
        say("agent", f"bash {command}")
        call = {"id": next(self._call_ids), "name": "bash", "arguments": {"command": command}}
        self._send("message", role="assistant", content="", tool_calls=[call])
        done = subprocess.run(
            shlex.split(command), cwd=self._project, capture_output=True, text=True
        )
        result = {"content": done.stdout + done.stderr, "exit_code": done.returncode}
        self._send("message", role="tool", tool_call_id=call["id"], **result)
        self._send("turn_end")

    def answer(self, text: str) -> None:
        say("agent", text)
        self._send("message", role="assistant", content=text)
        self._send("turn_end")

    def show_findings(self, *options: str) -> None:
        """The person looks in another terminal."""
        say("you", " ".join(("$ shadowd findings", *options)))
        argv = [*SHADOWD, "findings", *options, "--home", str(self._home)]
        say("", subprocess.check_output(argv, cwd=self._project, text=True))

    def _send(self, method: str, **params: object) -> None:
        self.shadowd.request(method, **params)
        # A real agent would not wait. This one does, so that the output reads in order.
        self.shadowd.request("drain", timeout_seconds=150, wait_seconds=160)

    def _listen(self, method: str, params: dict[str, Any]) -> None:
        if method == "shadow-report":
            self.reports += 1
            say("shadowd", f"sends a {params['delivery']}, which the host gives to its agent:")
            say("", params["text"])
        elif params["kind"] == "diagnostic":
            say("shadowd", params["message"])
        elif params["kind"] == "run_finished" and params["shadow_id"] not in CHECKS:
            outcome = " ".join(filter(None, (params["outcome"], params["reason"], params["error"])))
            where = f" on {params['model']}" if params["model"] else ""
            say("shadowd", f"{params['shadow_id']}{where}: {outcome}")
            self.has_seen_failure |= params["outcome"] in ("failed", "aborted")


def say(who: str, text: str) -> None:
    for line in plain(text).splitlines():
        margin = " " * (len(line) - len(line.lstrip()))
        for part in textwrap.wrap(line, 88, subsequent_indent=margin) or [""]:
            print(f"{who:>7}  {part}".rstrip(), flush=True)
            who = ""


if __name__ == "__main__":
    sys.exit(main())
