"""Finds credentials that are assigned to a name, as in `password = "..."`, in any syntax.

There are three steps: find a name that suggests a secret, match the separator after it, and check
that the value is a literal. Only a bounded amount of text is read around each name, so the time is
linear in the length of the text.
"""

import re
import string
from collections.abc import Iterable, Iterator

from shadowd.domain.text import compiled
from shadowd.masking.credentials import Credential
from shadowd.masking.heuristics import (
    JUDGED_CHARS,
    PASSWORD,
    STEMS,
    MaskLevel,
    classify_name,
    is_code,
    is_placeholder,
    is_random,
    is_words,
    words_of,
)

# Quotes and line breaks may be escaped for JSON. A line may begin with a gutter, which is a line
# number or a diff's sign.
_QUOTE = r"""(?:\\{0,7}+["'`])"""
_BREAK = r"(?:\r?\n|\\{1,4}+(?:r\\{1,4}+)?n)"
_GUTTER = r"(?: {0,8}+\d{1,7}+(?:\\{1,4}t|[\t:|→ ]))?+[+-]?+"
_INDENT = r"(?:[ \t]|\\{1,4}t){0,80}+"
_NEXT_LINE = rf"(?:\\{{1,2}}(?={_BREAK}))?{_BREAK}{_GUTTER}{_INDENT}"
_GAP = rf"{_INDENT}(?:{_NEXT_LINE})?"
_TYPE = r"(?:: ?[\w&][\w&'\[\]<>|?. ]{0,30}?(?= =)|:\w{1,9}(?==)| (?:as )?string|\[\w{0,20}\])"

