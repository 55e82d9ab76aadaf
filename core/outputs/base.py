"""What every kind of output must provide. Outside its own folder, nothing else is known of it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from fedanon.core.spec.column import Column, Role
from fedanon.core.spec.release import Release

if TYPE_CHECKING:
    import pandas as pd

    from fedanon.core.members.roster import Roster
    from fedanon.core.page.chapter import Chapter
    from fedanon.core.protocol.context import Context, Opening

# A key of the manifest's notes, if an output was made or begun on fewer seats than the roster now has: how many.
SEATS = "seats"

Site = TypeVar("Site")
Admitted = TypeVar("Admitted")


@dataclass(frozen=True)
class Scale:
    """All that an estimate knows beside the release."""

    persons: int  # at all sites together
    sites: int = 3
    round_trip: float = 0.04  # seconds, between a node and the coordinator
    bandwidth: float = 100e6  # bits a second each way, at the coordinator
    key_bits: int = 3072
    four_seats: bool = False  # outputs estimate three, and the whole is then scaled
    width: float | None = None  # of the intervals that the researcher wants


@dataclass(frozen=True)
class Cost:
    """`traffic` is the bytes that all members send, and `memory` what the busiest holds beyond its program."""

    rounds: float = 0
    traffic: float = 0
    computing: float = 0  # seconds, on the machine of docs/developer/performance.md
    memory: float = 0
    remarks: tuple[str, ...] = ()  # sentences on what the figures leave out

    def __add__(self, other: Cost) -> Cost:
        """The cost of one after the other. A remark that both make is kept once."""
        return Cost(
            self.rounds + other.rounds,
            self.traffic + other.traffic,
            self.computing + other.computing,
            max(self.memory, other.memory),
            tuple(dict.fromkeys(self.remarks + other.remarks)),
        )


@dataclass(frozen=True)
class Demands:
    """What an output asks of a site. Its books, its reader of data and the roster go by this alone."""

    kind: str  # its name in a sentence
    columns: tuple[tuple[Column, Role], ...]  # each column that is read, with the role in which it is used
    insiders: int
    links_persons: bool = False
    in_ledger: bool = False  # it shows persons with exact counts, so the ledger of views judges and enters it
    reads_outside_cohort: bool = False  # it also needs the values of persons who are not in the cohort
    # See core/spec/shadows.py. With the `unfit` of a cohort's column, those whom it cannot decide are in the table too.
    shadows: tuple[Column, ...] = ()
    fits: int = 0  # how many it adds to the book of fits
    local_epsilon: float = 0  # of its randomised values, which the budget pays for. Its counts are exact all the same
    # Under differential privacy:
    epsilon: float = 0
    delta: float = 0
    sites_per_person: int | None = None
    rho: float = 0  # its zCDP, if the noise is Gaussian
    on_allowance: bool = False  # it is a count, which runs at once where a site has set an allowance aside

    @property
    def is_private(self) -> bool:
        """Such an output is charged to the budget, and no cell may make a site refuse it."""
        return self.epsilon > 0

    @property
    def reads_alone(self) -> bool:
        """Whether one row's part in it is bounded. No cell may then make a site refuse, or bear on another."""
        return self.is_private or self.fits > 0


@dataclass(frozen=True)
class Plain:
    """An output as a lawyer reads it: short sentences about hospitals and patients, with no symbol or term of ours.

    The whole page has 300 words. It says by itself what differential privacy promises and spends.
    """

    leaves: list[str]  # what leaves the hospital
    risks: list[str] = field(default_factory=list)  # what could go wrong for a patient
    rules_out: list[str] = field(default_factory=list)  # what saying yes rules out later
    sample: list[list[str]] = field(default_factory=list)  # headings, and then two or three invented rows


# What the officer's own site calls a column, given its name in the release.
Named = Callable[[str], str]


@dataclass(frozen=True)
class Published:
    """Files by name, and notes for the manifest. Both are the same at every member."""

    files: dict[str, bytes]
    notes: dict[str, Any] = field(default_factory=dict)
    own_lines: bytes = b""  # of the log, if the output keeps its own. They come before those of `Context.open`


@dataclass(frozen=True)
class Findings:
    """What `verify` makes of one output's files: the openings that they imply, and what they can and cannot show."""

    openings: list[Opening]
    checked: list[str]
    unchecked: list[str]
    # Of an output that keeps its own log:
    own_lines: bytes = b""
    is_replayed: bool = True
    is_older: bool = False  # they have a form that no manifest of today's format may have


