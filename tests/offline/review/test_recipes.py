"""The recipes of docs/guides/teams.md and the hook's entry, run as they are written."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.support.model_server import report

ROOT = Path(__file__).parents[3]
pytestmark = pytest.mark.skipif(os.name == "nt", reason="the recipes are for sh")


def recipe(number):
    guide = (ROOT / "docs/guides/teams.md").read_text("utf-8")
    blocks = re.findall(r"```yaml\n(.*?)```", guide, re.S)
    return YAML().load(blocks[number])


@pytest.fixture
def job(repo, model, tmp_path):
    """Runs a script in a fresh clone of a branch with a fault, with an empty home."""
    repo.commit({"mean.py": "mean = total / 0\n"})
    clone = repo.clone(tmp_path / "clone")
    model.script = report("Divides by zero.", evidence=[{"path": "mean.py", "quote": "total / 0"}])

    def run(script, **variables):
        env = os.environ | variables
        env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
        env |= {"ANTHROPIC_API_KEY": "k" * 20, "ANTHROPIC_BASE_URL": model.server.url}
        return subprocess.run(["sh", "-ec", script], cwd=clone.path, env=env, timeout=120)

    return run


def test_github_actions(job, tmp_path):
    step = recipe(0)["jobs"]["review"]["steps"][2]
    given = {"GITHUB_STEP_SUMMARY": str(tmp_path / "summary"), "RUNNER_TEMP": str(tmp_path)}
    assert job(step["run"], **step["env"], **given, GITHUB_BASE_REF="main").returncode == 1
    for name in ("summary", "shadowd.sarif"):
        assert "Divides by zero." in (tmp_path / name).read_text()


def test_gitlab_ci(job, tmp_path):
    spec = recipe(1)["shadowd"]
    script = "\n".join(spec["script"][1:])
    done = job(script, **spec["variables"], CI_MERGE_REQUEST_TARGET_BRANCH_NAME="main")
    assert done.returncode == 1
    assert "Divides by zero." in (tmp_path / "clone" / spec["artifacts"]["paths"][0]).read_text()


def test_the_hook_stops_a_commit_and_reads_no_untracked_file(repo, model, home):
    (hook,) = YAML().load(ROOT / ".pre-commit-hooks.yaml")
    assert hook["id"] == recipe(2)["repos"][0]["hooks"][0]["id"]
    script = repo.path / ".git/hooks/pre-commit"
    script.parent.mkdir(exist_ok=True)
    script.write_text(f"#!/bin/sh\n{sys.executable} -m {hook['entry']} --home {home.path}\n")
    script.chmod(0o755)
    repo.write({"cart.py": "mean = total / 0\n", "notes.txt": "PRIVATE\n"})
    model.script = report("Divides by zero.", evidence=[{"path": "cart.py", "quote": "total / 0"}])
    repo.git("commit", "-am", "Add mean", check=False)
    assert repo.git("log", "--format=%s") == "Begin"
    assert "PRIVATE" not in model.requests[0].text
    model.script = "NO_FINDINGS"
    repo.git("commit", "-am", "Add mean")
