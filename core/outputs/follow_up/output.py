"""A follow-up, as an output of a release."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, cast

from fedanon.core.outputs.base import Cost, Demands, Named, Plain, Published, Scale
from fedanon.core.outputs.follow_up.check import check_follow_up, require_unpublished
from fedanon.core.outputs.follow_up.columns import followed_by, has_groups
from fedanon.core.outputs.follow_up.plain import plain_follow_up
from fedanon.core.outputs.follow_up.plan import describe_series
from fedanon.core.outputs.view.files.forest import read_trees
from fedanon.core.outputs.view.files.read import COARSE, NEW, PARTITION
from fedanon.core.outputs.view.output import ViewOutput
from fedanon.core.outputs.view.settings import settings_of
from fedanon.core.page.wording import counted

if TYPE_CHECKING:
    from fedanon.core.members.roster import Roster
    from fedanon.core.outputs.follow_up.run import FollowUpSite
    from fedanon.core.outputs.view.run import Admitted, ViewSite
    from fedanon.core.page.chapter import Chapter
    from fedanon.core.protocol.context import Context

UNCHECKED_COPY = "that the earlier classes and columns are those of the view that it follows: give both folders"
_OF_EARLIER_VIEWS = (
    "Not covered: the earlier views of this series keep their own guarantee, which may be that of three seats. A "
    "series has that of its weakest view."
)
_AFTER_NEW_SEATS = (
    "Not covered: if the seats have changed since the view that this one follows, or a site was restored or "
    "retired, an altered coordinator need not count the same rows as then. It must only keep every group within its "
    "published size."
)


class FollowUpOutput(ViewOutput):
    has_preview = False

    def check(self) -> None:
        super().check()
        check_follow_up(self.release)

    @property
    def demands(self) -> Demands:
        """Its cohort selects only among new persons."""
        return replace(super().demands, reads_outside_cohort=True)

    def check_headings(self, heading: Callable[[str], str]) -> None:
        super().check_headings(heading)
        require_unpublished(self.release, heading)

    def outline(self) -> list[str]:
        followed = followed_by(self.release)
        how = (
            f"their groups of at least {followed.settings.get('k')} are cut further, and their earlier sensitive "
            "values stay with the groups for which they were published. New columns and new persons may be added."
            if settings_of(self.release).refine
            else "those persons stay in their groups, and what was published of them does not change. Only new columns "
            "and new persons are added."
        )
        return [*super().outline(), f"It follows {followed.name}: {how}"]

    def uncovered(self) -> list[str]:
        return [*super().uncovered(), _OF_EARLIER_VIEWS, *[_AFTER_NEW_SEATS] * self.release.linked]

    def uncovered_in_short(self) -> list[str]:
        """A release does not say how many seats the views had that it copies."""
        return [_OF_EARLIER_VIEWS]

    def plain(self, named: Named) -> Plain:
        return plain_follow_up(self.release, named)

    def plan(self, sites: int) -> dict[str, list[str]]:
        return describe_series(self.release) | super().plan(sites)

    def cost(self, scale: Scale) -> Cost:
        remark = "A follow-up is counted as if all persons were new. Its cost grows with its trees and added columns."
        cost = super().cost(scale)
        return replace(cost, remarks=(*cost.remarks, remark))

    def preload(self) -> None:
        super().preload()
        import_module("fedanon.core.outputs.follow_up.run")
        import_module("fedanon.core.outputs.follow_up.report")

    async def admit(self, ctx: Context, site: ViewSite | None, roster: Roster, state: Path) -> Admitted:
        from fedanon.core.outputs.follow_up.run import admit_follow_up

        return await admit_follow_up(ctx, self.release, cast("FollowUpSite | None", site), state)

    async def publish(self, ctx: Context, site: ViewSite | None, admitted: Admitted) -> Published:
        from fedanon.core.outputs.follow_up.run import publish_follow_up

        return await publish_follow_up(ctx, self.release, cast("FollowUpSite | None", site), admitted)

    def file_names(self) -> list[str]:
        own = super().file_names()
        return own + [COARSE + name for name in own] * settings_of(self.release).refine

    def optional_file_names(self) -> list[str]:
        return [NEW + name for name in super().file_names()]

    def _check_files(self, files: Mapping[str, bytes], log: Sequence[bytes] | None) -> tuple[list[str], list[str]]:
        from fedanon.core.outputs.follow_up.verify import check_follow_up_files

        check_follow_up_files(self.release, files, log, None)
        checked = ["added columns stand at nodes of the earlier trees, and the view meets the rules that it can show"]
        unchecked = [UNCHECKED_COPY, "that no person is in the view twice, or in a view outside its series"]
        if settings_of(self.release).refine:
            checked.append(f"each class lies within one of {COARSE}{PARTITION}, with which its earlier values stay")
            unchecked.append("that each new class meets the earlier columns' rules, and holds nobody who has left")
        return checked, unchecked

    def report(self, files: Mapping[str, bytes]) -> Chapter:
        from fedanon.core.outputs.follow_up.report import follow_up_chapter

        return follow_up_chapter(self.release, files)

    def summary(self, files: Mapping[str, bytes]) -> dict[str, str]:
        followed = followed_by(self.release)
        trees = read_trees(files)
        new = sum(int(tree.sizes.sum()) for tree in trees[followed.trees :])
        joined = f"{new:,} new" if new else "none new, or too few so far"
        lines = {"Follows": f"{followed.name}, with all its persons and {joined}"}
        if settings_of(self.release).refine:
            now = sum(len(tree.sizes) for tree in trees[: followed.trees])
            lines["Refined"] = f"{counted(sum(followed.classes), 'class', 'classes')} into {now:,}"
        return super().summary(files) | lines

    def cautions(self) -> list[str]:
        followed, items = followed_by(self.release), super().cautions()
        if added := [column.name for column in self.release.quasi if followed.added_in(column.name) > 1]:
            items.append(
                f"A follow-up added {', '.join(added)}. Each has the means of a group of classes where means.json "
                "lists it, and else comes from its label alone."
            )
        if added := [column.name for column in self.release.sensitive if has_groups(self.release, column)]:
            is_refined = settings_of(self.release).refine or followed.refined_in
            cause = "Since a refinement, groups of classes may share" if is_refined else "A follow-up added"
            items.append(
                f"{cause} {', '.join(added)}. Each is shuffled over the classes that share its _group "
                "number, so within such a group it shows no effect of any quasi-identifier."
            )
            if is_refined and self.release.randomized:
                items.append("So a corrected mean is unbiased only over whole _group numbers, and not over one class.")
        return items
