"""Which of a project's instruction files a Shadow is given."""

import json

import pytest

from shadowd.project.rule_files import MAX_FILE_BYTES, DiskSource, find_rules
from tests.support.repository import Repository

TOKEN = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"


@pytest.fixture
def repository(tmp_path):
    return Repository.create(tmp_path / "project")


def rules(repository, changed=(), folder="."):
    found = find_rules(DiskSource(str(repository.path)), folder, changed)
    return {rule.path: rule for rule in found}


def test_every_hosts_files_are_found_and_nested_ones_only_above_a_change(repository):
    general = ["REVIEW.md", "AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"]
    general += ["GEMINI.md", "app/AGENTS.override.md", ".github/copilot-instructions.md"]
    general += [".cursorrules", ".claude/rules/deep/style.md"]
    nested = ["lib/CONTEXT.md", "lib/db/CLAUDE.md"]
    names = [*general, *nested, "CONTEXT.md", "other/AGENTS.md"]
    repository.write({name: f"Rule of {name}" for name in names} | {".gitignore": "*.local.md"})
    found = rules(repository, ["lib/db/a.py", "/etc/x", "../y"], folder="app")
    assert list(found) == general + nested
    assert [path for path, rule in found.items() if not rule.is_general] == nested


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        (".claude/rules/a.md", 'paths:\n  - "docs/**"\n  - "src/**/*.{ts,tsx}"  # the app\nx: y'),
        (".claude/rules/a.md", "paths: ['docs/**', 'src/**/*.tsx']"),
        (".github/instructions/a.instructions.md", 'applyTo: "**/*.ts,**/*.tsx"'),
        (".cursor/rules/a.mdc", "description: UI\nglobs: *.ts, *.tsx\nalwaysApply: false"),
    ],
)
@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_a_scoped_rule_applies_by_its_globs(repository, path, fields, saved):
    repository.write({path: saved(f"---\n{fields}\n---\nUse hooks.\nNo classes.\n\n")})
    assert rules(repository, ["src/ui/a.tsx"])[path].text == "Use hooks.\nNo classes."
    assert not rules(repository, ["src/a.py", "app"])


def test_a_cursor_rule_without_globs_applies_only_if_it_says_so(repository):
    rule = "---\nglobs:\nalwaysApply: {0}\n---\nIt is {0}."
    repository.write({f".cursor/rules/{on}.mdc": rule.format(on) for on in ("true", "false")})
    assert list(rules(repository, ["a.py"])) == [".cursor/rules/true.mdc"]


def test_imports_go_four_deep_and_nothing_comes_twice(repository):
    chain = {f"docs/{n}.md": f"Step {n}. See @{n + 1}.md, and @../CLAUDE.md" for n in range(1, 7)}
    text = "Read @docs/1.md. Not `@a.md`, me@a.md or\n```\n@a.md\n```"
    repository.write(chain | {"CLAUDE.md": text, "a.md": "No.", "REVIEW.md": "See @a.md"})
    (repository.path / "GEMINI.md").symlink_to("CLAUDE.md")
    assert list(rules(repository)) == ["REVIEW.md", "CLAUDE.md", *list(chain)[:4]]


def test_no_import_or_link_leads_to_what_is_private(repository, tmp_path):
    (tmp_path / "outside.md").write_text("private")
    text = f"@../outside.md @{tmp_path}/outside.md @.env @notes.txt @.git/config @out/outside.md"
    private = {".env": "private", "notes.txt": "private", ".ssh/a.md": "private"}
    repository.write(private | {"CLAUDE.md": f"{text} {TOKEN}", ".gitignore": "notes.txt"})
    links = {"AGENTS.md": "../outside.md", "GEMINI.md": ".env", "REVIEW.md": ".ssh/a.md"}
    for name, target in (links | {"out": "..", ".cursorrules": "notes.txt"}).items():
        (repository.path / name).symlink_to(target)
    (repository.path / ".claude").mkdir()
    (repository.path / ".claude/rules").symlink_to(tmp_path)
    (only,) = rules(repository, ["out/a.py"]).values()
    assert only.path == "CLAUDE.md"
    assert TOKEN not in only.text


