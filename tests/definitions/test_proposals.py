import json

import pytest

from shadowd.definitions.proposals.choice import propose
from shadowd.domain.paths import path_matcher
from tests.support.terminal import at_terminal

SANDBOX = "outside the host's sandbox"
PYPROJECT = "[tool.ruff]\n[tool.pytest.ini_options]\n[tool.mypy]\nfiles = ['src']\n"
UNITTEST = "class A(unittest.TestCase):\n    def test_a(self):\n        self.assertTrue(a())\n"


def package(scripts, **more):
    return {"package.json": json.dumps({"scripts": scripts, **more})}


def write(project, files):
    for name, text in files.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_bytes(text.encode())
        (project / name).chmod(0o755)


def proposed(project, files):
    write(project, files)
    return {each.id: each.command for each in propose(str(project))[0]}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            package({"test": "jest", "lint": "eslint .", "type-check": "tsc --noEmit", "dev": "x"}),
            {"test": "npm test", "lint": "npm run lint", "typecheck": "npm run type-check"},
        ),
        (package({"test": "jest"}) | {"yarn.lock": ""}, {"test": "yarn test"}),
        (package({"test": "jest"}) | {"bun.lock": ""}, {"test": "bun run test"}),
        (package({"test": "vitest"}, packageManager="pnpm@9.1.0"), {"test": "pnpm test --run"}),
        (package({"test": "react-scripts test"}), {"test": "npm test -- --watchAll=false"}),
        (package({"test": "jest --watch", "test:ci": "jest"}), {"test": "npm run test:ci"}),
        (
            package({"lint": "eslint . --fix"}, devDependencies={"eslint": "9"}),
            {"lint": "npx --no-install eslint {files}"},
        ),
        (
            {"pyproject.toml": PYPROJECT, "uv.lock": ""},
            {
                "test": "uv run pytest",
                "lint": "uv run ruff check {files}",
                "typecheck": "uv run mypy",
            },
        ),
        (
            {"pyproject.toml": '[tool.poetry.group.dev.dependencies]\npytest = "^8"\n'},
            {"test": "poetry run pytest"},
        ),
        (
            {"pyproject.toml": "", "tests/__init__.py": "", "tests/test_a.py": UNITTEST},
            {"test": "python3 -m unittest"},
        ),
        (
            {"setup.py": "", "test/test_a.py": UNITTEST, "uv.lock": ""},
            {"test": "uv run python3 -m unittest discover -s test"},
        ),
        (
            {"setup.py": "", "test_a.py": UNITTEST, "test_b.py": "def test_b():\n    assert b()"},
            {"test": "python3 -m pytest"},
        ),
        ({"ruff.toml": "fix = true"}, {"lint": "ruff check --no-fix {files}"}),
        (
            {"tox.ini": "[testenv]\ncommands = nose2\n[testenv:lint]\ncommands =\n  flake8 src\n"},
            {"test": "tox -e py", "lint": "tox -e lint"},
        ),
        (
            {
                "pyproject.toml": PYPROJECT,
                "Makefile": "\ufefftest: ## watch\r\n\tpytest\r\nlint:\r\n\truff check --fix\r\n",
            },
            {"test": "make test", "lint": "ruff check {files}", "typecheck": "mypy"},
        ),
        (
            {"justfile": "lint file:\n  ruff check {{file}}\ntest *args='':\n  pytest {{args}}\n"},
            {"test": "just test"},
        ),
        (
            {"Makefile": "lint:\n\tblack --check .\n\truff format --diff\nformat:\n\tblack .\n"},
            {"lint": "make lint"},
        ),
        ({"mise.toml": "[tasks.test]\nrun = 'go test'"}, {"test": "mise run test"}),
        ({"Taskfile.yml": "tasks:\n  lint:\n    cmds: [go vet]"}, {"lint": "task lint"}),
        (
            {"Cargo.toml": "[workspace]"},
            {"test": "cargo test --workspace", "lint": "cargo clippy --workspace"},
        ),
        ({"go.mod": "module a"}, {"test": "go test ./...", "lint": "go vet ./..."}),
        ({"build.gradle.kts": "", "gradlew": ""}, {"test": "./gradlew test"}),
        ({"pom.xml": ""}, {"test": "mvn test"}),
        ({"scripts/test": "#!/bin/sh\npytest\n", "pytest.ini": ""}, {"test": "./scripts/test"}),
        (
            package({"test": "jest"}) | {"pytest.ini": ""},
            {"test-python": "pytest", "test-js": "npm test"},
        ),
    ],
)
def test_each_job_gets_the_projects_own_command(project, files, expected):
    assert proposed(project, files) == expected


