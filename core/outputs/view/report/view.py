"""The view's part of the report: how exposed its persons are, and how much detail is left."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup

from fedanon.core.outputs.view.draws import BUDGETS
from fedanon.core.outputs.view.files.labels import closure_labels
from fedanon.core.outputs.view.files.read import View, read_view
from fedanon.core.outputs.view.ids import warnings_from
from fedanon.core.outputs.view.plan import LAYER_SHOWS_OVERLAP
from fedanon.core.outputs.view.report.inference import LabelledClasses, add_inference
from fedanon.core.outputs.view.report.randomized import randomized_section
from fedanon.core.outputs.view.settings import ViewSettings, settings_of
from fedanon.core.outputs.view.strata import describe_strata, exact_shares, stratified
from fedanon.core.outputs.view.together import describe_groups, linked_groups
from fedanon.core.page.chapter import Books, Chapter, Knowledge, Members
from fedanon.core.page.charts import Bar, BarChart, shares_chart
from fedanon.core.page.templates import fragment, template
from fedanon.core.page.wording import counted, percent
from fedanon.core.spec.release import Release

_RISK = template(Path(__file__).with_name("reidentification.jinja"))
_TOGETHER = template(Path(__file__).with_name("together.jinja"))
_LAYERS = template(Path(__file__).with_name("layers.jinja"))
_STRATA = template(Path(__file__).with_name("strata.jinja"))
_LOSS = template(Path(__file__).with_name("loss.jinja"))


def view_chapter(
    release: Release,
    files: Mapping[str, bytes],
    regrouped: Callable[[str, LabelledClasses], LabelledClasses] = lambda name, classes: classes,
) -> Chapter:
    """The chapter on a view, from its published files. `regrouped` gives the groups that share a sensitive column."""
    view, settings = read_view(release, files), settings_of(release)

    def labels(number: int) -> dict[str, str]:
        closures = zip(view.axes, view.closures, strict=True)
        return {axis.name: closure_labels(axis, closure.take(np.array([number])))[0] for axis, closure in closures}

    # Without ids, rows are all that was counted.
    classes = LabelledClasses(view.sizes, "person" if release.person else "row", labels)
    figures = {
        f"{classes.noun}s in {counted(view.classes, 'class', 'classes')}": f"{view.persons:,}",
        "highest risk of re-identification by an outsider": f"1 in {view.sizes.min():,}",
        "of detail lost": percent(view.loss),
    }
    chapter = Chapter(
        figures,
        sections=[_reidentification(classes, settings)],
        subject="view",
        assumptions=["Of the view's columns, an attacker knows only a person's quasi-identifiers."],
        members=_members(release, settings),
        books=partial(_books, release),
    )
    if sentences := describe_groups(release):
        chapter.sections.append(_together(view, sentences, classes.noun))
    for column in release.sensitive:
        if column.randomize:
            chapter.sections.append(randomized_section(view, column))
            chapter.warnings.append(f"{column.name} is randomised: use its corrected shares, and not its counts.")
        else:
            add_inference(chapter, regrouped(column.name, classes), column, view.codes[column.name])
    remark = None
    if settings.form != "generalized":
        remark = (
            f'These are the losses of the ranges and groups that the classes span. form = "{settings.form}" '
            "publishes more than those."
        )
    elif settings.means:
        remark = (
            "These are the losses of the labels. means.json adds each class's rounded means and shares, which tell "
            "more: where in its label a class's persons mostly lie, and that some values occur in it."
        )
    chapter.sections.append(loss_section(view.losses, view.loss, remark))
    if view.in_layer.any():
        chapter.sections.append(_layers(view, classes.noun))
        if release.linked:
            chapter.warnings.append(LAYER_SHOWS_OVERLAP)
    if exact := exact_shares(view):
        shares = [[describe_strata(column), percent(exact[column.name])] for column in stratified(release)]
        chapter.sections.append(fragment(_STRATA, shares=shares, noun=classes.noun))
    return chapter


def _members(release: Release, settings: ViewSettings) -> Members:
    site, coordinator = Knowledge(), Knowledge()
    if release.linked:
        site.learned.append("One other site's padded size, or with four seats every site's.")
        coordinator.held.append(f"keyed tokens of the {'match keys' if release.match else 'ids'}")
        coordinator.learned.append(
            "Each site's padded size, how many persons each group of sites shares, and so the sum of their sizes."
        )
        coordinator.learned.append(
            f"For each matched token, at which sites {' and '.join(release.person.confirm)} agree, but no value."
            if release.person and release.person.confirm
            else "On how many match keys two rows agree, but not on which."
            if release.match
            else "Which sites' ids are a plain count from the same start."
        )
    if settings.only_new:
        coordinator.learned.append("Padded sizes and overlaps for the persons of earlier views too.")
    return Members(site, Knowledge(held=["secret shares of counts"]), coordinator)


def _books(release: Release, notes: Mapping[str, Any]) -> Books:
    overrides = [(override["site"], override["reason"]) for override in notes.get("overrides", ())]
    books = Books(notes.get(BUDGETS, {}), overrides, warnings_from(release.person, notes))
    if overrides:
        books.warnings.append(
            f"The ledger of earlier views was overridden at {', '.join(site for site, _ in overrides)}. Two views of "
            "the same persons can together single one out, and no figure here allows for that."
        )
    return books


def _reidentification(classes: LabelledClasses, settings: ViewSettings) -> Markup:
    sizes = classes.sizes
    smallest, everyone, exposed = int(sizes.min()), int(sizes.sum()), int(sizes[sizes == sizes.min()].sum())
    rows = [
        ["Highest risk, in a class of the smallest size", f"1 in {smallest:,}", percent(1, smallest)],
        ["Average risk", f"{len(sizes):,} in {everyone:,}", percent(len(sizes), everyone)],
        [
            f"{classes.noun.capitalize()}s at the highest risk",
            f"{exposed:,} of {everyone:,}",
            percent(exposed, everyone),
        ],
    ]
    return fragment(_RISK, settings=settings, facts=rows, noun=classes.noun, chart=sizes_chart(classes))


def _together(view: View, sentences: list[str], noun: str) -> Markup:
    rows = []
    for group in linked_groups(view.release):
        class_of = np.repeat(view.groups.get(group[0].name, np.arange(view.classes)), view.sizes)
        combinations = np.column_stack([class_of, *(view.codes[column.name] for column in group)])
        unique = int((np.unique(combinations, axis=0, return_counts=True)[1] == 1).sum())
        names = ", ".join(column.name for column in group)
        rows.append([f"{noun.capitalize()}s alone in their class with their {names}", percent(unique, view.persons)])
    return fragment(_TOGETHER, sentences=sentences, facts=rows)


def _layers(view: View, noun: str) -> Markup:
    """Each layer's size and loss. The view's mean loss would hide how little the small sites' persons gain."""
    rows = [
        [name, f"{view.sizes[classes].sum():,}", f"{classes.sum():,}", percent(view.loss_among(classes))]
        for name, classes in (("The large site's own", view.in_layer), ("Shared by all sites", ~view.in_layer))
    ]
    return fragment(_LAYERS, rows=rows, noun=noun, own=f"{view.in_layer.sum():,}")


def sizes_chart(classes: LabelledClasses) -> BarChart:
    """The smallest size alone, then bands that widen, and one for all the rest."""
    smallest, largest = int(classes.sizes.min()), int(classes.sizes.max())
    edges = sorted({smallest + 1, *(smallest * halves // 2 for halves in (2, 3, 4, 6, 10, 20, 40))})
    edges = [*(edge for edge in edges if edge <= largest), largest + 1]
    counts = np.bincount(np.searchsorted(edges, classes.sizes, "right") - 1, classes.sizes).astype(np.int64).tolist()
    bands = [
        (f"{low:,}" if low + 1 == high else f"{low:,} to {high - 1:,}", count)
        for (low, high), count in zip(pairwise(edges), counts, strict=True)
    ]
    return shares_chart(bands)


def loss_section(losses: Mapping[str, float], mean: float, remark: str | None) -> Markup:
    """`losses` has each quasi-identifier's loss, from 0 to 1."""
    bars = [Bar(name, loss, percent(loss)) for name, loss in losses.items()]
    return fragment(_LOSS, mean=mean, remark=remark, chart=BarChart(bars, full=1))
