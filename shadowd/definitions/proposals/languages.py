"""The commands that each language's manifests imply for testing, linting and type-checking."""

import glob
import os
import re
from collections.abc import Callable, Iterator
from enum import StrEnum, auto

from shadowd.definitions.proposals.tasks import ProjectFiles, TaskFile, Tasks, table
from shadowd.domain.types import frozen


class JobKind(StrEnum):
    TEST = auto()
    LINT = auto()
    TYPECHECK = auto()


TASK_NAMES = {
    JobKind.TEST: ("test", "tests", "test:ci", "test:run", "test:unit", "test-unit", "unit", "py"),
    JobKind.LINT: (
        "lint",
        "lint:check",
        "lint-check",
        "lint:ci",
        "check:lint",
        "linters",
        "vet",
        "clippy",
    ),
    JobKind.TYPECHECK: (
        *("typecheck", "type-check", "type:check", "check-types", "check:types", "test:types"),
        *("types", "typing", "type", "tsc", "mypy"),
    ),
}
# These test runners watch for changes by default, so each gets the option to run only once.
_RUN_ONCE = {"vitest": "--run", "react-scripts test": "--watchAll=false", "ng test": "--no-watch"}
_LOCKS = {
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "bun.lockb": "bun",
    "package-lock.json": "npm",
    "pnpm-workspace.yaml": "pnpm",
}
_RUN_PROGRAM = {"npm": "npx --no-install", "pnpm": "pnpm exec", "yarn": "yarn", "bun": "bun run"}
_PYTHON = "python" if os.name == "nt" else "python3"
_FOR_PYTEST = re.compile(r"^(?:(?:import|from) pytest\b|(?:async )?def test)", re.MULTILINE)
_TEST_FILES_READ = 50
_NODE_TESTS = ("*.test.*js", "*/*.test.*js", "test/*.*js")
_PYTHON_TESTS = ("test*.py", "test/test*.py", "tests/test*.py")


@frozen
class Candidate:
    job: JobKind
    command: str
    origin: str
    globs: tuple[str, ...] = ()
    """Set if the command takes `{files}` and accepts only some of the language's file types."""


@frozen
class Language:
    name: str
    manifests: tuple[str, ...]
    globs: tuple[str, ...]
    candidates: Callable[[ProjectFiles, Tasks, str], Iterator[Candidate]]
    """Yields commands, the best first. Its last argument is the first manifest that exists."""
    tests: tuple[str, ...] = ()
    """Globs of test files, which show the language in a project that has no manifest."""


def named_tasks(tasks: Tasks, file: TaskFile, prefix: str = "") -> Iterator[Candidate]:
    for job, names in TASK_NAMES.items():
        for name in filter(file.scripts.__contains__, names):
            if tasks.can_run_unattended(command := file.runner.format(name)):
                yield Candidate(job, prefix + command, file.name)


def _javascript(files: ProjectFiles, tasks: Tasks, manifest: str) -> Iterator[Candidate]:
    package = files.data(manifest)
    manager = str(files.top.data(manifest).get("packageManager")).partition("@")[0]
    if manager not in _RUN_PROGRAM:
        manager = _LOCKS.get(files.first(*_LOCKS) or files.top.first(*_LOCKS) or "", "npm")
    # `bun test` is Bun's own runner, not the script.
    test = "bun run test" if manager == "bun" else f"{manager} test"
    for found in named_tasks(tasks, tasks.by_runner["npm"]):
        name = found.command.removeprefix("npm run ")
        yield Candidate(found.job, test if name == "test" else f"{manager} run {name}", manifest)
    script = tasks.by_runner["npm"].scripts.get("test", "")
    for program, option in _RUN_ONCE.items():
        is_simple = re.fullmatch(rf"{program}( -[^&|;]*)?", script)
        if is_simple and tasks.can_run_unattended(f"{script} {option}"):
            separator = " --" if manager == "npm" else ""
            yield Candidate(JobKind.TEST, f"{test}{separator} {option}", manifest)
    test_files = files.matching(*_NODE_TESTS)[:_TEST_FILES_READ]
    if place := next((name for name in test_files if "node:test" in files.text(name)), None):
        yield Candidate(JobKind.TEST, "node --test", place)
    installed = {*table(package, "dependencies"), *table(package, "devDependencies")}
    run = _RUN_PROGRAM[manager]
    if "eslint" in installed:
        endings = "js,jsx,mjs,cjs,ts,tsx" if "typescript" in installed else "js,jsx,mjs,cjs"
        yield Candidate(JobKind.LINT, f"{run} eslint {{files}}", manifest, (f"**/*.{{{endings}}}",))
    if "typescript" in installed and files.first("tsconfig.json"):
        checker = "vue-tsc" if "vue-tsc" in installed else "tsc"
        yield Candidate(JobKind.TYPECHECK, f"{run} {checker} --noEmit", "tsconfig.json")


