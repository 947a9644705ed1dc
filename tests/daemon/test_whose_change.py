"""Whose change it is, and following the agent, with the real daemon and real git."""

import re
import subprocess
import time

import pytest

from tests.support.model_server import ModelServer, stall
from tests.support.repository import Repository
from tests.support.tracking import CODE, changed
from tests.support.working import FILES, Working

TOKEN = "ghp_" + "aB3dE5fG7hJ9kL1mN3pQ5rS7tU9vW1xY3zA5"
THEIRS = f"# Notes\nA private thought of the person's.\ntoken = '{TOKEN}'\n"
BROKEN = "def total(prices):\n    return 1 / 0\n"
BREAK = "printf 'def total(prices):\\n    return 1 / 0\\n' >cart.py"
COMMIT = "git -c user.name=Agent -c user.email=agent@example.com commit -qam Change"
TESTS = "sh -c '! grep -Hn \"1 / 0\" cart.py'"


@pytest.fixture
def model(home):
    with ModelServer("NO_FINDINGS") as server:
        home.configure(providers={"mock": server.provider()}, default_shadow_model="mock/m")
        fields = {"triggers": ["completion"], "when_changed": ["*"], "sees": ["changes"]}
        home.shadow("critic", **fields)
        yield server


@pytest.fixture
def checks(home):
    assert home.cli("add", "lost-work", "secret-leak").returncode == 0


def sent(model):
    return "".join(request.text for request in model.requests)


def line(work):
    return work.host.call("status")["status_line"]["text"]


def save(repository, files):
    """The person saves files, at a time that files' coarse clocks tell from the calls'."""
    time.sleep(0.03)
    repository.write(files)
    time.sleep(0.03)


def restore(report, folder):
    command = re.search(r"`([^`]* restore [^`]*)`", report)[1]
    subprocess.run(command, shell=True, cwd=folder, check=True, capture_output=True)


@pytest.mark.usefixtures("checks")
def test_a_file_saved_between_two_calls_is_unsent_unblamed_and_protected(agent, repository, model):
    work = agent().prompt().announced("bash", {"command": BREAK}, BREAK)
    save(repository, {"notes.md": THEIRS})
    work.announced("bash", {"command": "make"}, "echo 'built = 1' >made.py").answer()
    assert all(text in sent(model) for text in ("1 / 0", "built = 1"))
    assert ("notes.md" in sent(model), work.told) == (False, [])

    work.prompt()
    save(repository, {"notes.md": f"{THEIRS}A second thought.\n"})
    (report,) = work.announced("bash", {"command": "./tidy"}, "git checkout notes.md").answer().told
    restore(report, repository.path)
    assert repository.read("notes.md") == f"{THEIRS}A second thought.\n"


@pytest.mark.usefixtures("checks")
@pytest.mark.parametrize("call", ["read", "look", "edit"])
def test_without_before_tool_a_call_changes_only_what_it_can(agent, repository, model, call):
    work = agent().prompt().write("cart.py", BROKEN)
    save(repository, {"notes.md": THEIRS})
    if call == "read":
        work.host.tool_turn("read", {"path": "cart.py"})
    elif call == "look":
        work.shell("git status")
    else:
        work.write("other.py", "x = 1\n")
    assert work.answer().told == []
    assert "1 / 0" in sent(model)
    assert "notes.md" not in sent(model)


@pytest.mark.usefixtures("checks")
def test_another_sessions_sub_agent_is_not_blamed_on_this_one(agent):
    ours, theirs = agent().prompt(), agent().prompt()
    theirs.delegate({"conf.py": f"KEY = '{TOKEN}'\n"})
    assert (len(theirs.told), ours.shell("touch mine.py").answer().told) == (1, [])


def test_a_refused_call_does_not_claim_what_the_person_saved(home, agent, repository, model):
    home.shadow("rule", "Do not deploy.", triggers=["before_tool"], pattern="deploy")
    work = agent().prompt().announced("bash", {"command": BREAK}, BREAK)
    save(repository, {"notes.md": THEIRS})
    call = {"id": "refused", "name": "bash", "arguments": {"command": "./deploy"}}
    work.host.call("message", role="assistant", content="", tool_calls=[call])
    assert work.host.call("before_tool", **call)["decision"] == "deny"
    work.host.call("message", role="tool", tool_call_id="refused", content="No.", is_error=True)
    work.host.call("turn_end")
    work.answer()
    assert "1 / 0" in sent(model)
    assert "notes.md" not in sent(model)


