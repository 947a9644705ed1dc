"""Builds a Shadow's prompt, with the parts that change least first, so that they are cached."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate

from shadowd.core.trajectory import make_block
from shadowd.domain.config import Config
from shadowd.domain.conversation import ModelRequest, ToolSpec
from shadowd.domain.entries import Block, Entry, EntryKind, Record
from shadowd.domain.findings import Finding
from shadowd.domain.host import Capability, CapabilityKind
from shadowd.domain.reports import Feedback, GivenHint
from shadowd.domain.runs import Run
from shadowd.domain.shadow import Capture, Context, Shadow, Sight
from shadowd.domain.types import frozen
from shadowd.masking.text import mask
from shadowd.project.rule_files import RuleFile
from shadowd.runs.model.diff import Diff, render_diff, shown_path
from shadowd.runs.model.extra_context import EntryView, ExtraContext, writes_credentials
from shadowd.runs.model.project_paths import ProjectPaths
from shadowd.runs.model.prompt_text import (
    REPORT_TOOL,
    Holdout,
    estimate_tokens,
    fair_share,
    round_down,
    say,
    shorten,
)
from shadowd.runs.model.trimming import in_brief, trim, whole

_TAGS = (
    "record|agent_prompt|agent_skills|earlier_prompts|agent_changes|project_rules|check_hints"
    "|marked_wrong|open_findings"
)
_OUR_TAG = re.compile(rf"<(?=\s{{0,8}}/?\s{{0,8}}(?:{_TAGS})\s{{0,8}}>)", re.IGNORECASE)
_SKILL_TOKENS = 350
_ALL_SKILLS_TOKENS = 5000
CHANGES_TOKENS = 20_000
_GENERAL_RULES_TOKENS = 12_000
_LOCAL_RULES_TOKENS = 4000
_EARLIER_PROMPTS_TOKENS = 3000
_HINT_TOKENS = 150
_MAX_HINTS = 10
_MARKED_REPORT_TOKENS = 80
_REASON_TOKENS = 150
_MAX_MARKED = 5
_OPEN_FINDING_TOKENS = 300
_OPEN_FINDINGS_TOKENS = 8000


@frozen
class RunLimits:
    turns: int
    tool_calls: int
    needs_severity: bool = False

    @classmethod
    def of(cls, shadow: Shadow, config: Config) -> "RunLimits":
        calls = shadow.model_part.max_tool_calls
        return cls(
            shadow.model_part.max_turns or config.default_max_turns,
            config.default_max_tool_calls if calls is None else calls,
            bool(config.min_severity if shadow.min_severity is None else shadow.min_severity),
        )

    def allows_plan(self, shadow: Shadow) -> bool:
        return shadow.model_part.think_first and self.turns > 1


@frozen(kw_only=True)
class Briefing:
    """The parts of one run's prompt, already cut to fit the model's context window."""

    tools: tuple[ToolSpec, ...]
    agent_prompt: str
    skills: str
    task: str
    holdout: Holdout
    paths: ProjectPaths
    guide: str = ""
    """Explains to the model the sections that the Shadow's `sees` setting adds."""
    rule_files: tuple[RuleFile, ...] = ()
    earlier_prompts: Block = Block((), "")
    blocks: tuple[Block, ...] = ()
    diff: Diff = Diff()
    hints: str = ""
    marked_wrong: str = ""
    open_findings: tuple[Finding, ...] = ()
    is_trimmed: bool = False
    shares_record: bool = True
    """Whether later runs start with the same session record, so that it is worth caching."""

    def as_seen(self, text: str) -> str:
        """Hide holdout strings, and escape our own tags so that the text cannot close its quote."""
        return _OUR_TAG.sub("&lt;", self.holdout.hide(text))

    def request(self) -> ModelRequest:
        system = (
            self._quoted("agent_prompt", self.agent_prompt),
            self._quoted("agent_skills", self.skills),
            say("protocol"),
            self.guide,
            self._quoted("project_rules", self._rules_text(general=True)),
        )
        earlier = self._quoted("earlier_prompts", self.earlier_prompts.text.rstrip("\n"))
        first, *rest = [self.as_seen(block.text) for block in self.blocks] or [""]
        blocks = (f"{earlier}\n<record>\n{first}".lstrip("\n"), *rest)
        after = (
            "</record>",
            self._quoted("project_rules", self._rules_text(general=False)),
            self._quoted("agent_changes", self.diff.text),
            self._quoted("check_hints", self.hints),
            self._quoted("marked_wrong", self.marked_wrong),
            self._quoted("open_findings", self._open_findings_text()),
        )
        closing, task = "".join(f"{part}\n" for part in after if part), self.holdout.hide(self.task)
        return ModelRequest(
            tools=self.tools,
            system=tuple(filter(None, system)),
            blocks=blocks if self.shares_record else (*blocks, closing),
            task=closing + task if self.shares_record else task,
        )

    @property
    def tokens(self) -> int:
        system = (repr(self.tools), self.agent_prompt, self.skills, say("protocol"), self.guide)
        opening = (self.earlier_prompts.text, self.hints, self.marked_wrong, self.task)
        rules = (rule.path + rule.text for rule in self.rule_files)
        texts = (*system, *opening, *rules, self._open_findings_text())
        return sum(map(estimate_tokens, texts)) + self.work_tokens

    @property
    def work_tokens(self) -> int:
        return sum(map(estimate_tokens, self.work()))

    def work(self) -> list[str]:
        """The texts that show what the agent did: the session record and the diff."""
        return [*(block.text for block in self.blocks), self.diff.text]

    def entries(self) -> Iterator[Entry]:
        blocks = (self.earlier_prompts, *self.blocks)
        return (entry for block in blocks for entry in block.entries)

    def instructions(self) -> list[str]:
        """The texts that the main agent was told to follow."""
        prompts = (entry.text for entry in self.entries() if entry.kind is EntryKind.PROMPT)
        return [self.agent_prompt, self.skills, *prompts, *(rule.text for rule in self.rule_files)]

    def _quoted(self, tag: str, text: str) -> str:
        return f"<{tag}>\n{self.as_seen(text)}\n</{tag}>" if text else ""

    def _open_findings_text(self) -> str:
        return "\n".join(map(self.describe, self.open_findings))

    def describe(self, finding: Finding) -> str:
        places = [replace(it, path=self.paths.from_cwd(it.path)) for it in finding.locations]
        told = shorten(self.holdout.hide(finding.content), _OPEN_FINDING_TOKENS)
        quote = shorten(self.holdout.hide(places[0].quote), _OPEN_FINDING_TOKENS // 2)
        lines = (
            f"=== {finding.id} at {', '.join(shown_path(str(place)) for place in places)}",
            finding.title,
            " ".join(told.split()),
            quote and say("quoted_then", quote=" ".join(quote.split())),
        )
        return "\n".join(filter(None, lines))

    def _rules_text(self, *, general: bool) -> str:
        rules = (rule for rule in self.rule_files if rule.is_general == general)
        return "\n".join(f"=== {shown_path(rule.path)}\n{rule.text}" for rule in rules)


class BriefingBuilder:
    """Holds everything that a run may be shown, and cuts it to a `Briefing` of a given size."""

    def __init__(
        self,
        run: Run,
        limits: RunLimits,
        tools: Sequence[ToolSpec],
        holdout: Holdout,
        extra: ExtraContext,
    ) -> None:
        assert isinstance(run.view, Record)
        standard = run.shadow.model_part.context is Context.STANDARD
        self._record = run.view
        self._capture = run.shadow.model_part.capture
        self._extra = extra
        self._hide = holdout.hide
        self._base = Briefing(
            tools=(*tools, REPORT_TOOL),
            agent_prompt=(run.setting.system_prompt or "") if standard else "",
            skills="\n".join(_skills(run.setting.capabilities)) if standard else "",
            task="\n".join(filter(None, _task(run, limits, extra, has_tools=bool(tools)))),
            holdout=holdout,
            paths=ProjectPaths(run.setting),
            guide="\n".join(_reading_guide(run.shadow, extra)),
            hints="\n".join(map(self._hint, extra.hints[-_MAX_HINTS:])),
            marked_wrong="\n".join(map(self._marked_wrong, _chosen_feedback(run.marked_wrong))),
            shares_record=run.shadow.model_part.capture is not Capture.SINCE_REVIEW,
        )

    def brief(self, room: int) -> Briefing:
        """Build a briefing of at most about `room` tokens. This is slow, so call it in a thread."""
        extra, blocks, base = self._extra, self._record.blocks, self._base
        entries = (entry for block in blocks for entry in block.entries)
        has_extras = extra.outputs or extra.filtered or extra.changes is not None
        alters_entries = has_extras or writes_credentials(entries)
        show = EntryView(extra, self._capture) if alters_entries else None
        for_prompts = min(_EARLIER_PROMPTS_TOKENS, round_down(room // 8))
        earlier = in_brief(self._record.earlier_prompts, for_prompts, self._hide)
        base = replace(base, earlier_prompts=make_block(earlier))
        sizes = accumulate(estimate_tokens(base.describe(it)) for it in extra.open_findings)
        fitting = sum(size <= min(_OPEN_FINDINGS_TOKENS, room // 8) for size in sizes)
        base = replace(base, open_findings=extra.open_findings[:fitting])
        if extra.changes is not None:
            for_diff = min(CHANGES_TOKENS, room // 3)
            diff = render_diff(extra.part or extra.changes, for_diff, base.holdout)
            base = replace(base, diff=diff)
        full = self._with_rules(base, room)
        if full.tokens <= room and (fit := whole(blocks, room - full.tokens, show)) is not None:
            return replace(full, blocks=fit)
        share = max(1024, round_down(room // 2))
        base = replace(
            base,
            agent_prompt=shorten(self._hide(base.agent_prompt), share // (2 if show else 1)),
            skills=shorten(self._hide(base.skills), share // 4),
        )
        short = self._with_rules(base, room)
        kept = trim(blocks, room - short.tokens, self._hide, show)
        return replace(short, blocks=kept, is_trimmed=True)

    def _with_rules(self, briefing: Briefing, room: int) -> Briefing:
        if not self._extra.rules:
            return briefing
        in_prompt = "".join(self._hide(briefing.agent_prompt).split())
        hidden = (replace(rule, text=self._hide(rule.text)) for rule in self._extra.rules)
        new = [rule for rule in hidden if "".join(rule.text.split()) not in in_prompt]
        kept: list[RuleFile] = []
        # Rules for the whole project and rules for one folder have separate token budgets. The
        # project's rules are then cut the same way in every run, and stay cached.
        for is_general, most in (
            (True, min(_GENERAL_RULES_TOKENS, round_down(room // 4))),
            (False, min(_LOCAL_RULES_TOKENS, round_down(room // 10))),
        ):
            rules = [rule for rule in new if rule.is_general == is_general]
            share = fair_share([estimate_tokens(rule.text) for rule in rules], most)
            kept += (replace(rule, text=shorten(rule.text, share)) for rule in rules)
        return replace(briefing, rule_files=tuple(kept))

    def _hint(self, given: GivenHint) -> str:
        text = self._masked_line(given.hint.text, _HINT_TOKENS)
        return say("hint", name=given.name, seq=given.seq, text=text)

    def _marked_wrong(self, feedback: Feedback) -> str:
        report = self._masked_line(feedback.report.advice.content, _MARKED_REPORT_TOKENS)
        why = self._masked_line(feedback.why or say("no_reason"), _REASON_TOKENS)
        return say("marked", report=report, why=why)

    def _masked_line(self, text: str, tokens: int) -> str:
        return " ".join(shorten(self._hide(mask(text)), tokens).split())


def _chosen_feedback(marked: Sequence[Feedback]) -> list[Feedback]:
    """Choose which reports marked wrong to show, preferring those where the user gave a reason."""
    return sorted(marked, key=lambda feedback: feedback.why is None)[:_MAX_MARKED]


def _reading_guide(shadow: Shadow, extra: ExtraContext) -> Iterator[str]:
    """Explain the optional sections. The text must not vary between runs, because it is cached."""
    if shadow.model_part.capture is Capture.SINCE_REVIEW:
        yield say("guide_since_review")
    withheld = {Sight.CHANGES: extra.changes is None, Sight.OUTPUTS: not extra.outputs}
    for sight in Sight:
        if sight in shadow.model_part.sees:
            yield say(f"withheld_{sight}" if withheld.get(sight) else f"guide_{sight}")
    if shadow.model_part.sees:
        yield say("guide_quoted")


def _skills(capabilities: Sequence[Capability]) -> Iterator[str]:
    room = _ALL_SKILLS_TOKENS
    for skill in capabilities:
        if skill.kind is CapabilityKind.SKILL and skill.description:
            line = f"{skill.id}: {' '.join(shorten(skill.description, _SKILL_TOKENS).split())}"
            room -= estimate_tokens(line)
            if room < 0:
                return
            yield line


def _task(run: Run, limits: RunLimits, extra: ExtraContext, has_tools: bool) -> Iterator[str]:
    shadow = run.shadow
    yield say("assignment", name=shadow.name)
    yield shadow.body.strip()
    if shadow.model_part.output_schema is not None:
        schema = json.dumps(
            shadow.model_part.output_schema, ensure_ascii=False, separators=(",", ":")
        )
        yield say("output_schema", schema=schema)
    if shadow.model_part.require_evidence:
        yield say("require_evidence")
    if limits.needs_severity:
        yield say("needs_severity")
    yield extra.part_note
    if run.marked_wrong:
        yield say("marked_wrong")
    if extra.open_findings:
        yield say("open_findings")
    if run.has_user and Sight.RULES in shadow.model_part.sees:
        yield say("offer_rules")
    yield say("trigger", triggers=", ".join(run.triggers))
    yield from (shadow.trigger_instructions.get(trigger, "") for trigger in run.triggers)
    if run.note:
        yield say("note", note=mask(run.note))
    if limits.turns == 1:
        yield say("only_turn")
    else:
        yield say("budget", turns=limits.turns, calls=limits.tool_calls if has_tools else 0)
    if limits.allows_plan(shadow):
        yield say("plan")
