"""A run's debug log in Pi's session format, version 3: one file a run, written as it happens."""

import json
import os
import re
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

from shadowd.domain.config import Config, DebugRetention
from shadowd.domain.conversation import ModelRequest, Reply, Response, Stop, ToolUse
from shadowd.domain.errors import log
from shadowd.domain.runs import Run, RunResult
from shadowd.domain.types import JsonObject
from shadowd.domain.usage import Usage
from shadowd.masking.text import scrubbed

_STOPS = {Stop.END: "stop", Stop.TOOL_USE: "toolUse", Stop.MAX_TOKENS: "length"}
_LOG_NAMES = "????-??-??T*Z_*.jsonl"
# One thread writes all logs, so lines stay in order and pruning never races with a write.
_writer = ThreadPoolExecutor(max_workers=1, thread_name_prefix="debug-log")
_unfinished: set[Path] = set()


class DebugLog:
    def __init__(self, state_dir: Path, run: Run, config: Config) -> None:
        now = datetime.now(UTC)
        name = f"{re.sub('[:.]', '-', _iso(now))}_{_file_name(run.id)}.jsonl"
        self.path = state_dir / "logs" / _file_name(run.shadow.id) / name
        self._retention = config.debug_retention
        self._last_id: str | None = None
        self._model: JsonObject = {}
        self._tool_names: dict[str, str] = {}
        self._broken = False
        header = {"type": "session", "version": 3, "id": run.id, "timestamp": _iso(now)}
        self._later(self._create)
        self._later(self._append, header | {"cwd": run.setting.cwd or ""})
        facts = {
            "shadow_id": run.shadow.id,
            "epoch": run.epoch,
            "triggers": run.triggers,
            "captured_through_seq": run.captured_through_seq,
        }
        self._entry("custom", customType="shadow-run", data=facts)

    def requested(self, model: str, request: ModelRequest) -> None:
        provider, _, model_id = model.partition("/")
        self._model = {"provider": provider, "model": model_id}
        self._entry("model_change", provider=provider, modelId=model_id)
        if request.thinking_level:
            self._entry("thinking_level_change", thinkingLevel=request.thinking_level)
        self._message("system", content=request.system_text)
        self._message("user", content=_text(request.opening_text))

    def replied(self, reply: Reply) -> None:
        self._tool_names = {use.id: use.name for use in reply.tool_uses}
        self._message(
            "assistant",
            content=[*_text(reply.text), *map(_tool_call, reply.tool_uses)],
            **self._model,
            usage=_usage(reply.usage),
            stopReason=_STOPS.get(reply.stop, "error"),
        )

    def responded(self, response: Response) -> None:
        for use_id, output in response.outputs:
            self._message(
                "toolResult",
                toolCallId=use_id,
                toolName=self._tool_names.get(use_id, ""),
                content=_text(output.content),
                isError=output.is_error,
            )
        # This is not logged as a `user` message, because a reader would take that for a new prompt.
        if response.text:
            self._entry("custom_message", customType="shadowd", content=response.text, display=True)

    def finished(self, result: RunResult) -> None:
        self._entry("custom", customType="shadow-result", data=asdict(result))
        _writer.submit(self._close)

    def _message(self, role: str, **fields: object) -> None:
        milliseconds = int(datetime.now(UTC).timestamp() * 1000)
        self._entry("message", message={"role": role, **fields, "timestamp": milliseconds})

    def _entry(self, kind: str, **fields: object) -> None:
        parent, self._last_id = self._last_id, uuid.uuid4().hex[:8]
        head = {"id": self._last_id, "parentId": parent, "timestamp": _iso(datetime.now(UTC))}
        self._later(lambda: self._append({"type": kind, **head, **scrubbed(fields)}))

    def _later(self, work: Callable[..., None], *arguments: object) -> None:
        """Do file work on the log thread. After a failure, this log is no longer written."""

        def guarded() -> None:
            try:
                if not self._broken:
                    work(*arguments)
            except (OSError, RecursionError) as error:
                self._broken = True
                log().warning("debug log not written", path=str(self.path), error=str(error))

        _writer.submit(guarded)

    def _create(self) -> None:
        for folder in reversed(self.path.parents[:3]):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.close(os.open(self.path, os.O_CREAT | os.O_WRONLY, 0o600))
        _unfinished.add(self.path)

    def _append(self, entry: JsonObject) -> None:
        line = json.dumps(entry, ensure_ascii=False) + "\n"
        # Append mode would recreate a deleted file with permissions that let anyone read it.
        with self.path.open("r+b") as file:
            file.seek(0, os.SEEK_END)
            file.write(line.encode(errors="replace"))

    def _close(self) -> None:
        with suppress(OSError):  # Another daemon may be pruning the same folder.
            _prune(self.path.parent, self._retention)
        _unfinished.discard(self.path)


def _prune(folder: Path, retention: DebugRetention) -> None:
    """Remove the oldest logs, except those of runs that are still going on or have just ended."""
    expired = []
    if (count := retention.max_logs_per_shadow) is not None:
        expired += sorted(folder.glob(_LOG_NAMES), reverse=True)[count:]
    if (room := retention.max_total_bytes) is not None:
        others = set(folder.parent.glob(f"*/{_LOG_NAMES}")).difference(expired)
        for path in sorted(others, key=lambda path: path.name, reverse=True):
            room -= path.stat().st_size
            if room < 0:
                expired.append(path)
    for path in set(expired) - _unfinished:
        path.unlink(missing_ok=True)


def _tool_call(use: ToolUse) -> JsonObject:
    try:
        arguments = json.loads(use.arguments, parse_constant=str)
    except (ValueError, RecursionError):
        arguments = None
    if not isinstance(arguments, dict):
        arguments = {"unparsed": use.arguments}
    return {"type": "toolCall", "id": use.id, "name": use.name, "arguments": arguments}


def _usage(usage: Usage) -> JsonObject:
    """Convert usage to Pi's format. It cannot say "not reported", so unknown figures become 0."""
    parts = {
        "input": usage.input,
        "output": usage.output,
        "cacheRead": usage.cache_read,
        "cacheWrite": usage.cache_write,
    }
    cost = {**dict.fromkeys(parts, 0), "total": usage.cost_usd or 0}
    return {**{key: n or 0 for key, n in parts.items()}, "totalTokens": usage.tokens, "cost": cost}


def _text(text: str) -> list[JsonObject]:
    return [{"type": "text", "text": text}] if text else []


def _iso(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _file_name(identifier: str) -> str:
    return re.sub(r"[^\w.-]|^\.", "_", identifier)
