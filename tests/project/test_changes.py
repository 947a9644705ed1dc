"""Whose change is it?"""

import time

import pytest

from tests.support.repository import Repository
from tests.support.tracking import CODE, changed, moment


def edit_of(number, to="changed"):
    return [f"-line_{number} = {number}", f"+line_{number} = '{to}'"]


@pytest.fixture
def clone(repo, tmp_path):
    return repo.clone(tmp_path / "clone")


def test_edits_new_files_and_deletions_are_the_agents(repo, track):
    session = track(repo.path)
    repo.write({"a.py": changed(3), "b.py": None, "new/c.py": "c = 3\n"})
    session.turn()
    assert session.changes() == {"a.py": edit_of(3), "b.py": ["-b = 1"], "new/c.py": ["+c = 3"]}
    assert session.turn().steps == ()


def test_what_the_person_did_before_and_between_prompts_is_left_out(repo, track):
    repo.write({"a.py": changed(1)})
    session = track(repo.path)
    repo.write({"a.py": changed(1, 10)})
    session.answer()
    repo.write({"a.py": changed(1, 10, 20)})
    assert session.prompt().by_others == ("a.py",)
    repo.write({"a.py": changed(1, 10, 20, 30)})
    session.turn()
    assert sorted(session.changes()["a.py"]) == sorted(edit_of(10) + edit_of(30))


def test_the_agents_commits_count_also_when_amended(repo, track):
    session = track(repo.path)
    repo.commit({"a.py": changed(3)})
    session.turn()
    repo.write({"b.py": "b = 2\n"})
    repo.git("commit", "-qa", "--amend", "-m", "Other words")
    session.turn()
    assert session.changes() == {"a.py": edit_of(3), "b.py": ["-b = 1", "+b = 2"]}


@pytest.mark.parametrize("undo", [(), ("reset", "--soft", "HEAD~")])
def test_remaking_the_persons_commit_does_not_make_it_the_agents(repo, track, undo):
    repo.commit({"a.py": changed(1), "b.py": "b = 2\n"})
    session = track(repo.path)
    if undo:
        repo.git(*undo)
    repo.write({"a.py": changed(1, 20)})
    repo.git("commit", "-qam", "Again", *(() if undo else ("--amend",)))
    session.turn()
    assert session.changes() == {"a.py": edit_of(20)}


@pytest.mark.parametrize("looks_between", [False, True])
@pytest.mark.parametrize("how", ["--rebase", "--no-rebase"])
def test_a_pull_leaves_only_the_agents_part(repo, clone, track, how, looks_between):
    clone.commit({"mine.py": "person = 1\n"}, "The person's")
    session = track(clone.path)
    repo.commit({"a.py": changed(1), "b.py": None, "up.py": "up = 1\n"})
    clone.commit({"a.py": changed(20)})
    if looks_between:
        session.turn()
    clone.git("pull", "-q", how)
    assert session.turn().losses == ()
    assert session.changes() == {"a.py": edit_of(20)}


def test_lines_that_the_agent_reorders_count_beside_a_pull(repo, clone, track):
    session = track(clone.path)
    repo.commit({"a.py": changed(1)})
    clone.git("pull", "-q")
    first, second = "line_20 = 20\n", "line_21 = 21\n"
    clone.commit({"a.py": changed(1).replace(first + second, second + first)})
    session.turn()
    assert session.changes() == {"a.py": ["-line_20 = 20", "+line_20 = 20"]}


def test_a_pull_with_autostash_keeps_the_persons_and_upstreams_lines_out(repo, clone, track):
    clone.write({"a.py": changed(10)})
    session = track(clone.path)
    repo.commit({"a.py": changed(1)})
    clone.git("pull", "-q", "--rebase", "--autostash")
    seen = session.turn()
    assert (seen.steps, seen.losses) == ((), ())


