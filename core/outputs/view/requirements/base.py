"""The interface of a requirement on one sensitive column."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Generic, TypeVar

from fedanon.core.arrays import Ints, Mask
from fedanon.crypto.engine import Engine
from fedanon.crypto.shares import Bits, Sums

Numbers = TypeVar("Numbers", Sums, Ints)

# The secrets that a costly circuit takes at once, which bounds a trustee's memory.
_PIECE = 2**19


@dataclass(frozen=True)
class Counts(Generic[Numbers]):
    """One sensitive column's counts in many groups, of shape (slots, groups, lanes). Missing values are left out.

    The groups of a lane are parts of one class, which gives each value that it holds a slot, in declared order.
    """

    values: Numbers
    bound: int  # no group has more persons
    codes: Ints  # (slots, lanes): each slot's value. A slot that the class does not need is empty, and reads as missing
    overall: Ints | None  # the whole view's count of every value; None at the root, whose first group is the whole view
    most: Ints | None = None  # (slots, lanes): the class's own counts, which no part of it exceeds


class Requirement:
    """A predicate on a group's counts. Unless it is `pooled`, groups with no known value are failed for it."""

    # Set this if the rule on pools of values implies the rule on the values themselves: about how many equally common
    # values it asks for. Then so many pools for each of them cost little detail.
    pooled: Fraction | int | None = None
    pools_each = 8
    # If it is costly in secret, on how many of a class's candidates it is tested: see tree/shortlist.py.
    hands = 0
    # The most persons with a known value for whom its arithmetic fits 64 bits. It fails a root that has more.
    most_persons: int | None = None
    # Whether it is a form of ℓ-diversity, which the plan words first.
    is_diversity = False

    def __init__(self, name: str, promise: str) -> None:
        self.name = name  # for errors, such as "distinct l = 3"
        self.promise = promise  # for the plan, where it follows "In every class, for diagnosis: "

    def reach(self, bound: int, overall: Ints | None) -> int:
        """The largest magnitude that `holds` computes with, which decides the width of the shares."""
        return bound

    async def holds(self, engine: Engine, counts: Counts[Sums]) -> Bits:
        """The verdicts in secret, of shape (groups, lanes)."""
        raise NotImplementedError

    def shown(self, counts: Counts[Ints]) -> Mask:
        """The verdicts on published counts, of shape (groups, lanes), for `verify`."""
        raise NotImplementedError


def slices(rows: int, row: int) -> list[slice]:
    """Runs of rows, of `row` secrets each, to take one after another."""
    stride = max(_PIECE // row, 1)
    return [slice(first, first + stride) for first in range(0, rows, stride)]
