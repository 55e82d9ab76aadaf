"""The base of every table in a release file or node file, and errors that name the place in it."""

import difflib
import re
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError

from fedanon.core.errors import InputError
from fedanon.core.text import excerpt

MAX_FAULTS_SHOWN = 8
# Control characters, and those that reorder text, could make a terminal show an officer something else.
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_EXPECTED = {
    "bool_type": "true or false, without quotes",
    "dict_type": "a table",
    "finite_number": "a finite number",
    "float_type": "a number, without quotes",
    "int_type": "a whole number, without quotes",
    "list_type": "a list in square brackets",
    "model_type": "a table",
    "string_type": "text in quotes",
}


class Strict(BaseModel):
    """Unknown keys, NaN, infinity and values of another type are errors."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False, defer_build=True)


Model = TypeVar("Model", bound=BaseModel)


def quoted(text: str) -> str:
    return f'"{excerpt(text)}"'


def nearest(text: str, known: Iterable[str]) -> str | None:
    wanted, folded = text[:100].casefold(), {name.casefold(): name for name in known}
    if len(folded) > 2000:  # difflib is slow, and a slip seldom changes both ends of a code
        folded = {key: name for key, name in folded.items() if key[:3] == wanted[:3] or key[-3:] == wanted[-3:]}
    close = difflib.get_close_matches(wanted, list(folded)[:2000], n=1)
    return folded[close[0]] if close else None


def suggestion(text: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest name, or else the names that there are."""
    names = list(known)
    if close := nearest(text, names):
        return f"Did you mean {quoted(close)}?"
    return f"Choose from: {', '.join(map(excerpt, names[:30]))}{', ...' * (len(names) > 30)}."


def refuse_newer(document: dict[str, Any], newest: int, what: str) -> None:
    if type(version := document.get("format")) is int and version > newest:
        raise InputError(
            f"format: this fedanon reads formats up to {newest}, and the {what} is newer. Upgrade fedanon."
        )


def validate(model: type[Model], data: object, place: str = "") -> Model:
    """Check a table against its model. `place` is the table's own dotted name."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        found = error.errors(include_url=False, include_input=False)
        # A misspelt key also makes the right one missing, and the misspelling is the cause.
        found.sort(key=lambda fault: fault["type"] != "extra_forbidden")
        lines = dict.fromkeys(_explain(model, place, dict(fault)) for fault in found[:MAX_FAULTS_SHOWN])
        raise InputError("\n".join(lines)) from None


def _explain(model: type[BaseModel], place: str, fault: dict[str, Any]) -> str:
    steps = (f"[{step + 1}]" if isinstance(step, int) else f".{excerpt(step)}" for step in fault["loc"])
    where, kind = (place + "".join(steps)).lstrip(".") or "the file", fault["type"]
    if kind == "extra_forbidden":
        return f"{where}: unknown key. {suggestion(str(fault['loc'][-1]), keys_of(model, fault['loc'][:-1]))}"
    if kind == "missing":
        return f"{where}: this key is required. Add it."
    if kind in _EXPECTED:
        return f"{where}: must be {_EXPECTED[kind]}."
    cause = re.sub(r"^Value error, ", "", re.sub(r"^\w+ should", "must", fault["msg"]))
    return f"{where}: {cause.replace(' after validation', '').rstrip('.')}{'.' * (not cause.endswith('?'))}"


def keys_of(model: type[BaseModel], path: Sequence[int | str] = ()) -> list[str]:
    for step in path:
        if isinstance(step, str) and step in model.model_fields:
            model = _model_in(model.model_fields[step].annotation) or model
    return [field.alias or name for name, field in model.model_fields.items()]


def _model_in(annotation: object) -> type[BaseModel] | None:
    if not get_args(annotation) and isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)
