"""The differentially private view's part of a plan: what it promises, costs and reveals."""

import math

from fedanon.core.outputs.private_view.cells import Cells
from fedanon.core.outputs.private_view.guarantee import delta_of, private_of
from fedanon.core.outputs.statistics.persons import whom_it_protects
from fedanon.core.outputs.statistics.plan import weaknesses
from fedanon.core.outputs.view.settings import ViewSettings
from fedanon.core.spec.release import Release
from fedanon.core.spec.view import exact


def describe_sampled(release: Release, sites: int) -> dict[str, list[str]]:
    """Items by heading."""
    view = release.view
    counted = f" at the sites that sampled {view.k} or more of it" if view.insiders else ""
    return {
        "The view promises": _promises(release, view),
        "The view costs": _costs(release, view),
        "The view reveals": [
            f"For each combination of labels that is kept, the exact number of sampled persons{counted}. Of any other "
            "combination, only that it was not kept. If none is kept, the members learn that and nothing is published.",
            "What is common among people with the same labels. A class may show a single sensitive value, since "
            "differential privacy hides whether one person took part, and not what holds for many.",
        ],
    }


def _promises(release: Release, view: ViewSettings) -> list[str]:
    private, delta = private_of(view), delta_of(view)
    sampler = "Each site samples" if private.sites_per_person else "The trustees together sample"
    return [
        f"Differential privacy with ε = {private.epsilon:.15g} and δ = {delta:g}, for adding or removing one person.",
        *whom_it_protects(release, private.sites_per_person),
        f"For changing the values of a person who is known to be in the data, ε is {2 * private.epsilon:g} and δ is "
        "larger. Neither bounds what this view reveals when it is read with an ordinary view of the same persons.",
        f"{sampler} every person with probability {private.rate:g}, in secret. A combination of labels, the "
        f"sensitive ones included, is published only if it has at least k = {view.k} sampled persons.",
        "The promise rests on the samples staying secret, and on levels and edges that were not chosen by looking at "
        "this data.",
        f"A site's part of a combination is left out if its sample has fewer than {view.k}, so the promise "
        "holds against the other sites too."
        if view.insiders
        else "Warning: with insiders = 0 it holds only against outsiders. A site can subtract its own sample, and may "
        "be left with a single person from another site.",
        *weaknesses(private.epsilon, delta, "Raise k until it is"),
    ]


def _costs(release: Release, view: ViewSettings) -> list[str]:
    private, cells = private_of(view), Cells(release)
    labels = ", ".join(f"{recoding.column.name} {len(recoding):,}" for recoding in cells.recodings)
    lacking = " Even a common one lacks the persons of every site that sampled too few of it." if view.insiders else ""
    return [
        f"Every site's budget is charged ε = {private.epsilon:.15g} and δ = {delta_of(view):g}, for good, even if the "
        "view turns out empty. Each launch draws a new sample and is charged, unless it finishes a stopped one.",
        f"The labels ({labels}, missing included) make {cells.size:,} combinations. One needs about "
        f"{math.ceil(view.k / exact(private.rate)):,} persons {'at one site' if view.insiders else 'in all'} for an "
        f"even chance to appear. Divide a count by {private.rate:g} to estimate the whole. Near that size, a "
        f"combination is often absent, and tends to be over-counted when it appears.{lacking}",
        "The ledger of views neither records this view nor refuses it. The budget limits it instead.",
    ]
