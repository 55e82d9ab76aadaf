"""How far a tree has grown and how long it may still take, from the opened sizes of its classes and the clock."""

import math
import time
from collections.abc import Callable

from fedanon.core.arrays import Ints
from fedanon.core.outputs.view.cost import LEVELS_A_HALVING, OFFERED
from fedanon.core.page.wording import duration

# A tree of so many classes spends about as long on its classes' bytes as on its levels' rounds.
_EVEN_CLASSES = 8000
# The speed is taken over this much of the latest work, so that levels replayed after a stop soon cease to count.
_WINDOW = 0.2
_FIRST_SECONDS = 2


class Pace:
    def __init__(self, persons: int, k: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._persons, self._k, self._clock = persons, k, clock
        self._classes_done = 0
        self._marks: list[tuple[float, float]] = []  # by level: the time, and the share of the work that was done

    def at_level(self, level: int, sizes: Ints) -> str:
        """The line of progress at the start of a level, whose open classes have these sizes."""
        now, done = self._clock(), self._share_done(level, sizes)
        text = f"view: level {level}, {1 - sizes.sum() / self._persons:.0%} of persons placed"
        earlier = [mark for mark in self._marks if mark[1] <= done - _WINDOW][-1:] or self._marks[:1]
        self._marks.append((now, done))
        self._classes_done += len(sizes)
        for then, done_then in earlier:
            if done > done_then and now - then >= _FIRST_SECONDS:
                text += f", about {duration((1 - done) * (now - then) / (done - done_then))} left"
        return text

    def _share_done(self, level: int, sizes: Ints) -> float:
        levels_left = 1 + LEVELS_A_HALVING * math.log2(int(sizes.max()) / (2 * self._k))
        classes_left = OFFERED * int(sizes.sum()) / self._k
        of_levels = (level - 1) / (level - 1 + levels_left)
        of_classes = self._classes_done / (self._classes_done + classes_left)
        weight = self._persons / (self._persons + _EVEN_CLASSES * self._k)
        return weight * of_classes + (1 - weight) * of_levels
