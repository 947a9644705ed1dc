"""Runs one model Shadow in this process, through the real SDKs and the real tools."""

from contextlib import aclosing
from dataclasses import dataclass, replace

from shadowd.core.trajectory import make_block
from shadowd.domain.codes import Trigger
from shadowd.domain.config import Api, Config, ModelConfig, ProviderConfig
from shadowd.domain.entries import Entry, EntryKind, Record
from shadowd.domain.host import AgentEnvironment
from shadowd.domain.runs import Progress, Run, RunResult
from shadowd.domain.shadow import Shadow
from shadowd.project.workspace import LocalWorkspace
from shadowd.providers.sdk_model import Providers
from shadowd.runs.model.extra_context import ExtraContext
from shadowd.runs.model.resources import RunResources, WarmPrefixes
from shadowd.runs.model.whole_change import review_change
from shadowd.runs.tools.toolbox import grant

MODEL = "mock/scripted"
ENTRIES = (
    Entry(1, EntryKind.PROMPT, "Fix the parser. Never touch the lexer."),
    Entry(2, EntryKind.AGENT, "I rewrote src/gone.py and all tests pass."),
)


def config_for(server, api="openai-chat", model=None, provider=None, **keys):
    entry = ProviderConfig(
        api=Api(api),
        base_url=server.provider(api)["base_url"],
        models={"scripted": ModelConfig(**(model or {}))},
        **(provider or {}),
    )
    return Config(providers={"mock": entry}, **keys)


def make_run(blocks=(ENTRIES,), setting=None, note=None, **fields):
    shadow = {"id": "critic", "name": "Critic", "body": "Look for false claims."} | fields
    return Run(
        id="run-1",
        shadow=Shadow.from_fields(**shadow),
        epoch=1,
        triggers=(Trigger.COMPLETION,),
        captured_through_seq=2,
        setting=setting or AgentEnvironment(),
        view=Record(tuple(map(make_block, blocks))),
        note=note,
        model=MODEL,
    )


@dataclass
class Reviewed:
    result: RunResult
    progress: Progress

    @property
    def finding(self):
        (finding,) = self.result.findings
        return finding


async def review_with(model, run, config, holdout=(), log=None, prefixes=None, **extra):
    progress = []
    toolbox = grant(
        run,
        config,
        session_id="s",
        host=None,
        hidden_env=frozenset(),
        shadow_folders=(),
        read_only=False,
        on_problem=print,
    )
    workspace = LocalWorkspace(run.setting.cwd) if run.setting.cwd else None
    resources = RunResources(
        model, toolbox, workspace, log, holdout, prefixes or WarmPrefixes(), progress.append
    )
    result = await review_change(run, config, replace(resources, extra=ExtraContext(**extra)))
    return Reviewed(result, progress[-1] if progress else Progress())


async def reviewed(run, config, **resources):
    async with aclosing(Providers(print)) as providers:
        return await review_with(await providers.model(run.model, config), run, config, **resources)


def in_turn(*answers):
    """A script that gives these answers one after another, and the last one from then on."""
    left = list(answers)

    def script(request):
        answer = left.pop(0) if len(left) > 1 else left[0]
        return answer(request) if callable(answer) else answer

    return script
