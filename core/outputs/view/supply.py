"""The order of supply: a person whom several sites hold is in the view with the row of the first of them."""

from collections.abc import Sequence

from fedanon.core.errors import InputError
from fedanon.core.outputs.view.settings import settings_of
from fedanon.core.spec.release import Release


def supply_order(release: Release, sites: Sequence[str]) -> tuple[str, ...]:
    """The sites that `view.supply` names, and then the others as they stand."""
    named = settings_of(release).supply
    if absent := [name for name in named if name not in sites]:
        raise InputError(
            f"view.supply names {absent[0]!r}, which is not a site of this run. The sites are {', '.join(sites)}."
        )
    return (*named, *(site for site in sites if site not in named))
