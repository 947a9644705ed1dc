"""Follows one ACP session, and gives the agent its reports as steering or as follow-up prompts.

An editor shows a turn only while its `session/prompt` is unanswered. So the proxy withholds the
agent's response during the review, and runs follow-ups as if the agent had never stopped.
"""

import itertools
import re
import secrets
from dataclasses import dataclass, field

import trio

from shadowd.domain.types import JsonObject
from shadowd.hosts import LIMITS
from shadowd.hosts.acp.updates import Updates, prompt_text
from shadowd.hosts.bridge.session import (
    Advice,
    BridgeSession,
    contained,
    prompt_file,
    typed_command,
)
from shadowd.protocol import framing
from shadowd.protocol.streams import Output
from shadowd.transcripts.readers.turns import Event, user_message


@dataclass(slots=True)
class _PendingRequest:
    done: trio.Event = field(default_factory=trio.Event)
    response: JsonObject = field(default_factory=dict)


class Peer:
    def __init__(self, output: Output) -> None:
        self.output = output
        # A random prefix keeps these ids apart from the editor's, so no id needs rewriting.
        prefix = f"shadowd-{secrets.token_hex(8)}"
        self._ids = (f"{prefix}-{number}" for number in itertools.count(1))
        self._asked: dict[object, _PendingRequest] = {}

    def send(self, message: JsonObject) -> None:
        self.output.write(framing.encode({"jsonrpc": "2.0", **message}) + b"\n")

    async def request(self, method: str, params: JsonObject) -> JsonObject:
        """Send a request from the proxy, and return the whole response, even if it is an error."""
        request_id = next(self._ids)
        asked = self._asked[request_id] = _PendingRequest()
        self.send({"id": request_id, "method": method, "params": params})
        await asked.done.wait()
        return asked.response

    def claim(self, response: JsonObject) -> bool:
        """Take the response if it answers one of the proxy's own requests, and say if it did."""
        if asked := self._asked.pop(response["id"], None):
            asked.response = response
            asked.done.set()
        return asked is not None


STEERING = "_session/steering"
_ONLY_WHILE_WORKING = {"steering": {"idleBehavior": "promptRequired"}}
_MARKDOWN = re.compile(r"[\\`*_\[\]<>&#|~]")
_UNSEEN = "The session was resumed, and its earlier messages are not available."
_CANCELLED = {"stopReason": "cancelled"}
_CARRY_SECONDS = 1
_MOST_EXPLANATIONS = 3


@dataclass(slots=True, eq=False)
class EditorPrompt:
    """A `session/prompt` request from the editor that has not been answered yet."""

    id: object
    withheld: bytes | None = None
    working: bool = True
    """True while the agent works on this prompt or on a follow-up."""
    cancelled: bool = False
    untold: list[str] = field(default_factory=list)
    """The reasons for refused calls that the agent has not been given yet."""
    explanations: int = 0


@dataclass(slots=True)
class Peers:
    """The editor and the agent, which all sessions of one connection share."""

    nursery: trio.Nursery
    editor: Peer
    agent: Peer
    supports_steering: bool = False


