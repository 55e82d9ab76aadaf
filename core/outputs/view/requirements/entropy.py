"""Entropy ℓ-diversity: the entropy of the known values is at least log ℓ, or m log(m/ℓ) ≥ Σ c log c."""

import math
from fractions import Fraction
from functools import cache

import numpy as np

from fedanon.core.arrays import Ints, Mask
from fedanon.core.outputs.view.requirements.base import Counts, Requirement, slices
from fedanon.core.outputs.view.requirements.relative import WIDEST
from fedanon.core.outputs.view.requirements.share import frequency
from fedanon.crypto.arithmetic import Table, look_up, to_bits, to_sums
from fedanon.crypto.circuits import all_of, non_negative
from fedanon.crypto.engine import Engine, together
from fedanon.crypto.logarithm import COARSE, DIGITS, FINE, log, log_bound, logs
from fedanon.crypto.shares import Bits, Sums

# The largest group whose logarithms are all in the tables. Their rounding keeps ties, and moves the entropy by under
# 10⁻¹⁰. A larger group passes by a lower bound on its entropy, or if no value has over 1/ℓ of it.
TABLED = 2**DIGITS - 1


class Entropy(Requirement):
    """Takes logarithms from tables for a group of up to `TABLED` persons, and bounds them for a larger one."""

    is_diversity, pools_each, hands = True, 4, 8

    def __init__(self, l: Fraction) -> None:
        promise = f"the values are at least as varied, by entropy, as {float(l):.8g} equally common ones"
        super().__init__(f"entropy l = {float(l):.8g}", promise)
        self._l, self._log = l, log(l.numerator) - log(l.denominator)
        self._even = frequency(l)
        # Pooling can only lower the entropy.
        self.pooled = l

    def reach(self, bound: int, overall: Ints | None) -> int:
        return self._even.reach(bound, overall)

    async def holds(self, engine: Engine, counts: Counts[Sums]) -> Bits:
        most = np.full(counts.codes.shape, counts.bound) if counts.most is None else counts.most
        sizes = np.minimum(most.sum(axis=0), counts.bound)
        tabled = self._tabled(engine, counts.values, most, sizes)
        if not len(large := np.flatnonzero(sizes > TABLED)):
            return await tabled
        rest = Counts(counts.values[..., large], counts.bound, counts.codes[:, large], None)
        passed, fits, bounded, even = await together(
            tabled,
            non_negative(engine, -rest.values.sum() + TABLED, counts.bound),
            self._bounded(engine, rest),
            self._even.holds(engine, rest),
        )
        ways = Bits.stack([await engine.both(passed.take(large), fits), bounded, even])
        lanes = np.arange(len(sizes))
        lanes[large] = len(sizes) + np.arange(len(large))
        return Bits.chain([passed, ~await all_of(engine, ~ways)]).take(lanes)

    async def _tabled(self, engine: Engine, values: Sums, most: Ints, sizes: Ints) -> Bits:
        known = values.sum()[None]
        whole, parts = await together(_terms(engine, known, sizes[None], self._log), _terms(engine, values, most, None))
        return await non_negative(engine, whole - parts, TABLED * (DIGITS + 10) << FINE)

    async def _bounded(self, engine: Engine, counts: Counts[Sums]) -> Bits:
        rows, shape = Sums.join([counts.values.sum()[None], counts.values]), counts.values.shape[1:]
        rows, cells = rows.map(lambda share: share.reshape(len(share), -1)), math.prod(shape)
        slack = engine.zeros((cells,), np.uint64)
        for part in slices(len(rows), 4 * cells):
            is_part = np.repeat(np.arange(len(rows))[part] > 0, cells)
            bits = await to_bits(engine, rows[part].map(np.ravel), counts.bound.bit_length())
            wide, logged = await together(to_sums(engine, bits), log_bound(engine, bits, engine.public(is_part)))
            # Six units cover the rounding of the three logarithms.
            terms = await engine.multiply(wide, logged - np.where(is_part, 0, (self._log >> FINE - COARSE) + 6))
            slack += (terms * np.where(is_part, -1, 1)).map(lambda share: share.reshape(-1, cells)).sum()
        return await non_negative(engine, (slack - 1).map(lambda share: share.reshape(shape)), WIDEST)

    def shown(self, counts: Counts[Ints]) -> Mask:
        shares = counts.values / counts.values.sum(axis=0)
        entropy = -(shares * np.log(np.where(shares > 0, shares, 1))).sum(axis=0)
        diverse: Mask = entropy >= math.log(self._l) - 2e-10
        return diverse


@cache
def _table(bits: int, less: int | None) -> Table:
    """n log n; or n (log n − less), with −1 for an empty group."""
    terms = np.arange(2**bits) * (logs(2**bits) - (less or 0))
    terms[0] = 0 if less is None else -1
    return Table(terms)


async def _terms(engine: Engine, values: Sums, most: Ints, less: int | None) -> Sums:
    """The sum over slots of their entries, each from the smallest table that its public bound allows."""
    widths = 3 + np.searchsorted(2 ** np.arange(3, DIGITS), most, "right")
    if less is None:
        widths[most < 2] = 0  # 0 log 0 = 1 log 1 = 0
    total = engine.zeros(values.shape[1:], np.uint64)
    for part in slices(len(values), total.size):
        used = {bits: np.nonzero(widths[part] == bits) for bits in np.unique(widths[part]).tolist() if bits}
        asked = (look_up(engine, _table(bits, less), values[part][at[0], :, at[1]]) for bits, at in used.items())
        terms = engine.zeros(values[part].shape, np.uint64)
        for (slot, lane), found in zip(used.values(), await together(*asked), strict=True):
            terms[slot, :, lane] = found
        total += terms.sum()
    return total
