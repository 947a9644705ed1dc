"""Parses a shell script into statements, without expanding anything.

The parser runs on the event loop, on whatever an agent types, so it must take linear time. That
rules out tree-sitter-bash, whose recovery from a syntax error is quadratic in time and in memory.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from shadowd.domain.text import compiled

DEEPEST = 24
_MOST_TOKENS = 10_000

_ARITHMETIC = r"\(\((?:[^()`]|(?<!\$)\([^()`]*+\))*+\)\)"
_OPERATOR = (
    r"(?P<redirect>\d?<<<|<<-?|[&*]>>?|\d?>(?!\()[>|&]?|\d?<(?!\()[&>]?)"
    r"|(?P<joiner>&&|\|\||\|&?|;;&?|;&|[;&\n])|(?P<close>\))"
)
_POSIX_TOKEN = (
    rf"(?:[ \t\r]|\\\r?\n)*+(?:#[^\n]*+)?(?:(?P<arithmetic>{_ARITHMETIC})|(?P<function>\( *+\))"
    rf"|(?P<open>\()|{_OPERATOR})?"
)
_WINDOWS_TOKEN = rf"(?:[ \t\r,]|`\r?\n)*+(?:#[^\n]*+)?(?:(?P<brace>[{{}}](?![^\s;]))|{_OPERATOR})?"
# The patterns below each match one piece of a word.
_EXPANSION = (
    r"(?s)\\\r?\n(?P<nothing>)|\$(?P<name>[A-Za-z_]\w*+|\d)|\$\{(?P<braced>\w++)(?::?\?[\w ]*+)?\}"
    rf"|(?P<unknown>\${_ARITHMETIC}|\$\{{(?:[^{{}}]|\{{[^{{}}]*+\}})*+\}}|\$[@*#?$!-])"
    r"|(?P<nested>\$\()|`(?P<backticks>(?:[^`\\]|\\.)*+)`|(?P<unclosed>`|\$\{)|"
)
_UNQUOTED = _EXPANSION + (
    r"""(?P<bare>[^\s'"`\\;&|<>()$]++)|'(?P<text>[^']*+)'|\$'(?P<escapes>(?:[^'\\]|\\.)*+)'"""
    r"""|\\(?P<escaped>.?)|(?P<quote>\$?")|(?P<sign>\$)|(?P<process>[<>]\()|(?P<array>(?<==)\()"""
    r"|(?P<unclosed_quote>'.*)"
)
_QUOTED = _EXPANSION + r"""(?P<text>[^"`\\$]++)|\\(?P<escaped>[$`"\\])|(?P<quote>")|(?P<sign>.)"""
_HERE_DOCUMENT = _EXPANSION + r"(?P<text>[^`\\$]++)|\\(?P<escaped>[$`\\])|(?P<sign>.)"
_WINDOWS_EXPANSION = r"(?s)\$(?P<name>\w++(?::\w++)?)|(?P<unknown>%\w++%|\$\{)|(?P<nested>\$\()|"
_WINDOWS_UNQUOTED = _WINDOWS_EXPANSION + (
    r"""@(?P<mark>['"])\r?\n(?P<text>.*?)(?:\r?\n(?P=mark)@|\Z)|(?P<process>@?\()"""
    r"""|(?P<bare>[^\s'";&|<>(),$%]++|[$%])|'(?P<doubled>(?:[^']|'')*+)'|(?P<quote>")"""
    r"|(?P<unclosed_quote>'.*)"
)
_WINDOWS_QUOTED = _WINDOWS_EXPANSION + (
    r"""(?P<text>[^"`$%]++|[$%])|(?P<escapes>`.?)|"(?P<sign>")|(?P<quote>")"""
)
_CLOSERS = {"(": ")", "{": "}", "if": "fi", "case": "esac"}
_CLOSERS |= dict.fromkeys(("for", "select", "while", "until"), "done")


class WordPiece(NamedTuple):
    """Literal text or an expansion. An expansion's `text` is shown if its value is unknown."""

    text: str
    is_quoted: bool = False
    variable: str | None = None
    """The variable's name, or "" for any other expansion. It is None for literal text."""
    body: Sequence["ShellStatement"] = ()
    """The statements of a command substitution."""


RawWord = list[WordPiece]


@dataclass(slots=True)
class ShellStatement:
    """A simple command, or a compound one if it has a `keyword`."""

    keyword: str = ""
    """The word that opens the statement, such as "(", "if" or "for", or else "function"."""
    words: list[RawWord] = field(default_factory=list)
    redirections: list[tuple[str, RawWord]] = field(default_factory=list)
    """Each operator with its target. The target of a here-document is the document's text."""
    branches: list[list["ShellStatement"]] = field(default_factory=list)
    """The body, divided at each `then`, `elif`, `else` and `;;`."""
    joiner: str = ""
    """The operator between this statement and the next."""
    is_called: bool = False
    """Whether the statement follows `&`, which in PowerShell runs the program named by a string."""


