"""A commented release file to start from, made from one site's data."""

import textwrap
from decimal import Decimal
from pathlib import Path

import tomlkit

from fedanon.core.errors import DataError
from fedanon.core.spec.domain import plain
from fedanon.core.spec.folding import heading_key
from fedanon.core.spec.limits import MAX_COLUMNS, MAX_NAME
from fedanon.core.spec.model import UNPRINTABLE, quoted
from fedanon.party.prepare.guess import Guess, guess
from fedanon.party.sources.cells import Extract, as_arrow
from fedanon.party.sources.extract import extract
from fedanon.party.sources.mapping import resolve

LONGEST_LIST = 88  # characters on one line
WARNING = (
    "The values and bounds in this draft were taken from real data. Review them before you share the file: "
    "every site and every reader of the release sees it, and a rare value can point to a person."
)


def draft(source: str | Path) -> str:
    """The text of a release file whose columns are guessed from the source. It quotes real values."""
    source, mapping = resolve(source, None)
    found = extract(source, None, mapping).without_notes()
    if not found.size:
        raise DataError(f"{found.name}: has no rows to draft from. Give a source with some.")
    if mapping.header_row is None and _is_data(found):
        raise DataError(f"{found.name}: its first row looks like data. Add a row of headings, or set `header_row`.")
    common = {heading_key(heading): name for name, heading in mapping.columns.items()}
    guesses = [
        guess(common.get(heading_key(heading), heading), cells, found, mapping)
        for heading, cells in found.columns.items()
        if len(heading) <= MAX_NAME and not UNPRINTABLE.search(heading) and not heading.startswith("Unnamed: ")
    ]
    names = {"class"}
    for one in [one for one in guesses if one.keys]:
        if heading_key(one.heading) in names:
            one.keys, one.notes = {}, ["view.csv or another column has this name. Rename it in the site's mapping."]
        names.add(heading_key(one.heading))
    if not (offered := [one for one in guesses if one.keys]):
        raise DataError(f"{found.name}: every column is empty or looks like an identifier. Write the release by hand.")
    if not any(one.role == "quasi" for one in offered):
        for one in [one for one in offered if not one.role][:3] or offered[:1]:
            one.role = "quasi"
    for one in [one for one in offered if one.role][MAX_COLUMNS:]:
        one.role = None
    parts = [_comment(WARNING), 'format = 1\nname = "draft"\npurpose = "Say what this release is for"']
    if identifiers := [quoted(one.heading) for one in guesses if one.identifier]:
        parts.append(_comment(f"Likely direct identifiers, left out: {', '.join(identifiers)}. Never publish them."))
    parts.append(_person(guesses, ordered=found.numbers is not None))
    parts.append(
        _comment(
            'The roles are guesses. "quasi": someone could know this about a person. "sensitive": the view must '
            "protect it. A column that is commented out is never read."
        )
    )
    taken = {heading_key(one.heading) for one in guesses}
    parts += [_column(one, taken) for one in guesses if not one.identifier]
    diverse = any(one.role == "sensitive" for one in offered)
    parts.append("[view]\nk = 10  # each class has at least k persons")
    parts[-1] += "\nl = 2   # and at least l different values of each sensitive column" * diverse
    return "\n\n".join(parts) + "\n"


def _is_data(found: Extract) -> bool:
    """Whether the headings are somebody's row, which the draft would then quote. They recur in their own columns."""
    recurring = sum(cells.texts.index(as_arrow([name])[0]).as_py() >= 0 for name, cells in found.columns.items())
    return found.numbers is not None and len(found.columns) > 1 and 4 * recurring >= len(found.columns)


def _comment(text: str) -> str:
    return textwrap.fill(text, 100, initial_indent="# ", subsequent_indent="# ", break_on_hyphens=False)


def _commented(text: str) -> str:
    return "\n".join(line if line.startswith("#") else f"# {line}" for line in text.split("\n"))


def _person(guesses: list[Guess], ordered: bool) -> str:
    heading = next((one.heading for one in guesses if one.person), None)
    table = (
        f"[person]\nid = {tomlkit.string(heading or 'COLUMN').as_string()}\n"
        'scope = "site"  # or "federation", if a person has the same id at every site\nkeep = "first"\n'
        '# order_by = "COLUMN"  # what "first" means. A database needs it'
    )
    note = _comment("Without [person], each row counts as a different person, and k visits by one patient are a class.")
    return f"{note}\n{table if heading and ordered else _commented(table)}"


def _column(one: Guess, taken: set[str]) -> str:
    if not one.keys:
        return _comment(f"{quoted(one.heading)} is left out. {' '.join(one.notes)}")
    name = one.heading
    if "birth_date" in one.keys and "age" not in taken:
        name = "age"
        taken.add(name)
    keys = {"role": one.role or "quasi"} | {key: _styled(value) for key, value in one.keys.items()}
    table = "\n".join([*map(_comment, one.notes), tomlkit.dumps({"columns": {name: keys}}).strip()])
    return table if one.role else _commented(table)


def _styled(value: object) -> object:
    """A decimal keeps its exact digits, aliases stay on one line, and a long list gets a line for each value."""
    if isinstance(value, Decimal):
        return tomlkit.value(plain(value))
    if isinstance(value, dict):
        (table := tomlkit.inline_table()).update(value)
        return table
    if isinstance(value, list):
        (array := tomlkit.array()).extend(value)
        return array.multiline(len(array.as_string()) > LONGEST_LIST)
    return value
