"""What a release meant by a key that it left out, if it was signed before each default was written into it."""

from contextlib import suppress
from typing import Any

from fedanon.core.errors import InputError
from fedanon.core.spec.event import event_code
from fedanon.core.spec.release import Release


def as_it_was_meant(release: Release) -> Release:
    """The settings change, and the document does not: ledgers and the shuffles in view.csv rest on its digest."""
    release = _with_second_values_as_events(release)
    view = release.view
    if view is None or view.private:
        return release
    stated, sensitive = release.document["view"], [column.name for column in release.sensitive]
    unstated = {
        "algorithm": 1,
        "randomness": 0.125,
        "means": False,
        "together": [sensitive] if len(sensitive) > 1 and view.form != "permuted" else [],
    }
    meant = {key: value for key, value in unstated.items() if key not in stated}
    if stated.get("algorithm", 1) == 1:
        meant["layer"] = False
    return release.with_keys("view", **meant)


def _with_second_values_as_events(release: Release) -> Release:
    """Where a query would now have to say which value is its event."""

    def meant(query: Any) -> Any:
        event = release.columns.get(query.event)
        if event is None or query.event_is is not None or event.domain.size != 2:
            return query
        with suppress(InputError):
            event_code(event, None, "")
            return query
        return query.model_copy(update={"event_is": event.domain.label(1)})

    statistics = release.statistics
    return release.with_keys("statistics", query=list(map(meant, statistics.query))) if statistics else release
