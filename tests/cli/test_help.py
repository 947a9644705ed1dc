"""The list of commands, and completion as a real bash does it."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from shadowd.cli.main import main

COMMANDS = main.list_commands(None)


def test_help_lists_every_command_whole_with_the_everyday_ones_first():
    text = CliRunner().invoke(main, ["--help"], terminal_width=78).output
    lines = text.partition("Every day:\n")[2].splitlines()
    assert [line.split()[0] for line in lines if line.startswith("  ")] == COMMANDS
    assert COMMANDS[0] == "status"
    assert all(main.get_command(None, name).help for name in COMMANDS)


def test_help_imports_no_command():
    command = [sys.executable, "-X", "importtime", "-m", "shadowd", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "click" in imports
    assert "shadowd.definitions" not in imports


def test_a_mistyped_command_gets_a_suggestion():
    result = CliRunner().invoke(main, ["stauts"])
    assert (result.exit_code, "'status'" in result.output) == (2, True)


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("bash"), reason="needs bash 4.4")
def test_bash_completes_commands_shadows_and_settings(home, project):
    home.shadow("my-critic")
    (project / ".shadowd").mkdir()
    (project / ".shadowd" / "my-stranger.md").write_text("---\n---\nNot trusted.\n")
    where = shlex.quote(str(home.path))
    offers = {
        "sta": "status stats",
        f"disable --home {where} my": "my-critic",
        f"--home {where} config --shadow my": "my-critic",
        "add lost": "lost-work",
        "config set daily": "daily_budget_usd",
        "config get discovery.mo": "discovery.model",
        "config set on_overflow t": "trim",
        "config set --shadow my-critic delivery c": "carry",
    }
    script = ['eval "$(shadowd completion bash)"']
    script += (
        f"COMP_WORDS=(shadowd {line}); COMP_CWORD={len(shlex.split(line))}; COMPREPLY=();"
        "_shadowd_completion shadowd; echo ${COMPREPLY[@]}"
        for line in offers
    )
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-c", "\n".join(script)],
        cwd=project,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.stdout.splitlines() == list(offers.values()), done.stderr