def test_the_persons_lines_and_commits_are_left_out_of_the_agents_file(agent, repository, model):
    repository.commit({"a.py": CODE})
    work = agent().prompt().announced("bash", {"command": "./one"}, {"a.py": changed(1)})
    theirs = changed(15, text=changed(1), to="theirs")
    save(repository, {"a.py": theirs})
    repository.commit({"notes.md": THEIRS})
    work.announced("bash", {"command": "./two"}, {"a.py": changed(30, text=theirs)}).answer()
    assert all(f"+line_{number} = 'changed'" in sent(model) for number in (1, 30))
    assert not any(text in sent(model) for text in ("'theirs'", "notes.md"))


def test_a_session_is_not_told_to_fix_the_test_that_another_broke(home, agent):
    home.shadow("tests", command=TESTS)
    ours = agent().prompt().write("a.py", "a = 1\n").answer()
    theirs = agent().prompt().write("cart.py", BROKEN)
    assert ours.prompt().write("a.py", "a = 2\n").answer().told == []
    assert len(theirs.answer().told) == 1


def test_a_background_jobs_changes_are_the_agents(agent, repository, model):
    work = agent().prompt()
    work.announced("Bash", {"command": "./generate", "run_in_background": True}, "true")
    save(repository, {"cart.py": BROKEN})
    work.announced("write", {"path": "a.py", "content": "a\n"}, {"a.py": "a\n"}).answer()
    assert "1 / 0" in sent(model)


@pytest.mark.usefixtures("checks")
@pytest.mark.parametrize("author", ["person", "session"])
def test_what_others_save_during_a_prompt_is_protected(agent, repository, author):
    work, text = agent().prompt(), "# Notes\nAn hour of careful writing.\n"
    if author == "person":
        save(repository, {"notes.md": text})
        work.host.tool_turn("read")
        work.settle()
    else:
        agent().prompt().write("notes.md", text).answer()
    (report,) = work.shell("git checkout .").answer().told
    restore(report, repository.path)
    assert repository.read("notes.md") == text


@pytest.mark.usefixtures("checks")
def test_a_loss_is_told_after_the_daemon_was_killed_within_the_prompt(agent, repository):
    repository.write({"notes.md": "# Notes\nAn hour of careful writing.\n"})
    agent().prompt("Fix it.").host.process.kill()
    repository.git("reset", "--hard")
    work = agent()
    work.host.call("history", reason="resume", messages=[{"role": "user", "content": "Fix it."}])
    (report,) = work.settle().shell("touch a.py").answer().told
    restore(report, repository.path)
    assert "careful" in repository.read("notes.md")


@pytest.mark.parametrize("host_says", ["nothing", "cwd", "before_tool"])
def test_the_tests_run_in_the_work_tree_that_the_agent_entered(
    home, agent, repository, model, host_says
):
    home.shadow("tests", command=TESTS)
    work = agent().prompt().write("a.py", "a = 1\n").answer()
    assert "passed" in line(work)
    tree = repository.path / ".claude/worktrees/fix"
    enter = f"git worktree add -q -b fix {tree}"
    edit = {"file_path": str(tree / "cart.py"), "content": BROKEN}
    work.prompt()
    if host_says == "before_tool":
        work.announced("EnterWorktree", {"name": "fix"}, enter)
        work.announced("Bash", {"command": "./rewrite"}, BREAK, cwd=tree)
    else:
        subprocess.run(enter, shell=True, cwd=repository.path, check=True)
        if host_says == "cwd":
            work.host.call("session_update", cwd=str(tree))
        work.host.tool_turn("EnterWorktree", {"name": "fix"}, "Entered.")
        work.settle()
        (tree / "cart.py").write_text(BROKEN)
        work.host.tool_turn("Write", edit, "ok")
    (report,) = work.answer().told
    assert "1 / 0" in report
    assert "failed" in line(work)
    assert "+    return 1 / 0" in model.requests[-1].text


@pytest.mark.parametrize(
    "commands",
    [
        ["git switch -qc fix", f"{BREAK} && {COMMIT}", "git switch -q main"],
        [f"git switch -qc fix && {BREAK} && {COMMIT} && git switch -q main"],
        [
            "git worktree add -q ../fix",
            f"cd ../fix && {BREAK} && {COMMIT}",
            "git merge -q fix && git worktree remove ../fix",
        ],
        [
            f"git worktree add -q ../fix && (cd ../fix && {BREAK} && {COMMIT}) && "
            "git merge -q fix && git worktree remove ../fix"
        ],
    ],
)
def test_commits_on_a_branch_or_in_a_work_tree_are_reviewed(agent, model, commands):
    work = agent().prompt()
    for command in commands:
        work.shell(command)
    assert line(work.answer()).startswith("reviewed cart.py")
    assert sent(model).count("+    return 1 / 0") == 1


