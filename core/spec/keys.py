"""A key of the release file is declared once: as a field of a `Table`, with a `Key` in its annotation.

    means: Annotated[bool, Key(allows("allow_means", False, "means = true"), says="Groups get averages.")] = False

The loader takes its type and default from there, the plan its sentence, a site's policy and the node file their key,
and the console its field. A `Release` is made of these tables, so its type cannot be named here.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import Field

from fedanon.core.spec.model import Strict

Document = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Limit:
    """A key of a site's policy. If what it bounds can reveal more, its default must refuse that."""

    name: str
    type: Any
    default: Any
    objections: Callable[[Any, Any, Any], Iterable[str]]  # of the site's limit, the bounded value, and the release
    note: str = ""  # beside it in a new node file
    example: str = ""  # in TOML, for a node file to show where the default is None
    headline: str = ""  # "name: {}", among the few rules that the console puts first
    compared: str = ""  # for the officer, with {value} and {allowed}


def limit(name: str, kind: Any, default: Any, note: str = "", example: str = "") -> Callable[[Any], Limit]:
    """Makes a `Limit` of the function that gives its objections."""
    return lambda objections: Limit(name, kind, default, objections, note, example)


def allows(name: str, default: bool, what: str, note: str = "") -> Limit:
    """Unless it is true, the bounded value must be false or empty."""
    return Limit(name, bool, default, lambda ok, value, _: [f"{what} is not allowed"] if value and not ok else [], note)


def one_of(name: str, values: Any, default: list[str], note: str = "", key: str = "") -> Limit:
    """It lists the allowed `values`. `key` is the release's key, if that has another name."""

    def objections(allowed: list[str], value: str, _: Any) -> list[str]:
        return [] if value in allowed else [f'{key or name} = "{value}" is not allowed']

    return Limit(name, list[values], default, objections, note)


def at_least(key: str, default: int, lowest: int, **words: str) -> Limit:
    """`least_KEY`, a whole number that a site cannot set under `lowest`."""

    def objections(least: int, value: int, _: Any) -> list[str]:
        return [f"{key} is {value}, and the least allowed is {least}"] if value < least else []

    return Limit(f"least_{key}", Annotated[int, Field(ge=lowest)], default, objections, **words)


@dataclass(frozen=True)
class Ask:
    """A key's field in the console's form. The key's type makes it a box, a choice, a number or a list."""

    label: str
    hint: str = ""
    start: str = ""  # in a new form. "on" ticks a box, and {sites} is how often a person may count
    ticked: str = ""  # makes it a box, which sets the key to this
    # What its text names: the dictionary's columns, terms that are made of them, or one of a column's values.
    among: Literal["", "columns", "terms", "values"] = ""
    kinds: tuple[str, ...] = ()  # in [view], which of "first" and "follow-up" take it, if not the first alone


class Key:
    """What a field's type does not say. Each key has a bound, is fixed by the dictionary, or says why it needs neither.

    A bound is a `Limit`, or the name of a policy's key that is declared elsewhere because it bounds several.
    """

    def __init__(
        self,
        *bounds: Limit | str,
        in_dictionary: bool = False,
        harmless: str = "",
        default: Callable[[Any], Any] | None = None,
        says: str | Callable[[Any, Any], Iterable[str]] = "",
        ask: Ask | None = None,
    ) -> None:
        """`default` gets the release as its file states it, and returns None to leave the key out. It raises
        InputError where the file must choose. `says` is for the officer: a sentence for when the value is true or not
        empty, with {} for that value, or a function of the value and the release.
        """
        if not (bounds or in_dictionary or harmless):
            raise TypeError("Give the key a bound in the policy, or say why it is harmless.")
        self.bounds, self.in_dictionary, self.harmless = bounds, in_dictionary, harmless
        self.limits = [bound for bound in bounds if isinstance(bound, Limit)]
        self.default, self.says, self.ask = default, says, ask


ASK_EPSILON = Ask("Budget to spend", "ε", "1")
ASK_SITES = Ask("Sites for one person", "at most. Empty counts each linked person once", "{sites}")
WORDS = Key(harmless="only text for people to read")
WITHIN_EPSILON = Key(harmless="whatever it is, the output is differentially private at the stated ε")


def naming_columns(label: str, hint: str = "") -> Key:
    """A key that names columns. The policy's `columns` bounds it, and the form offers the dictionary's."""
    return Key("columns", ask=Ask(label, hint, among="columns"))


def defined(*bounds: str) -> Key:
    """Part of a definition, which a site's dictionary fixes. These keys of the policy can refuse it too."""
    return Key(*bounds, in_dictionary=True)


class Table(Strict):
    """A table of the release file. One with a field that has no `Key` cannot be imported."""

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        if silent := cls.model_fields.keys() - cls.declared().keys():
            raise TypeError(f"{cls.__name__}.{min(silent)} needs a Key, which says how a site's policy bounds it.")

    @classmethod
    def declared(cls) -> dict[str, Key]:
        """By field: its own first, and then those that it inherits."""
        fields = sorted(cls.model_fields.items(), key=lambda item: item[0] not in cls.__annotations__)
        return {name: key for name, field in fields for key in field.metadata if isinstance(key, Key)}

    def in_force(self) -> dict[str, Key]:
        """The keys that mean something in this release. A table that leaves one out must refuse a file that sets it."""
        return self.declared()


@dataclass(frozen=True)
class OutputKeys:
    """What an output's settings.py declares, as `KEYS`."""

    table: Any  # a `Table`, or a list of them
    limits: Sequence[Limit]  # on the output as a whole, such as one that allows it. They bound its table
    # Turns what only the user's own file may say, such as a path, into the form that travels. It gets the document,
    # the file's folder, and the reader of a manifest's release.
    written_out: Callable[[Document, Path, Callable[[bytes], Any]], Document] = lambda document, *_: document
    # Raises InputError for a release that may no longer be run, though a signed manifest can hold one like it.
    before_a_run: Callable[[Any], None] = lambda release: None


def keys_in(annotation: Any) -> Iterator[Key]:
    """Every key that a value of this type can have, in nested tables too."""
    for inner in get_args(annotation):
        yield from keys_in(inner)
    if not get_args(annotation) and isinstance(annotation, type) and issubclass(annotation, Table):
        for name, key in annotation.declared().items():
            yield key
            yield from keys_in(annotation.model_fields[name].annotation)


def values_in(settings: object) -> Iterator[tuple[Key, Any]]:
    """Each key that is in force with its value, in nested tables too."""
    for inner in settings if isinstance(settings, list) else ():
        yield from values_in(inner)
    for name, key in settings.in_force().items() if isinstance(settings, Table) else ():
        yield key, getattr(settings, name)
        yield from values_in(getattr(settings, name))


def sentences(settings: object, release: Any) -> Iterator[str]:
    """What the keys of an output's table tell an officer."""
    for key, value in values_in(settings):
        if callable(key.says):
            yield from key.says(value, release)
        elif key.says and value:
            yield key.says.format(value)


def with_defaults(settings: object, stated: Any, release: Any) -> Any:
    """A table as it is `stated`, with the `default` of each key that it leaves out.

    So what the sites approve and sign holds the value, and a later default changes the meaning of no manifest.
    """
    if isinstance(settings, list):
        return [with_defaults(one, own, release) for one, own in zip(settings, stated, strict=True)]
    if not isinstance(settings, Table):
        return stated
    filled = dict(stated)
    for name, key in settings.in_force().items():
        if name in stated:
            filled[name] = with_defaults(getattr(settings, name), stated[name], release)
        elif key.default and (value := key.default(release)) is not None:
            filled[name] = value
    return filled
