"""What a register holds where nobody knew a patient's name, birth date or address. Strangers agree on it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedanon.core.spec.match import MatchField
from fedanon.party.sources.cells import Cells, as_arrow, matches
from fedanon.party.sources.mapping import Mapping
from fedanon.party.tables.match_fields import Fields, spelled

Marked = NDArray[np.bool_]

_UNKNOWN = (
    "unk|ukn|unkn?ow?n|not ?(known|given|stated|available|recorded)|no ?(name|data)|unnamed|unidentified|"
    "anon(ym(ous|e|o)?)?|unbek(annt)?|inconnue?|desconocid[oa]|desconhecid[oa]|ignorad[oa]|sconosciut[oa]|ignot[oa]|"
    "onbekend|okand|ukjent|ukendt|nieznan[ya]|refused|withheld|redacted|tbd|tba|n ?n|n k|[fl]nu|n[fl]n|x+|z{3,}|"
    "test|dummy|patient|trauma|temp|none|missing"
)
_NEWBORN = (
    "baby ?(boy|girl)?[a-d]?|boy|girl|b ?[bg]|b o|infant|inf|newborn|nb|neonate|twin|triplet|male|female|child|"
    "saugling|neugeborene[rs]?|knabe|junge|madchen|zwilling|kind|bebe|nouveau ne|recien nacid[oa]|rn|neonat[oa]"
)
_NOWHERE = (
    f"(?:{_UNKNOWN.replace(' ?', '').replace(' ', '')})(address|street|city|town)?|homeless.*|nofixed.*|nfa|noaddress|"
    "transient|undomiciled|generaldelivery|ofw|ohnefest.*|obdachlos|sdf|sansdomicile.*|sindomicilio.*"
)
# As the fields are spelled: in lower case and without accents. Only names have spaces.
_KNOWN: dict[MatchField, str] = {
    "given": f"(?:{_UNKNOWN}|{_NEWBORN})( .*)?|.* (baby|boy|girl|twin)( .)?",
    "family": f"(?:{_UNKNOWN}|baby ?(boy|girl)|newborn|infant)( (.|male|female|patient|person))*",
    # Where programs begin or end their calendars, and beyond.
    "birth_date": r"(0\d|1[0-8]|2[1-9]|[3-9]\d)\d{6}|2099\d{4}|190[014]0101",
    "postcode": r"9{4,}|1{5,}|x+|zz99.*|unk(nown)?",
    "town": _NOWHERE,
    "street": _NOWHERE,
}
_NOBODIES = [
    ("john|jane|jon|j|baby.*", "doe|roe"),
    ("max|erika", "muster(mann|frau)"),
    ("joe|fred", "bloggs"),
    ("mickey|minnie", "mouse"),
    ("donald", "duck"),
]


class _TooCommon(NamedTuple):
    """A value is, if it has this many `times` the persons of the value that comes at `rank` among the commonest."""

    fields: tuple[MatchField, ...]
    rank: int
    times: int


# Real birth dates, ids and addresses are spread thin. Names and places are not: Nguyen is 38% of Vietnam, and four
# times as common as the third name. Most of a hospital's patients may well live in one town.
_TOO_COMMON = [
    *(_TooCommon(fields, 10, 5) for fields in (("birth_date",), ("id_end",), ("street", "house"))),
    *(
        _TooCommon(fields, 3, 10)
        for fields in (("given",), ("family",), ("given", "family"), ("postcode",), ("street",))
    ),
]
_FEWEST_VALUES = 10  # with fewer, nothing shows what is usual


def stand_ins(fields: Fields, owner: NDArray[np.int32], mapping: Mapping) -> dict[MatchField, Marked]:
    """For each field, the rows that hold a known stand-in, or a value that is far too common at this site."""
    found = {field: _has(cells, _KNOWN.get(field, "a^")) for field, cells in fields.items()}
    for given, family in _NOBODIES if {"given", "family"} <= fields.keys() else ():
        for one, other in ((given, family), (family, given)):
            is_nobody = _has(fields["given"], one) & _has(fields["family"], other)
            found["given"], found["family"] = found["given"] | is_nobody, found["family"] | is_nobody
    details = _numbered([cells.index for cells in fields.values()])
    for rule in _TOO_COMMON:
        if set(rule.fields) <= fields.keys():
            has_value = ~np.any([found[field] | _has(fields[field], "") for field in rule.fields], axis=0)
            rows = np.flatnonzero(has_value)
            values = _numbered([fields[field].index[rows] for field in rule.fields])
            rows = rows[_too_common(rule, values, owner[rows], details[rows])[values]]
            for field in rule.fields:
                found[field][rows] = True
    for field, cells in fields.items() if mapping.genuine else ():
        genuine = spelled({field: Cells.of([as_arrow(mapping.genuine).dictionary_encode()])}, mapping)[field]
        found[field] &= ~np.isin(cells.texts.to_pylist(), genuine.texts.to_pylist())[cells.index]
    return found


def _too_common(
    rule: _TooCommon, values: NDArray[np.int64], owners: NDArray[np.int32], details: NDArray[np.int64]
) -> Marked:
    """By value. One patient under many record numbers is no crowd, so the persons must differ, or be very many."""
    persons = _holders(values, owners)
    if len(persons) < _FEWEST_VALUES:
        return np.zeros(len(persons), np.bool_)
    least = rule.times * np.sort(persons)[-rule.rank]
    is_crowd = (_holders(values, details) >= rule.times) | (persons >= max(20, persons.sum() / 50))
    too_common: Marked = (persons >= least) & is_crowd
    return too_common


def _holders(values: NDArray[np.int64], holders: NDArray[np.int32] | NDArray[np.int64]) -> NDArray[np.int64]:
    """By value, how many different holders it has."""
    pairs = np.sort(values << 32 | holders)
    return np.bincount(pairs[np.diff(pairs, prepend=-1) != 0] >> 32)


def _numbered(columns: list[NDArray[np.int32]]) -> NDArray[np.int64]:
    """By row, from 0 on. Rows that agree in every column get one number."""
    numbers = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        numbers = np.unique(numbers << 32 | column, return_inverse=True)[1]
    return numbers


def _has(cells: Cells, pattern: str) -> Marked:
    return matches(cells.texts, pattern)[cells.index]
