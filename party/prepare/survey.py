"""What the sources of a draft hold, column by column and under the names that they have in common."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from functools import cached_property
from itertools import combinations
from pathlib import Path

import numpy as np
import pyarrow as pa

from fedanon.core.errors import DataError
from fedanon.core.spec.limits import MAX_NAME
from fedanon.core.spec.model import UNPRINTABLE
from fedanon.core.spec.spelling import fold, heading_key, text_key
from fedanon.party.prepare.identifiers import id_like
from fedanon.party.sources.cells import MAX_CELL, Cells, Extract, as_arrow, as_numpy, matches, take
from fedanon.party.sources.extract import extract
from fedanon.party.sources.mapping import Mapping, resolve
from fedanon.party.tables import dates, numbers
from fedanon.party.tables.persons import Ids

MAX_SEEN = 50_000  # different texts of one column in one source
_NOTHING = {"na", "n/a", "#n/a", "nan", "null", "unk", "unknown", "missing", "-", ".", "\\n", "*"}


class Source:
    """One site's table, with all its columns."""

    def __init__(self, source: str | Path) -> None:
        self.address, self.mapping = resolve(source, None)
        self.found = found = extract(self.address, None, self.mapping).without_notes()
        if not found.size:
            raise DataError(f"{found.name}: has no rows to draft from. Give a source with some.")
        if self.mapping.header_row is None and _is_data(found):
            raise DataError(f"{found.name}: its first row looks like data. Add a row of headings, or set `header_row`.")
        common = {heading_key(heading): name for name, heading in self.mapping.columns.items()}
        # By the key of each column's name in a release: that name, and the site's heading.
        self.names: dict[str, str] = {}
        self.headings: dict[str, str] = {}
        for heading in found.columns:
            if len(heading) <= MAX_NAME and not UNPRINTABLE.search(heading) and not heading.startswith("Unnamed: "):
                name = common.get(heading_key(heading), heading)
                self.names.setdefault(heading_key(name), name)
                self.headings.setdefault(heading_key(name), heading)
        ids = id_like(found, self.mapping)
        self.ids: dict[str, Ids] = {key: ids[heading] for key, heading in self.headings.items() if heading in ids}

    def cells(self, key: str) -> Cells:
        """The column whose name has this key."""
        return self.found.columns[self.headings[key]]

    def values(self, key: str) -> Counter[str]:
        """The column's texts after the mapping's codes, each with its rows. Of very many, a spread and the extremes."""
        cells = self.cells(key)
        if len(cells.texts) > MAX_SEEN:
            cells = cells.respelled(dates.without_clock(cells.texts))
        counts = np.bincount(cells.index, self.found.counts, len(cells.texts))
        places = np.arange(0, len(counts), len(counts) // MAX_SEEN + 1)
        if len(plain := np.flatnonzero(matches(cells.texts, numbers.PLAIN) & (counts > 0))):
            sizes = as_numpy(take(cells.texts, plain).cast(pa.float64()), np.float64)
            places = np.union1d(places, plain[[sizes.argmin(), sizes.argmax()]])
        own = dict.fromkeys(self.mapping.missing, "") | self.mapping.codes_of(self.names[key])
        codes = {text_key(old): new for old, new in own.items()}
        seen: Counter[str] = Counter()
        for text, count in zip(take(cells.texts, places).to_pylist(), counts[places].tolist(), strict=True):
            text = text.strip()[:MAX_CELL]
            if count and (text := codes.get(text_key(text), text) if codes else text) not in ("", "?"):
                seen[text] += int(count)
        return seen


def _is_data(found: Extract) -> bool:
    """Whether the headings are somebody's row, which the draft would then quote. They recur in their own columns."""
    recurring = sum(cells.texts.index(as_arrow([name])[0]).as_py() >= 0 for name, cells in found.columns.items())
    return found.numbers is not None and len(found.columns) > 1 and 4 * recurring >= len(found.columns)


@dataclass
class Seen:
    """One column over all the sources that have it."""

    name: str
    is_id_like: bool
    everywhere: bool
    markers: list[str] = field(repr=False)  # usual words for no value
    by_source: list[tuple[Mapping, Counter[str]]] = field(repr=False)  # the other texts, each with its rows

    @cached_property
    def values(self) -> Counter[str]:
        """Each text's rows, over all the sources."""
        return sum((values for _, values in self.by_source), Counter())

    @cached_property
    def numbers(self) -> list[tuple[str, Decimal]]:
        """The texts that spell a number, each as its own source means it."""
        found = []
        for mapping, values in self.by_source:
            read = {text: options for text in values if (options := numbers.readings(text))}
            mark = mapping.decimal or ("," if any("." not in options for options in read.values()) else ".")
            found += [(text, options.get(mark, next(iter(options.values())))) for text, options in read.items()]
        return found

    @cached_property
    def days(self) -> list[tuple[str, date]]:
        """The texts that spell a date, each with every day on which it may begin."""
        return [
            (text, day)
            for mapping, values in self.by_source
            for text, days in zip(values, days_of(as_arrow(list(values)), mapping), strict=True)
            for day in days
        ]

    @property
    def is_coded_apart(self) -> bool:
        """Whether two sources have no value in common, as when one has codes and the other their labels."""
        spellings = [set(map(text_key, values)) for _, values in self.by_source if values]
        return any(one.isdisjoint(other) for one, other in combinations(spellings, 2))

    def share(self, texts: set[str]) -> float:
        """Of the rows that have a value, those that have one of these."""
        return sum(self.values[text] for text in texts) / self.values.total()


def days_of(texts: pa.Array, mapping: Mapping) -> list[list[date]]:
    """For each text, the days on which it may begin."""
    days, today = dates.without_clock(texts).to_pylist(), date.today()
    read = {day: [span[0] for span in dates.readings(day, mapping.date_format, today).values()] for day in set(days)}
    return [read[day] for day in days]


def survey(sources: list[Source]) -> list[Seen]:
    """Every column of any source, in the order in which they are first met."""
    columns = []
    for key in dict.fromkeys(key for source in sources for key in source.names):
        holders = [source for source in sources if key in source.names]
        by_source = [(source.mapping, source.values(key)) for source in holders]
        markers = sorted({text for _, values in by_source for text in values if fold(text) in _NOTHING})
        for _, values in by_source:
            for marker in markers:
                del values[marker]
        is_id_like = any(key in source.ids for source in holders)
        columns.append(Seen(holders[0].names[key], is_id_like, len(holders) == len(sources), markers, by_source))
    return columns
