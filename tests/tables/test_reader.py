import contextlib
import gzip

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from fuzzytorch.tables import sources
from fuzzytorch.tables.dataset import read_dataset
from fuzzytorch.tables.reader import Table


def read(tmp_path, content, name="t.csv", **options):
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return Table(path, **options).read()


def csv(frame, **options):
    return frame.to_csv(**{"index": False} | options)


SAVED_AS = {
    "semicolons and decimal commas": lambda f: csv(f, sep=";", decimal=","),
    "tabs": lambda f: csv(f, sep="\t"),
    "quoted decimal commas": lambda f: csv(f, decimal=","),
    "thousands": lambda f: csv(f, float_format="{:,.2f}".format),
    "European thousands": lambda f: (
        csv(f, sep=";", float_format="{:_.2f}".format).replace(".", ",").replace("_", ".")
    ),
    "sep line": lambda f: "sep=;\r\n" + csv(f, sep=";"),
    "mark": lambda f: csv(f).encode("utf-8-sig"),
    "UTF-16": lambda f: csv(f, sep="\t", lineterminator="\r\n").encode("utf-16"),
    "Windows-1252": lambda f: csv(f).encode("cp1252"),
    "CR": lambda f: csv(f, lineterminator="\r"),
    "titles": lambda f: "Moods, 2026\n\nby person,,,,\n" + csv(f),
    "empty rows": lambda f: csv(f).replace("\np3,", "\n\n,,,,\n \np3,") + "\n\n",
    "empty columns": lambda f: "".join(
        f",{line.replace(',', ',,', 1)},\n" for line in csv(f).splitlines()
    ),
    "trailing separator below the header": lambda f: (
        csv(f).replace("\n", ",\n").replace(",\n", "\n", 1)
    ),
    "R's row names": lambda f: f.set_axis(f.index + 1).to_csv(index_label=False),
    "saved index": lambda f: f.to_csv(),
    "saved index, twice": lambda f: f.reset_index(names="Unnamed: 0").to_csv(),
    "spaces": lambda f: csv(f).replace(",", " , "),
    "NA": lambda f: csv(f, na_rep="NA"),
    "?": lambda f: csv(f, na_rep="?"),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_files_as_people_save_them(tmp_path, people, way):
    assert_frame_equal(read(tmp_path, SAVED_AS[way](people)).reset_index(drop=True), people)


def test_other_formats(tmp_path, people):
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(csv(people).encode()))
    people.to_excel(tmp_path / "t.xlsx", startrow=2)
    (tmp_path / "parts").mkdir()
    for part in range(2):
        people.iloc[list(range(60 * part, 60 * part + 60))].to_parquet(
            tmp_path / f"parts/{part}.parquet"
        )
    for name in ("t.csv.gz", "t.xlsx", "parts"):
        assert_frame_equal(Table(tmp_path / name).read().reset_index(drop=True), people)


def test_strings_stay_strings(tmp_path):
    (tmp_path / "t.csv").write_text("code,n\n0012,1\nnull,2\nNA,3\n Ab ,4\n")
    assert Table(tmp_path / "t.csv").read({"code": "verbatim"}).code.tolist() == [
        "0012",
        "null",
        "NA",
        " Ab ",
    ]


def test_an_ambiguous_mark_is_settled_by_an_option(tmp_path):
    content = "a;b\n1.234;x\n5.678;y\n"
    with pytest.raises(ValueError, match="--decimal"):
        read(tmp_path, content)
    assert read(tmp_path, content, decimal=",").a.tolist() == [1234, 5678]


def test_stray_words_are_an_error_but_5more_is_a_category(tmp_path):
    assert read(tmp_path, "doors\n" + "2\n3\n4\n5more\n" * 9).doors.nunique() == 4
    with pytest.raises(ValueError, match="'age' holds numbers, but has 'forty' in row 32"):
        read(tmp_path, "age\n" + "1\n2\n3\n" * 10 + "forty\n")


