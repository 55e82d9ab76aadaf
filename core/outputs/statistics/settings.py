"""Refusing a `[statistics]` whose queries make no sense, or are too large to answer."""

from fedanon.core.errors import InputError
from fedanon.core.outputs.statistics.calibration import calibrate
from fedanon.core.outputs.statistics.counters import layout_of
from fedanon.core.outputs.statistics.queries import KINDS
from fedanon.core.spec.release import Release
from fedanon.core.spec.statistics import Query

_COMMON_KEYS = ("name", "kind", "by", "weight")


def check_statistics_settings(release: Release) -> None:
    """Refuse queries that make no sense, or that are too large to answer."""
    settings = release.statistics
    if settings is None:
        return

    if settings.insiders > 1:
        raise InputError(
            "statistics.insiders: more than one is not offered, since two sites may be two trustees. Use 0 or 1."
        )
    names: set[str] = set()
    for number, query in enumerate(settings.query, 1):
        if query.kind not in KINDS:
            *others, last = map(repr, KINDS)
            raise InputError(f"statistics.query[{number}].kind: must be {', '.join(others)} or {last}.")
        if query.name in names:
            raise InputError(f"{query.place}: two queries have this name. Rename one.")
        names.add(query.name)
        _check_query(release, query)
    # Two sites need the most noise, so what fits them fits any number.
    calibrate(release, sites=2)


def _check_query(release: Release, query: Query) -> None:
    if not query.name.isprintable():
        raise InputError(f"{query.place}: the name holds a control character. Remove it.")
    for name in query.column_names:
        if name not in release.columns:
            declared = ", ".join(release.columns) or "none"
            raise InputError(f"{query.place}: there is no [columns.{name}]. Declare it, or use one of: {declared}.")
    if len(set(query.by)) < len(query.by):
        raise InputError(f"{query.place}: by names a column twice. Name it once.")
    kind = layout_of(release, query).kind
    kind.check()
    for key in query.model_dump(exclude_defaults=True, exclude={*_COMMON_KEYS, *kind.keys}):
        takers = " or ".join(f'"{name}"' for name, other in KINDS.items() if key in other.keys)
        raise InputError(f"{query.place}: {key} only goes with kind = {takers}. Remove it.")
