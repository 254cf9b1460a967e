import errno
import os

import pytest

from slu_prob.data import DataError, SluProbError, atomic_path, write_records


@pytest.fixture
def target(tmp_path):
    path = tmp_path / "old.jsonl"
    path.write_text("old")
    return path


@pytest.mark.parametrize(
    ("error", "expected_type"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "full"), SluProbError)],
)
def test_a_failed_write_leaves_only_the_old_file(target, error, expected_type):
    def write_partial_file():
        with atomic_path(target) as temporary:
            temporary.write_text("half")
            raise error

    with pytest.raises(expected_type):
        write_partial_file()
    assert list(target.parent.iterdir()) == [target]
    assert target.read_text() == "old"


@pytest.mark.parametrize("invalid_record", [{"txt": "b"}, {"text": "b", "handle": object()}])
def test_an_invalid_record_leaves_the_old_file(target, invalid_record):
    with pytest.raises(DataError, match="item 1"):
        write_records(["a", invalid_record], target)
    assert target.read_text() == "old"


def test_a_new_file_gets_the_default_permissions(target):
    with atomic_path(target.with_name("new")) as temporary:
        temporary.chmod(0o600)  # the mode that some writers set
    assert target.with_name("new").stat().st_mode == target.stat().st_mode


def test_a_rewrite_preserves_symlinks_and_permissions(target):
    target.chmod(0o640)
    link = target.with_name("link")
    link.symlink_to(target)
    write_records(["é"], link)
    assert target.read_text(encoding="utf-8") == '{"text": "é"}\n'
    assert target.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("name", [".", "pipe", "absent/a.jsonl"])
def test_unwritable_targets_are_rejected(tmp_path, name):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(SluProbError, match="cannot write"):
        write_records(["a"], tmp_path / name)
