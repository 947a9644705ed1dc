"""Prices a model's usage from the config, or else from the list in the genai-prices package.

The first lookup in that list imports the package, which is slow, so await `ready` first.
"""

import re
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from shadowd.domain.config import Config, Price, ProviderConfig
from shadowd.domain.usage import Usage
from shadowd.providers.loading import load
from shadowd.providers.routes import model_config, split_name

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

CAUTIOUS = Price(input=10, output=50, cache_read=1, cache_write=12.5)
"""The price assumed for unknown models: that of Claude Fable 5, among the highest in wide use."""
_LOOPBACK = re.compile(r"https?://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?(/|$)")
_looked_up: set[str] = set()


async def ready(name: str, config: Config) -> None:
    if name not in _looked_up:
        await load(partial(listed_window, name, config))


def cost(name: str, usage: Usage, config: Config) -> float | None:
    """US dollars, or None if the price or the usage is unknown."""
    if usage.input is None and usage.output is None:
        return None
    if price := model_config(name, config).price:
        return at(price, usage)
    listed = _listed(name, usage, config)
    return float(listed.total_price) if listed else None


async def with_cost(name: str, usage: Usage, config: Config) -> Usage:
    """Fill in the cost, unless the provider reported it."""
    if usage.cost_usd is not None:
        return usage
    return replace(usage, cost_usd=await load(lambda: cost(name, usage, config)))


def cautious_cost(name: str, usage: Usage, config: Config) -> float:
    """The cost to charge to a budget: the real one if it is known, or else a high estimate."""
    if (known := cost(name, usage, config)) is not None:
        return known
    return 0 if _is_local(name, config) else at(CAUTIOUS, usage)


def unpriced_warning(name: str, config: Config) -> str | None:
    """Warn a user who has a daily budget if this model's price is unknown."""
    if config.daily_budget_usd is None or cost(name, Usage(1, 1), config) is not None:
        return None
    if _is_local(name, config):
        return None
    provider, _ = split_name(name, config)
    place = f"providers.{provider if provider in config.providers else 'NAME'}.models"
    return (
        f"The price of {name} is unknown, so daily_budget_usd counts it at an estimate: "
        f"${CAUTIOUS.input:g} for a million input tokens and ${CAUTIOUS.output:g} for a million "
        f"output. Give it a price under {place} in config.json. A price of 0 says that it is free."
    )


def listed_window(name: str, config: Config) -> int | None:
    listed = _listed(name, Usage(), config)
    _looked_up.add(name)
    return listed.model.context_window if listed else None


def _is_local(name: str, config: Config) -> bool:
    """Whether this is a local Ollama model. Other local servers may be gateways to paid models."""
    provider, model_id = split_name(name, config)
    url = config.providers.get(provider or "", ProviderConfig()).base_url
    is_here = url is None or bool(_LOOPBACK.match(url))
    return provider == "ollama" and is_here and not model_id.endswith("cloud")


def at(price: Price, usage: Usage) -> float:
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
