"""Sends one conversation to the current daemon, and resends its history after a restart."""

import math
import re
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files
from typing import Any

import trio

from shadowd.domain.errors import Problem, ShadowdError, log
from shadowd.domain.text import plain
from shadowd.domain.types import JsonObject, frozen
from shadowd.hosts import WORDING
from shadowd.hosts.bridge.daemon import DaemonProcess, Supervisor
from shadowd.transcripts.readers.turns import Event, MessageTree

_SETTING_METHODS = ("session_start", "session_update")
_SHOWN_STATES = ("reviewing", "reviewed", "partly_reviewed", "not_reviewed")
# We cannot add slash commands to hosts that use the bridge. So a prompt such as `shadow findings`
# or `shadow fix` is treated as that command.
_TYPED_COMMAND = re.compile(
    r"/?shadow\s+(findings(?:\s+(?:--)?all)?|fix(?:[\s,]+[rf]-\w+)*)", re.IGNORECASE
)


def typed_command(prompt: str) -> str:
    """The `findings` or `fix` command that a prompt consists of, or an empty string."""
    found = _TYPED_COMMAND.fullmatch(prompt.strip())
    return found[1].lower() if found else ""


def marked(text: str) -> str:
    """Format a line from shadowd for the person to read."""
    return plain(WORDING["line"].format(text=text))


def prompt_file(name: str) -> str:
    return (files("shadowd.hosts") / f"prompts/{name}.txt").read_text("utf-8").strip()


@frozen
class Advice:
    """The batches of reports that one `drain` returned. They reach the agent together."""

    batches: Sequence[JsonObject]

    @property
    def text(self) -> str:
        return "\n\n".join(batch["text"] for batch in self.batches)

    @property
    def shown(self) -> list[str]:
        return [plain(WORDING["report"].format_map(report)) for report in self._reports]

    @property
    def how_to_answer(self) -> list[str]:
        template = WORDING["how_to_answer"]
        return [
            plain(template.format_map({**each, "command": "shadowd"})) for each in self._reports
        ]

    @property
    def _reports(self) -> list[JsonObject]:
        return [report for batch in self.batches for report in batch["reports"]]


