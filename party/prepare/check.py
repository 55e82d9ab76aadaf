"""A site's dry run: what its data looks like to a release. Nothing is sent, and no ledger is touched."""

from collections.abc import Iterator
from pathlib import Path

from fedanon.core.errors import DataError, RefusedError
from fedanon.core.page.terminal import aligned
from fedanon.core.spec.folding import heading_key
from fedanon.core.spec.model import quoted
from fedanon.core.spec.release import Release
from fedanon.party.sources.mapping import Mapping, resolve
from fedanon.party.tables.encode import TWO_MEANINGS
from fedanon.party.tables.read import inspect_site
from fedanon.party.tables.table import Table


def check_site(release: Release, source: str | Path, preview: bool = True) -> Iterator[str]:
    """Lines for the site's operator. After the last, raises DataError with every problem, if there is one."""
    source, mapping = resolve(source, None)
    reading = inspect_site(release, source, mapping)
    for remark in dict.fromkeys([*_unused(release, mapping), *reading.remarks]):
        yield f"Note: {remark}"
    for found, outcome in reading.tolerated:
        yield f"Note: {found.rows:,} {'cell is' if found.rows == 1 else 'cells are'} {outcome}.\n{found}\n"
    table = next(iter(reading.tables.values()))
    persons = int(table.counts.sum())
    yield f"Rows     {reading.rows:,}"
    if reading.errors:
        count = f"{len(reading.errors)} problem{'s' * (len(reading.errors) > 1)}"
        raise DataError(f"{count} would stop this release.\n\n" + "\n\n".join(reading.errors))
    yield f"Persons  {persons:,}" + ("" if release.person else " (the release has no [person], so each row is one)")
    yield from _missing(release, list(reading.tables.values()))
    if preview and release.view and not release.view.private:
        yield _preview(release, reading.tables["view"])
    if unsettled := [found.column for found, _ in reading.tolerated if found.fault in TWO_MEANINGS]:
        yield (
            f"The release would run, but would lose cells of {', '.join(dict.fromkeys(unsettled))} that have two "
            "meanings. Settle them in the site's mapping before you approve it. Nothing was sent."
        )
    else:
        yield "The data fits the release. Nothing was sent."


def _unused(release: Release, mapping: Mapping) -> Iterator[str]:
    """One mapping serves many releases, so this is no error. But codes under a misspelt name are not applied."""
    names = [name for column in release.columns.values() for name in (column.name, column.source)]
    if release.person:
        names += filter(None, (release.person.id, release.person.order_by))
    used = set(map(heading_key, names))
    for key, table in (("columns", mapping.columns), ("codes", mapping.codes)):
        if unused := [quoted(name) for name in table if heading_key(name) not in used]:
            yield f"the mapping's `{key}` names {', '.join(unused)}, which this release does not have."


def _missing(release: Release, tables: list[Table]) -> Iterator[str]:
    shares: dict[str, tuple[str, str, str]] = {}
    for table in tables:
        for name, codes in table.codes.items():
            count = int(table.counts[codes == release.columns[name].domain.size].sum())
            shares.setdefault(name, (name, f"{count:,}", f"{count / max(int(table.counts.sum()), 1):.1%}"))
    if shares:
        yield "Missing values"
    yield from aligned(shares.values(), ("left", "right", "right"), indent="  ")


def _preview(release: Release, table: Table) -> str:
    from fedanon.core.parts.view.files.read import read_view
    from fedanon.party.prepare.preview import local_view

    try:
        view = read_view(release, local_view(release, table))
    except RefusedError:
        return "Preview  this site alone cannot meet the requirements. Together the sites may."
    return (
        f"Preview  {view.classes:,} classes and a loss of {view.loss:.3f}, for this site alone with insiders = 0. "
        "The joint view will differ."
    )
