"""The view made by cuts, as an output of a release."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from fedanon.core.outputs.base import Demands, Findings, Output, Published
from fedanon.core.outputs.cost import Cost, Scale
from fedanon.core.outputs.view import outline
from fedanon.core.outputs.view.algorithms import algorithm_of, require_known
from fedanon.core.outputs.view.files.means import MEANS
from fedanon.core.outputs.view.files.read import PARTITION, VIEW, read_view
from fedanon.core.outputs.view.plan import describe_view
from fedanon.core.outputs.view.settings import UNCHECKED_INSIDERS, check_view_settings, settings_of
from fedanon.core.page.wording import counted

if TYPE_CHECKING:
    import pandas as pd

    from fedanon.core.members.roster import Roster
    from fedanon.core.outputs.view.run import Admitted, ViewSite
    from fedanon.core.page.chapter import Chapter
    from fedanon.core.protocol.context import Context


class ViewOutput(Output["ViewSite", "Admitted"]):
    table = "view"
    rows_file = VIEW
    # Whether one site's rows alone show what it would be like.
    has_preview = True

    def check(self) -> None:
        check_view_settings(self.release)
        require_known(settings_of(self.release).algorithm, "view.algorithm")

    @property
    def demands(self) -> Demands:
        release = self.release
        columns = tuple((column, column.role) for column in (*release.quasi, *release.sensitive))
        return Demands("view", columns, settings_of(release).insiders, links_persons=release.linked, in_ledger=True)

    def outline(self) -> list[str]:
        return outline.what_is_published(self.release)

    def of_cohort(self) -> list[str]:
        return outline.of_cohort(self.release)

    def uncovered(self) -> list[str]:
        return outline.uncovered(self.release)

    def plan(self, sites: int) -> dict[str, list[str]]:
        return describe_view(self.release, sites)

    def cost(self, scale: Scale) -> Cost:
        from fedanon.core.outputs.view.state.classes import ViewLayout

        return algorithm_of(self.release).cost(ViewLayout.of(self.release), scale)

    def preload(self) -> None:
        import_module("fedanon.core.outputs.view.run")
        import_module("fedanon.core.outputs.view.report.view")
        algorithm_of(self.release)

    async def admit(self, ctx: Context, site: ViewSite | None, roster: Roster, state: Path) -> Admitted:
        from fedanon.core.outputs.view.run import admit_view

        return await admit_view(ctx, self.release, site, state)

    def basis(self, admitted: Admitted) -> bytes:
        return admitted.proposal.id.encode() if admitted.proposal else b""

    async def publish(self, ctx: Context, site: ViewSite | None, admitted: Admitted) -> Published:
        from fedanon.core.outputs.view.run import publish_view

        return await publish_view(ctx, self.release, site, admitted)

    def conclude(self, site: ViewSite | None) -> None:
        from fedanon.core.outputs.view.run import conclude_view

        conclude_view(site)

    def file_names(self) -> list[str]:
        return [VIEW, PARTITION, MEANS] if settings_of(self.release).means else [VIEW, PARTITION]

    def verify(self, roster: Roster, sites: Sequence[str], files: Mapping[str, bytes]) -> Findings:
        unchecked = [UNCHECKED_INSIDERS] if self.demands.insiders else []
        if settings_of(self.release).means:
            unchecked.append("that each rounded mean is the true one, which takes the rows")
        return Findings(
            algorithm_of(self.release).replay(self.release, sites, files),
            ["the view follows from the tree of cuts, and meets the requirements that it can show"],
            [*unchecked, "that no person is in the view twice, or in an earlier view"],
        )

    def report(self, files: Mapping[str, bytes]) -> Chapter:
        from fedanon.core.outputs.view.report.view import view_chapter

        return view_chapter(self.release, files)

    def summary(self, files: Mapping[str, bytes]) -> dict[str, str]:
        view = read_view(self.release, files)
        size = f"{counted(view.persons, 'person')} in {counted(view.classes, 'class', 'classes')}"
        return {"View": f"{size}, loss {view.loss:.4f}"}

    def numeric(self, files: Mapping[str, bytes]) -> pd.DataFrame:
        from fedanon.core.outputs.view.files.numeric import numeric_view

        return numeric_view(read_view(self.release, files))

    def cautions(self) -> list[str]:
        return outline.cautions(self.release)
