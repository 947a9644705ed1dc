"""Reads a project's manifests and tasks, and decides whether a task is safe to run unattended."""

import configparser
import glob
import os
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from shadowd.definitions.document import parse_json
from shadowd.definitions.source import Source, UnreadableError, read_source
from shadowd.domain.codes import Level
from shadowd.domain.errors import Problem
from shadowd.domain.types import JsonObject, frozen


class ProjectFiles:
    def __init__(self, root: str, monorepo: "ProjectFiles | None" = None) -> None:
        self.root = root
        self.top: ProjectFiles = monorepo or self
        """For a package of a monorepo, the folder that has the lock file."""
        self.problems: dict[str, Problem] = monorepo.problems if monorepo else {}

    def matching(self, *patterns: str) -> list[str]:
        found = (name for each in patterns for name in glob.glob(each, root_dir=self.root))
        return sorted({os.path.normpath(name).replace(os.sep, "/") for name in found})

    def first(self, *names: str) -> str | None:
        return next((name for name in names if os.path.exists(self.path(name))), None)

    def path(self, name: str) -> str:
        return os.path.join(self.root, name)

    def text(self, name: str | None) -> str:
        return self._read(name, Source.text) or ""

    def data(self, name: str | None) -> JsonObject:
        """Parse a JSON, TOML, YAML or INI file. An unreadable one counts as empty."""
        return table(self._read(name, _parse))

    def _read(self, name: str | None, parse: Callable[[Source], Any]) -> Any:
        source = read_source(self.path(name)) if name else None
        if source is None:
            return None
        try:
            return parse(source)
        except UnreadableError as error:
            cause, line = error.problem.message, error.problem.line
        except (ValueError, YAMLError, configparser.Error, RecursionError) as error:
            cause, line = " ".join(str(error).split())[:200], None
        message = f"nothing is proposed from this file: {cause}"
        self.problems[source.path] = Problem(Level.WARNING, message, source.path, line)
        return None


def table(value: Any, *keys: str) -> JsonObject:
    """Return the mapping nested under these keys, or an empty one."""
    for key in keys:
        value = table(value).get(key)
    return value if isinstance(value, Mapping) else {}


def _parse(source: Source) -> Any:
    match os.path.splitext(source.name)[1]:
        case ".json":
            return parse_json(source).data
        case ".toml":
            return tomllib.loads(source.text())
        case ".yml" | ".yaml":
            return YAML(typ="safe", pure=True).load(source.text())
    parser = configparser.ConfigParser(interpolation=None, strict=False, allow_no_value=True)
    parser.read_string(source.text(), source.name)
    return {name: dict(section) for name, section in parser.items()}


_RULE = re.compile(
    r"^@?(\w[^:=#\n]*?(?:=[^:\n]*)?)::?(?![:=])(.*)\n((?:[ \t#].*\n|\n|(?:if|else|endif).*\n)*)",
    re.MULTILINE,
)
_VARIABLE = re.compile(r"^(?:export )?(\w+)[ \t]*[:?+]*=(.*)", re.MULTILINE)
_USE = re.compile(r"(?:\$[({]|\{\{ *)(\w+)(?:[)}]| *\}\})")
_CALLERS = {
    **dict.fromkeys(("pnpm", "yarn", "bun", "run-s", "run-p", "npm-run-all"), "npm"),
    "concurrently": "npm",
}
_NEVER_ENDS = (
    r"--(watch(all)?|looponfail|ui|continuous)(?![\w-]|[= ]false)|(?<![\w./=-])watch\b(?![-./=])"
    r"|\b(nodemon|watchexec|entr|ptw|pytest-watch(er)?|cargo-watch|chokidar|bacon|cypress open)\b"
    r"|\bvitest(?![\w./-])(?!.*(\brun\b|--no-watch|watch[= ]false))"
    r"|\b((react-scripts|craco|ng) test|karma start)\b(?!.*(false|--no-watch|--single-run))"
    r"|\b(tsc|mocha|vitest|ava|ruff)\b.* -w\b"
)
_REWRITES = (
    r"--(fix(?!-dry-run|=false)|write|apply|in-place|auto-?correct|update-?snapshots?)\b"
    r"|--snapshot-update|\b(jest|vitest)\b.* -u\b|\b(sed|autopep8|yapf|clang-format)\b.* -i\b"
    r"|\b(gofmt|gofumpt|goimports|prettier|shfmt)\b.* -\w?w\b|\brubocop\b.* -a\b"
    r"|\b(pre-commit run|lint-staged|spotless:?apply|cargo fix|pyupgrade|phpcbf)\b"
    r"|\bvue-cli-service lint\b(?!.*--no-fix)"
    r"|(?<![\w.-])(black|isort|rustfmt|go mod tidy|(ruff|mix|dotnet) format|php-cs-fixer fix"
    r"|(cargo( \+\S+)?|go|deno|dprint|terraform|hatch) fmt)(?![\w./-])"
    r"(?!.*(-check|-diff| -c\b|--dry-run|--verify-no-changes))"
)
_UNFIT = re.compile(f"{_NEVER_ENDS}|{_REWRITES}", re.IGNORECASE)
_DOES_NOTHING = re.compile(r"(echo|printf|exit|true|false|:)(\s|$)")
_INSTALLS = re.compile(r"\b(pip3?|uv|poetry|npm|go) (tool )?(install|add)\b")


