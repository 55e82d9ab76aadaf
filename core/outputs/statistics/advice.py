"""What `plan` advises once it knows the number of persons: which noise, and how much ε."""

import math
from dataclasses import replace

from fedanon.core.errors import InputError
from fedanon.core.outputs.base import Scale
from fedanon.core.outputs.statistics.calibration import Calibration, NoisyQuery, boundary, calibrate, rho_fits
from fedanon.core.outputs.statistics.counters import settings_of
from fedanon.core.outputs.statistics.estimates import deviation
from fedanon.core.outputs.statistics.queries.base import amount
from fedanon.core.spec.release import Release

MOST_QUERIES = 12
# The noise is tried from so many times less to so many times more.
_REACH = 1e4


def which_noise(release: Release, scale: Scale) -> list[str]:
    """At the release's ε. Without a δ of its own, that is a power of ten well under one in the number of persons."""
    settings = settings_of(release)
    delta = settings.delta or 10.0 ** -max(len(str(scale.persons)) + 1, 6)
    try:
        laplace, gaussian = (calibrate(release.with_keys("statistics", delta=own), scale.sites) for own in (0, delta))
    except InputError:  # the other noise would overflow
        return []
    pairs = zip(laplace.queries, gaussian.queries, strict=True)
    logs = [math.log(_deviation(other) / _deviation(one)) for one, other in pairs]
    ratio, of_gaussian = math.exp(sum(logs) / len(logs)), f"Gaussian noise, with delta = {delta:g},"
    if ratio < 1:
        step = "Keep delta." if settings.delta else "Add that line under [statistics]."
        return [f"{of_gaussian} is the more accurate: Laplace noise is {1 / ratio:.2f} times as large. {step}"]
    step = "Remove delta" if settings.delta else "Leave delta out"
    return [
        f"Laplace noise is the more accurate: {of_gaussian} is {ratio:.2f} times as large. {step}, unless the sites' "
        "budgets must hold many releases."
    ]


def epsilon_for_width(release: Release, scale: Scale, wanted: float) -> list[str]:
    """For each query: the release's ε at which its intervals are that wide, if persons are spread evenly."""
    calibration, delta = calibrate(release, scale.sites), settings_of(release).delta
    items = []
    for query in calibration.queries[:MOST_QUERIES]:
        kind, name = query.layout.kind, query.layout.query.name
        persons = scale.persons / math.prod(domain.size for domain in query.layout.by)

        def width(times: float, query: NoisyQuery = query, persons: float = persons) -> float:
            noises = [replace(noise, scale=noise.scale * times) for noise in query.noises]
            return 2 * query.layout.kind.reach(noises, persons)

        if width(1 / _REACH) > wanted:
            items.append(f"{name}: no ε gives an interval {wanted:g} wide{kind.measure}. It needs more persons.")
            continue
        times = boundary(lambda times: width(times) <= wanted, 1 / _REACH, _REACH)
        epsilon = _gaussian_epsilon(calibration, times, delta) if delta else settings_of(release).epsilon / times
        now = amount(width(1)) if math.isfinite(width(1)) else "unbounded"
        items.append(f"{name}: an interval {wanted:g} wide{kind.measure} needs ε = {_up(epsilon)}. It is now {now}.")
    return items


def _deviation(query: NoisyQuery) -> float:
    return max(deviation(query.noises[0]), 1e-9)


def _gaussian_epsilon(calibration: Calibration, times: float, delta: float) -> float:
    """The least ε that allows noise so many times as large."""
    rho = (calibration.rho or 0) / times**2
    return boundary(lambda epsilon: rho_fits(rho, epsilon, delta), 1e9, 1e-9)


def _up(epsilon: float) -> str:
    """To two digits, and no less."""
    unit = 10.0 ** (math.floor(math.log10(epsilon)) - 1)
    return f"{math.ceil(epsilon / unit) * unit:.3g}"