# These are the separators between a name and its value. The first one that matches is used.
_SEPARATORS = {
    "pair": rf"{_QUOTE}?(?: type={_QUOTE}\w{{1,20}}{_QUOTE})?,?{_GAP}{_QUOTE}?"
    rf"(?:parameter|default|android:)?value{_QUOTE}? ?[:=] ?"
    rf"|{_QUOTE}? --(?:value|body)[ =]"
    rf"|{_QUOTE} \{{(?:{_GAP}(?:type|description|sensitive) [^\n\\]{{0,99}}+){{0,3}}"
    rf"{_GAP}default +=",
    "element": rf"""(?:</(?:key|name)>{_GAP}<(?:string|value)|{_QUOTE}"""
    rf"""|(?: [\w:]{{1,30}}={_QUOTE}[^<>"']{{0,200}}{_QUOTE}){{0,3}})>(?:<!\[CDATA\[)?{_GAP}"""
    rf"(?=(?P<content>[^<>\]\r\n\\]{{1,8000}}+)(?:\]\]>|(?:{_NEXT_LINE})?</))",
    "block": rf": [|>][+-]?(?={_BREAK})",
    "fallback": rf"(?:{_QUOTE}[\])])? ?(?:\|\||\?\?|\?:|or) ?(?={_QUOTE})",
    "comparison": rf"{_QUOTE}?\]? ?[=!]==? ?(?={_QUOTE})",
    "assignment": rf"{_QUOTE}?\]?{_TYPE}?{_INDENT}(?:=>|<-|(?:::?|\?|\|\|)?=(?![=~])|:(?!:)-?"
    rf"(?: !!(?:str|binary))?|(?=\{{{_QUOTE}))",
    "argument": rf"(?:{_QUOTE},{_GAP}(?:default(?:_?value)? ?[=:] ?)?|\({_GAP})(?=[b@]?{_QUOTE})",
    "space": rf"{_QUOTE}?[ \t]{{1,40}}+(?:is:? )?(?![\s`-])",
}
_SEPARATOR = "(?i)" + "|".join(
    f"(?P<{kind}>{separator})" for kind, separator in _SEPARATORS.items()
)
# This pattern matches the rest of a name only if a separator could follow. Most names occur in
# prose or in calls, and rejecting them in the pattern is faster than doing so in Python.
_NAME_END = (
    r"""[\w.-]{0,40}+(?=[\\"'`\]:=>\[{<?|!\t\r]|\([\s\d+-]{0,99}+[b@]?[\\"'`]"""
    r"|,?\n?[ \t\d+-]{0,40}+\w{0,9}value"
    r"| (?![a-z]{2,7}+[\s,.)])| (?:is|or|as|string) |(?:(?<=word)|(?<=[\w-]pass)) )"
)
_SEARCHES = {stem: stem + rest + _NAME_END for stem, rest in STEMS.items()}
# This matches up to the opening quote of a value, which may be on the next line or inside a call.
_OPENING = (
    rf"{_INDENT}(?P<below>\(?{_NEXT_LINE})?"
    rf"(?P<call>(?:new )?(?:[\w.:\[\]]{{1,40}}+\({_GAP}){{1,2}})?"
    rf"(?:[bruLNE@{{]|\[(?={_QUOTE}[^,\]\n]{{1,200}}+[,\]]))?(?P<quote>{_QUOTE}{{3}}|{_QUOTE})"
)
# In any syntax, a long token of mixed case and digits soon after a secret's name counts as its
# value.
_NEARBY = (
    r"""(?![ .][a-z])(?s:.{1,60}?)(?<=["'> =])(?=\w{0,30}\d)(?=\w{0,20}[a-z])(?=\w{0,20}[A-Z])"""
    r"""([A-Za-z0-9]{20,200}+)(?=[\\"'<\s]|$)"""
)
# A quote followed by this pattern closes a string, as in `"password=" + value`, so no secret value
# starts there.
_AFTER_STRING = r"[ ,)\]}]|[+.;:]\W|\+[\w.]++\+$"
_BEFORE_BARE = rf"{_INDENT}({_NEXT_LINE})?+(?=[^\s,;)}}])"
_BARE = r"""[^\s"'`\\,;&<>)}]++"""
# On a line of its own or in a shell, an unquoted value may contain punctuation such as `,` and `;`.
_WHOLE = r"""[^\s"'`\\]+?(?=[,;)}\]]{0,9}+(?![^\s"'`\\])|&&|[,;][A-Za-z_]{1,40}+=)"""
_BLOCK_LINE = rf"""{_BREAK}{_GUTTER}(?P<indent> ++)(?P<line>[^\r\n\\"]++)"""
_LINE_START = rf"(?:^|{_BREAK}){_GUTTER}{_INDENT}(?:- |export )?$"
_UNINDENTED = rf"(?:^|{_BREAK}){_GUTTER} ?$"
# These commands take a name and a value with only a space between them, as in `ENV TOKEN abc`.
_SETTER = (
    r"(?i:(?:\b|\\n)(?:env|arg|define|setx?|setenv|set -\w+)|(?:machine|login) \S++[\s\d+-]{0,20}?"
    r"|config(?:ure)? set(?: \S+)?)[ \t]+[\w/:.]*$"
)
_SECRET_WORD = r"(?i)pass|pw|token|secret|key|cred|auth"
_NAME_CHARS = string.ascii_letters + string.digits + "_.-"
_LONGEST_QUOTED = 8192
_LOOK_BACK = 100

_Spans = Iterator[tuple[int, int]]


def named_credentials(text: str, lowered: str, stems: Iterable[str]) -> Iterator[Credential]:
    """Finds the secret values of all names that contain one of the stems, such as `pass`."""
    for stem in stems:
        position, search = 0, compiled(_SEARCHES[stem]).search
        while found := search(lowered, position):
            position = found.end()
            before = text[max(0, found.start() - _LOOK_BACK) : found.start()]
            head = before.rstrip(_NAME_CHARS)
            if head.endswith("\\"):  # The `n` of an escape such as `\n` is not part of the name.
                head = before[: len(head) + 1]
            name = text[found.start() - len(before) + len(head) : position]
            level, label = classify_name(name)
            if not level:
                continue
            if level > MaskLevel.RANDOM or name.lower().endswith("s"):
                near = compiled(_NEARBY).match(text, position)
                if near and is_random(near[1]):
                    yield Credential(*near.span(1), label)
            if separator := compiled(_SEPARATOR).match(text, position):
                assignment = _SecretName(name, head, separator, level, label)
                for start, position in assignment.secrets():
                    yield Credential(start, position, label)
                position = max(position, assignment.resume_at)