@pytest.mark.parametrize(
    "files",
    [
        package({"test": 'echo "Error: no test specified" && exit 1'}),
        package({"test": "jest --watchAll", "typecheck": "tsc -w", "lint": "prettier -w ."}),
        package({"test": "npm run unit:all", "unit:all": "nodemon -x mocha"}),
        package({"lint": "run-s lint:*", "lint:a": "eslint .", "lint:b": "biome check --write"}),
        package({"lint": "eslint .", "prelint": "prettier --write ."}),
        package({"lint": "npm run es -- --fix", "es": "eslint ."}),
        package({"test": "sh ./t.sh"}) | {"t.sh": "jest -u"},
        {"Makefile": "FMT := black\nlint: tidy\n\tflake8\ntidy:\n\t$(FMT) .\n"},
        {"Makefile": ".PHONY: test\nlint:\n\t$(MAKE) fmt\nfmt:\n\t@cargo fmt\n"},
        {"Taskfile.yml": "tasks:\n  lint:\n    deps: [f]\n    cmd: go vet\n  f: gofmt -w ."},
        {"scripts/lint": "#!/bin/sh\npre-commit run --all-files\n"},
        package({"test": 3, "lint": None}, packageManager=[], devDependencies="eslint"),
    ],
)
def test_no_watcher_fixer_or_placeholder_is_proposed(project, files):
    assert proposed(project, files) == {}


def test_a_broken_manifest_is_named_and_the_others_are_read(shadowd, project):
    write(project, {"package.json": "{,}", "pyproject.toml": "[tool", "go.mod": ""})
    output = shadowd("init --here")
    assert all(word in output for word in ("package.json:1", "pyproject.toml: ", "go vet"))


@pytest.mark.parametrize("options", ["", "--yes", "--yes --json"])
def test_nothing_is_added_unless_it_is_named(shadowd, project, options):
    write(project, {"pyproject.toml": PYPROJECT})
    output = str(shadowd(f"init --here {options}")).replace("\\'", "'")
    assert "ruff check {files}" in output
    assert SANDBOX in output
    assert "typecheck" in shadowd("init --here --add lint,typo", 2)
    assert not (project / ".shadowd").exists()


def test_a_named_proposal_runs_at_once_and_is_not_proposed_again(shadowd, library, project, define):
    write(project, {"pyproject.toml": PYPROJECT})
    define("test")
    shadowd("init --here --add lint,project-test")
    lint, tests, mine = library.catalog(project).shadows
    assert (lint.command, lint.delivery, tests.command) == ("ruff check {files}", "carry", "pytest")
    assert mine.needs_model
    paths = ["a/b.py", "pyproject.toml", "README.md"]
    assert list(filter(path_matcher(lint.when_changed), paths)) == paths[:1]
    assert list(filter(path_matcher(tests.when_changed), paths)) == paths[:2]
    assert [row["id"] for row in shadowd("init --here --json")["proposals"]] == ["typecheck"]


def test_accepting_a_proposal_trusts_no_other_file(shadowd, library, project, layer, define):
    write(project, {"go.mod": ""})
    define("stranger", folder=layer)
    assert "shadowd trust" in shadowd("init --here --add test")
    assert library.catalog(project).shadows == ()


def test_a_proposal_stays_out_of_a_layer_above_the_repository(shadowd, library, project):
    write(project, {"go.mod": ""})
    (project.parent / ".shadowd").mkdir()
    shadowd("init --here --add test")
    assert library.catalog(project).origins["test"].path == str(project / ".shadowd" / "test.md")


