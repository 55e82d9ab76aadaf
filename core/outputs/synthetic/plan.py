"""Synthetic data's part of a plan: what it promises, costs and is good for."""

import math
from fractions import Fraction

from fedanon.core.outputs.statistics.estimates import deviation
from fedanon.core.outputs.statistics.persons import whom_it_protects
from fedanon.core.outputs.statistics.plan import against_insiders, at_most_sure, charged, weaknesses
from fedanon.core.outputs.statistics.queries.base import amount
from fedanon.core.outputs.synthetic.settings import columns_of, settings_of
from fedanon.core.outputs.synthetic.tables import FIRST_SHARE, RARE_DEVIATIONS, first_round, noise_for
from fedanon.core.spec.release import Release

TRUST = (
    "Only single columns, pairs of columns and what `keep` names are measured. Any other relation in the rows is made "
    "up by the model, and is not to be trusted. No row is a patient, and a count of the rows does not give a valid "
    "confidence interval."
)


def describe_synthetic(release: Release, sites: int) -> dict[str, list[str]]:
    settings = settings_of(release)
    price = f"ε = {settings.epsilon:.15g} and δ = {settings.delta:.15g}"
    return {
        "The synthetic data promises": _promises(release, price),
        "The synthetic data costs": [
            charged(price, is_gaussian=True),
            "That pays for both rounds. Making rows from it costs nothing.",
        ],
        "The synthetic data shows": [
            f"Noisy counts of {', '.join(column.name for column in columns_of(release))}, each alone and in pairs. "
            f"Values with under about {amount(rare_below(release, sites))} persons are counted together in the pairs.",
            *kept_in_words(release),
            TRUST,
        ],
    }


def kept_in_words(release: Release) -> list[str]:
    sets = "; ".join(" with ".join(names) for names in settings_of(release).keep)
    return [f"These are kept, which means measured together and more exactly: {sets}."] if sets else []


def rare_below(release: Release, sites: int) -> float:
    """The noisy count under which a value is merged."""
    return RARE_DEVIATIONS * deviation(first_round(release, sites, settings_of(release).rho)[0].noise)


def expected_error(release: Release, sites: int, persons: int) -> list[str]:
    """For persons who are spread evenly over each column's values."""
    settings, sizes = settings_of(release), {column.name: column.domain.size for column in columns_of(release)}
    share = (1 - FIRST_SHARE) * Fraction(1, math.comb(len(sizes), 2) * (2 if settings.keep else 1))
    noise = deviation(noise_for(release, sites, settings.rho, share))
    items = [
        f"synthetic data: a cell of a pair is off by about {amount(noise)} persons, or {noise / persons:.2%} of all."
    ]
    least, kept = rare_below(release, sites), {name for names in settings.keep for name in names}
    if blurred := [name for name, size in sizes.items() if persons / size < least and name not in kept]:
        items.append(
            f"Warning: synthetic data has too many cells for its ε. Most values of {', '.join(blurred)} would be "
            "merged, and go with no other column. Use coarser or fewer columns, or more of ε."
        )
    return items


def _promises(release: Release, price: str) -> list[str]:
    settings = settings_of(release)
    steps = (1, 1 if settings.sites_per_person is None else 2)
    being_in, which_value = (at_most_sure(step * settings.epsilon) for step in steps)
    items = [
        f"Differential privacy with {price}, for adding or removing a person. It holds for the counts, and for any "
        "number of rows that are made from them.",
        f"An attacker who starts at 50% can become at most {being_in} sure that a person is in the data, or "
        f"{which_value} sure which of two values a known patient has. With δ, a rare result can go further.",
        *whom_it_protects(release, settings.sites_per_person),
        against_insiders(settings.insiders),
        *weaknesses(settings.epsilon, settings.delta),
    ]
    if release.statistics or (release.view and release.view.private):
        items.append("The release's other private outputs have their own ε and δ. Read together, those add to these.")
    if release.view and not release.view.private:
        items.append(
            "Warning: the view's exact counts are outside differential privacy. ε says nothing about the view, or "
            "about the view and the synthetic data read together."
        )
    return items
