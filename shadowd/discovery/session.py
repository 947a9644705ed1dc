"""Discovery for one session. Each prompt gets one preparation, cancelled when the prompt ends.

`prepare` and `search` decide what to do synchronously, in the order of the host's messages, and
return an async function that does the slow part. That function imports the heavy modules.
"""

import importlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

import trio

from shadowd.core import events
from shadowd.core.view import SessionView
from shadowd.discovery.model_task import DaemonLink, ModelTask
from shadowd.discovery.project_files import SeenFiles
from shadowd.domain.calls import ToolResult
from shadowd.domain.codes import Decision, Level, Reason
from shadowd.domain.errors import Problem, RunError
from shadowd.domain.host import AgentEnvironment
from shadowd.domain.messages import AgentMessage, Prompt
from shadowd.masking.text import mask
from shadowd.project.threads import in_thread

if TYPE_CHECKING:
    from shadowd.discovery.capabilities import CapabilityCatalog
    from shadowd.discovery.prepare import Preparation
    from shadowd.discovery.search import Found

_BUDGETS = {
    Decision.DAILY_BUDGET: "daily_budget_usd is spent",
    Decision.TOKEN_BUDGET: "hard_budget_tokens is spent",
}


@dataclass(slots=True)
class _PrepareRequest:
    prompt: str
    message_arrived: bool
    """Whether the host has also sent this prompt as a `message`. `prepare` may come first."""
    model_task: ModelTask | None = None
    result: "Preparation | None" = None
    done: trio.Event = field(default_factory=trio.Event)


