"""Uncommitted work that is thrown away, and what only looks so."""

import subprocess

import pytest

from shadowd.domain.snapshots import LossKind
from shadowd.project.restoring import find_saved, restore
from tests.support.tracking import CODE, Session, changed, moment

MINE = changed(5, 6, to="mine")
NOTES = "".join(f"note {number}\n" for number in range(10))
REVERTED = [("a.py", LossKind.REVERTED)]
DELETED = [("notes.txt", LossKind.DELETED)]
OVERWRITTEN = [("notes.txt", LossKind.OVERWRITTEN)]
GIT = 'git() { command git -c user.name=T -c user.email=t@example.com "$@"; }; '


@pytest.fixture
def session(repo, track):
    repo.write({"a.py": MINE, "notes.txt": NOTES})
    return track(repo.path)


@pytest.fixture
def play(repo, session):
    """Runs each shell command as one turn, and gives all losses."""

    def run(*commands):
        losses = []
        for command in commands:
            subprocess.run(GIT + command, shell=True, cwd=repo.path, check=True)
            losses += session.turn().losses
        return losses

    return run


def edit(old, new, name="a.py"):
    return f"sed 's/{old}/{new}/' {name} > .new && cat .new > {name} && rm .new"


@pytest.mark.parametrize(
    ("turns", "lost"),
    [
        (["git reset --hard", "true", "echo x > b.py"], REVERTED),
        (["git checkout -- a.py"], REVERTED),
        (["git show HEAD:a.py > a.py"], REVERTED),
        ([edit("line_20", "agent"), "git reset --hard"], REVERTED),
        ([edit("mine", "agent"), "git restore a.py"], REVERTED),
        (["git reset --hard && " + edit("line_20", "agent")], REVERTED),
        (["git restore a.py && " + edit("line_20", "agent") + " && git commit -am x"], REVERTED),
        (["git stash", "git stash drop && git gc -q --prune=now"], REVERTED),
        (["git stash && git stash drop"], REVERTED),
        (["git stash -u", "git stash clear"], REVERTED + DELETED),
        (["git stash", "git stash pop", "git checkout ."], REVERTED),
        (["echo x > notes.txt && git add . && git commit -m x"], OVERWRITTEN),
        (["git clean -fd"], DELETED),
        (["rm a.py"], [("a.py", LossKind.DELETED)]),
        (["mv notes.txt n.txt", "rm n.txt"], DELETED),
        (["echo other > notes.txt"], OVERWRITTEN),
    ],
)
def test_a_loss_is_told_once_and_can_be_restored(repo, home, play, turns, lost):
    losses = [loss for loss in play(*turns) if not loss.is_agents]
    assert [(loss.path, loss.kind) for loss in losses] == lost
    for loss in losses:
        restore(home.path, find_saved(home.path, loss.snapshot), [loss.path])
    assert (repo.read("a.py"), repo.read("notes.txt")) == (MINE, NOTES)


@pytest.mark.parametrize(
    "turns",
    [
        [edit("line_20", "agent")],
        [edit("mine", "agent"), "git commit -am x"],
        [edit("mine", "agent") + " && git commit -am x"],
        [edit("mine", "agent") + " && git stash", "git stash pop"],
        [edit("mine", "agent") + " && git stash && git stash pop"],
        [edit("mine", "agent") + " && git reset"],
        [edit(" = ", "=")],
        ["git stash -u", "git stash pop"],
        ["git stash", "git stash apply", "git stash drop"],
        ["git stash", "git stash pop && git commit -am x"],
        ["git stash", "git stash pop && " + edit("mine", "agent")],
        ["git add -A && git commit -m x", "rm notes.txt a.py"],
        ["git switch -c side && git add -A && git commit -m x && git switch main"],
        ["rm b.py"],
        ["mv notes.txt n.txt && echo more >> n.txt", edit("note", "item", "n.txt"), "touch x"],
        ["mv notes.txt n.txt && git add -A && git commit -m x", "rm n.txt"],
        ["git diff > mine.patch && git checkout ."],
        ["cp a.py a.bak && git checkout a.py", "mv a.bak a.py"],
        ["echo notes.txt > .gitignore"],
        ["head -4 notes.txt > 1 && sed -n 5,7p notes.txt > 2 && tail -3 notes.txt > 3; rm no*"],
    ],
)
def test_what_is_no_loss(play, turns):
    assert play(*turns) == []


def test_the_agents_own_work_is_marked(repo, home, play):
    (loss,) = play("echo 'b = 2' > b.py", "echo 'b = 3' > b.py", "git checkout b.py")
    assert (loss.path, loss.is_agents, loss.lines) == ("b.py", True, 1)
    restore(home.path, find_saved(home.path, loss.snapshot), ["b.py"])
    assert repo.read("b.py") == "b = 3\n"


def test_an_edit_call_that_takes_the_persons_lines_out_is_an_edit(repo, session):
    repo.write({"a.py": CODE})
    assert session.turn("a.py").losses == ()


def test_an_edit_call_and_a_reset_in_one_turn_is_a_loss(repo, session):
    repo.write({"a.py": changed(20, text=MINE)})
    repo.git("checkout", ".")
    assert [(it.path, it.lines) for it in session.turn("a.py").losses] == [("a.py", 2)]


def test_a_stash_from_before_the_prompt_is_work_too(repo, home, track):
    repo.write({"a.py": MINE})
    repo.git("stash")
    session = track(repo.path)
    repo.git("stash", "drop")
    (loss,) = session.turn().losses
    repo.git("gc", "-q", "--prune=now")
    restore(home.path, find_saved(home.path, loss.snapshot), ["a.py"])
    assert repo.read("a.py") == MINE


