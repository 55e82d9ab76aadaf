"""What a release takes from a budget of ε and δ. Every charge has a price in both, and the prices add up.

A release with Laplace noise, or a private view, costs its own ε and δ. Gaussian releases add up in ρ, which is far
cheaper. At a fixed Rényi order α, any series of them is (α·Σρ + c, δ)-differentially private, where

    c = ln(1 − 1/α) − ln(δ·α) / (α − 1)        (Canonne, Kamath and Steinke 2020, proposition 12).

So the first pays c and δ once, and each pays α·ρ. The order never changes afterwards, which keeps the sum valid when
requests depend on earlier answers (Feldman and Zrnic 2021), with other kinds between them (Whitehouse et al. 2023).
"""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

# Of the δ that is left, so much goes to Gaussian releases. The rest stays for private views.
_SET_ASIDE = Fraction(3, 4)
_ORDERS = 1 + np.geomspace(0.01, 1e6, 2000)


@dataclass(frozen=True)
class Price:
    """An amount of budget. `order` is set once Gaussian releases add up in ρ."""

    epsilon: Fraction = Fraction(0)
    delta: Fraction = Fraction(0)
    order: float | None = None

    def __add__(self, other: "Price") -> "Price":
        return Price(self.epsilon + other.epsilon, self.delta + other.delta, self.order or other.order)

    def times_in(self, left: "Price") -> int:
        """How often it fits. It must cost something."""
        pairs = ((left.epsilon, self.epsilon), (left.delta, self.delta))
        return max(min(have // need for have, need in pairs if need), 0)


def gaussian_price(own: Price, rho: float, left: Price) -> Price:
    """For a release of ρ-zCDP. It costs its `own` ε and δ where a budget is so small that this holds more of them."""
    if left.order:
        return Price(_rounded_up(left.order * rho), order=left.order)
    if left.delta <= 0:
        return own
    delta = left.delta * _SET_ASIDE
    once = np.maximum(np.log1p(-1 / _ORDERS) - (math.log(delta) + np.log(_ORDERS)) / (_ORDERS - 1), 0)
    room = (float(left.epsilon) - once) / _ORDERS
    best = int(room.argmax())
    if room[best] // rho <= own.times_in(left):
        return own
    order = float(_ORDERS[best])
    return Price(_rounded_up(once[best] + order * rho), delta, order)


def _rounded_up(epsilon: float) -> Fraction:
    """The factor outweighs any rounding in working it out."""
    return Fraction(f"{epsilon * (1 + 1e-9):.12g}")
