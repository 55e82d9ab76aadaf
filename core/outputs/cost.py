"""What an output of a release is expected to cost, from the size of the federation alone."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Scale:
    """All that an estimate knows beside the release."""

    persons: int  # at all sites together
    sites: int = 3
    round_trip: float = 0.04  # seconds, between a node and the coordinator
    bandwidth: float = 100e6  # bits a second each way, at the coordinator
    key_bits: int = 3072
    four_seats: bool = False  # outputs estimate three, and the whole is then scaled


@dataclass(frozen=True)
class Cost:
    """`traffic` is the bytes that all members send, and `memory` what the busiest holds beyond its program."""

    rounds: float = 0
    traffic: float = 0
    computing: float = 0  # seconds, on the machine of docs/developer/performance.md
    memory: float = 0
    remarks: tuple[str, ...] = ()  # sentences on what the figures leave out

    def __add__(self, other: "Cost") -> "Cost":
        """The cost of one after the other. A remark that both make is kept once."""
        return Cost(
            self.rounds + other.rounds,
            self.traffic + other.traffic,
            self.computing + other.computing,
            max(self.memory, other.memory),
            tuple(dict.fromkeys(self.remarks + other.remarks)),
        )
