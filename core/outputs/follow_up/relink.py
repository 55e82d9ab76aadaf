"""Linking an earlier tree's persons again, so that each keeps the site that supplied their row.

Each site sends the tokens that it sent when the tree was grown, so the linker arrives at the same weights. It adds
whom it holds today, or has held since, for it can subtract those too. A site's five lists share no person, or the
linker could count that site's own leavers by matching them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedanon.core.arrays import Ints, Mask
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.linking.keys import ByKeys
from fedanon.core.protocol.linking.matching import (
    BY_ID,
    Matching,
    offer_tokens,
    receive_padded,
    token_key,
    weigh_persons,
)
from fedanon.core.protocol.linking.tally import Groups


@dataclass(frozen=True, repr=False)
class Lists:
    """A site's persons as one tree sees them, as tokens under one run's key."""

    stayed: NDArray[Any]  # offered for the tree, and held today
    left: NDArray[Any]  # offered for the tree, and gone or withdrawn since
    released: NDArray[Any]  # in a view before the tree, and so in no row of it
    gained: NDArray[Any]  # none of those, and held today
    passed_through: NDArray[Any]  # none of those, but held at an earlier follow-up


# From a key: a site's lists, and the row of its table for each token that stayed and then each that left.
Listing = Callable[[bytes], tuple[Lists, Ints]]


async def link_again(ctx: Context, listing: Listing | None, insiders: int, keys: int | None) -> Matching:
    """Awaited by every member. `keys` is the number of match keys, or None with a shared id."""
    if listing is not None:
        own, rows = listing(await token_key(ctx))
        others = [own.released, own.gained, own.passed_through]
        return await offer_tokens(ctx, rows.astype(np.int64), [own.stayed, own.left], others)
    if ctx.me != ctx.seating.coordinator:
        return Matching({})
    # Under `match` an offered row has a token for each key, and the other lists are flat.
    sites, widths = ctx.seating.sites, [ByKeys(keys).width if keys else 2] * 2 + [2] * 3
    by_site = [Lists(*[await receive_padded(ctx, site, width) for width in widths]) for site in sites]
    weights = dict(zip(sites, weigh_again(by_site, insiders, keys), strict=True))
    return Matching({site: own.shape[1] for site, own in weights.items()}, weights=weights)


def weigh_again(by_site: Sequence[Lists], insiders: int, keys: int | None) -> list[Mask]:
    """Each site's weights, as (vectors, rows that stayed and then rows that left).

    Vector 0 marks the rows that the site supplied. With an insider, two more for each other site mark those of them
    whose person that site does not hold today, and those whose person it has never held.
    """
    how = ByKeys(keys) if keys else BY_ID
    offered = [np.concatenate([own.stayed, own.left]) for own in by_site]
    others = [np.concatenate([own.released for own in by_site])]
    others += [tokens for own in by_site for tokens in (own.gained, own.passed_through)]
    persons, (is_released, *marked) = how.persons(offered, others)
    today, ever = marked[0::2], marked[1::2]
    for index, own in enumerate(by_site):
        today[index][persons[index][: len(own.stayed)]] = True
        ever[index][persons[index]] = True
        ever[index] |= today[index]
    weights = []
    for index, (supplied,) in enumerate(weigh_persons(persons, is_released, insiders=0)):
        vectors = [how.one_row_each(supplied, persons[index], offered[index])]
        for other in range(len(by_site)) if insiders else ():
            if other != index:
                vectors += [vectors[0] & ~holds[other][persons[index]] for holds in (today, ever)]
        weights.append(np.array(vectors))
    return weights


@dataclass(frozen=True)
class FollowUpGroups(Groups):
    """The groups are everyone, and then three remainders for each site.

    They are the rows that it did not supply; those of them whose person it does not hold today; and those whose
    person it has never held. The second is needed though it holds the third, which may be empty and pass as such
    while the site is left with one former patient, of whom it has read nothing new.
    """

    selective: bool = True

    @property
    def count(self) -> int:
        return 1 + 3 * self.sites if self.insiders else 1

    def vectors(self, index: int) -> int:
        return 2 * self.sites - 1 if self.insiders else 1

    def add(self, groups: NDArray[Any], index: int, share: NDArray[Any]) -> None:
        groups[0] += share[0]
        others = [other for other in range(len(groups) // 3) if other != index]
        for place, other in enumerate(others):
            groups[1 + 3 * other : 4 + 3 * other] += share[[0, 1 + 2 * place, 2 + 2 * place]]
