"""How ε is split among the counters, and how much noise each then needs."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from fractions import Fraction
from functools import lru_cache

from fedanon.core.errors import InputError
from fedanon.core.outputs.statistics.counters import CLAMPED, LEFT_OUT, QueryLayout, layouts_of, settings_of
from fedanon.core.outputs.statistics.queries.blocks import Block, Sensitivity
from fedanon.core.outputs.statistics.settings import StatisticsSettings
from fedanon.core.protocol.linking.matching import MAX_PADDED
from fedanon.core.spec.release import Release
from fedanon.crypto.noise import MAX_BOUND, GaussianShares, LaplaceShares, Noise
from fedanon.crypto.packing import Packing

MAX_CELLS = 1_000_000
MAX_SITE_PERSONS = 2**32
MAX_CONTRIBUTION = 2**60
# Of a query's budget, so much goes to learning how many of its persons were clamped.
FOR_CLAMPED = Fraction(1, 20)


@dataclass(frozen=True)
class NoisyBlock:
    """A block with the noise that each of its counters gets. `counters` is their number in all groups."""

    block: Block
    counters: int
    sensitivity: Sensitivity
    noise: Noise


@dataclass(frozen=True)
class NoisyQuery:
    """A query with its share of the budget, and the noise that this buys."""

    layout: QueryLayout
    share: Fraction  # of ε or, with δ, of ρ
    blocks: tuple[NoisyBlock, ...]

    @property
    def noises(self) -> list[Noise]:
        """The noise of each of its kind's own blocks."""
        return [noisy.noise for noisy in self.blocks[: len(self.layout.own_blocks)]]


@dataclass(frozen=True)
class Calibration:
    """The noise of all queries. Counters are encrypted, added and published in the order of `blocks`."""

    queries: tuple[NoisyQuery, ...]
    sites: int
    rho: float | None

    @property
    def blocks(self) -> list[NoisyBlock]:
        return [block for query in self.queries for block in query.blocks]

    @property
    def digest(self) -> bytes:
        """Of all that members must compute alike for their ciphertexts to add up."""
        facts = [(noisy.block.name, noisy.counters, self._bound(noisy), noisy.noise.scale) for noisy in self.blocks]
        return hashlib.sha256(repr((facts, self.rho)).encode()).digest()

    def packing(self, key_bits: int) -> Packing:
        """How the counters share plaintexts, with room for the sum over all sites."""
        return Packing([(noisy.counters, self._bound(noisy)) for noisy in self.blocks], key_bits)

    def _bound(self, noisy: NoisyBlock) -> int:
        return self.sites * MAX_SITE_PERSONS * noisy.block.magnitude + noisy.noise.bound


def calibrate(release: Release, sites: int, rho: float | None = None) -> Calibration:
    """Raises InputError if the queries are too large. `rho` is given only to recompute a published release."""
    settings, layouts = settings_of(release), layouts_of(release)
    if (cells := sum(max(layout.cells, layout.own_counters) for layout in layouts)) > MAX_CELLS:
        widest = max(layouts, key=lambda layout: max(layout.cells, layout.counters))
        raise InputError(
            f"statistics: the queries need {cells:,} cells or counters, and the limit is {MAX_CELLS:,}. The largest "
            f"is {widest.query.name!r}. Group it by fewer columns, or give its numbers a wider step."
        )
    if settings.delta and rho is None:
        rho = largest_rho(settings.epsilon, settings.delta)
    budget = Fraction(str(settings.epsilon if rho is None else rho))
    weights = [Fraction(str(layout.query.weight)) for layout in layouts]
    # Shares of 64 bits must hold the noise, and what all linked persons add.
    largest = MAX_BOUND // (sites * MAX_PADDED) if settings.counts_once else MAX_CONTRIBUTION
    total, honest, queries = sum(weights), sites - settings.insiders, []
    for layout, weight in zip(layouts, weights, strict=True):
        blocks = []
        for block, share in zip(layout.blocks, shares_of(layout, settings), strict=True):
            sensitivity = layout.sensitivity(block, settings.rows, settings.replaces)
            allowed = budget * weight / total * share
            noise = None
            if block.magnitude <= largest and allowed:
                noise = (_laplace if rho is None else gaussian_noise)(sensitivity, allowed, honest, sites)
            if noise is None or noise.bound > MAX_BOUND:
                raise InputError(
                    f"{layout.query.place}: its counters or their noise could overflow. Narrow the column's min and "
                    "max, widen its step, or give the query more of ε."
                )
            blocks.append(NoisyBlock(block, layout.size_of(block), sensitivity, noise))
        queries.append(NoisyQuery(layout, weight / total, tuple(blocks)))
    return Calibration(tuple(queries), sites, rho)


