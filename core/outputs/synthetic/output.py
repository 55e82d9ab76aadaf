"""Synthetic data, as an output of a release."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from fedanon.core.errors import InputError
from fedanon.core.outputs.base import Cost, Demands, Findings, Named, Output, Plain, Published, Scale
from fedanon.core.outputs.statistics.persons import UNCOVERED, linking_cost, require_limit, seated_limit
from fedanon.core.outputs.statistics.plan import total_cost
from fedanon.core.outputs.synthetic.files import SYNTHETIC, read_synthetic
from fedanon.core.outputs.synthetic.plain import plain_synthetic
from fedanon.core.outputs.synthetic.plan import describe_synthetic, expected_error, rare_below
from fedanon.core.outputs.synthetic.settings import check_columns, columns_of, settings_of
from fedanon.core.outputs.synthetic.tables import LEAST_SHARE, MAX_PAIR_CELLS, noise_for
from fedanon.core.page.wording import counted
from fedanon.core.protocol.context import Context, Opening
from fedanon.core.spec.release import Release

if TYPE_CHECKING:
    from fedanon.core.members.roster import Roster
    from fedanon.core.outputs.statistics.linked import LinkedAccount
    from fedanon.core.outputs.statistics.run import Admitted
    from fedanon.core.page.chapter import Chapter

# About how many bits a packed counter takes.
_COUNTER_BITS = 36


class SyntheticOutput(Output["LinkedAccount", "Admitted"]):
    table = "synthetic"

    def check(self) -> None:
        require_limit(self.release, settings_of(self.release).sites_per_person, self.table)
        check_columns(self.release)
        if not (rho := settings_of(self.release).rho):
            raise InputError("synthetic.epsilon: with this delta it allows no counting at all. Raise it.")
        # Two sites need the most noise. Whatever the second round turns out to measure must not fail after the charge.
        noise_for(self.release, 2, rho, LEAST_SHARE)

    @property
    def demands(self) -> Demands:
        settings = settings_of(self.release)
        return Demands(
            "synthetic",
            tuple((column, "statistic") for column in columns_of(self.release)),
            settings.insiders,
            epsilon=settings.epsilon,
            delta=settings.delta,
            sites_per_person=settings.sites_per_person,
            links_persons=settings.sites_per_person is None,
            rho=settings.rho,
        )

    def seated(self, sites: int, four_seats: bool) -> Release:
        limit = seated_limit(self.release, self.demands.sites_per_person, sites, four_seats)
        return self.release.with_keys(self.table, sites_per_person=limit)

    def uncovered(self) -> list[str]:
        return UNCOVERED if self.demands.links_persons else []

    def outline(self) -> list[str]:
        return ["Counts of each column and of pairs, with random noise added, from which made-up rows are drawn."]

    def plain(self, named: Named) -> Plain:
        return plain_synthetic(self.columns, named)

    def plan(self, sites: int) -> dict[str, list[str]]:
        return describe_synthetic(self.release, sites)

    def cost(self, scale: Scale) -> Cost:
        sizes = [column.domain.size + 1 for column in self.columns]
        most_apart = scale.persons / max(rare_below(self.release, scale.sites), 1) + 1
        groups = [min(size, most_apart) for size in sizes]
        pair_cells = min((sum(groups) ** 2 - sum(size**2 for size in groups)) / 2, MAX_PAIR_CELLS)
        if self.demands.links_persons:
            return linking_cost(math.comb(len(sizes) + 1, 2), sum(sizes) + int(pair_cells), scale)
        first, second = (
            total_cost(math.ceil(cells * _COUNTER_BITS / scale.key_bits), scale) for cells in (sum(sizes), pair_cells)
        )
        return first + second

    def expect(self, scale: Scale) -> list[str]:
        return expected_error(self.release, scale.sites, scale.persons)

    def preload(self) -> None:
        import_module("fedanon.core.outputs.synthetic.run")
        import_module("fedanon.core.outputs.synthetic.report")

    async def admit(self, ctx: Context, site: LinkedAccount | None, roster: Roster, state: Path) -> Admitted:
        from fedanon.core.outputs.synthetic.run import admit_synthetic

        return await admit_synthetic(ctx, self.release, site, state, roster.key_bits)

    def basis(self, admitted: Admitted) -> bytes:
        return admitted.rounds[0]

    async def publish(self, ctx: Context, site: LinkedAccount | None, admitted: Admitted) -> Published:
        from fedanon.core.outputs.synthetic.run import publish_synthetic

        return await publish_synthetic(ctx, self.release, site, admitted)

    def conclude(self, site: LinkedAccount | None) -> None:
        if site is not None:
            site.conclude()

    def file_names(self) -> list[str]:
        return [SYNTHETIC]

    def verify(self, roster: Roster, sites: Sequence[str], files: Mapping[str, bytes]) -> Findings:
        measured = read_synthetic(self.release, files, len(sites))
        rounds = {"columns": measured.single_totals, "pairs": measured.pair_totals}
        return Findings(
            [Opening(f"{self.table}/{step}", totals) for step, totals in rounds.items() if totals],
            ["the merged values, the pairs and their noise follow from synthetic data's first round"],
            ["that synthetic data's noise was drawn as stated, and that the budgets were charged"],
        )

    def report(self, files: Mapping[str, bytes]) -> Chapter:
        from fedanon.core.outputs.synthetic.report import synthetic_chapter

        return synthetic_chapter(self.release, files)

    def summary(self, files: Mapping[str, bytes]) -> dict[str, str]:
        pairs, price = len(read_synthetic(self.release, files).pairs), self.demands
        return {
            "Synthetic": f"{counted(len(self.columns), 'column')} and {counted(pairs, 'pair')} at epsilon "
            f"{price.epsilon:g}, delta {price.delta:g}. `fedanon synthesize` makes the rows"
        }
