import pytest

from shadowd.atomic import replace_file


@pytest.mark.parametrize(("private", "mode"), [(False, 0o750), (True, 0o600)])
def test_a_link_stays_a_link_and_the_mode_is_kept_unless_private(tmp_path, private, mode):
    file, link = tmp_path / "file", tmp_path / "link"
    file.touch()
    file.chmod(0o750)
    link.symlink_to(file)
    replace_file(link, b"new", private=private)
    assert (link.is_symlink(), file.read_bytes()) == (True, b"new")
    assert file.stat().st_mode & 0o777 == mode


def test_a_failure_leaves_no_draft_behind(tmp_path):
    (tmp_path / "folder").mkdir()
    with pytest.raises(IsADirectoryError):
        replace_file(tmp_path / "folder", b"new")
    assert [path.name for path in tmp_path.iterdir()] == ["folder"]
