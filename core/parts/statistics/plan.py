"""The statistics' part of a plan: what ε means, what it costs, and the error to expect."""

import math

from fedanon.core.parts.statistics.calibration import Calibration, NoisyQuery, calibrate
from fedanon.core.parts.statistics.counters import settings_of
from fedanon.core.parts.statistics.error import deviation, half_width, spread
from fedanon.core.spec.domain import plain
from fedanon.core.spec.release import Release

# From here an attacker who starts at even odds may end more than 95% sure.
WEAK_EPSILON = 3
WEAK_DELTA = 1e-4
_PERSONS = 1000


def belief_bound(epsilon: float, prior: float) -> float:
    """The most that an attacker can come to believe that a person is in the data: the odds grow by at most e^ε."""
    return prior / (prior + (1 - prior) * math.exp(-epsilon))


def describe_statistics(release: Release, sites: int) -> dict[str, list[str]]:
    calibration = calibrate(release, sites)
    return {
        "The statistics promise": _promises(release, calibration),
        "The statistics cost": _costs(release, calibration),
        "Expected error of the statistics, 95% of the time": [_error(query) for query in calibration.queries],
    }


def _promises(release: Release, calibration: Calibration) -> list[str]:
    settings = settings_of(release)
    epsilon, delta, rows = settings.epsilon, settings.delta, settings.sites_per_person
    change = "Adding or removing" if settings.neighbours == "add-remove" else "Adding, removing or replacing"
    items = [
        f"Differential privacy with {_price(release)}, for all queries together. "
        f"{change} one person changes the chance of any result by a factor of at most e^ε"
        f"{', plus δ' if delta else ''}.",
        f"An attacker who knows everyone else, and is 50% sure that a person is in the data, can become at most "
        f"{_percent(belief_bound(epsilon, 0.5))} sure. One who is 1% sure can reach "
        f"{_percent(belief_bound(epsilon, 0.01))}. This is differential identifiability."
        + (" With δ, a rare result can take the attacker further." if delta else ""),
        f"This holds for a person who is at no more than {rows} site{'s' * (rows > 1)}. Nothing checks that. "
        "Someone at more sites is protected less, and everyone is counted once at each of their sites."
        if release.person
        else f"This holds for a person who has no more than {rows} row{'s' * (rows > 1)} at all sites together. "
        "Nothing checks that. Someone with more rows is protected less, and every row is counted.",
        "It holds against a site that subtracts its own share of the noise."
        if settings.insiders
        else "Warning: with insiders = 0 it holds only against outsiders. A site can subtract its share of noise.",
    ]
    if epsilon >= WEAK_EPSILON:
        items.append(f"Warning: ε = {epsilon:g} is too large to mean much. Values near 1 or below are usual.")
    if delta > WEAK_DELTA:
        items.append(f"Warning: δ = {delta:g} is large. It should be far below 1 divided by the number of persons.")
    if release.view is not None and release.view.private is not None:
        items.append("The view has an ε and a δ of its own. Read together with the statistics, the two add up.")
    elif release.view is not None:
        items.append(
            "Warning: the view's exact counts are outside differential privacy. ε says nothing about the view, or "
            "about the view and the statistics read together."
        )
    return items


def _price(release: Release) -> str:
    settings = settings_of(release)
    return f"ε = {settings.epsilon:.15g}" + (f" and δ = {settings.delta:.15g}" if settings.delta else "")


def _costs(release: Release, calibration: Calibration) -> list[str]:
    settings, sites = settings_of(release), calibration.sites
    noise = (
        "discrete Laplace" if calibration.rho is None else f"discrete Gaussian, under zCDP with ρ = {calibration.rho:g}"
    )
    return [
        f"Every site's budget is charged {_price(release)}, for good. The same release again is free, and repeats "
        "the first answer even if the data has changed.",
        f"The noise is {noise}."
        + (f" Holding against an insider takes {sites}/{sites - 1} of the variance." if settings.insiders else ""),
        f"Each site encrypts {sum(part.counters for part in calibration.parts):,} noisy counters. Only their sums over "
        "all sites are decrypted.",
    ]


def _error(query: NoisyQuery) -> str:
    layout, asked, noise = query.layout, query.layout.query, query.parts[0].noise
    what = (
        asked.kind
        + (f" of {asked.column}" if asked.column else "")
        + (f" by {', '.join(asked.by)}" if asked.by else "")
    )
    if asked.kind in ("count", "sum"):
        unit = float(layout.unit) if asked.kind == "sum" else 1
        error = (
            f"±{_amount(half_width(noise) * unit)} in each cell (standard deviation {_amount(deviation(noise) * unit)})"
        )
    elif asked.kind == "ranges":
        widest = max(float(level.max()) for level in layout.tree.variances())
        error = f"up to ±{_amount(spread(noise) * math.sqrt(widest))} persons in each range"
    elif asked.kind == "quantile":
        widest = max(float(layout.tree.rank_variances(q).max()) for q in asked.q)
        error = f"up to ±{_amount(spread(noise) * math.sqrt(widest))} places in the ranking of a group's persons"
    else:
        # A group that is not well clear of the count's noise has no value, or a far larger error.
        persons = max(_PERSONS, 10 ** len(str(math.ceil(10 * spread(noise)))))
        most = _moment_error(query) / (persons - spread(noise))
        error = f"up to ±{_amount(most)} in a group of {persons:,}, and more in a smaller one"
    cells = f"{layout.cells:,} cell{'s' * (layout.cells > 1)}"
    return f"{asked.name} ({what}; {cells}; {float(query.share):.0%} of the budget): {error}.{_binning(query)}"


def _binning(query: NoisyQuery) -> str:
    """The error that is not noise, and so is in no interval."""
    layout, kind = query.layout, query.layout.query.kind
    if layout.bucket > 1:
        return f" The answer is the middle of a bucket of {layout.bucket:,} bins."
    if kind in ("count", "ranges") or not layout.number.stepped:
        return ""
    return f" Beside that, every value is first rounded down to its bin, by less than {plain(layout.number.step)}."


def _moment_error(query: NoisyQuery) -> float:
    """Times the group's size, when all its values lie at one end of the domain."""
    radius, half_step = query.layout.radius, float(query.layout.number.step) / 2
    count, total, *squares = (spread(part.noise) for part in query.parts)
    if not squares:
        return math.hypot(total, radius * count) * half_step
    return math.hypot(squares[0] / 2, 2 * radius * total, 1.5 * radius**2 * count) * half_step**2


def _amount(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def _percent(share: float) -> str:
    """Rounded up, since it is a bound."""
    return f"{math.ceil(share * 1000) / 10:g}%"
