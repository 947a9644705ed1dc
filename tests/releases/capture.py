"""Runs a release through one short session, and saves what it stored for `test_releases.py`.

python -m tests.releases.capture COMMIT
"""

import contextlib
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.daemon import HomeFolder, Host
from tests.support.model_server import ModelServer, report
from tests.support.repository import Repository
from tests.support.terminal import at_terminal
from tests.support.working import Working

HERE = Path(__file__).parent
# A fixed place, so that the saved files name no real folder and the test can replace it.
PLACE = Path("/tmp/release")
STORE = "store.sqlite3"
CART = "def total(prices):\n    return sum(prices)\n"
FAULTY_CART = "def total(prices):\n    return sum(prices[1:])\n"
PROJECT_SHADOW = "---\ntriggers: [completion]\ncheck: phantom-file\n---\n"
FILES = {"cart.py": CART, "notes.md": "# Notes\n", ".shadowd/paths.md": PROJECT_SHADOW}
LOST_NOTES = "# Notes\n\nRound each price before adding.\nAsk about the tax on gift cards.\n"
FINDING = "total() leaves out the first price."


def cli(home, *arguments):
    done = home.cli(*arguments, cwd=PLACE / "shop")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def work(home, repository, has_feedback):
    """The agent throws away the person's notes, breaks the cart and claims that the tests pass."""
    repository.write({"notes.md": LOST_NOTES})
    with Host(home.path, "--record", PLACE / "recording.jsonl", cwd=repository.path) as host:
        agent = Working(host, repository).prompt()
        agent.shell("git checkout -- notes.md").write("cart.py", FAULTY_CART)
        host.tool_turn("bash", {"command": "pytest"}, "1 failed, 2 passed in 0.1s", exit_code=1)
        agent.settle().answer("Done. All tests pass.")
        reports = [one for batch in host.reports() for one in batch["reports"]]
        assert host.finish() == 0
    if has_feedback:
        (claim,) = (one for one in reports if one["shadow_id"] == "claims")
        cli(home, "feedback", claim["id"], "useful", "--why", "It was a false claim.")


def capture(commit):
    home, repository = HomeFolder(PLACE / "home"), Repository.create(PLACE / "shop", FILES)
    is_first = commit == "361a3ae"
    evidence = [{"path": "cart.py", "quote": "return sum(prices[1:])"}]
    with ModelServer(report(FINDING, evidence=evidence)) as server:
        priced = server.provider(models={"m": {"price": {"input": 10, "output": 10}}})
        home.configure(providers={"mock": priced}, default_shadow_model="mock/m")
        cli(home, "init")
        cli(home, "disable", "false-completion")
        cli(home, "disable", "completion" if is_first else "change-review")
        cli(home, "config", "set", "max_follow_ups", "1")
        with contextlib.chdir(repository.path):
            at_terminal("trust", "--home", home.path, answers=["y"])
        home.shadow("claims", "", check="false-completion")
        home.shadow("critic", "Look for bugs.", triggers=["completion"], delivery="notify")
        work(home, repository, has_feedback=not is_first)

    target = HERE / commit
    ignored = shutil.ignore_patterns(f"{STORE}*", "*.lock", "scratch")
    shutil.copytree(home.path, target / "home", ignore=ignored)
    with contextlib.closing(sqlite3.connect(home.path / STORE)) as db:
        (version,) = db.execute("PRAGMA user_version").fetchone()
        lines = [*db.iterdump(), f"PRAGMA user_version = {version};", ""]
    recording = (PLACE / "recording.jsonl").read_text("utf-8")
    for name, text in {"store.sql": "\n".join(lines), "recording.jsonl": recording}.items():
        (target / name).write_text(text.replace(sys.executable, "python"), "utf-8")


if __name__ == "__main__":
    PLACE.mkdir()
    try:
        with tempfile.TemporaryDirectory() as source:
            archive = subprocess.check_output(["git", "archive", sys.argv[1], "shadowd"])
            subprocess.run(["tar", "-xC", source], input=archive, check=True)
            subprocess.run([sys.executable, "-m", "compileall", "-q", source], check=True)
            os.environ["PYTHONPATH"] = source
            capture(sys.argv[1])
    finally:
        shutil.rmtree(PLACE)
