"""Whether a site's ids look as if the site had handed them out itself, one after another."""

import re
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

_FEWEST, _SAMPLE = 5, 2000
_LEAST_DENSITY = 2 / 3
_COUNTER = re.compile(r"(.*?)(\d{1,18})(\D*)", re.DOTALL)


def counting_origin(ids: NDArray[Any]) -> str:
    """The round number at which these distinct ids start, with the text around it. Empty unless they are a counter.

    They are one if most differ only in their last number, and those take over two thirds of the numbers that they span.
    The origin is rounded down to a power of ten of at most half their count, so that a few missing ids do not move it.
    """
    step = max(1, len(ids) // _SAMPLE)
    found = [match.groups() for text in ids[::step].tolist() if (match := _COUNTER.fullmatch(text))]
    if len(found) < _FEWEST:
        return ""
    [(pattern, count)] = Counter((before, after) for before, _, after in found).most_common(1)
    if 2 * count * step <= len(ids):
        return ""
    numbers = np.sort([int(number) for before, number, after in found if (before, after) == pattern])
    # The middle alone is measured, since a few test patients often have numbers far from the rest.
    margin = count // 10
    low, high = int(numbers[margin]), int(numbers[-1 - margin])
    if (count - 2 * margin) * step <= _LEAST_DENSITY * (high - low + 1):
        return ""
    first = int(numbers[numbers >= low - (high - low) // 2][0])
    unit = 10 ** (len(str(max(1, count * step // 2))) - 1)
    # Counting from 0 and from 1 are the same, however few the ids.
    return repr((*pattern, first // max(unit, 10) * max(unit, 10)))
