import pytest
from hypothesis import given
from hypothesis import strategies as st

from shadowd.domain.calls import Trait
from shadowd.intake.shell_calls import classify

JUDGES = {
    "test": [
        "cd api && CI=1 timeout 60 uv run --extra dev pytest -q 2>&1 | tail -5",
        "python3.12 -W error -m unittest discover",
        ".venv/bin/python -m pytest",
        "coverage run -m pytest",
        "npx -y vitest run",
        "npm run test:unit",
        "npm t",
        "pnpm --filter web test",
        "yarn workspace web jest",
        "bun test",
        "node --test",
        "bash -lc 'cd x && go test ./...'",
        "cargo +nightly nextest run",
        "make -j 4 check",
        "just test",
        "mise run test:ci",
        "tox -e py311",
        "nox",
        "./gradlew :app:testDebugUnitTest",
        "mvn -q test",
        "dotnet test",
        "bundle exec rspec",
        "./tests/runtests.py queries",
        "python manage.py test",
        "scripts/test",
        "bin/test core",
        "sh run_tests.sh",
        "python test_edge.py",
        "docker compose exec web pytest",
        "(cd a; pytest) > out.log",
        'out=$(pytest -q); echo "$out"',
        'echo "ran: $(npm test 2>&1)"',
        r".\gradlew.bat test",
        r"& 'C:\Program Files\nodejs\npm.cmd' test",
        r"'C:\Windows\powershell.exe' -NoLogo -NoProfile -NonInteractive -Command 'dotnet test'",
        "cmd.exe /d /c gradlew.bat test",
        "for p in a b; do pytest $p; done",
    ],
    "build": ["make", "go build ./...", "npm run build:test", "cmake --build .", "gcc a.c"],
    "lint": ["ruff check .", "cargo clippy", "npm run lint", "black --check .", "tox -e lint"],
    "type_check": ["mypy .", "npx tsc --noEmit", "pnpm typecheck"],
    "": [
        "pip install pytest",
        "npm ci",
        "npm install jest",
        "pytest --collect-only",
        "grep -r pytest tests",
        "echo 'pytest; make'",
        "git commit -m 'make test'",
        "test -f a.py",
        "cat tests/test_a.py # pytest",
        "cat > a.sh <<EOF\npytest\nEOF",
        "go mod tidy",
        "ruff format .",
    ],
}


@pytest.mark.parametrize(
    ("command", "quality"), [(command, key) for key, group in JUDGES.items() for command in group]
)
def test_commands_that_judge_the_work_are_recognised(command, quality):
    assert " ".join(classify(command).quality) == quality


@pytest.mark.parametrize(
    ("command", "hidden"),
    [
        ("pytest | tail", True),
        ("pytest || true", True),
        ("pytest; echo done", True),
        ("(pytest) | tee log", True),
        ("pytest &", True),
        ("! pytest", True),
        ("for p in a b; do pytest $p; done", True),
        ("pytest 2>&1\n", False),
        ("pytest && echo done", False),
        ("set -o pipefail; pytest | tail", False),
    ],
)
def test_what_follows_a_run_may_hide_its_exit_code(command, hidden):
    assert (Trait.HIDES_EXIT in classify(command).traits) is hidden


@pytest.mark.parametrize(
    ("command", "changed"),
    [
        ("cd src && sed -i.bak -e 's/a/b/' a.py b.py", ["src/a.py", "src/b.py"]),
        ("cat <<'EOF' > 'a b.py'\nrm c.py\nEOF\nls", ["a b.py"]),
        ("echo x | sudo tee -a a.cfg > /dev/null", ["a.cfg"]),
        ("patch -p1 <<EOF\n--- a/a.c\n+++ b/a.c\n@@\n-x\n+y\nEOF", ["a.c"]),
        ("git apply fix.diff", [""]),
        ("git checkout HEAD -- a.py", ["a.py"]),
        ("mv a.py lib/", ["a.py", "lib/a.py"]),
        ("(cd build && ls); echo x > conf.py", ["conf.py"]),
        ("cd a; (cd b; rm c); rm d", ["a/b/c", "a/d"]),
        ('git commit -m "$(cat <<\'EOF\'\nSay " > a.py\nEOF\n)"; rm b', ["b"]),
        ("[[ $a > b ]] && echo $((1 > 2))", []),
        ("Set-Location src; @'\nrm x\n'@ | Out-File -Encoding utf8 lib\\a.py", ["src/lib/a.py"]),
        ("Remove-Item -Recurse a.py, b.py 2>$null", ["a.py", "b.py"]),
        ("rm -rf build", ["build"]),
        ("D=src; for f in a b; do rm $D/$f.py; done", ["src/a.py", "src/b.py"]),
        ("find . -name '*.pyc' | xargs rm; find . -name a -exec rm {} +", ["*.pyc", "a"]),
        ('git -C "$PWD" restore a.py; git -C lib restore a.py', ["a.py", "lib/a.py"]),
        ("python -c \"open('a.py', 'w').write('x')\"", ["a.py"]),
        ("node -e \"fs.writeFileSync('a.js', 'x')\"", ["a.js"]),
        ("sed -n 1,5p a.py 2>/dev/null", []),
        ("python -c \"print(open('a.py').read() > 'x')\"", []),
        ("git checkout -b topic && git diff >&2", []),
    ],
)
def test_edits_through_the_shell_are_seen(command, changed):
    assert [edit.path for edit in classify(command).edits] == changed


@pytest.mark.parametrize(
    "command",
    [
        "echo `deploy`",
        "cat <<EOF\n$(deploy)\nEOF",
        "find . -exec deploy {} +",
        "source deploy.sh",
        "echo 'unclosed",
        "ls; " * 9000 + "deploy",
        "git branch -D topic",
        "git commit -m status",
        "sort -o a.txt a.txt",
        "awk 'BEGIN { system(1) }'",
    ],
    ids=lambda command: command[:30],
)
def test_what_acts_or_cannot_be_read_does_not_only_look(command):
    assert Trait.INERT not in classify(command).traits
    assert Trait.INERT in classify("git branch -a | while read b; do git log $b; done").traits


WORDS = "sed -i git mv rm cd bash -c -m -e python find -name printf %s tee uv run docker npm a.py"
WORDS += " Set-Content -replace -Value $( @' = cmd /c for in do done if case esac xargs -exec"
WORDS += " { } ` $a a=b eval function [[ popd"


@given(st.lists(st.sampled_from([*WORDS.split(), *"'\"\\|&;<>()\n$", "<<E", "''"]), max_size=9))
def test_any_script_is_classified(words):
    activity = classify(" ".join(words))
    assert not (Trait.INERT in activity.traits and activity.edits)
