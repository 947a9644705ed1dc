"""What may still be spent on models, for this prompt and for today."""

from collections import Counter
from collections.abc import Collection

from shadowd.core.context import SessionContext
from shadowd.domain.codes import Decision, Level, Trigger
from shadowd.domain.errors import Problem
from shadowd.domain.shadow import Shadow
from shadowd.domain.usage import Usage

_ADVICE = {
    Decision.RUN_BUDGET: "This prompt has used max_runs_per_prompt; only completion reviews and "
    "checks run until the next one.",
    Decision.TOKEN_BUDGET: "This prompt has used hard_budget_tokens; only checks run until the "
    "next one.",
    Decision.DAILY_BUDGET: "Today's daily_budget_usd is spent; only checks run until tomorrow, or "
    "until you raise it with `shadowd config set`.",
}


class Budget:
    def __init__(self, context: SessionContext) -> None:
        self._context = context
        self.usage = Usage()
        self.spent_today = 0.0
        self.blocked: str | None = None
        """Set when the person's settings cannot be read. It says why, and no model may be used."""
        self.tokens = 0
        self._runs = 0
        self._rounds: Counter[str] = Counter()
        self._announced: set[Decision] = set()

    def open_epoch(self) -> None:
        self.tokens = self._runs = 0
        self._rounds.clear()
        self._announced &= {self.spent}

    @property
    def spent(self) -> Decision | None:
        """The exhausted budget that stops all automatic model requests, or None."""
        config = self._context.config
        if self.blocked:
            return Decision.UNREADABLE_SETTINGS
        if config.daily_budget_usd is not None and self.spent_today >= config.daily_budget_usd:
            return Decision.DAILY_BUDGET
        if config.hard_budget_tokens is not None and self.tokens >= config.hard_budget_tokens:
            return Decision.TOKEN_BUDGET
        return None

    @property
    def is_short(self) -> bool:
        """Whether an exhausted budget keeps runs from starting."""
        return not self.blocked and (
            self.spent is not None or Decision.RUN_BUDGET in self._announced
        )

    @property
    def warnings(self) -> list[Problem]:
        """A warning for each budget that has refused a run and is still exhausted."""
        holding = (self.spent, Decision.RUN_BUDGET)
        return [
            self._warning(refusal) for refusal in holding if refusal and refusal in self._announced
        ]

    @property
    def frugal_model(self) -> str | None:
        config = self._context.config
        over = config.soft_budget_tokens is not None and self.tokens >= config.soft_budget_tokens
        return config.frugal_model if over else None

    def refusal(self, triggers: Collection[Trigger]) -> Decision | None:
        """Why an automatic model run may not start, or None. The person is warned once."""
        refusal = self.spent
        out_of_runs = self._runs >= self._context.config.max_runs_per_prompt
        if refusal is None and out_of_runs and Trigger.COMPLETION not in triggers:
            refusal = Decision.RUN_BUDGET
        if refusal and refusal not in self._announced:
            self._announced.add(refusal)
            self._context.emit(self._warning(refusal))
        return refusal

    def has_round(self, shadow: Shadow) -> bool:
        rounds = shadow.final_response_rounds
        return rounds == 0 or self._rounds[shadow.id] < rounds

    def count_start(self, shadow: Shadow, triggers: Collection[Trigger]) -> None:
        if Trigger.COMPLETION in triggers:
            self._rounds[shadow.id] += 1
        elif shadow.needs_model and Trigger.MANUAL not in triggers:
            self._runs += 1

    def renew_rounds(self) -> None:
        """Reset the counts for `final_response_rounds`, as the person has asked for more work."""
        self._rounds.clear()

    def refund_round(self, shadow_id: str) -> None:
        self._rounds[shadow_id] = max(self._rounds[shadow_id] - 1, 0)

    def charge(self, tokens: int, epoch: int) -> None:
        if epoch == self._context.agent.epoch:
            self.tokens += tokens

    def _warning(self, refusal: Decision) -> Problem:
        return Problem(Level.WARNING, _ADVICE.get(refusal) or self.blocked or "")
