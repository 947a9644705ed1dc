"""Finds the program behind a command's wrappers, and whether it tests, builds, lints or types."""

from collections.abc import Sequence
from itertools import pairwise

from shadowd.domain.calls import Quality
from shadowd.domain.paths import base_name, has_test_name, is_code
from shadowd.domain.text import compiled

TEST, BUILD, LINT, TYPES = Quality.TEST, Quality.BUILD, Quality.LINT, Quality.TYPE_CHECK


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


WINDOWS_SHELLS = names("pwsh powershell cmd")
SHELLS = WINDOWS_SHELLS | names("sh bash zsh dash ksh fish")
INTERPRETERS = SHELLS | names("python node tsx ts-node ruby perl php bun deno Rscript julia lua")

_PREFIXES = names(
    "sudo env time nice nohup exec timeout gtimeout stdbuf xvfb-run xargs npx bunx pnpx uvx"
    " cross-env dotenv c8 nyc corepack if then else elif do while until ! {"
)
_RUNS_NEXT = {
    **dict.fromkeys(names("uv poetry pipenv pdm pipx rye conda mamba micromamba coverage"), "run"),
    **dict.fromkeys(names("bundle npm pnpm yarn mise direnv"), "exec"),
    "bun": "x",
}
_WRAPPER_VALUES = names(
    "-n -u -k -s -p -I -C --with --python --project --directory --package --extra --group --name"
    " --from --env-file --source --signal"
)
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
# Programs whose first operand says what they do.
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


def program(word: str) -> str:
    if word.isalpha() and not word.startswith("py"):
        return word
    name = base_name(word.replace("\\", "/"))
    if name.lower().endswith((".exe", ".cmd", ".bat")):
        name = name[:-4].lower()
    is_python = name.startswith("py") and compiled(r"py(?:thon|py)?[\d.]*").fullmatch(name)
    return "python" if is_python else name.partition("@")[0]


def operands(words: Sequence[str], takes_value: frozenset[str] = frozenset()) -> list[str]:
    return [
        word
        for before, word in pairwise(words)
        if not word.startswith(("-", "+")) and before not in takes_value
    ]


def unwrap(words: list[str]) -> list[str]:
    """The command without what only launches it: `VAR=1`, `timeout 9`, `uv run`, `python -m`."""
    at = 0
    while at < len(words):
        name, following = program(words[at]), words[at + 1 : at + 2]
        if "=" in words[at] and words[at].partition("=")[0].isidentifier():
            at += 1
        elif name in _PREFIXES:
            at = _past_options(words, at + 1)
        elif following and name in _RUNS_NEXT and following[0] in (_RUNS_NEXT[name], "dlx"):
            at = _past_options(words, at + 2)
        elif name == "python" and "-m" in words[at : at + 5] and not _script_first(words, at):
            at = words.index("-m", at) + 1
        elif name.startswith("docker") and (inner := _in_container(words, at)):
            at = inner
        else:
            break
    return words[at:]


def script_of(words: Sequence[str]) -> str | None:
    """The file that the command runs."""
    if program(words[0]) in INTERPRETERS or words[:2] == ["go", "run"]:
        if "-c" in words[1:3] or "-e" in words[1:3]:
            return None
        found = [word for word in operands(words, names("-W -X -r --import")) if word != "run"]
        return found[0] if found and ("/" in found[0] or is_code(found[0])) else None
    path = words[0].replace("\\", "/")
    is_local = "/" in path and not path.startswith(("/usr/", "/bin/", "/opt/"))
    return path if is_local or is_code(path) else None


def judge(words: Sequence[str]) -> tuple[Quality, ...]:
    """The ways in which an unwrapped command judges the work."""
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


def _past_options(words: list[str], at: int) -> int:
    while at < len(words) and (words[at].startswith("-") or words[at][:1].isdigit()):
        at += 2 if words[at] in _WRAPPER_VALUES else 1
    return at


def _script_first(words: list[str], at: int) -> bool:
    return any(map(is_code, words[at + 1 : words.index("-m", at)]))


def _in_container(words: list[str], at: int) -> int | None:
    if "run" not in words[at : at + 5] and "exec" not in words[at : at + 5]:
        return None
    known = (_TOOLS, INTERPRETERS, _SUBCOMMANDS, _PACKAGE_MANAGERS, _TASK_RUNNERS)
    inner = range(at + 3, min(len(words), at + 30))
    return next((i for i in inner if any(words[i] in group for group in known)), None)


def _tasks(tasks: Sequence[str]) -> tuple[Quality, ...]:
    """By the first telling word of each name, so `test:unit` tests and `build:test` builds."""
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
    return _tasks(found[:1]) or (judge(found) if found and found[0] in _TOOLS else ())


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
        return judge(words[words.index(script) :])
    if has_test_name(script) or compiled(_TEST_SCRIPT).fullmatch(name):
        return (TEST,)
    stem = name.removesuffix(".sh")
    return _TASK_WORDS.get(stem, ()) if stem not in ("verify", "validate") else ()
