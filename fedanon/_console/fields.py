"""WTForms fields for the keys of a release file, made from each key's own declaration."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, Union, get_args, get_origin

from werkzeug.datastructures import MultiDict
from wtforms import BooleanField, SelectChoice, SelectField, SelectMultipleField, StringField, TextAreaField
from wtforms.form import BaseForm

from fedanon.core.errors import InputError
from fedanon.core.spec.dictionary import Dictionary
from fedanon.core.spec.keys import Ask, Table
from fedanon.core.spec.model import quoted

if TYPE_CHECKING:
    TextField = Any
else:
    TextField = StringField

Typed = MultiDict[str, str]  # a form as it was sent
Choices = list[tuple[str, str]]
MOST_LISTED_VALUES = 30


def number(text: str) -> int | float:
    """A comma is refused, since it can stand for thousands or for decimals."""
    if re.fullmatch(r"-?[0-9]{1,15}", text):
        return int(text)
    if re.fullmatch(r"-?([0-9]{1,15}(\.[0-9]*)?|\.[0-9]+)([eE]-?[0-9]{1,2})?", text):
        return float(text)
    raise ValueError(f"{quoted(text)} is not a number. Write it as in 1500 or 0.5.")


def items(text: str) -> list[str]:
    """A comma parts them only before a space, so that 0,5 is refused and not read as two."""
    return [item.strip() for item in re.split(r",\s+|;|\n", text) if item.strip()]


def numbers(text: str) -> list[int | float]:
    return [number(word) for item in items(text) for word in item.split()]


def lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]


class Parsed(TextField):  # type: ignore[misc]
    """Its data is what `parse` makes of the text, or None for none. The page shows the text as it was typed."""

    def __init__(self, label: str, parse: Any = str, **options: Any) -> None:
        super().__init__(label, **options)
        self._parse = parse

    def process_formdata(self, valuelist: list[str]) -> None:
        text = valuelist[0].replace("\r\n", "\n").strip() if valuelist else ""
        self.data = self._parse(text) if text else None

    def _value(self) -> str:
        return str(self.raw_data[0]) if self.raw_data else ""


class Lines(Parsed):
    widget = TextAreaField.widget


def day(label: str) -> Any:
    return Parsed(label, render_kw={"type": "date"})


def choice(label: str, blank: str | None, choices: Choices, hint: str = "") -> Any:
    listed = choices if blank is None else [("", blank), *choices]
    return SelectField(label, choices=[SelectChoice(*one) for one in listed], default=listed[0][0], description=hint)


def boxes(label: str, choices: Choices, hint: str = "") -> Any:
    return SelectMultipleField(label, choices=[SelectChoice(*one) for one in choices], description=hint)


class Sheet:
    """A form of fields by name. Only those that are read are judged, since the others keep what was typed there."""

    def __init__(self, fields: Mapping[str, Any], typed: Typed) -> None:
        self.typed, self.form = typed, BaseForm(fields)
        self.form.process(typed)

    def __contains__(self, name: str) -> bool:
        return name in self.form

    def __getitem__(self, name: str) -> Any:
        """The field's value. None if it is empty, or the form has no such field."""
        if name not in self.form:
            return None
        if not (field := self.form[name]).validate(self.form):
            is_choice = isinstance(field, SelectField)
            raise InputError(f"{field.label.text}: {'choose from the list.' if is_choice else field.errors[0]}")
        return None if field.data in ("", []) else field.data

    def required(self, name: str) -> Any:
        if (value := self[name]) is None:
            self.form[name].errors = ["It is empty."]
            raise InputError(f"Fill in “{self.form[name].label.text}”.")
        return value


@dataclass(frozen=True)
class Asked:
    """A key that is declared with an `Ask`. Its `type` is without None."""

    key: str
    ask: Ask
    type: Any
    is_required: bool

    def fields(self, name: str, dictionary: Dictionary) -> dict[str, Any]:
        label, hint, among = self.ask.label, self.ask.hint, self.ask.among
        is_list, inner = get_origin(self.type) is list, _bare(next(iter(get_args(self.type)), None))
        if self.type is bool or self.ask.ticked:
            return {name: BooleanField(label)}
        if among == "terms" and is_list:
            return {
                name: boxes(label, columns(dictionary)),
                f"{name}+": Parsed("Further terms", items, description=hint),
            }
        if among and get_origin(inner) is list:
            return {name: Lines(label, lambda text: list(map(items, lines(text))), description=hint)}
        if among:
            listed = _values(dictionary) if among == "values" else columns(dictionary)
            return {name: boxes(label, listed, hint) if is_list else choice(label, "None", listed, hint)}
        if not is_list and (listed := [(one, one) for one in get_args(self.type) if isinstance(one, str)]):
            return {name: choice(label, "The default", listed, hint)}
        return {name: Parsed(label, numbers if is_list else str if self.type is str else number, description=hint)}

    def value(self, sheet: Sheet, name: str) -> Any:
        """None leaves the key out."""
        if self.ask.ticked:
            return self.ask.ticked if sheet[name] else None
        if further := sheet[f"{name}+"]:
            return [*(sheet[name] or ()), *further]
        return sheet.required(name) if self.is_required else sheet[name]

    def columns_in(self, value: Any, dictionary: Dictionary) -> Iterator[str]:
        """Those of the dictionary that this value of the key names."""
        if isinstance(value, list):
            yield from (name for one in value for name in self.columns_in(one, dictionary))
        elif isinstance(value, str) and self.ask.among in ("columns", "terms"):
            words = [value] if value in dictionary.columns else [word.strip() for word in re.split("[():]", value)]
            yield from (word for word in words if word in dictionary.columns)


def asked_of(table: type[Table]) -> list[Asked]:
    return [
        Asked(name, key.ask, _bare(field.annotation), field.is_required())
        for name, key in table.declared().items()
        if key.ask and (field := table.model_fields[name])
    ]


def table_in(annotation: Any) -> type[Table] | None:
    """The table that a value of this type is, or is a list of."""
    bare = _bare(annotation)
    if get_origin(bare) is list:
        return table_in(get_args(bare)[0])
    return bare if isinstance(bare, type) and issubclass(bare, Table) else None


def columns(dictionary: Dictionary) -> Choices:
    return [(name, column.settings.label or name) for name, column in dictionary.columns.items()]


def filled(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    return {key: value for key, value in pairs if value not in (None, "", [], {})}


def _values(dictionary: Dictionary) -> Choices:
    """Those of every column that has only a few, each beside the columns that have it."""
    holders: dict[str, list[str]] = {}
    for name, label in columns(dictionary):
        domain = dictionary.columns[name].domain
        for code in range(domain.size if domain.size <= MOST_LISTED_VALUES else 0):
            holders.setdefault(domain.label(code), []).append(label)
    return [(value, f"{value} ({', '.join(labels[:3])})") for value, labels in holders.items()]


def _bare(annotation: Any) -> Any:
    if get_origin(annotation) in (Annotated, Union, UnionType):
        return _bare(next(one for one in get_args(annotation) if one is not NoneType))
    return annotation
