"""What four seats check of each site's numbers before a count or a mean is opened.

Every later circuit takes its width from the public counts. If a site could make a count smaller than the other sites'
persons, their numbers would wrap there, and a group that breaks a rule might pass.
"""

from collections.abc import Callable

import numpy as np

from fedanon.core.arrays import Ints
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.opening import failures
from fedanon.crypto.circuits import within
from fedanon.crypto.engine import Engine
from fedanon.crypto.shares import Sums

# The numbers that go through the circuit at once, which bounds a trustee's memory.
_SLICE = 2**22


def by_part(parts: Sums, forms: Callable[[Ints], Ints]) -> Sums:
    """Linear forms of each part of a histogram, as (parts, forms)."""
    return parts.map(lambda shares: np.stack([forms(share) for share in shares]))


async def require_in_range(ctx: Context, engine: Engine, by_site: Sums, bound: int) -> None:
    """Stop the run unless each of each site's numbers is from 0 to the bound."""
    stride = max(_SLICE // len(by_site), 1)
    for first in range(0, by_site.shape[1], stride):
        failed = await failures(engine, await within(engine, by_site[:, first : first + stride], bound))
        if sites := [site for site, own in zip(ctx.seating.sites, failed.swapaxes(0, 1), strict=True) if own.any()]:
            raise ctx.failed_check(f"{sites[0]} gave a count that is negative or too large", sites)


async def require_totals(ctx: Context, engine: Engine, both_sides: Sums, totals: Ints) -> None:
    """Stop the run unless the two sides of each cut add up to what was opened for the whole."""
    if len(totals) and (await failures(engine, both_sides - totals)).any():
        raise ctx.failed_check("a site's counts do not add up to those that it gave before", ctx.seating.sites)
