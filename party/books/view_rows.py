"""The rows from which a site makes one view, in the form in which its ledger stores them."""

import io
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fedanon.party.tables.table import Table

CLASSES = "classes"
_CODES = "codes of "


@dataclass(frozen=True)
class ViewRows:
    """Patient data. Every array is by row of the table, and no id is among them.

    With linking, the persons outside the cohort come last. Their count is 0, and their values and classes mean nothing.
    """

    release: str  # its digest, in hexadecimal
    table: Table = field(repr=False)
    persons: NDArray[np.bytes_] = field(repr=False)  # the ids' fingerprints, or empty without [person]
    numbering: str = field(default="", repr=False)  # where the ids start counting, if they look like a counter
    # Once the tree has grown: the place among the classes, from 0, of the class that the row's values lead to.
    # A linked person may be published with another site's row, and so in another class. The site is never told.
    classes: NDArray[np.int64] | None = field(default=None, repr=False)
    id_column: str = ""  # the release's name for the ids, with [person]

    def packed(self) -> dict[str, bytes]:
        """Each array by name, but for the classes, which are stored when they are known."""
        arrays: dict[str, NDArray[Any]] = {_CODES + name: codes for name, codes in self.table.codes.items()}
        arrays |= {"counts": self.table.counts, "persons": self.persons, "numbering": np.array(self.numbering)}
        arrays |= {"release": np.array(self.release), "id column": np.array(self.id_column)}
        if self.table.marks is not None:
            arrays["marks"] = self.table.marks
        return {name: pack(array) for name, array in arrays.items()}

    @classmethod
    def unpacked(cls, stored: Mapping[str, bytes]) -> Self:
        arrays = {name: unpack(data) for name, data in stored.items()}
        codes = {name.removeprefix(_CODES): arrays[name].astype(np.int32) for name in arrays if name.startswith(_CODES)}
        classes = arrays[CLASSES].astype(np.int64) if CLASSES in arrays else None
        table = Table(codes, arrays["counts"].astype(np.int64), marks=arrays.get("marks"))
        id_column = str(arrays.get("id column", ""))
        return cls(str(arrays["release"]), table, arrays["persons"], str(arrays["numbering"]), classes, id_column)


def unpack(data: bytes) -> NDArray[Any]:
    """The array that `pack` wrote."""
    return np.asarray(np.load(io.BytesIO(data), allow_pickle=False))


def pack(array: NDArray[Any]) -> bytes:
    """In NumPy's file format. Codes and counts are never negative, and take the narrowest type that holds them."""
    if array.dtype.kind == "i":
        array = array.astype(np.min_scalar_type(int(array.max(initial=0))))
    np.save(file := io.BytesIO(), array, allow_pickle=False)
    return file.getvalue()
