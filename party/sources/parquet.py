"""Parquet: reading a file or the folder that Spark writes, and writing a DataFrame for a node to read."""

import contextlib
import os
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from fedanon.core.errors import DataError
from fedanon.core.spec.model import quoted
from fedanon.core.text import excerpt
from fedanon.party.sources.cells import (
    FREE_EXPANSION,
    MAX_EXPANSION,
    MAX_ROWS,
    Cells,
    Extract,
    as_arrow,
    take,
    typed_as_text,
)
from fedanon.party.sources.mapping import Mapping, find_columns
from fedanon.party.sources.stream import expands

if TYPE_CHECKING:
    import pandas as pd


def read_parquet(path: Path, wanted: Sequence[str] | None, mapping: Mapping) -> Extract:
    """The wanted columns as text. The rows of a folder are numbered through its files, in order of name."""
    parts = _parts(path) if path.is_dir() else [path]
    if not parts:
        raise DataError(f"{path}: is a folder with no Parquet file. Name the table's own file.")
    chunks: dict[str, list[pa.Array]] = {}
    headings, size = None, 0
    for part in parts:
        try:
            metadata = pyarrow.parquet.read_metadata(part)
            schema = metadata.schema.to_arrow_schema()
            partition = {key: text for key, text in _partition(path, part).items() if key not in schema.names}
            if headings not in (None, [*schema.names, *partition]):
                raise DataError(f"{part}: has other columns than {parts[0].name}. Keep one table in the folder.")
            headings, size = [*schema.names, *partition], size + metadata.num_rows
            if size > MAX_ROWS:
                raise DataError(f"{path}: has over {MAX_ROWS:,} rows, the limit for a file. Read it from a database.")
            groups = map(metadata.row_group, range(metadata.num_row_groups))
            unpacked = max(sum(group.total_byte_size for group in groups), metadata.num_rows)
            if unpacked > max(FREE_EXPANSION, MAX_EXPANSION * part.stat().st_size):
                raise expands(str(part))
            places = find_columns(str(part), headings, wanted)
            for name in [name for name, at in places.items() if headings[at] in partition]:
                text = as_arrow([partition[headings[places.pop(name)]]]).dictionary_encode()
                chunks.setdefault(name, []).append(take(text, np.zeros(metadata.num_rows, np.int64)))
            flat = {name: headings[at] for name, at in places.items() if not pa.types.is_nested(schema.types[at])}
            for name in () if wanted is None else sorted(places.keys() - flat.keys()):
                raise DataError(f"{part}: column {quoted(name)} holds lists or records. Export one value a row.")
            own = list(dict.fromkeys(flat.values()))
            # As a dictionary, a long text that many rows repeat is held once.
            # In nanoseconds, Spark's 9999-12-31 would overflow to a day in 1816.
            options = {"read_dictionary": own, "coerce_int96_timestamp_unit": "us"}
            with pyarrow.parquet.ParquetFile(part, metadata=metadata, **options) as file:
                table = file.read(own)
            stored = {column.path: column for column in metadata.schema}
            for name, heading in flat.items():
                arrays = (_as_meant(one, stored[heading]) for one in table[heading].chunks)
                chunks.setdefault(name, []).extend(typed_as_text(one, mapping.decimal) for one in arrays)
        except (pa.ArrowException, OSError, KeyError, UnicodeError) as error:
            cause = excerpt(str(error), 200)
            advice = "Export it again" + ", or name the table's own file if this is no part of it" * (part != path)
            raise DataError(f"{part}: cannot be read as Parquet ({cause}). {advice}.") from None
    columns = {name: Cells.of(chunks.pop(name)) for name in list(chunks)}
    return Extract(str(path), headings or [], columns, size, np.arange(1, size + 1, dtype=np.int32))


def parquet_files(path: Path) -> list[Path]:
    """The files of a Parquet table, or none if it is anything else."""
    if not path.is_file():
        return _parts(path) if path.is_dir() else []
    with contextlib.suppress(OSError), path.open("rb") as file:
        return [path] * (file.read(5) == b"PAR1\x15")
    return []


def _as_meant(array: pa.Array, stored: pyarrow.parquet.ColumnSchema) -> pa.Array:
    """Two types that Arrow does not turn into the text that a database would give."""
    if stored.physical_type == "INT96":  # Spark stores these in UTC
        return array.cast(pa.timestamp("us", "UTC"))
    if stored.logical_type.type == "UUID":
        encoded = getattr(array, "storage", array).dictionary_encode()
        texts = as_arrow([str(uuid.UUID(bytes=one)) for one in encoded.dictionary.to_pylist()])
        return pa.DictionaryArray.from_arrays(encoded.indices, texts)
    return array


def _partition(folder: Path, part: Path) -> dict[str, str]:
    """The columns that Hive's layout keeps in the names of folders, as in year=2024/part-0.parquet."""
    pairs = (name.split("=", 1) for name in part.relative_to(folder).parts[:-1])
    return {unquote(key): "" if text == "__HIVE_DEFAULT_PARTITION__" else unquote(text) for key, text in pairs}


def _parts(folder: Path) -> list[Path]:
    """Every file counts, whatever its name, but for those that Spark and Hive hide.

    Not pyarrow.dataset: it skips a partition such as _year=2024, and takes zip=01234 for a number.
    """
    for log in ("_delta_log", ".hoodie", "_spark_metadata", "_temporary"):
        if (folder / log).exists():
            raise DataError(f"{folder}: has a {log}, so its files may hold deleted rows. Export it as plain Parquet.")
    parts = []
    for entry in sorted(folder.iterdir()):
        if entry.is_dir() and "=" in entry.name and not entry.name.startswith("."):
            parts += _parts(entry)
        elif entry.name.startswith((".", "_")) or entry.suffix.lower() in (".md", ".txt", ".crc"):
            continue
        elif not entry.is_dir():
            parts.append(entry)
        elif any(entry.iterdir()):
            raise DataError(
                f"{folder}: holds the folder {entry.name}, which is no partition such as year=2024 and may be another "
                "table. Name the table's own file or folder, and keep nothing else in it."
            )
    return parts


def write_frame(frame: "pd.DataFrame", path: Path) -> None:
    """The file is readable by its owner only. A named index, such as a patient's id, becomes a column."""
    if named := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(named)
    arrays = [_array(column) for _, column in frame.items()]
    table = pa.Table.from_arrays(arrays, [str(name) for name in frame.columns])
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        pyarrow.parquet.write_table(table, file)


def _array(column: "pd.Series[Any]") -> pa.Array:
    try:
        array = pa.array(column, from_pandas=True)
        if not (pa.types.is_nested(array.type) or isinstance(array.type, pa.BaseExtensionType)):
            return array
    except (pa.ArrowException, OverflowError, TypeError):
        pass  # a column may mix numbers and text, such as 87 and "> 89"
    return pa.array(column.astype(object).map(str).where(column.notna(), None), pa.string(), from_pandas=True)
