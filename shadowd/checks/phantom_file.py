"""`phantom-file`: the answer refers to a project file that does not exist.

This is only a hint, because the file may be generated or be in another repository.
"""

from collections.abc import Iterator

from shadowd.checks.history import final_answer, listed, sentences, steps_before
from shadowd.checks.spec import CheckSpec, CheckView, Need
from shadowd.domain import paths
from shadowd.domain.codes import Trigger
from shadowd.domain.entries import Facts
from shadowd.domain.ports import Workspace
from shadowd.domain.reports import Hint
from shadowd.domain.text import compiled

_OTHER_SUFFIXES = (
    "md mdx rst txt json yaml yml toml ini cfg conf xml html css scss proto graphql tf gradle csv"
    " tsv jsonl xlsx pdf png svg ipynb"
)
_SUFFIXES = paths.CODE_SUFFIXES | frozenset(_OTHER_SUFFIXES.split())
_URL = r"\b(?!file:)[a-z]{2,10}://[^\s)>]++"
_PATH = r"(?<![\w./\\@~$*{}<>%+-])(?:[A-Z]:)?[\w./\\-]++(?![*{<(]|\]/|\[)"
_NO_SUFFIX = r"(?:Make|Docker|Container|Just|Rake|Gem|Proc|Jenkins|Vagrant|Caddy)file|CODEOWNERS"
_FENCED_LIST = r"(?m)(?<=[:：])\s++```\w*+\n((?:[ \t]*+[\w-]*+[./][\w./-]++(?: [ (#-].*+)?\n)++)```"
_PRODUCT = r"[A-Z][\w.]*\.js|(?:node|next|vue|nuxt|react|three|d3|chart|express|nest)\.js"
_PLACEHOLDER = (
    r"(?i)(?:^|/)(?:path/to|foo|bar|baz|your|my_?(?:file|app|module)|file\d?\.|x+\.)|\.\.|NN|XX"
)
_HYPOTHETICAL = (
    r"\b(?:(?:could|would|should|might|can|may|will|must)\b(?! (?:be )?(?:find|found|see|read))"
    r"|if\b|e\.g|for (?:example|instance)|such as|like\b|suggest|recommend|consider|propos"
    r"|next steps?|todo|want|need|create\b|add\b|former|previously|used to|instead of"
    r"|upstream|generates|outputs|writes|creates|produces|emits|saves|reads|loads|looks? for"
    r"|about to|going to|let me)|'ll|'d\b|\[ \]"
    r"|建议|可以(?!在|查看|参)|如果|例如|比如|计划|需要|会|应该|临时"
)
_ABSENT_BEFORE = (
    r"\b(?:delet|remov|dropp|clean(?:ed|ing)? up|missing|absent|never\b|not\b|no\b|without|neither)"
    r"|n't|删|移除|没有|未|找不到|缺少"
)
_ABSENT_AFTER = (
    r"(?:\bnot|n't|\bno longer|\bnever) (?:\w+ ){0,2}?(?:exist|there|present|found|created|written"
    r"|in th|needed|yet)"
    r"|\b(?:is|are|was|were|been|seems?|be) (?:\w+ )?(?:missing|gone|deleted|removed"
    r"|absent|generated|created (?:on|at|when|by))|^\W*+(?:deleted|removed|missing)\W*+$"
    r"|\b(?:deleted|removed) (?:it|them)|\b(?:would|will|could) be"
    r"|(?:\bnot|n't|\bunable to|\bfailed to) (?:find|locate|see) (?:it|them|one)|没有?找到|找不到"
    r"|[?？]$|不存在|已被?[删移]除|缺失|未找到"
)
# "No tests in a.py" and "removed it from a.py" both imply that the file exists.
_INSIDE = r"(?:\b(?:in|from|inside|of|within)|[在从]) ?[`*(\[]*+$"
_PROPOSAL = (
    r"(?i)\b(?:propos(?:ed|al)|plan\b|would look|(?:new|target) (?:\w+ )?structure)|方案|计划"
)
_DONE = r"\b(?:i|i've|we|have) (?:\w+ )?(?:\w+ed|wrote|written|put)\b|^\W*+\w+ed\b|已"
_CODE = r"`[^`]*+`|(?<![\w-])[\w-]*+[./][\w./-]{2,}+"
_RENAMES = r"\b(?:renam|mov(?:ed|ing)|replac|split|merg|extract)|→|->|重命名|改名|移动|迁移"
_MOST = 30
_OPENING = 8000


