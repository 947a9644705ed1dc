"""Gemini CLI's chats: one record a line, or the older single document.

A message is written again whenever it changes, as when its tool calls end, so the newest are held
back. When the CLI rewrites its history, it appends a copy of each message that it keeps, and only
the `$set` after them shows that nothing new was said.
"""

import re
from collections.abc import Sequence
from hashlib import sha256
from itertools import dropwhile

from shadowd.domain.types import JsonObject
from shadowd.transcripts.readers.base import MISSHAPEN, Reader, UnknownRecordError
from shadowd.transcripts.readers.parts import (
    add_result,
    calls_in,
    id_of,
    responses_in,
    typed_text,
    visible_text,
)
from shadowd.transcripts.readers.turns import Event
from shadowd.transcripts.readers.values import model_name, seconds, tool_call

_TYPES = ("user", "gemini", "info", "warning", "error")
_HELD_MESSAGES, _MAX_HELD_CHARS = 8, 16_000_000
_CONTEXT, _SUMMARY = "<session_context>", "<state_snapshot>"
_INJECTED = re.compile(r"/[\w:-]+(?:\s|$)|<hook_context>|System: ")
_FOLDER = re.compile(r"(?:Workspace Directories:\*\*\s+- |working in the directory: )(.+)")
_PATHS = ("file_path", "absolute_path", "dir_path", "path")
_ENDED = ("success", "error", "cancelled")


