"""A site's list of persons who have withdrawn. Their rows are dropped before any value of theirs is encoded."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fedanon.core.errors import DataError, InputError
from fedanon.core.spec.text_file import read_text
from fedanon.party.sources.cells import Cells, Extract, as_arrow, as_numpy, matches
from fedanon.party.sources.mapping import Mapping
from fedanon.party.tables.persons import Ids, read_ids
from fedanon.party.tables.problems import Findings

MAX_LIST_BYTES = 64 * 2**20
_LINES_SHOWN = 5


@dataclass(frozen=True)
class Withdrawn:
    """The list as it is now. Messages give its lines and never its ids, since they reach the node's log."""

    path: str
    ids: Ids = field(repr=False)  # a row for each line that is not blank
    lines: NDArray[np.int64] = field(repr=False)  # by row, counted from 1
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
        is_listed = _among(held.texts, self.ids.cells.texts)[held.index]
        if person_id == heading or person_id not in found.columns:
            return is_listed
        # One person may have rows under several of the site's record numbers.
        persons = read_ids(found.columns[person_id], self.mapping)
        owner = persons.cells.index
        return is_listed | (np.isin(owner, owner[is_listed]) & ~persons.unusable[owner])

    def where(self, marked: NDArray[np.bool_]) -> str:
        """The file, and the first lines of the ids that are marked by text."""
        lines = self.lines[marked[self.ids.cells.index]].tolist()
        more = f" and {len(lines) - _LINES_SHOWN:,} more" * (len(lines) > _LINES_SHOWN)
        return f"{self.path} line{'s' * (len(lines) > 1)} {', '.join(map(str, lines[:_LINES_SHOWN]))}{more}"

    def _note_unknown(self, held: pa.Array, heading: str, findings: Findings) -> None:
        listed = self.ids.cells.texts
        is_unknown = ~_among(listed, held)
        if not is_unknown.any():
            return
        if (is_near := is_unknown & _has_one_of(listed, _bare(held))).any():
            findings.errors.append(
                f"{self.where(is_near)}: no {heading} is written so, but one differs only in leading zeros, spaces, "
                "punctuation or a further column. Give each id alone on its line, as the export has it."
            )
        else:
            findings.remarks.append(f"{self.where(is_unknown)}: no row has this {heading}, so none is dropped for it.")


def read_withdrawn(mapping: Mapping) -> Withdrawn | None:
    """None if the mapping names no list, or it is empty. One that cannot be read stops every release."""
    if mapping.withdrawn is None:
        return None
    try:
        text = read_text(Path(mapping.withdrawn), MAX_LIST_BYTES)
    except InputError as error:
        raise DataError(f"the list of withdrawn persons, {error}") from None
    # A spreadsheet ends each line with a separator if the sheet has an empty column.
    texts = pc.replace_substring_regex(as_arrow(text.split("\n")), r"[,;\s]+$", "")
    texts = pc.replace_substring_regex(pc.utf8_trim_whitespace(texts), '^"(.*)"$', r"\1")
    filled = np.flatnonzero(~matches(texts, ""))
    if not len(filled):
        return None
    cells = Cells.of([texts.dictionary_encode()]).at(filled)
    found = Withdrawn(mapping.withdrawn, read_ids(cells, mapping), filled + 1, mapping)
    if found.ids.unusable.any():
        raise DataError(
            f"{found.where(found.ids.unusable)}: is no usable id, so a person who has withdrawn may be read. "
            "Give each id as text that no spreadsheet has rounded."
        )
    return found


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
