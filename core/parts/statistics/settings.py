"""Refusing a `[statistics]` whose queries make no sense, or are too large to answer."""

from fedanon.core.errors import InputError
from fedanon.core.parts.statistics.calibration import calibrate
from fedanon.core.spec.domain import DateDomain, NumberDomain
from fedanon.core.spec.release import Release
from fedanon.core.spec.statistics import Query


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
    for query in settings.query:
        if query.name in names:
            raise InputError(f"{query.place}: two queries have this name. Rename one.")
        names.add(query.name)
        _check_query(release, query)
    # Two sites need the most noise, so what fits them fits any number.
    calibrate(release, sites=2)


def _check_query(release: Release, query: Query) -> None:
    if not query.name.isprintable():
        raise InputError(f"{query.place}: the name holds a control character. Remove it.")
    for name in (query.column, *query.by):
        if name is not None and name not in release.columns:
            declared = ", ".join(release.columns) or "none"
            raise InputError(f"{query.place}: there is no [columns.{name}]. Declare it, or use one of: {declared}.")
    if len(set(query.by)) < len(query.by):
        raise InputError(f"{query.place}: by names a column twice. Name it once.")
    if query.kind == "quantile" and not query.q:
        raise InputError(f"{query.place}: a quantile needs q. Add, for example, q = [0.25, 0.5, 0.75].")
    if query.kind != "quantile" and query.q:
        raise InputError(f'{query.place}: q only goes with kind = "quantile". Remove it.')
    if query.kind == "count":
        if query.column is not None:
            raise InputError(f'{query.place}: a count takes no column. To count by value, use by = ["{query.column}"].')
    elif query.column is None:
        raise InputError(f'{query.place}: kind = "{query.kind}" needs a number to work on. Add column = "...".')
    elif not isinstance(domain := release.columns[query.column].domain, NumberDomain):
        raise InputError(f'{query.place}: {query.column} is a category. Use kind = "count" with by, or pick a number.')
    elif isinstance(domain, DateDomain) and query.kind not in ("quantile", "ranges"):
        raise InputError(f'{query.place}: {query.column} is a date. Use kind = "quantile" or "ranges".')
