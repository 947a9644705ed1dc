"""The rule files that a review takes from its base commit."""


def test_the_bases_rules_are_found_in_linked_and_nested_folders(repo, model, review):
    repo.write({"shared/a.md": "Shared rule.", "pkg/.claude/rules/b.md": "Nested rule."})
    (repo.path / ".claude/rules").mkdir(parents=True)
    (repo.path / ".claude/rules/team").symlink_to("../../shared")
    repo.commit()
    repo.write({"pkg/a.py": "a = 1\n"})
    review("--base", "HEAD")
    assert "Shared rule." in model.requests[0].text
    assert "Nested rule." in model.requests[0].text
