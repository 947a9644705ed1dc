"""Finds credentials by their shape or by their position.

Shapes are vendors' keys, JWTs, private keys and passwords in URLs. Positions are places such as an
HTTP header or a program's password option.

Each pattern runs only if the text contains its literal part. All quantifiers are bounded or
possessive, so the time is linear in the length of the text.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from shadowd.domain.text import compiled
from shadowd.masking.heuristics import (
    PASSWORD,
    SECRET,
    STEMS,
    MaskLevel,
    classify_name,
    is_placeholder,
    is_words,
)


class Credential(NamedTuple):
    start: int
    end: int
    label: str
    """The kind of credential, in the words that a report uses."""


PRIVATE_KEY = "a private key"
URL_PASSWORD = "a password in a URL"
JWT = "a JSON Web Token"

# Each row has a key's literal prefix, a pattern for the rest of it, and its label.
_VENDORS = (
    ("sk-", r"[\w-]{16,}", "an API key"),
    ("k_live_", r"(?<=[sr]k_live_)\w{10,}", "a Stripe key"),
    ("k_test_", r"(?<=[sr]k_test_)\w{10,}", "a Stripe test key"),
    ("whsec_", r"[A-Za-z0-9+/=]{20,}", "a webhook secret"),
    *((f"gh{kind}_", r"[A-Za-z0-9]{20,}", "a GitHub token") for kind in "pousr"),
    ("github_pat_", r"\w{20,}", "a GitHub token"),
    ("glpat-", r"[\w-]{16,}", "a GitLab token"),
    ("AKIA", r"[A-Z0-9]{16,}", "an AWS access key"),
    ("ASIA", r"[A-Z0-9]{16}\b", "an AWS access key"),
    ("LTAI", r"[A-Za-z0-9]{12,}", "an Alibaba Cloud key"),
    ("AKID", r"[A-Za-z0-9]{28,}", "a Tencent Cloud key"),
    ("AIza", r"[\w-]{30,}", "a Google API key"),
    ("GOCSPX-", r"[\w-]{20,}", "a Google client secret"),
    ("ya29.", r"[\w.-]{20,}", "a Google access token"),
    ("xox", r"[abeprs]-[\w-]{10,}", "a Slack token"),
    ("xapp-", r"\d-[\w-]{10,}", "a Slack token"),
    ("npm_", r"[A-Za-z0-9]{30,}", "an npm token"),
    ("pypi-", r"Ag[\w-]{30,}", "a PyPI token"),
    ("hf_", r"[A-Za-z0-9]{30,}", "a Hugging Face token"),
    ("gsk_", r"[A-Za-z0-9]{30,}", "a Groq key"),
    ("xai-", r"[A-Za-z0-9]{30,}", "an xAI key"),
    ("pplx-", r"[A-Za-z0-9]{30,}", "a Perplexity key"),
    ("r8_", r"[A-Za-z0-9]{30,}", "a Replicate token"),
    ("jina_", r"[A-Za-z0-9]{20}[\w-]{10,}", "a Jina key"),
    ("ctx7sk-", r"[\w-]{20,}", "a Context7 key"),
    ("SG.", r"[\w-]{16,32}\.[\w-]{16,}", "a SendGrid key"),
    ("dop_v1_", r"[a-f0-9]{40,}", "a DigitalOcean token"),
    ("dckr_pat_", r"[\w-]{20,}", "a Docker token"),
    ("shpat_", r"[a-fA-F0-9]{32,}", "a Shopify token"),
    ("lin_api_", r"[A-Za-z0-9]{30,}", "a Linear key"),
    ("hvs.", r"[\w-]{24,}", "a Vault token"),
    ("AGE-SECRET-KEY-", r"[A-Z0-9]{40,}", PRIVATE_KEY),
    ("eyJ", r"[\w-]{8,300}+\.[\w-]{8,}+(?:\.[\w-]*+)?", JWT),
)
_ANY_PREFIX = "|".join(re.escape(vendor[0]) for vendor in _VENDORS)
_WEBHOOKS = (
    ("hooks.slack.com/services/", r"[\w/]{20,}", "a Slack webhook"),
    ("discord.com/api/webhooks/", r"[\w/-]{40,}", "a Discord webhook"),
)
# A key must not follow a letter or digit, unless that ends an escape such as \n, %3D or a colour
# code.
_BOUNDARY = r"(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2})|(?<=\[[0-9]m)|(?<=[\[;][0-9]{2}m)"
_URL_PASSWORD = r"""://[^\s/:"'\\]{0,100}+:(?!\d++[/?#])([^\s/"'\\]{1,200})@(?=[\w\[$<{])"""
_URL_TOKEN = r"://([\w%-]{12,200}+)(?::x-oauth-basic|:)?@"
_KEY_HEADER = r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
_BARE_KEY_BODY = r"(?:[A-Za-z0-9+/=\s]++|\\++[nr/])++(?=-----END)"
_KEY_LINE = r"(?<!\\)\\++[nrt]|([A-Za-z0-9+/=]++)"
_WORD_SHAPE = bytes(b"x"[0] if chr(c).isalnum() or chr(c) in "_-" else 32 for c in range(256))
_LONG_WORD, _PREFIX_REACH = b"x" * 15, 5
_LONG_WORDS = re.compile(_LONG_WORD + b"x*+")
_WHOLE_KEY_LINE = 32
_FIRST_LINE_GAP, _LINE_GAP = 160, 40


