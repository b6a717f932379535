"""From a file and column options to features, labels and subjects, with an account of each choice."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pandas as pd

from fuzzytorch.tables.inference import held_as, identifier_kind
from fuzzytorch.tables.names import differing_only_in_case, listed
from fuzzytorch.tables.reader import Reading, Table
from fuzzytorch.tables.strings import as_strings, is_filled, string_column

_WHOLE = re.compile(r"-?\d+(\.0)?")


class Dataset(NamedTuple):
    features: pd.DataFrame
    keys: pd.DataFrame  # the label, subject and group columns


def read_dataset(
    table: Table,
    keys: Sequence[str],
    drop: Sequence[str] = (),
    categorical: Sequence[str] = (),
    numeric: Sequence[str] = (),
    *,
    say: Callable[[str], Any] = print,
) -> Dataset:
    """`keys` are the label and other columns that describe a row and are not learned from."""
    if len(set(keys)) < len(keys):
        raise ValueError(f"one column cannot play two parts: {listed(keys)}")
    if both := [name for name in categorical if name in numeric]:
        raise ValueError(f"one column cannot be both categorical and numeric: {listed(both)}")
    readings: dict[str, Reading] = {n: "guess" for n in table.names if n not in drop}
    for names, reading in ((numeric, "number"), (categorical, "category"), (keys, "category")):
        readings |= {name: reading for name in names if name in keys or name not in drop}  # type: ignore[misc]
    whole = table.read(readings)
    frame = labelled_rows(table, whole, keys, say) if keys else whole
    features = frame.drop(columns=list(keys))
    for name, column in list(features.items()):
        if name in categorical:
            features[name] = column.astype("category")
        elif name not in numeric and (reason := _as_identifier(column, whole[name])):
            flag = "--categorical" if held_as(column) == "text" else "--numeric"
            say(f"Left out {name!r} as an identifier: {reason}. To learn from it, give {flag}.")
            del features[name]
    if features.columns.empty:
        raise ValueError(f"{table.path}: no columns are left to learn from")
    for name, column in [*frame[list(keys[:1])].items(), *features.items()]:
        if not pd.api.types.is_numeric_dtype(column):
            for group in differing_only_in_case(column.dropna().unique())[:5]:
                say(f"Column {name!r}: {listed(group)} differ only in case and are kept apart.")
    return Dataset(features, frame[list(keys)])


def _as_identifier(labelled: pd.Series, whole: pd.Series) -> str | None:
    """Rows with no label may make the gaps in a counter, or hold its total."""
    return identifier_kind(labelled) or (
        identifier_kind(whole) if len(whole) > len(labelled) else None
    )


def read_strings(
    table: Table,
    keys: Sequence[str],
    column: str | None,
    drop: Sequence[str] = (),
    *,
    say: Callable[[str], Any] = print,
) -> Dataset:
    """As `read_dataset`, with one column of untouched strings for its features."""
    name = string_column(table, column, never=[*keys, *drop])
    if len({name, *keys}) <= len(keys):
        raise ValueError(f"one column cannot play two parts: {listed([name, *keys])}")
    readings: dict[str, Reading] = {name: "verbatim", **dict.fromkeys(keys, "category")}
    frame = labelled_rows(table, table.read(readings), keys, say)
    strings = as_strings(frame[name])
    if (blank := ~is_filled(strings)).any():
        say(
            f"Left out {blank.sum():,} rows with no string; the first is row {frame.index[blank.argmax()]}."
        )
    return Dataset(strings[~blank].to_frame(), frame.loc[~blank, list(keys)])


def _one_spelling(labels: pd.Series) -> pd.Series:
    """Files that were joined or dumped write a whole number in two ways, and a gap as NULL."""
    distinct = set(labels.dropna().unique())
    gaps = distinct & {"NULL", "null", "nan"}
    if not all(isinstance(text, str) and _WHOLE.fullmatch(text) for text in distinct - gaps):
        return labels
    twins = {f"{text}.0": text for text in distinct if f"{text}.0" in distinct}
    return labels.mask(labels.isin(gaps)).astype("str").replace(twins) if gaps or twins else labels


def _refuse_repeated_header(table: Table, frame: pd.DataFrame, label: str) -> None:
    suspects = frame[frame[label] == label].astype(object)
    if frame.shape[1] > 1 and (same := suspects.eq(frame.columns).all(axis=1)).any():
        raise ValueError(f"{table.path}: row {same.idxmax()} repeats the header; remove it")


def labelled_rows(
    table: Table, frame: pd.DataFrame, keys: Sequence[str], say: Callable[[str], Any]
) -> pd.DataFrame:
    """The rows that have a label, the first of `keys`; these must have the other keys too."""
    if table.has_header:
        _refuse_repeated_header(table, frame, keys[0])
    frame = frame.copy(deep=False)
    frame[keys[0]] = _one_spelling(frame[keys[0]])
    unlabelled = frame[keys[0]].isna()
    if unlabelled.all():
        raise ValueError(f"{table.path}: no row has a value in column {keys[0]!r}")
    if unlabelled.any():
        say(
            f"Left out {unlabelled.sum():,} rows with no label; the first is row {unlabelled.idxmax()}."
        )
        frame = frame[~unlabelled]
        frame[keys[0]] = frame[keys[0]].infer_objects()
    for name in keys[1:]:
        if frame[name].isna().any():
            raise ValueError(
                f"{table.path}: column {name!r} is empty in row {frame[name].isna().idxmax()}"
            )
    return frame
