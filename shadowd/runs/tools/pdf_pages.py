"""The subprocess that `pdf_search` runs. Its arguments are a file, a phrase and a page limit."""

import logging
import re
import sys
import unicodedata
import warnings
from collections.abc import Iterator

from pypdf import PdfReader
from pypdf.errors import FileNotDecryptedError

from shadowd.masking.text import mask

_MAX_PAGES = 1000
_SURROUNDING_CHARS = 200


def search(reader: PdfReader, query: str, limit: int) -> Iterator[str]:
    """Yield the pages that contain the phrase or, if none does, those with all of its words."""
    words = re.findall(r"\w+", unicodedata.normalize("NFKC", query))
    # PDF text extraction adds and drops spaces and keeps end-of-line hyphens, so allow gaps.
    phrase = re.compile(r"\W{0,4}".join("".join(words)), re.IGNORECASE)
    each_word = [re.compile(re.escape(word), re.IGNORECASE) for word in words]
    near: list[str] = []
    found = 0
    has_text = False
    for number, page in enumerate(reader.pages[:_MAX_PAGES], 1):
        text = " ".join(mask(unicodedata.normalize("NFKC", page.extract_text())).split())
        has_text = has_text or bool(text)
        if match := phrase.search(text):
            if found == limit:
                yield "[There are more pages with this phrase.]"
                return
            found += 1
            yield f"Page {number}: {_around(match)}"
        elif all(matches := [word.search(text) for word in each_word]):
            longest = max(filter(None, matches), key=lambda match: len(match[0]))
            near.append(f"Page {number} (the words, but not the phrase): {_around(longest)}")
    if not has_text:
        yield "The PDF has no text to search. It may be a scan."
    elif not found:
        yield from near[:limit] or ["No page has this phrase."]
    if len(reader.pages) > _MAX_PAGES:
        yield f"[Only the first {_MAX_PAGES} pages were searched.]"


def _around(match: re.Match[str]) -> str:
    start = max(match.start() - _SURROUNDING_CHARS, 0)
    return match.string[start : match.end() + _SURROUNDING_CHARS]


def main(file: str, query: str, limit: str) -> None:
    logging.disable()
    warnings.simplefilter("ignore")
    try:
        for line in search(PdfReader(file), query, int(limit)):
            print(line.encode(errors="replace").decode(), flush=True)
    except FileNotDecryptedError:
        sys.exit("The PDF needs a password.")
    except Exception as error:  # A damaged file makes pypdf raise nearly anything.
        sys.exit(f"The file is not a readable PDF ({type(error).__name__}).")


if __name__ == "__main__":
    main(*sys.argv[1:])
