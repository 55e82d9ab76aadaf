"""A follow-up's part of the report: that of any view, with added columns judged by their groups of classes."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np

from fedanon.core.arrays import Ints
from fedanon.core.outputs.follow_up.columns import followed_by
from fedanon.core.outputs.follow_up.plan import what_is_added
from fedanon.core.outputs.follow_up.stages import before_cuts
from fedanon.core.outputs.follow_up.write import coarse_files
from fedanon.core.outputs.view.files.forest import read_trees
from fedanon.core.outputs.view.files.read import WITHHELD, read_view
from fedanon.core.outputs.view.report.inference import LabelledClasses
from fedanon.core.outputs.view.report.view import view_chapter
from fedanon.core.outputs.view.settings import settings_of
from fedanon.core.page.chapter import Chapter
from fedanon.core.page.templates import fragment, template
from fedanon.core.page.wording import counted, percent
from fedanon.core.spec.release import Release

_SERIES = template(Path(__file__).with_name("series.jinja"))


def follow_up_chapter(release: Release, files: Mapping[str, bytes]) -> Chapter:
    """The chapter on a follow-up, from its published files."""
    view, followed = read_view(release, files), followed_by(release)
    groups = view.groups
    chapter = view_chapter(release, files, partial(_regrouped, groups))
    kept = read_trees(files)[: followed.trees]
    earlier = sum(int(tree.sizes.sum()) for tree in kept)
    facts = [
        ["Kept from the view that this one follows", f"{earlier:,}"],
        ["New in this view", f"{view.persons - earlier:,}" if view.persons > earlier else "none, or too few so far"],
    ]
    if settings_of(release).refine:
        coarse, now = read_view(before_cuts(release), coarse_files(files)), np.concatenate([t.sizes for t in kept])
        # A class is whole if a class of today has both its first row and its last.
        is_whole = np.diff(np.searchsorted(np.cumsum(now), np.cumsum(coarse.sizes)), prepend=-1) == 1
        facts += [
            ["Kept, and now in a smaller class", f"{int(coarse.sizes[~is_whole].sum()):,}"],
            ["Kept, and in a class that stays whole", f"{int(coarse.sizes[is_whole].sum()):,}"],
        ]
    columns = []
    for name, group_of in groups.items():
        withheld = int((group_of == WITHHELD).sum())
        alone = int((np.bincount(group_of[group_of != WITHHELD]) == 1).sum())
        shares = (percent(count, view.classes) for count in (alone, view.classes - alone - withheld, withheld))
        columns.append([name, str(followed.added_in(name)), *shares])
        if withheld:
            chapter.warnings.append(
                f"{name} is withheld in {counted(withheld, 'class', 'classes')}: even together, their persons did not "
                "meet k and its rules, or no longer did once a site subtracted its own."
            )
    chapter.sections.insert(0, fragment(_SERIES, opening=what_is_added(release), facts=facts, columns=columns))
    if release.linked and chapter.members:
        chapter.members.coordinator.learned.append("Likewise for those who have stayed at, left or joined each site.")
    return chapter


def _regrouped(groups: dict[str, Ints], name: str, classes: LabelledClasses) -> LabelledClasses:
    if name not in groups:
        return classes
    firsts = np.flatnonzero(np.diff(groups[name], prepend=WITHHELD - 1))
    lasts = np.append(firsts[1:], len(classes.sizes)) - 1

    def labels(group: int) -> dict[str, str]:
        first, last = int(firsts[group]), int(lasts[group])
        return classes.labels(first) if first == last else {"classes": f"{first} to {last}"}

    return LabelledClasses(np.add.reduceat(classes.sizes, firsts), classes.noun, labels, firsts)
