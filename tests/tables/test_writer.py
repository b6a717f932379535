import pandas as pd
import pyarrow as pa
import pytest

from fuzzytorch.tables.writer import table_writer

CELLS = ["=1+1", "@x", "-a", "-1", "+1", "-2.5e3", 'say "hi", twice']


def test_csv_cannot_run_formulas_and_parquet_is_verbatim(tmp_path):
    for name in ("t.csv", "t.parquet"):
        with table_writer(tmp_path / name) as write:
            write(pa.table({"=name": CELLS, "n": range(-7, 0)}))
    written = pd.read_csv(tmp_path / "t.csv", dtype=str)
    assert written["'=name"].tolist() == ["'=1+1", "'@x", "'-a", *CELLS[3:]]
    assert written.n[0] == "-7"
    assert pd.read_parquet(tmp_path / "t.parquet")["=name"].tolist() == CELLS


def test_a_failure_leaves_the_earlier_file_and_no_draft(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("earlier")
    with pytest.raises(OSError, match=r"t\.csv.*No space"), table_writer(path) as write:
        write(pa.table({"a": [1]}))
        raise OSError(28, "No space left on device")
    assert path.read_text() == "earlier" and list(tmp_path.iterdir()) == [path]
