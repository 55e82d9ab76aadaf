"""The site's row filter. It is decided on distinct texts, so that a file and a database agree."""

from collections.abc import Sequence
from dataclasses import dataclass

from fedanon.core.errors import DataError
from fedanon.core.spec.folding import TRUTH
from fedanon.core.spec.model import quoted, suggestion
from fedanon.core.spec.spelling import text_key
from fedanon.party.sources.mapping import Mapping, find_columns


def filter_columns(source: str, headings: Sequence[str], mapping: Mapping) -> dict[str, int]:
    """The place among `headings` of each column that the filter names. All must be there."""
    wanted = [*mapping.where, *mapping.where_not]
    found = find_columns(source, headings, wanted)
    for name in wanted:
        if name not in found:
            advice = suggestion(name, headings) if headings else "Check the mapping."
            raise DataError(f"{source}: the row filter needs a column {quoted(name)}, and there is none. {advice}")
    return found


@dataclass(frozen=True)
class Selection:
    """What the filter makes of one column."""

    passes: list[bool]  # for each distinct text, whether the rows that hold it are kept
    notices: list[str]


def select(
    source: str, heading: str, texts: Sequence[str], stored: dict[str, str], mapping: Mapping, alone: bool
) -> Selection:
    """A listed value matches a text, the code that is `stored` for a label, or another spelling of true or false.

    In a column of codes such as 1, 2 and T, 1 is not T. With `alone`, other cells may not settle that.
    """
    spellings = [{text_key(text), text_key(stored.get(text, text))} for text in texts]
    held = set[str]().union(*spellings)
    are_codes = any(len(key) == 1 and key.isalnum() and key not in TRUTH for key in held)
    passes, notices = [True] * len(texts), []
    for name, table in (("where", mapping.where), ("where_not", mapping.where_not)):
        if heading not in table:
            continue
        matched = {value: _matched(text_key(value), held, are_codes and not alone) for value in table[heading]}
        listed = set[str]().union(*matched.values())
        passes = [ok and bool(own & listed) == (name == "where") for ok, own in zip(passes, spellings, strict=True)]
        # A value that is spelled otherwise here would let in patients who opted out.
        if lacking := [value for value, keys in matched.items() if not keys]:
            values = ", ".join(map(quoted, lacking))
            notices.append(f"{source}, {heading}: no row has {values}, which `{name}` lists. Check the spelling.")
        if are_codes and (others := listed - set(map(text_key, matched))):
            notices.append(
                f"{source}, {heading}: `{name}` also matches {', '.join(map(quoted, sorted(others)))}, as another "
                "spelling of true or false. If that is wrong, filter the rows when you export them."
            )
    return Selection(passes, notices)


def _matched(key: str, held: set[str], are_codes: bool) -> set[str]:
    if key not in TRUTH or (are_codes and key in held and len(key) == 1):
        # Among codes, only the word itself is sure to mean the same.
        return held & ({key, str(TRUTH[key]).lower()} if key in TRUTH else {key})
    return held & {other for other, truth in TRUTH.items() if truth == TRUTH[key]}
