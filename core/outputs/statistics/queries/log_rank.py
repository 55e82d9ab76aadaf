"""The log-rank test of equal hazards in all groups, from a survival query's noisy table.

With the share p of those at risk in a bin that a group has, and the bin's hazard λ, a group's score is U = Σ d − λ·n.
Its covariance is the hypergeometric one of sampling, plus σ²·Σ J·Jᵀ for the change J of U by a unit of each count.
"""

from decimal import Context, Decimal, localcontext

import numpy as np

from fedanon.core.arrays import Floats
from fedanon.core.outputs.portable import gram, inverse, total
from fedanon.core.outputs.statistics.queries.events import clear_of_noise, from_here_on

MOST_GROUPS = 50
_LEAST_P = Decimal("1e-30")
_ROOT_OF_PI = Decimal("1.7724538509055160272981674833411451827975494561223871")


def log_rank(table: Floats, absence: float, variance: float) -> dict[str, float] | None:
    """`table` is (groups, bins, 2), and its last bin is open. None unless two groups stand out from the noise."""
    leaving, counters = total(table, axis=2), 2 * np.arange(table.shape[1], 0, -1.0)
    stands_out = clear_of_noise(total(leaving, axis=1), int(counters[0]), variance)
    if not 2 <= (groups := int(stands_out.sum())) <= MOST_GROUPS:
        return None
    table, at_risk = table[stands_out], (from_here_on(leaving) - absence * table[..., 0])[stands_out]
    is_clear = np.logical_and.accumulate(clear_of_noise(total(at_risk) - 1, groups * counters, variance))
    if not (bins := min(int(is_clear.sum()), len(counters) - 1)):
        return None
    events, at_risk = table[:, :bins, 1].T, at_risk[:, :bins].T
    everyone, all_events = total(at_risk, axis=1), total(events, axis=1)
    hazards, shares = all_events / everyone, at_risk / everyone[:, None]
    score = total(events - hazards[:, None] * at_risk)
    ties = all_events * (everyone - all_events) / (everyone - 1)
    sampling = np.diag(total(shares * ties[:, None])) - gram(shares, ties)
    covariance = sampling + variance * _noise_effect(shares, hazards, absence, len(counters) - bins)
    # The scores add up to zero, so the first is left out.
    if (precision := inverse(covariance[1:, 1:])) is None:
        return None
    statistic = round(float(total(score[1:] * total(precision * score[1:], axis=1))), 4)
    return {"chi_squared": statistic, "df": groups - 1, "p": chi_squared_tail(statistic, groups - 1)}


def _noise_effect(shares: Floats, hazards: Floats, absence: float, later_bins: int) -> Floats:
    """Σ J·Jᵀ. One more person in a group lowers U by their expected events, each times that group's unit less p."""
    groups = shares.shape[1]
    centred = np.eye(groups) - shares[:, None]
    in_bin = hazards[:, None, None] * centred
    through_bin = np.cumsum(in_bin, axis=0)
    changes = np.concatenate([absence * in_bin - through_bin, centred - through_bin]).reshape(-1, groups)
    return gram(changes, np.ones(len(changes))) + gram(through_bin[-1], np.full(groups, 2.0 * later_bins))


def chi_squared_tail(statistic: float, freedom: int) -> float:
    """To four digits, by the series of the incomplete gamma function. Decimal is the same on every platform."""
    if not 0 < statistic < 500:
        return 1.0 if statistic <= 0 else float(_LEAST_P)
    with localcontext(Context(prec=50)):
        x, a = Decimal(str(statistic)) / 2, Decimal(freedom % 2) / 2
        # Each term is xᵃ·e⁻ˣ / Γ(a + 1), and those from a = freedom / 2 on add up to the lower tail.
        term, below = (-x).exp() * (2 * x.sqrt() / _ROOT_OF_PI if a else 1), Decimal(0)
        for _ in range(1000):
            below += term * (2 * a >= freedom)
            a += 1
            term *= x / a
        return float(Context(prec=4).plus(max(1 - below, _LEAST_P)))
