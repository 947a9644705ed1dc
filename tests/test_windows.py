"""Windows, as far as it can be tried elsewhere. Some of these need `pwsh` on the PATH."""

import os
import subprocess
import sys

import pytest

from shadowd.domain import text as quoting
from shadowd.domain.changes import FileStatus
from shadowd.intake.host_tools import read_call
from shadowd.project.snapshot_store import PLAIN, Occasion, SnapshotStore
from tests.support import transcripts as t
from tests.support.repository import Repository
from tests.support.working import Working

TOKEN = "ghp_" + "aB3dE5fG7hJ9kL1mN3pQ5rS7tU9vW1xY3zA5"
FILES = {"src/a.py": "x = 1", "src/b.py": "b = 1"}
# What each script does to FILES. None is a removal, and ... a text that the script does not show.
SCRIPTS = {
    r"Set-Content -Value 'y' -Path .\src\a.py": {"src/a.py": "y"},
    r"Set-Content -Path:src\a.py -Value:'y'": {"src/a.py": "y"},
    r"Set-Content src\a.py -Value 'y','z' -Encoding utf8": {"src/a.py": "y\nz"},
    r"Set-Content src\a.py -Value @('y','z')": {"src/a.py": ...},
    r"Set-Content src\a.py 'it''s'": {"src/a.py": "it's"},
    r'Set-Content src\a.py "say ""hi""`nbye"': {"src/a.py": 'say "hi"\nbye'},
    r"'C:\new\temp' > src\a.py": {"src/a.py": r"C:\new\temp"},
    "@'\ny\n'@ | Out-File src\\a.py": {"src/a.py": "y"},
    r"$p='src\a.py'; Set-Content $p 'y'": {"src/a.py": "y"},
    r"$c = (Get-Content src\b.py); Set-Content src\a.py $c": {"src/a.py": ...},
    r"ni -ItemType File -Path src -Name c.py -Value 'y'": {"src/c.py": "y"},
    r"Remove-Item -Path src\a.py, src\b.py -ea 0": {"src/a.py": None, "src/b.py": None},
    r"Remove-Item src\a.py -WhatIf": {},
    r"if (Test-Path src\a.py) { Remove-Item src\a.py }": {"src/a.py": None},
    r"Rename-Item src\a.py -NewName c.py": {"src/a.py": None, "src/c.py": ...},
    r"Move-Item -Destination c.py -Path src\a.py": {"src/a.py": None, "c.py": ...},
    r"Copy-Item src\a.py -Destination .\c.py": {"c.py": ...},
    "Push-Location src; 'y' > a.py; Pop-Location; 'z' > c.py": {"src/a.py": "y", "c.py": "z"},
}
CMD_LINES = {
    r'cmd /c "cd /d C:\app && del /f /q src\a.py"': {"C:/app/src/a.py": None},
    r"cmd.exe /c ren src\a.py c.py": {"src/a.py": None, "src/c.py": ...},
    r'cmd /c "echo y> src\a.py"': {"src/a.py": "y"},
}


@pytest.fixture(autouse=True)
def _powershell_stays_offline(monkeypatch):
    monkeypatch.setenv("POWERSHELL_TELEMETRY_OPTOUT", "1")
    monkeypatch.setenv("POWERSHELL_UPDATECHECK", "Off")


def pwsh(script, cwd):
    command = ["pwsh", "-NoProfile", "-Command", script]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=90, check=True)


@pytest.mark.parametrize(("script", "expected"), (SCRIPTS | CMD_LINES).items())
def test_a_scripts_edits_are_read(script, expected):
    def outcome(edit):
        if edit.status is FileStatus.DELETED:
            return None
        return edit.passages[0].new if edit.passages else ...

    edits = read_call("PowerShell", {"command": script})[1].edits
    assert {edit.path: outcome(edit) for edit in edits} == expected


