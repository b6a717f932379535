import gzip

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fuzzytorch.tables import libsvm
from fuzzytorch.tables.reader import Table

TEXT = "# title\n+1 1:0.5 3:-2e1\n\n-1 2:7\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a", TEXT.encode()),
        ("a.txt", TEXT.replace("\n", " \r\n").encode("utf-8-sig")),
        ("a.svm", TEXT.replace(" ", "\t").encode("utf-16")),
        ("a.gz", gzip.compress(TEXT.encode(), mtime=0)),
    ],
)
def test_however_it_was_saved(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    matrix, labels = libsvm.read_libsvm(Table(tmp_path / name, lines=True))
    assert libsvm.is_libsvm(tmp_path / name) and labels.to_dict() == {2: "+1", 4: "-1"}
    assert matrix.toarray().tolist() == [[0, 0.5, 0, -20], [0, 0, 7, 0]]


def test_a_table_of_times_is_not_libsvm(tmp_path):
    (tmp_path / "a.txt").write_text("day\ttime\nmon\t10:30\ntue\t11:45\nwed\t9:15\n")
    assert not libsvm.is_libsvm(tmp_path / "a.txt")


@settings(max_examples=200)
@given(
    st.lists(
        st.sampled_from(
            ["1", "-", ":", " ", "\n", "#", "e", ".", "qid:", "9" * 10, "2:3", "+", "é", "\t", "٣"]
        )
    )
)
def test_any_text_gives_rows_or_a_clear_error(tmp_path, pieces):
    (tmp_path / "a").write_text("".join(pieces), encoding="utf-8")
    try:
        matrix, labels = libsvm.read_libsvm(Table(tmp_path / "a", lines=True))
    except ValueError as error:
        assert "row" in str(error)
    else:
        assert matrix.shape[0] == len(labels) and np.isfinite(matrix.data).all()
