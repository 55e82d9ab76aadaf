"""`person.match`: the fields that tell who a patient is where no id is shared, and the match keys that they allow."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self, get_args

from pydantic import model_validator

from fedanon.core.spec.column import Name
from fedanon.core.spec.keys import Table, defined

MatchField = Literal["given", "family", "birth_date", "sex", "postcode", "town", "street", "house", "id_end"]
# Ledgers keep hashes of the keys. A change to the keys or to a field's spelling needs a new number.
KEYS_VERSION = 1


@dataclass(frozen=True)
class Part:
    """What a key takes from a field. From two fields, it is the same whichever way round they are."""

    name: str
    fields: tuple[MatchField, ...]
    by_sound: bool = False
    letters: int | None = None  # only the first so many


GIVEN, GIVEN_SOUND = Part("given name", ("given",)), Part("given name's sound", ("given",), True)
FAMILY, FAMILY_SOUND = Part("family name", ("family",)), Part("family name's sound", ("family",), True)
NAMES, NAMES_SOUND = Part("both names", ("given", "family")), Part("both names' sounds", ("given", "family"), True)
STREET, STREET_SOUND = Part("street", ("street",), letters=6), Part("street's sound", ("street",), True)
BORN, SEX, ID_END = Part("birth date", ("birth_date",)), Part("sex", ("sex",)), Part("id's end", ("id_end",))
POSTCODE, TOWN = Part("postcode", ("postcode",)), Part("town's sound", ("town",), True)
HOUSE = Part("house number", ("house",))

Key = tuple[Part, ...]

# Each key, and the field that makes it needless. Keys without an id's end cost most of the false links: those that
# lack the given name join twins, and those that lack the birth date join a son with the father whose name he has.
_KEYS: list[tuple[Key, MatchField | None]] = [
    ((ID_END, NAMES_SOUND), None),
    ((ID_END, BORN), "town"),
    ((ID_END, BORN, TOWN), None),
    ((ID_END, BORN, HOUSE), None),
    ((ID_END, STREET, HOUSE), None),
    ((ID_END, STREET, GIVEN), None),
    ((ID_END, STREET, FAMILY), None),
    ((ID_END, POSTCODE, HOUSE, GIVEN), None),
    ((BORN, NAMES_SOUND), None),
    ((BORN, GIVEN_SOUND, POSTCODE), None),
    ((BORN, GIVEN_SOUND, TOWN, HOUSE), None),
    ((BORN, FAMILY_SOUND, STREET), None),
    ((BORN, STREET, HOUSE), None),
    ((NAMES, TOWN, STREET), None),
    ((NAMES_SOUND, POSTCODE, HOUSE), None),
    ((BORN, GIVEN, TOWN), "postcode"),
    ((BORN, GIVEN, STREET), "id_end"),
    ((BORN, FAMILY_SOUND, POSTCODE), "id_end"),
    ((BORN, FAMILY_SOUND, TOWN, HOUSE), "id_end"),
    ((BORN, POSTCODE, HOUSE), "id_end"),
    ((BORN, POSTCODE, STREET), "id_end"),
    ((BORN, TOWN, STREET_SOUND, HOUSE), "id_end"),
    ((GIVEN, POSTCODE, STREET, HOUSE), "id_end"),
    ((NAMES_SOUND, POSTCODE, STREET), "id_end"),
    ((NAMES_SOUND, STREET, HOUSE), "id_end"),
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
        keys = [key for key, unless in _KEYS if fields_of(key) <= named and unless not in named]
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