def _python(files: ProjectFiles, tasks: Tasks, manifest: str) -> Iterator[Candidate]:
    tools = table(files.data("pyproject.toml"), "tool")
    managers = ("uv", "poetry", "pdm")
    manager = next((name for name in managers if files.first(f"{name}.lock")), None)
    manager = manager or ("uv" if files.top.first("uv.lock") else None)
    manager = manager or next((name for name in managers if name in tools), None)
    manager = manager or ("pipenv" if files.first("Pipfile") else None)
    listings = ("pyproject.toml", "Pipfile", "requirements-dev.txt", "requirements.txt")

    def run(command: str) -> str:
        if manager:
            return f"{manager} run {command}"
        return f".venv/bin/{command}" if files.first(f".venv/bin/{command.split()[0]}") else command

    def origin(tool: str, *own_files: str) -> str | None:
        """The file that configures the tool, or else that depends on it."""
        sections = {tool, f"tool:{tool}"}
        mention = re.compile(rf"""(?m)(^|["']){tool}\s*($|["'=<>~\[;])""")
        found = (
            files.first(*own_files),
            "pyproject.toml" if tool in tools else None,
            *(name for name in ("setup.cfg", "tox.ini") if sections & files.data(name).keys()),
            *(name for name in listings if mention.search(files.text(name))),
        )
        return next(filter(None, found), None)

    sources = ("**/*.py",)
    yield from named_tasks(tasks, tasks.by_runner["poe"], run("poe").removesuffix("poe"))
    yield from named_tasks(tasks, tasks.by_runner["pdm"])
    if place := origin("pytest", "pytest.ini", "conftest.py", "tests/conftest.py"):
        yield Candidate(JobKind.TEST, run("pytest"), place)
    if place := origin("ruff", "ruff.toml", ".ruff.toml"):
        own = table(tools, "ruff") if place == "pyproject.toml" else {}
        settings = files.data(place) if place.endswith("ruff.toml") else own
        options = " --no-fix" if settings.get("fix") else ""
        if {"exclude", "extend-exclude"} & settings.keys():
            options += " --force-exclude"
        yield Candidate(JobKind.LINT, run(f"ruff check{options} {{files}}"), place, sources)
    for linter, own_file in (("flake8", ".flake8"), ("pylint", ".pylintrc")):
        if place := origin(linter, own_file):
            yield Candidate(JobKind.LINT, run(f"{linter} {{files}}"), place, sources)
    if place := origin("mypy", "mypy.ini", ".mypy.ini"):
        is_ini = place.endswith((".ini", ".cfg"))
        settings = table(files.data(place) if is_ini else tools, "mypy")
        if {"files", "packages", "modules"} & settings.keys():
            yield Candidate(JobKind.TYPECHECK, run("mypy"), place)
        yield Candidate(JobKind.TYPECHECK, run("mypy {files}"), place, sources)
    if place := origin("pyright", "pyrightconfig.json"):
        yield Candidate(JobKind.TYPECHECK, run("pyright"), place)
    yield from named_tasks(tasks, tasks.by_runner["tox"])
    if files.first("manage.py"):
        yield Candidate(JobKind.TEST, run("python manage.py test"), "manage.py")
    if found := _implied_by_tests(files):
        yield Candidate(JobKind.TEST, run(found[0]), found[1])


