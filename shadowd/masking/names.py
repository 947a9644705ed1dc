"""What a name says of its value: `db_password` holds a secret, and `password_field` does not."""

from enum import IntEnum
from functools import lru_cache

from shadowd.domain.text import compiled
from shadowd.masking.values import words_of

PASSWORD = "a password"
SECRET = "a secret key or token"


class Hides(IntEnum):
    """The surer the name, the plainer the values that are taken for secrets."""

    NOTHING = 0
    RANDOM = 1
    ALL_BUT_WORDS = 2
    ALL = 3


# A literal that the words below hold, and what must follow it. `re` is fast only on a literal.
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
_KEY_OWNER = (
    r"(?:api|access|secret|private|priv|auth|signing|encryption|master|account|license|licence"
    r"|subscription|app|client|service|role|admin|shared|preshared|hmac|jwt|aes|deploy|consumer)"
)
_LESSER = r"\w*keys?|passwords|secrets|tokens|auth|salt|pat"
_TOKEN_OWNER = r"api|access|auth|refresh|bearer|secret|bot|admin"
_PLAIN_KEY = (
    r"public|pub|publishable|site|cache|sort|primary|foreign|partition|idempotency|object|row|hot"
    r"|routing|storage|lookup|dedupe?|unique|page|next|continuation|gpg|host|project|s|mon|hoc"
)
# After the telling word, these leave the meaning as it is.
_VARIANT = (
    r"\d+|prod|production|dev|development|staging|stage|test|qa|local|live|old|new|primary|default"
    r"|secondary|backup|admin|root|ro|rw|value|val|string|str|plain|raw|base|b|hex|data|v"
)
# These make it a name for something about the secret.
_ABOUT = (
    r"ids?|name|names|file|filename|path|dir|ur[il]|endpoint|field|label|type|kind|count|len|length"
    r"|size|env|var|ref|arn|header|param|prefix|suffix|regexp?|re|pattern|policy|format|mode|method"
    r"|ttl|timeout|expiry|expires|expiration|limit|min|max|index|error|message|hint|placeholder"
    r"|version|alias|provider|algorithm|chars|alphabet|fingerprint|address|user|username|domain"
    r"|host|sha|digest|checksum|commit|at|column|selector|class|store|location"
    r"|lifetime|age|rotation|region|issuer|audience|encoder|rounds|seconds|minutes|hours|days|ms"
)
_NOT_OWNERS = r"is|has|use|show|hide|no|max|min|num|forgot|reset|change|invalid|wrong|existing|ask"
# Such as `FIELD_PASSWORD = "user_password"`.
_CONSTANT_KINDS = r"err|error|msg|label|field|col|column|header|param|attr|key|pref|route|action"
_FILE = r"\.(?:json|ya?ml|toml|txt|md|[jt]sx?|py|go|rs|rb|java)$"


@lru_cache(maxsize=4096)
def meaning(name: str) -> tuple[Hides, str]:
    """How much the name hides, and what to call it in a report."""
    if compiled(_FILE).search(name):
        return Hides.NOTHING, ""
    words = words_of(name)
    for index in reversed(range(len(words))):
        hides, label = _of_word(words[index], words[index - 1] if index else "", name)
        if not hides:
            continue
        rest = [word for word in words[index + 1 :] if not _is(_VARIANT, word)]
        if rest and (_is(_ABOUT, rest[-1]) or _is(_ABOUT, rest[0])):
            break
        if rest:
            is_setting = name.isupper() and hides == Hides.ALL and rest != ["key"]
            hides = Hides.ALL_BUT_WORDS if is_setting else Hides.RANDOM
        if index and _is(_CONSTANT_KINDS, words[0]):
            hides = min(hides, Hides.ALL_BUT_WORDS)
        return hides, label
    return Hides.NOTHING, ""


def _of_word(word: str, owner: str, name: str) -> tuple[Hides, str]:
    most = Hides.RANDOM if _is(_NOT_OWNERS, owner) else Hides.ALL
    if _is(_PASSWORD, word):
        # A compiler and a test have a pass too, and a shell has a PWD.
        is_short = word in ("pass", "pw", "pwd") and not (owner and name.isupper())
        return min(most, Hides.ALL_BUT_WORDS if is_short else Hides.ALL), PASSWORD
    if _is(_SECRET, word):
        is_sure = word.endswith("secret") or _is(_TOKEN_OWNER, owner)
        if word == "token" and _is(_PLAIN_KEY, owner):
            return Hides.NOTHING, ""
        return min(most, Hides.ALL if is_sure else Hides.ALL_BUT_WORDS), SECRET
    if _is(_KEY_OWNER + "key", word) or (word == "key" and _is(_KEY_OWNER, owner)):
        is_sure = _is(r"(?:api|secret|signing|encryption|master)(?:key)?", word, owner)
        return min(most, Hides.ALL if is_sure else Hides.ALL_BUT_WORDS), SECRET
    if _is(_LESSER, word) and not _is(_PLAIN_KEY, word.removesuffix("key") or owner):
        return (Hides.ALL_BUT_WORDS if name.endswith(("_auth", "_AUTH")) else Hides.RANDOM), SECRET
    return Hides.NOTHING, ""


def _is(pattern: str, *words: str) -> bool:
    return any(map(compiled(pattern).fullmatch, words))
