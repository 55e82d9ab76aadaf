"""A scenario's sites, on one machine: their views, made by the real protocols, and the truth to score against."""

import json
import tempfile
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fedanon.core.arrays import Ints, Mask
from fedanon.core.errors import InputError
from fedanon.core.outputs import enters_ledger, output_of
from fedanon.core.outputs.follow_up.output import FollowUpOutput
from fedanon.core.outputs.follow_up.run import admit_follow_up, publish_follow_up
from fedanon.core.outputs.follow_up.summary import summary_of
from fedanon.core.outputs.ragged import unroll
from fedanon.core.outputs.view.files.read import read_view
from fedanon.core.outputs.view.run import Maker, admit_view, conclude_view, publish_view
from fedanon.core.outputs.view.settings import settings_of
from fedanon.core.outputs.view.tree.grow import RootRefusal
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.memory import run_among
from fedanon.core.release.load import parse_release
from fedanon.core.spec.release import Release
from fedanon.core.text import aligned
from fedanon.party.books.ledger import Ledger
from fedanon.party.outputs.follow_up.site import SiteFollowUp
from fedanon.party.outputs.view.rows import SiteRows
from fedanon.party.outputs.view.site import SiteView
from fedanon.party.prepare.preview import local_view
from fedanon.party.tables.cohort import as_supplied
from fedanon.party.tables.read import read_site
from fedanon.party.tables.table import Table
from fedanon.scenarios.attacks.reader import Reader


@dataclass(frozen=True)
class Share:
    count: int
    of: int

    @classmethod
    def where(cls, hits: ArrayLike) -> "Share":
        return cls(int(np.count_nonzero(hits)), int(np.size(hits)))

    def __str__(self) -> str:
        return f"{self.count:,} ({self.count / self.of:.1%})" if self.count else "0"


Cell = Share | int | float | str


@dataclass(frozen=True)
class Result:
    """The first row has no defence, and the rows after it have one."""

    story: str
    headings: tuple[str, ...]
    rows: dict[str, tuple[Cell, ...]]
    remark: str = ""

    def __str__(self) -> str:
        lines = [("", *self.headings)]
        for name, cells in self.rows.items():
            texts = [format(cell, {int: ",", float: ".3f"}.get(type(cell), "")) for cell in cells]
            lines.append((name, *texts, *["-"] * (len(self.headings) - len(texts))))
        table = "\n".join(aligned(lines, ["left", *["right"] * len(self.headings)]))
        return "\n\n".join(filter(None, [textwrap.fill(self.story, 100), table, textwrap.fill(self.remark, 100)]))


REFUSED = ("refused",)


@dataclass(frozen=True)
class Truth:
    """Every person once, with the row of the first site that holds them."""

    codes: dict[str, NDArray[Any]]
    supplier: NDArray[np.int64]
    held_by: NDArray[np.bool_]  # (sites, persons)
    persons_of: dict[str, NDArray[np.int64]]  # for each row of each site


