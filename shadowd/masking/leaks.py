"""Decides whether a credential looks real enough to report as a leak. Masking hides fakes too."""

from itertools import pairwise

from shadowd.domain import paths
from shadowd.domain.text import compiled
from shadowd.masking import credentials, heuristics
from shadowd.masking.heuristics import is_unpronounceable
from shadowd.masking.text import find_credentials

_PLACEHOLDER = (
    r"(?i:example|sample|placeholder|dummy|change[_-]?(?:me|this)|replace|redacted|insecure"
    r"|not[_-]?(?:a[_-]?)?real|xxxx|your[_-]|[_-]here|deadbeef|foobar|000000|\.\.\.|\*\*|[<{…]"
    r"|(?<![a-z0-9])(?:fake|mock|test|demo|todo|dev|local|invalid)(?![a-z0-9]))|FAKE|TEST|fake"
)
_PASSWORDS = (heuristics.PASSWORD, credentials.URL_PASSWORD)
_UNSHAPED = (*_PASSWORDS, heuristics.SECRET, credentials.JWT)
_LOCAL_HOST = r"@(?:localhost|127\.|[\w.-]{0,40}example\.|[\w-]++[:/])"
# This matches lower-case letters alone, or in the groups of four that mail services use for app
# passwords.
_LOWERCASE_PASSWORD = r"[a-z]{12,}|[a-z]{4}(?:[ -][a-z]{4}){3}"
_STOCK_PASSWORD = r"(?i)passw(?:or)?d|secret|admin|123|qwert|asdf|zxcv"
_SAMPLE_JWT_SIGNATURE = "SflKxwRJ"
_MOST_CANDIDATES = 200


def leaked_credential(path: str, old: str, new: str) -> str:
    """The kind of the first real-looking credential in `new` that was not already in `old`."""
    # Tests often contain made-up passwords and tokens, so only a vendor's key format counts there.
    is_fixture = paths.is_test_file(path) or paths.in_test_folder(path)
    for start, end, label in find_credentials(new)[:_MOST_CANDIDATES]:
        value = new[start:end][:400]
        if (is_fixture and label in _UNSHAPED) or value in old:
            continue
        if label == credentials.URL_PASSWORD and compiled(_LOCAL_HOST).match(new, end):
            continue
        if _looks_real(value, label):
            return label
    return ""


def _looks_real(value: str, label: str) -> bool:
    if compiled(_PLACEHOLDER).search(value) or _SAMPLE_JWT_SIGNATURE in value:
        return False
    in_sequence = sum(0 <= ord(b) - ord(a) <= 1 for a, b in pairwise(value.lower()))
    if in_sequence > len(value) * 0.45 or len(set(value)) < 8:
        return False
    kinds = sum(bool(compiled(kind).search(value)) for kind in ("[a-z]", "[A-Z]", r"\d"))
    if label in _PASSWORDS:
        if compiled(_STOCK_PASSWORD).search(value):
            return False
        if compiled(_LOWERCASE_PASSWORD).fullmatch(value):
            return is_unpronounceable("".join(filter(str.isalpha, value)))
        return len(value) >= 10 and kinds >= 2 and not value.isalpha() and " " not in value
    if label == heuristics.SECRET:
        digit_runs = len(compiled(r"\d+").findall(value))
        is_token = compiled(r"(?!pk[_.]|phc_)[\w+/=.~-]{16,}").fullmatch(value)
        # A name in camel case has far fewer capitals than a random string.
        is_random_case = len(value) >= 32 and 0.3 < sum(map(str.isupper, value)) / len(value) < 0.7
        return bool(is_token) and kinds >= 2 and (digit_runs >= 2 or is_random_case)
    return len(value) >= (32 if label == credentials.PRIVATE_KEY else 20) and kinds >= 2