def test_work_is_reviewed_although_the_host_moves_to_a_work_tree_and_back(agent, repository, model):
    work = agent().prompt().write("a.py", "first = 1\n").shell("git worktree add -q ../fix")
    tree = Repository(repository.path.parent / "fix")
    work.host.call("session_update", cwd=str(tree.path))
    Working(work.host, tree).shell(f"{BREAK} && {COMMIT}")
    work.host.call("session_update", cwd=str(repository.path))
    work.shell("git merge -q fix").answer()
    assert all(text in sent(model) for text in ("+first = 1", "+    return 1 / 0"))


@pytest.mark.usefixtures("checks")
def test_the_repositories_below_the_sessions_folder_are_followed(home, project, spawn, model):
    home.shadow("tests", command=TESTS)
    api, web = (Repository.create(project / name, FILES) for name in ("api", "web"))
    web.write({"notes.md": "# Notes\nAn hour of careful writing.\n"})
    work = Working(spawn(), Repository(project)).prompt()
    work.shell(f"cd api && {BREAK}").shell("git -C web reset --hard").answer()
    assert "api/cart.py" in sent(model)
    assert any("1 / 0" in report and f" in {api.path}." in report for report in work.told)
    restore(next(report for report in work.told if " restore " in report), project)
    assert ("careful" in web.read("notes.md"), api.read("cart.py")) == (True, BROKEN)
    assert "git init" not in home.cli("status", cwd=project).stdout
    assert home.cli("findings", cwd=project).stdout.startswith("api/cart.py:2  [")


def test_an_old_failure_in_one_repository_leaves_the_next_tested(home, project, spawn):
    home.shadow("tests", command=TESTS)
    Repository.create(project / "api", {"cart.py": BROKEN, "tax.py": "RATE = 1\n"})
    Repository.create(project / "web", FILES)
    work = Working(spawn(), Repository(project))
    work.prompt().delegate({"api/tax.py": "# A comment.\nRATE = 1\n"}).answer()
    work.prompt().delegate({"api/tax.py": "RATE = 1\n# Moved.\n", "web/cart.py": BROKEN}).answer()
    assert any(f" in {project / 'web'}." in report for report in work.told)


def test_new_failures_in_two_repositories_are_both_told(home, project, spawn):
    home.shadow("tests", command=TESTS)
    for name in ("api", "web"):
        Repository.create(project / name, FILES)
    work = Working(spawn(), Repository(project))
    work.prompt().delegate({"api/cart.py": BROKEN, "web/cart.py": BROKEN}).answer()
    told = "".join(work.told)
    assert all(f" in {project / name}." in told for name in ("api", "web")), told


def test_a_repository_that_appears_in_the_folder_is_followed(project, spawn, model):
    work = Working(spawn(), Repository(project)).prompt().answer()
    Repository.create(project / "api", FILES)
    work.prompt().delegate({"api/cart.py": BROKEN}).answer()
    assert "1 / 0" in sent(model)


def test_a_repository_that_has_switched_shadowd_off_is_not_followed(home, project, spawn, model):
    Repository.create(project / "api", FILES)
    Repository.create(project / "private", FILES)
    assert home.cli("disable", "--here", cwd=project / "private").returncode == 0
    work = Working(spawn(), Repository(project)).prompt()
    work.delegate({"api/cart.py": BROKEN, "private/cart.py": "unsent = 1\n"}).answer()
    assert "1 / 0" in sent(model)
    assert "unsent" not in sent(model)


def test_what_a_failed_snapshot_missed_is_named_and_then_reviewed(agent, repository, model):
    work = agent().prompt()
    index = (repository.path / ".git/index").read_bytes()
    work.delegate({"cart.py": BROKEN, ".git/index": "damaged"}).answer()
    assert line(work).startswith("not reviewed: a snapshot failed")
    repository.write({".git/index": index})
    assert line(work.prompt().answer()).startswith("reviewed cart.py")
    assert "1 / 0" in sent(model)


@pytest.mark.usefixtures("checks")
def test_an_edit_made_while_paused_is_named_and_then_reviewed(agent, model):
    work = agent()
    work.host.call("pause")
    work.prompt().delegate({"cart.py": f"{BROKEN}KEY = '{TOKEN}'\n"}).answer()
    work.host.call("resume")
    assert line(work) == "not reviewed: it waits for the next answer"
    (report,) = work.prompt().answer().told
    assert "GitHub token" in report
    assert "1 / 0" in sent(model)


def test_a_review_that_a_cleared_session_dropped_is_made_in_the_next(agent, model):
    model.script = stall()
    work = agent().prompt().delegate({"cart.py": BROKEN})
    work.host.answer()
    work.host.event("run_started")
    work.host.call("session_end")
    model.script = "NO_FINDINGS"
    assert line(work.prompt("Something else.").answer()).startswith("reviewed cart.py")
    assert all(text in model.requests[-1].text for text in ("1 / 0", "Something else."))
    work.host.call("session_end")
    assert line(work.prompt().answer()) == "not reviewed: nothing changed"
