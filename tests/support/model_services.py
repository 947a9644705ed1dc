"""What the real services refuse, by their documents and their clients' sources."""

import json
import re


def refusal(service, request):
    """The message of the 400 that `service` would answer with, if it would."""
    is_claude = request.api == "anthropic" and (request.model or "").startswith("claude-")
    rules = _RULES.get(service or ("anthropic" if is_claude else None))
    return next(rules(request), None) if rules else None


def _anthropic(request):
    thinking = (request.body.get("thinking") or {}).get("type")
    always_thinks = re.search("sonnet-5-5|opus-5-5|fable|mythos", request.model)
    if thinking == "disabled" and always_thinks:
        yield 'thinking.type: "disabled" is not supported for this model'
    if thinking == "between_tools" and "sonnet-5-5" not in request.model:
        yield 'thinking.type: "between_tools" is not supported for this model'
    if (marks := sum("cache_control" in part for part in _objects(request.body))) > 4:
        yield f"A maximum of 4 blocks with cache_control may be provided. Found {marks}."


def _deepseek(request):
    if request.body.get("reasoning_effort") == "none":
        yield "reasoning_effort: unknown variant `none`"
    if request.body.get("thinking") != {"type": "disabled"}:
        yield from _kimi(request)


def _kimi(request):
    if any("reasoning_content" not in message for message in _calling(request)):
        yield "The `reasoning_content` in the thinking mode must be passed back to the API."


def _openrouter(request):
    for message in _calling(request):
        details = message.get("reasoning_details") or [{}]
        if not all(detail.get("signature") or detail.get("data") for detail in details):
            yield "Invalid `signature` in `thinking` block"


def _google(request):
    if "prompt_cache_key" in request.body:
        yield 'Invalid JSON payload received. Unknown name "prompt_cache_key": Cannot find field.'
    if any("extra_content" not in message["tool_calls"][0] for message in _calling(request)):
        yield "Function call is missing a thought_signature in functionCall parts."
    for part in _objects(request.body.get("tools")):
        for name, schema in part["properties"].items() if "properties" in part else ():
            if not {"type", "anyOf"} & set(schema):
                yield f"parameters.{name} schema didn't specify the schema type field."


def _ollama(request):
    if (effort := request.body.get("reasoning_effort", "none")) != "none":
        yield f"think value {json.dumps(effort)} is not supported for this model"


def _calling(request):
    return [message for message in request.messages if message.get("tool_calls")]


def _objects(value):
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for inner in value if isinstance(value, list) else ():
        yield from _objects(inner)


_RULES = {
    "anthropic": _anthropic,
    "deepseek": _deepseek,
    "kimi": _kimi,
    "openrouter": _openrouter,
    "google": _google,
    "ollama": _ollama,
}
