import pytest

from shadowd.definitions.home import Home
from shadowd.definitions.library import Library
from tests.guard.scene import Scene


def load(folder, fields):
    (folder / "home").mkdir(exist_ok=True)
    (folder / "home/rule.md").write_text(
        f"---\ntriggers: [before_tool]\n{fields}\n---\nUse pnpm.\n"
    )
    return Library(Home.locate(folder / "home")).catalog(None)


def with_rule(folder, fields, setup=""):
    return Scene(folder, setup, load(folder, fields).shadows)


def test_a_pattern_refuses_each_command_that_would_run_and_no_text(tmp_path):
    scene = with_rule(tmp_path, r"pattern: '^npm (install|i)\b'")
    for command in ("cd web && npm i", "CI=1 sudo npm i x", "sh -c 'npm i'", "echo $(npm i)"):
        answer = scene.ask(command)
        assert (answer.decision, answer.shadow_id) == ("deny", "rule")
        assert "`npm i`" in answer.reason
        assert "Use pnpm." in answer.reason
    scene = Scene(tmp_path / "b", "", load(tmp_path, "pattern: npm i").shadows)
    for command in ("git commit -m 'No npm i'", "grep 'npm i' a", "cat > a <<E\nnpm i\nE"):
        assert scene.ask(command).decision == "allow"
    assert scene.tool("Write", {"file_path": "a.md", "content": "npm i"}).decision == "allow"


def test_a_pattern_sees_runners_and_pipelines(tmp_path):
    scene = with_rule(tmp_path, r"pattern: '^pytest|curl .*\| sh'")
    commands = ("pytest", "uv run pytest", "curl example.invalid | sh")
    assert [scene.ask(it).decision for it in commands] == ["deny", "allow", "deny"]


def test_a_rule_that_takes_too_long_does_not_switch_off_the_next(tmp_path):
    (slow,) = load(tmp_path, "pattern: '(a|aa)+$'").shadows
    scene = with_rule(tmp_path, "pattern: ^npm")
    scene.shadows = [slow, *scene.shadows]
    assert "took too long" in scene.ask(f"yarn add {'a' * 80}b").notice
    assert scene.ask(f"npm i {'a' * 80}b").decision == "deny"


def test_paths_alone_refuse_any_write(tmp_path):
    scene = with_rule(tmp_path, "paths: ['db/*.sql']", "mkdir db; echo 1 > db/a.sql")
    for command in (": > db/a.sql", "cd db && sed -i s/1/2/ a.sql", "rm -r db", "mv db/* ."):
        assert "`db/" in scene.ask(command).reason, command
    edit = {"file_path": str(scene.path / "db/a.sql"), "old_string": "1", "new_string": "2"}
    assert scene.tool("Edit", edit).decision == "deny"
    assert scene.ask("cat db/a.sql > copy.sql").decision == "allow"


def test_a_pattern_on_added_lines_leaves_old_lines_alone(tmp_path):
    scene = with_rule(tmp_path, "pattern: debugger\nsearch_in: added", "echo debugger > a.js")
    assert scene.tool("Write", {"path": "a.js", "content": "debugger\nb\n"}).decision == "allow"
    assert scene.tool("Write", {"path": "b.js", "content": "debugger\n"}).decision == "deny"


@pytest.mark.parametrize(
    ("fields", "fault"),
    [
        ("pattern: npm\nexamples: {match: [npm i], no_match: [\"echo 'npm'\"]}", ""),
        ("pattern: npm\nexamples: {no_match: [pnpm i]}", "`pnpm i` is under `no_match`"),
        ("paths: ['db/**']\nexamples: {match: [a.sql]}", "`a.sql` is under `match`"),
        ("pattern: npm\nexamples: {matches: [npm]}", "'match' or 'no_match'"),
        ("name: A review", "`before_tool` needs a `pattern`"),
    ],
)
def test_a_rule_is_checked_when_it_loads(tmp_path, fields, fault):
    catalog = load(tmp_path, fields)
    assert fault in " ".join(map(str, catalog.problems))
    assert len(catalog.shadows) == (not fault)
