"""Reads the messages that pass through the proxy, and routes each to its session."""

import uuid
from collections.abc import Callable
from functools import partial
from typing import Any

from shadowd.domain.errors import log
from shadowd.domain.types import JsonObject
from shadowd.hosts.acp.conversation import STEERING, Conversation, EditorPrompt, Peers, show
from shadowd.hosts.acp.updates import prompt_text
from shadowd.hosts.bridge.daemon import Supervisor
from shadowd.hosts.bridge.session import BridgeSession, marked, typed_command

_VERSION = 1
_OTHER_VERSION = f"shadowd knows ACP version {_VERSION} only"
_OPENING = ("session/new", "session/fork", "session/resume", "session/load")


class Observer:
    def __init__(self, link: Peers, supervisor: Supervisor) -> None:
        self._link = link
        self._supervisor = supervisor
        self._conversations: dict[str, Conversation] = {}
        self._prompts: dict[object, tuple[Conversation, EditorPrompt]] = {}
        self._on_result: dict[object, Callable[[Any], None]] = {}
        self._is_known_version = True
        self._warned_sessions: set[str] = set()

    async def intercept_from_editor(self, message: JsonObject, _line: bytes) -> bool:
        """Handle a message from the editor. Return True if it has already been forwarded."""
        if self._is_known_version:
            if await self._lists_findings(message):
                return True
            self._on_editor_message(message)
        match message:
            case {"method": "session/prompt", "params": {"sessionId": str(session_id)}}:
                if self._is_known_version:
                    return await self._conversations[session_id].send_with_late_reports(message)
                self._warn_of_version(session_id)
        return False

    async def _lists_findings(self, message: JsonObject) -> bool:
        """Answer a prompt that only asks for the findings. The agent never sees it."""
        match message:
            case {"method": "session/prompt", "id": id, "params": {"prompt": [*blocks]} as params}:
                command, session_id = typed_command(prompt_text(blocks)), params["sessionId"]
                if command.startswith("findings"):
                    text, _ = await self._conversation(session_id).session.command(command)
                    show(self._link.editor, session_id, text)
                    self._link.editor.send({"id": id, "result": {"stopReason": "end_turn"}})
                    return True
        return False

    def _warn_of_version(self, session_id: str) -> None:
        """Warn once in each session's thread, since an editor may hide our stderr."""
        if session_id not in self._warned_sessions:
            self._warned_sessions.add(session_id)
            notice = marked(f"shadowd: No Shadows run in this session: {_OTHER_VERSION}.")
            # ACP version 2 requires a `messageId` on every message chunk.
            show(self._link.editor, session_id, notice, messageId=f"shadowd-{uuid.uuid4()}")

    def _on_editor_message(self, message: JsonObject) -> None:
        match message:
            case {"method": "initialize", "id": id}:
                self._on_result[id] = self._initialized
            case {"method": method, "id": id, "params": params} if method in _OPENING:
                if method == "session/load":
                    self._conversation(params["sessionId"]).begin_replay()
                self._on_result[id] = partial(self._opened, method, params)
            case {"method": "$/cancel_request", "params": {"requestId": id}}:
                self._cancel_request(id)
            case {"method": method, "params": {"sessionId": str(session_id)} as params}:
                self._on_session_message(method, message.get("id"), session_id, params)

    async def intercept_from_agent(self, message: JsonObject, line: bytes) -> bool:
        """Handle a message from the agent. Return True if it must not be forwarded now."""
        match message:
            case {"method": "session/update", "params": {"sessionId": id, "update": update}}:
                if conversation := self._conversations.get(id):
                    _describe_model(conversation, update)
                    conversation.on_update(update)
            case {"method": "session/request_permission", "params": {"sessionId": id}}:
                if conversation := self._conversations.get(id):
                    self._link.nursery.start_soon(conversation.check_permission, message, line)
                    return True
            case {"id": id} if "method" not in message:
                if waiting := self._prompts.pop(id, None):
                    return waiting[0].withholds(waiting[1], message, line)
                if on_result := self._on_result.pop(id, None):
                    on_result(message.get("result"))
                return self._link.agent.claim(message)
        return False

    def release_all(self) -> None:
        for conversation in self._conversations.values():
            conversation.release()

    def _on_session_message(
        self, method: str, request_id: object, session_id: str, params: JsonObject
    ) -> None:
        if method == "session/prompt":
            prompted = self._conversation(session_id)
            self._prompts[request_id] = prompted, prompted.on_prompt(request_id, params["prompt"])
        elif (conversation := self._conversations.get(session_id)) is None:
            return
        elif method == STEERING:
            conversation.on_user_message(params["prompt"])
        elif method == "session/cancel":
            conversation.on_cancel()
        elif method == "session/set_config_option":
            self._on_result[request_id] = partial(_describe_model, conversation)
        elif method == "session/set_model":
            conversation.session.describe(model=params["modelId"])
        elif method in ("session/close", "session/delete"):
            conversation.release()
            self._conversations.pop(session_id).session.end()

    def _cancel_request(self, request_id: object) -> None:
        for session_id, conversation in self._conversations.items():
            if (prompt := conversation.prompt) and prompt.id == request_id:
                if prompt.withheld and prompt.working:
                    # The follow-up has another request id, so cancel the whole session's turn.
                    cancel = {"method": "session/cancel", "params": {"sessionId": session_id}}
                    self._link.agent.send(cancel)
                conversation.on_cancel()

    def _initialized(self, result: object) -> None:
        match result:
            case {"protocolVersion": version} if version != _VERSION:
                self._is_known_version = False
                log().warning("no_shadows_run", cause=_OTHER_VERSION)
            case {"_meta": {"steering": {"supported": True}}}:
                self._link.supports_steering = True

    def _opened(self, method: str, params: JsonObject, result: JsonObject | None) -> None:
        is_new = method in ("session/new", "session/fork")
        if session_id := ((result or {}) if is_new else params).get("sessionId"):
            is_known = session_id in self._conversations
            conversation = self._conversation(session_id)
            conversation.end_replay()
            if method != "session/new" and not is_known:
                conversation.mark_history_missing()
            conversation.session.describe(cwd=params.get("cwd"))
            _describe_model(conversation, result)
            conversation.session.open()

    def _conversation(self, session_id: str) -> Conversation:
        if session_id not in self._conversations:
            session = BridgeSession(self._supervisor, session_id)
            self._conversations[session_id] = Conversation(self._link, session_id, session)
        return self._conversations[session_id]


def _describe_model(conversation: Conversation, source: object) -> None:
    model = None
    match source:
        case {"configOptions": [*options]}:
            chosen = (o.get("currentValue") for o in options if o.get("category") == "model")
            model = next(chosen, None)
        case {"models": {"currentModelId": model}}:
            pass
    conversation.session.describe(model=None if model == "default" else model)
