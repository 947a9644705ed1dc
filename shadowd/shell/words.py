"""Words and commands as the reader returns them, and the shell state that words expand in."""

import posixpath
from collections import ChainMap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from shadowd.domain.paths import has_drive, normal
from shadowd.domain.text import compiled
from shadowd.shell.syntax import DEEPEST, RawWord, ShellStatement, WordPiece, unescape

ASSIGNMENT = r"(?s)([A-Za-z_]\w*+)(\+|\[[^\]]*+\])?=(.*)"
_MOST_ALTERNATIVES = _MOST_SOURCES = 32
_LONGEST_VALUE = 4096
_DECLARERS = ("export", "local", "declare", "typeset", "readonly")
_OVERWRITERS = ("read", "unset", "mapfile", "readarray", "getopts", "let")


class ShellWord(str):
    """A word after expansion and the removal of quotes."""

    is_quoted: bool = False
    """Whether any part of the word was quoted or escaped."""
    is_resolved: bool = True
    """False if the word holds an expansion with an unknown value, which is then left as typed."""
    glob: str = ""
    """The word as a glob, with its quoted parts escaped. It is empty if there is no wildcard."""
    sources: Sequence["ShellCommand"] = ()
    """The commands whose output gives an unresolved word its value, as far as they are known."""

    @classmethod
    def unresolved(cls, text: str, sources: Sequence["ShellCommand"] = ()) -> Self:
        word = cls(text)
        word.is_resolved, word.sources = False, sources[:_MOST_SOURCES]
        return word

    @classmethod
    def made_from(cls, text: str, parts: Sequence["ShellWord"]) -> Self:
        """Returns a word that is resolved only if all of the `parts` that went into it are."""
        is_known = all(part.is_resolved and not part.glob for part in parts)
        return cls(text) if is_known else cls.unresolved(text)


class Redirection(NamedTuple):
    operator: str
    """The operator as typed, such as ">", "2>>" or "<<"."""
    target: ShellWord

    @property
    def writes_file(self) -> bool:
        is_descriptor = self.operator.endswith("&") and self.target.rstrip("-")[:1] in "0123456789"
        is_device = compiled(r"/dev/(?:null|std|tty|fd/)|(?i:nul|\$null)$").match(self.target)
        return ">" in self.operator and not is_descriptor and not is_device


@dataclass(slots=True, eq=False)
class ShellCommand:
    """One simple command that would run."""

    words: list[ShellWord]
    """The program and its arguments. It is empty if the command only assigns or redirects."""
    folder: ShellWord
    prefix: Sequence[ShellWord] = ()
    """The assignments and wrappers that were typed before the program."""
    inside: tuple[str, ...] = ()
    """The wrappers, shells and loops around the command, outermost first: ("for", "sudo")."""
    redirections: Sequence[Redirection] = ()
    fed_by: Sequence["ShellCommand"] = ()
    """The commands whose output is piped into this command."""
    stdin: ShellWord | None = None
    """The text of the command's input, if the script shows it."""
    joiner: str = ""
    """The operator between this command and the next: "&&", "||", "|", "&" or ";"."""

    def printed(self) -> ShellWord | None:
        """Returns the text of the command's output, if the script shows it."""
        name, *rest = self.words or [ShellWord(":")]
        if name == "echo" and rest[:1] == ["-E"]:
            return ShellWord.made_from(" ".join(rest[1:]), rest)
        if name in ("echo", "printf"):
            texts: list[str] = [word for word in rest if word not in ("-e", "-n")]
            if name == "printf" and texts and "%s" in texts[0] and len(texts) < 50:
                texts = ["".join(texts[0][:200].replace("%s", text, 1) for text in texts[1:])]
            return ShellWord.made_from(unescape(" ".join(texts)), rest)
        if name in (":", "true") or self.words == ["cat", "/dev/null"]:
            return ShellWord("")
        return self.stdin if name == "tee" or self.words in (["cat"], ["cat", "-"]) else None


def expand_braces(word: RawWord) -> list[RawWord]:
    """Turns `a.{c,h}` into `a.c` and `a.h`. Braces that remain make the word unresolved later."""
    for at, piece in enumerate(word):
        is_bare = "{" in piece.text and not piece.is_quoted and piece.variable is None
        found = is_bare and compiled(r"([^{]*+)\{([^{},]*+,[^{}]*+)\}(.*)").fullmatch(piece.text)
        if found and found[2].count(",") < _MOST_ALTERNATIVES:
            texts = (found[1] + each + found[3] for each in found[2].split(","))
            return [[*word[:at], WordPiece(text), *word[at + 1 :]] for text in texts]
    return [word]


def split_fields(parts: Sequence[tuple[WordPiece, ShellWord]]) -> Iterator[ShellWord]:
    """Joins pieces and their values into words, splitting unquoted variables at white space."""
    parts_so_far: list[tuple[WordPiece, ShellWord]] = []
    for piece, value in parts:
        if not piece.variable or piece.is_quoted or not value.is_resolved or value.glob:
            parts_so_far.append((piece, value))
            continue
        for at, text in enumerate(compiled(r"\s++").split(value)):
            if at and parts_so_far:
                yield joined(parts_so_far)
                parts_so_far = []
            if text:
                parts_so_far.append((piece, ShellWord(text)))
    if parts_so_far:
        yield joined(parts_so_far)


