"""What every source returns: for each column its distinct texts, and which of them each row holds.

pyarrow imports pandas whenever it converts a Python or numpy object, so arrays cross over as buffers here.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fedanon.core.spec.spelling import text_key
from fedanon.party.sources.ranking import ranked

MAX_ROWS = 100_000_000  # of a file; a database groups its rows first
MAX_CELL = 1000  # characters, in a column that is read
MAX_LINE = 2**20  # bytes
MAX_FILE_COLUMNS = 16_384
MAX_EXPANSION = 250  # of an archive, once it has given FREE_EXPANSION bytes
FREE_EXPANSION = 2**25
MANY_TEXTS = 2**18  # from here on, a table that hashes them no longer fits the processor's cache
TEXT = pa.dictionary(pa.int32(), pa.string())


def as_numpy(array: pa.Array, dtype: type[np.generic]) -> NDArray[Any]:
    """For an array without nulls."""
    if not len(array):
        return np.zeros(0, dtype)
    if dtype is np.bool_:
        return as_numpy(array.cast(pa.uint8()), np.uint8).view(np.bool_)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * np.dtype(dtype).itemsize)


def as_arrow(texts: Sequence[str]) -> pa.Array:
    """The texts as an Arrow array of strings."""
    encoded = [text.encode(errors="replace") for text in texts]
    ends = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.Array.from_buffers(pa.string(), len(texts), [None, pa.py_buffer(ends), pa.py_buffer(b"".join(encoded))])


def take(array: pa.Array, places: NDArray[Any]) -> pa.Array:
    """The entries of `array` at the integer positions `places`."""
    buffer = pa.py_buffer(np.ascontiguousarray(places, np.int64))
    return array.take(pa.Array.from_buffers(pa.int64(), len(places), [None, buffer]))


def matches(texts: pa.Array, pattern: str) -> NDArray[np.bool_]:
    """For each text, whether the whole of it matches an RE2 pattern."""
    return as_numpy(pc.match_substring_regex(texts, f"^(?:{pattern})$"), np.bool_)


@dataclass(frozen=True)
class Cells:
    """One column. Row i holds `texts[index[i]]`, and an empty cell is the empty text."""

    texts: pa.Array = field(repr=False)
    index: NDArray[np.int32] = field(repr=False)
    stored: dict[str, str] = field(default_factory=dict, repr=False)  # for a text that is a value label, its code

    @classmethod
    def of(cls, chunks: Iterable[pa.Array]) -> "Cells":
        """From dictionary arrays of text, without nulls."""
        filled = [chunk for chunk in chunks if len(chunk)]
        if not filled:
            return cls(as_arrow([]), np.zeros(0, np.int32))
        texts = pa.chunked_array([chunk.dictionary for chunk in filled])
        is_like_ids = len(texts) > max(MANY_TEXTS, sum(map(len, filled)) // 2)
        if is_like_ids and (found := ranked(texts)):
            starts = np.cumsum([0, *map(len, texts.chunks)])
            index = [found.ranks[at:][as_numpy(one.indices, np.int32)] for at, one in zip(starts, filled, strict=False)]
            return cls(found.distinct, np.concatenate(index))
        unified = pa.chunked_array(filled, TEXT).unify_dictionaries().chunks
        return cls(unified[0].dictionary, np.concatenate([as_numpy(chunk.indices, np.int32) for chunk in unified]))

    def respelled(self, texts: pa.Array) -> "Cells":
        """The same rows with a new text for each old one. Texts that became equal are merged."""
        merged = texts.dictionary_encode()
        return Cells(merged.dictionary, as_numpy(merged.indices, np.int32)[self.index], self.stored)

    def recoded(self, codes: dict[str, str]) -> "Cells":
        """With the release's value in place of each of a site's own codes."""
        if not (values := {text_key(code): value for code, value in codes.items()}):
            return self
        return self.respelled(as_arrow([values.get(text_key(text), text) for text in self.texts.to_pylist()]))

    def in_order(self, texts: pa.Array) -> "Cells":
        """Like `respelled`, with the texts in the order of their bytes, and none taken for a value label."""
        if as_numpy(pc.less(texts[:-1], texts[1:]), np.bool_).all():
            return Cells(texts, self.index)
        if found := ranked(pa.chunked_array([texts])):
            return Cells(found.distinct, found.ranks[self.index])
        merged = self if texts.equals(self.texts) else self.respelled(texts)
        order = as_numpy(pc.sort_indices(merged.texts), np.uint64).astype(np.intp)
        ranks = np.empty(len(order), np.int32)
        ranks[order] = np.arange(len(order))
        return Cells(take(merged.texts, order), ranks[merged.index])

    def at(self, rows: NDArray[np.intp]) -> "Cells":
        """Some of the rows, with only the texts that they hold."""
        index, held = self.index[rows], np.zeros(len(self.texts), np.bool_)
        held[index] = True
        if held.all():
            return Cells(self.texts, index, self.stored)
        texts = take(self.texts, np.flatnonzero(held))
        return Cells(texts, (np.cumsum(held, dtype=np.int32) - 1)[index], self.stored)

    def unlabelled(self) -> "Cells":
        """The same rows, with its code in place of each value label."""
        if not self.stored:
            return self
        codes = self.respelled(as_arrow([self.stored.get(text, text) for text in self.texts.to_pylist()]))
        return Cells(codes.texts, codes.index)


def typed_as_text(array: pa.Array, decimal: str | None) -> pa.Array:
    """A typed column as a dictionary array of the texts that an export from this site would hold."""
    if pa.types.is_dictionary(array.type):
        array = array.cast(TEXT) if array.type.value_type == pa.string() else array.dictionary_decode()
    if pa.types.is_null(array.type):
        array = array.cast(pa.string())
    encoded = array if pa.types.is_dictionary(array.type) else array.dictionary_encode()
    kind, texts = encoded.dictionary.type, encoded.dictionary.cast(pa.string()).fill_null("")
    if pa.types.is_floating(kind):
        # Arrow writes a long whole number with an exponent, which would spoil an id or a code.
        values = encoded.dictionary.cast(pa.float64())
        whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**53))
        texts = pc.if_else(whole, pc.if_else(whole, values, 0.0).cast(pa.int64()).cast(pa.string()), texts)
        texts = pc.if_else(pc.is_nan(values), "", texts)
        if kind == pa.float32():
            texts = _marked_as_rounded(texts, values)
    if decimal == "," and (pa.types.is_floating(kind) or pa.types.is_decimal(kind)):
        texts = pc.replace_substring(texts, ".", ",")
    indices = encoded.indices.cast(pa.int32())
    if indices.null_count:
        indices, texts = indices.fill_null(len(texts)), pa.concat_arrays([texts, as_arrow([""])])
    merged = texts.dictionary_encode()
    return pa.DictionaryArray.from_arrays(merged.indices.take(indices), merged.dictionary)


def _marked_as_rounded(texts: pa.Array, values: pa.Array) -> pa.Array:
    """A float32 has lost the last digits of a long id. With an exponent it is the same number, and no usable id."""
    is_long = pc.and_(pc.greater_equal(pc.abs(values), 2.0**24), pc.less(pc.abs(values), 2.0**53)).fill_null(False)
    marked = [f"{Decimal(value):e}" for value in values.filter(is_long).to_pylist()]
    return pc.replace_with_mask(texts, is_long, as_arrow(marked))


@dataclass(frozen=True)
class Extract:
    """The wanted columns of a source, by the names that were asked for. A column that it lacks is left out."""

    name: str  # of the source, for messages
    headings: list[str] = field(repr=False)
    columns: dict[str, Cells] = field(repr=False)
    size: int = field(repr=False)
    # From a file: each row's number, as a spreadsheet shows it. From a database: how many rows each one stands for.
    numbers: NDArray[np.int32] | None = field(default=None, repr=False)
    counts: NDArray[np.int64] | None = field(default=None, repr=False)
    point: bool | None = True  # whether 1.234 is a little over one, unless its column says. None: if 1234 is outside
    mixed: bool = False  # one column can hold both numbers and text
    notices: tuple[str, ...] = field(default=(), repr=False)
    total: int | None = field(default=None, repr=False)  # rows before a database kept one per person
    # The row where totals or notes seem to begin at the end of a file, and why they could not be read as rows.
    notes: int | None = field(default=None, repr=False)
    notes_fault: str | None = field(default=None, repr=False)
    # What could not be read, or only wrongly. It stops a view and `check`, and is a notice in a private run.
    unread: tuple[str, ...] = field(default=(), repr=False)
    # For the filter alone: its columns with the codes that the file declares missing, which `columns` has blank.
    unblanked: dict[str, Cells] = field(default_factory=dict, repr=False)

    def rows(self, marked: NDArray[np.bool_] | None = None) -> int:
        """How many of the source's rows the extract, or the marked part of it, stands for."""
        counts = np.broadcast_to(np.int64(1), self.size) if self.counts is None else self.counts
        return int(counts.sum(where=True if marked is None else marked))

    def without_notes(self) -> "Extract":
        """Only the rows above the totals or notes at the end of a file."""
        if self.notes is None or self.numbers is None:
            return self
        return self.at(np.flatnonzero(self.numbers < self.notes))

    def at(self, rows: NDArray[np.intp]) -> "Extract":
        """Only the rows at these positions, counted from 0."""
        columns = {name: cells.at(rows) for name, cells in self.columns.items()}
        coded = {name: cells.at(rows) for name, cells in self.unblanked.items()}
        numbers = None if self.numbers is None else self.numbers[rows]
        counts = None if self.counts is None else self.counts[rows]
        return replace(self, columns=columns, size=len(rows), numbers=numbers, counts=counts, unblanked=coded)