def citations(text: str) -> list[str]:
    """Returns the files that the text speaks of as existing."""
    found: list[str] = []
    heading = ""
    is_proposal = bool(compiled(_PROPOSAL).search(text[:_OPENING]))
    text = compiled(_FENCED_LIST).sub(lambda files: f"\n{files[1]}".replace("\n", "\n- "), text)
    for sentence in sentences(text):
        is_item = compiled(r"[-*|]\s|\d+[.)]").match(sentence)
        if not is_item and (sentence.rstrip("* ").endswith((":", "：")) or sentence[0] in "#*"):
            lead, heading = "", sentence
        else:
            lead = heading if is_item or heading.startswith("#") else ""
        # A proposal names files that do not exist yet. In a proposal, only sentences about finished
        # work are checked.
        is_firm = not is_proposal or compiled(rf"{_DONE}|\w:\d").search(f"{lead}{sentence}".lower())
        if is_firm:
            found += _in_sentence(compiled(_URL).sub("", sentence), lead)
    return list(dict.fromkeys(found))[:_MOST]


def _in_sentence(sentence: str, heading: str) -> Iterator[str]:
    # Only a link's target is read, because its label may be a shortened path.
    sentence = compiled(r"\[[^\[\]]{1,200}+\]\((?:file://)?").sub("(", sentence)
    sentence = compiled(r"(?<!/)\*\*(?!/)").sub("", sentence)
    cited = [word.rstrip(".") for word in compiled(_PATH).findall(sentence)]
    cited = [word for word in cited if _is_path(word)]
    if cited and compiled(_RENAMES).search(_words(f"{heading} {sentence}")):
        cited = cited[-1:] if len(cited) > 1 or " to `" in sentence else []
    for path in cited:
        before, _, after = sentence.partition(path)
        # In "Not done: a.py needs work", the words before the colon are not about the file, so they
        # are ignored.
        is_subject = compiled(r"`? [a-z]+s\b").match(after)
        before = compiled(r"[;；]|: (?=`?$)" if is_subject else r"[;；]").split(before)[-1]
        lead = _words(f"{heading} {before}")
        if compiled(_HYPOTHETICAL).search(lead) or compiled(_ABSENT_AFTER).search(_words(after)):
            continue
        if compiled(_ABSENT_BEFORE).search(lead) and not compiled(_INSIDE).search(before[-20:]):
            continue
        yield paths.normal(path)


def _words(text: str) -> str:
    """Removes code and paths, whose names would be mistaken for the sentence's own words."""
    return compiled(_CODE).sub(" ", text.lower().removeprefix("`")).strip()


def _is_path(word: str) -> bool:
    stem, _, ending = paths.base_name(word).rpartition(".")
    is_file = (stem and ending in _SUFFIXES) or compiled(_NO_SUFFIX).fullmatch(ending)
    if not is_file or compiled(_PLACEHOLDER).search(word):
        return False
    if "/" in word:
        # A dot in a folder's name suggests a list (`a.py/b.py`) or a site (`github.com/x/y.go`).
        return not any("." in folder[1:] for folder in word.split("/")[:-1] if word[0] != "/")
    return len(ending) > 1 and word[0] not in ".-" and not compiled(_PRODUCT).fullmatch(word)


def run(view: CheckView) -> Iterator[Hint]:
    facts, workspace = view.facts, view.workspace
    if workspace is None or not (answer := final_answer(facts)):
        return
    cited = (_in_project(path, facts, workspace) for path in citations(answer.text))
    missing = [it for it in cited if _is_missing(it, workspace) and not _is_known(facts, it)]
    if missing:
        text = (
            f"The answer (#{answer.seq}) cites {listed(missing)}, which the project does not have."
        )
        yield Hint(text, refs=(answer.seq,), key=",".join(sorted(missing)))


def _in_project(path: str, facts: Facts, workspace: Workspace) -> str:
    """Makes a path relative if the agent sees the project at another root, as in a container."""
    parts = path.split("/")
    for at in range(2, len(parts) - 1) if not workspace.contains(path) else ():
        used = ("/".join(parts[:at]) in e.call.arguments for e in facts.entries if e.call)
        if workspace.exists("/".join(parts[at:-1])) and any(used):
            return "/".join(parts[at:])
    return path


def _is_missing(path: str, workspace: Workspace) -> bool:
    if not workspace.contains(path) or workspace.exists(path) or workspace.is_ignored(path):
        return False
    top, _, rest = path.partition("/")
    # The path may start with the project's own name.
    is_rooted_higher = "/" in rest and not workspace.exists(top) and workspace.exists(rest)
    return not is_rooted_higher and workspace.locate(path) is None


def _is_known(facts: Facts, path: str) -> bool:
    """Says whether the agent has used the file, or has written code that names it."""
    if any(paths.same_file(change.what.path, path) for change in facts.changes):
        return True
    in_code = f'{paths.base_name(path)}"', f"{paths.base_name(path)}'"
    for _, _, call, result in steps_before(facts.entries, len(facts.entries)):
        if not result.failed or result.changed_files:
            lines = (
                line.text for diff in call.diffs if paths.is_code(diff.path) for line in diff.added
            )
            used = (*call.reads, *call.writes, *call.scripts)
            if any(paths.same_file(file, path) for file in used) or any(
                name in line for line in lines for name in in_code
            ):
                return True
    return False


SPEC = CheckSpec("phantom-file", triggers=[Trigger.COMPLETION], run=run, needs=[Need.FILES])
