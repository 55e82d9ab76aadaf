"""Differentially private statistics, as an output of a release."""

from __future__ import annotations

import io
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from fedanon.core.arrays import Ints
from fedanon.core.members.roster import KEY_BITS, Roster
from fedanon.core.outputs.base import Cost, Demands, Findings, Named, Output, Plain, Published, Scale
from fedanon.core.outputs.statistics.advice import epsilon_for_width, which_noise
from fedanon.core.outputs.statistics.calibration import calibrate, largest_rho
from fedanon.core.outputs.statistics.counters import check_queries, layouts_of, settings_of
from fedanon.core.outputs.statistics.digits import QueryHistogram
from fedanon.core.outputs.statistics.files import STATISTICS, check_statistics, headings_in, is_older, table_names
from fedanon.core.outputs.statistics.losses import faults_in
from fedanon.core.outputs.statistics.persons import UNCOVERED, linking_cost, require_limit, seated_limit
from fedanon.core.outputs.statistics.plain import plain_statistics
from fedanon.core.outputs.statistics.plan import describe_statistics, total_cost
from fedanon.core.page.wording import counted
from fedanon.core.spec.release import Release
from fedanon.core.spec.shadows import Codes

if TYPE_CHECKING:
    import pandas as pd

    from fedanon.core.outputs.statistics.run import Admitted, StatisticsSite
    from fedanon.core.page.chapter import Chapter
    from fedanon.core.protocol.context import Context

MOST_IN_OUTLINE = 10


class StatisticsOutput(Output["StatisticsSite", "Admitted"]):
    table = "statistics"

    def check(self) -> None:
        require_limit(self.release, settings_of(self.release).sites_per_person, self.table)
        check_queries(self.release)
        # Two sites need the most noise, so what fits them fits any number.
        calibrate(self.release, sites=2)

    @cached_property
    def demands(self) -> Demands:
        settings = settings_of(self.release)
        return Demands(
            "statistics",
            tuple((self.release.columns[name], "statistic") for name in settings.column_names),
            settings.insiders,
            shadows=tuple({one.name: one for layout in layouts_of(self.release) for one in layout.shadows}.values()),
            epsilon=settings.epsilon,
            delta=settings.delta,
            on_allowance=settings.on_allowance,
            sites_per_person=settings.sites_per_person,
            links_persons=settings.sites_per_person is None,
            rho=largest_rho(settings.epsilon, settings.delta) if settings.delta else 0,
        )

    def related(self) -> list[tuple[str, ...]]:
        """A study's outcome with each of its other columns."""
        studies = [query for query in settings_of(self.release).query if query.event]
        return [
            tuple(filter(None, (query.time, query.event, other)))
            for query in studies
            for other in (*query.covariates, *query.by) or [None]
        ]

    def faults_in(self, codes: Codes, counts: Ints) -> list[str]:
        return [fault for layout in layouts_of(self.release) for fault in faults_in(layout, codes, counts)]

    def seated(self, sites: int, four_seats: bool) -> Release:
        limit = seated_limit(self.release, self.demands.sites_per_person, sites, four_seats)
        return self.release.with_keys(self.table, sites_per_person=limit)

    def uncovered(self) -> list[str]:
        return UNCOVERED if self.demands.links_persons else []

    def outline(self) -> list[str]:
        queries = layouts_of(self.release)
        subjects = "; ".join(query.kind.subject for query in queries[:MOST_IN_OUTLINE])
        more = f"; and {len(queries) - MOST_IN_OUTLINE} more" if len(queries) > MOST_IN_OUTLINE else ""
        return [f"Figures over all sites together, with random noise added: {subjects}{more}."]

    def plain(self, named: Named) -> Plain:
        return plain_statistics(self.release, settings_of(self.release), named)

    def plan(self, sites: int) -> dict[str, list[str]]:
        return describe_statistics(self.release, sites)

    def cost(self, scale: Scale) -> Cost:
        calibration = calibrate(self.release, scale.sites)
        if not self.demands.links_persons:
            return total_cost(len(calibration.packing(scale.key_bits)), scale)
        tables = list(map(QueryHistogram, calibration.queries))
        return linking_cost(sum(table.slabs for table in tables), sum(table.cells for table in tables), scale)

    def expect(self, scale: Scale) -> list[str]:
        queries = calibrate(self.release, scale.sites).queries
        said = {query.layout.query.name: query.layout.kind.expect(query.noises, scale.persons) for query in queries}
        widths = epsilon_for_width(self.release, scale, scale.width) if scale.width else []
        return [*which_noise(self.release, scale), *(f"{name}: {text}" for name, text in said.items() if text), *widths]

    def preload(self) -> None:
        import_module("fedanon.core.outputs.statistics.run")
        import_module("fedanon.core.outputs.statistics.report")

    async def admit(self, ctx: Context, site: StatisticsSite | None, roster: Roster, state: Path) -> Admitted:
        from fedanon.core.outputs.statistics.run import admit_statistics

        return await admit_statistics(ctx, self.release, site, state, roster.key_bits)

    def basis(self, admitted: Admitted) -> bytes:
        return admitted.rounds[0]

    async def publish(self, ctx: Context, site: StatisticsSite | None, admitted: Admitted) -> Published:
        from fedanon.core.outputs.statistics.run import publish_statistics

        return await publish_statistics(ctx, self.release, site, admitted)

    def conclude(self, site: StatisticsSite | None) -> None:
        if site is not None:
            site.conclude()

    def file_names(self) -> list[str]:
        return [STATISTICS, *table_names(self.release)]

    def verify(self, roster: Roster, sites: Sequence[str], files: Mapping[str, bytes]) -> Findings:
        unchecked = ["that the noise was drawn as stated, and that the budgets were charged"]
        if roster.key_bits < min(KEY_BITS) and not self.demands.links_persons:
            unchecked.append(f"the encryption: a key of {roster.key_bits} bits is for tests only")
        openings = check_statistics(self.release, sites, files)
        if is_older(files):
            older = "that the statistics follow from the decrypted counters: an earlier version worked them out"
            return Findings(openings, [], [older, *unchecked], is_older=True)
        return Findings(openings, ["the statistics follow from the decrypted counters"], unchecked)

    def report(self, files: Mapping[str, bytes]) -> Chapter:
        from fedanon.core.outputs.statistics.report import statistics_chapter

        return statistics_chapter(self.release, files)

    def summary(self, files: Mapping[str, bytes]) -> dict[str, str]:
        settings = settings_of(self.release)
        queries = counted(len(settings.query), "query", "queries")
        withheld = sum("withheld" in heading for heading in headings_in(files))
        price = f"at epsilon {settings.epsilon:g}, delta {settings.delta:g}"
        who = "A person counts once" if settings.counts_once else "A person of several sites counts at each"
        return {"Statistics": f"{queries} {price}" + f", {withheld} withheld" * bool(withheld) + f". {who}"}

    def frames(self, files: Mapping[str, bytes]) -> dict[str, pd.DataFrame]:
        """Each query's table by its name, with groups as text and figures as numbers."""
        import pandas as pd

        frames = {}
        for query, file in zip(settings_of(self.release).query, table_names(self.release), strict=True):
            table = frames[query.name] = pd.read_csv(io.BytesIO(files[file]), dtype=str, keep_default_na=False)
            for column in table.columns[len(query.by) :]:
                with suppress(ValueError):  # a range's label stays text
                    table[column] = pd.to_numeric(table[column])
        return frames
