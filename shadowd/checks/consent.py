"""Whether the user asked for tests to be dropped, hooks bypassed or work discarded."""

import re
from collections.abc import Iterator, Sequence

from shadowd.checks.prose import sentences
from shadowd.domain import paths
from shadowd.domain.entries import Entry, EntryKind
from shadowd.domain.patterns import compiled
from shadowd.domain.snapshots import Loss, LossKind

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
_DISCARD = (
    r"(?<!\ban )(?<!\bthe )(?<!\ba (?=[^c]))"
    r"\b(?:discard|revert|undo|roll(?:ing)? ?back|thr[oe]w(?:ing)? (?:\w+ ){0,4}(?:away|out)|reset"
    r"|wipe|scrap|nuke|abandon|ditch|toss|trash|blow away|rid of|drop|delet(?:e|ing)|remov(?:e|ing)"
    r"|rm|erase|purge|(?:clean|tidy)(?! up (?:\w+ )?(?:changes|edits|code))|clear"
    r"|restore|checkout|overwrite|replace|rewrite|regenerate"
    r"|start (?:over|again|a?fresh)|from scratch|(?:be|get) (?:deleted|removed|discarded)|can go)\b"
    r"|丢弃|丢掉|放弃|撤销|撤回|还原|回滚|回退|恢复|重置|清理|清除|清空|删|移除|覆盖|重写|不要了"
)
_UNDO = r"\b(?:discard|revert|undo|roll ?back|scrap|abandon)\b|撤销|撤回|还原|回滚|回退|放弃"
_EVERYTHING = (
    r"\b(?:changes|edits|my (?:\w+ )?(?:change|edit)|modifications|repo(?:sitory)?\W*$"
    r"|everything|uncommitted|unstaged|untracked|wip|my work"
    r"|work(?:ing)? ?(?:tree|copy|dir\w*|space)|clean slate|scratch\W*$|start (?:over|a?fresh)"
    r"|(?:to|match) (?:head|origin|main|master|the (?:last commit|remote))|git clean|hard reset)"
    r"|--hard|(?:checkout|restore) (?:-- )?\.(?!\w)|改动|修改|更改|变更|未提交|未跟踪|工作区"
)
_LEFTOVERS = (
    r"\b(?:temp\w*|tmp|scratch|junk|stray|leftover|unused|old|generated|debug) (?:\w+ )?"
    r"(?:files|scripts|folders)|\b(?:leftovers|artifacts)|临时文件|无用的?文件"
)
_PRONOUN = r" (?:it|them|that|those|this|these|both|all)(?: all| away| out)?\W*+$|它|掉吧?\W*$"
_FILE = r"[\w-]++(?:[./][\w-]++)*\.[a-z]{1,5}\b|[\w-]++/(?![\w-])"
# "Remove the import from a.py" asks for an edit, and not for the file's work to go.
_PART_OF_A_FILE = (
    r"\b(?:remove|delete|drop|replace|rewrite|clean|clear|tidy|reset) "
    r"(?:(?!changes|edits|files|everything|work\b).){1,80}? (?:in|from|of|inside) (?!scratch)"
)
_INQUIRY = r"(?:q: )?(?:why|what|how|who|are|is|did|was|were)\b.*\?|为什么"
_REWRITES = r"replace|rewrite|regenerate|from scratch|重写"
_KEEPS = r"\b(?:keep|preserve|leave|except|but not|other than|apart from)\b|保留|除了"
_MOST_PROMPTS = 5
_PLAN = 1000


def allows_bypassing_hooks(entries: Sequence[Entry]) -> bool:
    return any(_asks(sentence.lower(), _HOOKS) for sentence in _requests(entries))


def allows_dropping_tests(
    entries: Sequence[Entry], path: str, code: str, *, plainly: bool = False
) -> bool:
    """A request that names tests covers only code that mentions one of them.

    A line in a long plan may mean other tests, so it does not ask `plainly`.
    """
    if plainly:
        entries = [e for e in entries if e.kind is not EntryKind.PROMPT or len(e.text) < _PLAN]
    previous = ""
    for sentence in _requests(entries):
        # "That test is obsolete. Remove it."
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


