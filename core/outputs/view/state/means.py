"""What a rounded mean is: a whole number of steps along a class's label, or of its persons."""

import numpy as np

from fedanon.core.arrays import Ints
from fedanon.core.outputs.view.state.axis import Axis, NumberAxis

MOST_STEPS = 8
MOST_VALUES = 32  # of a category that has shares
SMALLEST_CLASS = 5  # that has means

NO_FIGURE = -1

# By column, in steps. A number's is (classes, 2): its mean, from the least value of the label to the greatest, and then
# the share of missing values. Only a class with both known and missing values has a figure for that.
# A category's is (classes, values + 1): its values in declared order, and then missing.
Means = dict[str, Ints]


def has_means(axis: Axis) -> bool:
    """Whether a quasi-identifier gets a mean, or shares."""
    return isinstance(axis, NumberAxis) or axis.size <= MOST_VALUES


def steps_of(sizes: Ints) -> Ints:
    """By class, into how many steps its figures are divided, or 0 if it has none.

    A step is more than two persons, so that even a figure at either end stands for two counts besides none or all.
    """
    steps: Ints = np.minimum((sizes - 1) // 2, MOST_STEPS) * (sizes >= SMALLEST_CLASS)
    return steps
