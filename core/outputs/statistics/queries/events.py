"""What the kinds that study an event share: one table of counts, in which a person stands in one cell at most."""

import math
from collections.abc import Sequence

import numpy as np

from fedanon.core.arrays import Floats, Mask
from fedanon.core.errors import InputError
from fedanon.core.outputs.statistics.estimates import deviation, spread
from fedanon.core.outputs.statistics.queries.base import QueryKind, amount
from fedanon.core.outputs.statistics.queries.blocks import Block, Rows, Totals
from fedanon.core.spec.domain import DateDomain, NumberDomain
from fedanon.crypto.noise import Noise

MAX_TABLE = 10_000
NORMAL_QUANTILE = 1.959964
_WHAT_TO_DO = "Use fewer or coarser columns, or a wider step of time"


class EventKind(QueryKind):
    """The table's axes are the covariates, the time and the event, as far as the kind has them.

    A person with a missing value in any of these is left out, as in a complete-case analysis.
    """

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.domains[name].size for name in self.query.own_columns)

    @property
    def times(self) -> NumberDomain:
        domain = self.domains[self.query.time or ""]
        assert isinstance(domain, NumberDomain), "check() refuses this"
        return domain

    @property
    def closed_bins(self) -> int:
        """The bins of time that have an end. Whoever is in a top-coded last bin came through all of these."""
        return self.times.size - self.times.top_coded

    def check(self) -> None:
        query = self.query
        for key in self.keys:
            if not getattr(query, key):
                raise InputError(f'{query.place}: kind = "{query.kind}" needs {key}. Add it.')
        names = query.column_names
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise InputError(f"{query.place}: {twice} has two uses among event, time, covariates and by. Give it one.")
        if (values := self.domains[query.event or ""].size) != 2:
            raise InputError(
                f"{query.place}: the event {query.event} has {values:,} values. It needs two, of which the second "
                "means that the event happened. Join the others with aliases, or use a flag."
            )
        if "time" in self.keys:
            self._check_time()
        groups = math.prod(self.domains[name].size + 1 for name in query.by)
        if (cells := groups * math.prod(self.shape)) > MAX_TABLE:
            raise InputError(
                f"{query.place}: its table has {cells:,} cells, and the limit is {MAX_TABLE:,}. {_WHAT_TO_DO}."
            )

    def _check_time(self) -> None:
        domain = self.domains[self.query.time or ""]
        if not isinstance(domain, NumberDomain) or isinstance(domain, DateDomain):
            raise InputError(f"{self.query.place}: time must be a number, such as days of follow-up. Choose one.")
        if not self.closed_bins:
            raise InputError(f"{self.query.place}: {self.query.time} has no bin with an end. Raise its max.")

    def counters(self) -> tuple[Block, ...]:
        return (Block("table", size=math.prod(self.shape)),)

    def count(self, rows: Rows) -> list[Totals]:
        names = self.query.own_columns
        complete = rows.where(np.all([rows.codes[name] < self.domains[name].size for name in names], axis=0))
        cell_of = np.ravel_multi_index([complete.codes[name] for name in names], self.shape)
        return [complete.histogram(np.asarray(cell_of, np.int64), math.prod(self.shape)).reshape(-1)]

    def describe(self, noises: Sequence[Noise]) -> str:
        cells = math.prod(self.shape)
        return (
            f"the results come from a table of {cells:,} counts, each within ±{amount(spread(noises[0]))}. With "
            f"{amount(self.persons_needed(noises[0]))} persons{' in a group' * bool(self.query.by)}, spread evenly, "
            "the noise adds as much variance as sampling does. Its intervals count both."
        )

    def persons_needed(self, noise: Noise) -> float:
        """A count's sampling variance is about the count itself, so this many make it equal the noise's."""
        return math.prod(self.shape) * deviation(noise) ** 2

    def expect(self, noises: Sequence[Noise], persons: int) -> str:
        groups = math.prod(self.domains[name].size for name in self.query.by)
        widening = math.sqrt(1 + groups * self.persons_needed(noises[0]) / persons)
        text = f"intervals about {widening:.2f} times as wide as without noise, and more if events or a value are rare."
        if widening > math.sqrt(2):
            text += f" Warning: the table has too many cells for its ε. {_WHAT_TO_DO}, or give it more of ε."
        return text


def noise_variance(noise: Noise) -> float:
    """Of one count. Laplace noise has long tails, so this is raised until a normal interval covers it."""
    usual = spread(noise) / NORMAL_QUANTILE
    return usual * usual


def clear_of_noise(totals: Floats, counters: Floats | int, variance: float, by: float = NORMAL_QUANTILE) -> Mask:
    """Whether sums of so many noisy counts each exceed zero by so many standard deviations of their noise."""
    clear: Mask = totals > np.maximum(by * np.sqrt(counters * variance), 0.5)
    return clear


def from_here_on(counts: Floats) -> Floats:
    """For each bin of time, on the last axis, the sum of it and all later ones."""
    return np.cumsum(counts[..., ::-1], axis=-1)[..., ::-1]
