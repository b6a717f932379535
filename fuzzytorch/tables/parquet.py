"""A Parquet file, or a folder of them, as one source."""

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet

from fuzzytorch.tables import sources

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


def _common_type(name: str, schemas: list[pa.Schema]) -> pa.DataType:
    kinds = {schema.field(name).type for schema in schemas if name in schema.names}
    if len(kinds) < 2:
        return kinds.pop() if kinds else pa.string()
    plain = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in kinds]
    try:
        alone = [pa.schema({name: kind}) for kind in plain]
        common = pa.unify_schemas(alone, promote_options="permissive").types[0]
    except pa.ArrowException:
        shown = " and ".join(sorted(map(str, kinds)))
        raise ValueError(f"its files hold column {name!r} as {shown}") from None
    coded = all(pa.types.is_dictionary(kind) or pa.types.is_null(kind) for kind in kinds)
    return pa.dictionary(pa.int32(), common) if coded else common


def parquet(path: Path) -> sources.Source:
    files = _files_in(path) if path.is_dir() else {path: {}}
    names, schemas, rows = list[str](), list[pa.Schema](), 0
    for file, partitions in files.items():
        with pyarrow.parquet.ParquetFile(file) as reader:
            schema, rows = reader.schema_arrow, rows + reader.metadata.num_rows
        names = names or [*schema.names, *(key for key in partitions if key not in schema.names)]
        schemas += [schema] * (schema not in schemas)

    def batches(positions: list[int]) -> Iterator[pa.RecordBatch]:
        wanted = pa.schema({names[i]: _common_type(names[i], schemas) for i in positions})
        size = sources.BATCH_CELLS // len(wanted) + 1
        for file, partitions in files.items():
            with pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False) as reader:
                held = set(reader.schema_arrow.names)
                if absent := set(wanted.names) - held - set(partitions):
                    raise ValueError(f"{file.name} lacks the columns {sorted(absent)}")
                for batch in reader.iter_batches(
                    size, columns=[n for n in wanted.names if n in held]
                ):
                    columns = [
                        batch[name] if name in held else pa.repeat(partitions[name], len(batch))
                        for name in wanted.names
                    ]
                    yield pa.record_batch(columns, schema=wanted)

    return sources.Source(names, batches, rows=rows)
