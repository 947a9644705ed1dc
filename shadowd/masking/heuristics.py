"""Guesses whether a name is a secret's, and whether a value is random, words, code or a
placeholder.
"""

from enum import IntEnum
from functools import lru_cache
from itertools import pairwise

from shadowd.domain.text import compiled

# In each group, the first letter is commonly followed by the others, in English and in identifiers.
_FOLLOWERS = """
    abcdfgiklmnprstuvwxy baceijlorsuy cacehiklmorstuy dadeilnoprstu eabcdefgiklmnopqrstvwxy
    faefilorstu gaeghilnorsu haeiortu iabcdefglmnoprstvxz jaeosu kaeils lacdeilnopstuy mabdeimopsuy
    nacdefgiklnopstuv oabcdfgiklmnoprstuvw padefhiloprstuy qu rabcdefgiklmnoprstuvy
    sacdefghiklmnopqstuwy tabcdefhilmnoprstuwy uabcdefgilmnoprst vaeio waehinors xaceipt yeinopst ze
"""
_COMMON_PAIRS = frozenset((row[0], after) for row in _FOLLOWERS.split() for after in row[1:])
_PIECE = r"[A-Z]?[a-z]++|[A-Z]+(?![a-z])|\d++"
# These technical terms contain digits, but are not a sign of a random string.
_NUMBERED_TERM = (
    r"(?i)oauth[12]|auth0|b(?:ase)?(?:32|58|64)|(?:sha|aes|[hre]s|u?int|utf|pkcs)[_-]?\d{1,3}(?!\d)"
    r"|md5|x509|(?-i:V\d(?=[A-Z][a-z]{2}))|[a-z]{1,5}25519|[ck]8s|i18n|2fa|ec2|argon2|pbkdf2|(?<![a-z0-9])(?:s3|v\d|[uif](?:32|64))(?![a-z0-9])"
)
_REFERENCE = (
    r"\$[{(]|[#%]?\{[{%]|[#%]?\{[\w.:!\[\]'\"() -]*+(?:\}|$)|<[%?]|<[^<>]*+>$"
    r"|%[(\[]|%\w++%|%[sdvqr]\b"
    r"|\$(?:env:\w+|[A-Z_][A-Z\d_]*+|\d)(?![\w$!@#%^&*])|[A-Z]++(?:_[A-Z]++\d*+)++$|(?:__|@)\w+(?:__|@)$"
    r"|(?:~|\.\.?)[/\\]|[A-Z]:\\|[a-z]{2,12}://|arn:|vault:|ENC[(\[]|(?:required|nullable|sometimes)\||\[REDACTED|\\"
    r"|#[\dA-Fa-f]{6}$|[~^<>=v]{0,2}\d++\.[\dx]++(?:\.[\dx]++|$)"
)
_PLACEHOLDER = (
    r"(?i)(?:[a-z]{2,8}[_-]){0,3}(?:[x*•.…#_-]{3,}|…)|\W*+"
    r"|[\[<]?(?:(?:your|insert|enter|replace|paste)[a-z_ -]*+|[a-z_ -]*[_ -]here"
    r"|change[_ -]?(?:me|this)|placeholder|redacted|hidden|masked|filtered|todo|tbd|n/a)[\]>]?"
)
_KEYWORD = (
    r"(?i:none|null|nil|true|false|undefined|str|string|bytes|int|bool|boolean|any|number|text|void"
    r"|required|optional|self|this|await|new|yes|no|on|off|to|is|and|or|for|the|in|if|as|with|when"
    r"|was|flag|option|argument|value|write|read|include|omit|same-origin|inherit|unknown|never"
    r"|object|function|async|typeof|lambda|default|empty|missing|invalid|enabled|disabled|unset"
    r"|pass|password|pwd|hash|hashed|input|prompt|plain|raw|data|user|config|char|varchar|always|auto|basic|bearer)\W*"
)
_EXPRESSION = r"[!&*@$({\[+~-]*+([A-Za-z_][\w$]*+(?:(?:[?!]?\.|::|->)[#$]?[A-Za-z_]\w*+)*+)(.*)"
_OPERATOR = r"[(\[<{]|!\(|[?!]?[.|)\],;]|[+*/%:?=](?:\D|$)"
_NUMBER_OR_SYNTAX = (
    r"[|=>].*|[-+]?[\d._]{1,3}|\d+[a-z]{1,2}|\d+(?:_\d{3})+|[A-Z][a-z]+-[A-Z][a-z]+[A-Z][a-z]+"
)
JUDGED_CHARS = 200


def is_unpronounceable(letters: str) -> bool:
    """Whether many adjacent pairs of letters are rare in English. In random text, over half are."""
    rare = sum(pair not in _COMMON_PAIRS for pair in pairwise(letters.lower()))
    return rare > (len(letters) - 1) * 0.3


