"""The site's row filter. It is decided on distinct texts, so that a file and a database agree."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedanon.core.errors import DataError
from fedanon.core.spec.model import quoted, suggestion
from fedanon.core.spec.spelling import TRUTH, text_key
from fedanon.party.sources.cells import Extract, matches
from fedanon.party.sources.mapping import Mapping, find_columns


class Filter(NamedTuple):
    """One entry of the mapping's `where` or `where_not`."""

    key: Literal["where", "where_not"]
    heading: str
    listed: list[str]


def filters(source: str, headings: Sequence[str], mapping: Mapping) -> Iterator[tuple[Filter, str]]:
    """Each filter, and which of `headings` is its column. All must be there."""
    rules = [Filter("where", *one) for one in mapping.where.items()]
    for rule in rules + [Filter("where_not", *one) for one in mapping.where_not.items()]:
        if not (found := find_columns(source, headings, [rule.heading])):
            advice = suggestion(rule.heading, headings) if headings else "Check the mapping."
            name = quoted(rule.heading)
            raise DataError(f"{source}: the row filter needs a column {name}, and there is none. {advice}")
        yield rule, headings[found[rule.heading]]


def passing(found: Extract, rule: Filter, heading: str, alone: bool) -> tuple[NDArray[np.bool_], list[str]]:
    """By row, whether one filter keeps it. A code that is declared missing, such as 8 for "withdrawn", counts."""
    blanked = found.columns[heading]
    cells = found.unblanked.get(heading, blanked)
    passes, notices = select(found.name, rule, cells.texts.to_pylist(), cells.stored, alone)
    kept = np.array(passes, np.bool_)[cells.index]
    if rule.key == "where_not" and "" in rule.listed:  # whoever drops the blank cells means these too
        kept &= ~matches(blanked.texts, "")[blanked.index]
    return kept, notices


def select(
    source: str, rule: Filter, texts: Sequence[str], stored: dict[str, str], alone: bool
) -> tuple[list[bool], list[str]]:
    """For each distinct text whether its rows are kept, and notices for the operator.

    A listed value matches a text, the code that is `stored` for a label, or another spelling of true or false.
    In a column of codes such as 1, 2 and T, 1 is not T. With `alone`, other cells may not settle that.
    """
    spellings = [{text_key(text), text_key(stored.get(text, text))} for text in texts]
    spellings = [own | {key[1] for key in own if re.fullmatch(r"\.[a-z_]", key)} for own in spellings]  # .a, or a
    held = set[str]().union(*spellings)
    are_codes = any(len(key) == 1 and key.isalnum() and key not in TRUTH for key in held)
    matched = {value: _matched(text_key(value), held, are_codes and not alone) for value in rule.listed}
    listed, place, notices = set[str]().union(*matched.values()), f"{source}, {rule.heading}", []
    # A value that is spelled otherwise here would let in patients who opted out.
    if lacking := ", ".join(quoted(value) for value, keys in matched.items() if not keys):
        notices.append(f"{place}: no row has {lacking}, which `{rule.key}` lists. Check the spelling.")
    if are_codes and (others := listed - set(map(text_key, matched))):
        notices.append(
            f"{place}: `{rule.key}` also matches {', '.join(map(quoted, sorted(others)))}, as another "
            "spelling of true or false. If that is wrong, filter the rows when you export them."
        )
    return [bool(own & listed) == (rule.key == "where") for own in spellings], notices


def _matched(key: str, held: set[str], are_codes: bool) -> set[str]:
    if key not in TRUTH or (are_codes and key in held and len(key) == 1):
        # Among codes, only the word itself is sure to mean the same.
        return held & ({key, str(TRUTH[key]).lower()} if key in TRUTH else {key})
    return held & {other for other, truth in TRUTH.items() if truth == TRUTH[key]}
