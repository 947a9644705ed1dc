import codecs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shadowd.checks.spec import BEFORE_TOOL_CHECKS, BUILT_IN
from shadowd.definitions.gallery import STARTERS, gallery_shadows, load_shadow
from shadowd.definitions.home import Home
from shadowd.definitions.layers import Scope, resolve
from shadowd.definitions.library import Library
from shadowd.definitions.schema import field_types
from shadowd.definitions.source import Source
from shadowd.domain.errors import InvalidInputError
from shadowd.domain.shadow import Shadow

CLEAN = "---\nname: 审查\ntriggers: [failure]\n---\nOne.\nTwo.\n"
BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(25)
)


def test_omitted_fields_take_their_defaults(library, define):
    define("a")
    assert library.catalog(None).shadows == (Shadow(id="a", name="a", body="Look."),)


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
        CLEAN.replace("\n", "\r").encode(),
        ("\n \n" + CLEAN.replace("---", "--- \t") + "\n\n").encode(),
        CLEAN.rstrip().encode(),
        CLEAN.replace(" [failure]", "\n  - failure").replace(" ", "\xa0").encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(library, home, saved):
    (home / "a.md").write_bytes(saved)
    expected = Shadow(id="a", name="审查", triggers=("failure",), body="One.\nTwo.")
    assert library.catalog(None).shadows == (expected,)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("id: 1.10\nname: 007", {"id": "1.10", "name": "007"}),
        ("enabled: no\nthinking_level: off", {"enabled": False, "thinking_level": "off"}),
        ("activation_probability: '.5'", {"activation_probability": 0.5}),
        ("tools: glob, search, find", {"tools": ("find", "web_search"), "default_tools": True}),
        (
            "required_tools: [fetch, libs, docs]",
            {"required_tools": ("web_fetch", "library_search", "library_docs")},
        ),
        ("triggers:\ntools:", {"triggers": ("heartbeat",), "tools": ()}),
        ("triggers: []", {"triggers": ()}),
        ("trigger: final_response", {"triggers": ("completion",)}),
        ("reasoning_effort: none\nboost_factor: 2", {"thinking_level": "off"}),
        ("pattern: ' rm -rf '", {"pattern": " rm -rf ", "triggers": ("tool_turn", "completion")}),
        ("check: secret-leak", {"triggers": ("mutation",), "needs_model": False}),
        ("check: stuck-loop\ntriggers: [failure]", {"triggers": ("failure",)}),
        ("dialect: pi", {"timeout_seconds": 300, "heartbeat_needs_tool": True}),
        (
            "dialect: dsh",
            {"activation_probability": 0.7, "timeout_seconds": 600, "rolls_alone": True},
        ),
        (
            "promptVersion: 1",
            {
                "enabled": False,
                "triggers": (),
                "delivery": "steer",
                "default_tools": True,
                "ignores_report_turns": True,
            },
        ),
        ("promptVersion: 1\ntools: []\nmaxTurns: 2", {"default_tools": False, "max_turns": 2}),
        (
            "output_schema: {enum: [1, '1', true, 2026-01-02]}",
            {"output_schema": {"enum": [1, "1", True, "2026-01-02"]}},
        ),
    ],
)
def test_fields_mean_what_their_dialect_means(library, define, written, expected):
    define("a", written)
    catalog = library.catalog(None)
    assert catalog.problems == ()
    (shadow,) = catalog.shadows
    fields = shadow.as_fields()
    assert {name: getattr(shadow, name, fields.get(name)) for name in expected} == expected


