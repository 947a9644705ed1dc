"""Splits a shell script into simple commands, forgivingly and without expanding anything.

This runs on the event loop, on whatever an agent types, so it must take linear time. That rules
out tree-sitter-bash, whose recovery from a syntax error is quadratic in time and in memory.
"""

from dataclasses import dataclass, field

from shadowd.domain.text import compiled

_GAP = r"(?s)(?:[ \t\r]|\\\n)*+(?:#[^\n]*+)?"
_WINDOWS_GAP = r"(?s)(?:[ \t\r,]|`\r?\n)*+(?:#[^\n]*+)?"
_OPERATOR = (
    r"(?:(?P<sum>\(\([^()]*+\)\)|\[\[ [^\n]{0,500}? \]\])|(?P<open><?\()|(?P<close>\))"
    r"|(?P<redirect>\d?<<<|<<-?|[&*]>>?|\d?>[>|&]?|\d?<&?)|(?P<joiner>&&|\|\||\|&?|[;&\n]))?"
)
_WINDOWS_TOKEN = rf"{_WINDOWS_GAP}(?:(?P<brace>[{{}}](?![^\s;]))|{_OPERATOR})"
_NESTED = r"(?P<text>\$\(\([^()]*+\)\))|(?P<nested>\$\()|"
# The pieces of a word, by whether the shell is one of Windows and whether a double quote is open.
_PIECES = {
    (False, False): _NESTED + r"""(?P<plain>[^\s'"\\;&|<>()$]++)|'(?P<quoted>[^']*+)'?"""
    r"""|\$'(?P<ansi>(?:[^'\\]++|\\.)*+)'?|\\(?P<escaped>.?)|(?P<quote>")|(?P<sign>\$)""",
    (False, True): _NESTED + r"""(?P<plain>[^"\\$]++)|\\(?P<escaped>[$`"\\])|(?P<quote>")"""
    r"|(?P<sign>.)",
    (True, False): r"""@(?P<mark>['"])\r?\n(?P<quoted>.*?)(?:\r?\n(?P=mark)@|\Z)"""
    r"""|(?P<plain>[^\s'";&|<>(),]++)|'(?P<doubled>(?:[^']++|'')*+)'?|(?P<quote>")""",
    (True, True): r"""(?P<plain>[^"`]++)|(?P<ansi>`.?)|"(?P<sign>")|(?P<quote>")""",
}
_NOWHERE = r"/dev/|(?i:nul|\$null)$"
_MOST_STEPS = 8000
_DEEPEST = 20


@dataclass(slots=True)
class Command:
    words: list[str] = field(default_factory=list)
    outputs: list[tuple[str, bool]] = field(default_factory=list)
    """Each file that it is redirected to, and whether that appends."""
    stdin: str = ""
    joiner: str = ""
    """The operator between it and the next command."""
    scope: tuple[int, ...] = ()
    """The subshells that it is in. A `cd` lasts until its own one ends."""


def parse(script: str, *, windows: bool = False, scope: tuple[int, ...] = ()) -> list[Command]:
    """In the order of their running. In PowerShell and cmd, a backslash escapes nothing."""
    parser = _Parser(script, windows)
    parser.block(scope)
    return parser.commands


def unescape(text: str) -> str:
    """The escapes that `printf`, `sed` and string literals share."""
    for escape, meaning in (("\\n", "\n"), ("\\t", "\t"), ('\\"', '"'), ("\\'", "'")):
        text = text.replace(escape, meaning)
    return text


class _Parser:
    def __init__(self, script: str, windows: bool) -> None:
        self.commands: list[Command] = []
        self._script, self._windows = script, windows
        self._at, self._steps = 0, _MOST_STEPS
        self._heredocs: list[tuple[Command, str]] = []

    def block(self, scope: tuple[int, ...]) -> None:
        """Reads to the end of the script, or of the subshell that has just opened."""
        token = compiled(_WINDOWS_TOKEN if self._windows else _GAP + _OPERATOR).match
        current, redirect, is_called = Command(scope=scope), "", False
        while self._goes_on() and (found := token(self._script, self._at)):
            self._at, kind = found.end(), found.lastgroup
            if kind == "close" and scope:
                break
            if kind == "open":
                count = len(self.commands)
                self._nest(scope)
                if not current.words and len(self.commands) > count:
                    current = self.commands.pop()  # What follows the bracket applies to it.
            elif kind == "redirect":
                redirect = found[kind]
            elif kind in ("joiner", "brace"):
                is_called = found[kind] == "&"
                self._end(current, found["joiner"] or ";")
                current = Command(scope=scope)
            elif kind == "sum":
                current.words.append("test")
            elif kind is None and self._at < len(self._script):
                is_text = self._windows and self._script[self._at] in "'\"@" and not is_called
                if is_text and not current.words:
                    current.words.append("echo")  # PowerShell prints a string that stands alone.
                self._place(self._word(scope), current, redirect)
                redirect = ""
        self._end(current, "")

    def _goes_on(self) -> bool:
        self._steps -= 1
        return self._steps > 0 and self._at < len(self._script)

    def _nest(self, scope: tuple[int, ...]) -> None:
        if len(scope) < _DEEPEST:
            self.block((*scope, self._at))

    def _word(self, scope: tuple[int, ...]) -> str:
        word, start, is_quoted = "", self._at, False
        while self._goes_on():
            piece = compiled("(?s)" + _PIECES[self._windows, is_quoted]).match(
                self._script, self._at
            )
            if piece is None or piece.lastgroup is None:
                break
            self._at, kind, text = piece.end(), piece.lastgroup, piece[piece.lastgroup]
            if kind == "quote":
                is_quoted = not is_quoted
            elif kind == "nested":
                self._nest(scope)
                word += "$(…)"
            elif kind == "doubled":
                word += text.replace("''", "'")
            elif kind == "ansi":
                word += unescape(text.replace("`", "\\") if self._windows else text)
            else:
                word += text
        self._at = max(self._at, start + 1)
        return word

    def _place(self, word: str, command: Command, redirect: str) -> None:
        if not redirect:
            command.words.append(word)
        elif redirect.endswith("<<<"):
            command.stdin = word
        elif redirect.startswith("<<"):
            self._heredocs.append((command, word))
        elif ">" in redirect and redirect[-1] != "&" and not compiled(_NOWHERE).match(word):
            command.outputs.append((word, redirect.endswith(">>")))

    def _end(self, command: Command, joiner: str) -> None:
        if command.words or command.outputs:
            command.joiner = {"\n": ";", "|&": "|"}.get(joiner, joiner)
            self.commands.append(command)
        while self._heredocs and joiner == "\n":
            self._read_heredoc(*self._heredocs.pop(0))

    def _read_heredoc(self, command: Command, delimiter: str) -> None:
        script, start = self._script, self._at
        while delimiter and (found := script.find(delimiter, self._at)) >= 0:
            line_start = script.rfind("\n", start - 1, found) + 1
            line_end = script.find("\n", found)
            self._at = len(script) if line_end < 0 else line_end + 1
            if script[line_start : self._at].strip() == delimiter:
                command.stdin = script[start:line_start]
                return
        command.stdin, self._at = script[start:], len(script)
