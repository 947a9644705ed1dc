"""Cuts what an agent or a person wrote into sentences, in English or Chinese."""

from shadowd.domain.text import compiled

_LONGEST_TEXT = 16_000
_LONGEST_SENTENCE = 600
_OUTPUT_FENCES = ("", "text", "txt", "console", "output")


def sentences(text: str, *, with_output: bool = False) -> list[str]:
    """Without block quotes and fenced code. `with_output` keeps fences that show pasted output."""
    if len(text) > _LONGEST_TEXT:
        text = f"{text[: _LONGEST_TEXT // 2]}\n{text[-_LONGEST_TEXT // 2 :]}"
    found: list[str] = []
    fence: str | None = None
    for line in map(str.strip, text.replace("’", "'").split("\n")):
        if line.startswith(("```", "~~~")):
            fence = line.strip("`~ ") if fence is None else None
        elif line[:1] != ">" and (fence is None or (with_output and fence in _OUTPUT_FENCES)):
            found += compiled(
                r"(?<=[.!?])(?<!^\d\.)(?<!\.\.)(?<!e\.g\.)(?<!i\.e\.) |(?<=[。！？])"
            ).split(line)
    return [sentence[:_LONGEST_SENTENCE] for sentence in found if sentence]