def test_the_agents_commit_counts_beneath_other_peoples(repo, clone, track):
    session = track(clone.path)
    clone.commit({"a.py": changed(20)})
    repo.git("pull", "-q", str(clone.path), "main")
    repo.commit({"a.py": changed(1, 20), "up.py": "up = 1\n"})
    clone.git("pull", "-q")
    session.turn()
    assert session.changes() == {"a.py": edit_of(20)}


@pytest.mark.parametrize(
    "command", [("switch", "other"), ("merge", "other"), ("cherry-pick", "other")]
)
def test_another_branchs_commits_are_not_the_agents(repo, track, command):
    repo.git("switch", "-qc", "other")
    repo.commit({"a.py": changed(1), "other.py": "x = 1\n"}, "Elsewhere")
    repo.git("switch", "-q", "main")
    repo.commit({"b.py": "b = 2\n"})
    session = track(repo.path)
    repo.git(*command)
    repo.write({"a.py": changed(1, 20)})
    session.turn()
    assert session.changes() == {"a.py": edit_of(20)}


@pytest.mark.parametrize("command", ["merge", "rebase"])
def test_of_a_conflict_only_the_resolution_is_the_agents(repo, track, command):
    repo.git("switch", "-qc", "other")
    repo.commit({"a.py": changed(1, 15, to="theirs"), "other.py": "x = 1\n"})
    repo.git("switch", "-q", "main")
    repo.commit({"a.py": changed(15, to="ours"), "b.py": "b = 2\n"})
    session = track(repo.path)
    repo.git(command, "other", check=False)
    assert "<<<<<<<" in repo.read("a.py")
    assert session.turn().steps == ()
    repo.write({"a.py": changed(15, to="both", text=changed(1, to="theirs"))})
    repo.git("add", "-A")
    repo.git(command, "--continue")
    assert session.turn().losses == ()
    (diff,) = session.diffs()
    assert [line.text for line in diff.added] == ["line_15 = 'both'"]


def test_without_a_reflog_the_agents_commit_still_counts(project, track):
    repo = Repository.create(project)
    repo.git("config", "core.logAllRefUpdates", "false")
    repo.commit({"a.py": CODE})
    session = track(project)
    repo.commit({"a.py": changed(3)})
    session.turn()
    assert session.changes() == {"a.py": edit_of(3)}


def test_a_stash_a_pull_and_a_pop_come_to_nothing(repo, clone, track):
    clone.write({"a.py": changed(10), "notes.txt": "mine\n"})
    session = track(clone.path)
    repo.commit({"a.py": changed(1)})
    for command in (("stash", "-u"), ("pull", "-q"), ("stash", "pop")):
        clone.git(*command)
        assert session.turn().losses == ()
    assert session.changes() == {}


def test_a_file_that_becomes_ignored_or_too_large_is_not_deleted(repo, track):
    repo.write({"build.log": "built\n", "data.csv": "1,2\n"})
    session = track(repo.path)
    repo.write({".gitignore": "*.log\nb.py\n", "data.csv": "1,2\n" * 2_000_000})
    repo.git("rm", "-q", "--cached", "b.py")
    seen = session.turn()
    assert [(it.path, it.known) for it in seen.steps] == [(".gitignore", True), ("data.csv", False)]
    assert seen.losses == ()


def test_a_file_that_is_no_longer_ignored_is_not_new(repo, track):
    repo.commit({".gitignore": "*.log\n", "build.log": "built\n"})
    session = track(repo.path)
    repo.write({".gitignore": ""})
    assert [step.path for step in session.turn().steps] == [".gitignore"]


def test_another_sessions_edits_are_not_blamed_on_this_one(repo, track):
    one, other = track(repo.path), track(repo.path)
    repo.write({"a.py": changed(1), "b.py": "b = 2\n", "both.py": "x = 1\n"})
    other.edit_call("b.py", "both.py")
    assert [step.path for step in one.turn("both.py").steps] == ["a.py", "both.py"]
    repo.write({"b.py": "b = 3\n"})
    assert [step.path for step in one.turn().steps] == ["b.py"]


