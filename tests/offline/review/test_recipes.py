"""The recipes of docs/guides/teams.md and the hook's entry, run as they are written."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.support.model_server import call, report
from tests.support.repository import Repository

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


def test_code_scanning_may_read_the_workflow_run_in_a_private_repository():
    assert recipe(0)["permissions"]["actions"] == "read"


@pytest.mark.programs
def test_actionlint_accepts_the_workflow(tmp_path):
    YAML().dump(recipe(0), tmp_path / "shadowd.yml")
    done = subprocess.run(["actionlint", "shadowd.yml"], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"")


@pytest.mark.parametrize("is_fork", [False, True])
def test_gitlab_ci(job, repo, tmp_path, is_fork):
    spec = recipe(1)["shadowd"]
    given = {"CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "main", "CI_MERGE_REQUEST_PROJECT_ID": "1"}
    given["CI_PROJECT_ID"] = "2" if is_fork else "1"
    if is_fork:
        # The fork's own main has the fault, so against that there would be nothing to review.
        repo.git("clone", "-q", "--bare", ".", str(tmp_path / "parent.git"))
        repo.git("branch", "-f", "main", "work")
        given["CI_MERGE_REQUEST_PROJECT_URL"] = str(tmp_path / "parent")
    assert job("\n".join(spec["script"][1:]), **spec["variables"], **given).returncode == 1

    clone, artifacts = tmp_path / "clone", spec["artifacts"]
    assert "Divides by zero." in (clone / artifacts["paths"][0]).read_text()
    (issue,) = json.loads((clone / artifacts["reports"]["codequality"]).read_text())
    assert issue.pop("fingerprint")
    assert issue == {
        "description": "Divides by zero.",
        "check_name": "change-review",
        "severity": "major",
        "location": {"path": "mean.py", "lines": {"begin": 1}},
    }


def test_pre_commit_installs_the_hook_and_it_stops_a_commit(repo, model, home, tmp_path):
    source = Repository.create(tmp_path / "source")
    shutil.copytree(
        ROOT / "shadowd", source.path / "shadowd", ignore=shutil.ignore_patterns("__pycache__")
    )
    for file in (*ROOT.glob("LICENSE*"), "pyproject.toml", "README.md", ".pre-commit-hooks.yaml"):
        shutil.copy(ROOT / file, source.path)
    source.commit()
    config = recipe(2)
    config["repos"][0].update(repo=str(source.path), rev=source.git("rev-parse", "HEAD"))
    YAML().dump(config, repo.path / ".pre-commit-config.yaml")
    repo.commit()
    # pip builds the hook's environment with no network, and the libraries come from this one.
    env = os.environ | {
        "PRE_COMMIT_HOME": str(tmp_path / "pre-commit"),
        "SHADOWD_HOME": str(home.path),
        "PYTHONPATH": os.pathsep.join(path for path in sys.path if path.endswith("site-packages")),
        **dict.fromkeys(("PIP_NO_INDEX", "PIP_NO_DEPS", "PIP_IGNORE_INSTALLED"), "1"),
        **dict.fromkeys(("PIP_NO_BUILD_ISOLATION", "PIP_COMPILE"), "0"),
    }

    def run(*command):
        return subprocess.run(command, cwd=repo.path, env=env, capture_output=True, text=True)

    assert run(sys.executable, "-m", "pre_commit", "install").returncode == 0
    home.shadow("where", command=f'echo "$PATH $VIRTUAL_ENV" > {tmp_path}/environment')
    repo.write({"cart.py": "mean = total / 0\n", "notes.txt": "PRIVATE\n"})
    model.script = report("Divides by zero.", evidence=[{"path": "cart.py", "quote": "total / 0"}])
    commit = ("git", "-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-am", "Add")
    refused = run(*commit)
    assert refused.returncode == 1
    assert "Divides by zero." in refused.stderr
    assert "PRIVATE" not in model.requests[0].text
    assert "py_env" not in (tmp_path / "environment").read_text()

    repo.write({"cart.py": "mean = total / count\n"})
    verdict = {
        "id": re.search(r"f-\w{6}", refused.stderr)[0],
        "state": "fixed",
        "why": "It counts.",
    }
    model.script = call("report_to_main", settled=[verdict])
    accepted = run(*commit)
    assert accepted.returncode == 0, accepted.stderr
