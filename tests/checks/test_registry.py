PLUGIN = """
from shadowd.checks import CheckSpec, Finding, Need, Trigger

def run(view):
    for file in view.changes:
        if any("TODO" in line.text for line in file.added):
            yield Finding(f"{file.path} has a new TODO.", key=file.path, once=True)

SPEC = CheckSpec("no-todo", triggers=[Trigger.MUTATION], needs=[Need.CHANGES], run=run)
"""


def test_another_package_adds_a_check_with_one_file_and_one_line(tmp_path, home, spawn):
    info = tmp_path / "site" / "no_todo-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: no-todo\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[shadowd.checks]\nno-todo = no_todo:SPEC\n")
    (info.parent / "no_todo.py").write_text(PLUGIN)
    home.shadow("todos", "", check="no-todo")
    host = spawn(env={"PYTHONPATH": str(info.parent)})
    host.prompt("Add tax.")
    host.tool_turn("write", {"path": "tax.py", "content": "# TODO\n"}, "ok")
    assert "tax.py has a new TODO." in host.report()["text"]


def test_a_check_that_exits_while_it_is_imported_leaves_the_daemon_alive(home, spawn, tmp_path):
    info = tmp_path / "site" / "leaves-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: leaves\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[shadowd.checks]\nleaves = leaves:SPEC\n")
    (info.parent / "leaves.py").write_text("import sys\nsys.exit(3)\n")
    home.shadow("leaves", "", check="leaves")
    host = spawn(env={"PYTHONPATH": str(info.parent)})
    host.prompt("Add tax.")
    assert "raised SystemExit" in host.event("diagnostic", level="error")["message"]
