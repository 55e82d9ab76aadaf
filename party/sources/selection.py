"""The site's row filter. It is decided on distinct texts, so that a file and a database agree."""

from collections.abc import Sequence

from fedanon.core.errors import DataError
from fedanon.core.spec.model import quoted, suggestion
from fedanon.core.spec.spelling import text_key
from fedanon.party.sources.headings import find_columns
from fedanon.party.sources.mapping import Mapping


def filter_columns(source: str, headings: Sequence[str], mapping: Mapping) -> dict[str, int]:
    """The place among `headings` of each column that the filter names. All must be there."""
    wanted = [*mapping.where, *mapping.where_not]
    found = find_columns(source, headings, wanted)
    for name in wanted:
        if name not in found:
            advice = suggestion(name, headings) if headings else "Check the mapping."
            raise DataError(f"{source}: the row filter needs a column {quoted(name)}, and there is none. {advice}")
    return found


def unmatched(source: str, heading: str, texts: Sequence[str], mapping: Mapping) -> list[str]:
    """Notices of listed values that no row has. One spelled otherwise here would let in patients who opted out."""
    held = set(map(text_key, texts))
    return [
        f"{source}, {heading}: no row has {', '.join(map(quoted, lacking))}, which `{key}` lists. Check the spelling."
        for key, table in (("where", mapping.where), ("where_not", mapping.where_not))
        if (lacking := [value for value in table.get(heading, ()) if text_key(value) not in held])
    ]


def passes(heading: str, texts: Sequence[str], mapping: Mapping) -> list[bool]:
    """For each of a column's distinct texts, whether the filter keeps the rows that hold it."""
    only = set(map(text_key, mapping.where[heading])) if heading in mapping.where else None
    barred = set(map(text_key, mapping.where_not.get(heading, ())))
    return [(only is None or key in only) and key not in barred for key in map(text_key, texts)]