def test_size_and_number_are_bounded(repository):
    many = {f".claude/rules/{n}.md": f"Rule {n}" for n in range(300)}
    repository.write(many | {"AGENTS.md": "Be brief.\n" * 50_000})
    found = rules(repository)
    assert len(found) == 40
    assert len(found["AGENTS.md"].text) <= MAX_FILE_BYTES


@pytest.mark.parametrize(
    ("text", "path"),
    [
        ("@node_modules/@acme/r/RULES.md", "node_modules/@acme/r/RULES.md"),
        ("See @docs/@team/x.md.", "docs/@team/x.md"),
        ("(@docs/c++.md)", "docs/c++.md"),
        ("@docs/my\\ rules.md", "docs/my rules.md"),
        ("**@docs/x.md**", "docs/x.md"),
    ],
)
def test_an_import_is_read_as_the_hosts_read_it(repository, text, path):
    repository.write({"CLAUDE.md": text, path: "Imported.", ".gitignore": "node_modules"})
    assert list(rules(repository)) == ["CLAUDE.md", path]


def test_comments_and_fences_give_no_rule_and_no_import(repository):
    text = "One.\n\n<!-- Old rule,\n\nsee @a.md -->\nTwo.\n\n~~~\n@a.md <!-- code -->\n~~~"
    repository.write({"CLAUDE.md": text, "a.md": "No."})
    (only,) = rules(repository).values()
    assert only.text == "One.\n\n\nTwo.\n\n~~~\n@a.md <!-- code -->\n~~~"


def test_a_folders_own_claude_rules_apply_to_work_in_it(repository):
    scoped = "---\npaths: [src/**]\n---\nScoped."
    repository.write({"pkg/.claude/rules/all.md": "All.", "pkg/.claude/rules/src.md": scoped})
    assert not rules(repository, ["src/a.py"])
    assert [rule.text for rule in rules(repository, ["pkg/a.py"]).values()] == ["All."]
    assert len(rules(repository, ["pkg/src/a.py"])) == 2


def test_a_linked_folder_of_rules_is_followed_even_in_a_circle(repository):
    repository.write({"shared/a.md": "Shared.", ".claude/rules/b.md": "Own."})
    (repository.path / ".claude/rules/team").symlink_to("../../shared")
    (repository.path / "shared/again").symlink_to(".")
    assert list(rules(repository)) == [".claude/rules/b.md", ".claude/rules/team/a.md"]


@pytest.mark.parametrize(
    ("paths", "changed"),
    [
        ('["pkg/My App/**"]', "pkg/My App/a.py"),
        ("\n  - pkg/My App/**", "pkg/My App/a.py"),
        ('["**/a*/**/b*/**/*.{ts,js}"]', "x/a1/b2/y/c.ts"),
    ],
)
def test_a_glob_may_have_spaces_and_many_wildcards(repository, paths, changed):
    repository.write({".claude/rules/a.md": f"---\npaths: {paths}\n---\nRule."})
    assert rules(repository, [changed])
    assert not rules(repository, ["App/a.py", "pkg/My/a.py"])


def test_copilots_instructions_without_a_scope_always_apply(repository):
    repository.write({".github/instructions/a.instructions.md": "Always."})
    assert rules(repository)


def test_an_override_replaces_agents_md_unless_it_is_empty(repository):
    repository.write({"AGENTS.md": "Usual.", "AGENTS.override.md": "Mine."})
    assert list(rules(repository)) == ["AGENTS.override.md"]
    repository.write({"AGENTS.override.md": "\n"})
    assert list(rules(repository)) == ["AGENTS.md"]


def test_what_claude_code_excludes_is_left_out(repository):
    globs = ["**/rules/old.md", f"{repository.path.as_posix()}/CLAUDE.md"]
    settings = json.dumps({"claudeMdExcludes": globs})
    files = {name: name for name in ("CLAUDE.md", ".claude/rules/old.md", ".claude/rules/new.md")}
    repository.write(files | {".claude/settings.json": settings})
    found = find_rules(DiskSource(str(repository.path)), "", [], str(repository.path))
    assert [rule.path for rule in found] == [".claude/rules/new.md"]
