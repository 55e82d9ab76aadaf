"""The part of the form for `[view]`: a first table, a follow-up of an earlier one, or a private sample."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from wtforms import BooleanField

from fedanon._console.fields import Asked, Parsed, Sheet, Typed, asked_of, choice, columns, filled, items, numbers
from fedanon._console.workbench import Launch
from fedanon.core.errors import InputError
from fedanon.core.outputs.view.settings import PrivateSettings, ViewSettings
from fedanon.core.spec.column import CategorySettings
from fedanon.core.spec.dictionary import Dictionary
from fedanon.core.spec.domain import CategoryDomain, DateDomain
from fedanon.core.spec.keys import Ask
from fedanon.core.spec.text_file import parse_toml
from fedanon.core.spec.view import Rules

FIRST, FOLLOW_UP, PRIVATE = "first", "follow-up", "private"
_ROLES = [("quasi", "Could identify: show it by group"), ("sensitive", "Sensitive: show its values")]
# A follow-up takes the other keys of [view] from the earlier table.
_OWN_TO_EACH = ("follows", "refine", "persons", "together")
_FINER_K = Ask("Smallest group after cutting", "k. Empty keeps the earlier table's", kinds=(FOLLOW_UP,))


@dataclass(frozen=True)
class Earlier:
    """A finished launch with a table, and its release file."""

    launch: Launch
    document: dict[str, Any]

    @property
    def path(self) -> str:
        return f"releases/{self.launch.folder}"


@lru_cache(maxsize=4096)
def _document(text: str) -> dict[str, Any]:
    """Every edit of the form asks for those of all launches. Callers share it, and so must not change it."""
    return parse_toml(text)


def followable(finished: Sequence[Launch], dictionary_name: str) -> list[Earlier]:
    """The latest table of each series. A private sample has none, and a table of another dictionary is no use here."""
    parsed = [Earlier(launch, _document(launch.text)) for launch in finished if "view" in launch.text]
    tables = [one for one in parsed if "view" in one.document and "private" not in one.document["view"]]
    followed = {one.document["view"].get("follows") for one in tables}
    own = [one for one in tables if one.document.get("dictionary", dictionary_name) == dictionary_name]
    return list({one.path: one for one in own if one.path not in followed}.values())


class ViewPart:
    NAME = "view"

    def __init__(self, dictionary: Dictionary, earlier: Sequence[Earlier], typed: Typed) -> None:
        self._dictionary, self.earlier = dictionary, earlier
        self.asked = {f"view.{one.key}": one for one in asked_of(ViewSettings)}
        self.asked["view.finer_k"] = replace(self.asked["view.k"], ask=_FINER_K, is_required=False)
        self.of_sample = {f"view.private.{one.key}": one for one in asked_of(PrivateSettings)}
        # Its δ is small only with a far larger k than a first table needs.
        self.of_sample["view.private.k"] = replace(self.asked["view.k"], ask=Ask("Fewest equal rows", "k", "40"))
        self._of_category = asked_of(CategorySettings)  # a flag has the same
        is_follow_up = typed.get("view.kind") == FOLLOW_UP
        chosen = (one for one in earlier if typed.get("view.follows", one.path) == one.path)
        self.followed = next(chosen, None) if is_follow_up else None
        tables = self.followed.document["columns"] if self.followed else {}
        # What the earlier table published, which the form cannot change.
        self.kept = {name: dict(table) for name, table in tables.items() if table["role"] != "statistic"}

    def fields(self) -> dict[str, Any]:
        kinds = [(FIRST, "Of all persons, in groups"), (PRIVATE, "Of a random sample, under differential privacy")]
        fields = {self.NAME: BooleanField("Publish a table with one row for each person")}
        if self.earlier:
            kinds.insert(1, (FOLLOW_UP, "A follow-up, which adds columns and persons to an earlier table"))
            tables = [(one.path, f"{one.launch.name} ({one.launch.time[:10]})") for one in self.earlier]
            fields["view.follows"] = choice("The earlier table", None, tables)
        fields["view.kind"] = choice("Kind of table", None, kinds)
        for name, label in columns(self._dictionary):
            fields[f"role.{name}"] = choice(label, "Not in the table", _ROLES)
            fields[f"strata.{name}"] = self._strata_field(name, label)
            fields[f"together.{name}"] = BooleanField(f"Show {label} side by side with others so marked")
            for one in self.asked_of_sensitive(name):
                fields |= one.fields(f"{one.key}.{name}", self._dictionary)
        for name, one in (self.asked | self.of_sample).items():
            fields |= one.fields(name, self._dictionary)
        return fields

    def asked_of_sensitive(self, name: str) -> list[Asked]:
        """The column's own keys that a first table may set."""
        return self._of_category if isinstance(self._dictionary.columns[name].domain, CategoryDomain) else []

    def _strata_field(self, name: str, label: str) -> Any:
        if isinstance(domain := self._dictionary.columns[name].domain, CategoryDomain):
            return BooleanField(f"Never mix values of {label} in a group")
        parse, example = items if isinstance(domain, DateDomain) else numbers, domain.edge(domain.size // 2)
        return Parsed(f"Keep {label} apart at", parse, description=f"optional, as in {example}")

    def starts(self) -> Iterator[tuple[str, str]]:
        return ((name, one.ask.start) for name, one in (self.asked | self.of_sample).items() if one.ask.start)

    @staticmethod
    def kinds_of(asked: Asked) -> tuple[str, ...]:
        return asked.ask.kinds or (FIRST,)

    def document(self, sheet: Sheet) -> dict[str, Any]:
        """`view` and its `columns`. A follow-up also has whatever else it takes from the earlier release file."""
        kind = sheet["view.kind"]
        added = {name: {"role": role} for name in self._dictionary.columns if (role := sheet[f"role.{name}"])}
        added = {name: table for name, table in added.items() if name not in self.kept}
        sensitive = [name for name, table in added.items() if table["role"] == "sensitive"]
        keys = {name: one for name, one in self.asked.items() if kind in self.kinds_of(one)}
        view = filled((one.key, one.value(sheet, name)) for name, one in keys.items())
        rules = {key: view.pop(key) for key in Rules.model_fields if key in view}
        if kind == PRIVATE:
            view["private"] = filled((one.key, one.value(sheet, name)) for name, one in self.of_sample.items())
            view = {"k": view["private"].pop("k")} | view
        elif len(sensitive) > 1:
            linked = [name for name in sensitive if sheet[f"together.{name}"]]
            view["together"] = [linked] if len(linked) > 1 else []
        if kind == FOLLOW_UP:
            return self._follow_up(sheet, view, added | {name: added[name] | rules for name in sensitive})
        if len(sensitive) == len(added):
            raise InputError("For the table, mark at least one column as “Could identify”.")
        for name in added.keys() - set(sensitive) if kind == FIRST else ():
            added[name] |= filled([("strata", sheet[f"strata.{name}"] or None)])
        for name in sensitive if kind == FIRST else ():
            added[name] |= filled(
                (one.key, one.value(sheet, f"{one.key}.{name}")) for one in self.asked_of_sensitive(name)
            )
        takes_rules = any("randomize" not in added[name] for name in sensitive)
        return {"columns": added, "view": view | (rules if takes_rules else {})}

    def _follow_up(self, sheet: Sheet, view: dict[str, Any], added: dict[str, Any]) -> dict[str, Any]:
        if self.followed is None or not sheet["view.follows"]:
            raise InputError("The earlier table: choose from the list.")
        earlier = self.followed.document
        shared = {key: value for key, value in earlier["view"].items() if key not in _OWN_TO_EACH}
        taken = {key: earlier[key] for key in ("person", "events", "index", "cohort") if key in earlier}
        in_cohort = earlier["cohort"] if isinstance(earlier.get("cohort"), dict) else {}
        deciding = {name: dict(earlier["columns"][name]) for name in in_cohort if name not in self.kept | added}
        tables = self.kept | added | deciding
        return taken | {"columns": tables, "view": shared | view | {"follows": self.followed.path}}
