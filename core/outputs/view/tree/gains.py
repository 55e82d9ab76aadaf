"""What each cut is worth, as a public table over the one secret that it depends on: how many answer yes.

The gain is the mean drop in the label's width, divided by (p(1 − p))^⅜, where p answer yes. That is close to the
square root of the split's entropy, which is what a cut spends of a class. A cut whose sides have room for one
class fewer than the whole is worth less. Only +, −, ×, ÷ and √ are used, which round alike on every platform.
"""

from dataclasses import dataclass

import numpy as np

from fedanon.core.arrays import Floats, Ints

# A score is a gain's floating-point form, cut to 5 bits of exponent and 8 of mantissa.
SCORE_BITS, MANTISSA_BITS = 13, 8
_LOWEST_EXPONENT = 1023 - 22
_STEPS = 16


@dataclass(frozen=True)
class ScoreTable:
    """A cut scores `scores[t]` when its count of yes has reached exactly t of its `edges`."""

    edges: Ints  # (steps, cuts)
    scores: Ints  # (steps + 1, cuts)


def jitter_bits(randomness: float) -> int:
    """The most low bits of a score that raise its gain by no more than this share; at least one unless it is 0."""
    return max(int(randomness * 2**MANTISSA_BITS + 1).bit_length() - 1, 1) if randomness else 0


def score_table(class_of: Ints, yes_drop: Floats, no_drop: Floats, sizes: Ints, k: int, heaviest: float) -> ScoreTable:
    """The table for some cuts. `sizes` is by class, and the other arrays are by cut.

    `heaviest` is the greatest weight of a column.
    """
    bounds, worth = _brackets(sizes, k)
    # As (brackets, classes): the share that answers yes in the middle of the bracket.
    share = (bounds[:-1] + bounds[1:] - 1) / (2 * sizes)
    variance = share * (1 - share)
    spent = np.sqrt(np.sqrt(np.sqrt(variance * variance * variance)))
    worth = worth / spent / heaviest
    yes_worth, no_worth = share * worth, (1 - share) * worth
    gains = yes_worth[:, class_of] * yes_drop + no_worth[:, class_of] * no_drop
    scores = (gains.view(np.int64) >> (52 - MANTISSA_BITS)) - (_LOWEST_EXPONENT << MANTISSA_BITS)
    # The top octave is left free for the jitter.
    scores = np.clip(scores, 0, 2**SCORE_BITS - 2**MANTISSA_BITS - 1).astype(np.uint16)
    return ScoreTable(bounds[1:-1, class_of], scores)


def _brackets(sizes: Ints, k: int) -> tuple[Ints, Floats]:
    """Bounds that divide each class's counts from k to n − k into brackets, and each bracket's factor.

    They are of shape (brackets + 1, classes) and (brackets, classes).
    """
    room, spare = np.divmod(sizes, k)
    small = room <= _STEPS
    step = np.arange(2 * _STEPS + 1 if not small.all() else 2 * int(room.max()) - 2)[:, None]
    # In a small class, every second bracket wastes room: there the two sides' remainders add up to k or more.
    bounds = (step // 2 + 1) * k + step % 2 * (spare + 1)
    worth = np.where(small & (step[:-1] % 2 == 1), room / (room + 1), 1.0)
    if not small.all():
        # In a large one, brackets grow geometrically from both ends to the middle.
        ratio = np.sqrt(np.sqrt(np.sqrt(np.sqrt(sizes / (2 * k)))))
        low = (k * np.cumprod(np.where(step[:_STEPS] > 0, ratio, 1.0), axis=0)).astype(np.int64)
        middle, high = (sizes + 1) // 2, sizes + 1 - low[::-1]
        bounds = np.where(small, bounds, np.concatenate([low, middle[None], high]))
    return np.minimum(bounds, sizes - k + 1), worth
