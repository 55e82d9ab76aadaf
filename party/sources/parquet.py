"""A Parquet file, or the folder of them that Spark writes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from fedanon.core.errors import DataError
from fedanon.core.spec.model import quoted
from fedanon.core.text import excerpt
from fedanon.party.sources.cells import FREE_EXPANSION, MAX_EXPANSION, MAX_ROWS, Cells, Extract, typed_as_text
from fedanon.party.sources.headings import find_columns
from fedanon.party.sources.mapping import Mapping
from fedanon.party.sources.stream import expands


def read_parquet(path: Path, wanted: Sequence[str] | None, mapping: Mapping) -> Extract:
    """The wanted columns as text. The rows of a folder are numbered through its files, in order of name."""
    parts = _parts(path) if path.is_dir() else [path]
    chunks: dict[str, list[pa.Array]] = {}
    headings, size = None, 0
    for part in parts:
        try:
            metadata = pyarrow.parquet.read_metadata(part)
            schema = metadata.schema.to_arrow_schema()
            if headings not in (None, schema.names):
                raise DataError(f"{part}: has other columns than {parts[0].name}. Keep one table in the folder.")
            headings, size = schema.names, size + metadata.num_rows
            if size > MAX_ROWS:
                raise DataError(f"{path}: has over {MAX_ROWS:,} rows, the limit for a file. Read it from a database.")
            groups = map(metadata.row_group, range(metadata.num_row_groups))
            unpacked = max(sum(group.total_byte_size for group in groups), metadata.num_rows)
            if unpacked > max(FREE_EXPANSION, MAX_EXPANSION * part.stat().st_size):
                raise expands(str(part))
            places = find_columns(str(part), headings, wanted)
            flat = {name: headings[at] for name, at in places.items() if not pa.types.is_nested(schema.types[at])}
            for name in () if wanted is None else sorted(places.keys() - flat.keys()):
                raise DataError(f"{part}: column {quoted(name)} holds lists or records. Export one value a row.")
            own = list(dict.fromkeys(flat.values()))
            # As a dictionary, a long text that many rows repeat is held once.
            with pyarrow.parquet.ParquetFile(part, metadata=metadata, read_dictionary=own) as file:
                table = file.read(own)
            for name, heading in flat.items():
                chunks.setdefault(name, []).extend(typed_as_text(one, mapping.decimal) for one in table[heading].chunks)
        except (pa.ArrowException, OSError, KeyError, UnicodeError) as error:
            cause = excerpt(str(error), 200)
            raise DataError(f"{part}: cannot be read as Parquet ({cause}). Export it again.") from None
    columns = {name: Cells.of(chunks.pop(name)) for name in list(chunks)}
    return Extract(str(path), headings or [], columns, size, np.arange(1, size + 1, dtype=np.int32))


def _parts(folder: Path) -> list[Path]:
    if not (parts := sorted(part for part in folder.glob("*.parquet") if not part.name.startswith((".", "_")))):
        raise DataError(f"{folder}: is a folder with no Parquet file directly in it. Name the table's own file.")
    if any(part.is_dir() for part in parts):
        raise DataError(f"{folder}: holds several Parquet folders. Name the table's own.")
    return parts
