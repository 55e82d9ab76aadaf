"""What only a site can see of a follow-up's columns, since only it knows its own headings."""

from collections.abc import Iterable

from fedanon.core.errors import DataError
from fedanon.core.outputs.follow_up.columns import added_columns, followed_by, readings_before
from fedanon.core.spec.folding import heading_key
from fedanon.core.spec.release import Release
from fedanon.party.sources.mapping import Mapping


def require_unpublished(release: Release, mapping: Mapping) -> None:
    """Raise DataError if an added column is a published one under another name, and so escapes that one's rules."""

    def headings(sources: Iterable[str]) -> set[str]:
        return {heading_key(mapping.heading(name)) for name in sources}

    for column in added_columns(release):
        if readings_before(release, column):
            continue
        for earlier in followed_by(release).columns:
            if headings(column.sources) & headings(earlier.sources):
                raise DataError(
                    f"{column.name} would be read from the column from which {earlier.name} was published. Ask for "
                    f"it to be declared as {earlier.name} was, as a fresh reading, or correct `columns` in the "
                    "site's mapping."
                )
