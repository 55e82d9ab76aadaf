"""A follow-up has the view's keys. These are the keys of a policy that allow it."""

from collections.abc import Callable, Iterator
from pathlib import Path

from fedanon.core.outputs.follow_up.columns import fresh_readings
from fedanon.core.outputs.view.settings import ViewSettings, listed_strata
from fedanon.core.spec.keys import Document, OutputKeys, allows, limit
from fedanon.core.spec.release import Release


@limit("fresh_readings", list[str], [], "the published columns that a follow-up may read again")
def _listed_readings(allowed: list[str], _: object, release: Release) -> Iterator[str]:
    for column in fresh_readings(release):
        if not set(column.sources) <= set(allowed):
            yield f"{column.name} may not be a fresh reading of {' and '.join(column.sources)}"


def _written_out(document: Document, folder: Path, parse: Callable[[bytes], Release]) -> Document:
    if not isinstance(document["view"], dict) or "follows" not in document["view"]:
        return document
    from fedanon.core.outputs.follow_up.following import with_followed

    return with_followed(document, folder, parse)


_ALLOWED = allows("allow_follow_ups", False, "a follow-up", "which adds columns or persons to an earlier view")
KEYS = OutputKeys(ViewSettings, [listed_strata, _ALLOWED, _listed_readings], _written_out)
