"""A draft's guesses as TOML, with a comment wherever a person has to decide."""

import textwrap
from decimal import Decimal

import tomlkit

from fedanon.core.spec.domain import plain
from fedanon.core.spec.model import quoted
from fedanon.core.spec.spelling import heading_key
from fedanon.party.prepare.guess import Guess, Keys, PersonGuess

LONGEST_LIST = 88  # characters on one line
WARNING = (
    "The values and bounds in this draft were taken from real data. Review them before you share the file: "
    "every site and every reader of the release sees it, and a rare value can point to a person."
)
UNLINKED = (
    'Patients are not linked. Can one be at two sites? Then set scope = "federation" if the id is the same there, or '
    '"matched" to link by name and date of birth. If not, each site says so with shares_patients = false.'
)
_ROLES = (
    'The roles are guesses. "quasi": someone could know this about a person. "sensitive": the view must protect it. '
    "A column that is commented out is never read. To have its values listed, draft again with --quasi NAME or "
    "--sensitive NAME."
)
_PERSON_ELSEWHERE = "[person], which says who counts as one patient, is in the dictionary. Review it there."
_NO_VIEW = """# No column is known to be a quasi-identifier, and a view needs one. So this draft only counts persons.
[statistics]
epsilon = 1.0
sites_per_person = 3    # the number of sites, unless they share no patients

[[statistics.query]]
name = "persons"
kind = "count\""""


def release_text(guesses: list[Guess], person: PersonGuess, dictionary: str | None = None) -> str:
    """With `dictionary`, the path that it is to name, there is no `[person]`, and columns have only their roles."""
    head = 'format = 2\nname = "draft"\npurpose = "Say what this release is for"'
    parts = [_comment(WARNING), head + (f"\ndictionary = {_string(dictionary)}" if dictionary else "")]
    if identifiers := [quoted(one.heading) for one in guesses if one.identifier]:
        parts.append(_comment(f"Likely direct identifiers, left out: {', '.join(identifiers)}. Never publish them."))
    # A copy of [person] here would override what is later agreed in the dictionary.
    parts += [_comment(_PERSON_ELSEWHERE) if dictionary else _person(person), _comment(_ROLES)]
    for name, one in _named(guesses):
        role: Keys = {"role": one.role or "quasi"}
        parts.append(_table(name, role, []) if dictionary and one.role else _column(name, one, role))
    parts.append(_view([one.role for one in guesses]))
    return "\n\n".join(parts) + "\n"


def dictionary_text(guesses: list[Guess], person: PersonGuess) -> str:
    """The definitions of the columns that have a role, without it."""
    columns = [_column(name, one, {}) for name, one in _named(guesses) if one.role]
    return "\n\n".join([_comment(WARNING), _person(person), *columns]) + "\n"


def _named(guesses: list[Guess]) -> list[tuple[str, Guess]]:
    """Each column's name in the release. What is published of a date of birth is an age."""
    is_free = all(heading_key(one.heading) != "age" for one in guesses)
    born = next((one for one in guesses if "birth_date" in one.keys and is_free), None)
    return [("age" if one is born else one.heading, one) for one in guesses if not one.identifier]


def _view(roles: list[str | None]) -> str:
    if "quasi" not in roles:
        return _NO_VIEW
    lines = ["[view]", "k = 10  # each class has at least k persons"]
    if "sensitive" in roles:
        lines.append("l = 2   # and at least l different values of each sensitive column")
    if roles.count("sensitive") > 1:
        lines.append("together = []  # no two sensitive columns are published as linked rows")
    return "\n".join(lines)


def _person(person: PersonGuess) -> str:
    note = "Without [person], each row counts as a different person, and k visits by one patient are a class."
    if person.id is None and person.candidates:
        note = f"REVIEW: choose the id of the patient, never that of a visit. {person.note} {note}"
    ids = [
        f"{'# ' * (name != person.id)}id = {_string(name)}  # {'repeats' if repeats else 'differs on every row'}"
        for name, repeats in person.candidates.items()
    ]
    order = f"order_by = {_string(person.order_by)}" if person.order_by else '# order_by = "COLUMN"'
    lines = [
        "[person]",
        *(ids or ['id = "COLUMN"']),
        *_scope(person),
        'keep = "first"  # the other rows are dropped, unless a column has `take`',
        f'{order}  # what "first" means. A database needs it',
    ]
    table = "\n".join(lines)
    return f"{_comment(' '.join(note.split()))}\n{table if person.id else _commented(table)}"


def _scope(person: PersonGuess) -> list[str]:
    if person.match:
        fields = ", ".join(f"{field} = {_string(name)}" for field, name in person.match.items())
        return [
            'scope = "matched"  # the ids seem to be each site\'s own, so these link patients',
            f"match = {{ {fields} }}",
        ]
    if person.scope == "federation":
        return [
            'scope = "federation"  # a patient seems to have the same id at every site',
            f"confirm = [{', '.join(map(_string, person.confirm))}]  # columns that test this, such as date of birth",
        ]
    return [
        _comment(f"REVIEW: {UNLINKED}"),
        'scope = "site"',
        '# confirm = ["COLUMN"]  # with "federation": such as date of birth and sex, to test that the ids are shared',
    ]


def _column(name: str, one: Guess, role: Keys) -> str:
    if not one.keys:
        return _comment(f"{quoted(one.heading)} is left out. {' '.join(one.notes)}")
    if one.role:
        return _table(name, role | one.keys, one.notes)
    # Nobody has said that this column may be published, so none of its values is.
    keys = {key: [] if key == "values" else value for key, value in one.keys.items() if key != "missing"}
    return _commented(_table(name, role | keys, []))


def _table(name: str, keys: Keys, notes: list[str]) -> str:
    table = tomlkit.dumps({"columns": {name: {key: _styled(value) for key, value in keys.items()}}})
    return "\n".join([*map(_comment, notes), table.strip()])


def _string(text: str) -> str:
    return tomlkit.string(text).as_string()


def _comment(text: str) -> str:
    return textwrap.fill(text, 100, initial_indent="# ", subsequent_indent="# ", break_on_hyphens=False)


def _commented(text: str) -> str:
    return "\n".join(line if line.startswith("#") else f"# {line}" for line in text.split("\n"))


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
