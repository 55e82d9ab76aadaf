"""What a release promises, costs and reveals, in plain words and without any data."""

import textwrap

from fedanon.core.errors import InputError
from fedanon.core.outputs import outputs_of, seated
from fedanon.core.release import guarantee
from fedanon.core.release.definitions import COHORT_HEADING, who_is_included
from fedanon.core.release.outline import outline, purpose_of
from fedanon.core.spec.builtin import preset_warnings
from fedanon.core.spec.release import Release
from fedanon.core.text import printable

ASSUMED_SITES = 3
ASSUMPTIONS_HEADING = "All of this assumes"
_WIDTH = 100

Sections = dict[str, list[str]]  # sentences by heading, in the order in which they are read


def describe(release: Release, sites: int | None = None, four_seats: bool = False) -> str:
    """The plan for whoever writes a release file. An officer's also says how it stands with their site's rules."""
    if sites is not None and sites < 2:
        raise InputError("a release takes at least two sites.")
    release = seated(release, sites or ASSUMED_SITES, four_seats)
    count = f"Sites: {sites}." if sites else f"Sites: figures are for {ASSUMED_SITES}. Use --sites for another number."
    start = {f"Release {release.name}": [*purpose_of(release), count]} | outline(release, [])
    return as_text(start | details(release, sites or ASSUMED_SITES, four_seats))


def details(release: Release, sites: int, four_seats: bool) -> Sections:
    """What each output promises, costs and reveals, in exact terms."""
    release = seated(release, sites, four_seats)
    sections: Sections = {COHORT_HEADING: who_is_included(release)} if release.cohort else {}
    for output in outputs_of(release):
        sections |= output.plan(sites)
    if warnings := preset_warnings(release):
        sections["ZIP codes"] = [f"Warning: {warning}" for warning in warnings]
    sections[guarantee.HEADING] = guarantee.in_full(release, four_seats)
    return sections | {ASSUMPTIONS_HEADING: [guarantee.assumption(four_seats)]}


def as_text(sections: Sections) -> str:
    """For a terminal."""
    return "\n\n".join("\n".join([printable(title), *map(_item, items)]) for title, items in sections.items()) + "\n"


def _item(text: str) -> str:
    return textwrap.fill(
        printable(text), _WIDTH, initial_indent="  - ", subsequent_indent="    ", break_on_hyphens=False
    )