class GeminiReader(Reader):
    def __init__(self) -> None:
        super().__init__()
        self._held: dict[str, tuple[JsonObject, int]] = {}
        """The messages that may still be rewritten, by id, each with its size."""
        self._held_chars = 0
        self._first_id: str | None = None
        self._folder_hash: object = None
        """The hash of the project's folder, kept until the folder itself is found."""

    @staticmethod
    def recognizes(head: Sequence[JsonObject]) -> bool:
        return any(
            ("sessionId" in record and "projectHash" in record)
            or (record.get("type") == "gemini" and "content" in record)
            for record in head
        )

    def finish(self) -> list[Event]:
        self._release()
        return super().finish()

    def _read(self, record: JsonObject) -> None:
        if "$rewindTo" in record:
            self._release()
            self._turns.end_turn()
            self._turns.branch(self._turns.context.before(record["$rewindTo"]) or 0)
        elif "$set" in record:
            if "messages" in record["$set"]:
                self._set_history(record["$set"]["messages"])
        elif "type" in record:
            self.skipped += self._was_played(str(record["id"]))  # It is too late to update it.
            self._hold(record)
        elif "sessionId" in record:
            self._folder_hash = record.get("projectHash")
            self.needs_prompt = record.get("kind") != "subagent"
        else:
            raise UnknownRecordError

    def _hold(self, message: JsonObject) -> None:
        if message["type"] not in _TYPES:
            raise UnknownRecordError
        key, size = str(message["id"]), len(str(message))
        if self._was_played(key):
            return
        if self._first_id is None and _is_conversation(message):
            self._first_id = key
        self._held_chars += size - (self._held[key][1] if key in self._held else 0)
        self._held[key] = message, size
        is_reply = message["type"] == "gemini" and not _is_copy(message)
        if is_reply or self._held_chars > _MAX_HELD_CHARS:
            self._release(keep=_HELD_MESSAGES)

    def _was_played(self, key: str) -> bool:
        turn = self._turns.open
        return self._turns.context.after(key) is not None or bool(turn and key in turn.record_ids)

    def _release(self, keep: int = 0) -> None:
        for key in list(self._held)[: -keep or None]:
            try:
                self._play(self._unhold(key))
            except MISSHAPEN:
                self.skipped += 1
            self._turns.mark(key)

    def _unhold(self, key: str) -> JsonObject:
        message, size = self._held.pop(key)
        self._held_chars -= size
        return message

    def _set_history(self, messages: list[JsonObject]) -> None:
        turns = self._turns
        said = [message for message in messages if _is_conversation(message)]
        first = str(said[0]["id"]) if said else None
        is_summary = bool(said) and _SUMMARY in visible_text(said[0].get("content"))
        is_rewritten = self._first_id not in (None, first) and (
            is_summary or (first in self._held and any(map(_is_copy, said)))
        )
        if is_rewritten:
            for key in list(dropwhile(lambda key: key != first, self._held)):
                self._unhold(key)
        for message in messages:
            if str(message["id"]) in self._held:
                self._hold(message)
        self._release()
        turns.end_turn()
        if is_rewritten:
            if is_summary:
                turns.compact(visible_text(said[0]["content"]), _as_history(said[1:]))
            turns.context.mark(*(str(message["id"]) for message in messages))
        else:
            known = (turns.context.after(str(message["id"])) for message in reversed(messages))
            turns.branch(next((position for position in known if position is not None), 0))
            for message in messages:
                self._hold(message)
        self._first_id = first

    def _play(self, message: JsonObject) -> None:
        self._turns.at = seconds(message.get("timestamp"))
        if message["type"] == "gemini":
            self._play_reply(message)
        elif message["type"] == "user":
            self._play_user(message)
        elif visible_text(message.get("content")).startswith("Request cancelled"):
            self._turns.abort()

    def _play_user(self, message: JsonObject) -> None:
        turns = self._turns
        if responses := responses_in(message["content"]):
            for response in responses:
                if turns.open and id_of(response) in turns.open.unanswered:
                    add_result(turns, response)
            return
        text = typed_text(message["content"])
        if text.startswith(_CONTEXT):
            if folder := _FOLDER.search(text):
                self._folder_hash = None
                turns.describe(cwd=folder[1].strip())
        elif _SUMMARY in text and text.startswith("<"):
            turns.compact(text)
        elif _INJECTED.match(text):
            turns.note(text)
        elif text:
            turns.prompt(typed_text(message.get("displayContent")) or text, message["id"])

    def _play_reply(self, message: JsonObject) -> None:
        turns = self._turns
        made = message.get("toolCalls") or ()
        calls = [tool_call(id_of(call), call["name"], call.get("args")) for call in made]
        calls = calls or calls_in(message.get("content"))
        text = visible_text(message.get("content"))
        if _is_copy(message) and not (text or calls):
            return
        turns.end_unprompted()
        turns.describe(model=model_name("google", message.get("model")))
        for call in calls:
            self._look_for_folder(call["arguments"])
        turns.say(text, calls)
        for call in made:
            if call.get("result") or call.get("status") in _ENDED:
                turns.at = seconds(call.get("timestamp")) or turns.at
                add_result(turns, _response_to(call), call.get("status"))

    def _look_for_folder(self, arguments: JsonObject) -> None:
        """Find the project's folder by matching path prefixes against the header's hash."""
        for key in _PATHS if self._folder_hash else ():
            path = str(arguments.get(key, ""))[:1000]
            for end in re.finditer(r"[/\\]|$", path):
                folder = path[: end.start()]
                if sha256(folder.encode(errors="replace")).hexdigest() == self._folder_hash:
                    self._folder_hash = None
                    self._turns.describe(cwd=folder)


def _is_conversation(message: JsonObject) -> bool:
    is_context = visible_text(message.get("content")).startswith(_CONTEXT)
    return message["type"] in ("user", "gemini") and not is_context


def _is_copy(message: JsonObject) -> bool:
    """Whether a reply is a copy from a history rewrite. An original is text with a model's name."""
    is_parts = isinstance(message.get("content"), list)
    return message["type"] == "gemini" and is_parts and "model" not in message


def _response_to(call: JsonObject) -> JsonObject:
    """Pick a call's own response from its `result`, which may also hold those of parallel calls."""
    responses = responses_in(call.get("result"))
    own = [response for response in responses if response.get("id") == call.get("id")] or responses
    body = own[0].get("response") if own else {"output": visible_text(call.get("result"))}
    return {"id": id_of(call), "name": call["name"], "response": body}


def _as_history(messages: Sequence[JsonObject]) -> list[JsonObject]:
    reader = GeminiReader()
    events = [event for message in messages for event in reader.feed(message)] + reader.finish()
    return [event.params for event in events if event.method == "message"]
