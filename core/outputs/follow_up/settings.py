"""A follow-up has the view's keys. These are the keys of a policy that allow it."""

from collections.abc import Callable
from pathlib import Path

from fedanon.core.outputs.follow_up.check import refuse_second_readings
from fedanon.core.outputs.view.randomized import largest_randomize
from fedanon.core.outputs.view.settings import ViewSettings, listed_strata, require_todays_algorithm
from fedanon.core.spec.keys import Document, OutputKeys, allows
from fedanon.core.spec.release import Release


def _before_a_run(release: Release) -> None:
    require_todays_algorithm(release)
    refuse_second_readings(release)


def _written_out(document: Document, folder: Path, parse: Callable[[bytes], Release]) -> Document:
    if not isinstance(document["view"], dict) or "follows" not in document["view"]:
        return document
    from fedanon.core.outputs.follow_up.following import with_followed

    return with_followed(document, folder, parse)


_ALLOWED = allows("allow_follow_ups", False, "a follow-up", "which adds columns or persons to an earlier view")
KEYS = OutputKeys(ViewSettings, [listed_strata, largest_randomize, _ALLOWED], _written_out, _before_a_run)