class Conversation:
    def __init__(self, link: Peers, session_id: str, session: BridgeSession) -> None:
        self.session = session
        self.prompt: EditorPrompt | None = None
        self._link = link
        self._id = session_id
        self._updates = Updates()
        self._replayed: list[Event] | None = None
        self._to_show: list[str] = []
        self._streaming: object = None
        """Identifies the agent message that is being streamed, or None between messages."""
        self._may_have_late_reports = False
        self._why_call_waits = ""
        session.on_report, session.on_wait = self._on_report, self._on_wait

    def begin_replay(self) -> None:
        self.release()
        self._updates, self._replayed = Updates(), []

    def end_replay(self) -> None:
        if self._replayed:
            self.session.load_history([*self._replayed, *self._updates.finish()])
        self._updates, self._replayed = Updates(), None

    def mark_history_missing(self) -> None:
        """Mark the earlier messages as missing, so that checks do not assume there were none."""
        self.session.load_history([Event("message", {"role": "summary", "content": _UNSEEN})])

    def on_update(self, update: JsonObject) -> None:
        if self._replayed is not None:
            self._replayed += self._updates.feed(update)
            return
        kind = update["sessionUpdate"]
        if kind in ("agent_message_chunk", "agent_thought_chunk", "tool_call"):
            # Our notices wait until the agent's message ends, so they never split a sentence.
            message = None if kind == "tool_call" else (kind, update.get("messageId"))
            if message != self._streaming:
                self._streaming = None
            self._show()
            self._streaming = message
        if kind != "user_message_chunk":
            self.session.send(self._updates.feed(update))

    def on_prompt(self, request_id: object, blocks: list[JsonObject]) -> EditorPrompt:
        self.release()
        self.on_user_message(blocks)
        if self.session.left_reviewing:
            self._to_show += self.session.take_line()
        self.prompt = EditorPrompt(request_id)
        return self.prompt

    async def send_with_late_reports(self, request: JsonObject) -> bool:
        """Forward the prompt with any late or picked reports. Return False if nothing was sent."""
        blocks = request["params"]["prompt"]
        text, advice = prompt_text(blocks), None
        if command := typed_command(text):
            blocks = [{"type": "text", "text": f"shadow {command}"}]
            advice = await self.session.take_picked(command)
        # A report added to a slash command would be read as the command's argument.
        elif self._may_have_late_reports and not text.startswith("/"):
            self._may_have_late_reports = False
            with trio.move_on_after(_CARRY_SECONDS):
                advice = await self.session.take()
        if advice is None:
            return False
        params = {**request["params"], "prompt": [*blocks, {"type": "text", "text": advice.text}]}
        self._injected(advice)
        self._link.agent.send({**request, "params": params})
        return True

    async def check_permission(self, request: JsonObject, line: bytes) -> None:
        """Refuse the agent's request if the daemon denies the call, and otherwise pass it on."""
        prompt = self.prompt
        with contained(self.session.warn):
            params = request["params"]
            call = self._updates.call_in(params["toolCall"])
            decision, reason = await self.session.before_tool(call, LIMITS["call_seconds"])
            self._streaming, self._why_call_waits = None, ""
            self._show()
            kinds = {option["kind"]: option["optionId"] for option in params["options"]}
            if prompt and decision == "deny" and "reject_once" in kinds:
                outcome = {"outcome": "selected", "optionId": kinds["reject_once"]}
                if prompt.cancelled:
                    outcome = {"outcome": "cancelled"}
                self._link.agent.send({"id": request["id"], "result": {"outcome": outcome}})
                prompt.untold.append(reason)
                return
        self._link.editor.output.write(line)

    def _on_wait(self, line: str) -> None:
        if line != self._why_call_waits:
            self._why_call_waits = line
            show(self._link.editor, self._id, line)

    def on_user_message(self, blocks: list[JsonObject]) -> None:
        if self.prompt and not self.prompt.working:
            self.release()
        typed = Event("message", user_message(prompt_text(blocks), typed=True))
        self.session.send([*self._updates.finish(), typed])

    def on_cancel(self) -> None:
        if prompt := self.prompt:
            prompt.cancelled = True
            # A working agent still has updates to send, and those must precede the response.
            if not prompt.working:
                self.release(_CANCELLED)
        self.session.send([Event("abort", {})])

    def withholds(self, prompt: EditorPrompt, response: JsonObject, line: bytes) -> bool:
        """Start a review if the agent has answered, and say whether its response must wait."""
        if prompt is not self.prompt:
            return False
        if not self._end_turn(prompt, response):
            self._show()
            self.prompt = None
            return False
        prompt.withheld = line
        self._link.nursery.start_soon(self._review, prompt)
        return True

    def release(self, result: JsonObject | None = None) -> None:
        """Send the editor the withheld response, or `result` in its place if that is given."""
        self._show()
        prompt, self.prompt = self.prompt, None
        if prompt and prompt.withheld:
            if result is None:
                self._link.editor.output.write(prompt.withheld)
            else:
                self._link.editor.send({"id": prompt.id, "result": result})

    def _end_turn(self, prompt: EditorPrompt, response: JsonObject) -> bool:
        """Record the end of the agent's turn. Return True if it ended with an answer."""
        prompt.working, self._streaming = False, None
        self.session.send(self._updates.finish())
        reason = _result(response).get("stopReason")
        if prompt.cancelled or reason == "cancelled":
            self.session.send([Event("abort", {})])
            return False
        if reason != "end_turn":
            self.session.send([Event("turn_end", {"outcome": "error"})])
        return reason == "end_turn"

    async def _review(self, prompt: EditorPrompt) -> None:
        result = None
        with contained(self.session.warn):
            result = await self._follow_up(prompt)
        if prompt is self.prompt:
            self._to_show += self.session.take_line()
            self.release(result)

    async def _follow_up(self, prompt: EditorPrompt) -> JsonObject | None:
        """Send follow-ups until no advice is left. If one is cut short, return its result."""
        while prompt is self.prompt and (text := await self._next_follow_up(prompt)):
            prompt.working = True
            response = await self._link.agent.request("session/prompt", self._params(text))
            if prompt is self.prompt and not self._end_turn(prompt, response):
                if "error" in response and not prompt.cancelled:
                    self.session.warn("The agent failed while it acted on that advice.")
                return _CANCELLED if prompt.cancelled else _result(response) or None
        return None

    async def _next_follow_up(self, prompt: EditorPrompt) -> str | None:
        # An ACP refusal cannot carry a reason, so the reason is sent as a separate prompt.
        if prompt.untold and prompt.explanations < _MOST_EXPLANATIONS:
            reasons, prompt.untold = prompt.untold, []
            prompt.explanations += 1
            return "\n\n".join((prompt_file("refused_call"), *dict.fromkeys(reasons)))
        if not (advice := await self.session.review()):
            return None
        if prompt is not self.prompt:
            self.session.drop(advice)
            return None
        self._injected(advice)
        return advice.text

    def _on_report(self) -> None:
        self._may_have_late_reports = True
        self._link.nursery.start_soon(self._steer)

    async def _steer(self) -> None:
        prompt = self.prompt
        if not (self._link.supports_steering and prompt and prompt.working):
            return
        if not (advice := await self.session.take()):
            return
        params = {**self._params(advice.text), "_meta": _ONLY_WHILE_WORKING}
        response = await self._link.agent.request(STEERING, params)
        if _result(response).get("outcome") in ("injected", "startedNewTurn"):
            self._injected(advice)
            return
        self.session.drop(advice)
        # If the agent refuses steering, later advice waits for its answer instead.
        self._link.supports_steering = "error" not in response

    def _params(self, text: str) -> JsonObject:
        return {"sessionId": self._id, "prompt": [{"type": "text", "text": text}]}

    def _injected(self, advice: Advice) -> None:
        self.session.confirm(advice)
        self._to_show += [
            "\n".join(pair) for pair in zip(advice.shown, advice.how_to_answer, strict=True)
        ]
        self._show()

    def _show(self) -> None:
        if self._streaming or not self.prompt:
            return
        texts, self._to_show = [*self.session.take_notices(), *self._to_show], []
        for text in texts:
            show(self._link.editor, self._id, text)


def show(editor: Peer, session_id: str, text: str, **fields: str) -> None:
    """Show text in the editor's thread as a quotation, with its Markdown escaped."""
    quoted = _MARKDOWN.sub(r"\\\g<0>", text).replace("\n", "\n> ")
    content = {"type": "text", "text": f"\n\n> {quoted}\n\n"}
    update = {"sessionUpdate": "agent_message_chunk", "content": content, **fields}
    editor.send({"method": "session/update", "params": {"sessionId": session_id, "update": update}})


def _result(response: JsonObject) -> JsonObject:
    result = response.get("result")
    return result if isinstance(result, dict) else {}
