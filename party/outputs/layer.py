"""Which of a large site's persons go into its own layer. The choice never leaves the site."""

from fractions import Fraction

import numpy as np

from fedanon.core.arrays import Ints
from fedanon.core.outputs.view.state.classes import MARK
from fedanon.crypto.permutation import random_permutation
from fedanon.crypto.prg import Prg
from fedanon.party.tables.table import Table

# A site is large if it holds more than this share of the root. Below that, two layers lose more detail than one.
LARGE = Fraction(7, 10)
# For each person of the other sites, it keeps back so many of its own. So the shared layer's size does not give
# theirs, and no class there is known to be without the large site's persons.
FEWEST_KEPT, MOST_KEPT = Fraction(1, 5), Fraction(2, 5)


def kept_back(counts: Ints, persons: int, key: bytes) -> Ints:
    """By row, how many of its persons stay in the shared layer. `persons` is the root's size.

    The same key gives the same choice, as it must: a retry with another would open a second, crossing tree.
    """
    own = int(counts.sum())
    if own <= LARGE * persons:
        return counts
    stream = Prg(key)
    share = FEWEST_KEPT + (MOST_KEPT - FEWEST_KEPT) * Fraction(int.from_bytes(stream.read(8)), 2**64)
    chosen = random_permutation(stream, own)[: round(share * (persons - own))]
    return np.bincount(np.searchsorted(np.cumsum(counts), chosen, "right"), minlength=len(counts))


def with_marks(table: Table, kept: Ints) -> tuple[Table, Ints]:
    """The table with a code under `MARK`, and the rows that were divided.

    A row that stands for persons of both layers keeps the marked ones. The others get a new row at the end.
    """
    is_marked = kept < table.counts
    divided = np.flatnonzero(is_marked & (kept > 0))
    origin = np.concatenate([np.arange(len(table)), divided])
    codes = {name: column[origin] if len(divided) else column for name, column in table.codes.items()}
    codes[MARK] = np.pad(is_marked, (0, len(divided))).astype(np.int32)
    counts = np.concatenate([np.where(is_marked, table.counts - kept, kept), kept[divided]])
    return Table(codes, counts), divided
