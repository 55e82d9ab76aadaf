"""What the kinds that study an event share: one table of counts, in which a person stands in one cell at most."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fedanon.core.arrays import Floats, Ints, Mask
from fedanon.core.errors import InputError
from fedanon.core.outputs.statistics.estimates import deviation, spread
from fedanon.core.outputs.statistics.queries.base import UNFIT, QueryKind, amount
from fedanon.core.outputs.statistics.queries.blocks import Adds, Block
from fedanon.core.spec.domain import DateDomain, NumberDomain
from fedanon.core.spec.event import event_code, event_name
from fedanon.core.spec.shadows import Codes, is_unfit, units_read, units_to_end, values_of
from fedanon.crypto.noise import Noise

MAX_TABLE = 10_000
NORMAL_QUANTILE = 1.959964
_WHAT_TO_DO = "Use fewer or coarser columns, or a wider step of time"


class EventKind(QueryKind):
    """The table's axes are the covariates, the time and the event, as far as the kind has them.

    A person without a covariate is left out, as in a complete-case analysis. So is one without a time or its event,
    but that is hardly ever by chance, and counts as lost. The last bin of time is open: it has those who came through.
    """

    @cached_property
    def event(self) -> int:
        """The code of the value that is the event."""
        return event_code(self.columns[self.query.event or ""], self.query.event_is, self.query.place)

    @property
    def event_name(self) -> str:
        return event_name(self.columns[self.query.event or ""], self.event)

    @property
    def subject(self) -> str:
        return self.query.subject(self.event_name)

    @property
    def shape(self) -> tuple[int, ...]:
        time = (self.closed_bins + 1,) if self.query.time else ()
        return (*(self.domains[name].size for name in self.query.covariates), *time, 2)

    @property
    def times(self) -> NumberDomain:
        domain = self.domains[self.query.time or ""]
        assert isinstance(domain, NumberDomain), "check() refuses this"
        return domain

    @property
    def closed_bins(self) -> int:
        """The bins of time that have an end."""
        return self.times.size - self.times.top_coded

    def check(self) -> None:
        query = self.query
        for key in self.keys:
            if key != "event_is" and not getattr(query, key):
                raise InputError(f'{query.place}: kind = "{query.kind}" needs {key}. Add it.')
        names = query.column_names
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise InputError(f"{query.place}: {twice} has two uses among event, time, covariates and by. Give it one.")
        event_code(self.columns[query.event or ""], query.event_is, query.place)
        if "time" in self.keys:
            self._check_time()
        groups = math.prod(self.domains[name].size + 1 for name in query.by)
        if (cells := groups * 2 * math.prod(self.domains[name].size for name in query.own_columns[:-1])) > MAX_TABLE:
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

    def fates(self, codes: Codes, rows: int) -> Ints:
        fates, event = super().fates(codes, rows), self.columns[self.query.event or ""]
        has_event = codes[event.name] < event.domain.size
        if isinstance(event.domain, NumberDomain):  # clamping would make an event of another code
            fates[has_event & self.is_clamped(event, codes)] = UNFIT
        if self.query.time:
            time = self.columns[self.query.time]
            fates[~has_event | (codes[time.name] == time.domain.size) | (units_read(time, codes) < 0)] = UNFIT
        return fates

    def adds(self, codes: Codes) -> list[Adds]:
        happened = codes[self.query.event or ""] == self.event
        axes = [codes[name] for name in self.query.covariates]
        if self.query.time:
            time = self.columns[self.query.time]
            units = units_read(time, codes)
            # Follow-up often ends at max for everyone. They were at risk for all of the last bin that anyone was.
            came_through = (units == units_to_end(time)) | (~happened & (units >= values_of(time).size - 1))
            axes.append(np.where(came_through, self.closed_bins, codes[time.name]))
        return [Adds(np.asarray(np.ravel_multi_index([*axes, happened], self.shape), np.int64))]

    def faults_in(self, codes: Codes) -> list[str]:
        event = self.columns[self.query.event or ""]
        found = codes[event.name]
        fits = found < event.domain.size
        if isinstance(event.domain, NumberDomain):
            fits &= ~self.is_clamped(event, codes)
        has_others = np.any(is_unfit(event, codes) | ((found < event.domain.size) & ~fits))
        if not has_others or len(np.unique(found[fits] == self.event)) == 2:
            return []
        return [
            f"{event.name} has values that are not declared, and lacks declared ones, so this site seems to code the "
            f"event {self.event_name} otherwise. Translate its values under `codes` in the site's mapping."
        ]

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