def joined(parts: Sequence[tuple[WordPiece, ShellWord]], *, globs: bool = True) -> ShellWord:
    """Joins pieces and their values into one word."""
    word = ShellWord("".join(value for _, value in parts))
    word.is_quoted = any(piece.is_quoted for piece, _ in parts)
    word.is_resolved = all(value.is_resolved for _, value in parts)
    word.sources = [source for _, value in parts for source in value.sources][:_MOST_SOURCES]
    bare = "".join(value for piece, value in parts if value.is_resolved and not piece.is_quoted)
    if globs and compiled(r"\{[^{},]*+,|\{\w++\.\.\w").search(bare):
        word.is_resolved = False
    has_wildcard = globs and ("*" in bare or "?" in bare or "]" in bare.partition("[")[2])
    if has_wildcard or any(value.glob for _, value in parts):
        escape = compiled(r"[*?[]").sub
        word.glob = "".join(
            value.glob or (escape(r"[\g<0>]", value) if piece.is_quoted else value)
            for piece, value in parts
        )
    return word


def path_in(folder: str, path: str) -> str:
    """Joins a path to a command's folder, unless it is absolute or starts with an expansion."""
    if path == "$PWD" or path.startswith("$PWD/"):
        path = "." + path.removeprefix("$PWD")
    path = normal(path)
    is_rooted = path.startswith(("/", "~", "$")) or path[1:2] == ":"
    return path if folder in ("", ".") or not path or is_rooted else f"{folder}/{path}"


@dataclass(slots=True)
class ShellState:
    """The state of one shell or subshell. Its folder is the variable `PWD`."""

    variables: ChainMap[str, ShellWord]
    windows: bool
    functions: ChainMap[str, list[ShellStatement]] = field(default_factory=ChainMap)
    pushed_folders: tuple[ShellWord, ...] = ()
    inside: tuple[str, ...] = ()
    fed_by: Sequence[ShellCommand] = ()
    stdin: ShellWord | None = None

    def subshell(self, *inside: str) -> "ShellState":
        variables, functions = self.variables.new_child(), self.functions.new_child()
        return ShellState(
            variables,
            self.windows,
            functions,
            self.pushed_folders,
            self.inside + inside,
            self.fed_by,
            self.stdin,
        )

    def value(self, name: str, shown: str) -> ShellWord:
        """Returns a variable's value, or if that is unknown, `shown` as an unresolved word."""
        value = self.variables.get(name)
        if value is None or not value.is_resolved:
            return ShellWord.unresolved(shown, () if value is None else value.sources)
        is_relative = name in ("PWD", "OLDPWD") and not (value[:1] == "/" or has_drive(value))
        return ShellWord.unresolved(shown) if is_relative else value

    def forget(self, name: str, sources: Sequence[ShellCommand] = ()) -> None:
        self.variables[name] = ShellWord.unresolved(f"${name}", sources)

    def assign(self, word: ShellWord) -> None:
        if found := compiled(ASSIGNMENT).fullmatch(word):
            if found[2] or not word.is_resolved or word.glob or len(word) > _LONGEST_VALUE:
                self.forget(found[1], word.sources)
            else:
                self.variables[found[1]] = ShellWord(found[3])

    def set_arguments(self, arguments: Sequence[ShellWord]) -> None:
        """Sets `$1` to `$9`."""
        for number in range(1, 10):
            known = arguments[number - 1 : number]
            self.variables[str(number)] = known[0] if known else ShellWord.unresolved("")

    def change_folder(self, target: ShellWord) -> None:
        current = self.variables["PWD"]
        path = path_in(current, target)
        folder = ShellWord.made_from(
            path, [target] if target[:1] == "/" or has_drive(normal(target)) else [current, target]
        )
        if len(folder) > _LONGEST_VALUE:
            folder = ShellWord.unresolved("$PWD")
        elif folder.is_resolved:
            folder = ShellWord(posixpath.normpath(folder) if target else current)
        self.variables.update(OLDPWD=current, PWD=folder)

    def run_builtin(self, command: ShellCommand) -> None:
        """Applies what the command does to this shell's variables and folder."""
        name, *arguments = command.words
        operands = [word for word in arguments if word == "-" or not word.startswith("-")]
        if name == "popd" and self.pushed_folders and not arguments:
            self.variables["PWD"] = self.pushed_folders[-1]
            self.pushed_folders = self.pushed_folders[:-1]
        elif name == "popd" or (name == "pushd" and (not operands or operands[0][:1] == "+")):
            self.forget("PWD")
        elif name == "cd" and operands == ["-"]:
            self.variables["PWD"], self.variables["OLDPWD"] = (
                self.variables.get("OLDPWD", ShellWord.unresolved("$OLDPWD")),
                self.variables["PWD"],
            )
        elif name in ("cd", "pushd"):
            if name == "pushd":
                self.pushed_folders = (*self.pushed_folders[-DEEPEST:], self.variables["PWD"])
            self.change_folder(operands[0] if operands else self.value("HOME", "~"))
        elif name in _DECLARERS:
            for word in operands:
                self.assign(word)
        elif name in _OVERWRITERS or (name == "printf" and "-v" in arguments):
            for word in operands:
                self.forget(word.partition("=")[0], command.fed_by)
        elif name in ("shift", "set"):
            self.set_arguments(())