def test_a_terminal_asks_for_each(shadowd, library, project):
    write(project, {"go.mod": ""})
    assert "[y/N]" not in at_terminal("init", "--here", "--yes")
    shown = at_terminal("init", "--here", answers=["", "y"])
    assert shown.index(SANDBOX) < shown.index("go test ./...? [y/N]")
    assert [shadow.command for shadow in library.catalog(project).shadows] == ["go vet ./..."]


def test_whatever_adds_changes_or_enables_a_command_says_so(shadowd, changes, project):
    def warns(output, command="make b"):
        return SANDBOX in output and f"$ {command}\n" in output

    assert warns(shadowd("add t --command 'make a'"), "make a")
    assert warns(shadowd("config set --shadow t command 'make b'"))
    assert warns(shadowd("config set --shadow t triggers mutation"))
    assert not warns(shadowd("disable t --project"))
    assert warns(shadowd("disable t --project --delete"))
    assert not warns(shadowd("config set enabled false"))
    assert warns(shadowd("config set enabled true"))
    shadowd("disable --here")
    assert warns(shadowd("enable --here"))
    shadowd("disable t")
    assert warns(changes.set_enabled(id="t", enabled=True, scope="project", cwd=project).diff)
    assert not warns(shadowd("add other --body Look."))


def test_trust_shows_the_command_that_an_overlay_switches_on(shadowd, define, layer):
    define("t", 'command: "make a\\e[2K"\nenabled: false')
    define("t", "enabled: true", folder=layer)
    shown = at_terminal("trust", answers=["n"])
    assert SANDBOX in shown
    assert r"$ make a\x1b[2K" in shown


def workflow(*steps):
    return {".github/workflows/ci.yml": json.dumps({"jobs": {"ci": {"steps": list(steps)}}})}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"test_a.py": UNITTEST}, {"test": "python3 -m unittest"}),
        ({"a.test.js": "require('node:test')"}, {"test": "node --test"}),
        (
            {"Cargo.toml": ""}
            | workflow(
                {"run": "cargo test --release", "working-directory": "fuzz"},
                {"run": "cargo test --features ${{ matrix.features }}"},
                {"run": "cargo clippy --all-targets -- -D warnings"},
            ),
            {"test": "cargo test", "lint": "cargo clippy --all-targets -- -D warnings"},
        ),
        (
            {"mypy.ini": "", "uv.lock": "", "Makefile": "all:\n\tpython -m mypy --strict src\n"},
            {"typecheck": "uv run mypy --strict src"},
        ),
        ({"mise-tasks/lint": "#!/bin/sh\nshellcheck *.sh\n"}, {"lint": "mise run lint"}),
        ({".mise/config.toml": "tasks.lint = 'ruff check'"}, {"lint": "mise run lint"}),
        (
            {"pyproject.toml": PYPROJECT, "scripts/test": "ruff check .\n.venv/bin/mypy\npytest\n"},
            {"test": "./scripts/test"},
        ),
        (
            {"pyproject.toml": PYPROJECT, "scripts/test": "ruff format --check\nuv run mypy\n"},
            {"test": "./scripts/test", "lint": "ruff check {files}"},
        ),
    ],
)
def test_it_proposes_what_the_project_itself_runs_and_nothing_twice(project, files, expected):
    assert proposed(project, files) == expected


def test_a_change_in_one_package_runs_only_that_packages_commands(project):
    files = package({"test": "turbo test"}, workspaces=["packages/*"]) | {"pnpm-lock.yaml": ""}
    for name, scripts in (("api", {"test": "jest"}), ("web", {"test": "jest"}), ("bare", {})):
        files[f"packages/{name}/package.json"] = package(scripts)["package.json"]
    write(project, files)

    def run_for(path):
        found, _ = propose(str(project))
        return [each.command for each in found if path_matcher(each.when_changed)(path)]

    assert run_for("packages/api/src/a.ts") == ["cd packages/api && pnpm test"]
    assert run_for("packages/bare/a.ts") == run_for("shared.ts") == ["pnpm test"]
