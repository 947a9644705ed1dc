"""What a run shows its model, laid out for the provider's cache: the most stable part first."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from shadowd.domain.config import Config
from shadowd.domain.conversation import ModelRequest, ToolSpec
from shadowd.domain.entries import Block, Entry, EntryKind, Record
from shadowd.domain.frozen import frozen
from shadowd.domain.host import Capability, CapabilityKind
from shadowd.domain.runs import Run
from shadowd.domain.shadow import Context, Shadow
from shadowd.masking.text import mask
from shadowd.runner.holdout import Holdout
from shadowd.runner.trimming import estimate_tokens, shorten, trim
from shadowd.runner.wording import REPORT_TOOL, say

_OUR_TAG = re.compile(r"<(?=\s{0,8}/?\s{0,8}(?:record|agent_prompt|agent_skills)\s{0,8}>)", re.I)
_SKILL_TOKENS = 350
_ALL_SKILLS_TOKENS = 5000


@frozen
class Limits:
    turns: int
    tool_calls: int

    @classmethod
    def of(cls, shadow: Shadow, config: Config) -> "Limits":
        calls = shadow.max_tool_calls
        return cls(
            shadow.max_turns or config.default_max_turns,
            config.default_max_tool_calls if calls is None else calls,
        )

    def allow_plan(self, shadow: Shadow) -> bool:
        return shadow.think_first and self.turns > 1


@frozen(kw_only=True)
class Briefing:
    tools: tuple[ToolSpec, ...]
    agent_prompt: str
    skills: str
    blocks: tuple[Block, ...]
    task: str
    holdout: Holdout

    @classmethod
    def of(
        cls, run: Run, limits: Limits, tools: Sequence[ToolSpec], holdout: Holdout
    ) -> "Briefing":
        assert isinstance(run.view, Record)
        standard = run.shadow.context is Context.STANDARD
        return cls(
            tools=(*tools, REPORT_TOOL),
            agent_prompt=(run.setting.system_prompt or "") if standard else "",
            skills="\n".join(_skills(run.setting.capabilities)) if standard else "",
            blocks=run.view.blocks,
            task="\n".join(filter(None, _task(run, limits, has_tools=bool(tools)))),
            holdout=holdout,
        )

    def as_seen(self, text: str) -> str:
        """Quoted text as the model gets it: unable to close its quoting, and without holdouts."""
        return _OUR_TAG.sub("&lt;", self.holdout.hide(text))

    def request(self) -> ModelRequest:
        quoted = {"agent_prompt": self.agent_prompt, "agent_skills": self.skills}
        system = [
            f"<{tag}>\n{self.as_seen(text)}\n</{tag}>" for tag, text in quoted.items() if text
        ]
        first, *rest = [self.as_seen(block.text) for block in self.blocks] or [""]
        return ModelRequest(
            tools=self.tools,
            system=(*system, say("protocol")),
            blocks=(f"<record>\n{first}", *rest),
            task=f"</record>\n{self.holdout.hide(self.task)}",
        )

    @property
    def tokens(self) -> int:
        return self._fixed_tokens + self.record_tokens

    @property
    def record_tokens(self) -> int:
        return sum(estimate_tokens(block.text) for block in self.blocks)

    def within(self, tokens: int) -> "Briefing":
        """Trimmed to `tokens`, or as near as keeping every prompt allows."""
        # A power of two, so that Shadows with tasks of different lengths cut the same.
        share = max(1024, 1 << (tokens // 4).bit_length())
        short = replace(
            self,
            agent_prompt=shorten(self.holdout.hide(self.agent_prompt), share),
            skills=shorten(self.holdout.hide(self.skills), share // 4),
        )
        room = tokens - short._fixed_tokens
        return replace(short, blocks=trim(self.blocks, room, self.holdout.hide))

    def entries(self) -> Iterator[Entry]:
        return (entry for block in self.blocks for entry in block.entries)

    def rules(self) -> list[str]:
        """The texts that the main agent was told to follow."""
        prompts = (entry.text for entry in self.entries() if entry.kind is EntryKind.PROMPT)
        return [self.agent_prompt, self.skills, *prompts]

    @property
    def _fixed_tokens(self) -> int:
        texts = (repr(self.tools), self.agent_prompt, self.skills, say("protocol"), self.task)
        return sum(map(estimate_tokens, texts))


def _skills(capabilities: Sequence[Capability]) -> Iterator[str]:
    room = _ALL_SKILLS_TOKENS
    for skill in capabilities:
        if skill.kind is CapabilityKind.SKILL and skill.description:
            line = f"{skill.id}: {' '.join(shorten(skill.description, _SKILL_TOKENS).split())}"
            room -= estimate_tokens(line)
            if room < 0:
                return
            yield line


def _task(run: Run, limits: Limits, has_tools: bool) -> Iterator[str]:
    shadow = run.shadow
    yield say("assignment", name=shadow.name)
    yield shadow.body.strip()
    if shadow.output_schema is not None:
        schema = json.dumps(shadow.output_schema, ensure_ascii=False, separators=(",", ":"))
        yield say("output_schema", schema=schema)
    if shadow.require_evidence:
        yield say("require_evidence")
    yield say("trigger", triggers=", ".join(run.triggers))
    yield from (shadow.trigger_instructions.get(trigger, "") for trigger in run.triggers)
    if run.note:
        yield say("note", note=mask(run.note))
    if limits.turns == 1:
        yield say("only_turn")
    else:
        yield say("budget", turns=limits.turns, calls=limits.tool_calls if has_tools else 0)
    if limits.allow_plan(shadow):
        yield say("plan")
