"""One scripted answer in each API's wire format, as stream events or as a whole body."""

import itertools
import json

_numbers = itertools.count(1)


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def _present(**fields):
    return {name: value for name, value in fields.items() if value is not None}


class _Format:
    def __init__(self, model, answer):
        self.model = model
        self.answer = answer
        self.number = next(_numbers)
        self.stop = answer.stop or ("tool_use" if answer.calls else "end")

    @staticmethod
    def error(code, message):
        return {"error": {"message": message, "type": code, "param": None, "code": code}}

    def _openai_usage(self, given, made):
        usage = self.answer.usage
        if usage is None:
            return None
        total = usage.input + (usage.cache_read or 0) + (usage.cache_write or 0)
        counts = {
            f"{given}_tokens": total,
            f"{made}_tokens": usage.output,
            f"{made}_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": total + usage.output,
        }
        cache = _present(cached_tokens=usage.cache_read, cache_write_tokens=usage.cache_write)
        return counts | ({f"{given}_tokens_details": cache} if cache else {})


class Messages(_Format):
    @staticmethod
    def error(code, message):
        return {"type": "error", "error": {"type": code, "message": message}}

    def whole(self):
        answer = self.answer
        thought = {"type": "thinking", "thinking": answer.thinking, "signature": "signed"}
        content = [thought] if answer.thinking else []
        content += [{"type": "text", "text": answer.text}] if answer.text else []
        content += [self._use(call) | {"input": json.loads(call.json)} for call in answer.calls]
        return self._message() | {"content": content, "usage": self._usage()} | self._stop()

    def opening(self):
        usage = self._usage() | {"output_tokens": 1} if self.answer.usage else {}
        return [{"type": "message_start", "message": self._message() | {"usage": usage}}]

    def content(self, pieces):
        blocks = []
        if self.answer.thinking:
            deltas = [
                {"type": "thinking_delta", "thinking": self.answer.thinking},
                {"type": "signature_delta", "signature": "signed"},
            ]
            blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
        if pieces:
            deltas = ({"type": "text_delta", "text": piece} for piece in pieces)
            blocks.append(({"type": "text", "text": ""}, deltas))
        for call in self.answer.calls:
            deltas = [{"type": "input_json_delta", "partial_json": p} for p in _halves(call.json)]
            blocks.append((self._use(call), deltas))
        for index, (block, deltas) in enumerate(blocks):
            yield {"type": "content_block_start", "index": index, "content_block": block}
            for delta in deltas:
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}

    def closing(self):
        usage = {"output_tokens": self.answer.usage.output} if self.answer.usage else {}
        return [
            {"type": "message_delta", "delta": self._stop(), "usage": usage},
            {"type": "message_stop"},
        ]

    def failure(self):
        return [self.error("overloaded_error", "Overloaded")]

    def _message(self):
        return {
            "id": f"msg_{self.number}",
            "type": "message",
            "role": "assistant",
            "model": self.model,
            "content": [],
            "stop_reason": None,
            "stop_sequence": None,
        }

    def _use(self, call):
        return {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}

    def _stop(self):
        return {"stop_reason": {"end": "end_turn"}.get(self.stop, self.stop), "stop_sequence": None}

    def _usage(self):
        usage = self.answer.usage
        if usage is None:
            return {}
        return _present(
            input_tokens=usage.input,
            output_tokens=usage.output,
            cache_read_input_tokens=usage.cache_read,
            cache_creation_input_tokens=usage.cache_write,
        )


class Responses(_Format):
    def __init__(self, model, answer):
        super().__init__(model, answer)
        self._sequence = itertools.count()

    def whole(self):
        cut = {"max_tokens": "max_output_tokens", "refusal": "content_filter"}
        cut = None if self.stop in ("end", "tool_use") else cut.get(self.stop, self.stop)
        return self._response("incomplete" if cut else "completed") | {
            "output": self._items(),
            "incomplete_details": cut and {"reason": cut},
            "usage": self._openai_usage("input", "output"),
        }

    def opening(self):
        response = self._response("in_progress")
        return [self._event(kind, response=response) for kind in ("created", "in_progress")]

    def content(self, pieces):
        for index, item in enumerate(self._items()):
            at = {"output_index": index, "item_id": item["id"]}
            empty = {"message": {"content": []}, "function_call": {"arguments": ""}}
            begun = item | empty.get(item["type"], {"summary": []}) | {"status": "in_progress"}
            yield self._event("output_item.added", output_index=index, item=begun)
            if item["type"] == "reasoning":
                at["summary_index"] = 0
                names = "reasoning_summary_part", "reasoning_summary_text"
                yield from self._part(*names, item["summary"][0], [self.answer.thinking], at)
            elif item["type"] == "message":
                at["content_index"] = 0
                yield from self._part("content_part", "output_text", item["content"][0], pieces, at)
            elif item["type"] == "function_call":
                for piece in _halves(item["arguments"]):
                    yield self._event("function_call_arguments.delta", delta=piece, **at)
                done = {"name": item["name"], "arguments": item["arguments"]}
                yield self._event("function_call_arguments.done", **done, **at)
            yield self._event("output_item.done", output_index=index, item=item)

    def closing(self):
        response = self.whole()
        return [self._event(response["status"], response=response)]

    def failure(self):
        error = {"code": "server_error", "message": "Overloaded"}
        return [self._event("failed", response=self._response("failed") | {"error": error})]

    def _part(self, part_name, text_name, part, pieces, at):
        yield self._event(f"{part_name}.added", part=part | {"text": ""}, **at)
        for piece in pieces:
            yield self._event(f"{text_name}.delta", delta=piece, **at)
        yield self._event(f"{text_name}.done", text=part["text"], **at)
        yield self._event(f"{part_name}.done", part=part, **at)

    def _items(self):
        answer, items = self.answer, []
        if answer.thinking:
            summary = [{"type": "summary_text", "text": answer.thinking}]
            item = {"type": "reasoning", "summary": summary, "encrypted_content": "signed"}
            items.append(item | {"id": f"rs_{self.number}"})
        if answer.text or answer.forever:
            content = [{"type": "output_text", "text": answer.text, "annotations": []}]
            item = {"type": "message", "role": "assistant", "content": content}
            items.append(item | {"id": f"msg_{self.number}", "status": "completed"})
        for call in answer.calls:
            item = {"type": "function_call", "name": call.name, "arguments": call.json}
            if call.json.startswith("*** Begin Patch"):  # Codex takes a patch as free text.
                item = {"type": "custom_tool_call", "name": call.name, "input": call.json}
            items.append(item | {"id": f"fc_{call.id}", "call_id": call.id, "status": "completed"})
        return items

    def _response(self, status):
        return {
            "id": f"resp_{self.number}",
            "object": "response",
            "created_at": 1,
            "model": self.model,
            "status": status,
            "output": [],
        }

    def _event(self, kind, **fields):
        return {"type": f"response.{kind}", "sequence_number": next(self._sequence), **fields}


