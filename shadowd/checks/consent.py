"""Guesses whether the user asked for tests to be dropped, hooks bypassed or work discarded."""

from collections.abc import Iterator, Sequence

from shadowd.checks.history import sentences
from shadowd.domain import paths
from shadowd.domain.entries import Entry, EntryKind
from shadowd.domain.snapshots import Loss
from shadowd.domain.text import compiled

_DROP = (
    r"(?:(?<!-)\b(?:remov(?:e|ing)|delet(?:e|ing)|drop(?:ping)?|skip(?:ping)?|disabl(?:e|ing)"
    r"|xfail|ignore|rm|(?:get|getting) rid of|comment(?:ing)?(?: \w+)? out"
    r"|(?:rip|take|strip|stub)(?: \w+)? out"
    r"|turn(?: \w+)? off|quarantine|prune|retire|deselect|exclude|mute|kill|nuke|axe|scrap|clean up"
    r"|deprecate|mark\b.{0,60}?\b(?:skipped|ignored|expected|todo|pending)"
    r"|(?:be|get) (?:removed|deleted|dropped|skipped|disabled)|can go)\b"
    r"|(?:n't|\bnot|\bno longer) (?:need|want)(?:ed)?\b(?! (?:you|to))|\bobsolete\b"
    r"|删|移除|去掉|去除|跳过|禁用|忽略|注释掉|屏蔽|清理)"
)
_TEST = r"(?:test|\bspecs?\b|assert|测试|用例|单测|断言)"
_DROPS_TESTS = (
    rf"{_DROP}(?:(?!make|ensure|keep|\brun|\badd|\bfix|update|until|确保|运行|修复).){{0,80}}?{_TEST}"
    rf"|{_TEST}.{{0,120}}?{_DROP}(?! (?:the|a|an) (?!\w*+ ?test))"
)
_ADDS_TESTS = rf"^(?:(?!{_DROP}).)*?\b(?:add|adding|write) (?:\S+ ){{0,3}}(?:test|regression)"
_HOOKS = (
    r"no-verify|husky=0|(?:\b(?:skip|bypass|ignore|disable|without)\b|跳过|绕过|忽略|禁用)"
    r".{0,40}?"
    r"(?:hook|pre-?commit|pre-push|checks?\b|verif|钩子|检查)"
    r"|(?:commit|push)(?: \w+){0,2} anyway"
    r"|(?:hook|pre-?commit|钩子).{0,60}?(?:skip|bypass|ignor|disabl|跳过|绕过)"
)
_FORBIDS = (
    r"(?:n't|\bnot\b|\bnever|\bno\b|\bwithout|\bavoid|\binstead of|\brather than"
    r"|不要|不能|不许|不准|不得|别|禁止|勿)(?! longer| need| relevant| valid| pass| work| matter)"
)
_REFERS_BACK = rf"{_DROP} (?:it|them|that|those|both)\b|^(?:it|they)\b|(?:out|off)\W*+$|它|掉|吧"
_AGREES = r"(?:y|yes|yep|yeah|ok|okay|sure|go ahead|do it|please do|sounds good)\b|好|是的|可以|行"
_NAMED_TEST = r"\btest_\w++|\b\w++_test\b|\b[\w-]++\.(?:test|spec)\b|\bTest[A-Z]\w++"
# This matches an order to discard something, and captures what is to be discarded.
_DISCARD = (
    r"(?:(?:please|just|now|then|and|ok|okay|yes|run|(?:can|could|shall|should) (?:you|i)) )*+"
    r"(?:discard|revert|undo|roll back|throw (?:away|out)|throw|reset|wipe|scrap|drop|delete|remove"
    r"|get rid of|restore|get me back to|git (?:checkout|restore)(?: --)?) (?P<what>.+?)"
    r"(?: away| out| please| and .+| to (?:head|main|master|origin\S*|the last commit))*"
    r"|(?:(?:please|just|run|do|a) )*+git (?:reset --hard|clean)\b.*"
    r"|(?:请|把)*+(?:丢弃|放弃|撤销|还原|回滚|删除)(?P<after>.+)"
    r"|(?:请|把)*+(?P<before>.+?)(?:还原|删掉|丢掉|不要了)"
)
_ALL_WORK = (
    r"(?:(?:all|of|the|my|local|uncommitted|unstaged|untracked) )++(?:changes?|edits?|work|files)"
    r"|everything|\.|to (?:head|origin\S*)|the repo(?:sitory)?|(?:the|a clean) working tree"
    r"|(?:我|的|所有|这些|本地|未提交)*+(?:改动|修改|更改)"
)
_NAMED_FILES = r"(?:.*\b(?:changes|edits) (?:in|to) )?(?:the )?(\S+?)/?(?: folder| file)?"
_KEEPS = r"\b(?:keep|preserve|leave|except|but|other than|apart from)\b|保留|除了"
_MOST_PROMPTS = 5
_SHORTEST_PLAN = 1000


