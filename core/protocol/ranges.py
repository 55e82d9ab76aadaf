"""What four seats check of each site's numbers.

Every later circuit takes its width from the public counts. If a site could make a count smaller than the other sites'
persons, their numbers would wrap there, and a group that breaks a rule might pass.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedanon.core.arrays import Ints
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.opening import failures
from fedanon.crypto.circuits import all_lanes, is_zero, within
from fedanon.crypto.engine import Engine
from fedanon.crypto.shares import Sums

# The numbers that go through the circuit at once, which bounds a trustee's memory.
_SLICE = 2**22


@dataclass(frozen=True)
class RangeCheck:
    """One seat's side of the checks.

    A site knows its own numbers, unless they are weighted by linking. Then only one verdict is opened for each site,
    which takes more rounds: else it could read its weights from where a check fails.
    """

    ctx: Context
    engine: Engine
    is_weighted: bool

    async def require_in_range(self, numbers: Sums, bound: int, owners: Sequence[Sequence[str]] = ()) -> None:
        """Stop the run unless every number is from 0 to the bound. A row is one site's, or else its `owners`'."""
        owners, stride = owners or [[site] for site in self.ctx.seating.sites], max(_SLICE // len(numbers), 1)
        for first in range(0, numbers.shape[1], stride):
            holds = await within(self.engine, numbers[:, first : first + stride], bound)
            if self.is_weighted:
                holds = await all_lanes(self.engine, await self.engine.both(holds[0], holds[1]))
                failed = await failures(self.engine, holds)
            else:
                failed = np.asarray((await failures(self.engine, holds)).any(axis=(0, 2)))
            if failed.any():
                sites = owners[int(failed.argmax())]
                raise self.ctx.failed_check(f"{' or '.join(sites)} gave a count that is negative or too large", sites)

    async def require_totals(self, both_sides: Sums, totals: Ints) -> None:
        """Stop the run, on one verdict, unless the two sides of each cut add up to what was opened for the whole."""
        if not len(totals):
            return
        agree = await is_zero(self.engine, (both_sides - totals)[None], 256**both_sides.dtype.itemsize - 1)
        if (await failures(self.engine, await all_lanes(self.engine, agree))).any():
            what = "a site's counts do not add up to those that it gave before"
            raise self.ctx.failed_check(what, self.ctx.seating.sites)