def _implied_by_tests(files: ProjectFiles) -> tuple[str, str] | None:
    """Guess the test command from the test files, and return it with one of those files."""
    for folder in ("tests", "test", "."):
        names = sorted(glob.glob("test*.py", root_dir=files.path(folder)))[:_TEST_FILES_READ]
        paths = (os.path.normpath(os.path.join(folder, name)) for name in names)
        texts = {path: files.text(path) for path in paths}
        if place := next((path for path in texts if _FOR_PYTEST.search(texts[path])), None):
            return f"{_PYTHON} -m pytest", place
        if place := next((path for path in texts if "TestCase" in texts[path]), None):
            is_found = folder == "." or files.first(f"{folder}/__init__.py")
            return f"{_PYTHON} -m unittest{'' if is_found else f' discover -s {folder}'}", place
    return None


def _rust(files: ProjectFiles, _tasks: Tasks, manifest: str) -> Iterator[Candidate]:
    scope = " --workspace" if "workspace" in files.data(manifest) else ""
    yield Candidate(JobKind.TEST, f"cargo test{scope}", manifest)
    yield Candidate(JobKind.LINT, f"cargo clippy{scope}", manifest)


def _go(files: ProjectFiles, _tasks: Tasks, manifest: str) -> Iterator[Candidate]:
    yield Candidate(JobKind.TEST, "go test ./...", manifest)
    if place := files.first(".golangci.yml", ".golangci.yaml", ".golangci.toml"):
        option = " --fix=false" if table(files.data(place), "issues").get("fix") else ""
        yield Candidate(JobKind.LINT, f"golangci-lint run{option}", place)
    yield Candidate(JobKind.LINT, "go vet ./...", manifest)


def _jvm(files: ProjectFiles, _tasks: Tasks, manifest: str) -> Iterator[Candidate]:
    program = "mvn" if manifest == "pom.xml" else "gradle"
    if files.first(f"{program}w"):
        program = f"{program}w" if os.name == "nt" else f"./{program}w"
    yield Candidate(JobKind.TEST, f"{program} test", manifest)


def _ruby(files: ProjectFiles, _tasks: Tasks, _manifest: str) -> Iterator[Candidate]:
    if files.first(".rspec"):
        yield Candidate(JobKind.TEST, "bundle exec rspec", ".rspec")
    if files.first(".rubocop.yml"):
        command = "bundle exec rubocop --force-exclusion {files}"
        yield Candidate(JobKind.LINT, command, ".rubocop.yml", ("**/*.rb",))


def _php(_files: ProjectFiles, tasks: Tasks, _manifest: str) -> Iterator[Candidate]:
    return named_tasks(tasks, tasks.by_runner["composer"])


_PYTHON_MANIFESTS = (
    *("pyproject.toml", "setup.cfg", "setup.py", "tox.ini", "pytest.ini", "ruff.toml"),
    *(".ruff.toml", "mypy.ini", ".flake8", "Pipfile", "requirements.txt", "requirements-dev.txt"),
)
_JVM_MANIFESTS = (
    *("build.gradle.kts", "build.gradle", "settings.gradle.kts", "settings.gradle", "pom.xml"),
)
LANGUAGES = (
    Language("python", _PYTHON_MANIFESTS, ("**/*.py", "**/*.pyi"), _python, _PYTHON_TESTS),
    Language(
        "js",
        ("package.json",),
        ("**/*.{js,jsx,mjs,cjs,ts,tsx,mts,cts,vue,svelte}",),
        _javascript,
        _NODE_TESTS,
    ),
    Language("rust", ("Cargo.toml",), ("**/*.rs",), _rust),
    Language("go", ("go.mod",), ("**/*.go",), _go),
    Language("jvm", _JVM_MANIFESTS, ("**/*.{java,kt,kts,groovy,scala}",), _jvm),
    Language("ruby", ("Gemfile",), ("**/*.rb",), _ruby),
    Language("php", ("composer.json",), ("**/*.php",), _php),
)
