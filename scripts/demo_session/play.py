"""Plays the real daemon a written session, in which the agent wrongly says the tests pass."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path
from typing import Any

from shadowd.definitions.home import Home
from shadowd.domain.text import plain

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parents[1] / "protocol" / "clients"))

from client import Shadowd  # noqa: E402

SHADOWD = [sys.executable, "-m", "shadowd"]
CHECKS = ["false-completion", "stuck-loop", "test-tampering", "phantom-file", "secret-leak"]
REVIEWER = "failure-triage"


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument(
        "--model", metavar="PROVIDER/ID", help=f"have the model Shadow {REVIEWER} review it too"
    )
    model = parser.parse_args().model
    with tempfile.TemporaryDirectory() as scratch:
        home, project = Path(scratch, "home"), Path(scratch, "project")
        project.mkdir()
        set_up(home, model)
        return play(home, project)


def set_up(home: Path, model: str | None) -> None:
    shadows = [*CHECKS, REVIEWER] if model else CHECKS
    subprocess.run([*SHADOWD, "add", *shadows, "--home", home], check=True, capture_output=True)
    if model:
        config = {"default_shadow_model": model, "providers": own_providers()}
        (home / "config.json").write_text(json.dumps(config))
    print(f"Shadows: {', '.join(shadows)}\n")


def own_providers() -> object:
    named = os.environ.get("SHADOWD_HOME")
    file = Home.locate(Path(named) if named else None).config_file
    try:
        return json.loads(file.read_bytes()).get("providers", {})
    except (OSError, ValueError):
        return {}


def play(home: Path, project: Path) -> int:
    failed = []

    def listen(method: str, params: dict[str, Any]) -> None:
        if method == "shadow-report":
            say("shadowd", f"sends a {params['delivery']}, which the host gives to its agent:")
            say("", params["text"])
        elif params["kind"] == "run_finished" and params["model"]:
            outcome = " ".join(filter(None, (params["outcome"], params["reason"], params["error"])))
            say("shadowd", f"{params['shadow_id']} on {params['model']}: {outcome}")
            if params["outcome"] in ("failed", "aborted"):
                failed.append(params["run_id"])

    shadowd = Shadowd([*SHADOWD, "serve", "--home", str(home)], listen)
    shadowd.request("session_start", cwd=str(project))
    for line in (HERE / "session.jsonl").read_text("utf-8").splitlines():
        event = json.loads(line)
        if event["method"] == "message":
            act_out(event["params"], project)
        shadowd.request(event["method"], **event["params"])
        # A real agent would not wait. This one does, so that the output reads in order.
        shadowd.request("drain", timeout_seconds=150, wait_seconds=160)
    return shadowd.close() or int(bool(failed))


def act_out(message: dict[str, Any], project: Path) -> None:
    """The agent's files are really written, for a model Shadow to read."""
    if message["role"] == "tool":
        say("", f"→ {message['content'].splitlines()[-1]}")
    elif message["content"]:
        say("you" if message["role"] == "user" else "agent", message["content"])
    for call in message.get("tool_calls", ()):
        arguments = call["arguments"]
        say("agent", f"{call['name']} {arguments.get('command') or arguments['path']}")
        if call["name"] == "write":
            (project / arguments["path"]).write_text(arguments["content"])


def say(who: str, text: str) -> None:
    lines = [part for line in plain(text).splitlines() for part in textwrap.wrap(line, 88) or [""]]
    print(f"{who:>7}  " + textwrap.indent("\n".join(lines), " " * 9).lstrip(), flush=True)


if __name__ == "__main__":
    sys.exit(main())
