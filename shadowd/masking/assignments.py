"""Finds credentials by the name they are given, in settings, markup, commands and code.

Three questions, in turn: is it a secret's name, what joins it to a value, and is that a literal?
Each name is looked at within a bounded reach, so the work is linear in the text.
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
    Hides,
    is_code,
    is_random,
    is_stand_in,
    is_words,
    meaning,
    words_of,
)

# Quotes and line breaks may be escaped for JSON. A line may begin with a number or a diff's sign.
_Q = r"""(?:\\{0,7}+["'`])"""
_BREAK = r"(?:\r?\n|\\{1,4}+(?:r\\{1,4}+)?n)"
_GUTTER = r"(?: {0,8}+\d{1,7}+(?:\\{1,4}t|[\t:|→ ]))?+[+-]?+"
_INDENT = r"(?:[ \t]|\\{1,4}t){0,80}+"
_NEXT_LINE = rf"(?:\\{{1,2}}(?={_BREAK}))?{_BREAK}{_GUTTER}{_INDENT}"
_GAP = rf"{_INDENT}(?:{_NEXT_LINE})?"
_TYPE = r"(?:: ?[\w&][\w&'\[\]<>|?. ]{0,30}?(?= =)|:\w{1,9}(?==)| (?:as )?string|\[\w{0,20}\])"

# What joins a name to its value. The first that fits is taken.
_JOINTS = {
    "pair": rf"{_Q}?(?: type={_Q}\w{{1,20}}{_Q})?,?{_GAP}{_Q}?"
    rf"(?:parameter|default|android:)?value{_Q}? ?[:=] ?"
    rf"|{_Q}? --(?:value|body)[ =]"
    rf"|{_Q} \{{(?:{_GAP}(?:type|description|sensitive) [^\n\\]{{0,99}}+){{0,3}}{_GAP}default +=",
    "element": rf"""(?:</(?:key|name)>{_GAP}<(?:string|value)|{_Q}"""
    rf"""|(?: [\w:]{{1,30}}={_Q}[^<>"']{{0,200}}{_Q}){{0,3}})>(?:<!\[CDATA\[)?{_GAP}"""
    rf"(?=(?P<content>[^<>\]\r\n\\]{{1,8000}}+)(?:\]\]>|(?:{_NEXT_LINE})?</))",
    "block": rf": [|>][+-]?(?={_BREAK})",
    "fallback": rf"(?:{_Q}[\])])? ?(?:\|\||\?\?|\?:|or) ?(?={_Q})",
    "comparison": rf"{_Q}?\]? ?[=!]==? ?(?={_Q})",
    "assignment": rf"{_Q}?\]?{_TYPE}?{_INDENT}(?:=>|<-|(?:::?|\?|\|\|)?=(?![=~])|:(?!:)-?"
    rf"(?: !!(?:str|binary))?|(?=\{{{_Q}))",
    "argument": rf"(?:{_Q},{_GAP}(?:default(?:_?value)? ?[=:] ?)?|\({_GAP})(?=[b@]?{_Q})",
    "space": rf"{_Q}?[ \t]{{1,40}}+(?:is:? )?(?![\s`-])",
}
_JOINT = "(?i)" + "|".join(f"(?P<{kind}>{joint})" for kind, joint in _JOINTS.items())
# Most names stand in prose or in a call, and are passed over without leaving `re`.
_NAME_END = (
    r"""[\w.-]{0,40}+(?=[\\"'`\]:=>\[{<?|!\t\r]|\([\s\d+-]{0,99}+[b@]?[\\"'`]"""
    r"|,?\n?[ \t\d+-]{0,40}+\w{0,9}value"
    r"| (?![a-z]{2,7}+[\s,.)])| (?:is|or|as|string) |(?:(?<=word)|(?<=[\w-]pass)) )"
)
_SEARCHES = {stem: stem + rest + _NAME_END for stem, rest in STEMS.items()}
_OPENING = (
    rf"{_INDENT}(?P<below>\(?{_NEXT_LINE})?"
    rf"(?P<call>(?:new )?(?:[\w.:\[\]]{{1,40}}+\({_GAP}){{1,2}})?"
    rf"(?:[bruLNE@{{]|\[(?={_Q}[^,\]\n]{{1,200}}+[,\]]))?(?P<quote>{_Q}{{3}}|{_Q})"
)
# Whatever the syntax, a token of mixed case and digits just after a secret's name is its value.
_NEARBY = (
    r"""(?![ .][a-z])(?s:.{1,60}?)(?<=["'> =])(?=\w{0,30}\d)(?=\w{0,20}[a-z])(?=\w{0,20}[A-Z])"""
    r"""([A-Za-z0-9]{20,200}+)(?=[\\"'<\s]|$)"""
)
# What follows a quote that closes a string, as in `"password=" + value`.
_AFTER_STRING = r"[ ,)\]}]|[+.;:]\W|\+[\w.]++\+$"
_BEFORE_BARE = rf"{_INDENT}({_NEXT_LINE})?+(?=[^\s,;)}}])"
_BARE = r"""[^\s"'`\\,;&<>)}]++"""
# On a line of its own or in a shell, a value may hold the signs that elsewhere would end it.
_WHOLE = r"""[^\s"'`\\]+?(?=[,;)}\]]{0,9}+(?![^\s"'`\\])|&&|[,;][A-Za-z_]{1,40}+=)"""
_BLOCK_LINE = rf"""{_BREAK}{_GUTTER}(?P<indent> ++)(?P<line>[^\r\n\\"]++)"""
_LINE_START = rf"(?:^|{_BREAK}){_GUTTER}{_INDENT}(?:- |export )?$"
# What stands before a name that takes its value after a space.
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
    for stem in stems:
        position, search = 0, compiled(_SEARCHES[stem]).search
        while found := search(lowered, position):
            position = found.end()
            before = text[max(0, found.start() - _LOOK_BACK) : found.start()]
            head = before.rstrip(_NAME_CHARS)
            if head.endswith("\\"):  # The letter of an escape is no part of the name.
                head = before[: len(head) + 1]
            name = text[found.start() - len(before) + len(head) : position]
            hides, label = meaning(name)
            if not hides:
                continue
            if hides > Hides.RANDOM or name.lower().endswith("s"):
                near = compiled(_NEARBY).match(text, position)
                if near and is_random(near[1]):
                    yield Credential(*near.span(1), label)
            if joint := compiled(_JOINT).match(text, position):
                site = _Site(name, head, joint, hides, label)
                for start, position in site.secrets():
                    yield Credential(start, position, label)
                position = max(position, site.judged_to)


class _Site:
    """A secret's name, with what stands around it."""

    def __init__(self, name: str, before: str, joint: re.Match[str], hides: Hides, label: str):
        self.name, self.before, self.joint, self.label = name, before, joint, label
        self.text, self.kind = joint.string, joint.lastgroup
        self.is_flag = name.startswith("--") or (name[0] == "-" and before.endswith(" "))
        self.hides = min(hides, self._most_hidden())
        self.judged_to = 0
        """A name inside a harmless value gets its own turn, unless that value is a long one."""

    def secrets(self) -> _Spans:
        if not self.hides:
            return
        if self.kind == "block":
            yield from self._block()
        elif self.kind == "element":
            if self._is_secret(self.joint["content"]):
                yield self.joint.span("content")
        elif opening := compiled(_OPENING).match(self.text, self.joint.end()):
            yield from self._quoted(opening)
        else:
            yield from self._bare()

    def _follows(self, pattern: str) -> bool:
        return bool(compiled(pattern).search(self.before))

    def _most_hidden(self) -> Hides:
        """Where the joint has other uses, the value must speak for itself."""
        if self.is_flag:
            return Hides.NOTHING if self.joint[0].startswith("`") else Hides.ALL
        if self.name == "PASS" and self.text.startswith(": Test", self.joint.start()):
            return Hides.NOTHING
        if self.joint[0] == " :" and self.before.endswith("? "):
            return Hides.NOTHING  # A conditional expression.
        if self.kind == "space":
            return self._most_after_space()
        if self.kind == "argument" and self.joint[0][0] != "(":
            if not self._follows(rf"\( ?{_Q}$"):
                return Hides.NOTHING  # A list.
            return Hides.ALL if self.name.isupper() else Hides.ALL_BUT_WORDS
        if self.kind in ("argument", "comparison"):
            return self._doubtful()
        return Hides.ALL

    def _most_after_space(self) -> Hides:
        if self.name.lower() == "pass":
            return Hides.NOTHING
        if self.name.lower() == "password" and self.text.startswith("'", self.joint.end()):
            return Hides.ALL if self._follows(r"(?i)\b(?:user|role) ") else Hides.ALL_BUT_WORDS
        if (
            self.label == PASSWORD or not self.name.isalpha() or self.name.isupper()
        ) and self._follows(_SETTER):
            return Hides.ALL
        return self._doubtful()

    def _doubtful(self) -> Hides:
        return Hides.ALL_BUT_WORDS if self.label == PASSWORD else Hides.RANDOM

    def _block(self) -> _Spans:
        """The lines of a YAML block: those that are indented further than its name."""
        position = self.joint.end()
        indent = len(self.before) - len(self.before.rstrip(" "))
        while found := compiled(_BLOCK_LINE).match(self.text, position):
            # A private key has a rule of its own, which leaves its first and last line.
            if position == self.joint.end():
                indent = max(indent, len(found["indent"]) - 1)
                if found["line"][0] == "-" or not self._is_secret(found["line"]):
                    return
            if len(found["indent"]) <= indent:
                return
            position = found.end()
            yield found.span("line")

    def _quoted(self, opening: re.Match[str]) -> _Spans:
        start, quote = opening.end(), opening["quote"]
        if quote == "`" and self.joint[0] == "=":
            self.hides = min(self.hides, Hides.RANDOM)  # A shell runs it.
        escapes = r"|\\[^n]" if len(quote) == 1 else ""
        inside = compiled(rf"(?:[^\n\\{quote[-1]}]++{escapes})++")
        body = inside.match(self.text, start, start + _LONGEST_QUOTED)
        if body and not self.text.startswith(quote, body.end()):
            body = compiled(_BARE).match(self.text, start)  # Unclosed, it holds one word.
            self.hides = min(self.hides, Hides.ALL_BUT_WORDS)
        if opening["call"] or opening["below"]:
            self.hides = min(self.hides, self._doubtful())
        if body and not compiled(_AFTER_STRING).match(body[0]) and self._is_secret(body[0]):
            yield body.span()

    def _bare(self) -> _Spans:
        gap = compiled(_BEFORE_BARE).match(self.text, self.joint.end())
        if not gap or (
            self.hides == Hides.RANDOM and not compiled(r"\S{12}").match(self.text, gap.end())
        ):
            return
        start, joint = gap.end(), self.joint[0] + gap[0]
        is_shell = self.is_flag or (joint == "=" and self.name.isupper())
        is_whole = not self.before.endswith(("?", "&", ";", "{", "(", ",")) and (
            is_shell or self._follows(_LINE_START)
        )
        found = compiled(_WHOLE if is_whole else _BARE).match(
            self.text, start, start + JUDGED_CHARS
        )
        if not found or (
            joint != "="
            and compiled(r"[a-z_:-]{2,}=(?![=\s]|$)").match(self.text, start, start + 40)
        ):
            return  # Nothing, or the next setting.
        value, after = found[0], self.text[found.end() : found.end() + 20]
        self.judged_to = found.end() if len(value) > JUDGED_CHARS // 2 else 0
        if gap[1]:
            self.hides = Hides.RANDOM if joint[0] == ":" and after[:1] != " " else Hides.NOTHING
        if self._is_secret(value) and self._is_literal(value, joint, after, is_shell):
            rest = (
                compiled(_BARE).match(self.text, found.end())
                if len(value) == JUDGED_CHARS
                else None
            )
            yield start, (rest or found).end()

    def _is_secret(self, value: str) -> bool:
        """Whether this would be a secret, if it were a literal."""
        if self.hides == Hides.RANDOM:
            is_id = self.name.lower() == "key" and value.count("-") == 4
            shortest = 12 if self.name.isupper() or self.label == PASSWORD else 16
            is_token = len(value) >= shortest and not compiled(r"\s|^pk_").search(value[:80])
            return is_token and not is_id and is_random(value) and not is_stand_in(value)
        shortest = 1 if self.is_flag else 4 if self.label == PASSWORD else 6
        if not self.hides or len(value) < shortest or is_stand_in(value):
            return False
        if " " in value or not (value.isascii() or compiled(r"\d").search(value)):
            # A passphrase, unless it reads like a label or a message.
            is_message = compiled(r"^[^a-z]|(?:password|token|secret|key)\b|[.:?]$").search(value)
            return self.hides == Hides.ALL and not is_message
        if not is_words(value):
            return True
        if self.is_flag and value.islower() and value.isalpha():
            return True
        # Such as `ACCESS_TOKEN = "access_token"`, which only names itself.
        is_name = "." in value or {*words_of(value)} <= {
            *words_of(self.name),
            "x",
            "current",
            "new",
        }
        return self.hides == Hides.ALL and not (is_name and compiled(_SECRET_WORD).search(value))

    def _is_literal(self, value: str, joint: str, after: str, is_shell: bool) -> bool:
        """Whether a value without quotes is itself, and no variable, expression or prose."""
        if is_code(value, in_shell=is_shell):
            return False
        if is_shell:
            is_prose = self.kind == "space" and compiled(r",| [a-z']+ [a-z]").match(after)
            return not (self.is_flag and value.isalpha() and (value.isupper() or is_prose))
        is_in_list = after[:1] in (",", ")", "}") or (after[:1] == ";" and joint != "=")
        if not is_words(value):
            is_numbered = compiled(
                r"(?i)(?:\w*(?:pass(?:word)?|pwd?|token|key|secret|arg)|\w+_[a-z]+)_?\d"
            )
            is_variable = is_numbered.fullmatch(value[:80]) or (
                is_in_list and compiled(r"[A-Za-z_]+\d").fullmatch(value)
            )
            return is_random(value) or not is_variable
        # Plain words are a variable or prose, except in the manner of a shell, URL or YAML file.
        if is_in_list:
            return False
        if "-" in value:
            return joint != " = " or value.islower()
        if compiled(_SECRET_WORD + "|_").search(value):
            return bool(compiled(r"(?:my|super|top)[a-z]+").fullmatch(value))
        if joint == "=" or self.kind in ("space", "pair"):
            return True
        is_yaml = joint == ": " and (after[:1] != " " or after[:2] == " #")
        return is_yaml and value.islower() and (self.label == PASSWORD or self.name.isupper())