class BridgeSession:
    """The client for one session. If no daemon is running, its methods just return no advice."""

    def __init__(self, supervisor: Supervisor, session_id: str) -> None:
        self.on_report: Callable[[], None] = lambda: None
        """Called when a run has produced a report, so that `take` may return advice."""
        self.on_wait: Callable[[str], None] = lambda line: None
        """Called each second with a line that says why a tool call waits."""
        self._supervisor = supervisor
        self._id = session_id
        self._daemon: DaemonProcess | None = None
        self._setting: dict[str, object] = {}
        self._context = MessageTree()
        self._interruptions = 0
        self._warned: set[str] = set()
        self._notices: list[str] = []
        self._line: str | None = None
        self.left_reviewing = False
        """True if the last status line that was shown said that a review was still running."""
        self._is_reviewing = False
        self._has_lost_a_daemon = False

    def open(self) -> None:
        """Start the session now, so that its first snapshot is taken before the agent edits."""
        self._connect()

    def describe(self, **setting: object) -> None:
        """Send the session settings, such as `cwd` and `model`, that have changed."""
        changed = {k: v for k, v in setting.items() if v and self._setting.get(k) != v}
        self._setting |= changed
        if changed:
            self._notify("session_update", changed)

    def send(self, events: Iterable[Event]) -> None:
        for event in events:
            if event.method in _SETTING_METHODS:
                self.describe(**event.params)
            else:
                if event.params.get("origin") == "user":
                    self._supervisor.allow_restarts()
                self._connect()
                self._remember(event)
                self._notify(event.method, event.params)

    def load_history(self, events: Iterable[Event]) -> None:
        """Replace the history with these earlier events, which will not be reviewed again."""
        self._context, self._daemon = MessageTree(), None
        for event in events:
            self._remember(event)

    async def before_tool(self, call: JsonObject, seconds: float) -> tuple[str, str]:
        """Return the decision and its reason. If the daemon gives none, the call is allowed."""
        daemon, answer = self._connect(), None
        if daemon and (daemon.has_answered or not self._supervisor.failed_to_start):
            params = {**call, "session_id": self._id, "timeout_seconds": seconds}
            with trio.move_on_after(seconds):
                answer = await daemon.before_tool(params)
        return (answer["decision"], answer["reason"]) if answer else ("allow", "")

    async def take(self, seconds: float = 0) -> Advice | None:
        before = self._interruptions
        result = await self._ask("drain", {"timeout_seconds": seconds}, seconds)
        if not (result and result["batches"]):
            return None
        advice = Advice(result["batches"])
        if before != self._interruptions:
            self.drop(advice)
            return None
        return advice

    async def command(self, text: str, cwd: str = "") -> tuple[str, Advice | None]:
        """Run a `/shadow` command. Return the text for the person, and any advice for the agent."""
        self.describe(cwd=self._setting.get("cwd") or cwd)
        if not (result := await self._ask("command", {"text": text})):
            return marked("shadowd is not running. Run `shadowd doctor`."), None
        return marked(result["text"]), Advice([result["batch"]]) if "batch" in result else None

    async def take_picked(self, command: str) -> Advice | None:
        """Run the `fix` command and return its findings. Call this after sending the prompt."""
        text, advice = await self.command(command)
        self._notices.append(text)
        return advice

    async def review(self, *, until: float = math.inf, headless: bool = False) -> Advice | None:
        """Report the agent's final answer, and wait for advice as long as the daemon asks."""
        before = self._interruptions
        if not (ended := await self._ask("turn_end", {"final": True})):
            return None
        seconds = ended["hold_seconds"]
        if headless and (answer := await self._ask("get_config", {})):
            seconds = max(seconds, answer["config"]["headless_drain_seconds"])
        seconds = min(seconds, max(until - trio.current_time(), 0))
        return await self.take(seconds) if before == self._interruptions else None

    def confirm(self, advice: Advice) -> None:
        """Record the advice as a message, so that a restarted daemon also counts the follow-up."""
        self.send([Event("message", {"role": "user", "content": advice.text, "origin": "shadow"})])

    def drop(self, advice: Advice) -> None:
        for batch in advice.batches:
            self._notify("report_ack", {"id": batch["id"], "outcome": "dropped"})

    def end(self) -> None:
        self._notify("session_end", {})
        if self._supervisor.listeners.get(self._id) == self._on_event:
            del self._supervisor.listeners[self._id]

    def warn(self, text: str) -> None:
        """Queue a warning for the person, unless the same one was given before."""
        if text not in self._warned:
            self._warned.add(text)
            self._notices.append(marked(f"shadowd: {text}"))

    def take_notices(self) -> list[str]:
        notices, self._notices = self._notices, []
        return notices

    def take_line(self) -> list[str]:
        """Return the status line if it has changed since the last call."""
        line, self._line = self._line, None
        if line is None:
            return []
        self.left_reviewing = self._is_reviewing
        return [marked(line)]

    def _on_event(self, event: JsonObject) -> None:
        if event["kind"] == "status_line" and event["state"] in _SHOWN_STATES:
            self._line, self._is_reviewing = event["text"], event["state"] == "reviewing"
        elif event["kind"] == "run_finished" and event["outcome"] == "report":
            self.on_report()
        elif event["kind"] == "call_decided":
            self._notices.append(marked(event["text"]))
        elif event["kind"] == "still_deciding" and event["text"]:
            self.on_wait(marked(event["text"]))
        elif event["kind"] == "diagnostic" and event["level"] in ("warning", "error"):
            path, message = event.get("path"), event["message"]
            if path and path not in message:
                message = str(Problem(event["level"], message, path, event.get("line")))
            self.warn(message)
        elif event["kind"] == "daemon_stopped" and not self._has_lost_a_daemon:
            self._has_lost_a_daemon = True
            self.warn(event["message"])

    def _notify(self, method: str, params: JsonObject) -> None:
        """Notify the daemon that has this session, if it is still alive. Never start a new one."""
        if self._daemon and self._daemon.alive:
            self._daemon.notify(method, {**params, "session_id": self._id})

    async def _ask(self, method: str, params: JsonObject, wait: float = 0) -> Any:
        daemon = self._connect()
        return daemon and await daemon.request(method, {**params, "session_id": self._id}, wait)

    def _connect(self) -> DaemonProcess | None:
        """Return a running daemon. If it is a new one, send it the session's history first."""
        self._supervisor.listeners[self._id] = self._on_event
        daemon = self._supervisor.daemon()
        if daemon is not self._daemon:
            self._daemon = daemon
            self._notify("session_start", self._setting)
            if messages := self._context.move_to(self._context.tip):
                self._notify("history", {"reason": "resume", "messages": messages})
        return daemon

    def _remember(self, event: Event) -> None:
        match event.method:
            case method if method in _SETTING_METHODS:
                self._setting |= event.params
            case "message":
                self._context.add(event.params)
                self._interruptions += event.params.get("origin") == "user"
            case "abort":
                self._interruptions += 1
            case "history":
                self._context = MessageTree()
                for message in event.params["messages"]:
                    self._context.add(message)


@contextmanager
def contained(warn: Callable[[str], None] = lambda text: None) -> Iterator[None]:
    """Turn any error into a warning, so that it cannot break the host's connection."""
    try:
        yield
    except ShadowdError as error:
        warn(str(error))
    except Exception as error:
        # Log only the type and the traceback, since the message may quote the conversation.
        kind = type(error).__name__
        log().error(
            "step_skipped", error=kind, at="".join(traceback.format_tb(error.__traceback__))
        )
        warn(f"A step of this session could not be followed ({kind}), so it goes unreviewed.")
