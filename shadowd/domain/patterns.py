"""Regular expressions that are compiled on first use, which keeps them out of start-up."""

import re
from functools import cache


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    """ASCII classes are faster, and put a word boundary between Chinese and Latin letters."""
    return re.compile(pattern, re.ASCII)
