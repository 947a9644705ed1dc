"""Follows the README and each guide from top to bottom, at a terminal in a real git project."""

import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import transcripts
from tests.support.model_server import ModelServer, report
from tests.support.repository import Repository

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs sh and a pseudo-terminal")

BLOCKS = re.compile(r"(?:this as\s`([^`]+)`:\n\n)?```(sh|markdown)\n(.*?)```", re.DOTALL)
# These install shadowd or test it, which other tests and CI do.
NOT_RUN = ("pipx ", "scripts/")
EXAMPLE_REPORT, EXAMPLE_FINDING = "r-3fa9c1", "f-3fa9c1"
PROJECT = {
    "scripts/test": "#!/bin/sh\ngrep -q sum cart.py\n",
    ".gitignore": "__pycache__/\n*.html\n",
    "cart.py": "def total(prices):\n    return sum(prices)\n",
}
AGENT_WRITES = {
    "src/app.js": "console.log(1)\n",
    "migrations/002.sql": "DROP TABLE orders;\n",
    "tax.py": "RATE = 19\n",
}
# What a reader who follows the page must have seen by its end.
PAGES = {
    "README.md": ["scripts/test", "change-review"],
    "docs/guides/start.md": ["as wrong", "tax.py"],
    "docs/guides/findings.md": ["1 open finding", "is now dismissed", "is now open"],
    "docs/guides/tests.md": ["scripts/test", "Ran: Change review (change-review), compile"],
    "docs/guides/rules.md": ["Use the logger", "Removed use-pnpm-not-npm"],
    "docs/guides/cost.md": ["daily_budget_usd", "enabled: false"],
    "docs/guides/teams.md": ["scripts/test"],
    "docs/guides/write-a-shadow.md": ["DROP TABLE orders", "Orders would be lost"],
    "docs/guides/troubleshooting.md": ["Read the change as the colleague"],
}


def test_every_guide_is_followed():
    guides = {path.relative_to(ROOT).as_posix() for path in ROOT.glob("docs/guides/*.md")}
    assert guides == set(PAGES) - {"README.md"}


@pytest.fixture
def reader(home, project, tmp_path, monkeypatch):
    """Someone with a key, a project, uncommitted work by Pi, and Pi's record of that session."""
    repository = Repository.create(project)
    repository.write(PROJECT)
    (project / "scripts/test").chmod(0o755)
    repository.commit()
    repository.git("update-ref", "refs/remotes/origin/main", "HEAD")
    repository.git("config", "user.name", "Reader")
    repository.git("config", "user.email", "reader@example.com")
    repository.write(AGENT_WRITES)
    user = tmp_path / "user"
    record_session(user / ".pi/agent/sessions" / f"--{'-'.join(project.parts[1:])}--", project)
    for name in list(os.environ):
        if name.startswith(("GIT_", "XDG_", "PI_", "CLAUDE_", "CODEX_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(user))
    monkeypatch.setenv("SHADOWD_HOME", str(home.path))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "k" * 20)
    monkeypatch.chdir(project)
    finding = report("Orders would be lost.", evidence=[{"quote": "DROP TABLE orders;"}])

    def script(request):
        return finding if "would lose data" in request.text else "NO_FINDINGS"

    with ModelServer(script) as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        yield


def record_session(folder, project):
    calls = [("write", {"path": path, "content": text}) for path, text in AGENT_WRITES.items()]
    said = [transcripts.pi_message("user", transcripts.text("Drop the old orders."))]
    for number, (name, arguments) in enumerate([*calls, ("bash", {"command": "npm install"})]):
        call = {"type": "toolCall", "id": f"c{number}", "name": name, "arguments": arguments}
        said += [
            transcripts.pi_message("assistant", [call], stopReason="toolUse"),
            transcripts.pi_message("toolResult", transcripts.text("ok"), toolCallId=call["id"]),
        ]
    said.append(transcripts.pi_message("assistant", transcripts.text("Done."), stopReason="stop"))
    header = {"type": "session", "version": 3, "id": "s", "cwd": str(project)}
    folder.mkdir(parents=True)
    records = [header, *transcripts.chained(said, "id", "parentId")]
    transcripts.write_lines(folder / "session.jsonl", records)


def type_in(line):
    """What the screen showed. Every question is answered yes."""
    terminal, child_end = os.openpty()
    os.write(terminal, b"y\n" * 8)
    ends = dict.fromkeys(("stdin", "stdout", "stderr"), child_end)
    shown = b""
    with subprocess.Popen(line, shell=True, env=os.environ | {"COLUMNS": "200"}, **ends) as shell:
        os.close(child_end)
        with contextlib.suppress(OSError):  # Linux ends a terminal's output with an error.
            while piece := os.read(terminal, 4096):
                shown += piece
    os.close(terminal)
    assert shell.returncode == 0, f"{line}\n{shown.decode()}"
    return shown.decode().replace("y\r\n" * 8, "")


@pytest.mark.parametrize("page", PAGES)
def test_the_commands_work_as_written(page, reader, spawn):
    text = (ROOT / page).read_text("utf-8")
    if "shadowd install pi" not in text:
        type_in("shadowd install pi")
    screen, report_id = "", None
    if EXAMPLE_FINDING in text:
        text = text.replace(EXAMPLE_FINDING, open_finding())
    for name, language, block in BLOCKS.findall(text):
        if language == "markdown":
            assert name, "an example Shadow needs 'Save this as `FILE`:' before it"
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_text(block)
            assert '"problems": []' in type_in(f"shadowd validate --json {name}")
            continue
        for line in block.splitlines():
            if EXAMPLE_REPORT in line or "shadowd report" in line:
                report_id = report_id or live_report(spawn)
            if not line.startswith(NOT_RUN):
                screen += type_in(line.replace(EXAMPLE_REPORT, str(report_id)))
    assert [words for words in PAGES[page] if words not in screen] == [], screen


def open_finding():
    rule = "---\npattern: console\nsearch_in: added\n---\nUse the logger.\n"
    Path(os.environ["SHADOWD_HOME"], "logs.md").write_text(rule)
    return re.search(r"f-[0-9a-f]{6}", type_in("shadowd review --yes || true"))[0]


def live_report(spawn):
    """Has a session in which the agent's claim is false, and gives the id of that report."""
    host = spawn()
    host.call("session_start", cwd=os.getcwd())
    for event in transcripts.events():
        host.call(event["method"], **event["params"])
    return host.report()["reports"][0]["short_id"]