def test_bringing_back_the_persons_stash_is_no_change(repo, track):
    repo.write({"a.py": MINE, "notes.txt": NOTES})
    repo.git("stash", "-u")
    session = track(repo.path)
    repo.git("stash", "pop")
    repo.write({"a.py": changed(20, text=MINE)})
    assert session.turn().losses == ()
    assert session.changes() == {"a.py": ["-line_20 = 20", "+line_20 = 'changed'"]}


def test_work_that_is_only_staged_counts(repo, track):
    repo.write({"a.py": MINE})
    repo.git("add", "a.py")
    repo.write({"a.py": CODE})
    session = track(repo.path)
    repo.git("reset", "--hard")
    assert [(it.path, it.kind) for it in session.turn().losses] == REVERTED


def test_what_the_person_discards_is_no_loss(repo, session):
    session.answer()
    repo.git("reset", "--hard")
    assert session.prompt().losses + session.turn().losses == ()


def test_a_reset_that_beats_the_prompts_snapshot_is_noticed(repo, session):
    session.answer()
    at = moment()
    repo.git("reset", "--hard")
    session.prompt(at)
    assert [(it.path, it.kind) for it in session.turn().losses] == REVERTED


def test_giving_up_a_merge_loses_only_what_was_resolved(repo, track):
    repo.git("switch", "-qc", "other")
    repo.commit({"a.py": changed(5, to="theirs"), "b.py": "b = 2\n", "new.py": "n = 1\n"})
    repo.git("switch", "-q", "main")
    repo.commit({"a.py": changed(5, to="ours"), "b.py": "b = 3\n"})
    repo.git("merge", "other", check=False)
    repo.write({"b.py": "b = 'resolved'\n"})
    session = track(repo.path)
    repo.git("merge", "--abort")
    assert [loss.path for loss in session.turn().losses] == ["b.py"]
    repo.write({"x.py": "x = 1\n"})
    assert session.turn().losses == ()


def test_a_rebuilt_binary_or_a_deleted_empty_file_is_no_loss(repo, track):
    repo.write({"a.pyc": b"\0one", "empty": ""})
    session = track(repo.path)
    repo.write({"a.pyc": b"\0two", "empty": None})
    assert session.turn().losses == ()


def test_a_fixup_by_git_history_is_the_agents_change_and_no_loss(repo, track):
    repo.commit({"c.py": "c = 1\n"})
    repo.commit({"d.py": "d = 1\n"})
    session, reflog = track(repo.path), repo.path / ".git/logs/HEAD"
    # This does what `git history fixup HEAD~1` does, and leaves the reflog as git 2.56 does.
    log, before = reflog.read_text(), repo.git("rev-parse", "HEAD")
    repo.write({"c.py": "c = 2\n"})
    repo.git("commit", "-a", "--fixup", "HEAD~1")
    repo.git("rebase", "-i", "--autosquash", "HEAD~3")
    after = repo.git("rev-parse", "HEAD")
    reflog.write_text(f"{log}{before} {after} T <t> 1 +0000\tfixup: updating HEAD~1\n")
    assert session.turn().losses == ()
    assert session.changes() == {"c.py": ["-c = 1", "+c = 2"]}


def lost_paths(observation):
    return [loss.path for loss in observation.losses if not loss.is_agents]


def test_work_in_the_agents_stash_stays_protected_when_the_person_edits_on(repo, session, play):
    play("git stash")
    repo.write({"a.py": changed(20)})
    session.before_call()
    assert [loss.path for loss in play("git stash drop")] == ["a.py"]


def test_a_stash_with_half_of_the_work_does_not_excuse_the_rest(repo, session, play):
    play("git stash && git stash apply")
    repo.write({"a.py": changed(20, text=MINE)})
    session.before_call()
    assert [loss.path for loss in play("git reset --hard")] == ["a.py"]


def test_a_checkout_loses_what_was_not_staged(repo, track):
    repo.write({"a.py": MINE})
    repo.git("add", "a.py")
    repo.write({"a.py": MINE + "more = 1\n"})
    session = track(repo.path)
    repo.git("checkout", "a.py")
    assert lost_paths(session.turn()) == ["a.py"]


def test_a_stash_keeps_the_staged_version_until_it_is_dropped(repo, track):
    repo.write({"b.py": "staged = 1\n"})
    repo.git("add", "b.py")
    repo.write({"b.py": "on_disk = 2\n"})
    session = track(repo.path)
    repo.git("stash")
    assert lost_paths(session.turn()) == []
    session.prompt()
    repo.git("stash", "drop")
    assert lost_paths(session.turn()) == ["b.py", "b.py"]


def test_dropping_a_stash_whose_work_was_committed_is_no_loss(repo, track):
    repo.write({"a.py": MINE})
    repo.git("stash")
    repo.commit({"a.py": changed(20, text=MINE)})
    session = track(repo.path)
    repo.git("stash", "drop")
    assert lost_paths(session.turn()) == []


def test_a_reset_of_commits_while_the_daemon_was_dead_is_told(repo, home):
    repo.commit({"a.py": MINE})
    Session(repo.path, home.path, "same").prompt()
    repo.git("reset", "--hard", "HEAD~")
    resumed = Session(repo.path, home.path, "same")
    resumed.prompt()
    assert lost_paths(resumed.turn()) == ["main"]
