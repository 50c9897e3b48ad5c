import pytest

from codegem_jupyter.three_way import merge


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "merged"),
    [
        ("a\nb\n", "A\nb\n", "a\nB\n", "A\nB\n"),
        ("a\nb", "a\nB", "a\nb\nc", "a\nB\nc"),
        ("a\r\nb\r\nc\r\n", "b\r\nc\r\n", "a\r\nb\r\nC\r\n", "b\r\nC\r\n"),
        ("a\nb\nc\n", "A\nb\nc\n", "A\nb\nC\n", "A\nb\nC\n"),
        ("a\nb\n", "A\nb\n", "x\nb\n", None),
        ("a\nb\n", "b\n", "x\nb\n", None),
        ("a\n", "a\nb\n", "a\nc\n", None),
        ("a\nb\nc\n", "c\n", "a\nnew\nb\nc\n", None),
    ],
)
def test_changes_merge_unless_they_overlap(base, ours, theirs, merged):
    assert merge(base, ours, theirs) == merge(base, theirs, ours) == merged