@pytest.mark.parametrize("is_first", [True, False])
def test_what_is_written_after_a_prompt_is_not_taken_for_the_persons(repo, track, is_first):
    session = track(repo.path, prompt=not is_first)
    repo.write({"b.py": "b = 2\n"})
    at = moment()
    repo.write({"a.py": changed(1)})
    assert session.prompt(at).steps == ()
    assert [(it.path, it.known) for it in session.turn().steps] == [("a.py", False)]
    repo.git("reset", "--hard")
    assert [loss.path for loss in session.turn().losses if not loss.is_agents] == ["b.py"]


def test_what_is_written_after_an_answer_is_not_the_agents(repo, track):
    session = track(repo.path)
    repo.write({"a.py": changed(1)})
    at = moment()
    repo.write({"b.py": "b = 2\n"})
    assert [step.path for step in session.answer(at=at).steps] == ["a.py"]


def test_edit_calls_stay_the_witness_only_where_a_snapshot_is_none(repo, track):
    repo.commit({".gitignore": "ignored/\n"})
    Repository.create(repo.path / "nested")
    repo.write({"early.py": "x = 1\n"})
    session = track(repo.path)
    files = ("a.py", ".env", "nested/n.py", "ignored/i.py", "ignored/.env", "../outside.py")
    repo.write(dict.fromkeys(files, "y = 2\n"))
    seen = session.turn(*files, "b.py", "early.py")
    assert seen.unseen == (".env", "early.py")
    assert [step.path for step in seen.steps if step.known] == ["a.py", "nested/n.py"]


def test_paths_start_at_the_projects_root(repo, track):
    repo.commit({"app/m.py": "m = 1\n"})
    session = track(repo.path / "app")
    repo.write({"app/m.py": "m = 2\n", "b.py": "b = 2\n"})
    session.turn("m.py")
    assert list(session.changes()) == ["../b.py", "m.py"]


def test_a_project_below_the_top_gets_the_attributes_of_its_own_files(repo, track):
    repo.commit({"app/g.py": "", ".gitattributes": "/g.py linguist-generated\n"})
    session = track(repo.path / "app")
    repo.write({"app/g.py": "a = 1\n", "g.py": "a = 2\n"})
    session.turn("g.py", "../g.py")
    assert session.changes() == {"../g.py": ["+a = 2"], "g.py": ["+a = 1"]}
    assert [diff.path for diff in session.diffs() if diff.was_generated] == ["../g.py"]


def test_one_repositorys_attributes_hide_no_file_of_another(tmp_path, track):
    Repository.create(tmp_path / "all" / "api", {".gitattributes": "*.py linguist-generated\n"})
    web = Repository.create(tmp_path / "all" / "web", {"w.py": ""})
    session = track(tmp_path / "all")
    web.write({"w.py": "w = 1\n"})
    session.turn("web/w.py")
    assert [(diff.path, diff.was_generated) for diff in session.diffs()] == [("web/w.py", False)]


def test_an_edit_that_the_snapshot_before_the_prompts_took_in_is_the_agents(repo, track):
    session = track(repo.path, prompt=False)
    at = moment()
    repo.write({"a.py": changed(1)})
    session.answer(at=at)
    assert session.prompt(at).steps == ()
    assert [(it.path, it.known) for it in session.turn().steps] == [("a.py", False)]


@pytest.mark.parametrize("step", ["prompt", "before_call"])
def test_the_clock_may_be_set_back_after_the_persons_edit(repo, track, monkeypatch, step):
    session, now = track(repo.path), time.time
    repo.write({"b.py": "b = 2\n"})
    monkeypatch.setattr(time, "time", lambda: now() - 3600)
    getattr(session, step)()
    repo.git("checkout", "b.py")
    repo.write({"a.py": changed(1)})
    assert [(loss.path, loss.is_agents) for loss in session.turn().losses] == [("b.py", False)]
    assert session.changes()["a.py"] == edit_of(1)
