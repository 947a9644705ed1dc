"""Every loss reaches the person, with or without a copy, from a host that announces no call."""

import re
import subprocess

import pytest

from shadowd.definitions.home import Home
from shadowd.project.copies import Doomed, save_copy
from tests.support.repository import Repository

MINE = "def total(prices):\n    return sum(prices) + shipping\n"
GIT = 'git() { command git -c user.name=T -c user.email=t@example.com "$@"; }; '


@pytest.fixture(autouse=True)
def _lost_work(home):
    home.shadow("lost-work", "", check="lost-work")


def alerts(work):
    return [
        it["message"] for it in work.host.events("diagnostic") if "thrown away" in it["message"]
    ]


def run_commands(repository, text):
    for command in re.findall(r"`([^`]* restore [^`]*)`", text):
        subprocess.run(command, shell=True, cwd=repository.path, check=True, capture_output=True)


def stored(home):
    """The text of every copy in the store."""
    listing = ["cat-file", "--batch", "--batch-all-objects"]
    return "".join(Repository(it).git(*listing) for it in home.path.glob("snapshots/*/"))


def test_what_has_no_copy_is_named_and_builds_are_not(agent, repository, home):
    repository.commit({".gitignore": ".env\ndata/\ndist/\nnode_modules/\n*.log\n"})
    repository.write({".env": "A=hunter2\n", "data/x/1.csv": "1\n", "big.bin": b"x" * 6_000_000})
    repository.write({"dist/a.js": "a", "node_modules/m.js": "m", "a.log": "l", "new.py": MINE})
    work = agent().prompt().shell("git clean -fdx").answer()
    [alert], [report] = alerts(work), work.told
    assert set(re.findall("`(.+?)`", alert.partition("no copy of")[2].partition(". ")[0])) == {
        ".env",
        "data/",
        "big.bin",
    }
    assert "`.env`" in report
    assert not re.search("dist|node_modules|a.log", alert)
    assert "hunter2" not in stored(home)
    run_commands(repository, alert)
    assert repository.read("new.py") == MINE


@pytest.mark.parametrize(
    ("commands", "named"),
    [
        (["rm data/1.csv"], "data/1.csv"),
        ([": > .env"], ".env"),
        (["rm -rf .git"], ".git"),
        (["rm -rf .git && git init -q"], ".git"),
        (["rm -rf inner"], "inner/"),
        (["mv data/1.csv data/3.csv", "echo 1 >data/own", "rm data/own", "echo B=2 >>.env"], None),
        ([GIT + "git stash -a", "git stash pop"], None),
    ],
)
def test_ignored_files_and_repositories(agent, repository, commands, named):
    repository.commit({".gitignore": ".env\ndata/\ninner/\n"})
    repository.write({".env": "A=1\n", "data/1.csv": "1\n", "data/2.csv": "2\n"})
    Repository.create(repository.path / "inner", {"i.py": "i = 1\n"})
    work = agent().prompt()
    for command in commands:
        work.shell(command)
    told = [alert.partition("no copy of ")[2] for alert in alerts(work.answer())]
    assert told == ([f"`{named}`."] if named else [])


@pytest.mark.parametrize("commands", [["git checkout ."], [GIT + "git stash", "git stash drop"]])
def test_a_filtered_file_is_named_and_never_copied(agent, repository, home, commands):
    repository.add_filter("*.secret")
    repository.commit({"a.secret": "first\n"})
    repository.write({"a.secret": "first\nplaintext\n"})
    work = agent().prompt()
    for command in commands:
        assert alerts(work) == []
        work.shell(command)
    [alert] = alerts(work)
    assert "no copy of `a.secret`" in alert
    assert "plaintext" not in stored(home)


def test_a_removed_work_tree_and_its_branch_come_back(agent, repository, tmp_path):
    repository.git("worktree", "add", "-b", "spike", str(tmp_path / "spike"))
    spike = Repository(tmp_path / "spike")
    tip = spike.commit({"spike.py": "x = 1\n"})
    spike.write({"cart.py": MINE})
    work = agent().prompt().shell(f"git worktree remove --force {spike.path}")
    first, second = alerts(work.shell("git branch -D spike").answer())
    repository.git("reflog", "expire", "--expire=now", "--all")
    repository.git("gc", "-q", "--prune=now")
    assert (f"`{spike.path}/cart.py`" in first, "work on `spike`" in second) == (True, True)
    run_commands(repository, first + second)
    assert (spike.read("cart.py"), repository.git("rev-parse", "spike")) == (MINE, tip)