def words_of(name: str) -> list[str]:
    return [piece.lower() for piece in compiled(_PIECE).findall(name[:JUDGED_CHARS])]


def is_random(value: str) -> bool:
    """Whether the value looks randomly generated: it is fairly long, and little of it is words."""
    value = compiled(_NUMBERED_TERM).sub("_", value[:JUDGED_CHARS])
    pieces = words_of(value)
    length = sum(map(len, pieces))
    in_words = sum(
        len(p) for p in pieces if len(p) > 2 and p.isalpha() and not is_unpronounceable(p)
    )
    if length < 8 or in_words >= length * 0.6:
        return False
    if len(compiled(r"[A-Za-z]\d|\d(?=[A-Za-z])").findall(value)) >= 2:
        return True
    return in_words < length * 0.45 and bool(compiled(r"[A-Za-z\d]{12}").search(value))


def is_words(value: str) -> bool:
    """Whether the value is a name or a phrase, such as `oauth2_token` or `user.apiKey`."""
    plain = compiled(_NUMBERED_TERM).sub("_", value[:JUDGED_CHARS])
    return bool(compiled(r"(?:[A-Za-z_.:/ -]|[?!]\.)++").fullmatch(plain)) and not is_random(value)


def is_placeholder(value: str) -> bool:
    """Whether the value is only a variable, template, path, version, type or dummy."""
    value = value[:JUDGED_CHARS]
    if compiled(_REFERENCE).match(value) or compiled(_KEYWORD).fullmatch(value):
        return True
    if compiled(_PLACEHOLDER).fullmatch(value) or compiled(r"\$\{|\{\{|\$\(\w+[ )]").search(value):
        return True
    if compiled(r"/[a-z]++/[\w./-]++$").match(value):
        return True
    # A value such as `$name` or `@name` is a reference only if the rest is words. A random password
    # may start with the same characters.
    return value[0] in "$/*&@:<?" and is_words(value[1:].replace("->", ".").strip("<>"))


def is_code(value: str, *, in_shell: bool) -> bool:
    """Whether an unquoted value is code: a small number, a call, a member or another expression."""
    value = value[:JUDGED_CHARS]
    if compiled(_NUMBER_OR_SYNTAX).fullmatch(value):
        return True
    if not (expression := compiled(_EXPRESSION).fullmatch(value)):
        return value[0] in "([{/" and not is_random(value)
    head, tail = expression.groups()
    is_plain = in_shell or compiled(r"[\w+/=-]+").fullmatch(value)
    if is_random(head) or (is_plain and is_random(value)):
        return False
    if compiled(_OPERATOR).match(tail):
        return not in_shell or is_words(head)
    is_member = "." in head or "->" in head or "$" in head or not value.startswith(head)
    plain = compiled(r"\d\b|[$#>]").sub("", head)
    return not in_shell and is_member and not tail.strip("!?") and is_words(plain)


PASSWORD = "a password"
SECRET = "a secret key or token"


class MaskLevel(IntEnum):
    """How many of a name's values are masked. A name that surely means a secret gets `ALL`."""

    NOTHING = 0
    RANDOM = 1
    ALL_BUT_WORDS = 2
    ALL = 3