def shaped_credentials(text: str) -> Iterator[Credential]:
    if suspects := _around_long_words(text):
        for prefix, rest, label in _VENDORS:
            if prefix in suspects:
                yield from _vendor_keys(text, prefix, rest, label)
        if "hooks" in text:
            for prefix, rest, label in _WEBHOOKS:
                if prefix in text:
                    yield from _vendor_keys(text, prefix, rest, label)
    if "PRIVATE KEY" in text:
        for header in compiled(_KEY_HEADER).finditer(text):
            yield from _key_lines(text, header.end())
    if "@" in text and "://" in text:
        for url in compiled(_URL_PASSWORD).finditer(text):
            if not is_placeholder(url[1]):
                yield Credential(*url.span(1), URL_PASSWORD)
        for url in compiled(_URL_TOKEN).finditer(text):
            if not is_words(url[1]):
                yield Credential(*url.span(1), URL_PASSWORD)


def may_hold_key(short_text: str) -> bool:
    """A quick test that is true for every text with a vendor's key in it, and for few others."""
    return _LONG_WORD in _shape(short_text) and (
        "hooks" in short_text or compiled(_ANY_PREFIX).search(short_text) is not None
    )


def _shape(text: str) -> bytes:
    """The text with `x` for each character of a word, and a space for every other character."""
    return text.encode("ascii", "replace").translate(_WORD_SHAPE)


def _around_long_words(text: str) -> str:
    """Extracts the long words of the text, each with the few characters before it."""
    # Every vendor's key contains a long word, and most text has few of them. Searching only around
    # them for key prefixes is much quicker.
    padded = " " * _PREFIX_REACH + text
    words = _LONG_WORDS.finditer(_shape(text))
    return " ".join({padded[word.start() : word.end() + _PREFIX_REACH] for word in words})


def _vendor_keys(text: str, prefix: str, rest: str, label: str) -> Iterator[Credential]:
    lead = 1 if prefix.startswith("k_") else 0  # Stripe's prefixes differ in their first letter.
    for key in _vendor_pattern(prefix, rest, lead).finditer(text):
        if not _is_hyphenated_words(key[0]):
            yield Credential(key.start() - lead, key.end(), label)


@cache
def _vendor_pattern(prefix: str, rest: str, lead: int) -> re.Pattern[str]:
    # The boundary is tested after the prefix, because `re` is fast only if a pattern starts with a
    # literal.
    boundary = f"(?<=(?:{_BOUNDARY}).{{{len(prefix) + lead}}})"
    return re.compile(re.escape(prefix) + boundary + rest, re.ASCII)


def _is_hyphenated_words(key: str) -> bool:
    """Whether an `sk-` match is only words, like the CSS class `sk-toggleable__label`."""
    words = key.replace("_", "-").split("-")
    return key.startswith("sk-") and all(
        len(word) < 14 and (not word or (word.isalpha() and word.islower()) or len(word) < 3)
        for word in words
    )


def _key_lines(text: str, start: int) -> Iterator[Credential]:
    """Finds the body of a private key after its header."""
    # The body is read line by line, because a key may be cut short, numbered, quoted or in a diff.
    if bare := compiled(_BARE_KEY_BODY).match(text, start):
        for line in compiled(_KEY_LINE).finditer(text, start, bare.end()):
            if line[1]:
                yield Credential(*line.span(), PRIVATE_KEY)
        return
    end = text.find("-----", start)
    reach, inside = start + _FIRST_LINE_GAP, False
    for line in compiled(_KEY_LINE).finditer(text, start, len(text) if end < 0 else end):
        if line.start() > reach:
            return
        if not line[1]:
            continue
        if len(line[1]) >= _WHOLE_KEY_LINE:
            reach, inside = line.end() + _LINE_GAP, True
            yield Credential(*line.span(), PRIVATE_KEY)
        elif inside and line.end() <= end <= line.end() + _LINE_GAP and not line[1].isdigit():
            yield Credential(*line.span(), PRIVATE_KEY)


