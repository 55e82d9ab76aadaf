"""The δ of sampling followed by suppression.

Li, Qardaji and Su, "On sampling, anonymization, and differential privacy", Theorem 5: keep each row with probability
β, recode it by a rule that does not depend on the data, and drop what then occurs fewer than k times. For any
ε ≥ −ln(1 − β) that is (ε, δ)-differentially private, with γ = 1 − (1 − β)/e^ε and

    δ = the maximum over n ≥ ⌈k/γ − 1⌉ of P[Binomial(n, β) > γn].

All of it is in Decimal, whose exp and ln are the same on every platform.
"""

import math
from decimal import ROUND_CEILING, Context, Decimal, localcontext
from functools import lru_cache
from itertools import count

from fedanon.core.outputs.view.settings import PrivateSettings, ViewSettings

_PRECISE = Context(prec=50, Emin=-(10**9), Emax=10**9)
# Each term of a tail is under half the one before, so the rest is far below the rounding up of δ.
_TERMS = 128
_MARGIN, _LEAST = Decimal("1.000000000000000000001"), Decimal("1e-300")


def private_of(view: ViewSettings) -> PrivateSettings:
    assert view.private is not None
    return view.private


def rows_of(private: PrivateSettings) -> int:
    """How many rows one person can change. A linked one who leaves a site takes one away, and brings the next's."""
    return private.sites_per_person or 2


def least_epsilon(private: PrivateSettings) -> Decimal:
    """Below this the theorem says nothing: a person's absence from the sample is itself more telling."""
    with localcontext(_PRECISE):
        return -(1 - Decimal(str(private.rate))).ln() * rows_of(private)


def delta_of(view: ViewSettings) -> float:
    """For a person with a row at up to `sites_per_person` sites, rounded up to three digits."""
    private = private_of(view)
    rows = rows_of(private)
    with localcontext(_PRECISE):
        epsilon = Decimal(str(private.epsilon)) / rows
        # With insiders each site is a mechanism of its own, and they compose. Else the rows are a group in one.
        factor = rows if view.insiders else sum((epsilon * row).exp() for row in range(rows))
        delta = _row_delta(view.k, Decimal(str(private.rate)), epsilon) * factor * _MARGIN
    return float(Context(prec=3, rounding=ROUND_CEILING).plus(max(delta, _LEAST)))


@lru_cache(maxsize=64)
def _row_delta(k: int, rate: Decimal, epsilon: Decimal) -> Decimal:
    gamma = 1 - (1 - rate) / epsilon.exp()
    divergence = gamma * (gamma / rate).ln() - (1 - gamma) * epsilon
    worst = Decimal(0)
    for least in count(k):
        # Among the n whose tail starts at `least`, the largest has the heaviest.
        n = math.ceil(least / gamma) - 1
        # Chernoff's bound covers this n and all larger ones.
        if (-n * divergence).exp() <= max(worst, _LEAST**2):
            break
        worst = max(worst, _tail(n, least, rate))
    return max(worst, _LEAST**2)


def _tail(n: int, least: int, rate: Decimal) -> Decimal:
    term, total = math.comb(n, least) * rate**least * (1 - rate) ** (n - least), Decimal(0)
    for kept in range(least, min(n + 1, least + _TERMS)):
        total += term
        term *= (n - kept) * rate / ((kept + 1) * (1 - rate))
    return total
