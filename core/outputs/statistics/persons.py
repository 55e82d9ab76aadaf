"""Whom a private output counts: each linked person once, or else every row. The roster decides, with the release.

Once a release is `seated`, its `sites_per_person` is None exactly where persons count once.
"""

from fedanon.core.errors import InputError
from fedanon.core.outputs.base import Cost, Scale
from fedanon.core.spec.release import Release

COUNTED_ONCE = (
    "Persons are linked by their id, and each counts once, with the row of the first site by name that holds them. So "
    "whoever is in the cohort only at a later site is left out. The promise also covers that a person leaves one site, "
    "and another's row takes its place."
)
LINKER_LEARNS = (
    "The coordinator, as linker, gets a keyed token for everyone whom a site holds. It learns how many persons each "
    "set of sites shares, which is outside ε."
)
UNCOVERED = [
    "Not covered: an altered linker can count a person at each of their sites, which weakens ε as many times.",
    "Not covered: an altered site can read from the result whether an id is at an earlier site.",
]


def can_count_once(release: Release) -> bool:
    """Matched persons cannot: one row can join two others, so its leaving would move more than one."""
    return release.person is not None and release.person.scope == "federation"


def require_limit(release: Release, stated: int | None, table: str) -> None:
    if stated is None and not can_count_once(release):
        raise InputError(
            f"{table}.sites_per_person: is required unless persons are linked by id. Give the most sites at which one "
            "person may be, which is safely the number of sites."
        )


def seated_limit(release: Release, stated: int | None, sites: int, four_seats: bool) -> int | None:
    """Three seats could not hold the linker to weights of 0 and 1, so there every row counts."""
    return None if four_seats and can_count_once(release) else stated or sites


def whom_it_protects(release: Release, rows: int | None) -> list[str]:
    """For a plan."""
    if rows is None:
        return [COUNTED_ONCE, LINKER_LEARNS]
    limit = f"is at no more than {rows} site" if release.person else f"has no more than {rows} row"
    return [
        f"This holds for a person who {limit}{'s' * (rows > 1)}{' at all sites together' * (not release.person)}. "
        "Nothing checks that, and someone with more is protected less. Results count rows, not persons: whoever is at "
        "two sites counts twice."
    ]


def linking_cost(slabs: int, cells: int, scale: Scale) -> Cost:
    """As on three seats, from which an estimate is scaled: tokens, and a pass over the weights for each slab."""
    traffic = scale.persons * (30 + 8 * slabs) + 40 * cells * scale.sites
    return Cost(25, traffic, 2e-6 * scale.persons + traffic / 100e6, memory=100 * scale.persons + 100 * cells)
