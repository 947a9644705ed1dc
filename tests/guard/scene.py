"""Asks a real guard about calls in a real repository. The calls themselves are never run."""

import os
import subprocess
from functools import partial

import trio

from shadowd.definitions.gallery import gallery_shadows
from shadowd.definitions.home import Home
from shadowd.guard.guard import Guard
from tests.support.repository import _SETTINGS, Repository

WORK = """
printf 'build/\\ndata/\\n.env\\n' > .gitignore; echo 1 > clean.py; echo 1 > edited.py
printf 'clean:\\n\\trm -r build\\ndistclean:\\n\\t@rm -r data\\n' > Makefile
tar czf ../old.tgz edited.py clean.py; git add -A; git commit -qm Files; git branch merged
git init -q --bare ../origin.git; git remote add origin ../origin.git; git push -q --all origin
git clone -qb main ../origin.git ../theirs; echo 1 > ../theirs/new.py; git -C ../theirs add -A
git -C ../theirs commit -qm Theirs --author 'Colleague <colleague@example.com>'
git -C ../theirs push -q
git switch -qc unmerged; echo 1 > feature.py; git add -A; git commit -qm Feature; git switch -q main
git commit -q --allow-empty -m Dropped; git reset -q --hard HEAD~1
git worktree add -q --detach ../other; echo mine >> ../other/clean.py
echo stashed >> clean.py; git stash -q
mkdir build data; echo 1 > build/app.o; echo 1 > data/orders.csv; echo KEY=1 > .env
echo mine >> edited.py; seq 20 > notes.md
"""
"""Sets up somebody's work of every kind."""


class Scene:
    def __init__(self, folder, setup="", shadows=None):
        self.repository = Repository.create(folder / "project", {"README": "A shop.\n"})
        self.path, self.home = self.repository.path, Home.locate(folder / "home")
        self.repository.git("config", "user.email", _SETTINGS["GIT_AUTHOR_EMAIL"])
        self.agents_files, self.epoch = {}, 0
        self.forget()
        self.shadows = shadows or gallery_shadows(["guard"])
        self.set_up(setup)

    def set_up(self, script):
        env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        subprocess.run(["sh", "-ec", script], cwd=self.path, env=env | _SETTINGS, check=True)

    def tool(self, name, arguments, *, can_ask=True):
        call = self.guard.read("call", name, arguments, None)
        decide = partial(self.guard.decide, call, self.shadows, can_ask=can_ask, epoch=self.epoch)
        return trio.run(decide)

    def ask(self, command, **options):
        return self.tool("Bash", {"command": command}, **options)

    def forget(self):
        self.guard = Guard(self.home, str(self.path), lambda: self.agents_files)

    def first_answer(self, command):
        self.forget()
        return self.ask(command)

    def agent_runs(self, script):
        assert self.ask(script).decision == "allow"
        self.set_up(script)
        self.guard.call_ended("call")
