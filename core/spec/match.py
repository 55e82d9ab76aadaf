"""`person.match`: the fields that tell who a patient is where no id is shared, and the match keys that they allow."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self, get_args

from pydantic import model_validator

from fedanon.core.spec.column import Name
from fedanon.core.spec.keys import Table, defined

MatchField = Literal["given", "family", "birth_date", "sex", "postcode", "town", "street", "house", "id_end"]
Form = Literal[
    "whole", "sound", "two letters", "six letters", "last three", "any order", "either first", "first word", "last word"
]
# Ledgers keep hashes of the keys. Keys may be added, but if the main ones change, so must this number.
KEYS_VERSION = 1


@dataclass(frozen=True)
class Part:
    """What a key takes from a field. From two fields, it is the same whichever way round they are."""

    name: str
    fields: tuple[MatchField, ...]
    form: Form = "whole"
    label: str = ""  # the name of another part with which it can agree


_BOTH: tuple[MatchField, ...] = ("given", "family")
GIVEN, GIVEN_SOUND = Part("given name", ("given",)), Part("given name's sound", ("given",), "sound")
FAMILY, FAMILY_SOUND = Part("family name", ("family",)), Part("family name's sound", ("family",), "sound")
GIVEN_START = Part("given name's start", ("given",), "two letters")
GIVEN_END = Part("given name's end", ("given",), "last three")
FAMILY_AS_GIVEN = Part("family name's sound as a given name", ("family",), "sound", GIVEN_SOUND.name)
FAMILY_START = Part("family name's start", ("family",), "two letters")
NAMES, NAMES_SOUND = Part("both names", _BOTH), Part("both names' sounds", _BOTH, "sound")
FIRST_WORDS = Part("sounds of each name's first word", _BOTH, "first word")
LAST_WORD = Part("sounds of the first given and last family name", _BOTH, "last word", FIRST_WORDS.name)
BORN, SEX, ID_END = Part("birth date", ("birth_date",)), Part("sex", ("sex",)), Part("id's end", ("id_end",))
BORN_EITHER = Part("birth date with day or month first", ("birth_date",), "either first")
STREET, STREET_SOUND = Part("street", ("street",), "six letters"), Part("street's sound", ("street",), "sound")
POSTCODE, POSTCODE_MIXED = Part("postcode", ("postcode",)), Part("postcode in any order", ("postcode",), "any order")
TOWN, TOWN_START = Part("town's sound", ("town",), "sound"), Part("town's start", ("town",), "two letters")
STREET_START, HOUSE = Part("street's start", ("street",), "two letters"), Part("house number", ("house",))

Key = tuple[Part, ...]

# Each key, and the sets of fields that make it needless. Keys without an id's end cost most of the false links: those
# that lack the given name join twins, and those that lack the birth date join a son with the father whose name he
# has. `python -m benchmarks.matching` weighs a change. No set of fields may lose in keys, since stored trees have them.
_KEYS: list[tuple[Key, str]] = [
    ((ID_END, NAMES_SOUND), ""),
    ((ID_END, BORN), "town"),
    ((ID_END, BORN_EITHER), "town, given family"),
    ((ID_END, BORN, TOWN), ""),
    ((ID_END, BORN, HOUSE), ""),
    ((ID_END, STREET, HOUSE), ""),
    ((ID_END, STREET, GIVEN), ""),
    ((ID_END, STREET, FAMILY), ""),
    ((ID_END, POSTCODE, HOUSE, GIVEN), ""),
    ((BORN, NAMES_SOUND), ""),
    ((BORN_EITHER, FIRST_WORDS), ""),
    ((BORN_EITHER, LAST_WORD), ""),
    ((BORN, GIVEN_SOUND, POSTCODE), ""),
    ((BORN, FAMILY_AS_GIVEN, POSTCODE), "id_end, sex"),
    ((BORN, GIVEN_SOUND, TOWN, HOUSE), ""),
    ((BORN, FAMILY_SOUND, STREET), ""),
    ((BORN, STREET, HOUSE), ""),
    ((NAMES, TOWN, STREET), ""),
    ((NAMES_SOUND, POSTCODE, HOUSE), ""),
    ((BORN, GIVEN, TOWN), "postcode, street house, family street, family house"),
    ((BORN, GIVEN, STREET), "id_end"),
    ((BORN, FAMILY_SOUND, POSTCODE), "id_end"),
    ((BORN, FAMILY_SOUND, TOWN, HOUSE), "id_end"),
    ((BORN, POSTCODE, HOUSE), "id_end, given family street"),
    ((BORN, POSTCODE, STREET), "id_end, given house"),
    ((BORN, TOWN, STREET_SOUND, HOUSE), "id_end"),
    ((GIVEN, POSTCODE, STREET, HOUSE), "id_end"),
    ((NAMES_SOUND, POSTCODE, STREET), "id_end"),
    ((NAMES_SOUND, STREET, HOUSE), "id_end"),
    # For records with several slips.
    ((BORN, GIVEN_START, TOWN, STREET), "id_end postcode, id_end family"),
    ((BORN, GIVEN_START, POSTCODE, STREET), "id_end, family"),
    ((BORN, FAMILY_START, POSTCODE, STREET_START), "id_end"),
    ((BORN, FAMILY_START, POSTCODE_MIXED, TOWN_START, HOUSE), "id_end"),
    ((BORN, GIVEN_END, POSTCODE_MIXED, TOWN_START, HOUSE), "id_end"),
    ((NAMES, POSTCODE_MIXED, TOWN_START, HOUSE), "id_end"),
]


_Heading = Annotated[Name | None, defined("columns")]


class Match(Table):
    """For each field that the sites have, the name of its column."""

    given: _Heading = None
    family: _Heading = None
    birth_date: _Heading = None
    sex: _Heading = None
    postcode: _Heading = None
    town: _Heading = None
    street: _Heading = None
    house: _Heading = None
    id_end: _Heading = None  # the whole id's column

    @property
    def columns(self) -> dict[MatchField, str]:
        """By field, for those that are named."""
        return {field: name for field in get_args(MatchField) if (name := getattr(self, field))}

    @property
    def keys(self) -> list[Key]:
        """Every key that these fields allow. Sex joins those that have neither the given name nor an id's end."""
        named = self.columns.keys()
        possible = [(key, filter(None, needless.split(","))) for key, needless in _KEYS if fields_of(key) <= named]
        keys = [key for key, needless in possible if not any(set(own.split()) <= named for own in needless)]
        return [key if not self.sex or fields_of(key) & {"given", "id_end"} else (*key, SEX) for key in keys]

    @model_validator(mode="after")
    def _has_a_key(self) -> Self:
        if not self.keys:
            raise ValueError(
                "these fields cannot tell persons apart. Name at least given, family and birth_date, or birth_date "
                "and id_end"
            )
        return self


def fields_of(key: Key) -> set[MatchField]:
    """Those that a person must have for this key."""
    return {field for part in key for field in part.fields}


def key_name(key: Key) -> str:
    """In words."""
    return " + ".join(part.name for part in key)