class _SecretName:
    """One occurrence of a secret's name, with the text before it and the separator after it."""

    def __init__(
        self, name: str, before: str, separator: re.Match[str], level: MaskLevel, label: str
    ):
        self.name, self.before, self.separator, self.label = name, before, separator, label
        self.text, self.kind = separator.string, separator.lastgroup
        self.is_flag = name.startswith("--") or (name[0] == "-" and before.endswith(" "))
        self.level = min(level, self._level_for_separator())
        self.resume_at = 0
        """Where the search should resume after a long value, so that it is not scanned again."""

    def secrets(self) -> _Spans:
        if not self.level:
            return
        if self.kind == "block":
            yield from self._block()
        elif self.kind == "element":
            if self._is_secret(self.separator["content"]):
                yield self.separator.span("content")
        elif opening := compiled(_OPENING).match(self.text, self.separator.end()):
            yield from self._quoted(opening)
        else:
            yield from self._bare()

    def _follows(self, pattern: str) -> bool:
        return bool(compiled(pattern).search(self.before))

    def _level_for_separator(self) -> MaskLevel:
        """The highest mask level for this separator, which is low if ordinary code uses it."""
        if self.is_flag:
            return MaskLevel.NOTHING if self.separator[0].startswith("`") else MaskLevel.ALL
        if self.name == "PASS" and self.text.startswith(": Test", self.separator.start()):
            return MaskLevel.NOTHING
        if self.separator[0] == " :" and self.before.endswith("? "):
            return MaskLevel.NOTHING  # This is a conditional expression: `a ? password : b`.
        if self.kind == "space":
            return self._level_after_space()
        if self.kind == "argument" and self.separator[0][0] != "(":
            if not self._follows(rf"\( ?{_QUOTE}$"):
                return MaskLevel.NOTHING  # The name is an item in a list of strings.
            return MaskLevel.ALL if self.name.isupper() else MaskLevel.ALL_BUT_WORDS
        if self.kind in ("argument", "comparison"):
            return self._cautious_level()
        return MaskLevel.ALL

    def _level_after_space(self) -> MaskLevel:
        if self.name.lower() == "pass":
            return MaskLevel.NOTHING
        if self.name.lower() == "password" and self.text.startswith("'", self.separator.end()):
            return (
                MaskLevel.ALL if self._follows(r"(?i)\b(?:user|role) ") else MaskLevel.ALL_BUT_WORDS
            )
        if (
            self.label == PASSWORD or not self.name.isalpha() or self.name.isupper()
        ) and self._follows(_SETTER):
            return MaskLevel.ALL
        return self._cautious_level()

    def _cautious_level(self) -> MaskLevel:
        return MaskLevel.ALL_BUT_WORDS if self.label == PASSWORD else MaskLevel.RANDOM

    def _block(self) -> _Spans:
        """Yields the lines of a YAML block scalar, which are indented further than its name."""
        position = self.separator.end()
        indent = len(self.before) - len(self.before.rstrip(" "))
        while found := compiled(_BLOCK_LINE).match(self.text, position):
            # A private key is left to `credentials.py`, which keeps its BEGIN and END lines.
            if position == self.separator.end():
                indent = max(indent, len(found["indent"]) - 1)
                if found["line"][0] == "-" or not self._is_secret(found["line"]):
                    return
            if len(found["indent"]) <= indent:
                return
            position = found.end()
            yield found.span("line")

    def _quoted(self, opening: re.Match[str]) -> _Spans:
        start, quote = opening.end(), opening["quote"]
        if quote == "`" and self.separator[0] == "=":
            self.level = min(
                self.level, MaskLevel.RANDOM
            )  # In a shell, backticks enclose a command.
        escapes = r"|\\[^n]" if len(quote) == 1 else ""
        inside = compiled(rf"(?:[^\n\\{quote[-1]}]++{escapes})++")
        body = inside.match(self.text, start, start + _LONGEST_QUOTED)
        if body and not self.text.startswith(quote, body.end()):
            # The quote is never closed, so only the first word counts as the value.
            body = compiled(_BARE).match(self.text, start)
            self.level = min(self.level, MaskLevel.ALL_BUT_WORDS)
        if opening["call"] or opening["below"]:
            self.level = min(self.level, self._cautious_level())
        if body and not compiled(_AFTER_STRING).match(body[0]) and self._is_secret(body[0]):
            yield body.span()

    def _bare(self) -> _Spans:
        gap = compiled(_BEFORE_BARE).match(self.text, self.separator.end())
        if not gap or (
            self.level == MaskLevel.RANDOM and not compiled(r"\S{12}").match(self.text, gap.end())
        ):
            return
        start, separator = gap.end(), self.separator[0] + gap[0]
        is_shell = self.is_flag or (separator == "=" and self.name.isupper())
        is_whole = not self.before.endswith(("?", "&", ";", "{", "(", ",")) and (
            is_shell or self._follows(_LINE_START)
        )
        found = compiled(_WHOLE if is_whole else _BARE).match(
            self.text, start, start + JUDGED_CHARS
        )
        if not found or (
            separator != "="
            and compiled(r"[a-z_:-]{2,}=(?![=\s]|$)").match(self.text, start, start + 40)
        ):
            return  # The value is empty, and what follows is at most the next setting.
        value, after = found[0], self.text[found.end() : found.end() + 20]
        self.resume_at = found.end() if len(value) > JUDGED_CHARS // 2 else 0
        if gap[1]:
            self.level = (
                MaskLevel.RANDOM if separator[0] == ":" and after[:1] != " " else MaskLevel.NOTHING
            )
        if self._is_secret(value) and self._is_literal(value, separator, after, is_shell):
            rest = (
                compiled(_BARE).match(self.text, found.end())
                if len(value) == JUDGED_CHARS
                else None
            )
            yield start, (rest or found).end()

    def _is_secret(self, value: str) -> bool:
        """Whether the value looks secret enough to mask at this name's level."""
        if self.level == MaskLevel.RANDOM:
            is_id = self.name.lower() == "key" and value.count("-") == 4
            shortest = 12 if self.name.isupper() or self.label == PASSWORD else 16
            is_token = len(value) >= shortest and not compiled(r"\s|^pk_").search(value[:80])
            return is_token and not is_id and is_random(value) and not is_placeholder(value)
        shortest = 1 if self.is_flag else 4 if self.label == PASSWORD else 6
        if not self.level or len(value) < shortest or is_placeholder(value):
            return False
        if " " in value or not (value.isascii() or compiled(r"\d").search(value)):
            # Text with spaces counts as a passphrase, unless it reads like a label or a message.
            is_message = compiled(r"^[^a-z]|(?:password|token|secret|key)\b|[.:?]$").search(value)
            return self.level == MaskLevel.ALL and not is_message
        if not is_words(value):
            return True
        if self.is_flag and value.islower() and value.isalpha():
            return True
        # A value that only repeats its name, as in `ACCESS_TOKEN = "access_token"`, is no secret.
        is_name = "." in value or {*words_of(value)} <= {
            *words_of(self.name),
            "x",
            "current",
            "new",
        }
        return self.level == MaskLevel.ALL and not (
            is_name and compiled(_SECRET_WORD).search(value)
        )

    def _is_literal(self, value: str, separator: str, after: str, is_shell: bool) -> bool:
        """Whether an unquoted value is a literal, and not a variable, an expression or prose."""
        if is_code(value, in_shell=is_shell):
            return False
        if is_shell:
            is_prose = self.kind == "space" and compiled(r",| [a-z']+ [a-z]").match(after)
            return not (self.is_flag and value.isalpha() and (value.isupper() or is_prose))
        is_in_list = after[:1] in (",", ")", "}") or (after[:1] == ";" and separator != "=")
        if not is_words(value):
            is_numbered = compiled(
                r"(?i)(?:\w*(?:pass(?:word)?|pwd?|token|key|secret|arg)|\w+_[a-z]+)_?\d"
            )
            is_variable = is_numbered.fullmatch(value[:80]) or (
                is_in_list and compiled(r"[A-Za-z_]+\d").fullmatch(value)
            )
            return is_random(value) or not is_variable
        # Plain words count as a literal only in the syntax of a shell, a URL or a YAML file.
        if is_in_list:
            return False
        if "-" in value:
            return separator != " = " or value.islower()
        if compiled(_SECRET_WORD + "|_").search(value):
            return bool(compiled(r"(?:my|super|top)[a-z]+").fullmatch(value))
        if separator == "=" or self.kind in ("space", "pair"):
            return True
        if separator == " = " and self.label == PASSWORD and self._follows(_UNINDENTED):
            # This is a line of an INI file. Code rarely copies a variable at its top level.
            return value.islower() and (after[:1] in "\r\n" or after[:2] in ("\\n", "\\r"))
        is_yaml = separator == ": " and (after[:1] != " " or after[:2] == " #")
        return is_yaml and value.islower() and (self.label == PASSWORD or self.name.isupper())
