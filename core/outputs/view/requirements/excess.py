"""The values that are commoner in a group than in the whole view, found with as few secret bits as possible.

The test cM > mC has as many bits as the view's size and the class's together. But a group's share c/m has a small
denominator. So the view's share can be rounded down to the nearest such fraction a/b, and cb > ma is the same test.
"""

from functools import partial

import numpy as np

from fedanon.core.arrays import Ints
from fedanon.core.outputs.view.requirements.base import Counts
from fedanon.crypto.circuits import non_negative
from fedanon.crypto.engine import Engine, together
from fedanon.crypto.shares import Sums

# Tests whose widths round up to the same multiple of this are made as one.
_BITS_APART = 4


def rounded_down(tops: Ints, bottom: int, most: int) -> tuple[Ints, Ints]:
    """For each share top/bottom, the greatest fraction a/b that is no more, with b at most `most`.

    Two neighbours a/b ≤ share < c/d close in on it in turns, as in Euclid's algorithm.
    """
    a, b = tops // bottom, np.ones_like(tops)
    c, d = a + 1, np.ones_like(tops)
    while True:
        under, over = tops * b - a * bottom, c * bottom - tops * d
        up = np.minimum(under // over, (most - b) // d)
        a, b, under = a + up * c, b + up * d, under - up * over
        down = np.minimum((over - 1) // np.maximum(under, 1), (most - d) // b)
        c, d = c + down * a, d + down * b
        if not (up.any() or down.any()):
            return a, b


async def in_excess(engine: Engine, counts: Counts[Sums], overall: Ints) -> Sums:
    """A group's known values, then over those in excess its counts' sum and the view's, as (3, groups, lanes).

    No number on the way exceeds the view's size, or the square of `counts.bound` by more than 1.
    """
    most = np.full(counts.codes.shape, counts.bound) if counts.most is None else np.minimum(counts.most, counts.bound)
    lane, slot = np.nonzero((most * (counts.codes < len(overall))).T)
    different, index = np.unique(overall[counts.codes[slot, lane]], return_inverse=True)
    a, b = (terms[index] for terms in rounded_down(different, int(overall.sum()), counts.bound))
    usual, most = different[index], most[slot, lane]
    # A row for each slot of each lane, with the groups side by side.
    slots, groups, _ = counts.values.shape
    rows = counts.values.map(lambda share: share.transpose(2, 0, 1).reshape(-1, groups))
    sizes = counts.values.sum().map(lambda share: np.ascontiguousarray(share.T))
    # A class's only person with a rare value is in excess in any group, so the count is its own flag.
    is_lone = (a == 0) & (most == 1)
    reach = np.maximum(most * b, counts.bound * a + 1)
    widths = -(-np.frexp(reach)[1] // _BITS_APART) * ~is_lone

    async def of_width(width: int) -> tuple[Ints, Sums]:
        at = np.flatnonzero(widths == width)
        lanes, first = np.unique(lane[at], return_index=True)
        summed = partial(np.add.reduceat, indices=first, axis=0, dtype=sizes.dtype)
        values = rows.map(partial(np.take, indices=lane[at] * slots + slot[at], axis=0))
        if width:
            known = sizes.map(partial(np.take, indices=lane[at], axis=0))
            margins = (values * b[at, None] - known * a[at, None] - 1).reshape(-1)
            flags = await engine.lift(await non_negative(engine, margins, int(reach[at].max())), values.dtype)
            flags = flags.reshape(*values.shape)
            own = await engine.multiply(flags, values, summed)
        else:
            flags, own = values, values.map(summed)
        return lanes, Sums.join([own[None], (flags * usual[at, None]).map(summed)[None]])

    total = engine.zeros((2, *sizes.shape), sizes.dtype)
    for lanes, sums in await together(*map(of_width, np.unique(widths).tolist())):
        total[:, lanes] += sums
    return Sums.join([sizes[None], total]).map(lambda share: share.swapaxes(1, 2))
