"""The differentially private view, as an output of a release."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from fedanon.core.outputs.base import Cost, Demands, Findings, Named, Output, Plain, Published, Scale
from fedanon.core.outputs.private_view.cells import Cells
from fedanon.core.outputs.private_view.files import check_sampled, read_sampled
from fedanon.core.outputs.private_view.guarantee import delta_of, private_of
from fedanon.core.outputs.private_view.plain import plain_sample
from fedanon.core.outputs.private_view.plan import describe_sampled
from fedanon.core.outputs.private_view.settings import check_private
from fedanon.core.outputs.statistics.persons import UNCOVERED, linking_cost, require_limit, seated_limit
from fedanon.core.outputs.view.files.read import VIEW
from fedanon.core.outputs.view.settings import UNCHECKED_INSIDERS, check_view_settings, settings_of
from fedanon.core.page.wording import counted
from fedanon.core.spec.release import Release

if TYPE_CHECKING:
    import pandas as pd

    from fedanon.core.members.roster import Roster
    from fedanon.core.outputs.private_view.run import Admitted, SampleSite
    from fedanon.core.page.chapter import Chapter
    from fedanon.core.protocol.context import Context


class PrivateViewOutput(Output["SampleSite", "Admitted"]):
    table = "view"
    admitted_last = True
    rows_file = VIEW

    def check(self) -> None:
        require_limit(self.release, private_of(self.release.view).sites_per_person, "view.private")
        check_private(self.release, settings_of(self.release))
        check_view_settings(self.release)

    @property
    def demands(self) -> Demands:
        view = settings_of(self.release)
        return Demands(
            "private view",
            tuple((column, column.role) for column in (*self.release.quasi, *self.release.sensitive)),
            view.insiders,
            epsilon=private_of(view).epsilon,
            delta=delta_of(view),
            sites_per_person=private_of(view).sites_per_person,
            links_persons=private_of(view).sites_per_person is None,
        )

    def seated(self, sites: int, four_seats: bool) -> Release:
        limit = seated_limit(self.release, self.demands.sites_per_person, sites, four_seats)
        private = private_of(self.release.view).model_copy(update={"sites_per_person": limit})
        return self.release.with_keys(self.table, private=private)

    def uncovered(self) -> list[str]:
        return UNCOVERED if self.demands.links_persons else []

    def outline(self) -> list[str]:
        return [
            "A table with one row for each person of a secret random sample, showing "
            f"{', '.join(column.name for column in self.columns)} in fixed ranges or groups. A row that occurs fewer "
            f"than {settings_of(self.release).k} times is left out."
        ]

    def plain(self, named: Named) -> Plain:
        return plain_sample(self.release, named)

    def plan(self, sites: int) -> dict[str, list[str]]:
        return describe_sampled(self.release, sites)

    def cost(self, scale: Scale) -> Cost:
        # Every combination is tallied and compared with k, about a million at a time, whoever is in it.
        cells = Cells(self.release).size
        traffic = cells * (4 * scale.sites + 35) + 1500 * (scale.sites + 1) ** 2
        computing = traffic / 100e6 + 1e-6 * scale.persons
        own = Cost(16 + 8 * cells / 2**20, traffic, computing, memory=20 * cells + 100 * scale.persons)
        return own + linking_cost(1 + cells // 2**20, cells, scale) if self.demands.links_persons else own

    def preload(self) -> None:
        import_module("fedanon.core.outputs.private_view.run")
        import_module("fedanon.core.outputs.private_view.report")

    async def admit(self, ctx: Context, site: SampleSite | None, roster: Roster, state: Path) -> Admitted:
        from fedanon.core.outputs.private_view.run import admit_sampled

        return await admit_sampled(ctx, self.release, site, state)

    def basis(self, admitted: Admitted) -> bytes:
        return admitted.rounds[0]

    async def publish(self, ctx: Context, site: SampleSite | None, admitted: Admitted) -> Published:
        from fedanon.core.outputs.private_view.run import publish_sampled

        return await publish_sampled(ctx, self.release, site, admitted)

    def conclude(self, site: SampleSite | None) -> None:
        if site is not None:
            site.conclude()

    def file_names(self) -> list[str]:
        return [VIEW]

    def verify(self, roster: Roster, sites: Sequence[str], files: Mapping[str, bytes]) -> Findings:
        unchecked = [UNCHECKED_INSIDERS] if self.demands.insiders else []
        return Findings(
            check_sampled(self.release, sites, files),
            ["the view has the release's fixed labels, and each of its rows occurs at least k times"],
            [*unchecked, "that the samples were drawn as stated and kept secret, and that the budgets were charged"],
        )

    def report(self, files: Mapping[str, bytes]) -> Chapter:
        from fedanon.core.outputs.private_view.report import sample_chapter

        return sample_chapter(self.release, files)

    def summary(self, files: Mapping[str, bytes]) -> dict[str, str]:
        sample, price = read_sampled(self.release, files), self.demands
        size = f"{counted(sample.persons, 'sampled person')} in {counted(sample.classes, 'class', 'classes')}"
        return {"View": f"{size}, loss {sample.loss:.4f}, at epsilon {price.epsilon:g}, delta {price.delta:g}"}

    def numeric(self, files: Mapping[str, bytes]) -> pd.DataFrame:
        from fedanon.core.outputs.private_view.numeric import numeric_sample

        return numeric_sample(self.release, files)

    def cautions(self) -> list[str]:
        return [
            "These rows are a sample, less its rare combinations, and their numbers come from labels alone. "
            "Rare outcomes are under-counted, and a regression can be far off."
        ]
