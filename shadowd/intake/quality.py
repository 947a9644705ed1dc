"""Recognises the commands that test, build, lint, type-check or format the code."""

from collections.abc import Sequence

from shadowd.domain.calls import Quality
from shadowd.domain.paths import base_name, has_test_name, is_code
from shadowd.domain.text import compiled
from shadowd.shell.programs import SHELLS, names, operands, program

TEST, BUILD, LINT, TYPES = Quality.TEST, Quality.BUILD, Quality.LINT, Quality.TYPE_CHECK

_INTERPRETERS = SHELLS | names("python node tsx ts-node ruby perl php bun deno Rscript julia lua")
_TASK_VALUES = names(
    "-C -f -F -p -w --prefix --filter --workspace --cwd --dir --directory --manifest-path -pl -x"
)
_TOOLS = {
    **dict.fromkeys(
        names(
            "pytest py.test unittest nose2 nosetests doctest trial behave jest vitest mocha ava tap"
            " jasmine karma rspec phpunit pest ctest gotestsum ginkgo bats prove busted"
        ),
        TEST,
    ),
    **dict.fromkeys(
        names(
            "gcc g++ cc c++ clang clang++ javac rustc kotlinc swiftc msbuild webpack rollup esbuild"
            " tsup sphinx-build build compileall py_compile"
        ),
        BUILD,
    ),
    **dict.fromkeys(
        names(
            "eslint flake8 pylint pyflakes pycodestyle golangci-lint staticcheck rubocop shellcheck"
            " stylelint oxlint biome ruff clang-tidy swiftlint ktlint phpcs lint-imports"
        ),
        LINT,
    ),
    **dict.fromkeys(
        names("mypy pyright basedpyright pyre pyrefly ty svelte-check phpstan psalm"), TYPES
    ),
}
_COMPILERS = names("tsc tsgo vue-tsc")
_CHECKING_FORMATTERS = names("black prettier isort rustfmt")
# The first operand of these programs says what they do.
_SUBCOMMANDS = names(
    "go cargo dotnet swift zig deno bun mix dart flutter stack cabal bazel bazelisk meson dune"
    " playwright cypress ng next vite nuxt astro docker forge rails django django-admin manage.py"
    " setup.py artisan react-scripts lein"
)
_PACKAGE_MANAGERS = names("npm pnpm yarn bun composer hatch pdm pixi poe")
_TASK_RUNNERS = names(
    "make gmake ninja just task mise rake invoke turbo nx lerna gradle gradlew mvn mvnw sbt ant"
    " xcodebuild"
)
_TASK_WORDS = {
    **dict.fromkeys(names("test tests spec e2e unit pytest jest vitest coverage nextest"), (TEST,)),
    **dict.fromkeys(names("build compile assemble bundle dist"), (BUILD,)),
    **dict.fromkeys(names("lint clippy vet eslint ruff flake8 analyze style"), (LINT,)),
    **dict.fromkeys(names("typecheck types type typing tsc mypy pyright"), (TYPES,)),
    **dict.fromkeys(names("ci verify validate"), (TEST,)),
}
_NO_RUN = names(
    "--version -version --help -h --collect-only --co --listTests --list --list-tests"
    " -list --fixtures --dry-run --init --showConfig"
)
_TEST_SCRIPT = r"(?:run[_-]?)?(?:all[_-]|unit[_-]?)?(?:doc)?tests?(?:[_-][\w-]*)?(?:\.\w+)?"


def script_of(words: Sequence[str]) -> str | None:
    """Returns the script file that the command runs, if there is one."""
    if program(words[0]) in _INTERPRETERS or words[:2] == ["go", "run"]:
        if "-c" in words[1:3] or "-e" in words[1:3]:
            return None
        found = [word for word in operands(words, names("-W -X -r --import")) if word != "run"]
        return found[0] if found and ("/" in found[0] or is_code(found[0])) else None
    path = words[0].replace("\\", "/")
    is_local = "/" in path and not path.startswith(("/usr/", "/bin/", "/opt/"))
    return path if is_local or is_code(path) else None