@pytest.mark.programs
def test_powershell_does_what_those_scripts_are_read_to_do(tmp_path):
    for number in range(len(SCRIPTS)):
        Repository(tmp_path / str(number)).write(FILES)
    pwsh("\n".join(f"cd {n}\n{script}\ncd .." for n, script in enumerate(SCRIPTS)), tmp_path)
    for number, (script, expected) in enumerate(SCRIPTS.items()):
        top = tmp_path / str(number)
        now = {f.relative_to(top).as_posix(): f.read_text().strip() for f in top.rglob("*.py")}
        changed = {name: now.get(name) for name in now | FILES if now.get(name) != FILES.get(name)}
        assert changed | {n: ... for n in changed if expected.get(n) is ...} == expected, script


@pytest.mark.programs
def test_a_snapshot_shows_powershells_edit_and_a_command_gives_its_error(home, spawn, project):
    check = "1..900 | % { 'before ' + $_ }; Get-Item gone; 1..900 | % { 'after ' + $_ }; exit 3"
    repository = Repository.create(project, FILES | {"check.ps1": check})
    home.shadow("leak", check="secret-leak")
    home.shadow("tests", command="pwsh -NoProfile -File check.ps1", when_changed=["src/"])
    work = Working(spawn(), repository).prompt()
    script = (
        f"[IO.File]::WriteAllText('src/a.py', \"key = '{TOKEN}'`r`n\", [Text.Encoding]::Unicode)"
    )
    pwsh(script, project)
    work.host.tool_turn("PowerShell", {"command": script}, "", 0)
    leak, failure = work.settle().answer().told
    assert "src/a.py:1" in leak
    assert "exit code 3" in failure
    assert "Cannot find path" in failure
    assert "\x1b" not in failure


@pytest.mark.parametrize("shell", ["bash", pytest.param("pwsh", marks=pytest.mark.programs)])
def test_the_restore_command_for_windows_runs_in_its_shells(tmp_path, project, monkeypatch, shell):
    names = ["a b.py", "it's.py", "$(mkdir ran) %OS% `x!.py", "@a,b;c.py", "-x.py", "“é”.py"]
    store = SnapshotStore(tmp_path / "my home", project.resolve(), "sha1")
    store.prepare()
    snapshot = store.save(Occasion.LOSS, "", dict.fromkeys(names, (PLAIN, store.put(b"mine"))))
    monkeypatch.setattr(quoting, "ON_WINDOWS", True)
    words = [sys.executable, "-m", "shadowd", "restore", "--home", r"..\my home", snapshot, "--"]
    subprocess.run([shell, "-c", quoting.command_text(words, names)], cwd=project, check=True)
    assert sorted(os.listdir(project)) == sorted(names)


@pytest.mark.parametrize(
    ("path", "is_watched"),
    [
        (r"src\a.py", True),
        (r"C:\Users\Me\app\src\a.py", True),
        (r"c:\users\me\app\src\a.py", True),
        ("/c/Users/Me/app/src/a.py", True),
        ("file:///C:/Users/Me/app/src/a.py", True),
        (r"D:\other\src\a.py", False),
    ],
)
def test_a_path_on_a_drive_is_named_from_the_projects_root(home, tmp_path, path, is_watched):
    home.shadow("logs", "No logs.", pattern="print", search_in="added", when_changed=["*.py"])
    call = {"id": "c", "name": "Write", "arguments": {"file_path": path, "content": "print(1)"}}
    session = [
        t.event("session_start", cwd=r"C:\Users\Me\app"),
        t.event("message", role="user", content="Go."),
        t.event("message", role="assistant", content="", tool_calls=[call]),
        t.event("message", role="tool", tool_call_id="c", content="ok"),
        t.event("turn_end"),
    ]
    shown = home.cli("replay", t.write_lines(tmp_path / "a.jsonl", session)).stdout
    assert ("No logs." in shown, "`src/a.py:1`" in shown) == (is_watched, is_watched), shown


@pytest.mark.parametrize("encoding", ["cp1252", "cp936", "utf-16"])
def test_a_commands_output_need_not_be_utf8(home, spawn, project, encoding):
    repository = Repository.create(project, FILES)
    (project.parent / "said").write_bytes("é\r\nFAILED test_total\r\n".encode(encoding))
    home.shadow("tests", command="cat ../said; exit 1")
    (report,) = Working(spawn(), repository).prompt().write("src/a.py", "y").answer().told
    assert "\nFAILED test_total\n" in report
