"""What a whole release is expected to cost, without any data."""

import math
from dataclasses import dataclass, replace

from fedanon.core.errors import InputError
from fedanon.core.outputs import outputs_of, seated
from fedanon.core.outputs.base import Cost, Scale
from fedanon.core.page.wording import duration
from fedanon.core.spec.release import Release

MOST_PERSONS = 2**32
_PROGRAM_BYTES = 125e6

# What four seats take, as a multiple of what three take. Fitted to the runs of `benchmarks.estimates`.
FOUR_SEAT_BYTES, FOUR_SEAT_COMPUTING, FOUR_SEAT_MEMORY = 2.3, 2.0, 1.7
FOUR_SEAT_ROUNDS, FOUR_SEAT_ROUNDS_LINKED = 1.15, 1.6


@dataclass(frozen=True)
class Estimate:
    """`traffic` is the bytes that all members send, and `memory` the bytes of the largest process."""

    scale: Scale
    seconds: float
    traffic: float
    rounds: int
    memory: float
    remarks: tuple[str, ...]

    @property
    def figures(self) -> dict[str, str]:
        """Each figure in words, by its label."""
        return {
            "Time": f"about {duration(self.seconds)} from the last approval",
            "Traffic": f"about {_size(self.traffic)}, all of it through the coordinator",
            "Rounds": f"about {_two_digits(self.rounds)}",
            "Memory": f"about {_size(self.memory)} at the busiest member",
        }

    @property
    def assumptions(self) -> str:
        scale = self.scale
        return (
            f"This is for {scale.persons:,} persons at {scale.sites} sites, a round trip of "
            f"{scale.round_trip * 1e3:g} ms and {scale.bandwidth / 1e6:g} Mbit/s. It is a model that sees no data, and "
            "leaves out a slow database and a node's wait for `ready_every`."
        )


def estimate(release: Release, scale: Scale) -> Estimate:
    if not 1 <= scale.persons <= MOST_PERSONS:
        raise InputError(f"The number of persons must be from 1 to {MOST_PERSONS:,}.")
    if not (0 <= scale.round_trip <= 60 and 1e3 <= scale.bandwidth < math.inf):
        raise InputError("The round trip must be from 0 to 60,000 ms, and the bandwidth at least 0.001 Mbit/s.")
    release = seated(release, scale.sites, scale.four_seats)
    # Starting, and signing.
    total = Cost(rounds=4, traffic=300 * (scale.sites + 1) ** 2, computing=1 + 0.15 * scale.sites)
    for output in outputs_of(release):
        total += output.cost(scale) or Cost(
            remarks=(f"The {output.demands.kind} has no estimate, and is not counted.",)
        )
    if scale.four_seats:
        total = _with_four_seats(release, total)
    # A message goes to the coordinator and on from there, which together make one round trip.
    seconds = total.computing + total.rounds * scale.round_trip + 8 * total.traffic / scale.bandwidth
    return Estimate(scale, seconds, total.traffic, round(total.rounds), _PROGRAM_BYTES + total.memory, total.remarks)


def _with_four_seats(release: Release, three: Cost) -> Cost:
    is_linked = any(output.demands.links_persons for output in outputs_of(release))
    return replace(
        three,
        rounds=three.rounds * (FOUR_SEAT_ROUNDS_LINKED if is_linked else FOUR_SEAT_ROUNDS),
        traffic=three.traffic * FOUR_SEAT_BYTES,
        computing=three.computing * FOUR_SEAT_COMPUTING,
        memory=three.memory * FOUR_SEAT_MEMORY,
    )


def _two_digits(number: float) -> str:
    return f"{float(f'{number:.2g}'):,.10g}"


def _size(size: float) -> str:
    unit, length = next((pair for pair in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6)) if size >= pair[1]), ("kB", 1e3))
    return f"{_two_digits(size / length)} {unit}"