def qualities_of(words: Sequence[str]) -> tuple[Quality, ...]:
    """Returns what the command checks: tests, the build, lint or types."""
    name = program(words[0])
    if not _NO_RUN.isdisjoint(words) or (name == "ruff" and is_formatter(words)):
        return ()
    if name in _TOOLS:
        return (_TOOLS[name],)
    if name in _COMPILERS:
        return (TYPES,) if "--noEmit" in words else (BUILD, TYPES)
    if name in _CHECKING_FORMATTERS or name == "pre-commit":
        return (LINT,) if "--check" in words or "run" in words else ()
    if name == "node" and "--test" in words:
        return (TEST,)
    if name == "cmake":
        return (BUILD,) if "--build" in words else ()
    if name in ("tox", "nox"):
        return _tasks(operands(words)) or (TEST,)
    if name in _TASK_RUNNERS:
        return _runner_tasks(name, words)
    found = _subcommand(name, words) if name in _SUBCOMMANDS else ()
    if not found and name in _PACKAGE_MANAGERS:
        return _package_script(words)
    return found or _project_script(words)


def is_formatter(words: Sequence[str]) -> bool:
    name = program(words[0])
    if "--check" in words or "--diff" in words:
        return False
    if name in ("gofmt", "goimports", "prettier", "clang-format"):
        return not {"-w", "--write", "-i"}.isdisjoint(words)
    runs_tasks = name in _SUBCOMMANDS | _PACKAGE_MANAGERS | _TASK_RUNNERS or name in _TOOLS
    return name in _CHECKING_FORMATTERS or (
        runs_tasks and not {"fmt", "format"}.isdisjoint(words[1:3])
    )


def _tasks(tasks: Sequence[str]) -> tuple[Quality, ...]:
    """Classifies tasks by the first known word in each name: `test:unit` is a test, and
    `build:test` is a build."""
    found: list[Quality] = []
    for task in tasks[:8]:
        if "=" not in task and "/" not in task:
            words = map(str.lower, compiled(r"[A-Z]?[a-z0-9]+").findall(task[:80]))
            found += next((_TASK_WORDS[word] for word in words if word in _TASK_WORDS), ())
    return tuple(dict.fromkeys(found))


def _subcommand(name: str, words: Sequence[str]) -> tuple[Quality, ...]:
    first = operands(words, _TASK_VALUES)[:1]
    if name == "cargo" and (first == ["check"] or "--no-run" in words):
        return (BUILD, TYPES)
    if (name, *first) in (("cypress", "run"), ("cargo", "t")):
        return (TEST,)
    return _tasks(first) if first and first[0].isalpha() and first != ["ci"] else ()


def _package_script(words: Sequence[str]) -> tuple[Quality, ...]:
    found = operands(words, _TASK_VALUES - {"-w"} if words[0] == "pnpm" else _TASK_VALUES)
    if found[:1] == ["workspace"]:
        found = found[2:]
    if found[:1] in (["run"], ["run-script"]):
        found = found[1:]
    elif found[:1] == ["ci"]:
        return ()
    if found[:1] == ["t"]:
        return (TEST,)
    if found[:1] == ["check"]:
        return (LINT, TYPES)
    return _tasks(found[:1]) or (qualities_of(found) if found and found[0] in _TOOLS else ())


def _runner_tasks(name: str, words: Sequence[str]) -> tuple[Quality, ...]:
    tasks = [task for task in operands(words, _TASK_VALUES) if not task.isdigit()]
    found = _tasks(tasks)
    if "check" in tasks:
        found += (TEST,)
    if name.startswith(("mvn", "gradle")) and not {"build", "package", "install"}.isdisjoint(tasks):
        skips = "-x" in words or any("skip" in word for word in words)
        found += (BUILD,) if skips else (BUILD, TEST)
    if name in ("make", "gmake", "ninja") and tasks in ([], ["all"]):
        found += (BUILD,)
    return tuple(dict.fromkeys(found))


def _project_script(words: Sequence[str]) -> tuple[Quality, ...]:
    script = script_of(words)
    if script is None:
        return ()
    name = base_name(script)
    if script in words[1:] and (name in _SUBCOMMANDS or name in _TOOLS):
        return qualities_of(words[words.index(script) :])
    if has_test_name(script) or compiled(_TEST_SCRIPT).fullmatch(name):
        return (TEST,)
    stem = name.removesuffix(".sh")
    return _TASK_WORDS.get(stem, ()) if stem not in ("verify", "validate") else ()