class Output(ABC, Generic[Site, Admitted]):
    """One output of one release. `Site` is a site's side of it, which the coordinator does not have.

    A plan needs neither the protocol nor the report, so an output imports those when they are called for.
    """

    # Its table in the release file. It also names the output's steps in a run, and its rows at a site.
    table: ClassVar[str]
    # An output that draws on the budget after another does must be admitted after it.
    admitted_last: ClassVar[bool] = False
    # Its CSV file with one row for each person, if it has one. A release has at most one such output.
    rows_file: ClassVar[str | None] = None

    def __init__(self, release: Release) -> None:
        self.release = release

    @abstractmethod
    def check(self) -> None:
        """Raise InputError if the settings make no sense. All other methods may count on this having passed."""

    @property
    @abstractmethod
    def demands(self) -> Demands: ...

    @property
    def columns(self) -> list[Column]:
        """The columns that a site reads for this output."""
        return list({column.name: column for column, _ in self.demands.columns}.values())

    def check_headings(self, heading: Callable[[str], str]) -> None:
        """Raise DataError if it may not read these columns. `heading` gives a site's own name for each."""

    def seated(self, sites: int, four_seats: bool) -> Release:
        """The release, with those of this output's settings that depend on who takes part."""
        return self.release

    def related(self) -> list[tuple[str, ...]]:
        """Pairs and triples of columns that it studies together, for synthetic data to keep. It precedes `check`."""
        return []

    def faults_in(self, codes: Mapping[str, Any], counts: Any) -> list[str]:
        """What in one site's table would spoil the result without stopping the run. Only its own `check` asks."""
        return []

    def outline(self) -> list[str]:
        """What is published, for a reader who knows no term of art. What its keys say follows."""
        return [f"An output of the kind {self.demands.kind}, which is described further down."]

    def plain(self, named: Named) -> Plain:
        """Its part of the officer's page."""
        return Plain(self.outline(), ["Its risks are given only in the exact terms. Have them explained to you."])

    def of_cohort(self) -> list[str]:
        """What it tells of who meets a cohort's conditions."""
        covered = "Differential privacy also covers whether a person meets the conditions, however few do."
        return [covered] if self.demands.is_private else []

    def uncovered(self) -> list[str]:
        """What four seats leave uncovered in it, beyond what they leave in any release."""
        return []

    def uncovered_in_short(self) -> list[str]:
        """Those of `uncovered` that even a summary must give."""
        return []

    @abstractmethod
    def plan(self, sites: int) -> dict[str, list[str]]:
        """What it promises, costs and reveals among so many sites, as sentences by heading."""

    def cost(self, scale: Scale) -> Cost | None:
        """What making it is expected to cost. Without an estimate, `plan` says that the output is not counted."""
        return None

    def expect(self, scale: Scale) -> list[str]:
        """What can be said of its error once the number of persons is known, as sentences."""
        return []

    def preload(self) -> None:
        """Import what a run needs. Members that are forked from one process then share it."""

    @abstractmethod
    async def admit(self, ctx: Context, site: Site | None, roster: Roster, state: Path) -> Admitted:
        """Every member agrees, or all raise one RefusedError. Nothing is opened or charged. `state` is the member's."""

    def basis(self, admitted: Admitted) -> bytes:
        """What the output's openings rest on beside the release. A stopped run resumes only while it is the same.

        All members get a digest of it, so it must tell nothing of one site's rows.
        """
        return b""

    @abstractmethod
    async def publish(self, ctx: Context, site: Site | None, admitted: Admitted) -> Published:
        """Awaited by every member, once all outputs are admitted."""

    def conclude(self, site: Site | None) -> None:
        """Called once the member has kept its copy of the signed release."""

    @abstractmethod
    def file_names(self) -> list[str]: ...

    def optional_file_names(self) -> list[str]:
        """Files that only some runs of the release write."""
        return []

    @abstractmethod
    def verify(self, roster: Roster, sites: Sequence[str], files: Mapping[str, bytes]) -> Findings:
        """Raise VerificationError unless the files are what this output would have published."""

    @abstractmethod
    def report(self, files: Mapping[str, bytes]) -> Chapter: ...

    @abstractmethod
    def summary(self, files: Mapping[str, bytes]) -> dict[str, str]:
        """Lines for the end of a command, by label."""

    def numeric(self, files: Mapping[str, bytes]) -> pd.DataFrame:
        """With a `rows_file`: the same rows as numbers, in the same order."""
        raise NotImplementedError

    def corrections(self, files: Mapping[str, bytes]) -> dict[str, pd.DataFrame]:
        """The tables by which an analyst corrects those numbers, by name."""
        return {}

    def cautions(self) -> list[str]:
        """The ways in which those numbers mislead an analysis."""
        return []
