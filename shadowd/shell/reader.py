"""Follows a script as the shell would, and lists every simple command that it would run.

Nothing is run and no file is read. Every branch is followed, and a command other than a test
is assumed to succeed. A variable or a folder that depends on the branch taken is unresolved.
"""

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from shadowd.domain.paths import normal
from shadowd.domain.text import compiled
from shadowd.shell import programs
from shadowd.shell.programs import names, program
from shadowd.shell.syntax import (
    DEEPEST,
    ParseState,
    RawWord,
    ShellStatement,
    WordPiece,
    bare_text,
    parse,
)
from shadowd.shell.words import (
    ASSIGNMENT,
    Redirection,
    ShellCommand,
    ShellState,
    ShellWord,
    expand_braces,
    joined,
    split_fields,
)

_MOST_ITERATIONS = 32
# Loops, functions and variables can multiply the work of reading a script. The limit on that work
# is measured in characters.
_BASE_WORK, _WORK_PER_CHARACTER, _WORK_PER_STEP = 1_000_000, 3, 50
_TESTS = names("[ [[ test grep")
_FIND_ACTIONS = names("-exec -execdir -ok -okdir")
_POWERSHELL_KEYWORDS = names("if else elseif foreach while try catch finally")


class ScriptReading(NamedTuple):
    commands: list[ShellCommand]
    """In the order in which they would run."""
    gaps: tuple[str, ...]
    """The reasons why the script may run more than `commands`. A script with any such reason is
    never treated as harmless."""


def read_script(
    script: str,
    *,
    windows: bool = False,
    folder: str = "",
    environment: Mapping[str, str] | None = None,
    output_of: Callable[[ShellCommand], str | None] = lambda _command: None,
) -> ScriptReading:
    """Lists the commands of a script that starts in `folder`.

    A variable has a known value only if `environment` or the script sets it. A command substitution
    has one only if it is a single command whose output `output_of` returns.
    """
    variables = {name: ShellWord(value) for name, value in (environment or {}).items()}
    variables["PWD"] = ShellWord(normal(folder))
    work = _BASE_WORK + _WORK_PER_CHARACTER * len(script)
    reader = _ScriptReader(work, tuple(variables), output_of)
    shell = ShellState(ChainMap(variables), windows or programs.looks_like_windows(script))
    reader.run_text(ShellWord(script), shell)
    return ScriptReading(reader.commands, tuple(dict.fromkeys(reader.state.gaps)))


