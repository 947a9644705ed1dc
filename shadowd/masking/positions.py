"""Finds credentials by where they stand: in a header, after a program's option, beside a user."""

from collections.abc import Iterator

from shadowd.domain.text import compiled
from shadowd.masking.credentials import Credential
from shadowd.masking.names import PASSWORD, SECRET, STEMS, Hides, meaning
from shadowd.masking.values import is_stand_in, is_words

_Q = r"""\\{0,7}+["']"""
_QUOTED = rf"""{_Q}([^\n"'\\]{{3,200}}+){_Q}"""
_WORD = rf"""(?:{_QUOTED}|([^\s"'`\\-][^\s"'`\\]{{2,200}}+))"""
_USER = rf"""(?:{_Q}[^\n"'\\]{{0,80}}+{_Q}|[\w.]{{1,40}}+), ?"""
_REST = r"[^\n|;&]{0,200}?"

# A literal, an expression for lower-cased text whose last group is the value, and its label.
_PLACES = (
    ("bearer ", r"bearer +([\w.~+/=-]{8,})", SECRET),
    (
        "authorization",
        r"""authorization[\\"'\] ]{0,9}+(?:=>|[:=, ])?[\\"' ]{0,9}+"""
        r"(?:(?<!authorization )|(?=basic |bearer ))"
        r"(?:(?:basic|bearer|token|bot|api-?key|key|ssws|oauth) +([\w.~+/=:-]{4,})"
        r"|((?=[\w+/=-]{20})(?:[\w+/=-]{0,200}?\d[a-z]|[\w+/=-]{200})[\w+/=-]++))",
        SECRET,
    ),
    ("cookie", rf"""cookie(?:{_Q})?:? (?:{_Q})?([\w.-]{{1,80}}+=[^\n"'\\]{{8,}})""", SECRET),
    ("sig=", r"sig=(?<=[?&;]sig=)([\w%+/=]{16,})", SECRET),
    (
        "identified ",
        rf"identified (?:with \w{{1,40}} )?by (?:{_QUOTED}|(\w*?\d\w*+)(?=;))",
        PASSWORD,
    ),
    ("auth", rf"auth(?:entication)?(?: ?[=:] ?)?[(\[]{_USER}{_QUOTED}[)\]]", PASSWORD),
    ("credential", rf"credentials?\({_USER}{_QUOTED}[,)]", PASSWORD),
    ("login(", rf"login\({_USER}{_QUOTED}\)", PASSWORD),
    ("connect", rf"connect(?:ion)?\({_USER}{_USER}{_QUOTED}[,)]", PASSWORD),
    (
        "-securestring",
        rf"-securestring (?:-string |-asplaintext |-force ){{0,3}}{_QUOTED}",
        PASSWORD,
    ),
    ("@tcp(", r"""(?<![\w.-])[\w.-]{1,60}+:([^\s"'\\]{3,100}?)@tcp\(""", PASSWORD),
    ("@", r"sqlplus (?:-\w )?\w{1,60}+/([^\s@]{3,100}+)@", PASSWORD),
    ("@", r"oracle:\w{3,4}:\w{1,60}+/([^\s@]{3,100}+)@", PASSWORD),
    ("htpasswd", rf"htpasswd -\w{{0,4}}b\w{{0,4}} (?:\S{{1,99}}+ ){{1,2}}{_WORD}", PASSWORD),
    (
        "chpasswd",
        r"""echo [\\"']{0,4}+[\w.-]{1,60}+:([^\s"'\\]{3,200}+)[\\"' ]{0,9}+"""
        r"""\| ?(?:sudo )?chpasswd""",
        PASSWORD,
    ),
    (
        "echo ",
        rf"echo (?:-n )?{_WORD} ?\|{_REST}"
        r"(?:-stdin|--with-token|sudo -s|secret (?:set|put|create))",
        PASSWORD,
    ),
)
# A short option, the programs to which it gives a password, and how it does.
_OPTIONS = {
    "p": (
        (r"mysql\w*|mariadb[\w-]*|7za?|(?:un)?rar", _WORD),
        (
            r"login|twine|sshpass|mongo(?:sh|dump|restore|import|export)?|cqlsh|cypher-shell",
            f"[ =]?{_WORD}",
        ),
    ),
    "P": ((r"sqlcmd|bcp|(?:un)?zip|ipmitool|mosquitto_[ps]ub", f" ?{_WORD}"),),
    "k": ((r"openssl", f" {_WORD}"),),
    "a": ((r"(?:redis|valkey)-cli", f" {_WORD}"),),
    "w": ((r"ldap[a-z]+|add-generic-password", f" {_WORD}"),),
    "U": ((r"smbclient", rf""" (?:{_Q})?[^\s%]{{1,80}}+%([^\s"'\\]{{3,200}}+)"""),),
    "u": (
        (r"curl", rf""" (?:{_Q})?([\w-]{{16,200}}+):(?![^\s"'\\])"""),
        (r"curl", rf"""(?:ser)?[ =]?(?:{_Q})?[\w.@/+-]{{0,80}}+:([^\s"'`\\]{{3,200}}+)"""),
    ),
}
OPTION = r" -(?:-(?=user[ =]))?([pPakwUu])"
_INSERT = (
    r"insert into [^\s(]{1,80}+ ?\(([^()]{1,500}+)\)"
    r"[\s\\n\d+-]{0,40}+values ?\(([^\n]{1,1000})"
)
_SQL_VALUE = r"'([^']*+)'|[^,' ](?:\([^()]{0,200}+\)|[^,'])*+"
_PORTS = r"\d{1,5}:\d"
_LOOK_BACK = 300
# Each scan of the text costs, so a literal that holds a stem is sought only where the stem is.
_BY_HINT: dict[str, list[tuple[str, str, str]]] = {}
for _place in _PLACES:
    _hint = next((stem for stem in (*STEMS, "@") if stem in _place[0]), _place[0])
    _BY_HINT.setdefault(_hint, []).append(_place)
