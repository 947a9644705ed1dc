"""The HTTP client for Jina and Context7, with limits on each request's time and size."""

import os
from collections.abc import Mapping
from contextlib import aclosing
from typing import TYPE_CHECKING, TypeVar

import trio
from pydantic import BaseModel, ValidationError

from shadowd import __version__
from shadowd.domain.errors import ToolError
from shadowd.domain.types import JsonObject, frozen
from shadowd.masking.text import MASK
from shadowd.project.threads import in_thread

if TYPE_CHECKING:
    import httpx2

_Shape = TypeVar("_Shape", bound=BaseModel)

_SECONDS = 30
_MAX_REPLY_BYTES = 2_000_000
_ADVICE = {
    202: "It is still preparing the answer. Go on without it.",
    301: "The address or id has moved.",
    401: "It refused the key. Go on without this tool.",
    402: "The account's quota is spent. Go on without this tool.",
    404: "It has nothing under that name.",
    429: "Its rate limit is reached. Go on without this tool.",
}


@frozen
class Service:
    name: str
    key_env: str

    async def fetch(
        self,
        url: str,
        *,
        query: Mapping[str, str] | None = None,
        body: JsonObject | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> str:
        """POST `body`, or GET if there is none. Redirects are not followed, to protect the key."""
        key = os.environ.get(self.key_env, "").strip()
        if not key or not (key.isascii() and key.isprintable()):
            raise ToolError(f"{self.name} needs a key in {self.key_env}. Go on without this tool.")
        sent = {
            "Authorization": f"Bearer {key}",
            "Accept-Encoding": "identity",
            "User-Agent": f"shadowd/{__version__}",
            **(headers or {}),
        }
        client = await in_thread(_client)
        import httpx2

        try:
            with trio.fail_after(_SECONDS):
                method = "GET" if body is None else "POST"
                request = client.stream(method, url, params=query, json=body, headers=sent)
                async with client, request as response:
                    data = await self._receive(response)
        except trio.TooSlowError:
            raise ToolError(f"{self.name} did not answer within {_SECONDS} seconds.") from None
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise ToolError(f"{self.name} could not be reached ({type(error).__name__}).") from None

        text = data.decode(errors="replace").replace(key, MASK).strip()
        if (status := response.status_code) != 200:
            advice = _ADVICE.get(status, "")
            raise ToolError(f"{self.name} answered HTTP {status}. {advice} {text[:300]}".strip())
        if not text:
            raise ToolError(f"{self.name} sent an empty reply.")
        return text

    def parse(self, text: str, shape: type[_Shape]) -> _Shape:
        try:
            return shape.model_validate_json(text)
        except ValidationError:
            raise ToolError(f"{self.name} sent a reply of an unknown shape.") from None

    async def _receive(self, response: "httpx2.Response") -> bytes:
        data = bytearray()
        async with aclosing(response.aiter_bytes()) as chunks:
            async for chunk in chunks:
                data += chunk
                if len(data) > _MAX_REPLY_BYTES:
                    raise ToolError(f"{self.name}'s reply is over {_MAX_REPLY_BYTES:,} bytes.")
        return bytes(data)


JINA = Service("Jina", "JINA_API_KEY")
CONTEXT7 = Service("Context7", "CONTEXT7_API_KEY")
SERVICE_KEYS = frozenset({JINA.key_env, CONTEXT7.key_env})


def _client() -> "httpx2.AsyncClient":
    """Create a client. Importing httpx and loading certificates is slow, so call it in a thread."""
    import httpx2

    return httpx2.AsyncClient(timeout=None)