def test_a_bad_value_in_a_later_chunk_has_its_row(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "CSV_BLOCK_BYTES", 256)
    (tmp_path / "t.csv").write_text("a,b\n\n" + "1,2\n" * 500 + "1,oops\n")
    with pytest.raises(ValueError, match=r"t\.csv: column 'b'.*'oops' in row 503"):
        list(Table(tmp_path / "t.csv").chunks({"b": "number"}))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("a,b", "no rows"),
        ("a,a\n1,2\n", "more than one column is named 'a'"),
        ("a,b\n1,2\n3,4\n5,6,7\n", "row 4 has 3 cells"),
        ("a,b,c,\n1,2,3,4\n", "column 4 has a value in row 2 but no name"),
        ("a,b\n" + "".join(f"${i}.50,x\n" for i in range(20)), "remove the units"),
    ],
)
def test_broken_files_name_the_cause(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, content)


@given(st.text('a1,;\t"\n\r .-é\ufeff', max_size=40) | st.binary(max_size=30))
def test_any_content_gives_a_table_or_a_clear_error(tmp_path, content):
    with contextlib.suppress(ValueError):
        assert isinstance(read(tmp_path, content), pd.DataFrame)


def test_identifiers_unlabelled_rows_and_case_are_reported(tmp_path, people):
    people = people.assign(row=range(120), code=[f"c{i}" for i in range(120)])
    people.loc[0, "label"], people.loc[1, "label"] = None, "Calm"
    people.to_csv(tmp_path / "t.csv", index=False)
    said = []
    features, keys = read_dataset(Table(tmp_path / "t.csv"), ["label", "person"], say=said.append)
    assert list(features) == ["pulse", "steps", "place"] and keys.label.nunique() == 4
    for words in (
        "1 rows with no label",
        "'row' as an identifier",
        "'code' as an identifier",
        "only in case",
    ):
        assert words in " ".join(said)


@pytest.mark.parametrize(("late", "last"), [("0.5", [0.5, 1234.0]), ("7", None)])
def test_a_decimal_mark_is_settled_by_cells_far_down(tmp_path, late, last):
    (path := tmp_path / "t.csv").write_text("a;b\n" + "1;2\n" * 1000 + f"{late};1,234\n")
    if last:
        assert Table(path).read().iloc[-1].tolist() == last
    else:
        with pytest.raises(ValueError, match="decimal mark or a thousands separator"):
            Table(path).read()


@pytest.mark.parametrize("label", ["≤50K", "\u2212\u2212", "½°±§"])
def test_what_is_valid_utf_8_is_read_as_that(tmp_path, label):
    assert read(tmp_path, f"x,label\n\u22120.7,{label}\n").values.tolist() == [[-0.7, label]]


@pytest.mark.parametrize("decimal", [None, ","])
def test_a_sheets_numbers_keep_their_values_beside_text_with_commas(tmp_path, decimal):
    cells = {"x": [1.125, 2.375], "text": ["1,5", "1.000"], "both": [0.5, "2,5"]}
    pd.DataFrame(cells).to_excel(tmp_path / "t.xlsx", index=False)
    found = Table(tmp_path / "t.xlsx", decimal=decimal).read()
    assert found.values.tolist() == [[1.125, 1.5, 0.5], [2.375, 1000, 2.5]]


def test_lists_of_answers_do_not_outvote_a_sheets_numbers(tmp_path):
    cells = {"answers": ["1,2", "1,3", "none"], "dose": [1.25, "2.125", 3.5], "x": [0.5, 0.7, 0.2]}
    pd.DataFrame(cells).to_excel(tmp_path / "t.xlsx", index=False)
    assert Table(tmp_path / "t.xlsx").read()["dose"].tolist() == [1.25, 2.125, 3.5]


def test_one_column_of_strokes_is_not_split(tmp_path):
    strokes = ["0 0;1 1;2 2", "0 1;1 1;2 -1.5"]
    assert read(tmp_path, "\n".join(["points", *strokes]))["points"].tolist() == strokes


