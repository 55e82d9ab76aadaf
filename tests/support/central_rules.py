"""The requirements on one sensitive column, in exact arithmetic and sharing no code with the product."""

from fractions import Fraction
from itertools import accumulate
from math import prod


def holds(rules, counts, overall, ordered):
    """Whether a group with these counts of each known value meets the rules, in a view with `overall` counts."""
    l, c, alpha, t, beta = (_decimal(getattr(rules, name)) for name in ("l", "c", "alpha", "t", "beta"))
    if l is None and alpha is None and t is None and beta is None:
        return True
    counts, overall = [int(count) for count in counts], [int(count) for count in overall]
    known, everyone = sum(counts), sum(overall)
    if not known:
        return False
    if l is not None and not _diverse(rules.diversity, sorted(filter(None, counts), reverse=True), l, c):
        return False
    if alpha is not None and max(counts) > alpha * known:
        return False
    # Shares are compared as numerators over known * everyone.
    gaps = [count * everyone - total * known for count, total in zip(counts, overall, strict=True)]
    if t is not None and _distance(gaps, ordered) > t * known * everyone:
        return False
    return beta is None or all(gap <= beta * total * known for gap, total in zip(gaps, overall, strict=True))


def _decimal(parameter):
    return None if parameter is None else Fraction(str(parameter))


def _diverse(kind, ranked, l, c):
    known = sum(ranked)
    if kind == "distinct":
        return len(ranked) >= l
    if kind == "frequency":
        return ranked[0] * l <= known
    if kind == "recursive":
        return ranked[0] < c * sum(ranked[int(l) - 1 :])
    # The entropy is at least log l when m^m >= l^m * prod(c^c).
    return (known * l.denominator) ** known >= l.numerator**known * prod(count**count for count in ranked)


def _distance(gaps, ordered):
    if ordered:
        return Fraction(sum(map(abs, accumulate(gaps))), max(len(gaps) - 1, 1))
    return Fraction(sum(map(abs, gaps)), 2)