@pytest.mark.parametrize(
    ("written", "line", "fix"),
    [
        ("name: A\nactivation_probability: 30%", 3, "a number such as 0.5"),
        ("activation_probability: 30", 2, "less than or equal to 1"),
        ("activation_probability: .nan", 2, "a number"),
        ("max_turns: true", 2, "a whole number"),
        ("triggers: [finish]", 2, "'completion'"),
        ("name: A\nactive_for_models: [*]", 3, "single quotes"),
        ("tools: [read\nname: A\n", 2, "brackets"),
        ("tools:\n\t- read", 3, "not tabs"),
        ("name: A\nname: B", 3, "keep one"),
        ("trigger: heartbeat\ntriggers: []", 3, "keep one"),
        ("id: ../up", 2, "letters, digits"),
        ("name: A\ncompletion_gate: true", 3, "add it to `triggers`"),
        ("pattern: '(a'", 2, "not a regular expression"),
        ('pattern: "\\bword\\b"', 2, "single quotes"),
        ("pattern: '((a{999}){999}){999}'", 2, "lower its"),
        ("check: stuck-loop\npattern: x", 3, "a file of its own"),
        ("output_schema: {type: thing}", 2, "correct $.type"),
        ("output_schema: {$ref: other.json}", 2, "$defs"),
        ("holdout: true", 2, "holdout-keys.json"),
        ("name: !!python/name:os.getcwd ''", 2, "tags"),
        ("promptVersion: 2", 2, "write 1"),
        ("- a", 2, "field: value"),
        ("a: &a [*a]", 2, "too large"),
        ("a: " + "[" * 500, 2, "too large"),
        (BOMB, 2, "too large"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_definition_disables_only_itself_and_says_why(library, define, written, line, fix):
    path = define("bad", written)
    define("good")
    catalog = library.catalog(None)
    (problem,) = catalog.problems
    assert [shadow.id for shadow in catalog.shadows] == ["good"]
    assert (problem.level, problem.path, problem.line) == ("error", str(path), line)
    assert fix in problem.message


@pytest.mark.parametrize(
    ("saved", "line", "fix"),
    [
        (b"---\n" + CLEAN.encode(), 2, "remove this line"),
        (b"", 1, "start the file"),
        (b"\n---\nname: A\n", 2, "add a line"),
        (b"\n\n---\nname: A\n---\n\n", 5, "below the closing"),
        (b"---\nname: caf\xe9\n---\nx", 2, "save the file as UTF-8"),
        ("---\n---\nx".encode("utf-16-le"), 1, "save the file as UTF-8"),
    ],
)
def test_a_file_that_is_no_definition_says_why(library, home, saved, line, fix):
    (home / "a.md").write_bytes(saved)
    (problem,) = library.catalog(None).problems
    assert problem.line == line
    assert fix in problem.message


def test_unknown_keys_and_values_over_a_cap_only_warn(library, define):
    define("a", "trigers: []\ntimeout_seconds: 900")
    catalog = library.catalog(None)
    assert catalog.shadows[0].timeout_seconds == 600
    assert [(found.level, found.line) for found in catalog.problems] == [
        ("warning", 2),
        ("warning", 3),
    ]
    assert "`triggers`" in catalog.problems[0].message


def test_duplicate_ids_disable_both(library, define):
    paths = [str(define("a")), str(define("b", "id: a"))]
    catalog = library.catalog(None)
    assert catalog.shadows == ()
    assert [problem.path for problem in catalog.problems] == paths


PIECES = [
    *"[]{},:-&*!|>'\"%?#\n\t 1\\",
    "null",
    "!!int ",
    "1e999",
    "\x85",
    "\\U99999999",
    "$schema",
    "manual",
    "<<",
]


@given(
    st.lists(
        st.tuples(
            st.sampled_from(list(field_types(Shadow))),
            st.lists(st.sampled_from(PIECES), max_size=6),
        ),
        max_size=3,
    )
)
def test_any_front_matter_yields_a_shadow_or_an_error(entries):
    text = "".join(f"{name}: {''.join(value)}\n" for name, value in entries)
    resolved = resolve({Scope.USER: [Source("a.md", f"---\n{text}---\nx".encode())]}, {}, ())
    assert bool(resolved.shadows) != any(found.level == "error" for found in resolved.problems)


def test_real_definitions_load_with_their_own_meaning(shared_data):
    found = {}
    for folder in filter(lambda path: path.is_dir(), (shared_data / "definitions").iterdir()):
        catalog = Library(Home.locate(folder)).catalog(None)
        assert len(catalog.shadows) == len(list(folder.glob("*.md"))), catalog.problems
        found |= {f"{folder.name}/{shadow.id}": shadow for shadow in catalog.shadows}
    example = found["odradekk/example"]
    assert (example.part.tools, example.part.default_tools) == (("read", "grep", "ls"), False)
    assert (example.part.max_tool_calls, example.part.thinking_level) == (24, "low")
    assert set(example.trigger_instructions) == {"completion", "failure"}
    assert example.part.output_schema["additionalProperties"] is False
    assert found["odradekk/research-scout"].triggers == ()
    assert found["winterhuan/completion"].triggers == ("completion",)
    assert found["winterhuan/architecture-review"].part.tools == ("read", "grep", "find")
    assert found["NLN6666/task-contract"].part.thinking_level == "off"


def test_the_gallery_is_whole_and_its_prompts_default_to_silence():
    shadows = {shadow.id: shadow for shadow in gallery_shadows()}
    reviewers = {
        "change-review",
        "completion",
        "project-grounding",
        "constraints",
        "architecture",
        "failure-triage",
        "docs-upkeep",
        "principles",
    }
    assert set(shadows) == {*BUILT_IN, *BEFORE_TOOL_CHECKS, *reviewers} >= set(STARTERS)
    assert all(shadows[check].check == check for check in BUILT_IN)
    assert all("NO_FINDINGS" in shadows[name].body for name in reviewers)
    rules = shadows["principles"]
    assert (rules.triggers, rules.part.tools, rules.part.default_tools) == (
        ("interval",),
        (),
        False,
    )
    assert (rules.part.max_turns, rules.delivery, rules.part.require_evidence) == (1, "steer", True)


def test_one_definition_loads_by_path_or_gallery_name(define):
    assert load_shadow(define("mine")).id == "mine"
    assert load_shadow("stuck-loop").triggers == ("tool_turn",)
    with pytest.raises(InvalidInputError, match="principles"):
        load_shadow("nothing")
    with pytest.raises(InvalidInputError, match=r"bad\.md:2"):
        load_shadow(define("bad", "delivery: loud"))
