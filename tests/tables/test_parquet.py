from datetime import date, timedelta
from decimal import Decimal
from uuid import uuid4

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fuzzytorch.tables.dataset import read_dataset
from fuzzytorch.tables.reader import Table
from fuzzytorch.tables.writer import table_writer


def folder_of(tmp_path, *columns):
    for i, column in enumerate(columns):
        pq.write_table(pa.table({"x": column}), tmp_path / f"{i}.parquet")
    return Table(tmp_path)


def test_distinct_amounts_of_any_type_are_not_identifiers(tmp_path):
    steps = [i * i for i in range(20)]
    columns = {
        "gaps": [None, *steps[1:]],
        "exact": [Decimal(step) / 4 for step in steps],
        "wait": [timedelta(step) for step in steps],
        "day": [date(2020, 1, 1) + timedelta(step) for step in steps],
        "big_id": [None, *(2**60 + 3 * i for i in range(19))],
        "code": pa.array([uuid4().bytes for _ in steps], pa.uuid()),
        "label": [*[1, 2] * 9, 1, None],
    }
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    X, keys = read_dataset(Table(tmp_path / "t.parquet"), ["label"], say=(said := []).append)
    assert list(X) == ["gaps", "exact", "wait"]
    np.testing.assert_array_equal(X.iloc[1:, :2].astype(float), np.outer(steps[1:-1], [1, 0.25]))
    assert keys["label"].dtype == np.int64
    assert "its own time. To learn from it, give --numeric" in said[1]


def test_coded_strings_are_tidied_and_stay_categories(tmp_path):
    found = folder_of(tmp_path, pa.array(["1", "1 ", "2", "NA"]).dictionary_encode()).read()["x"]
    assert list(found.cat.categories) == ["1", "2"]
    assert found.cat.codes.tolist() == [0, 0, 1, -1]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (pa.array([0.5], pa.float32()), [999999.83776]),
        (pa.array(["a"], pa.string_view()), ["b"]),
        (pa.array([], pa.float64()), ["b"]),
        (pa.nulls(1), [1.5]),
        (pa.array(["a"]).dictionary_encode(), ["b"]),
    ],
)
def test_a_folders_types_widen_to_hold_every_file(tmp_path, first, second):
    table = folder_of(tmp_path, first, second)
    kept = [chunk.kept for chunk in table.chunks({"x": "guess"}, ["x"])]
    assert pa.concat_tables(kept)["x"].to_pylist() == [*pa.array(first).to_pylist(), *second]
    assert table.read()["x"].iloc[-1] == second[0]


def test_integers_beside_floats_are_kept_as_they_are(tmp_path):
    chunks = folder_of(tmp_path, [2**60 + 1], [1.5]).chunks({"x": "guess"}, ["x"])
    first, second = (chunk.kept for chunk in chunks)
    assert first["x"].to_pylist() == [2**60 + 1]
    with table_writer(tmp_path / "out.parquet") as write:
        write(first)
        with pytest.raises(ValueError, match="'x' changes from int64 to double"):
            write(second)


def test_a_column_of_lists_is_named(tmp_path):
    with pytest.raises(ValueError, match="column 'x' holds list"):
        folder_of(tmp_path, [[1]], [[2]]).read()


def test_partitions_are_columns_and_drafts_are_not_rows(tmp_path):
    frame = pd.DataFrame({"x": [1, 2, 3], "site": ["a/b", "c", None], "year": [2020, 2021, 2021]})
    pq.write_to_dataset(pa.table(frame), tmp_path, ["site", "year"], basename_template="{i}.PQ")
    pd.DataFrame({"x": [4]}).to_parquet(tmp_path / "late.parquet")
    frame.loc[3, "x"] = 4
    (tmp_path / "_temporary").mkdir()
    frame.to_parquet(tmp_path / "_temporary" / "0.parquet")
    found = Table(tmp_path).read().sort_values("x", ignore_index=True)
    pd.testing.assert_frame_equal(found, frame, check_dtype=False)
