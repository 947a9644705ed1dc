"""Finds credentials by the name they are given: assignments, flags and HTTP headers."""

import re
from collections.abc import Iterator

from shadowd.domain.patterns import compiled
from shadowd.masking.credentials import Credential

PASSWORD = "a password"
SECRET = "a secret key or token"

# Each name is searched on its own in lower-cased text: `re` is fast only on a leading literal.
_NAMES = (
    ("pass", r"pass(?:word|wd|phrase|(?<=[_.]pass))", PASSWORD),
    ("_pwd", r"_pwd", PASSWORD),
    ("secret", r"secret(?:_key_base)?", SECRET),
    ("token", r"token", SECRET),
    ("key", r"key(?:(?<=apikey)|(?<=[a-z0-9][_.-]key)|(?<=[st]key)|(?<=privatekey))", SECRET),
    ("credential", r"credentials?", SECRET),
    ("_auth", r"_auth", SECRET),
)
_KEY_OWNERS = (
    *("api", "access", "secret", "private", "auth", "signing", "encryption", "master", "account"),
    *("license", "subscription", "app", "client", "service", "role", "admin"),
)
_SEPARATOR = (
    r"""(?:\\{0,7}+["'])?\]?(?::[ ]?&?(?:str|string)(?=[ ]?=))?"""
    r"""(?P<separator>[ \t]{0,20}+(?::=|=>|=(?!=)|:(?!:)|(?<=["']),(?=[ ]?\\{0,7}["']))"""
    r"""[ \t]{0,20}+|[ ](?=[^\s-]))"""
)
_QUOTED = r"""[bru]?(?P<quote>\\{0,7}+["'`])"""
_BARE = r"""[^\s"'`\\,;&<>)}]++"""
_HEADERS = (
    ("bearer ", r"bearer +([\w.~+/=-]{8,})"),
    (
        "authorization",
        r"""authorization[\\"'\] ]{0,9}+[:=,][\\"' ]{0,9}+"""
        r"(?:(?:basic|bearer|token|bot|apikey) +([\w.~+/=-]{4,})"
        r"|((?=[\w+/=-]{20})(?:[\w+/=-]{0,200}?\d[a-z]|[\w+/=-]{200})[\w+/=-]++))",
    ),
    ("cookie: ", r"""cookie: ([\w.-]{1,80}+=[^\n"'\\]{8,})"""),
    ("curl ", r""" (?:-u|--user)[ =][\\"']{0,4}+[\w.@-]{1,80}+:([^\s"'\\$][^\s"'\\]++)"""),
    ("mysql", r"""mysql(?:dump|admin)? [^\n|;&]{0,120}?(?<= )-p([^\s"'\\$]{4,})"""),
    ("login ", r""" login (?:[^\n|;&]{0,120}? )?-p[ =]?[\\"']{0,4}+([^\s"'\\$]{4,})"""),
    ("set ", r"""set [\w.:/-]{0,80}?(?:secret\w*+|password|token) [\\"']{0,4}+([\w+/=.-]{16,})"""),
    (
        "value",
        r"""name[\\"']{0,4}+: ?[\\"']{0,4}+\w{0,40}?(?:api_?key|secret|token|password)\w{0,20}+"""
        r"""[\\"',\s]{1,40}+value[\\"']{0,4}+: ?[\\"']{0,4}+([^\s"'\\${<][^\s"'\\]{5,})""",
    ),
    ("sshpass", r"""sshpass -p ?[\\"']{0,4}+([^\s"'\\$]{3,})"""),
)
NAME_HINTS = tuple(rule[0] for rule in (*_NAMES, *_HEADERS))
_REFERENCE = r"[$<{%*/~]|\.\.?[/.]|https?://|[A-Z]+(?:_[A-Z]+)+$"
_NOT_A_VALUE = (
    r"(?i:none|null|nil|true|false|undefined|str|string|bytes|int|bool|boolean|any|number|text"
    r"|required|optional|self|await|new|yes|no|to|is|and|or|for|the|in|if|as|with|when|was|flag"
    r"|option|argument|value|write|read|include|omit|same-origin|inherit)\W*"
)
_EXPRESSION = r"[!&*@]?[A-Za-z_][\w.?:!-]*+[(\[].*|[A-Za-z_]\w*+(?:(?:[?!]?\.|::)[A-Za-z_]\w*+)+\W?"
_LONGEST_QUOTED = 8192


def named_credentials(text: str) -> Iterator[Credential]:
    # Unlike `str.lower`, this never changes an offset.
    lowered = text.encode("ascii", "replace").lower().decode()
    for literal, name, label in _NAMES:
        if literal in lowered:
            yield from _assigned(text, lowered, name, label)
    for literal, header in _HEADERS:
        if literal in lowered:
            for found in compiled(header).finditer(lowered):
                start, end = found.span(found.lastindex or 0)
                if literal != "bearer " or not _is_words(text[start:end]):
                    yield Credential(start, end, SECRET)