_QUOTE = r"""\\{0,7}+["']"""
_QUOTED = rf"""{_QUOTE}([^\n"'\\]{{3,200}}+){_QUOTE}"""
_WORD = rf"""(?:{_QUOTED}|([^\s"'`\\-][^\s"'`\\]{{2,200}}+))"""
_USER = rf"""(?:{_QUOTE}[^\n"'\\]{{0,80}}+{_QUOTE}|[\w.]{{1,40}}+), ?"""
_REST = r"[^\n|;&]{0,200}?"

# Each row has a literal to look for first, a pattern for the lower-cased text, and a label. The
# last group that the pattern matches is the credential.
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
    (
        "cookie",
        rf"""cookie(?:{_QUOTE})?:? (?:{_QUOTE})?([\w.-]{{1,80}}+=[^\n"'\\]{{8,}})""",
        SECRET,
    ),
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
# This maps a short option to the programs that take a password with it, and the pattern of its
# value.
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
    "U": ((r"smbclient", rf""" (?:{_QUOTE})?[^\s%]{{1,80}}+%([^\s"'\\]{{3,200}}+)"""),),
    "u": (
        (r"curl", rf""" (?:{_QUOTE})?([\w-]{{16,200}}+):(?![^\s"'\\])"""),
        (r"curl", rf"""(?:ser)?[ =]?(?:{_QUOTE})?[\w.@/+-]{{0,80}}+:([^\s"'`\\]{{3,200}}+)"""),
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
# The rows are grouped by a short substring of their literal, so that one scan of the text for that
# substring can rule out the whole group.
_BY_HINT: dict[str, list[tuple[str, str, str]]] = {}
for _place in _PLACES:
    _hint = next((stem for stem in (*STEMS, "@") if stem in _place[0]), _place[0])
    _BY_HINT.setdefault(_hint, []).append(_place)
HINTS = (*_BY_HINT, " -")


def placed_credentials(text: str, lowered: str, hints: list[str]) -> Iterator[Credential]:
    """Finds credentials by their position. `hints` lists the items of `HINTS` found in the text."""
    for literal, place, label in (each for hint in hints for each in _BY_HINT.get(hint, ())):
        if literal in lowered:
            for found in compiled(place).finditer(lowered):
                start, end = found.span(found.lastindex or 0)
                value = text[start:end]
                is_prose = literal in ("bearer ", "connect", "auth", "login(") and is_words(value)
                if not is_prose and not is_placeholder(value):
                    yield Credential(start, end, label)
    if " -" in hints:
        yield from _after_options(text)
    if "pass" in hints and "insert into" in lowered:
        yield from _inserted(text, lowered)


def _inserted(text: str, lowered: str) -> Iterator[Credential]:
    """Finds the values of secret columns in the first row of an SQL `INSERT`."""
    for insert in compiled(_INSERT).finditer(lowered):
        values = compiled(_SQL_VALUE).finditer(text, *insert.span(2))
        for column, value in zip(insert[1].split(","), values, strict=False):
            level, label = classify_name(column.strip(' `"'))
            if level > MaskLevel.RANDOM and value[1] and not is_placeholder(value[1]):
                yield Credential(*value.span(1), label)


def _after_options(text: str) -> Iterator[Credential]:
    for option in compiled(OPTION).finditer(text):
        for programs, form in _OPTIONS[option[1]]:
            found = compiled(form).match(text, option.end())
            if found and _is_given_to(programs, text, option.start()):
                start, end = found.span(found.lastindex or 0)
                if not is_placeholder(text[start:end]) and not compiled(_PORTS).match(text, start):
                    yield Credential(start, end, PASSWORD)


def _is_given_to(programs: str, text: str, option: int) -> bool:
    """Whether the option at this offset belongs to a command line of one of the programs."""
    before = text[max(0, option - _LOOK_BACK) : option + 1]
    continued = compiled(r"\\{1,2}(?:\r?\n|\\n)").sub(" ", before)
    command = compiled(r"\n|\\n|[|;&] ").split(continued)[-1]
    # In `sshpass ... ssh -p 22`, the option belongs to ssh and is a port.
    program = rf"(?<!\w)(?<!\w-)(?:{programs})(?:\.exe)? (?!.*\b(?:ssh|scp) )"
    return bool(compiled(program).search(command))