class Chat(_Format):
    def whole(self):
        message = {"role": "assistant", "content": self.answer.text or None} | _present(
            reasoning_content=self.answer.thinking or None,
            tool_calls=[self._call(call, call.json) for call in self.answer.calls] or None,
        )
        choice = {"index": 0, "message": message, "finish_reason": self._finish()}
        usage = self._openai_usage("prompt", "completion")
        return self._chunk({}) | {"object": "chat.completion", "choices": [choice], "usage": usage}

    def opening(self):
        return [self._chunk({"role": "assistant", "content": ""})]

    def content(self, pieces):
        if self.answer.thinking:
            yield from map(self._chunk, self._thoughts(self.answer.thinking))
        for piece in pieces:
            yield self._chunk({"content": piece})
        for index, call in enumerate(self.answer.calls):
            yield self._chunk({"tool_calls": [{"index": index, **self._call(call, "")}]})
            for piece in _halves(call.json):
                more = {"index": index, "function": {"arguments": piece}}
                yield self._chunk({"tool_calls": [more]})

    def closing(self):
        usage = self.answer.usage and self._usage(self._openai_usage("prompt", "completion"))
        counted = [self._chunk({}) | {"choices": [], "usage": usage}] if usage else []
        return [self._chunk({}, self._finish()), *counted, "[DONE]"]

    def failure(self):
        return [self.error("server_error", "Overloaded")]

    def _thoughts(self, thinking):
        return [{"reasoning_content": thinking}]

    def _usage(self, usage):
        return usage

    def _finish(self):
        names = {"tool_use": "tool_calls", "max_tokens": "length", "refusal": "content_filter"}
        return "stop" if self.stop == "end" else names.get(self.stop, self.stop)

    def _call(self, call, arguments):
        function = {"name": call.name, "arguments": arguments}
        return {"id": call.id, "type": "function", "function": function}

    def _chunk(self, delta, finish=None):
        return {
            "id": f"chatcmpl-{self.number}",
            "object": "chat.completion.chunk",
            "created": 1,
            "model": self.model,
            "choices": [{"index": 0, "delta": delta, "finish_reason": finish}],
        }


class OpenRouter(Chat):
    @staticmethod
    def error(code, message):
        metadata = {"raw": json.dumps(Messages.error(code, message)), "provider_name": "Anthropic"}
        return {"error": {"message": "Provider returned error", "code": 400, "metadata": metadata}}

    def _thoughts(self, thinking):
        head = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
        for piece in _halves(thinking):
            yield {"reasoning": piece, "reasoning_details": [head | {"text": piece}]}
        yield {"reasoning_details": [head | {"signature": "signed"}]}
        for data in ("sealed", "too"):
            yield {"reasoning_details": [{"type": "reasoning.encrypted", "data": data, "index": 1}]}

    def _usage(self, usage):
        return usage | _present(cost=self.answer.usage.cost)


class DeepSeek(Chat):
    def _usage(self, usage):
        details = usage.pop("prompt_tokens_details", {})
        return usage | {"prompt_cache_hit_tokens": details.get("cached_tokens", 0)}


class Kimi(Chat):
    def closing(self):
        usage = self._openai_usage("prompt", "completion")
        details = usage.pop("prompt_tokens_details", {})
        last = self._chunk({}, self._finish())
        last["choices"][0]["usage"] = usage | details
        return [last, "[DONE]"]


class Google(Chat):
    @staticmethod
    def error(code, message):
        return [{"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}]

    def _call(self, call, arguments):
        signature = {"google": {"thought_signature": "signed"}}
        return super()._call(call, arguments) | {"extra_content": signature}


CHAT_SERVICES = {"openrouter": OpenRouter, "deepseek": DeepSeek, "kimi": Kimi, "google": Google}
FORMATS = {"anthropic": Messages, "openai-responses": Responses, "openai-chat": Chat}
