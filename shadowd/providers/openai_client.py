"""The OpenAI SDK's client, which the Responses and Chat Completions APIs share."""

from typing import Any, ClassVar

import openai

from shadowd.domain.codes import Thinking
from shadowd.providers import api
from shadowd.providers.routes import Endpoint


class OpenAiClient(api.ApiClient):
    path: ClassVar[str]

    def __init__(self, endpoint: Endpoint) -> None:
        self._sdk = openai.AsyncOpenAI(
            # With no key at all, the SDK would take OpenAI's from the environment.
            api_key=endpoint.key or "unused",
            base_url=endpoint.base_url,
            max_retries=0,
            http_client=openai.DefaultAsyncHttpxClient(**api.http_settings()),
        )
        self._headers = api.own_headers(endpoint, "openai", openai.Omit())

    async def post(self, body: bytes) -> Any:
        return await self._sdk.post(
            self.path,
            cast_to=object,
            content=body,
            options={"headers": self._headers, "security": {"bearer_auth": True}},
            stream=True,
            stream_cls=openai.AsyncStream[object],
        )

    async def aclose(self) -> None:
        await self._sdk.close()


def effort(level: Thinking) -> str:
    return "none" if level is Thinking.OFF else level