# Every secret's name contains one of these stems. They are searched for first, because `re` is fast
# on a literal. Each maps to a pattern that rules out common words such as `passed`.
STEMS = {
    "pass": r"(?!e[ds]|ing|ive|thr)",
    "pw": "",
    "secret": "",
    "token": r"(?!s(?! ?[=:])|iz)",
    "key": r"(?!s\b(?!=)|word|board)",
    "cred": r"(?!it)",
    "auth": r"(?!or)",
    "salt": "",
    "_pat": r"\b",
    "psk": "",
}
_PASSWORD = (
    r"\w*(?:password|passwd|passphrase|passcode)|(?:db|pg|ssh|store|key|require|root|admin|user"
    r"|smtp|ftp|mysql|bind)?(?:pass|pwd?)|masterauth|psk"
)
_SECRET = r"\w*(?:secret|token)|credentials?|creds"
_KEY_QUALIFIER = (
    r"(?:api|access|secret|private|priv|auth|signing|encryption|master|account|license|licence"
    r"|subscription|app|client|service|role|admin|shared|preshared|hmac|jwt|aes|deploy|consumer)"
)
_WEAK_SECRET_WORD = r"\w*keys?|passwords|secrets|tokens|auth|salt|pat"
_TOKEN_QUALIFIER = r"api|access|auth|refresh|bearer|secret|bot|admin"
_PLAIN_KEY = (
    r"public|pub|publishable|site|cache|sort|primary|foreign|partition|idempotency|object|row|hot"
    r"|routing|storage|lookup|dedupe?|unique|page|next|continuation|gpg|host|project|s|mon|hoc"
)
# These suffixes do not change what a name means: `password_prod` is still a password.
_VARIANT = (
    r"\d+|prod|production|dev|development|staging|stage|test|qa|local|live|old|new|primary|default"
    r"|secondary|backup|admin|root|ro|rw|value|val|string|str|plain|raw|base|b|hex|data|v"
)
# With these suffixes, a name describes a secret and does not hold it, as in `password_field`.
_DESCRIBING_SUFFIX = (
    r"ids?|name|names|file|filename|path|dir|ur[il]|endpoint|field|label|type|kind|count|len|length"
    r"|size|env|var|ref|arn|header|param|prefix|suffix|regexp?|re|pattern|policy|format|mode|method"
    r"|ttl|timeout|expiry|expires|expiration|limit|min|max|index|error|message|hint|placeholder"
    r"|version|alias|provider|algorithm|chars|alphabet|fingerprint|address|user|username|domain"
    r"|host|sha|digest|checksum|commit|at|column|selector|class|store|location"
    r"|lifetime|age|rotation|region|issuer|audience|encoder|rounds|seconds|minutes|hours|days|ms"
)
# These prefixes suggest a flag or an action, as in `show_password`.
_FLAG_PREFIXES = (
    r"is|has|use|show|hide|no|max|min|num|forgot|reset|change|invalid|wrong|existing|ask"
)
# These prefixes suggest a constant that holds a name, as in `FIELD_PASSWORD = "user_password"`.
_CONSTANT_KINDS = r"err|error|msg|label|field|col|column|header|param|attr|key|pref|route|action"
_FILE = r"\.(?:json|ya?ml|toml|txt|md|[jt]sx?|py|go|rs|rb|java)$"


@lru_cache(maxsize=4096)
def classify_name(name: str) -> tuple[MaskLevel, str]:
    """Returns the level of masking for a name's values, and the label that a report gives them."""
    if compiled(_FILE).search(name):
        return MaskLevel.NOTHING, ""
    words = words_of(name)
    for index in reversed(range(len(words))):
        level, label = _classify_word(words[index], words[index - 1] if index else "", name)
        if not level:
            continue
        rest = [word for word in words[index + 1 :] if not _matches(_VARIANT, word)]
        if rest and (
            _matches(_DESCRIBING_SUFFIX, rest[-1]) or _matches(_DESCRIBING_SUFFIX, rest[0])
        ):
            break
        if rest:
            is_setting = name.isupper() and level == MaskLevel.ALL and rest != ["key"]
            level = MaskLevel.ALL_BUT_WORDS if is_setting else MaskLevel.RANDOM
        if index and _matches(_CONSTANT_KINDS, words[0]):
            level = min(level, MaskLevel.ALL_BUT_WORDS)
        return level, label
    return MaskLevel.NOTHING, ""


def _classify_word(word: str, qualifier: str, name: str) -> tuple[MaskLevel, str]:
    """Classifies one word of a name. `qualifier` is the word before it, as in `api_key`."""
    most = MaskLevel.RANDOM if _matches(_FLAG_PREFIXES, qualifier) else MaskLevel.ALL
    if _matches(_PASSWORD, word):
        # The short forms have other meanings, such as a compiler pass or the shell's PWD.
        is_short = word in ("pass", "pw", "pwd") and not (qualifier and name.isupper())
        return min(most, MaskLevel.ALL_BUT_WORDS if is_short else MaskLevel.ALL), PASSWORD
    if _matches(_SECRET, word):
        is_sure = word.endswith("secret") or _matches(_TOKEN_QUALIFIER, qualifier)
        if word == "token" and _matches(_PLAIN_KEY, qualifier):
            return MaskLevel.NOTHING, ""
        return min(most, MaskLevel.ALL if is_sure else MaskLevel.ALL_BUT_WORDS), SECRET
    if _matches(_KEY_QUALIFIER + "key", word) or (
        word == "key" and _matches(_KEY_QUALIFIER, qualifier)
    ):
        is_sure = _matches(r"(?:api|secret|signing|encryption|master)(?:key)?", word, qualifier)
        return min(most, MaskLevel.ALL if is_sure else MaskLevel.ALL_BUT_WORDS), SECRET
    if _matches(_WEAK_SECRET_WORD, word) and not _matches(
        _PLAIN_KEY, word.removesuffix("key") or qualifier
    ):
        return (
            MaskLevel.ALL_BUT_WORDS if name.endswith(("_auth", "_AUTH")) else MaskLevel.RANDOM
        ), SECRET
    return MaskLevel.NOTHING, ""


def _matches(pattern: str, *words: str) -> bool:
    return any(map(compiled(pattern).fullmatch, words))
