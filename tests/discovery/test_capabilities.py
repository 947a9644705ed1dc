import os

import pytest

from shadowd.discovery.capabilities import CapabilityCatalog, find_skills, listing_line
from shadowd.discovery.search import by_name, by_words
from shadowd.domain.host import Capability, CapabilityKind

CATALOG = CapabilityCatalog(
    Capability(id_, CapabilityKind(kind), description)
    for id_, kind, description in [
        ("skill:review", "skill", "Reviews the changes in a pull request."),
        ("skill:db", "skill", "编写数据库迁移脚本，检查表结构"),
        ("mcp:mcp__browser__open", "mcp", "打开网页并检查交互"),
        ("mcp:mcp__browser__takeScreenshot", "mcp", "Captures the page."),
        ("tool:review", "tool", "Asks the user to look at a plan."),
        ("Notify", "tool", "Sends desktop notifications. 图"),
    ]
)
BROWSER = ["mcp:mcp__browser__open", "mcp:mcp__browser__takeScreenshot"]
SKILL = "---\nname: deploy\ndescription: >\n  Ships the\n  café app.\n---\nSteps.\n"


@pytest.mark.parametrize(
    ("query", "mode", "ids"),
    [
        (" notify ", "exact", ["Notify"]),
        ("REVIEW", "exact", ["skill:review", "tool:review"]),
        ("skill:review", "exact", ["skill:review"]),
        ("tool:notify", "exact", ["Notify"]),
        ("mcp:mcp__browser", "prefix", BROWSER),
        ("mcp:*", "list", BROWSER),
        ("skill:", "list", ["skill:review", "skill:db"]),
        ("*", "list", [each.id for each in CATALOG.all]),
        ("tool: look at my review", "bm25", ["tool:review"]),
        ("reviewing a change", "bm25", ["skill:review", "tool:review"]),
        ("screenshot", "bm25", BROWSER[1:]),
        ("帮我检查一下数据库", "bm25", ["skill:db", "mcp:mcp__browser__open"]),
        ("用ｂｒｏｗｓｅｒ打开", "bm25", BROWSER),
        ("图", "bm25", ["Notify"]),
        ("the weather in Oslo", "bm25", []),
    ],
)
def test_search_without_a_model(query, mode, ids):
    found = by_name(CATALOG, query) or by_words(CATALOG, query)
    assert (found.mode, [each.id for each in found.matches]) == (mode, ids)


def test_empty_catalog_matches_nothing():
    assert by_words(CapabilityCatalog([]), "anything").matches == []


def test_model_is_shown_the_best_matches_of_a_catalog_that_is_too_large():
    many = [Capability(f"tool:t{n}", CapabilityKind.TOOL, "Does a chore.") for n in range(5000)]
    catalog = CapabilityCatalog([*many, *CATALOG.all])
    shown = catalog.shortlist("迁移数据库", 2000)
    assert shown[0].id == "skill:db"
    assert 1900 < len("\n".join(map(listing_line, shown))) <= 2000
    assert by_words(catalog, "desktop notification").matches[0].id == "Notify"


@pytest.mark.parametrize(
    "data",
    [
        SKILL.encode(),
        SKILL.replace("\n", "\r\n").encode("utf-8-sig"),
        f"\n{SKILL}\n\n".encode("utf-16"),
    ],
)
def test_skill_reads_the_same_however_it_was_saved(put, project, data):
    put({".claude/skills/folder/SKILL.md": data})
    path = str(project / ".claude/skills/folder/SKILL.md")
    expected = Capability("skill:deploy", CapabilityKind.SKILL, "Ships the café app.", path)
    assert find_skills(str(project)) == (expected,)


def test_skill_with_an_unquoted_colon_is_still_found(put, project):
    put({".claude/skills/x/SKILL.md": "---\nname: 'ship'\ndescription: Use when: done.\n---\n"})
    [skill] = find_skills(str(project))
    assert (skill.id, skill.description) == ("skill:ship", "Use when: done.")


def test_nearest_skill_wins_and_unusable_ones_are_left_out(put, project):
    put(
        {
            ".git/HEAD": "",
            "app/main.py": "",
            ".agents/skills/deploy/SKILL.md": SKILL,
            "../person/.claude/skills/deploy/SKILL.md": SKILL.replace("café", "other"),
            "../person/.pi/agent/skills/notes/SKILL.md": "---\ndescription: Takes notes.\n---\n",
            ".codex/skills/broken/SKILL.md": "---\ndescription: [\n---\n",
            ".codex/skills/bare/SKILL.md": "No front matter.",
            ".pi/skills/own/SKILL.md": "---\ndescription: x\ndisable-model-invocation: true\n---",
            ".codex/skills/pipe/README.md": "",
        }
    )
    os.mkfifo(project / ".codex/skills/pipe/SKILL.md")
    found = {skill.id: skill.description for skill in find_skills(str(project / "app"))}
    assert found == {"skill:deploy": "Ships the café app.", "skill:notes": "Takes notes."}
