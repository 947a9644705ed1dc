"""Verifies each `path:line` in a report's text. It reads files: call it in a thread."""

import re
from collections.abc import Iterator

from shadowd.domain.ports import Workspace

_URL = re.compile(r"://[^\s<>\"'`)]*", re.ASCII)
_PLACE = re.compile(r"(?<![\w./\\@~+-])([\w./\\@~+-]+):(\d{1,7})(?!\w|\.\d)", re.ASCII)
_SUFFIX = re.compile(r"\w\.([A-Za-z]\w{0,9})$")
# With no folder in front, only the suffix tells `parser.py:80` from `db.internal:80`.
_FILE_SUFFIX = re.compile(
    "astro|bash|bat|c|cc|cfg|cjs|clj|cmake|conf|cpp|cs|css|csv|cts|cxx|dart|el|erb|erl|ex|exs|fs|go"
    "|gradle|graphql|groovy|h|hpp|hs|htm|html|ini|ipynb|java|jl|js|json|jsonc|jsonl|jsx|kt|kts|less"
    "|lock|log|lua|m|md|mdx|mjs|mk|ml|mm|mod|mts|nim|nix|php|pl|pm|properties|proto|ps1|py|pyi|pyx"
    "|r|rb|rs|rst|sass|scala|scss|sh|sol|sql|svelte|swift|tex|tf|toml|ts|tsv|tsx|txt|vue|xml|yaml"
    "|yml|zig|zsh",
    re.IGNORECASE,
)
_BARE_FILES = ("Makefile", "Dockerfile", "Gemfile", "Rakefile", "Jenkinsfile", "Justfile")


def false_citations(content: str, record: str, workspace: Workspace | None) -> Iterator[str]:
    """What is wrong with each cited place that is neither on disk nor in the record."""
    places = dict.fromkeys(_PLACE.findall(_URL.sub(" ", content)))
    for cited, line in places:
        path = re.sub(r"^(\./|\.{3,}/?|-+)", "", cited.replace("\\", "/"))
        if not _is_file_name(path) or _names(record, f"{path}:{line}"):
            continue
        if workspace is None or not workspace.contains(path):
            is_elsewhere = path.startswith(("/", "~", "../"))
            if not is_elsewhere and not _names(record, path):
                yield f"{cited}:{line} cites a file that is not in the record"
        elif found := path if workspace.exists(path) else workspace.locate(path):
            text = workspace.read(found)
            if text is not None and int(line) > (lines := len(text.splitlines())):
                yield f"{cited}:{line} is past the end of {found}, which has {lines} lines"
        elif not _names(record, path):
            yield f"{cited}:{line} cites a file that is neither in the project nor in the record"


def _is_file_name(path: str) -> bool:
    if path.rpartition("/")[2] in _BARE_FILES:
        return True
    suffix = _SUFFIX.search(path[-12:])
    return suffix is not None and ("/" in path or bool(_FILE_SUFFIX.fullmatch(suffix[1])))


def _names(record: str, place: str) -> bool:
    """`a.py` is not named by `data.py` or `a.pyc`. The record spells a line break as `\\n`."""
    name = re.escape(place)
    return bool(re.search(rf"(?:(?<![\w.-])|(?<=\\[nt])){name}(?!\w)", record, re.ASCII))
