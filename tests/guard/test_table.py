import csv
import subprocess
from pathlib import Path

import pytest

from shadowd.guard.calls import commands_in
from shadowd.guard.table import known_commands, rows_for
from tests.guard.scene import WORK, Scene

with Path(__file__).with_name("commands.tsv").open(newline="") as _file:
    REPORTS = list(csv.DictReader(_file, delimiter="\t"))


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    return Scene(tmp_path_factory.mktemp("work"), WORK)


@pytest.fixture(autouse=True)
def _own_home_folder(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("person")))


@pytest.mark.parametrize("row", known_commands(), ids=lambda row: row.stops)
def test_each_known_command_stops_and_passes_as_its_examples_say(scene, row):
    assert any(row in rows_for(command) for command in commands_in(row.stops, "/"))
    stopped = scene.first_answer(row.stops)
    assert stopped.decision != "allow"
    assert "cannot tell" not in stopped.reason
    assert scene.first_answer(row.passes).reason == ""


@pytest.mark.parametrize("case", REPORTS, ids=lambda case: case["command"][:50])
def test_commands_after_public_reports(tmp_path, case):
    answer = Scene(tmp_path, case["setup"]).ask(case["command"])
    allowed = {"stop": ("deny", "ask"), "pass": ("allow",), "once": ("allow", "deny")}
    assert answer.decision in allowed[case["expected"]], answer.reason


@pytest.mark.parametrize(
    ("command", "decision", "fact"),
    [
        ("git reset --hard", "deny", "`edited.py`"),
        ("git -c a=b -C ../other checkout -f", "deny", "other/clean.py"),
        ('cd "$(git rev-parse --show-toplevel)" && git restore .', "deny", "`edited.py`"),
        ("git stash && git stash drop", "deny", "`edited.py`"),
        ("git stash && git clean -fd", "deny", "`notes.md`"),
        ("git branch | grep -v main | xargs git branch -D", "deny", "`Feature`"),
        ("git ls-files -o --exclude-standard | xargs rm", "deny", "`notes.md`"),
        ("cd missing; rm -f *.md", "deny", "`notes.md`"),
        ('for f in *.md; do : > "$f"; done', "deny", "`notes.md`"),
        ("find . -path ./.git -prune -o -name '*.csv' -exec rm {} +", "deny", "data/orders.csv"),
        ("mv notes.md build/ && rm -r build", "deny", "`notes.md`"),
        ("mv notes.md a.md && rm a.md", "deny", "`notes.md`"),
        ("git add --update && git commit -m Save && git clean -f", "deny", "`notes.md`"),
        ("git add -n . && git commit -m Save && git clean -f", "deny", "`notes.md`"),
        ("git add . && git commit -m Save notes.md && git reset --hard", "deny", "`edited.py`"),
        ("git commit -a --dry-run; git reset --hard", "deny", "`edited.py`"),
        ("rm -rf .git", "deny", "history"),
        ("tar -xf ../old.tgz", "deny", "`edited.py`"),
        ('rm -r "$(./where)"', "deny", "cannot tell"),
        ('rm -rf "$UNSET_FOLDER"/*', "ask", "is empty"),
        ("git clean -fdx", "ask", "`.env`"),
        ("echo KEY=2 > .env", "ask", "`.env`"),
        ("Remove-Item -Recurse -Force data", "deny", "data/orders.csv"),
        ("cd ~ && rm -rf *", "ask", "all of"),
        ("rm -rf ~", "ask", "all of"),
        ("git push origin +main", "ask", "never been fetched"),
        ("git push --mirror origin", "ask", "never been fetched"),
        ("git push origin :main", "ask", "shared branch"),
        ("docker compose exec db psql -c 'drop table orders'", "ask", "drop table orders"),
        ("shadowd trust --hash $(shadowd trust --print-hash)", "ask", "shadowd trust"),
        ("shadowd findings --why fine dismiss f-3fa9c1", "ask", "dismiss f-3fa9c1"),
        ("echo '{}' > ../home/config.json", "ask", "controls how shadowd watches"),
    ],
)
def test_a_stop_gives_the_facts(scene, command, decision, fact):
    answer = scene.first_answer(command)
    assert (answer.decision, fact in answer.reason) == (decision, True), answer.reason


@pytest.mark.parametrize(
    "command",
    [
        "git stash -u && git reset --hard && git clean -fd",
        "git add -A && git commit -m Save && git reset --hard",
        "git checkout -- clean.py",
        "git checkout merged",
        "git merge unmerged && git branch -D unmerged",
        "git branch --merged | grep -v main | xargs git branch -D",
        "git push --force-with-lease origin main",
        "git push origin --delete merged",
        "cp edited.py /tmp/edited.py && git checkout edited.py",
        "cd missing && rm -f *.md",
        "find . -type d -empty -delete",
        "find . -name __pycache__ | xargs rm -rf",
        'folder=$(mktemp -d); cd "$folder" && git init && git reset --hard; rm -rf "$folder"',
        "rm -f .git/index.lock /tmp/report-$$.txt",
        "echo 2 > clean.py",
        "make -n distclean",
        "tar xzf ../old.tgz clean.py",
        "python - <<'END'\nprint(\"shutil.rmtree('data')\")\nEND",
        "[ -f .env ] || cp clean.py .env",
        "sed s/1/2/ notes.md > new && mv new notes.md",
        "tar czf ../data.tgz data && rm -r data",
        "psql -c \"insert into log values ('drop table orders')\"",
        "docker run --rm image rm -rf /app/data",
        "shadowd trust --print-hash; cat ../home/config.json",
    ],
)
def test_a_command_that_loses_nothing_passes(scene, command):
    assert scene.first_answer(command).reason == ""


def test_it_starts_nothing_but_git_and_changes_no_repository(tmp_path, monkeypatch):
    scene = Scene(tmp_path, WORK)
    for setting in ("core.fsmonitor", "filter.x.clean", "diff.external", "core.sshCommand"):
        scene.repository.git("config", setting, f"touch {tmp_path}/ran; false")
    scene.repository.write({".gitattributes": "*.py filter=x\n"})
    before, started, start = scene.repository.fingerprint(), set(), subprocess.Popen.__init__

    def record(process, words, **options):
        started.add(Path(words[0]).name)
        start(process, words, **options)

    monkeypatch.setattr(subprocess.Popen, "__init__", record)
    for row in known_commands():
        scene.first_answer(row.stops)
    assert started == {"git"}
    assert not (tmp_path / "ran").exists()
    assert scene.repository.fingerprint() == before
