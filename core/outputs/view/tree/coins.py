"""Secret coins, which give every cut that was not taken an innocent reason.

Without them, a better cut that was passed over, or a class that was left whole, must have broken a rule on sensitive
values, and a reader could work those values out. A coin falls when some secret random bits are all set.

- One coin for each class *vetoes* all its cuts, so that it stays whole. That costs detail, so the chance falls steeply
  for classes of over `SMALL` times k.
- Another, of the same chance, vetoes one attempt. Else a cut at a later attempt would prove that the earlier failed.
- One for each column of a class, and one for each cut, *set back* those cuts behind all other valid ones.
"""

import numpy as np

from fedanon.core.arrays import Ints, Mask
from fedanon.core.outputs.view.opening.draws import MOST_BITS, Draws
from fedanon.core.outputs.view.state.classes import Classes, Cuts, ViewLayout
from fedanon.core.outputs.view.tree.candidates import has_finer_cuts
from fedanon.crypto.circuits import all_of, either
from fedanon.crypto.engine import Engine, together
from fedanon.crypto.shares import Bits, pack

VETO_BITS = SETBACK_BITS = 5
SMALL = 8


def has_coins(layout: ViewLayout) -> bool:
    return bool(layout.ruled and layout.settings.randomness)


def veto_bits(sizes: Ints, k: int) -> Ints:
    """By class, the bits of its veto: as many again for each doubling of its size from `SMALL` times k on."""
    doublings = np.frexp(sizes // (SMALL * k))[1]
    bits: Ints = np.minimum(VETO_BITS * (1 + doublings), MOST_BITS)
    return bits


def may_try_again(layout: ViewLayout, classes: Classes, cuts: Cuts) -> Mask:
    """By class, whether it would be offered other cuts after these. Where only one is offered, there is no other."""
    return has_finer_cuts(layout, classes) & (np.bincount(cuts.class_of, minlength=len(classes)) > 1)


async def vetoed(engine: Engine, draws: Draws, layout: ViewLayout, classes: Classes, cuts: Cuts) -> Bits:
    """By class, whether it takes none of these cuts."""
    bits = veto_bits(classes.sizes, layout.settings.k)
    used = pack(np.arange(bits.max())[:, None] < bits)
    coins = (
        draws.of("veto").secret(engine.seat, classes.paths, tags, len(used))
        for tags in (0 * bits, 1 + classes.attempts)
    )
    of_class, of_attempt = await together(*(all_of(engine, ~(~coin & used)) for coin in coins))
    return await either(engine, of_class, of_attempt & pack(may_try_again(layout, classes, cuts)))


async def not_set_back(engine: Engine, draws: Draws, classes: Classes, cuts: Cuts) -> Bits:
    """By cut, whether neither its column's coin nor its own has fallen."""
    paths, tags = classes.paths[cuts.class_of], {"column": cuts.column, "cut": cuts.fingerprints}
    coins = (draws.of(name).secret(engine.seat, paths, own, SETBACK_BITS) for name, own in tags.items())
    of_column, own = await together(*(all_of(engine, coin) for coin in coins))
    return await engine.both(~of_column, ~own)
