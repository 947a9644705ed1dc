"""Tokens and money, where "not reported" is not zero."""

from typing import TypeVar

from shadowd.domain.types import frozen

_Number = TypeVar("_Number", int, float)


@frozen
class Usage:
    """Tokens and their cost. The four counts do not overlap, so `input` excludes cached tokens."""

    input: int | None = None
    output: int | None = None
    cache_read: int | None = None
    cache_write: int | None = None
    cost_usd: float | None = None
    estimated_tokens: int = 0
    """An estimate for requests whose usage was never reported.

    It is not part of the four counts.
    """
    estimated_usd: float = 0
    """An estimate for unreported requests and unpriced tokens. It is not part of `cost_usd`."""

    @property
    def tokens(self) -> int:
        return sum(n or 0 for n in (self.input, self.output, self.cache_read, self.cache_write))

    @property
    def counted_tokens(self) -> int:
        """The number of tokens that count against a budget."""
        return self.tokens + self.estimated_tokens

    @property
    def counted_usd(self) -> float:
        return (self.cost_usd or 0) + self.estimated_usd

    @property
    def has_cost(self) -> bool:
        """Whether there is a cost, either reported or estimated."""
        return self.cost_usd is not None or bool(self.estimated_usd)

    @property
    def text(self) -> str:
        """Describe the usage for a person. Unknown figures and estimates are marked as such."""
        if not self.counted_tokens and not self.counted_usd:
            return "no tokens reported"
        tokens = f"{self.counted_tokens:,} tokens{' (est.)' if self.estimated_tokens else ''}"
        return f"{tokens}, {cost_text(self) if self.has_cost else 'cost unknown'}"

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            _plus(self.input, other.input),
            _plus(self.output, other.output),
            _plus(self.cache_read, other.cache_read),
            _plus(self.cache_write, other.cache_write),
            _plus(self.cost_usd, other.cost_usd),
            self.estimated_tokens + other.estimated_tokens,
            self.estimated_usd + other.estimated_usd,
        )


def dollars(amount: float) -> str:
    """Format an amount of dollars. A tiny amount is rounded up, so it never looks like zero."""
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${max(amount, 0.0001):.4f}"


def cost_text(usage: Usage, per: int = 1) -> str:
    """Write the cost, divided by `per`. Tokens with no known price are never shown as free."""
    if not usage.has_cost:
        return "unknown" if usage.counted_tokens else "$0"
    amount = dollars(usage.counted_usd / per)
    return f"{amount} (est.)" if usage.estimated_usd else amount


def _plus(a: _Number | None, b: _Number | None) -> _Number | None:
    return b if a is None else a if b is None else a + b
