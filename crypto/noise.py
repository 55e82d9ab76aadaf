"""Integer noise in shares, so that any `honest` of the sites' shares are enough. Sampling uses no floating point."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedanon.crypto.prg import Prg

# Draws are 64-bit integers. A noise whose `bound` is beyond this is refused.
MAX_BOUND = 2**62
_CHUNK = 20_000


@dataclass(frozen=True)
class LaplaceShares:
    """Any `honest` shares sum to exactly the discrete Laplace: P(x) ∝ exp(−|x|/scale).

    The Laplace is the difference of two geometrics, and a geometric is the sum of h Pólya(1/h) variables.
    """

    scale: float
    honest: int
    sites: int

    @property
    def bound(self) -> int:
        """The sum of all shares is larger with probability under 2⁻¹²⁸, as long as sites ≤ 2·honest."""
        return math.ceil(100 * self.scale)

    def measurement(self) -> Any:
        """The OpenDP measurement that draws the samples."""
        return _opendp("laplace", "l1_distance", self.scale)

    def draw(self, count: int) -> NDArray[np.int64]:
        """One site's share of the noise, for each of so many counters."""
        laplace = _sample(self.measurement(), 2 * count)
        # Folding −1 − x onto x keeps the ratio of neighbouring probabilities, which the absolute value does not.
        geometric = np.where(laplace < 0, -1 - laplace, laplace)
        polya = _thin(geometric, self.honest)
        return polya[:count] - polya[count:]


@dataclass(frozen=True)
class GaussianShares:
    """Each share is a discrete Gaussian: P(x) ∝ exp(−x²/2·scale²). Their sum is nearly one, but not exactly."""

    scale: float
    honest: int
    sites: int

    @property
    def bound(self) -> int:
        """The sum of all shares is larger with probability under 2⁻¹²⁸, since each is subgaussian."""
        return math.ceil(14 * self.scale * math.sqrt(self.sites))

    def measurement(self) -> Any:
        """The OpenDP measurement that draws the samples."""
        return _opendp("gaussian", "l2_distance", self.scale)

    def draw(self, count: int) -> NDArray[np.int64]:
        """One site's share of the noise, for each of so many counters."""
        return _sample(self.measurement(), count)


Noise = LaplaceShares | GaussianShares


def _opendp(mechanism: str, metric: str, scale: float) -> Any:
    from opendp import domains, measurements, metrics, mod

    mod.enable_features("contrib")
    vectors = domains.vector_domain(domains.atom_domain(T="i64"))
    return getattr(measurements, f"make_{mechanism}")(vectors, getattr(metrics, metric)(T="i64"), scale)


def _sample(measurement: Any, count: int) -> NDArray[np.int64]:
    draws = np.zeros(count, np.int64)
    for start in range(0, count, _CHUNK):
        draws[start : start + _CHUNK] = measurement(draws[start : start + _CHUNK])
    return draws


def _thin(geometric: NDArray[np.int64], honest: int) -> NDArray[np.int64]:
    """Turn geometric draws into Pólya(1/honest) draws.

    Cut G into the cycle lengths of a uniform permutation of G things. The counts of each length are then independent
    Poissons, so keeping each cycle with probability 1/h leaves an h-th root of the geometric. A cut halves what is left
    on average, so the work grows with the logarithm of the scale.
    """
    if honest == 1:
        return geometric
    stream, kept = Prg.fresh(), np.zeros_like(geometric)
    places = np.flatnonzero(geometric)
    left = geometric[places]
    while len(places):
        cycle = 1 + _below(stream, left)
        kept[places] += cycle * (_below(stream, np.full(len(places), honest)) == 0)
        left = left - cycle
        places, left = places[left > 0], left[left > 0]
    return kept


def _below(stream: Prg, bounds: NDArray[np.int64]) -> NDArray[np.int64]:
    """Exactly uniform integers under each bound. A word from the last, incomplete run of residues is drawn again."""
    words = (stream.array(len(bounds), np.uint64) >> np.uint64(1)).astype(np.int64)
    draws: NDArray[np.int64] = words % bounds
    if (again := words - draws > np.iinfo(np.int64).max - bounds).any():
        draws[again] = _below(stream, bounds[again])
    return draws