class _ScriptReader:
    def __init__(
        self, work: int, exported: tuple[str, ...], output_of: Callable[[ShellCommand], str | None]
    ) -> None:
        self._output_of = output_of
        self.commands: list[ShellCommand] = []
        self.state = ParseState()
        self._work_left, self._exported, self._depth = work, exported, 0

    def run_text(self, script: ShellWord, shell: ShellState) -> None:
        if not script.is_resolved:
            self.state.gaps.append("it runs a script that is computed")
        if self._spend(len(script)):
            self._run_all(
                parse(script, self.state, windows=shell.windows, depth=self._depth), shell
            )

    def _spend(self, characters: int) -> bool:
        """Counts one step of work, and returns whether reading may go on."""
        self._work_left -= _WORK_PER_STEP + characters
        if self._work_left < 0 or self._depth > DEEPEST:
            self.state.gaps.append("it is too long or too deeply nested")
            return False
        return True

    def _run_all(self, statements: Sequence[ShellStatement], shell: ShellState) -> None:
        self._depth += 1
        before, previous, chain = "", self.commands[:0], shell
        for statement in statements:
            if not self._spend(0):
                break
            # After `||`, or after a test and `&&`, the rest of the chain may not run.
            is_test = bool(previous) and not _TESTS.isdisjoint(previous[-1].words[:1])
            is_branch = before == "||" or (before == "&&" and is_test)
            if chain is not shell and (is_branch or before in (";", "&")):
                self._merge_branch(chain, shell)
                chain = shell
            if is_branch:
                chain = shell.subshell()
            own = chain.subshell() if before == "|" or statement.joiner in ("|", "&") else chain
            if before == "|":
                own.fed_by, own.stdin = previous, self._printed(previous)
            previous, before = self._run(statement, own), statement.joiner
            if previous and before:
                previous[-1].joiner = before
        if chain is not shell:
            self._merge_branch(chain, shell)
        self._depth -= 1

    def _printed(self, commands: Sequence[ShellCommand]) -> ShellWord | None:
        text = commands[0].printed() if len(commands) == 1 else None
        return text if text is not None and self._spend(len(text) // 10) else None

    def _run(self, statement: ShellStatement, shell: ShellState) -> list[ShellCommand]:
        """Follows one statement, and returns the commands that write to its output."""
        raw_words = statement.words
        if shell.windows and raw_words:
            raw_words = self._powershell_words(statement, shell)
        words = [word for raw in raw_words for word in self._expand(raw, shell)]
        redirections = [
            Redirection(operator, joined(self._values(raw, shell), globs="<<" not in operator))
            for operator, raw in statement.redirections
        ]
        start, outer_input = len(self.commands), (shell.fed_by, shell.stdin)
        for operator, target in redirections:
            if operator.lstrip("0").startswith("<"):
                shell.fed_by, shell.stdin = target.sources, target if "<<" in operator else None
        if not statement.keyword:
            self._run_simple(words, redirections, shell)
        else:
            if redirections:
                # The redirections of a compound statement are listed once, under the name "{".
                self._add([ShellWord("{")], (), redirections, shell).joiner = "&&"
            self._run_compound(statement, words, shell)
        shell.fed_by, shell.stdin = outer_input
        return self.commands[start:]

    def _run_compound(
        self, statement: ShellStatement, words: list[ShellWord], shell: ShellState
    ) -> None:
        keyword, branches = statement.keyword, statement.branches
        if keyword == "function":
            shell.functions["".join(words)] = branches[0] if branches else []
        elif keyword == "(":
            self._run_all(branches[0], shell.subshell())
        elif keyword == "{" and not shell.windows:
            self._run_all(branches[0], shell)
        elif keyword in ("if", "case", "{"):
            for branch in branches:
                self._run_all(branch, own := shell.subshell())
                self._merge_branch(own, shell)
        else:
            self._run_loop(keyword, words, branches[0], shell)

    def _run_loop(
        self, keyword: str, header: list[ShellWord], body: list[ShellStatement], shell: ShellState
    ) -> None:
        own, items = shell.subshell(keyword), header[2:]
        if 0 < len(items) <= _MOST_ITERATIONS and all(item.is_resolved for item in items):
            for item in items:
                own.variables[header[0]] = item
                self._run_all(body, own)
            self._merge_branch(own, shell)
            return
        if header:
            shell.forget(header[0], [source for item in items for source in item.sources])
        start = len(self.commands)
        self._run_all(body, own)
        if self._merge_branch(own, shell):
            # The body changed a known value, which later rounds would see, so it is read again.
            del self.commands[start:]
            self._run_all(body, shell.subshell(keyword))

    def _merge_branch(self, branch: ShellState, shell: ShellState) -> bool:
        """Marks the variables that a branch changed as unknown, since the branch may not run.
        Returns whether any of them had a known value before."""
        was_known = False
        for name, value in branch.variables.maps[0].items():
            old = shell.variables.get(name)
            if old != value or not value.is_resolved:
                was_known |= old is not None and old.is_resolved
                shell.forget(name)
        shell.functions.update(branch.functions.maps[0])
        return was_known

    def _run_simple(
        self, words: list[ShellWord], redirections: Sequence[Redirection], shell: ShellState
    ) -> None:
        words, prefix, own = self._unwrap(words, shell)
        command = self._add(words, prefix, redirections, own)
        if not words:
            for word in prefix:
                shell.assign(word)
            return
        if shell.windows:
            programs.translate_to_posix(command)
        first, *arguments = command.words
        name = program(first)
        if first in shell.functions:
            self._replace_by_body(command)
            own.set_arguments(arguments)
            self._run_all(shell.functions[first], own)
            self._merge_branch(own, shell)
        elif name in programs.SHELLS:
            self._run_shell(command, own)
        elif name == "eval":
            self._replace_by_body(command)
            self.run_text(ShellWord.made_from(" ".join(arguments), arguments), shell)
        elif name == "find":
            self._run_find_actions(command, own)
        elif programs.activates_virtualenv(words):
            pass
        elif name in ("source", ".", "trap", "alias"):
            self.state.gaps.append(f"`{first}` runs commands that were not read")
        elif not first.is_resolved or first.glob:
            self.state.gaps.append("the name of a program is computed")
        else:
            shell.run_builtin(command)

    def _unwrap(
        self, words: list[ShellWord], shell: ShellState
    ) -> tuple[list[ShellWord], list[ShellWord], ShellState]:
        """Returns the program's own words, the words before them, and the state that it gets."""
        own, prefix = shell.subshell(), words[:0]
        while words and self._spend(len(words)):
            if compiled(ASSIGNMENT).match(words[0]):
                own.assign(words[0])
                start = 1
            elif start := programs.wrapped_start(words):
                own.inside += (name := program(words[0]),)
                options = words[1:start]
                for at, option in enumerate(options[:-1]):
                    if option in ("--chdir", "--directory") or (name, option) == ("env", "-C"):
                        own.change_folder(options[at + 1])
                if any(option.startswith(("--chdir=", "--directory=")) for option in options):
                    own.forget("PWD")
                if name == "xargs":
                    words = [
                        *words[:start],
                        *programs.xargs_command(options, words[start:], own.fed_by),
                    ]
                    own.fed_by, own.stdin = (), None
            elif words[0] == "git" and words[1:2] == ["-C"] and len(words) > 2:
                own.change_folder(words[2])
                words = [words[0], *words[3:]]
            else:
                break
            prefix += words[:start]
            words = words[start:]
        return words, prefix, own

    def _add(
        self,
        words: list[ShellWord],
        prefix: Sequence[ShellWord],
        redirections: Sequence[Redirection],
        shell: ShellState,
    ) -> ShellCommand:
        folder = shell.variables["PWD"]
        self.commands.append(
            ShellCommand(
                words, folder, prefix, shell.inside, redirections, shell.fed_by, shell.stdin
            )
        )
        return self.commands[-1]

    def _replace_by_body(self, command: ShellCommand) -> None:
        """Drops the command just added, apart from its redirections. Its script is read next."""
        if any(redirection.writes_file for redirection in command.redirections):
            command.words, command.joiner = [ShellWord("{")], "&&"
        else:
            self.commands.pop()

    def _run_shell(self, command: ShellCommand, outer: ShellState) -> None:
        name, words = program(command.words[0]), command.words
        windows = name in programs.WINDOWS_SHELLS
        takes_script = compiled(r"(?i)-c(?:ommand)?|/c" if windows else r"-[a-z]*c[a-z]{0,3}")
        flag = next((at for at, word in enumerate(words) if takes_script.fullmatch(word[:20])), 0)
        rest = words[flag + 1 :] if flag else []
        if rest[:1] == ["--"]:
            rest = rest[1:]
        files = programs.operands(words, names("-o -euo -eo"))
        if rest:
            script = ShellWord.made_from(" ".join(rest), rest) if windows else rest[0]
        elif command.stdin is not None and not files:
            script, outer.stdin, outer.fed_by = command.stdin, None, ()
        else:
            # Running a script file is treated like running any other program, so the reading still
            # counts as complete.
            if not files or not all(word.is_resolved for word in words):
                self.state.gaps.append(f"`{name}` runs commands that were not read")
            return
        self._replace_by_body(command)
        variables = {key: outer.variables[key] for key in self._exported}
        variables.update(outer.variables.maps[0])
        shell = replace(outer, variables=ChainMap(variables), functions=ChainMap(), windows=windows)
        shell.inside += (name,)
        shell.variables.update((str(at), word) for at, word in enumerate(rest[1:11]))
        self.run_text(script, shell)

    def _run_find_actions(self, find: ShellCommand, shell: ShellState) -> None:
        self._depth += 1
        action: list[ShellWord] | None = None
        for word in find.words:
            if action is None and word in _FIND_ACTIONS:
                action, own = [], shell.subshell("find")
                if word.endswith("dir"):
                    own.forget("PWD")
            elif action is not None and (word == ";" or (word == "+" and action[-1:] == ["{}"])):
                self._run_simple(programs.with_found_paths(action, "{}", [find]), (), own)
                action = None
            elif action is not None:
                action.append(word)
        if action is not None:
            self.state.gaps.append("an action of `find` is not closed")
        self._depth -= 1

    def _powershell_words(self, statement: ShellStatement, shell: ShellState) -> list[RawWord]:
        """Carries out an assignment such as `$a = 'b'`, and returns the words that are left."""
        words = statement.words
        first, *rest = words[0]
        value = [rest, *words[1:]] if rest else words[1:]
        if first.variable and value and value[0][0].text.startswith("="):
            sign, *after = value[0]
            after = [WordPiece(sign.text[1:]), *after] if sign.text != "=" else after
            value = [after, *value[1:]] if after else value[1:]
            if len(value) == 1 and (value[0][0].is_quoted or value[0][0].variable is not None):
                shell.variables[first.variable] = joined(self._values(value[0], shell))
                return []
            shell.forget(first.variable)
            return value
        if first.text.lower() in _POWERSHELL_KEYWORDS:
            return [[WordPiece(":")], *words]
        # PowerShell prints a value that stands alone, unless `&` calls it.
        if (first.is_quoted or first.body) and not statement.is_called:
            return [[WordPiece("echo")], *words]
        return words

    def _expand(self, word: RawWord, shell: ShellState) -> list[ShellWord]:
        text = bare_text(word)
        if compiled(r"[\w./:,@+-]++").fullmatch(text) and self._spend(len(text)):
            return [ShellWord(text)]  # Most words are this plain, so they take a short cut.
        if word[0].variable is None and compiled(ASSIGNMENT).match(word[0].text):
            return [joined(self._values(word, shell), globs=False)]
        if shell.windows:
            return [joined(self._values(word, shell))]
        alternatives = (self._values(each, shell) for each in expand_braces(word))
        return [field for values in alternatives for field in split_fields(values)]

    def _values(self, word: RawWord, shell: ShellState) -> list[tuple[WordPiece, ShellWord]]:
        """Returns each piece with its value, and follows the substitutions among them."""
        if word and not word[0].is_quoted and word[0].variable is None:
            found = compiled(r"(?s)(\w++=)?(~[\w+-]*+)(/.*|)").fullmatch(word[0].text)
            if found:
                home = WordPiece(found[2], True, "HOME" if found[2] == "~" else "")
                word = [WordPiece(found[1] or ""), home, WordPiece(found[3]), *word[1:]]
        values = []
        for piece in word:
            if piece.variable is None:
                value = ShellWord(piece.text)
            elif piece.variable and (piece.is_quoted or "IFS" not in shell.variables):
                value = shell.value(piece.variable, piece.text)
            else:
                start = len(self.commands)
                self._run_all(piece.body, shell.subshell())
                inner = self.commands[start:]
                known = self._output_of(inner[0]) if len(inner) == 1 else None
                value = ShellWord(known) if known else ShellWord.unresolved(piece.text, inner)
            fields = len(value.split()) if piece.variable else 0
            if not self._spend(len(value) + fields * _WORK_PER_STEP):
                return [(piece, ShellWord.unresolved("$(…)"))]
            values.append((piece, value))
        return values
