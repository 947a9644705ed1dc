"""Splits a shell script into simple commands, forgivingly and without expanding anything."""

from dataclasses import dataclass, field

from shadowd.domain.patterns import compiled

_TOKEN = (
    r"(?s)(?:[ \t\r]|\\\n)*+(?:#[^\n]*+)?(?:"
    r"(?P<redirect>\d?<<<|<<-?|&>>?|\d?>[>|&]?|\d?<&?)"
    r"|(?P<joiner>&&|\|\||\|&?|[;&\n()`])"
    r"""|(?P<word>(?:[^\s'"\\;&|<>()`$]++|\$'(?:[^'\\]++|\\.)*+'?|\$\([^()]*+\)|\$|'[^']*+'?"""
    r"""|"(?:[^"\\]++|\\.)*+"?|\\.?)++)"""
    r"|.|$)"
)
_QUOTING = r"""(?s)\$'((?:[^'\\]++|\\.)*+)'?|'([^']*+)'?|"((?:[^"\\]++|\\.)*+)"?|\\(.)"""
_MOST_TOKENS = 4000
_LONGEST_WORD = 1 << 20


@dataclass(slots=True)
class Command:
    words: list[str] = field(default_factory=list)
    outputs: list[tuple[str, bool]] = field(default_factory=list)
    """Each file that it is redirected to, and whether that appends."""
    stdin: str = ""
    joiner: str = ""
    """The operator between it and the next command."""


def parse(script: str) -> list[Command]:
    commands = [Command()]
    heredocs: list[tuple[Command, str]] = []
    position, redirect = 0, ""
    match = compiled(_TOKEN).match
    for _ in range(_MOST_TOKENS):
        token = match(script, position, position + _LONGEST_WORD)
        if token is None or position >= len(script):
            break
        position, current = token.end(), commands[-1]
        if token.lastgroup == "word":
            word = _unquote(token["word"])
            if not redirect:
                current.words.append(word)
            elif redirect in ("<<", "<<-"):
                heredocs.append((current, word))
            else:
                _redirect(current, redirect, word)
            redirect = ""
        elif token.lastgroup == "redirect":
            redirect = token["redirect"]
        elif token.lastgroup == "joiner":
            _join(commands, token["joiner"])
            while heredocs and token["joiner"] == "\n":
                position = _read_heredoc(script, position, *heredocs.pop(0))
    return [command for command in commands if command.words or command.outputs]


def unescape(text: str) -> str:
    """The escapes that `printf`, `sed` and string literals share."""
    for escape, meaning in (("\\n", "\n"), ("\\t", "\t"), ('\\"', '"'), ("\\'", "'")):
        text = text.replace(escape, meaning)
    return text


def _join(commands: list[Command], joiner: str) -> None:
    current = commands[-1]
    if current.words or current.outputs:
        current.joiner = {"\n": ";", "|&": "|", "(": "", ")": "", "`": ""}.get(joiner, joiner)
        commands.append(Command())
    elif len(commands) > 1 and not commands[-2].joiner and joiner not in "()`":
        commands[-2].joiner = joiner.replace("\n", ";")


def _redirect(command: Command, operator: str, word: str) -> None:
    if operator.endswith("<<<"):
        command.stdin = word
    elif ">" in operator and not operator.endswith("&") and not word.startswith("/dev/"):
        command.outputs.append((word, operator.endswith(">>")))


def _read_heredoc(script: str, start: int, command: Command, delimiter: str) -> int:
    position = start
    while delimiter and (found := script.find(delimiter, position)) >= 0:
        line_start = script.rfind("\n", start - 1, found) + 1
        line_end = script.find("\n", found)
        position = len(script) if line_end < 0 else line_end + 1
        if script[line_start:position].strip() == delimiter:
            command.stdin = script[start:line_start]
            return position
    command.stdin = script[start:]
    return len(script)


def _unquote(word: str) -> str:
    if "'" not in word and '"' not in word and "\\" not in word:
        return word
    return compiled(_QUOTING).sub(lambda part: _unquoted_part(*part.groups()), word)


def _unquoted_part(ansi: str | None, single: str | None, double: str | None, char: str) -> str:
    if ansi is not None:
        return unescape(ansi)
    if double is not None:
        return compiled(r'\\([$`"\\])').sub(r"\1", double) if "\\" in double else double
    return char if single is None else single
