"""A Parquet file, or a folder of them, as one source."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet

from fuzzytorch.tables import sources
from fuzzytorch.tables.cells import is_text

SUFFIXES = ".parquet", ".pq"
NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def _files_in(folder: Path) -> dict[Path, dict[str, str | None]]:
    """In the order of their names, each with the columns that folders named `column=value` give it."""
    files = {}
    for file in sorted(folder.rglob("*")):
        parts = file.relative_to(folder).parts
        hidden = any(part[0] == "." or (part[0] == "_" and "=" not in part) for part in parts)
        if file.suffix.lower() in SUFFIXES and file.is_file() and not hidden:
            pairs = (map(unquote, part.split("=", 1)) for part in parts[:-1] if "=" in part)
            files[file] = {key: None if value == NO_PARTITION else value for key, value in pairs}
    if not files:
        raise ValueError("it is a folder with no .parquet files")
    return files


def _common_type(kinds: set[pa.DataType]) -> pa.DataType | None:
    """One that changes no value of a column that files hold differently, if there is one."""
    if len(kinds) < 2:
        return None
    if len(known := kinds - {pa.null()}) == 1:
        return known.pop()
    if all(map(pa.types.is_dictionary, known)) and all(map(is_text, known)):
        return pa.dictionary(pa.int32(), pa.large_string())
    if all(map(is_text, known)):
        return pa.large_string()
    return pa.float64() if all(map(pa.types.is_floating, known)) else None


def _cast(column: pa.Array, kind: pa.DataType | None) -> pa.Array:
    return column if kind is None else column.cast(kind)


def parquet(path: Path) -> sources.Source:
    files = _files_in(path) if path.is_dir() else {path: {}}
    names, rows = list[str](), 0
    kinds = defaultdict[str, set[pa.DataType]](set)
    for file in files:
        with pyarrow.parquet.ParquetFile(file) as reader:
            names, rows = names or reader.schema_arrow.names, rows + reader.metadata.num_rows
            for field in reader.schema_arrow if reader.metadata.num_rows else ():
                kinds[field.name].add(field.type)
    keys = list(dict.fromkeys(key for found in files.values() for key in found if key not in names))
    names += keys

    def batches(positions: list[int]) -> Iterator[pa.RecordBatch]:
        wanted = {names[i]: _common_type(kinds[names[i]]) for i in positions}
        stored = [name for name in wanted if name not in keys]
        for file, partitions in files.items():
            with pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False) as reader:
                if absent := set(stored) - set(reader.schema_arrow.names):
                    raise ValueError(f"{file.name} lacks the columns {sorted(absent)}")
                for batch in reader.iter_batches(
                    sources.BATCH_CELLS // len(wanted) + 1, columns=stored
                ):
                    columns = [
                        pa.repeat(pa.scalar(partitions.get(name), pa.string()), len(batch))
                        if name in keys
                        else _cast(batch[name], kind)
                        for name, kind in wanted.items()
                    ]
                    yield pa.record_batch(columns, list(wanted))

    return sources.Source(names, batches, rows=rows)
