"""Floating-point work that gives the same bits on every platform, since all members must write the same files.

Only +, −, ×, ÷ and √ are used, in a fixed order. `np.exp`, `np.sum` and `@` may each round differently elsewhere.
"""

import numpy as np

from fedanon.core.arrays import Floats

LN2 = 0.6931471805599453


def log2(values: Floats) -> Floats:
    mantissa, exponent = np.frexp(values)
    ratio = (mantissa - 1) / (mantissa + 1)
    series = np.zeros_like(ratio)
    for odd in range(33, 0, -2):
        series = series * ratio * ratio + 1 / odd
    result: Floats = exponent + series * ratio * 2 / LN2
    return result


def exp2(values: Floats) -> Floats:
    whole = np.floor(values)
    power, series = (values - whole) * LN2, np.ones_like(values)
    for term in range(17, 0, -1):
        series = series * power / term + 1
    result: Floats = np.ldexp(series, whole.astype(np.int32))
    return result


def exp(values: Floats) -> Floats:
    return exp2(values / LN2)


def total(values: Floats, axis: int = 0) -> Floats:
    """The sum along an axis that is not empty, from first to last."""
    return np.asarray(np.cumsum(values, axis=axis).take(-1, axis=axis))


def gram(vectors: Floats, weights: Floats) -> Floats:
    """Σ w·v·vᵀ, for vectors as (count, length) and one weight each."""
    weighted = vectors * weights[:, None]
    return np.stack([total(weighted * entry[:, None]) for entry in vectors.T])


def product(left: Floats, right: Floats) -> Floats:
    """Of two small matrices."""
    return total(left[:, :, None] * right[None], axis=1)


def inverse(matrix: Floats) -> Floats | None:
    """Of a symmetric matrix, by Gauss-Jordan elimination. None unless it is clearly positive definite."""
    size = len(matrix)
    work = np.hstack([matrix, np.eye(size)])
    for step in range(size):
        pivot = work[step, step]
        if not pivot > 1e-9 * abs(matrix[step, step]):
            return None
        row = work[step] / pivot
        work = work - work[:, step, None] * row
        work[step] = row
    return work[:, size:]
