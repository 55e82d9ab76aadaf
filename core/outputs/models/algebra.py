"""Linear algebra that gives the same bits on every platform, since all members must write the same files.

BLAS and LAPACK order and fuse their operations as each processor suits them, so they are not used here.
"""

import math
from dataclasses import dataclass

import numpy as np

from fedanon.core.arrays import Floats, Mask

# Information counts only if it stands this many standard deviations clear of its own blur, and of the score's.
CLEAR, CLEAR_OF_SCORE = 3, 4
# Nor does it count if earlier terms explain all but this share of it.
LEAST_OWN_SHARE = 1e-4
# A term shares another's fate if that one's doubt is this much of its variance.
ENTANGLED = 0.25


def product(matrix: Floats, vector: Floats) -> Floats:
    result: Floats = (matrix * vector).sum(axis=-1)
    return result


def sandwich(outer: Floats, inner: Floats) -> Floats:
    """outer · inner · outerᵀ, of a symmetric `inner`."""
    half = product(outer[:, None, :], inner)
    return product(half[:, None, :], outer)


@dataclass(frozen=True, eq=False)
class Inverse:
    """`is_weak` marks the terms of which too little is known, and `is_collinear` those where others are the cause."""

    matrix: Floats
    is_weak: Mask
    is_collinear: Mask


def inverted(information: Floats, blur: Floats, score_blur: Floats, unit: Floats, known: Floats) -> Inverse:
    """The inverse, built term by term. `blur` and `score_blur` are the variances of the noise in each sum.

    A term's pivot is the information that earlier terms do not explain. It is too weak if it could be noise, or if the
    score's noise would move the coefficient by over a quarter for each `unit`, as when a value has no events. It is
    then raised to that floor, which keeps Newton's steps small, and the term is marked. Where a sharper count has shown
    that a term by itself has about so much `known` information, the floor is lowered to a third of that.
    """
    size = len(information)
    matrix, doubt = np.zeros((size, size)), np.zeros(size)
    is_weak, is_collinear = np.zeros(size, np.bool_), np.zeros(size, np.bool_)
    for term in range(size):
        own = -product(matrix, information[term])  # with the 1 below: the term, less what earlier ones explain of it
        own[term] = 1
        pivot, squares = float(product(own, information[term])), own * own
        noise = 2 * product(product(blur, squares), squares) - product(np.diag(blur), squares * squares)
        swing = math.sqrt(product(score_blur, squares)) * unit[term]
        floor = max(CLEAR * math.sqrt(noise), CLEAR_OF_SCORE * swing)
        if known[term] and floor:
            alone = max(CLEAR * math.sqrt(blur[term, term]), CLEAR_OF_SCORE * math.sqrt(score_blur[term]))
            floor *= min(known[term] / 3 / alone, 1)
        floor = max(floor, LEAST_OWN_SHARE * information[term, term], 1e-9)
        matrix += own[:, None] * own / max(pivot, floor)
        if pivot < floor:
            doubt += squares / floor
            is_weak[term], is_collinear[term] = True, information[term, term] > 2 * floor
    is_entangled = ~is_weak & (doubt > ENTANGLED * np.diag(matrix))
    return Inverse(matrix, is_weak | is_entangled, is_collinear | is_entangled)
