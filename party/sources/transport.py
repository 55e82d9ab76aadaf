"""What ReadStat overlooks in a SAS transport file: that it may hold several tables, and its missing codes.

The file is a run of 80-byte records, as SAS's technical paper TS-140 lays out. ReadStat takes all that follows the
first table's header for its rows, also the next table.
"""

import io
import mmap
import re
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from fedanon.core.errors import DataError

_RECORD = 80
_LIBRARY = 3 * _RECORD  # the header before the first table
_HEADER = re.compile(rb"HEADER RECORD\*{7}(LIB|MEMB|OBS)[A-Z8 ]{4,5}HEADER RECORD!{7}")


class Member:
    """One table of the file: the one that is `named`, or the only one."""

    def __init__(self, path: Path, named: str | None) -> None:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            starts = [found.start() for found in _headers(data) if found[1] != b"OBS"]
            spans = [span for span in pairwise([*starts, len(data)]) if data[span[0] + 20 : span[0] + 24] == b"MEMB"]
            names = [_name(data[start : start + 3 * _RECORD]) for start, _ in spans]
            chosen = [span for span, name in zip(spans, names, strict=True) if (named or name).upper() == name.upper()]
            if not spans or len(data) % _RECORD:
                raise DataError(f"{path}: this SAS transport file is damaged or cut short. Export it again.")
            if len(chosen) != 1:
                raise DataError(
                    f"{path}: holds the table{'s' * (len(names) > 1)} {', '.join(names)}. "
                    "Add #NAME to the file's name, or set `table` in the site's mapping."
                )
            self._data = data[:_LIBRARY] + data[slice(*chosen[0])]

    def file(self) -> io.BytesIO:
        """A transport file of this table alone."""
        return io.BytesIO(self._data)

    def with_missing_codes(self, values: list[Any], heading: str, widths: dict[str, int]) -> list[Any]:
        """A numeric column's values, with "A" for a missing one that is .A, and so on. `widths` is of all columns."""
        start = next(found.start() for found in _headers(self._data) if found[1] == b"OBS") + _RECORD
        start += sum(list(widths.values())[: list(widths).index(heading)])
        firsts = np.frombuffer(self._data, "S1")[start :: sum(widths.values())][: len(values)]
        is_code = np.isnan(np.array(values, np.float64)) & (firsts != b".")
        return list(np.where(is_code, np.char.decode(firsts, "latin-1").astype(object), np.array(values, object)))


def _headers(data: bytes | mmap.mmap) -> list[re.Match[bytes]]:
    return [found for found in _HEADER.finditer(data) if found.start() % _RECORD == 0]


def _name(header: bytes) -> str:
    """From a table's first three records. Version 8 has room for 32 characters, and version 5 for 8."""
    return header[2 * _RECORD + 8 :][: 32 if b"MEMBV8" in header else 8].decode("latin-1").strip()
