"""A person and two sessions work at random in one repository, beside real daemons.

Each line that the person writes is unique. When an agent's command takes the last copy of one out
of the files, the index, the stashes and the branches, the person must be told a command that brings
back a file with that line, with exactly the bytes and the mode that the file once had.
"""

import random
import re
import shutil
import subprocess
import time

import pytest

from shadowd.project.restoring import find_saved, restore
from tests.support.repository import Repository

NAMES = ["a.py", "b.py", "notes/it's new.md", "run.sh"]
MODES = [0o644, 0o644, 0o600, 0o755]
PERSONS_COMMANDS = [
    "git add -A",
    "git commit -am mine",
    "git stash",
    "git stash -u",
    "git stash pop",
    "git stash apply",
    "git reset --hard",
    "git clean -fd",
]
AGENTS_COMMANDS = [
    *PERSONS_COMMANDS,
    "git add -A && git commit -m theirs",
    "git stash drop",
    "git stash -u && git stash clear",
    "git checkout -- .",
    "git reset",
    "git reset --soft HEAD~",
    "git reset --hard HEAD~",
    "git reset --hard && git clean -fd",
]
GIT = 'git() { command git -c user.name=T -c user.email=t@example.com "$@"; }; '
PERSONS_LINE = re.compile(rb"person \w+")


def shell(repository, command):
    subprocess.run(GIT + command, shell=True, cwd=repository.path, capture_output=True)


def on_disk(repository):
    files = {name: repository.path / name for name in NAMES}
    return {
        (name, file.read_bytes(), file.stat().st_mode & 0o777)
        for name, file in files.items()
        if file.exists()
    }


def in_git(repository):
    """Each (name, bytes, mode) in the index, a stash or a branch."""
    stashes = repository.git("stash", "list", "--format=%H %P").split("\n")
    # A stash's first parent is only the commit that it was made on.
    kept = [it for line in stashes for at, it in enumerate(line.split()) if at != 1]
    raw = ("log", "--raw", "-m", "--no-abbrev", "--no-renames", "--format=")
    changes = repository.git(*raw, "--branches")
    if kept:
        changes += "\n" + repository.git(*raw, "--no-walk", *kept)
    entries = set(re.findall(r":\d+ 100(\d+) \w+ (\w+) \w\t(.+)", changes))
    entries |= set(re.findall(r"100(\d+) (\w+) \d\t(.+)", repository.git("ls-files", "-s")))
    names = "".join(f"{version}\n" for _, version, _ in entries).encode()
    command = ["git", "cat-file", "--batch=---"]
    output = subprocess.run(command, cwd=repository.path, input=names, capture_output=True).stdout
    contents = (it[:-1] for it in output.split(b"---\n")[1:])
    pairs = zip(entries, contents, strict=True)
    return {(name, content, int(mode, 8)) for (mode, _, name), content in pairs}


def persons_lines(files):
    return {line for _, content, _ in files for line in PERSONS_LINE.findall(content)}


class Agent:
    """One session. Its host either announces each call, or takes a new prompt after any pause."""

    def __init__(self, name, spawn, repository, announces):
        self.name, self.spawn, self.repository, self.announces = name, spawn, repository, announces
        self.host, self.calls, self.is_in_prompt = spawn(), 0, False

    def send(self, method, **params):
        return self.host.call(method, session_id=self.name, **params)

    def settle(self):
        assert self.send("drain")["quiet"]

    def answer(self):
        if self.is_in_prompt:
            self.host.answer(session_id=self.name)
            self.settle()
        self.is_in_prompt = False

    def prompt(self):
        time.sleep(0.02)  # The times of files are coarser than the clock.
        self.send("message", role="user", content="Fix the build.")
        self.settle()
        self.is_in_prompt = True

    def run(self, command, *, crashes):
        """Returns what the person was told."""
        self.host.forget()
        if not self.is_in_prompt:
            self.prompt()
        self.calls += 1
        call = {"id": f"call{self.calls}", "name": "bash", "arguments": {"command": command}}
        self.send("message", role="assistant", content="", tool_calls=[call])
        if self.announces:
            time.sleep(0.02)
            assert self.send("before_tool", **call)["decision"] == "allow"
            self.settle()
        if crashes:
            self.host.process.kill()
        shell(self.repository, command)
        if crashes:
            self.host = self.spawn()
            self.prompt()
            self.send("message", role="assistant", content="", tool_calls=[call])
        self.send("message", role="tool", tool_call_id=call["id"], content="", exit_code=0)
        self.send("turn_end")
        self.settle()
        return " ".join(event["message"] for event in self.host.events("diagnostic"))


def brought_back(told, repository, home, folder):
    """The files that the restore commands give, each run in a fresh copy of the repository."""
    files = set()
    for snapshot in re.findall(r" ([0-9a-f]{10}) --", told):
        shutil.rmtree(folder, ignore_errors=True)
        copy = Repository(shutil.copytree(repository.path, folder))
        done = restore(home.path, find_saved(home.path, snapshot), None, into=folder)
        files |= in_git(copy) if done.refs else on_disk(copy)
    return files


@pytest.mark.parametrize("seed", [1, 14])
def test_the_persons_text_never_vanishes_untold(seed, home, project, spawn, tmp_path):
    chance, log = random.Random(seed), []
    home.shadow("lost-work", "", check="lost-work")
    repository = Repository.create(project, {"a.py": "a = 1\n", "b.py": "b = 1\n"})
    agents = [Agent("one", spawn, repository, True), Agent("two", spawn, repository, False)]
    ever, files, losses = set(), set(), 0

    def new_line(author):
        return f"{author} {chance.getrandbits(64):x}"

    while len(log) < 30 or losses < 3:
        actor = chance.choice([None, *agents])
        for agent in agents:
            if (agent is not actor and not agent.announces) or chance.random() < 0.15:
                agent.answer()
        before, told = persons_lines(files), None
        name = chance.choice(NAMES)
        if actor is None and chance.random() < 0.7:
            log.append(f"the person edits {name}")
            old = repository.read(name) if (project / name).exists() else ""
            repository.write({name: old + new_line("person") + chance.choice(["\n", "\r\n"])})
            (project / name).chmod(chance.choice(MODES))
        elif actor is None:
            log.append(f"the person runs {(command := chance.choice(PERSONS_COMMANDS))}")
            shell(repository, command)
        else:
            edit = f'mkdir -p notes; echo {new_line("agent")} >>"{name}"'
            command = edit if chance.random() < 0.25 else chance.choice(AGENTS_COMMANDS)
            crashes = chance.random() < 0.1
            log.append(f"{actor.name} runs {command}{' and crashes' * crashes}")
            told = actor.run(command, crashes=crashes)
        ever |= (files := on_disk(repository) | in_git(repository))
        if told is not None and (vanished := before - persons_lines(files)):
            losses += 1
            back = brought_back(told, repository, home, tmp_path / "copy")
            assert vanished <= persons_lines(back & ever), "\n".join([*log, told])