def _assigned(text: str, lowered: str, name: str, label: str) -> Iterator[Credential]:
    position = 0
    search = compiled(name + _SEPARATOR).search
    while found := search(lowered, position):
        position = found.end()
        before = lowered[max(0, found.start() - 40) : found.start()]
        if name.startswith("key") and not before.rstrip("_.-").endswith(_KEY_OWNERS):
            continue
        is_flag = bool(compiled(r"(?<![\w-])--[\w-]*+$").search(before))
        separator = found["separator"]
        if separator == " " and not is_flag:
            continue
        is_setter = before.rpartition("(")[2].lstrip("\\\"'").replace("_", "a").isalnum()
        if "," in separator and not (
            is_flag or ("(" in before and is_setter and _shouts(text, found))
        ):
            continue
        if opening := compiled(_QUOTED).match(text, position):
            start = opening.end()
            position = end = _closing(text, start, opening["quote"])
            is_secret = _is_literal_secret(text[start:end], label, is_flag)
        elif bare := compiled(_BARE).match(text, position):
            start, end = bare.span()
            is_secret = _is_bare_secret(bare, separator, label, is_flag)
            # A name inside a rejected value gets its own turn, unless that would be quadratic.
            position = end if is_secret or end - start > 200 else position
        else:
            continue
        if is_secret:
            yield Credential(start, end, label)


def _shouts(text: str, name: re.Match[str]) -> bool:
    """Whether the name is that of an environment variable."""
    return text[name.start() : name.end()].isupper()


def _closing(text: str, start: int, quote: str) -> int:
    """Where a quoted value ends. An unclosed quote is taken to hold one word."""
    escapes = r"|\\." if len(quote) == 1 else ""
    body = compiled(rf"(?:[^\n\\{quote[-1]}]++{escapes})*+").match(text, start)
    if body and text.startswith(quote, body.end()) and body.end() - start < _LONGEST_QUOTED:
        return body.end()
    word = compiled(_BARE).match(text, start)
    return word.end() if word else start


def _is_literal_secret(value: str, label: str, is_flag: bool) -> bool:
    if not value or _is_reference(value) or value[0] in " ,)" or "\\n" in value:
        return False
    if is_flag:
        return True
    if label == PASSWORD:
        return len(value) > 2 and not (" " in value and "password" in value.lower())
    return len(value) >= 6 and " " not in value and (len(value) >= 12 or not _is_words(value))


def _is_bare_secret(bare: re.Match[str], separator: str, label: str, is_flag: bool) -> bool:
    value = bare[0]
    if value[0] in "([|-=" or _is_reference(value) or not any(map(str.isalnum, value[:20])):
        return False
    looks_random = len(compiled(r"\d++").findall(value[:80])) >= (2 if separator == "=" else 4)
    if compiled(_EXPRESSION).fullmatch(value) and not looks_random:
        return False
    if is_flag:
        return not value.isupper() or not value.isalpha()
    after = bare.string[bare.end() : bare.end() + 1]
    if not _is_words(value):
        in_code = separator != "=" and len(value) < 12 and after in (",", ")", ";")
        return len(value) >= (4 if label == PASSWORD else 6) and not in_code
    # Plain words are a variable or prose, except in the manner of a shell, URL or YAML file.
    if after in (",", ")", "}", ";") or compiled(r"(?i)pass|pw|token|secret|key$").search(value):
        return separator == "=" and value in ("secret", "password") and after not in (",", ")")
    if separator == "=":
        return len(value) >= 4
    return label == PASSWORD and separator == ": " and after != " " and value.islower()


def _is_reference(value: str) -> bool:
    """A variable, template, path or type that stands where a credential would."""
    if compiled(_NOT_A_VALUE).fullmatch(value):
        return True
    is_random = len(value) >= 12 and compiled(r"[/$*%](?=\w*+[^a-z]*+$)|[/$*%][\w+/=]*?\d").match(
        value[:80]
    )
    if is_random and value[1:] != value[1:].upper() and value.count("/") < 2:
        return False
    return bool(compiled(_REFERENCE).match(value))


def _is_words(value: str) -> bool:
    """Letters alone, and not so many changes of case that they look random."""
    return bool(
        compiled(r"(?:[A-Z]?[a-z]{2,24}+|[A-Z]{2,24}(?![a-z])|[_.:-])++").fullmatch(value[:200])
        and max(map(len, re.split(r"[^a-z]", value[:200]))) < 20
    )
