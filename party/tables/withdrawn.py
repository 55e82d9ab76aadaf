"""A site's list of persons who have withdrawn. Their rows are dropped before any value of theirs is encoded."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fedanon.core.errors import DataError, InputError
from fedanon.core.spec.text_file import read_text
from fedanon.party.sources.cells import Cells, Extract, as_arrow, as_numpy, matches, take
from fedanon.party.sources.mapping import Mapping
from fedanon.party.tables.persons import Ids, read_ids
from fedanon.party.tables.problems import Findings

MAX_LIST_BYTES = 64 * 2**20
_LINES_SHOWN = 5
_UNTIL = "until the officer takes their withdrawal back, in the console or with `fedanon ledger DIR --reinstate`."


@dataclass(frozen=True)
class Withdrawn:
    """The list as it is now. Messages give its lines and never its ids, since they reach the node's log."""

    path: str
    ids: Ids = field(repr=False)  # a row for each line that is not blank, and for each id that the list has lost
    lines: NDArray[np.int64] = field(repr=False)  # by row, counted from 1. It is 0 for a lost id
    mapping: Mapping = field(repr=False)

    @property
    def persons(self) -> int:
        """How many different ids it has."""
        return len(self.ids.cells.texts)

    def names_the_id(self, name: str | None) -> bool:
        """Whether the list's ids are those of the column that a release calls `name`."""
        return name is not None and self.mapping.withdrawn_by in (None, self.mapping.heading(name))

    def rows_in(self, found: Extract, person_id: str | None, findings: Findings) -> NDArray[np.bool_]:
        """By row, whether it is a listed person's. `person_id` is the site's heading for the release's id."""
        heading = self.mapping.withdrawn_by or person_id
        if heading is None:
            raise DataError(
                f"{self.path}: this release has no [person], so nothing says which column these ids are in. "
                "Name that column with `withdrawn_by` in the site's mapping."
            )
        if heading not in found.columns:
            return np.zeros(found.size, np.bool_)  # which is already an error
        held = read_ids(found.columns[heading], self.mapping).cells
        self._note_unknown(held.texts, heading, findings)
        if lost := np.count_nonzero(self.lines == 0):
            findings.remarks.append(
                f"{self.path}: has lost {lost:,} of its ids. Those persons stay withdrawn, {_UNTIL}"
            )
        is_listed = _among(held.texts, self.ids.cells.texts)[held.index]
        if person_id == heading or person_id not in found.columns:
            return is_listed
        # One person may have rows under several of the site's record numbers.
        persons = read_ids(found.columns[person_id], self.mapping)
        owner = persons.cells.index
        return is_listed | (np.isin(owner, owner[is_listed]) & ~persons.unusable[owner])

    def where(self, marked: NDArray[np.bool_]) -> str:
        """The file, and the first lines of the ids that are marked by text."""
        if not (lines := self.lines[marked[self.ids.cells.index] & (self.lines > 0)].tolist()):
            return f"{self.path}, in an id that it once had"
        more = f" and {len(lines) - _LINES_SHOWN:,} more" * (len(lines) > _LINES_SHOWN)
        return f"{self.path} line{'s' * (len(lines) > 1)} {', '.join(map(str, lines[:_LINES_SHOWN]))}{more}"

    def _note_unknown(self, held: pa.Array, heading: str, findings: Findings) -> None:
        listed = self.ids.cells.texts
        is_unknown = ~_among(listed, held)
        if not is_unknown.any():
            return
        still_read = take(held, np.flatnonzero(~_among(held, listed)))
        if (is_near := is_unknown & _has_one_of(listed, _bare(still_read))).any():
            findings.errors.append(
                f"{self.where(is_near)}: no {heading} is written so, but one differs only in leading zeros, spaces, "
                "punctuation or a further column. Give each id alone on its line, as the export has it."
            )
        elif is_unknown[self.ids.cells.index[self.lines > 0]].any():
            findings.remarks.append(f"{self.where(is_unknown)}: no row has this {heading}, so none is dropped for it.")


def read_withdrawn(mapping: Mapping) -> Withdrawn | None:
    """None if nobody has withdrawn. A list that cannot be read stops every release.

    At a node, whoever was on the list stays withdrawn, since an export that fails often leaves an empty file.
    """
    path, heading = mapping.withdrawn or "the list of withdrawn persons", mapping.withdrawn_by or ""
    texts = _lines(Path(mapping.withdrawn)) if mapping.withdrawn else as_arrow([])
    filled = np.flatnonzero(~matches(texts, ""))
    found = Withdrawn(path, _ids(take(texts, filled), mapping), filled + 1, mapping)
    if found.ids.unusable.any():
        raise DataError(
            f"{found.where(found.ids.unusable)}: is no usable id, so a person who has withdrawn may be read. "
            "Give each id as text that no spreadsheet has rounded."
        )
    lost = mapping.remember(found.ids.cells.texts.to_pylist(), heading) if mapping.remember else {}
    if others := sorted(set(lost.values()) - {"", heading}):
        raise DataError(
            f"{path}: has lost ids that were in the column {others[0]}. Name it again with `withdrawn_by` in the "
            f"site's mapping. Those persons stay withdrawn, {_UNTIL}"
        )
    if lost:
        everyone = pa.concat_arrays([take(texts, filled), as_arrow(list(lost))])
        found = Withdrawn(path, _ids(everyone, mapping), np.pad(found.lines, (0, len(lost))), mapping)
    return found if found.persons else None


def _lines(path: Path) -> pa.Array:
    try:
        text = read_text(path, MAX_LIST_BYTES)
    except InputError as error:
        raise DataError(f"the list of withdrawn persons, {error}") from None
    # A spreadsheet ends each line with a separator if the sheet has an empty column.
    texts = pc.replace_substring_regex(as_arrow(text.split("\n")), r"[,;\s]+$", "")
    return pc.replace_substring_regex(pc.utf8_trim_whitespace(texts), '^"(.*)"$', r"\1")


def _ids(texts: pa.Array, mapping: Mapping) -> Ids:
    return read_ids(Cells.of([texts.dictionary_encode()]), mapping)


def _among(texts: pa.Array, others: pa.Array) -> NDArray[np.bool_]:
    return as_numpy(pc.is_in(texts, others), np.bool_)


def _has_one_of(lines: pa.Array, bare_ids: pa.Array) -> NDArray[np.bool_]:
    """By line, whether the whole of it, one of its columns or one of its words is among the ids."""
    found = _among(_bare(lines), bare_ids).copy()
    for separator in (r"[,;|\t]", r"[,;|:\s]"):
        pieces = pc.split_pattern_regex(lines, separator)
        bare = _bare(pc.list_flatten(pieces))
        is_id = _among(bare, bare_ids) & ~matches(bare, "")
        found[as_numpy(pc.list_parent_indices(pieces), np.int64)[is_id]] = True
    return found


def _bare(ids: pa.Array) -> pa.Array:
    """Without what a spreadsheet or a typist adds or loses."""
    return pc.utf8_ltrim(pc.replace_substring_regex(ids, r"[^\pL\pN]", ""), "0")