class Discovery:
    def __init__(self, view: SessionView, link: DaemonLink) -> None:
        self._view = view
        self._link = link
        self._seen = SeenFiles()
        self._catalog: CapabilityCatalog | None = None
        self._attempt: _PrepareRequest | None = None
        self._searches: set[ModelTask] = set()
        self._prompt: str | None = None
        """The `_prompt_key` of the prompt that the agent is working on."""
        self._prepare_not_called = False

    def observe(self, event: events.Event) -> None:
        """Called with each event, after the core has handled it."""
        match event:
            case AgentMessage() if self._view.config.discovery.action_prediction:
                self._seen.record_calls(event.calls, self._view.setting.cwd or "")
            case ToolResult():
                self._seen.record_result(event)
            case events.TurnEnded():
                self._end_turn()
            case Prompt():
                self._on_prompt(event.text)
            case events.Aborted():
                self._cancel(Reason.USER_TURN_ABORTED, searches_too=True)
            case events.HistoryReplaced():
                self._seen = SeenFiles()
                if event.reason is not events.HistoryReason.COMPACTION:
                    self._cancel(Reason.HISTORY_REPLACED, searches_too=True)
            case events.PauseSet(paused=True):
                self._cancel(Reason.SHADOW_PAUSED)
            case events.Configured() if not event.config.enabled:
                self._cancel(Reason.CANCELLED, searches_too=True)
            case events.Left():
                self._cancel(Reason.SESSION_ENDED, searches_too=True)
            case events.Closed():
                self._cancel(event.reason, searches_too=True)

    def prepare(self, prompt: str) -> Callable[[], Awaitable["Preparation | None"]] | None:
        """Start preparing a prompt, or return None to skip it. Repeated calls share a result."""
        if not self._predicts:
            return None
        self._prepare_not_called = False
        if self._attempt and self._attempt.prompt == prompt:
            return partial(_wait_for_result, self._attempt) if self._attempt.model_task else None
        self._cancel(Reason.SUPERSEDED)
        self._attempt = attempt = _PrepareRequest(
            prompt, message_arrived=_prompt_key(prompt) == self._prompt
        )
        if reason := self._reason_to_skip(attempt):
            self._log(f"This prompt was not prepared: {reason}.")
            return None
        attempt.model_task = ModelTask("prepare", self._view, self._link)
        return partial(self._prepare, attempt, attempt.model_task)

    def search(self, query: str, limit: int) -> Callable[[], Awaitable[tuple["Found", str | None]]]:
        """Start a search. It returns the matches, and the reason if no model could be used."""
        config = self._view.config
        model_task = None
        if config.enabled and (config.discovery.model or config.discovery.capability_prediction):
            self._searches.add(model_task := ModelTask("tool_search", self._view, self._link))
        return partial(self._search, query, limit, self._view.setting, model_task)

    @property
    def _predicts(self) -> bool:
        config = self._view.config
        acts = config.discovery.action_prediction and config.discovery.max_suggested_actions > 0
        return config.enabled and (config.discovery.capability_prediction or acts)

    def _reason_to_skip(self, attempt: _PrepareRequest) -> str | None:
        if self._view.paused:
            return "the session is paused"
        if attempt.message_arrived and self._view.agent_was_aborted:
            return "it was aborted"
        return None if attempt.prompt.strip() else "it has no text"

    def _on_prompt(self, text: str) -> None:
        self._prompt = _prompt_key(text)
        attempt = self._attempt
        if attempt and not attempt.message_arrived and _prompt_key(attempt.prompt) == self._prompt:
            attempt.message_arrived = True
        else:
            self._cancel(Reason.USER_MESSAGE_RECEIVED, searches_too=True)
            self._prepare_not_called = True

    def _end_turn(self) -> None:
        self._seen.end_turn()
        if self._prepare_not_called and self._predicts:
            self._log("This prompt was not prepared: the host did not call `prepare`.")
        self._prepare_not_called = False
        if not self._view.agent_is_working:
            self._cancel(Reason.SUPERSEDED)
            self._prompt = None

    def _cancel(self, reason: Reason, *, searches_too: bool = False) -> None:
        if self._attempt and self._attempt.model_task:
            self._attempt.model_task.cancel(reason)
        self._attempt = None
        for model_task in self._searches if searches_too else ():
            model_task.cancel(reason)

    async def _prepare(
        self, attempt: _PrepareRequest, model_task: ModelTask
    ) -> "Preparation | None":
        try:
            attempt.result = await self._try_preparing(attempt, model_task)
        except RunError as error:
            what = (
                "was dropped" if model_task.cancelled_for else f"failed: {str(error).rstrip('.')}"
            )
            self._log(
                f"This prompt was not prepared: its preparation {what} "
                f"({error.reason}; {model_task.cost}).",
                Level.INFO if model_task.cancelled_for else Level.WARNING,
            )
        finally:
            attempt.done.set()
        return attempt.result

    async def _try_preparing(
        self, attempt: _PrepareRequest, model_task: ModelTask
    ) -> "Preparation | None":
        view, prompt = self._view, attempt.prompt
        spent = await self._link.spent()
        # Until the prompt's `message` arrives, the token budget still counts the previous prompt,
        # so only the daily budget applies.
        if spent and (attempt.message_arrived or spent is Decision.DAILY_BUDGET):
            self._log(f"This prompt was not prepared: {_BUDGETS[spent]}.")
            return None
        config, recent = view.config.discovery, view.recent_entries
        if recent and _prompt_key(recent[-1].text) == _prompt_key(prompt):
            recent = recent[:-1]
        catalog = await self._load_catalog(view.setting)
        from shadowd.discovery.prepare import PreparationTask, prepare

        task = PreparationTask(
            prompt=prompt,
            recent=recent,
            catalog=catalog,
            seen=dict(self._seen.files),
            config=config,
            scope=self._link.scope(),
        )
        if not catalog.all and not task.action_budget:
            self._log("This prompt was not prepared: there are no capabilities to choose from.")
            return None
        preparation = await model_task.run(partial(prepare, task))
        for path, version in preparation.files_read.items():
            self._seen.add(path, version)
        self._log(f"This prompt was prepared: {preparation.summary} ({model_task.cost}).")
        return preparation

    async def _search(
        self, query: str, limit: int, setting: AgentEnvironment, model_task: ModelTask | None
    ) -> tuple["Found", str | None]:
        try:
            catalog = await self._load_catalog(setting)
            from shadowd.discovery.search import by_meaning, by_name, by_words

            if found := await in_thread(lambda: by_name(catalog, query)):
                return found, None
            error = None
            if model_task and (spent := await self._link.spent()):
                error = _BUDGETS[spent]
            elif model_task and catalog.all:
                try:
                    found = await model_task.run(partial(by_meaning, catalog, query, limit))
                except RunError as failure:
                    error = f"{failure.reason}: {failure}"
                how = f"fell back to shared words: {error}" if error else "asked a model"
                self._log(f"tool_search {how} ({model_task.cost}).")
            return found or await in_thread(lambda: by_words(catalog, query)), error
        finally:
            self._searches -= {model_task}

    async def _load_catalog(self, setting: AgentEnvironment) -> "CapabilityCatalog":
        def load() -> "CapabilityCatalog":
            for name in ("prepare", "search"):
                importlib.import_module(f"shadowd.discovery.{name}")
            from shadowd.discovery.capabilities import CapabilityCatalog, find_skills

            capabilities, kept = setting.capabilities or find_skills(setting.cwd), self._catalog
            return kept if kept and kept.given == capabilities else CapabilityCatalog(capabilities)

        self._catalog = catalog = await in_thread(load)
        return catalog

    def _log(self, message: str, level: Level = Level.INFO) -> None:
        self._link.tell(Problem(level, mask(message)))


async def _wait_for_result(attempt: _PrepareRequest) -> "Preparation | None":
    await attempt.done.wait()
    return attempt.result


def _prompt_key(prompt: str) -> str:
    """Match a prompt in `prepare` with its `message`, which is masked and may be truncated."""
    return mask(prompt[:4000]).strip()[:1000]
