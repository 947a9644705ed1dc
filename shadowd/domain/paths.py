"""What a file's path says about it. Paths are as the agent wrote them, relative or absolute."""

import re
from collections.abc import Callable
from functools import lru_cache

from shadowd.domain.errors import InvalidInputError
from shadowd.domain.text import compiled

_CODE = (
    "py pyi pyx js jsx mjs cjs ts tsx mts cts vue svelte go rs java kt kts scala groovy c h cc cpp"
    " cxx hpp hh cs fs swift m mm rb php pl pm lua dart ex exs erl hs ml clj zig jl sol sh sql"
)
CODE_SUFFIXES = frozenset(_CODE.split())
_DOC_SUFFIXES = frozenset(("md", "mdx", "rst", "txt", "adoc"))
_TEST_FOLDERS = frozenset(("test", "tests", "testing", "__tests__", "spec", "specs", "e2e"))
_TEST_NAME = (
    r"test_.*|tests?\.\w+|conftest\.py|unittest_.*"
    r"|.*(?:[._-](?:tests?|spec|cy)|[a-z](?:Tests?|Spec))\.\w+"
)
_TEMPORARY = r"(?:/private)?(?:/var)?/tmp/[^/]*$|/dev/|\$\{?TMP|(?:tmp|temp|\.?scratch)/"


def normal(path: str) -> str:
    path = path.replace("\\", "/").removeprefix("file://")
    if path.startswith("/") and has_drive(path[1:]):
        path = path[1:]
    while path.startswith("./"):
        path = path[2:]
    return path.rstrip("/") or path


def has_drive(path: str) -> bool:
    return path[1:3] == ":/" and path[0].isalpha()


def is_absolute(path: str) -> bool:
    return path.startswith("/") or has_drive(path)


def base_name(path: str) -> str:
    return path.rpartition("/")[2]


def suffix(path: str) -> str:
    _, dot, ending = base_name(path).rpartition(".")
    return ending.lower() if dot else ""


def same_file(one: str, other: str) -> bool:
    """Whether two paths may name one file. A path also matches a longer one that ends in it."""
    return one == other or one.endswith(f"/{other}") or other.endswith(f"/{one}")


def is_code(path: str) -> bool:
    return suffix(path) in CODE_SUFFIXES


def is_documentation(path: str) -> bool:
    return suffix(path) in _DOC_SUFFIXES or path.startswith(("docs/", "doc/", "examples/"))


def is_temporary(path: str) -> bool:
    """Whether this is a scratch file.

    Subfolders of /tmp do not count, as they may hold projects.
    """
    return bool(compiled(_TEMPORARY).match(path))


def has_test_name(path: str) -> bool:
    return is_code(path) and bool(compiled(_TEST_NAME).fullmatch(base_name(path)))


def in_test_folder(path: str) -> bool:
    # An absolute path starts with the project's location, where a name like `test` means nothing.
    return not _TEST_FOLDERS.isdisjoint(path.split("/")[3 if is_absolute(path) else 0 :]) or (
        path.rpartition("/")[0].rpartition("/")[2] in _TEST_FOLDERS
    )


def is_test_file(path: str) -> bool:
    return is_code(path) and (in_test_folder(path) or has_test_name(path))


# The time to match a glob grows exponentially with its number of wildcards.
MAX_WILDCARDS = 5
_MAX_ALTERNATIVES = 256


@lru_cache(maxsize=256)
def path_matcher(globs: tuple[str, ...]) -> Callable[[str], bool]:
    """A function that says whether a path matches the globs.

    `*.py` matches at any depth, `src/*.py` only from the root, and `src/` everything in that
    folder. A glob that starts with `!` excludes.
    """
    if globs == ("**",):  # The starter reviewer uses this glob, so avoid the slow import for it.
        return bool
    from wcmatch import glob

    for each in globs:
        if len(re.findall(r"\*+", each)) > MAX_WILDCARDS:
            raise InvalidInputError(f"{each!r} has over {MAX_WILDCARDS} wildcards; use fewer")
    flags = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE | glob.NEGATE | glob.NEGATEALL
    spelt = [spelling for each in globs for spelling in _spellings(each)]
    try:
        matcher = glob.compile(spelt, flags=flags | glob.FORCEUNIX, limit=_MAX_ALTERNATIVES)
    except Exception:  # wcmatch does not export the errors that it raises.
        raise InvalidInputError("has too many alternatives in braces; use fewer") from None
    return matcher.match


def _spellings(glob: str) -> list[str]:
    sign = "!" if glob.startswith("!") else ""
    body = glob.removeprefix("!").rstrip("/")
    body = body.removeprefix("./").lstrip("/") if "/" in body else f"**/{body}"
    return [f"{sign}{body}/**"] if glob.endswith("/") else [sign + body, f"{sign}{body}/**"]