def shares_of(layout: QueryLayout, settings: StatisticsSettings) -> list[Fraction]:
    """Each block's share of its query's budget.

    A row that is left out adds to no other block, so that count is free. But a replaced row can leave the other blocks
    and enter that one, which costs half of its share. So it gets twice what leaving the others does not cost.
    """
    own, clamps = len(layout.own_blocks), CLAMPED in layout.blocks
    shares = [(1 - FOR_CLAMPED * clamps) / own] * own + [FOR_CLAMPED] * clamps
    if LEFT_OUT not in layout.blocks:
        return shares
    if not settings.replaces:
        return [*shares, Fraction(1)]
    leaving = Fraction(0)
    for block, share in zip(layout.blocks, shares, strict=False):
        alone, whole = layout.sensitivity(block, 1, False), layout.sensitivity(block, 1, True)
        in_rho = max(Fraction(alone.l2_squared, whole.l2_squared), Fraction(alone.changed, whole.changed))
        leaving += share * (in_rho if settings.delta else Fraction(alone.l1, whole.l1))
    kept = min((1 - FOR_CLAMPED / 2) / leaving, Fraction(1))
    return [*(share * kept for share in shares), min(2 * (1 - leaving * kept), Fraction(1))]


def _laplace(sensitivity: Sensitivity, epsilon: Fraction, honest: int, sites: int) -> Noise | None:
    if (exact := sensitivity.l1 / epsilon) > MAX_BOUND:
        return None
    scale = float(exact)
    return LaplaceShares(scale if scale >= exact else math.nextafter(scale, math.inf), honest, sites)


def gaussian_noise(sensitivity: Sensitivity, rho: Fraction, honest: int, sites: int) -> Noise | None:
    """The least noise of which any `honest` sites' shares give ρ-zCDP, or None if that would overflow."""

    def enough(scale: float) -> bool:
        return gaussian_rho(sensitivity, scale, honest) <= rho

    if not enough(float(MAX_BOUND)):
        return None
    scale = boundary(enough, float(MAX_BOUND), 1e-9)
    return GaussianShares(float(Context(5, ROUND_CEILING).create_decimal(scale)), honest, sites)


def gaussian_rho(sensitivity: Sensitivity, scale: float, honest: int) -> float:
    """The zCDP of the sum of `honest` discrete Gaussians (Kairouz, Liu and Steinke 2021, proposition 14).

    From a scale of 1/2, it is that of one Gaussian with the summed variance, plus τ for each counter that changes.
    At any scale it is no more than that of one share, since adding the others is post-processing.
    """
    rho = sensitivity.l2_squared / (2 * scale**2)
    if scale >= 0.5:
        tau = 10 * sum(math.exp(-2 * (math.pi * scale) ** 2 * k / (k + 1)) for k in range(1, honest))
        rho = min(rho, rho / honest + tau * sensitivity.changed)
    # The factor outweighs any rounding above.
    return rho * (1 + 1e-12)


@lru_cache(maxsize=64)
def largest_rho(epsilon: float, delta: float) -> float:
    """The zCDP that (ε, δ) allows, rounded down so that every platform finds the same. 0 if it is vanishingly small."""
    if not rho_fits(1e-40, epsilon, delta):
        return 0.0
    rho = boundary(lambda rho: rho_fits(rho, epsilon, delta), 1e-40, 1e9)
    return float(Context(4, ROUND_FLOOR).create_decimal(rho))


def rho_fits(rho: float, epsilon: float, delta: float) -> bool:
    """Whether OpenDP finds that ρ-zCDP implies (ε, δ)-differential privacy."""
    from opendp import combinators, mod

    # OpenDP converts mechanisms, not numbers. This one has just over ρ at sensitivity 1.
    mechanism = GaussianShares((1 - 1e-12) / math.sqrt(2 * rho), 1, 1).measurement()
    try:
        return bool(combinators.make_zCDP_to_approxDP(mechanism).map(1).epsilon(delta) <= epsilon)
    except mod.OpenDPException:  # it overflows on a huge ρ
        return False


def boundary(holds: Callable[[float], bool], good: float, bad: float) -> float:
    """The value nearest to `bad` at which a monotone test holds, to six digits."""
    while abs(good / bad - 1) > 1e-6:
        middle = math.sqrt(good * bad)
        good, bad = (middle, bad) if holds(middle) else (good, middle)
    return good
