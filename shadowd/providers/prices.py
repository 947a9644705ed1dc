"""What a reply cost: the config's price, else the list that genai-prices ships, else unknown.

The first look at that list imports it, which is slow: call `listed_window` in a thread first.
"""

from contextlib import suppress
from typing import TYPE_CHECKING

from shadowd.domain.config import Config, Price, ProviderConfig
from shadowd.domain.usage import Usage
from shadowd.providers.routes import model_config, split_name

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation


def cost(name: str, usage: Usage, config: Config) -> float | None:
    """US dollars, or None if the price or the usage is unknown."""
    if usage.input is None and usage.output is None:
        return None
    if price := model_config(name, config).price:
        return _at(price, usage)
    listed = _listed(name, usage, config)
    return float(listed.total_price) if listed else None


def listed_window(name: str, config: Config) -> int | None:
    listed = _listed(name, Usage(), config)
    return listed.model.context_window if listed else None


def _at(price: Price, usage: Usage) -> float:
    parts = (
        (usage.input, price.input),
        (usage.output, price.output),
        (usage.cache_read, price.cache_read),
        (usage.cache_write, price.cache_write),
    )
    return sum((n or 0) * (price.input if rate is None else rate) for n, rate in parts) / 1e6


def _listed(name: str, usage: Usage, config: Config) -> "PriceCalculation | None":
    import genai_prices

    provider, model_id = split_name(name, config)
    tokens = genai_prices.Usage(
        input_tokens=usage.tokens - (usage.output or 0),
        output_tokens=usage.output or 0,
        cache_read_tokens=usage.cache_read or 0,
        cache_write_tokens=usage.cache_write or 0,
    )
    if url := config.providers.get(provider or "", ProviderConfig()).base_url:
        with suppress(LookupError, ValueError):
            return genai_prices.calc_price(tokens, model_id, provider_api_url=url)
    with suppress(LookupError, ValueError):
        return genai_prices.calc_price(tokens, model_id, provider_id=provider)
    return None