@dataclass(frozen=True)
class Stage:
    release: Release
    tables: dict[str, Table]
    sources: Mapping[str, str | Path]

    @classmethod
    def read(cls, release: Release, sources: Mapping[str, str | Path]) -> Self:
        if release.view is None or not release.sensitive:
            raise InputError(
                'A scenario attacks a view\'s sensitive values. Add [view] and a role = "sensitive" column.'
            )
        if not enters_ledger(release):
            raise InputError("A scenario attacks a view that is made by cuts. Remove [view.private].")
        if release.randomized:
            raise InputError("A scenario attacks true values. Remove randomize, or measure it with `fedanon evaluate`.")
        if release.match:
            raise InputError('A scenario must know who is who. Use scope = "federation" or "site" under [person].')
        if output_of(release, FollowUpOutput):
            raise InputError("A scenario makes its own views from the start. Remove follows under [view].")
        if len(sources) < 2:
            raise InputError("A scenario needs at least two sites. Give --site NAME=SOURCE for each.")
        release = _changed(
            release, {"statistics": None, "model": None}, {"persons": None, "form": None, "supply": None}
        )
        if release.linked:  # where a layer is no default, and would hide the class of whoever is at several sites
            release = _changed(release, {}, {"layer": False})
        tables = {name: read_site(release, sources[name]).view for name in sorted(sources)}
        views = {name: table for name, table in tables.items() if table is not None}
        return cls(release, as_supplied(views, [*release.quasi, *release.sensitive]), sources)

    def with_view(self, **settings: Any) -> Self:
        """The same rows under other settings. None removes a key."""
        return type(self)(_changed(self.release, {}, settings), self.tables, self.sources)

    def with_tables(self, **tables: dict[str, Any] | None) -> Self:
        """The sources read again, with these tables of the release file replaced."""
        return self.read(_changed(self.release, tables, {}), self.sources)

    def only(self, kept: Mapping[str, Mask]) -> Self:
        """With some of each site's persons, given in the order of `truth.persons_of`."""
        tables = {}
        for site, table in self.tables.items():
            rows = unroll(table.counts)[0][kept[site]]
            ids, marks = (None if own is None else own[rows] for own in (table.ids, table.marks))
            tables[site] = Table({name: own[rows] for name, own in table.codes.items()}, np.ones_like(rows), ids, marks)
        return type(self)(self.release, tables, self.sources)

    def among(self, persons: Mask) -> Self:
        """With these persons alone, at every site that holds them."""
        return self.only({site: persons[own] for site, own in self.truth.persons_of.items()})

    def without_a_quasi_identifier(self) -> tuple[str, Self]:
        """The last quasi-identifier that the cohort does not use, and the stage without it."""
        document = self.release.document
        free = [column.name for column in self.release.quasi if column.name not in document.get("cohort", ())]
        if len(self.release.quasi) < 2 or not free:
            raise InputError(
                "This scenario adds a quasi-identifier to a view. Declare two, and one outside any [cohort]."
            )
        return free[-1], self.with_tables(
            columns={name: own for name, own in document["columns"].items() if name != free[-1]}
        )

    def following(self, first: Reader, **settings: Any) -> Self:
        """The release as a follow-up of that view. A scenario signs nothing, so there is no manifest."""
        followed = summary_of(first.release, list(self.tables), b"", first.files)
        return self.with_view(follows=followed.model_dump(), **settings)

    @property
    def k(self) -> int:
        return settings_of(self.release).k

    @property
    def secret(self) -> str:
        return self.release.sensitive[0].name

    @property
    def ell(self) -> int:
        """How many values the release means to leave possible for each person; 2 if it does not say."""
        return int(np.ceil(self.release.sensitive[0].rules.l or 2))

    def require_ids(self) -> None:
        if not self.release.linked:
            raise InputError('This scenario follows persons across sites. Add [person] with scope = "federation".')

    @cached_property
    def truth(self) -> Truth:
        tables = list(self.tables.values())
        lengths = [int(table.counts.sum()) for table in tables]
        if self.release.linked:
            ids = np.concatenate([table.ids for table in tables if table.ids is not None])
            _, kept, persons = np.unique(ids, return_index=True, return_inverse=True)
        else:
            kept = persons = np.arange(sum(lengths))
        site = np.repeat(np.arange(len(tables)), lengths)
        held_by = np.zeros((len(tables), len(kept)), bool)
        held_by[site, persons] = True
        codes = {
            name: np.concatenate([np.repeat(table.codes[name], table.counts) for table in tables])[kept]
            for name in tables[0].codes
        }
        by_site = dict(zip(self.tables, np.split(persons, np.cumsum(lengths)[:-1]), strict=True))
        return Truth(codes, site[kept], held_by, by_site)

    def separate(self) -> dict[str, Reader]:
        """The view that each site would publish alone. A site that cannot meet the requirements publishes none."""
        views = {}
        for name, table in self.tables.items():
            try:
                views[name] = Reader(self.release, local_view(self.release, table))
            except RootRefusal:
                continue
        return views

    def ledger(self, state: Path, site: str) -> Ledger:
        """A site's ledger in a scenario's own folder."""
        return Ledger(state / str(list(self.tables).index(site)), "scenario")

    def joint(
        self,
        state: Path | None = None,
        followed: Reader | None = None,
        four_seats: bool | None = None,
        linker: type[Maker] = Maker,
    ) -> Reader | None:
        """The joint view, or None if the requirements cannot be met. Without `state`, the ledgers start empty.

        A release with `follows` needs the view that is `followed`, of which each site would have kept a copy.
        `linker` is the coordinator's software for a first view.
        """
        sites, placed = tuple(self.tables), dict[str, Ints]()
        # Without [person], every row is taken for another patient, so no site shares any.
        takes_layer = self.release.person is None or settings_of(self.release).layer
        admit = admit_follow_up if followed else admit_view
        with tempfile.TemporaryDirectory(prefix="fedanon-") as scratch:

            async def protocol(ctx: Context) -> dict[str, bytes]:
                site: Any = None
                if ctx.me in sites:
                    own = self.release, self.tables[ctx.me], self.ledger(state or Path(scratch), ctx.me)
                    site = SiteFollowUp(*own, None, followed.files) if followed else SiteView(*own, None, takes_layer)
                own_state = (state or Path(scratch)) / str(ctx.seating.members.index(ctx.me))
                admitted = await admit(ctx.step("admit"), self.release, site, own_state)
                maker = linker(self.release, None) if ctx.me == ctx.seating.coordinator else None
                publish = publish_follow_up if followed else partial(publish_view, maker=maker)
                published = await publish(ctx.step("view"), self.release, site, admitted)
                conclude_view(site)
                if site and not followed:
                    placed[ctx.me] = _classes_of_persons(site.rows, self.tables[ctx.me])
                return published.files

            try:
                files = run_among(sites, protocol, len(sites) > 2 if four_seats is None else four_seats)
            except RootRefusal:
                return None
        in_layer = read_view(self.release, files).in_layer
        marked = in_layer[np.concatenate([placed[site] for site in sites])] if in_layer.any() else False
        return Reader(self.release, files, marked)


def _classes_of_persons(rows: SiteRows, table: Table) -> Ints:
    """In the order of the table's rows. One that stands for persons of both layers has the shared layer's last."""
    classes, (divided, counts, others) = np.repeat(rows.classes()[: len(table)], table.counts), rows.elsewhere()
    row, place = unroll(counts)
    classes[np.cumsum(table.counts)[divided][row] - 1 - place] = others[row]
    return classes


def _changed(release: Release, tables: dict[str, Any], view: dict[str, Any]) -> Release:
    document = release.document | tables
    document["view"] = {key: value for key, value in (document["view"] | view).items() if value is not None}
    document["columns"] = {
        name: own
        for name, own in document["columns"].items()
        if own["role"] != "statistic" or name in document.get("cohort", ())
    }
    return parse_release(json.dumps({key: value for key, value in document.items() if value is not None}).encode())