@dataclass(slots=True)
class ParseState:
    """What a script shares with the scripts that are nested in it."""

    tokens_left: int = _MOST_TOKENS
    gaps: list[str] = field(default_factory=list)
    """The reasons why some of the script was not read."""


def parse(script: str, state: ParseState, *, windows: bool, depth: int) -> list[ShellStatement]:
    """Parses sh or bash, or with `windows` PowerShell or cmd."""
    return _ShellParser(script, state, windows, depth).branches("")[0]


def unescape(text: str) -> str:
    """Replaces the escapes that `printf`, `sed` and string literals have in common."""
    for escape, meaning in (("\\n", "\n"), ("\\t", "\t"), ('\\"', '"'), ("\\'", "'")):
        text = text.replace(escape, meaning)
    return text


def bare_text(word: RawWord) -> str:
    """Returns the word's text if it has no quote and no expansion, and otherwise ""."""
    is_bare = len(word) == 1 and not word[0].is_quoted and word[0].variable is None
    return word[0].text if is_bare else ""


class _ShellParser:
    def __init__(self, script: str, state: ParseState, windows: bool, depth: int) -> None:
        self._script, self._state, self._windows, self._depth = script, state, windows, depth
        self._at = 0
        self._here_documents: list[tuple[str, RawWord]] = []

    def branches(self, closer: str) -> list[list[ShellStatement]]:
        """Parses statements up to `closer`, or to the end of the script if that is empty."""
        self._depth += 1
        branches: list[list[ShellStatement]] = [[]]
        current, end = ShellStatement(), None
        while end != closer and self._has_more():
            kind, text, word = self._token()
            keyword = "" if current.words else text
            if kind == "brace" and current.words:
                branches[-1].append(current)
                current, keyword = ShellStatement(), text
            if closer and closer == (text if kind == "close" else keyword):
                end = closer
            elif kind == "joiner":
                if current.words or current.keyword or current.redirections:
                    current.joiner = text if text in ("&&", "||", "|", "&") else ";"
                    branches[-1].append(current)
                if closer == "esac" and text in (";;", ";&", ";;&"):
                    branches.append([])
                    self._skip_case_pattern()
                current = ShellStatement(is_called=text == "&")
            elif closer == "fi" and keyword in ("then", "elif", "else"):
                branches.append([])
            elif not (closer == "done" and keyword == "do"):
                self._extend(current, kind, text, word)
        if current.words or current.keyword or current.redirections:
            branches[-1].append(current)
        if closer and end is None:
            self._state.gaps.append(f"a `{closer}` is missing")
        self._depth -= 1
        return branches

    def _extend(self, statement: ShellStatement, kind: str, text: str, word: RawWord) -> None:
        """Adds a token to the statement, and parses the body that the token may open."""
        lead = [bare_text(each) for each in statement.words[:3]]
        if lead[:1] == ["function"] and len(lead) == 2 and (text == "{" or kind == "function"):
            statement.keyword, statement.words = "function", statement.words[1:]
        is_function = statement.keyword == "function" and not statement.branches
        starts_command = not statement.keyword and lead in ([], ["!"], ["time"])
        if kind == "redirect":
            target = self._token()[2]
            if not target:
                self._state.gaps.append("a redirection has no target")
            statement.redirections.append((text, target))
            if text.endswith(("<<", "<<-")) and not text.endswith("<<<"):
                self._here_documents.append((text, target))
        elif kind == "function" and len(statement.words) == 1:
            statement.keyword = "function"
        elif kind == "arithmetic":
            names = ["let", *compiled(r"\w++").findall(text)[:20]]
            statement.words += ([WordPiece(name)] for name in names)
        elif text in _CLOSERS and is_function:
            body = ShellStatement()
            self._compound(body, text)
            statement.branches = [[body]]
        elif text in _CLOSERS and starts_command and (not self._windows or text == "{"):
            self._compound(statement, text)
        elif text == "[[" and starts_command:
            # Between `[[` and `]]`, operators such as `>` and `&&` only compare.
            statement.words = [word, *self._words_until("]]")]
        elif word and not statement.keyword and not (starts_command and text in _CLOSERS.values()):
            statement.words.append(word)
        elif kind != "end":
            self._state.gaps.append("there is a syntax error")

    def _compound(self, statement: ShellStatement, keyword: str) -> None:
        statement.keyword, statement.words = keyword, []
        if keyword in ("for", "select"):
            statement.words = self._words_until("do")
        elif keyword == "case":
            statement.words = self._words_until("in")
            self._skip_case_pattern()
        statement.branches = self.branches(_CLOSERS[keyword])

    def _words_until(self, last: str) -> list[RawWord]:
        words = []
        while self._has_more():
            _, text, word = self._token()
            if text == last:
                break
            words.append(word)
        return [word for word in words if word]

    def _skip_case_pattern(self) -> None:
        pattern = compiled(r"\s*+(?!esac\b)\(?(?:[^()`\n]){1,500}+\)")
        if found := pattern.match(self._script, self._at):
            self._at = found.end()

    def _has_more(self) -> bool:
        self._state.tokens_left -= 1
        if self._at < len(self._script) and (self._state.tokens_left < 0 or self._depth > DEEPEST):
            self._state.gaps.append("it is too long or too deeply nested")
            self._at = len(self._script)
        return self._at < len(self._script)

    def _token(self) -> tuple[str, str, RawWord]:
        """Returns the next token's kind and unquoted text, and its pieces if it is a word."""
        pattern = compiled(_WINDOWS_TOKEN if self._windows else _POSIX_TOKEN)
        found = pattern.match(self._script, self._at)
        assert found  # Every part of the pattern is optional.
        self._at = found.end()
        if kind := found.lastgroup:
            if found[kind] == "\n":
                self._read_here_documents()
            return kind, found[kind].replace("|&", "|"), []
        if self._at == len(self._script):
            return "end", "", []
        if plain := compiled(r"[\w./:=+-]++(?=[ \n;|]|\Z)").match(self._script, self._at):
            self._at = plain.end()  # Most words are this plain, so they take a short cut.
            return "word", plain[0], [WordPiece(plain[0])]
        word = self._word(_WINDOWS_UNQUOTED if self._windows else _UNQUOTED)
        self._at = max(self._at, found.end() + 1)
        return "word", bare_text(word), word

    def _word(self, outside_quotes: str) -> RawWord:
        inside_quotes = _WINDOWS_QUOTED if self._windows else _QUOTED
        word, pattern = [], outside_quotes
        while self._has_more():
            found = compiled(pattern).match(self._script, self._at)
            if found is None or (kind := found.lastgroup) is None:
                break
            self._at, text = found.end(), found[kind]
            is_quoted = pattern in (inside_quotes, _HERE_DOCUMENT)
            if kind == "quote":
                pattern = outside_quotes if is_quoted else inside_quotes
                word.append(WordPiece("", is_quoted=True))
            elif kind in ("name", "braced"):
                word.append(WordPiece(found[0], is_quoted, text))
            elif kind in ("nested", "process", "array", "backticks"):
                body = self._substitution(kind, text)
                is_document = pattern == _HERE_DOCUMENT
                shown = self._script[found.start() : self._at] if is_document else "$(…)"
                word.append(WordPiece(shown, is_quoted, "", body))
            elif kind in ("unknown", "unclosed", "unclosed_quote"):
                word.append(WordPiece(text, is_quoted, ""))
                if kind != "unknown" or "`" in text or "$(" in text[1:]:
                    self._state.gaps.append("a quote or an expansion could not be read")
            elif kind != "nothing":
                word.append(WordPiece(self._literal(kind, text), kind != "bare"))
        if pattern != outside_quotes:
            self._state.gaps.append("a quote is not closed")
        return word

    def _literal(self, kind: str, text: str) -> str:
        if kind == "escapes":
            return unescape(text.replace("`", "\\") if self._windows else text)
        return text.replace("''", "'") if kind == "doubled" else text

    def _substitution(self, kind: str, text: str) -> list[ShellStatement]:
        if kind == "backticks":
            script = compiled(r"\\([$`\\])").sub(r"\1", text)
            return parse(script, self._state, windows=False, depth=self._depth)
        body = self.branches(")")[0]
        # The items of an array are not commands, but substitutions among them do run.
        for statement in body if kind == "array" else ():
            statement.words.insert(0, [WordPiece(":")])
        return body

    def _read_here_documents(self) -> None:
        """Replaces each pending delimiter with the text of its document, which starts here."""
        pending, self._here_documents = self._here_documents, []
        for operator, word in pending:
            text = self._lines_until("".join(piece.text for piece in word), operator[-1] == "-")
            if any(piece.is_quoted for piece in word):
                word[:] = [WordPiece(text, is_quoted=True)]
            else:
                word[:] = _ShellParser(text, self._state, False, self._depth)._word(_HERE_DOCUMENT)

    def _lines_until(self, delimiter: str, strips_tabs: bool) -> str:
        script, start = self._script, self._at
        while delimiter and (found := script.find(delimiter, self._at)) >= 0:
            line_start = script.rfind("\n", start - 1, found) + 1
            line_end = script.find("\n", found)
            self._at = len(script) if line_end < 0 else line_end + 1
            line = script[line_start : self._at].rstrip("\r\n")
            if (line.lstrip("\t") if strips_tabs else line) == delimiter:
                return script[start:line_start]
        self._state.gaps.append("a here-document is not closed")
        self._at = len(script)
        return script[start:]