@pytest.mark.parametrize(
    "content",
    [
        'id,name\n1,Ann\n2,"Bob\n3,Anne\n4,Bobby\n',
        'id,name\r1,"Ann\rLee"\r2,"Bob\r3,Anne',
        'name,id\nAnn,1\n"Bob,2\nAnne,3\n',
        'name\nAnn\n"Bob\nAnne\n"Al" Smith\nZoe\n',
        'id\tnote\n1\tfine\n2\t"Never again\n3\tgood\n4\tonly 15"\n5\tfine\n',
        'id,name\n1,"Ann"\n2,"Bo',
        'id,name\n1,radio\n2,"Big TV\n3,a\n\n4,b\n5,c\n6,monitor 24"\n',
        'id,name\n1,Ann\n2,"Bob\n' + "3,Anne\n" * 3_000_000,
    ],
    ids=range(8),
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_stray_quote_cannot_swallow_rows(tmp_path, content, encoding):
    with pytest.raises(ValueError, match="row 3 has a quote that is not closed"):
        read(tmp_path, content.encode(encoding))


@pytest.mark.parametrize("separator", ",\t")
def test_quotes_that_close_may_hold_lines(tmp_path, separator):
    frame = pd.DataFrame({"id": [1.0, 2.0], "note": ['Dear Al,\nhi, "you"\nBest, Bo', '15" wide']})
    assert read(tmp_path, csv(frame, sep=separator)).note.tolist() == frame.note.tolist()


@pytest.mark.parametrize("separator", ",\t")
def test_one_slip_does_not_end_a_habit_of_quoting(tmp_path, separator):
    content = 'Exported today\n"id","name"\n1,"Bob"\n2,"Al" Smith\n3,"Ann"\n'.replace(
        ",", separator
    )
    assert read(tmp_path, content).name.tolist() == ["Bob", "Al Smith", "Ann"]


def test_tabs_written_without_quoting_keep_their_quotes(tmp_path):
    names = ['"Weird Al" Yankovic', '"Heroes"', '"Rolling in the Deep', '"', '"', '12"', '"a ""b']
    content = "id\tname\n" + "".join(f"{i}\t{name}\n" for i, name in enumerate(names))
    assert read(tmp_path, content).name.tolist() == names


@pytest.mark.parametrize(
    ("name", "numbers", "is_kept"),
    [
        ("n", [i for i in range(150) if i % 5], False),
        ("n", [*range(118), 117, 7000], False),
        ("id_patient", range(0, 1200, 10), False),
        ("PatientID", range(0, 1200, 10), False),
        ("patientid", range(0, 1200, 10), False),
        ("uricacid", range(0, 1200, 10), True),
        ("paid", range(0, 1200, 10), True),
    ],
)
def test_counters_with_gaps_are_identifiers(tmp_path, people, name, numbers, is_kept):
    people.assign(**{name: numbers}).to_csv(tmp_path / "t.csv", index=False)
    assert (name in read_dataset(Table(tmp_path / "t.csv"), ["label"]).features) == is_kept


def test_rows_with_no_label_do_not_hide_a_counter(tmp_path, people):
    people.assign(n=range(120), label=people.label[::4]).to_csv(tmp_path / "t.csv", index=False)
    assert "n" not in read_dataset(Table(tmp_path / "t.csv"), ["label"]).features


@pytest.mark.parametrize(
    ("separator", "cells"),
    [("\t", ["Dear Sir,\n\tthanks", "buy"]), (",", ["1 High St\nLeeds, UK"] * 9)],
)
def test_lines_that_only_resemble_rows_are_one_cell(tmp_path, separator, cells):
    frame = pd.DataFrame({"label": "a", "text": cells})
    assert read(tmp_path, csv(frame, sep=separator)).text.tolist() == cells


def test_joined_files_gain_no_classes(tmp_path):
    (path := tmp_path / "t.csv").write_text("x,label\na,0\nb,1\na,0.0\nb,1.0\nb,NULL\n")
    assert read_dataset(Table(path), ["label"]).keys.label.tolist() == ["0", "1"] * 2
    path.write_text("x,label\na,yes\nb,no\n" * 2)
    with pytest.raises(ValueError, match="row 4 repeats the header"):
        read_dataset(Table(path), ["label"])


def test_a_trailing_separator_is_not_taken_for_row_names(tmp_path):
    assert read(tmp_path, "id,a,b,c\n1,5,6,7,\n2,8,9,0,\n").id.tolist() == [1, 2]