@frozen
class TaskFile:
    name: str
    runner: str
    """The command, with `{}` for a task's name."""
    scripts: Mapping[str, str]
    """Maps each task to its script, which includes calls of the tasks that it depends on."""


class Tasks:
    def __init__(self, files: ProjectFiles) -> None:
        self._files = files
        pyproject = table(files.data("pyproject.toml"), "tool")
        tox = {
            name.removeprefix("testenv").removeprefix(":") or "py": table(section).get("commands")
            for name, section in files.data("tox.ini").items()
            if name.startswith("testenv")
        }
        task = files.first("Taskfile.yml", "Taskfile.yaml", "taskfile.yml", "taskfile.yaml")
        self.by_runner = {
            "just": self._rules("just", files.first("justfile", "Justfile", ".justfile")),
            "make": self._rules("make", files.first("GNUmakefile", "Makefile", "makefile")),
            "task": _listed(task, "task {}", table(files.data(task), "tasks")),
            "mise": self._mise(),
            "poe": _listed("pyproject.toml", "poe {}", table(pyproject, "poe", "tasks")),
            "pdm": _listed("pyproject.toml", "pdm run {}", table(pyproject, "pdm", "scripts")),
            "tox": _listed("tox.ini", "tox -e {}", tox),
            **{
                runner: _listed(name, f"{runner} run {{}}", table(files.data(name), "scripts"))
                for runner, name in (("npm", "package.json"), ("composer", "composer.json"))
            },
        }

    def can_run_unattended(self, command: str) -> bool:
        """Whether a command appears to do real work, end by itself and rewrite no files."""
        steps = self.steps(command)
        return bool(steps) and not any(_UNFIT.search(step) for step in steps)

    def steps(self, command: str) -> list[str]:
        return list(self._steps(command, set()))

    def written_steps(self) -> Iterator[str]:
        """Yield the simple commands that the project's tasks and CI jobs run in its root."""
        for tasks in self.by_runner.values():
            for script in tasks.scripts.values():
                yield from self.steps(script) if "cd " not in script else ()
        for name in self._files.matching(".github/workflows/*.y*ml", ".gitlab-ci.yml"):
            data = self._files.data(name)
            for job in map(table, (table(data, "jobs") or data).values()):
                script = "\n".join(_lines(job.get("steps") or job.get("script"), ""))
                if "cd " not in script and "defaults" not in job:
                    yield from self.steps(script)

    def _mise(self) -> TaskFile:
        """Read the tasks of mise, from its config files and its task folders."""
        files, tasks = self._files, dict[str, Any]()
        folders = ("mise", ".mise", ".config/mise")
        configs = files.matching(*(f"{it}{end}.toml" for it in folders for end in ("", "/config")))
        for name in configs:
            tasks |= table(files.data(name), "tasks")
        for folder in ("mise-tasks", ".mise-tasks", *(f"{each}/tasks" for each in folders)):
            for name in files.matching(f"{folder}/*", f"{folder}/*/*"):
                if os.path.isfile(files.path(name)):
                    task = os.path.splitext(name.removeprefix(f"{folder}/"))[0].replace("/", ":")
                    tasks[task.removesuffix(":_default")] = files.text(name)
                    configs.append(folder)
        return _listed(next(iter(configs), None), "mise run {}", tasks)

    def _steps(self, script: str, seen: set[str]) -> Iterator[str]:
        """Yield the simple commands that a script runs, including those of what it calls."""
        script = re.sub(r"(?m)(^|\s)#.*", "", script.replace("\\\n", " "))
        for part in re.split(r"[\n;&|]+", script):
            step = " ".join(part.split()).lstrip("@-+")
            if not step or _DOES_NOTHING.match(step) or _INSTALLS.search(step):
                continue
            called = dict(self._called(step))
            # A step that only calls another task is replaced by that task's steps. It is kept if it
            # adds options, as `npm run lint -- --fix` does.
            if not called or " -" in step.replace(" -e ", " "):
                yield step
            for name in called.keys() - seen:
                seen.add(name)
                yield from self._steps(called[name], seen)

    def _called(self, step: str) -> Iterator[tuple[str, str]]:
        words = re.findall(r"[\w./*][\w./*:-]*", step.replace("npm:", ""))
        for number, word in enumerate(words):
            runner = _CALLERS.get(word, word.lower())
            if tasks := self.by_runner.get(runner):
                wanted = words[number + 1 :]
                if runner == "npm":
                    wanted += [hook + name for name in wanted for hook in ("pre", "post")]
                for name, script in tasks.scripts.items():
                    if any(fnmatchcase(name, each) for each in wanted):
                        yield f"{runner} {name}", script
            elif re.fullmatch(r"(\./)?(scripts?/[\w-]+|\w[\w/-]*\.sh)", word) and os.path.isfile(
                self._files.path(word)
            ):
                yield word, self._files.text(word)

    def _rules(self, runner: str, name: str | None) -> TaskFile:
        text = self._files.text(name).replace("\\\n", " ") + "\n"
        values = {found[1]: found[2].strip(" \"'") for found in _VARIABLE.finditer(text)}
        scripts: dict[str, str] = {}
        for head, rest, body in _RULE.findall(text):
            needs, _, inline = rest.partition("#")[0].partition(";")
            names = head.split()
            if runner == "just":
                if not all("=" in word or word[0] == "*" for word in names[1:]):
                    continue  # The recipe has a required argument.
                names = names[:1]
            calls = f"{runner} {needs}" if needs.strip() else ""
            script = _USE.sub(lambda use: values.get(use[1], use[1]), f"{calls}\n{inline}\n{body}")
            scripts |= {each: scripts.get(each, "") + script for each in names}
        return TaskFile(name or "", f"{runner} {{}}", scripts)


def _listed(name: str | None, runner: str, tasks: Mapping[str, Any]) -> TaskFile:
    scripts = {str(task): "\n".join(_lines(value, runner)) for task, value in tasks.items()}
    return TaskFile(name or "", runner, scripts)


def _lines(task: Any, runner: str, shape: str = "{}", depth: int = 0) -> Iterator[str]:
    """Yield the commands of a task. The depth is limited because a YAML alias can form a cycle."""
    if isinstance(task, str):
        yield shape.format(task)
    elif isinstance(task, list) and depth < 3:
        for item in task[:100]:
            yield from _lines(item, runner, shape, depth + 1)
    elif isinstance(task, Mapping) and depth < 3 and "working-directory" not in task:
        if task.get("watch") is True:
            yield "watch"
        for key in ("cmd", "cmds", "run", "shell", "file"):
            yield from _lines(task.get(key), runner, "{}", depth + 1)
        for key in ("task", "ref", "deps", "depends", "sequence", "composite"):
            yield from _lines(task.get(key), runner, runner, depth + 1)