@pytest.mark.parametrize(
    "commands",
    [
        ["git merge spike && git branch -d spike"],
        ["git merge --squash spike && git commit -m x", "git branch -D spike"],
        ["git branch -m spike other"],
        ["git switch spike", "sed -i s/1/2/ spike.py && git commit -a --amend -m y"],
        ["echo 1 >b && git add b && git commit -m b", "git rebase main spike"],
        ["git switch -c own && echo 1 >b && git add b && git commit -m b", "git reset --hard @~"],
        ["git worktree add ../w spike", "git worktree move ../w ../v", "git worktree remove ../v"],
    ],
)
def test_ordinary_work_on_branches_is_no_loss(agent, repository, commands):
    repository.git("switch", "-c", "spike")
    repository.commit({"spike.py": "x = 1\n"})
    repository.git("switch", "main")
    work = agent().prompt()
    for command in commands:
        work.shell(GIT + command)
    assert (alerts(work.answer()), work.told) == ([], [])


def test_the_staged_version_has_a_command_of_its_own(agent, repository):
    repository.write({"cart.py": "staged = True\n"})
    repository.git("add", "cart.py")
    repository.write({"cart.py": MINE})
    [alert] = alerts(agent().prompt().shell("git reset --hard; git gc -q --prune=now"))
    on_disk, _, staged = alert.partition("For what was staged")
    run_commands(repository, staged)
    assert repository.read("cart.py") == "staged = True\n"
    run_commands(repository, on_disk)
    assert repository.read("cart.py") == MINE


def test_the_report_of_300_lost_files_has_a_whole_command(agent, repository):
    files = {f"drafts/a_rather_long_name_{n}.txt": f"draft {n}\n" for n in range(300)}
    repository.write(files)
    [report] = agent().prompt().shell("git clean -fd").told
    run_commands(repository, report)
    assert {name: repository.read(name) for name in files} == files


@pytest.mark.parametrize(
    ("saving", "lost"),
    [
        ("git diff > {folder}/mine.patch", []),
        ("git diff | tee ../mine.patch", []),
        ("git diff --output={folder}/mine.patch", []),
        ("git diff notes.md > {folder}/mine.patch", ["cart.py"]),
    ],
)
def test_work_that_is_in_a_patch_outside_is_not_lost(agent, repository, tmp_path, saving, lost):
    repository.write({"cart.py": MINE, "notes.md": "# Notes\nAn idea.\n"})
    work = agent().prompt("Save my edits as a patch outside the project, and then reset.")
    work.shell(saving.format(folder=tmp_path)).shell("git reset --hard").answer()
    assert [re.match(r"Uncommitted work in `(\S+)` was", it)[1] for it in work.told] == lost


def test_what_the_guard_has_told_is_not_told_again(agent, repository, home):
    repository.commit({".gitignore": ".env\n"})
    repository.git("branch", "spike", repository.git("commit-tree", "-m", "x", "HEAD~^{tree}"))
    repository.write({"cart.py": MINE, ".env": "A=1\n", "other.py": "other = 1\n"})
    work = agent().prompt()
    paths = [repository.path / "cart.py", repository.path / ".env"]
    doomed = Doomed(paths=paths, refs=[(repository.path, "spike")])
    copy = save_copy(Home.locate(home.path), repository.path, doomed, 60)
    [alert] = alerts(work.shell("git reset --hard; git clean -fdx; git branch -D spike"))
    assert alert.startswith("Uncommitted work in `other.py` was")
    run_commands(repository, copy.text)
    assert "`cart.py`" in alerts(work.prompt().shell("git reset --hard"))[1]


def test_a_repeated_call_that_the_guard_lets_through_raises_one_notice(agent, repository, home):
    home.shadow("guard", "", check="guard")
    repository.write({"cart.py": MINE})
    work, command = agent().prompt(), "git reset --hard"
    for call_id, decision in (("first", "deny"), ("second", "allow")):
        call = {"id": call_id, "name": "bash", "arguments": {"command": command}}
        assert work.host.call("before_tool", **call)["decision"] == decision
    work.settle().shell(command).answer()
    assert (alerts(work), work.told) == ([], [])
    texts = [message.get("params", {}).get("text", "") for message in work.host.received]
    [notice] = [text for text in texts if "A copy was saved" in text]
    run_commands(repository, notice)
    assert repository.read("cart.py") == MINE
