"""The statistics' part of a plan: what ε means, what it costs, and the error to expect."""

import math
from collections.abc import Iterator

from fedanon.core.outputs.base import Cost, Scale
from fedanon.core.outputs.statistics.calibration import Calibration, NoisyQuery, calibrate
from fedanon.core.outputs.statistics.counters import settings_of
from fedanon.core.outputs.statistics.persons import whom_it_protects
from fedanon.core.page.wording import duration
from fedanon.core.spec.release import Release

# From here an attacker who starts at even odds may end more than 95% sure.
WEAK_EPSILON = 3
WEAK_DELTA = 1e-4
ROUNDS = 26
# One encryption or partial decryption at 2048 bits, which grows with the cube of the length.
_SECONDS_AT_2048 = 0.013
# Making a key of 2048 bits, on average. The candidates grow with the square of the length.
_KEY_SECONDS_AT_2048, _KEY_ROUNDS_AT_2048 = 2.4, 130


def at_most_sure(epsilon: float, prior: float = 0.5) -> str:
    """The most that an attacker can come to believe, rounded up: the odds grow by at most e^ε."""
    return f"{math.ceil(1000 * prior / (prior + (1 - prior) * math.exp(-epsilon))) / 10:g}%"


def against_insiders(insiders: int) -> str:
    if insiders:
        return "It holds against a site that subtracts its own share of the noise."
    return "Warning: with insiders = 0 it holds only against outsiders. A site can subtract its share of noise."


def charged(price: str, is_gaussian: bool) -> str:
    in_rho = " Releases with Gaussian noise add up in ρ, so a budget's first costs more and the others far less."
    return (
        f"Every site's budget is charged {price}, for good. Each launch is answered afresh and charged again, unless "
        f"it finishes one that stopped.{in_rho * is_gaussian}"
    )


def weaknesses(epsilon: float, delta: float, remedy: str = "It should be") -> Iterator[str]:
    if epsilon >= WEAK_EPSILON:
        yield f"Warning: ε = {epsilon:g} is too large to mean much. Values near 1 or below are usual."
    if delta > WEAK_DELTA:
        yield f"Warning: δ = {delta:g} is large. {remedy} far below 1 divided by the number of persons."


def describe_statistics(release: Release, sites: int) -> dict[str, list[str]]:
    """The plan's sentences, by heading."""
    calibration = calibrate(release, sites)
    return {
        "The statistics promise": _promises(release, calibration),
        "The statistics cost": _costs(release, calibration),
        "Expected error of the statistics, 95% of the time": [_error(query) for query in calibration.queries],
    }


def _promises(release: Release, calibration: Calibration) -> list[str]:
    settings = settings_of(release)
    epsilon, delta = settings.epsilon, settings.delta
    change = "Adding or removing" if not settings.replaces else "Adding, removing or replacing"
    items = [
        f"Differential privacy with {_price(release)}, for all queries together. "
        f"{change} one person changes the chance of any result by a factor of at most e^ε"
        f"{', plus δ' if delta else ''}.",
        f"An attacker who knows everyone else, and is 50% sure that a person is in the data, can become at most "
        f"{at_most_sure(epsilon)} sure. One who is 1% sure can reach "
        f"{at_most_sure(epsilon, 0.01)}. This is differential identifiability."
        + (" With δ, a rare result can take the attacker further." if delta else ""),
        "An attacker who knows that a person is in the data, and is 50% sure which of two values they have, can become "
        f"at most {at_most_sure(_replacing(release))} sure."
        + (" With δ, here too, a rare result can go further." if delta else ""),
        *whom_it_protects(release, settings.sites_per_person),
        against_insiders(settings.insiders),
        *weaknesses(epsilon, delta),
    ]
    if release.view is not None and release.view.private is not None:
        items.append(_with_private_view(release, release.view.private.epsilon))
    elif release.view is not None:
        items.append(
            "Warning: the view's exact counts are outside differential privacy. ε says nothing about the view, or "
            "about the view and the statistics read together. The view fixes the counts, and swapping the values of "
            f"two persons in one class is hidden only at ε = {2 * _replacing(release):g}."
        )
    return items


def _replacing(release: Release) -> float:
    """The ε for changing one person's values. Under add-remove that is two steps: one removal and one addition."""
    settings = settings_of(release)
    return settings.epsilon * (1 if settings.replaces else 2)


def _with_private_view(release: Release, view_epsilon: float) -> str:
    return (
        "The view has an ε and a δ of its own. For adding or removing a person, the two add up, to "
        f"ε = {settings_of(release).epsilon + view_epsilon:g}. For changing a person's values the view's ε counts "
        f"twice, whatever `neighbours` says, and together they give ε = {_replacing(release) + 2 * view_epsilon:g}."
    )


def _price(release: Release) -> str:
    settings = settings_of(release)
    return f"ε = {settings.epsilon:.15g}" + (f" and δ = {settings.delta:.15g}" if settings.delta else "")


def _costs(release: Release, calibration: Calibration) -> list[str]:
    settings, sites = settings_of(release), calibration.sites
    counters = sum(block.counters for block in calibration.blocks)
    noise = (
        "discrete Laplace" if calibration.rho is None else f"discrete Gaussian, under zCDP with ρ = {calibration.rho:g}"
    )
    return [
        charged(_price(release), is_gaussian=bool(settings.delta)),
        f"The noise is {noise}."
        + (f" Holding against an insider takes {sites}/{sites - 1} of the variance." if settings.insiders else ""),
        f"The trustees add up {counters:,} counters and the sites' noise in secret shares. Only the totals are opened."
        if settings.counts_once
        else f"Each site encrypts {counters:,} noisy counters. Only their sums over all sites are decrypted.",
    ]


def _error(query: NoisyQuery) -> str:
    layout, asked = query.layout, query.layout.query
    cells = f"{layout.cells:,} cell{'s' * (layout.cells > 1)}"
    error = layout.kind.describe(query.noises)
    return f"{asked.name} ({layout.kind.subject}; {cells}; {float(query.share):.0%} of the budget): {error}"


def total_cost(ciphertexts: int, scale: Scale) -> Cost:
    """One noisy sum, of so many ciphertexts from each site."""
    sites, length = scale.sites, scale.key_bits / 2048
    # The sites' own go to the coordinator, all of them and their sum to each trustee, and its part to every member.
    copies = sites + 3 * (sites + 1) + 3 * sites
    traffic = copies * ciphertexts * scale.key_bits / 4 + 400 * (sites + 1) ** 2
    key_seconds = _KEY_SECONDS_AT_2048 * length**4.5 + _KEY_ROUNDS_AT_2048 * length**2 * scale.round_trip
    return Cost(
        rounds=ROUNDS,
        traffic=traffic,
        computing=2 * ciphertexts * _SECONDS_AT_2048 * length**3 + 1e-6 * scale.persons,
        memory=2 * traffic + 100 * scale.persons,
        remarks=(
            f"A federation's first statistics also make its key. That is not counted here: it takes about "
            f"{duration(key_seconds)}, and by chance can take several times as long.",
        ),
    )
