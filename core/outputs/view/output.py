"""The view made by cuts, as an output of a release."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from fedanon.core.outputs.base import Cost, Demands, Findings, Named, Output, Plain, Published, Scale
from fedanon.core.outputs.view import outline, randomized
from fedanon.core.outputs.view.files.means import MEANS
from fedanon.core.outputs.view.files.read import PARTITION, VIEW, read_view
from fedanon.core.outputs.view.plain import plain_view
from fedanon.core.outputs.view.plan import describe_view
from fedanon.core.outputs.view.settings import UNCHECKED_INSIDERS, check_view_settings, settings_of
from fedanon.core.page.wording import counted
from fedanon.core.spec.view import exact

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
        randomized.check_randomized(self.release)

    @property
    def demands(self) -> Demands:
        release = self.release
        columns = tuple((column, column.role) for column in (*release.quasi, *release.sensitive))
        drawn = float(sum(exact(column.randomize or 0) for column in release.randomized))
        insiders = settings_of(release).insiders
        return Demands("view", columns, insiders, links_persons=release.linked, in_ledger=True, local_epsilon=drawn)

    def check_headings(self, heading: Callable[[str], str]) -> None:
        randomized.require_own_headings(self.release, heading)

    def outline(self) -> list[str]:
        return outline.what_is_published(self.release)

    def of_cohort(self) -> list[str]:
        return outline.of_cohort(self.release)

    def related(self) -> list[tuple[str, ...]]:
        groups = self.release.view.together or ()
        return [names for group in groups for names in itertools.combinations(group, 3 if len(group) == 3 else 2)]

    def uncovered(self) -> list[str]:
        return outline.uncovered(self.release)

    def plain(self, named: Named) -> Plain:
        return plain_view(self.release, named)

    def plan(self, sites: int) -> dict[str, list[str]]:
        return describe_view(self.release, sites)

    def cost(self, scale: Scale) -> Cost:
        from fedanon.core.outputs.view.cost import tree_cost
        from fedanon.core.outputs.view.state.classes import ViewLayout

        return tree_cost(ViewLayout.of(self.release), scale)

    def expect(self, scale: Scale) -> list[str]:
        return [randomized.expected_error(column, scale.persons) for column in self.release.randomized]

    def preload(self) -> None:
        import_module("fedanon.core.outputs.view.run")
        import_module("fedanon.core.outputs.view.report.view")

    async def admit(self, ctx: Context, site: ViewSite | None, roster: Roster, state: Path) -> Admitted:
        from fedanon.core.outputs.view.run import admit_view

        return await admit_view(ctx, self.release, site, state)

    def basis(self, admitted: Admitted) -> bytes:
        return admitted.record.view.encode()

    async def publish(self, ctx: Context, site: ViewSite | None, admitted: Admitted) -> Published:
        from fedanon.core.outputs.view.run import publish_view

        return await publish_view(ctx, self.release, site, admitted)

    def conclude(self, site: ViewSite | None) -> None:
        from fedanon.core.outputs.view.run import conclude_view

        conclude_view(site)

    def file_names(self) -> list[str]:
        return [VIEW, PARTITION, MEANS] if settings_of(self.release).means else [VIEW, PARTITION]

    def verify(self, roster: Roster, sites: Sequence[str], files: Mapping[str, bytes]) -> Findings:
        from fedanon.core.outputs.view.log.view_log import REPEAT_WITHOUT_FACTS, names_questions, view_lines
        from fedanon.core.protocol.context import OPENED

        lines = view_lines(files[OPENED])
        is_replayed = names_questions(lines)
        checked, unchecked = self._check_files(files, lines if is_replayed else None)
        unchecked += [UNCHECKED_INSIDERS] * self.demands.insiders
        unchecked += ["that each rounded mean is the true one, which takes the rows"] * settings_of(self.release).means
        unchecked += [randomized.UNCHECKED] * bool(self.release.randomized)
        is_older = not is_replayed and lines != [REPEAT_WITHOUT_FACTS]
        return Findings([], checked, unchecked, b"".join(lines), is_replayed, is_older)

    def _check_files(self, files: Mapping[str, bytes], log: Sequence[bytes] | None) -> tuple[list[str], list[str]]:
        """What was checked, and what cannot be."""
        from fedanon.core.outputs.view.verify import check_view

        check_view(self.release, files, log)
        return (
            ["the view follows from the tree of cuts, and meets the requirements that it can show"],
            ["that the best cuts won", "that no person is in the view twice, or in an earlier view"],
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

    def corrections(self, files: Mapping[str, bytes]) -> dict[str, pd.DataFrame]:
        from fedanon.core.outputs.view.files.numeric import corrections_of

        return corrections_of(read_view(self.release, files)) if self.release.randomized else {}

    def cautions(self) -> list[str]:
        return outline.cautions(self.release)