HINTS = (*_BY_HINT, " -")


def placed_credentials(text: str, lowered: str, hints: list[str]) -> Iterator[Credential]:
    for literal, place, label in (each for hint in hints for each in _BY_HINT.get(hint, ())):
        if literal in lowered:
            for found in compiled(place).finditer(lowered):
                start, end = found.span(found.lastindex or 0)
                value = text[start:end]
                is_prose = literal in ("bearer ", "connect", "auth", "login(") and is_words(value)
                if not is_prose and not is_stand_in(value):
                    yield Credential(start, end, label)
    if " -" in hints:
        yield from _after_options(text)
    if "pass" in hints and "insert into" in lowered:
        yield from _inserted(text, lowered)


def _inserted(text: str, lowered: str) -> Iterator[Credential]:
    """The values of a secret's column in the first row of an SQL `INSERT`."""
    for insert in compiled(_INSERT).finditer(lowered):
        values = compiled(_SQL_VALUE).finditer(text, *insert.span(2))
        for column, value in zip(insert[1].split(","), values, strict=False):
            hides, label = meaning(column.strip(' `"'))
            if hides > Hides.RANDOM and value[1] and not is_stand_in(value[1]):
                yield Credential(*value.span(1), label)


def _after_options(text: str) -> Iterator[Credential]:
    for option in compiled(OPTION).finditer(text):
        for programs, form in _OPTIONS[option[1]]:
            found = compiled(form).match(text, option.end())
            if found and _is_given_to(programs, text, option.start()):
                start, end = found.span(found.lastindex or 0)
                if not is_stand_in(text[start:end]) and not compiled(_PORTS).match(text, start):
                    yield Credential(start, end, PASSWORD)


def _is_given_to(programs: str, text: str, option: int) -> bool:
    before = text[max(0, option - _LOOK_BACK) : option + 1]
    continued = compiled(r"\\{1,2}(?:\r?\n|\\n)").sub(" ", before)
    command = compiled(r"\n|\\n|[|;&] ").split(continued)[-1]
    # Once sshpass has named ssh, `-p` is a port.
    program = rf"(?<!\w)(?<!\w-)(?:{programs})(?:\.exe)? (?!.*\b(?:ssh|scp) )"
    return bool(compiled(program).search(command))
