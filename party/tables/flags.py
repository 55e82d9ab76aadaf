"""Whether a cell raises a flag: by its one code, or by any of several that the site's separator parts."""

import re

import numpy as np
from numpy.typing import NDArray

from fedanon.core.spec.column import Column, FlagSettings
from fedanon.core.spec.spelling import code_key, fold, text_key
from fedanon.party.sources.cells import MAX_CELL, Cells
from fedanon.party.sources.mapping import Mapping
from fedanon.party.tables.problems import Fault

SEVERAL = Fault(
    "may hold several codes, and read as one it would miss the flag",
    'Set code_separator = { COLUMN = ";" } or the like in the site\'s mapping, or "" if a cell is always one code.',
)
_WRAPPING = " \t\r\n'\"[]{}()"  # as databases and pandas write a list


class Flag:
    """Reads one flag. No cell bears on another."""

    def __init__(self, column: Column, mapping: Mapping) -> None:
        settings = column.settings
        assert isinstance(settings, FlagSettings)
        self._prefixes, self._whole = set(map(code_key, settings.starts_with)), set(map(text_key, settings.equals))
        # Looked up by length, so that a long list of prefixes does not make a match quicker than a miss.
        self._lengths = set(map(len, self._prefixes))
        self._own_codes = {text_key(code): value for code, value in mapping.codes_of(column.source).items()}
        self._absent = set(map(text_key, ["", *settings.missing, *mapping.missing]))
        self._separator = mapping.separator_in(column.source)

    def read(self, cells: Cells) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """By distinct text, whether it raises the flag, and whether that hangs on a separator that nobody named."""
        both = np.array([self._cell(text) for text in cells.texts.to_pylist()], np.bool_).reshape(-1, 2)
        return both[:, 0], both[:, 1]

    def _cell(self, text: str) -> tuple[bool, bool]:
        if self._separator:
            return self._any(text.split(self._separator)), False
        is_raised = self._raises(text)
        is_settled = self._separator == "" or text_key(text) in self._own_codes or text_key(text) in self._absent
        return is_raised, self._any(_possible_codes(text)) and not (is_raised or is_settled)

    def _any(self, codes: list[str]) -> bool:
        return sum(self._raises(code) | self._raises(code.strip(_WRAPPING)) for code in codes) > 0

    def _raises(self, text: str) -> bool:
        text = self._own_codes.get(text_key(text := text[:MAX_CELL]), text)
        key, code = text_key(text), code_key(text)
        starts = {code[:length] for length in self._lengths}
        return (key not in self._absent) & ((key in self._whole) | bool(self._prefixes & starts))


def _possible_codes(text: str) -> list[str]:
    """Spaces and slashes part only what looks like codes, since "no asthma" and "n/a" are one value each."""
    if re.fullmatch(r"[\w.]*|\d+,0+", fold(text)):
        return []
    pieces = re.split(r"[;|,\t\r\n]", text)
    words = [re.split(r"[\s/\\+&^~:#]+", piece.strip()) for piece in pieces]
    return pieces + [word for own in words if sum(bool(re.search(r"\d", one)) for one in own) > 1 for word in own]
