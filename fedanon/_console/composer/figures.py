"""The part of the form for any output but the table. All its fields come from the declarations of its keys."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, get_origin

from wtforms import BooleanField

from fedanon._console.fields import Asked, Parsed, Sheet, Typed, asked_of, choice, filled, table_in
from fedanon.core.errors import InputError
from fedanon.core.outputs.models.settings import KINDS as MODELS
from fedanon.core.outputs.statistics.queries import KINDS as QUERIES
from fedanon.core.spec.dictionary import Dictionary

MOST_ENTRIES = 50
_QUERY_WORDS = {
    "count": "Count of persons",
    "quantile": "Quantiles",
    "ranges": "Counts in any range",
    "survival": "Survival curve",
    "hazards": "Hazard ratios",
    "logistic": "Odds ratios",
}


@dataclass(frozen=True)
class Words:
    """An output that lists entries, such as questions, gives each `kind` of them: its words, and its keys."""

    title: str
    switch: str
    entry: str = ""
    kinds: Mapping[str, tuple[str, tuple[str, ...]]] | None = None


_WORDS = {
    "statistics": Words(
        "Statistics",
        "Publish figures with random noise",
        "question",
        {kind: (_QUERY_WORDS.get(kind, kind.title()), (*own.keys, "by")) for kind, own in QUERIES.items()},
    ),
    "model": Words(
        "Models",
        "Fit regressions or a paper's first table on all sites' rows together",
        "model",
        {kind: (own.title[0].upper() + own.title[1:], (*own.needs, *own.may_have)) for kind, own in MODELS.items()},
    ),
    "synthetic": Words("Synthetic data", "Publish noisy counts, from which made-up rows can be drawn"),
}


class Figures:
    """Its table has keys, or a list of entries, or is itself such a list."""

    def __init__(self, name: str, declared: Any, dictionary: Dictionary, typed: Typed) -> None:
        self.name, self._dictionary = name, dictionary
        self.words = _WORDS.get(name, Words(name.title(), f"Publish {name}"))
        table = table_in(declared)
        assert table is not None
        lists = {key: table_in(field.annotation) for key, field in table.model_fields.items()}
        is_list = get_origin(declared) is not None
        self._list_key, entry = ("", table) if is_list else next((one for one in lists.items() if one[1]), ("", None))
        self.asked = {} if is_list else {f"{name}.{one.key}": one for one in asked_of(table)}
        self.of_entry = asked_of(entry) if entry else []
        count = min(max(typed.get(f"{name}.entries", 1, int), 1), MOST_ENTRIES) if self.words.kinds else 0
        self.entries = [f"{name}.{number}" for number in range(count)]
        self.columns_named: list[str] = []  # by the fields that `document` has read

    def fields(self) -> dict[str, Any]:
        fields = {self.name: BooleanField(self.words.switch)}
        for name, one in self.asked.items():
            fields |= one.fields(name, self._dictionary)
        kinds = [(kind, words) for kind, (words, _) in (self.words.kinds or {}).items()]
        for entry in self.entries:
            fields[f"{entry}.kind"] = choice("Kind", "None", kinds)
            fields[f"{entry}.name"] = Parsed("Its name", description="optional")
            for one in self.of_entry:
                fields |= one.fields(f"{entry}.{one.key}", self._dictionary)
        return fields

    def starts(self) -> Iterator[tuple[str, str]]:
        return ((name, one.ask.start) for name, one in self.asked.items() if one.ask.start)

    def kinds_of(self, asked: Asked) -> list[str]:
        """The kinds of entry that take this key."""
        return [kind for kind, (_, keys) in (self.words.kinds or {}).items() if asked.key in keys]

    def document(self, sheet: Sheet) -> Any:
        keys = self._read(sheet, self.asked)
        entries = [self._entry(sheet, one, place) for place, one in enumerate(self.entries, 1) if sheet[f"{one}.kind"]]
        if self.entries and not entries:
            raise InputError(f"{self.words.title}: choose the kind of at least one {self.words.entry}.")
        if not entries and not self.columns_named:
            raise InputError(f"{self.words.title}: choose its columns.")
        return keys | {self._list_key: entries} if self._list_key else entries or keys

    def _entry(self, sheet: Sheet, entry: str, place: int) -> dict[str, Any]:
        kind = sheet[f"{entry}.kind"]
        taken = {f"{entry}.{one.key}": one for one in self.of_entry if kind in self.kinds_of(one)}
        return {"name": sheet[f"{entry}.name"] or f"{kind}_{place}", "kind": kind} | self._read(sheet, taken)

    def _read(self, sheet: Sheet, asked: Mapping[str, Asked]) -> dict[str, Any]:
        values = [(one, one.value(sheet, name)) for name, one in asked.items()]
        self.columns_named += [name for one, value in values for name in one.columns_in(value, self._dictionary)]
        return filled((one.key, value) for one, value in values)
