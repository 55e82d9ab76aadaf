"""The report's part on a differentially private view, whose rows are a secret sample under fixed labels."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from fedanon.core.outputs.private_view.cells import Recoding
from fedanon.core.outputs.private_view.files import read_sampled
from fedanon.core.outputs.private_view.guarantee import delta_of, private_of
from fedanon.core.outputs.statistics.report import books_under, summing_members
from fedanon.core.outputs.view.report.inference import LabelledClasses, add_inference, add_nothing_to_infer
from fedanon.core.outputs.view.report.view import loss_section, sizes_chart
from fedanon.core.page.chapter import Chapter, Knowledge, Members
from fedanon.core.page.templates import fragment, template
from fedanon.core.page.wording import counted, percent
from fedanon.core.spec.column import Column
from fedanon.core.spec.domain import ROOT, CategoryDomain
from fedanon.core.spec.release import Release

_RISK = template(Path(__file__).with_name("report.jinja"))


def sample_chapter(release: Release, files: Mapping[str, bytes]) -> Chapter:
    """The chapter on a private view, from its published files."""
    view, private, quasi = read_sampled(release, files), private_of(release.view), len(release.quasi)
    groups = list(zip(view.cells.recodings, view.cells.split(view.kept), strict=True))

    def labels(number: int) -> dict[str, str]:
        cell = np.searchsorted(view.owners, number)
        return {recoding.column.name: recoding.label(int(own[cell])) for recoding, own in groups[:quasi]}

    classes = LabelledClasses(view.sizes, "sampled row", labels)
    figures = {
        f"sampled rows in {counted(view.classes, 'class', 'classes')}": f"{view.persons:,}",
        f"for the view, δ = {delta_of(release.view):g}": f"ε = {private.epsilon:.15g}",
        "of detail lost in the published rows": percent(view.loss),
    }
    risk = fragment(_RISK, rarest=view.counts.min(), smallest=view.sizes.min(), chart=sizes_chart(classes))
    members = Members(site=Knowledge(held=["its own sample"]), trustee=Knowledge(held=["secret shares of counts"]))
    if private.sites_per_person is None:
        members = replace(summing_members(counts_once=True), site=Knowledge())
    books = partial(books_under, "private_view")
    chapter = Chapter(figures, sections=[risk], subject="view", members=members, books=books)
    for recoding, own in groups[quasi:]:
        if len(recoding) == 1:
            add_nothing_to_infer(chapter, recoding.column, f"Every label is {ROOT}.")
        else:
            add_inference(chapter, classes, _as_published(recoding), np.repeat(own, view.counts))
    left_out = "These are the losses of the published rows. Whoever was not sampled, or was left out, is lost whole."
    chapter.sections.append(loss_section(view.losses, view.loss, left_out))
    return chapter


def _as_published(recoding: Recoding) -> Column:
    """The column whose values are the view's labels, under what is left of its hierarchy."""
    column, domain, labels = recoding.column, recoding.column.domain, len(recoding) - 1
    if isinstance(domain, CategoryDomain):
        level = recoding.level or 0
        members = np.unique(domain.ancestors[level], return_index=True)[1]
        return replace(column, domain=CategoryDomain(domain.names[level:], domain.ancestors[level:, members]))
    if labels == domain.size:
        return column
    flat = np.stack([np.arange(labels), np.zeros(labels)]).astype(np.int32)
    return replace(column, domain=CategoryDomain((tuple(map(recoding.label, range(labels))), (ROOT,)), flat))
