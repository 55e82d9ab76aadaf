"""The bounds and the blur. Every sum is measured in its own bound: the most that one row's part in it can be.

    opened sum = Σ over sites (Σ over rows part + size · (lasting draw + fresh draw) / √(sites − 1))

The draws are standard normal. One lasts for the whole fit, or rounds could be averaged. The other is new in each round,
or rounds could be subtracted. Any sites − 1 shares make up the whole `size`, so a site may know its own.
"""

import math
from dataclasses import dataclass

FEWEST_PERSONS = 100
PERSONS_PER_TERM = 10


@dataclass(frozen=True)
class Protection:
    """The sites' policies set `blur` and `least_k`. The rest is the same in every run."""

    sites: int
    blur: float = 1.0  # the least size of a draw, in bounds
    least_k: int = 10
    of_sampling_error: float = 0.07  # a draw is this share of a sum's sampling error, if that is more
    reach: float = 3.0  # the bound of a number, in its standard deviations. It is less in a small fit, more in a large
    residual: float = 2.5  # the least bound of a linear or Poisson model's residual, in standard deviations
    expected: float = 2.0  # the bound of a person's expected events in a Cox model, where a term is at its own bound
    units: int = 64  # whole numbers to one bound, as sums travel

    @property
    def surplus(self) -> float:
        """The variance of all sites' shares of a draw, against its size."""
        return self.sites / (self.sites - 1)

    @property
    def noise(self) -> float:
        """The standard deviation that the least blur gives to one opened sum."""
        return self.blur * math.sqrt(2 * self.surplus)
