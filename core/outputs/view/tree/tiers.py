"""A batch's classes in tiers, so that few of the slots in which they are counted and tested stay empty.

All classes of a tier have as many slots as the widest. The tiers share one tally and their rounds.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fedanon.core.outputs.view.opening.validity import Judge
from fedanon.core.outputs.view.state.classes import Classes, Cuts

# Fewer slots than this are not worth a tier's own work.
_FEW = 16
# A tier begins where the slots reach 1, 1.33 or 1.67 times a power of two.
_TO_A_DOUBLING = 3


def tiers(judge: Judge, classes: Classes, cuts: Cuts) -> Iterator[tuple[Judge, Classes, Cuts]]:
    """Consecutive classes, each time with their judge and their cuts. Every tier has a cut."""
    needed = sum((slots.needed for slots in judge.slots), np.zeros(len(classes), np.int64))
    # Classes come by size, and a larger one seldom holds fewer values.
    fraction, doublings = np.frexp(np.maximum(np.maximum.accumulate(needed), _FEW))
    tier = _TO_A_DOUBLING * doublings + (2 * _TO_A_DOUBLING * fraction).astype(np.int64)
    first_cuts = 1 + np.flatnonzero(np.diff(tier[cuts.class_of]))
    if not len(first_cuts):
        yield judge, classes, cuts
        return
    own_classes = np.split(np.arange(len(classes)), cuts.class_of[first_cuts])
    for own, its_cuts in zip(own_classes, np.split(np.arange(len(cuts)), first_cuts), strict=True):
        some, offered = classes.take(own), cuts.take(its_cuts)
        yield judge.take(own, int(some.sizes.max())), some, replace(offered, class_of=offered.class_of - own[0])