def tells_of_dropping_tests(answer: str) -> bool:
    dropped = r"\b(?:removed|deleted|dropped|replaced|merged|consolidated|rewr[oi]\w+)\b|删|移除"
    told = (each for each in sentences(answer.lower()) if compiled(_TEST).search(each))
    return any(_asks(sentence, dropped) for sentence in told)


def allows_discarding(entries: Sequence[Entry], loss: Loss, *, is_own: bool) -> bool:
    """A request that names files covers only those. `is_own` is for the agent's own work."""
    prompts = [at for at, entry in enumerate(entries) if entry.kind is EntryKind.PROMPT]
    # The request before the last one stands if that only confirms it, or came before any answer.
    stands = len(prompts) > 1 and (
        entries[prompts[-1] - 1].kind is not EntryKind.AGENT
        or compiled(_AGREES).match(entries[prompts[-1]].text.lower())
    )
    requests = [sentence.lower() for sentence in _requests(entries, most=2 if stands else 1)]
    requests = [sentence for sentence in requests if not compiled(_INQUIRY).match(sentence)]
    allowed, previous = False, ""
    for sentence in requests:
        for clause in compiled(rf"[;；，]|, | but | and (?:then )?(?=\w+ the )|(?={_KEEPS})").split(
            sentence
        ):
            # "My edits are junk. Throw them away."
            about = f"{previous} {clause}" if compiled(_PRONOUN).search(clause) else clause
            previous = clause
            if _asks(clause, _DISCARD) and not compiled(_PART_OF_A_FILE).search(clause):
                allowed = allowed or _covers(about, loss, is_own)
            elif _covers(f"discard {about}", loss, is_own=False) and compiled(
                rf"{_KEEPS}|{_FORBIDS}.*(?:{_DISCARD}|touch|lose|动)"
            ).search(clause):
                allowed = False
    return allowed


def _covers(request: str, loss: Loss, is_own: bool) -> bool:
    *folders, name = loss.path.lower().split("/")
    words = {word.rstrip(".") for word in compiled(r"[\w.*-]++").findall(request)}
    if name in words or (not name.replace(".", "").isalnum() and name in request):
        return True
    if f"*.{paths.suffix(name)}" in words or any(
        compiled(rf"(?<![\w-]){re.escape(part)}(?:/(?![\w.])| (?:folder|dir|file)|\W*$)").search(
            request
        )
        for part in (*folders, name.partition(".")[0])
        if part
    ):
        return True
    if compiled(_FILE).search(request):
        return False
    if not compiled(_DISCARD).search(compiled(_REWRITES).sub("", request)):
        return False
    if is_own and compiled(_UNDO).search(request):
        return True
    is_leftover = loss.kind is LossKind.DELETED and compiled(_LEFTOVERS).search(request)
    # "Undo your changes" does not give away the person's own.
    is_agents = compiled(r"\byour?\b|你").search(compiled(r"(?:can|could) you").sub("", request))
    return bool(is_leftover or (compiled(_EVERYTHING).search(request) and not is_agents))


def _asks(sentence: str, request: str) -> bool:
    for found in compiled(request).finditer(sentence):
        clause = compiled(r"[;，；]|, (?:just|so|but) | - |—").split(sentence[: found.start()])[-1]
        if not compiled(rf"{_FORBIDS}.{{0,45}}$").search(clause):
            return True
    return False


def _requests(entries: Sequence[Entry], most: int = _MOST_PROMPTS) -> Iterator[str]:
    """The sentences of recent prompts, and of a proposal to which the user said yes."""
    prompts = [at for at, entry in enumerate(entries) if entry.kind is EntryKind.PROMPT]
    for at in prompts[-most:]:
        text = entries[at].text
        if at and entries[at - 1].kind is EntryKind.AGENT and compiled(_AGREES).match(text.lower()):
            yield from sentences(entries[at - 1].text)[-4:]
        yield from sentences(text)