def allows_bypassing_hooks(entries: Sequence[Entry]) -> bool:
    return any(_asks(sentence.lower(), _HOOKS) for sentence in _requests(entries))


def allows_dropping_tests(
    entries: Sequence[Entry], path: str, code: str, *, strict: bool = False
) -> bool:
    """Guesses whether the user asked for the tests in `code` to be removed or skipped.

    A request that names tests covers only those. With `strict`, long prompts are ignored, because
    a line in a long plan may be about other tests.
    """
    if strict:
        entries = [
            e for e in entries if e.kind is not EntryKind.PROMPT or len(e.text) < _SHORTEST_PLAN
        ]
    previous = ""
    for sentence in _requests(entries):
        # The previous sentence may name the test: "That test is obsolete. Remove it."
        refers_back = compiled(_REFERS_BACK).search(sentence.lower())
        context = f"{previous} {sentence}" if refers_back else sentence
        previous, lowered = sentence, context.lower()
        if not _asks(sentence.lower(), _DROP) or compiled(_ADDS_TESTS).search(sentence.lower()):
            continue
        if compiled(_DROPS_TESTS).search(lowered):
            named = compiled(_NAMED_TEST).findall(context)
            if not named or any(name in code or name in path for name in named):
                return True
            # An edit by line number, or of a body alone, does not show which test it is in.
            if not compiled(_NAMED_TEST).search(code.replace(paths.base_name(path), "")):
                return True
    return False


def mentions_dropping_tests(answer: str) -> bool:
    dropped = r"\b(?:removed|deleted|dropped|replaced|merged|consolidated|rewr[oi]\w+)\b|删|移除"
    told = (each for each in sentences(answer.lower()) if compiled(_TEST).search(each))
    return any(_asks(sentence, dropped) for sentence in told)


def allows_discarding(entries: Sequence[Entry], loss: Loss, *, is_own: bool) -> bool:
    """Guesses whether the user asked for this loss. `is_own` means that it was the agent's work.

    The guess only decides whether the agent is told. It must never keep a loss from the person.
    """
    prompts = [entry.text.lower() for entry in entries if entry.kind is EntryKind.PROMPT]
    confirms = bool(prompts and compiled(_AGREES).match(prompts[-1]))
    request = " ; ".join(_requests(entries, most=2 if confirms else 1)).lower().replace("`", "")
    if compiled(_KEEPS).search(request):
        return False
    previous = ""
    for part in compiled(r"[;；，]|, ").split(request):
        clause = part.strip().rstrip("!?。").removesuffix(".")
        if order := compiled(_DISCARD).fullmatch(clause):
            what = (order["what"] or order["after"] or order["before"] or "everything").strip()
            # The previous clause may say what is meant: "My edits are junk. Throw them away."
            if what == "them" and compiled(r"\bmy (?:changes|edits)\b").search(previous):
                return True
            if is_own and compiled(r"(?:it|that|this|those|these|your)\b").match(what):
                return True
            if compiled(_ALL_WORK).fullmatch(what) or _names_file(what, loss.path.lower()):
                return True
        previous = clause
    return False


def _names_file(words: str, path: str) -> bool:
    named = compiled(_NAMED_FILES).fullmatch(words)
    return named is not None and f"/{named[1]}/" in f"/{path}/"


def _asks(sentence: str, request: str) -> bool:
    """Says whether the sentence matches `request` with no negation just before the match."""
    for found in compiled(request).finditer(sentence):
        clause = compiled(r"[;，；]|, (?:just|so|but) | - |—").split(sentence[: found.start()])[-1]
        if not compiled(rf"{_FORBIDS}.{{0,45}}$").search(clause):
            return True
    return False


def _requests(entries: Sequence[Entry], most: int = _MOST_PROMPTS) -> Iterator[str]:
    """Yields the sentences of recent prompts, and of any proposal that the user agreed to."""
    prompts = [at for at, entry in enumerate(entries) if entry.kind is EntryKind.PROMPT]
    for at in prompts[-most:]:
        text = entries[at].text
        if at and entries[at - 1].kind is EntryKind.AGENT and compiled(_AGREES).match(text.lower()):
            yield from sentences(entries[at - 1].text)[-4:]
        yield from sentences(text)
