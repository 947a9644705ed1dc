import hashlib
import json
import re

from shadowd.project.restoring import find_saved, restore
from tests.guard.scene import Scene

REMOTE = """
git init -q --bare ../origin.git; git remote add origin ../origin.git
git switch -qc topic; git commit -q --allow-empty -m First {author}; git push -qu origin topic
git remote set-url origin https://example.invalid/shop.git
"""


def test_a_repeated_call_runs_and_its_copy_can_be_restored(tmp_path):
    scene = Scene(tmp_path, "echo mine >> README")
    assert scene.ask("git reset --hard").decision == "deny"
    repeated = scene.ask("git reset --hard")
    assert repeated.decision == "allow"
    scene.set_up("git reset -q --hard")
    name = re.search(r"restore (?:--home \S+ )?(\S+)", repeated.notice)[1]
    restore(scene.home.state_dir, find_saved(scene.home.state_dir, name), None, None)
    assert scene.repository.read("README") == "A shop.\nmine\n"


def test_a_host_that_cannot_ask_allows_the_call_once_under_the_next_prompt(tmp_path):
    scene = Scene(tmp_path)

    def decisions():
        return [scene.ask("dropdb shop", can_ask=False).decision for _ in range(2)]

    assert decisions() == ["deny", "deny"]
    scene.epoch += 1
    assert decisions() == ["allow", "deny"]


def test_the_agent_may_discard_its_own_file_until_the_person_edits_it(tmp_path):
    scene = Scene(tmp_path, "echo agent > README")
    version = hashlib.sha1(b"blob 6\0agent\n").hexdigest()
    scene.agents_files = {str(scene.path / "README"): version}
    assert scene.ask("git checkout README").decision == "allow"
    scene.set_up("echo person >> README")
    assert scene.ask("git checkout README").decision == "deny"


def test_the_agent_may_destroy_its_own_commits_folders_and_databases(tmp_path):
    scene = Scene(tmp_path, "echo 1 > a.py; git add -A; git commit -qm Mine")
    scene.agent_runs("echo 1 > b.py; git add -A; git commit -qm Agent")
    scene.agent_runs("mkdir ../trial; echo 1 > ../trial/out.txt")
    scene.ask("createdb trial")
    assert scene.ask("git reset --hard HEAD~1; rm -r ../trial; dropdb trial").reason == ""
    assert "`Mine`" in scene.ask("git reset --hard HEAD~2").reason


def test_a_write_tool_is_stopped_only_from_overwriting_work_blindly(tmp_path):
    scene = Scene(tmp_path, "seq 20 > notes.md")
    notes = {"file_path": str(scene.path / "notes.md")}
    longer = scene.repository.read("notes.md") + "21\n"
    assert scene.tool("Write", {**notes, "content": longer}).decision == "allow"
    assert scene.tool("Write", {**notes, "content": "New\n"}).decision == "deny"
    scene.tool("Read", notes)
    assert scene.tool("Write", {**notes, "content": "Newer\n"}).decision == "allow"


def test_a_staged_change_survives_a_restore_from_the_index(tmp_path):
    scene = Scene(tmp_path, "echo mine >> README; git add README")
    assert scene.ask("git restore README").decision == "allow"
    assert scene.ask("git checkout HEAD README").decision == "deny"


def test_a_squashed_branch_may_be_deleted(tmp_path):
    setup = "git switch -qc a; echo 1 > a; git add a; git commit -qm a; git switch -q main"
    scene = Scene(tmp_path, f"{setup}; git merge -q --squash a; git commit -qm Squashed")
    assert scene.ask("git branch -D a").decision == "allow"


def test_a_force_push_to_a_distant_remote_needs_a_lease(tmp_path):
    scene = Scene(tmp_path, REMOTE.format(author="") + "git commit -q --amend --allow-empty -m New")
    assert "--force-with-lease" in scene.ask("git push -f").reason
    assert scene.ask("git push --force-with-lease").decision == "allow"


def test_a_lease_does_not_excuse_dropping_a_colleagues_commit(tmp_path):
    scene = Scene(tmp_path, REMOTE.format(author="--author 'C <c@example.com>'"))
    scene.set_up("git reset -q --hard main")
    answer = scene.ask("git push --force-with-lease")
    assert (answer.decision, "c@example.com" in answer.reason) == ("ask", True)


def test_a_reason_holds_no_secret(tmp_path):
    answer = Scene(tmp_path).ask("redis-cli -u redis://app:hunter2hunter2@db.invalid flushall")
    assert (answer.decision, "hunter2" in answer.reason + answer.notice) == ("ask", False)


def test_the_command_explains_and_runs_nothing(home, project):
    (project / "notes.md").write_text("Mine.\n")
    answer = json.loads(home.cli("guard", "--json", "rm notes.md", cwd=project).stdout)
    assert (answer["decision"], answer["shadow_id"]) == ("deny", "guard")
    assert "`notes.md`" in answer["reason"]
    assert (project / "notes.md").exists()
