"""The OpenAI SDK's client, which the Responses and Chat Completions APIs share."""

import openai

from shadowd.domain.codes import Thinking
from shadowd.providers import api
from shadowd.providers.routes import Endpoint


class OpenAiClient(api.ApiClient):
    def __init__(self, endpoint: Endpoint) -> None:
        sdk = openai.AsyncOpenAI(
            # With no key at all, the SDK would take OpenAI's from the environment.
            api_key=endpoint.key or "unused",
            base_url=endpoint.base_url,
            max_retries=0,
            http_client=openai.DefaultAsyncHttpxClient(**api.http_settings()),
        )
        headers = api.own_headers(endpoint, "openai", openai.Omit())
        stream_type = openai.AsyncStream[object]
        super().__init__(sdk, stream_type, headers=headers, security={"bearer_auth": True})


def effort(level: Thinking) -> str:
    return "none" if level is Thinking.OFF else level
