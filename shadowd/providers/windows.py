"""Finds a model's context window, and detects a server that silently cut a prompt to fit it."""

import re

from shadowd.domain.codes import Reason
from shadowd.domain.config import Config, ProviderConfig
from shadowd.domain.conversation import ModelRequest
from shadowd.domain.errors import RunError
from shadowd.domain.usage import Usage
from shadowd.providers.logins import Login, LoginKind, listed_name
from shadowd.providers.prices import listed_window
from shadowd.providers.routes import model_config, split_name

_FAMILY_WINDOWS = {"claude": 200_000, "gemini-": 1_048_576, "cli/codex": 272_000}
_USUAL_WINDOW = 128_000
_OLLAMA_WINDOW = 4096
_SMALLEST_WINDOW = 1024
# Tokenizers first split text into pieces like these, so counting them gives a minimum token count.
_PIECE = re.compile(r"[^\w\n]?[^\W\d]+|\d{1,3}| ?[^\w\s]+\n*|\s+")
_TOKENS_PER_PIECE = 0.9


def context_window(name: str, config: Config) -> int:
    """The window that the config states, else the listed one, else a guess. This may block."""
    family = (window for word, window in _FAMILY_WINDOWS.items() if word in name)
    stated = model_config(name, config).context_window
    return stated or (name and listed_window(name, config)) or next(family, _USUAL_WINDOW)


def login_window(login: Login, config: Config) -> int:
    """Like `context_window`, for a model used through a login. Codex allows less than the API."""
    name = listed_name(login)
    window = context_window(name, config)
    is_codex = login.way is LoginKind.CODEX or name.startswith("openai-codex/")
    if is_codex and not model_config(name, config).context_window:
        return min(window, _FAMILY_WINDOWS["cli/codex"])
    return window


def check_whole_prompt(name: str, config: Config, request: ModelRequest, usage: Usage) -> None:
    """Raise `RunError` if the usage shows that the model read only a part of the request.

    Ollama cuts a long prompt to the size of its window, or to half of that, or drops the oldest
    messages. The only sign is the number of tokens that it says it read.
    """
    read = usage.tokens - (usage.output or 0)
    provider, _ = split_name(name, config)
    url = config.providers.get(provider or "", ProviderConfig()).base_url or ""
    is_ollama = "ollama" in (provider or "") or ":11434" in url
    if is_ollama and read < _SMALLEST_WINDOW // 2:
        # Some Ollama versions do not count cached tokens, so a low count proves nothing. Compare
        # the request with the window's size instead.
        read = model_config(name, config).context_window or _OLLAMA_WINDOW
        is_cut = read < _fewest_tokens(request)
    elif read < _SMALLEST_WINDOW // 2 or (not is_ollama and listed_window(name, config)):
        is_cut = False
    else:
        # A prompt was probably cut if its token count is within a few tokens of a power of two,
        # since that is the size of nearly every window.
        sizes = [size for size in range(read - 4, read + 5) if size % _SMALLEST_WINDOW == 0]
        fills_window = any(size.bit_count() == 1 for size in sizes)
        is_cut = fills_window or (bool(is_ollama or sizes) and read < _fewest_tokens(request))
    if is_cut:
        raise RunError(
            Reason.CONTEXT_OVERFLOW,
            f"The server of {name} seems to have cut the prompt to {read:,} tokens, so the answer "
            "was not used. Give the model a larger window there (in Ollama, with "
            "OLLAMA_CONTEXT_LENGTH), and set its context_window in the home's config.json.",
        )


def _fewest_tokens(request: ModelRequest) -> int:
    texts = [request.system_text, request.opening_text]
    texts += (tool.description for tool in request.tools)
    for _, response in request.exchanges:
        texts += [response.text, *(output.content for _, output in response.outputs)]
    return int(sum(len(_PIECE.findall(text)) for text in texts) * _TOKENS_PER_PIECE)
