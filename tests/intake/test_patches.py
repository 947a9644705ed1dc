"""Reading a unified diff."""

from shadowd.intake.edits import patch_edits


def test_changed_lines_that_look_like_a_header_name_no_file():
    (edit,) = patch_edits("--- a/q.sql\n+++ b/q.sql\n@@ -1,2 +1,2 @@\n--- old\n+++ new\n x\n")
    assert edit.path == "q.sql"
    assert [passage[:2] for passage in edit.passages] == [("-- old\nx\n", "++ new\nx\n")]
