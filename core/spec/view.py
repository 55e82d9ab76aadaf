"""The `[view]` table of a release file, and the rules that a sensitive column may override."""

from __future__ import annotations

from fractions import Fraction
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from fedanon.core.errors import InputError
from fedanon.core.spec.limits import MAX_VALUES
from fedanon.core.spec.model import Strict

if TYPE_CHECKING:
    from fedanon.core.spec.release import Release

MAX_K = 2**30
MAX_L = 1000
DECIMALS = 4


def exact(parameter: float) -> Fraction:
    """A parameter as the decimal that the file spelled, so that ties are decided exactly."""
    return Fraction(str(parameter))


def _few_decimals(parameter: float) -> float:
    if (exact(parameter) * 10**DECIMALS).denominator != 1:
        raise ValueError(f"may have at most {DECIMALS} decimals")
    return parameter


Parameter = Annotated[float, AfterValidator(_few_decimals)]


def _edge(edge: object) -> object:
    if type(edge) not in (int, float, str):
        raise ValueError('must be a number, or a day in quotes such as "2024-01-01"')
    return edge


class Rules(Strict):
    """What a sensitive column must meet in every class."""

    l: Annotated[Parameter, Field(gt=1, le=MAX_L)] | None = None
    diversity: Literal["distinct", "frequency", "entropy", "recursive"] = "distinct"
    c: Annotated[Parameter, Field(gt=0, le=1000)] | None = None
    alpha: Annotated[Parameter, Field(gt=0, le=1)] | None = None
    t: Annotated[Parameter, Field(ge=0, le=1)] | None = None
    beta: Annotated[Parameter, Field(ge=0, le=1000)] | None = None

    @property
    def asked(self) -> bool:
        return any(rule is not None for rule in (self.l, self.alpha, self.t, self.beta))


class PrivateSettings(Strict):
    """`[view.private]`: a sample under a fixed generalization, which is differentially private."""

    epsilon: float = Field(gt=0, le=20)
    rate: Annotated[Parameter, Field(gt=0, le=0.99)]
    sites_per_person: int = Field(ge=1, le=1000)
    levels: dict[str, int] = Field(default={})
    edges: dict[str, list[Annotated[int | float | str, BeforeValidator(_edge)]]] = Field(default={})


class ViewSettings(Rules):
    k: int = Field(ge=2, le=MAX_K)
    insiders: int = Field(default=1, ge=0)
    randomness: Annotated[Parameter, Field(ge=0, le=1)] = 0.125
    labels: Literal["hierarchy", "sets"] = "hierarchy"
    bounds: Literal["tight", "cuts"] = "tight"
    persons: Literal["all", "new"] = "all"
    form: Literal["generalized", "centroid", "permuted"] = "generalized"
    private: PrivateSettings | None = None

    def rules_for(self, own: Rules) -> Rules:
        """The rules of a sensitive column: its own where it sets them, else the view's."""
        source = {key: own if key in own.model_fields_set else self for key in Rules.model_fields}
        return Rules(**{key: getattr(rules, key) for key, rules in source.items() if key in rules.model_fields_set})


def radius_heading(name: str) -> str:
    return f"{name}_radius"


def check_view_settings(release: Release) -> None:
    """Refuse settings that make no sense together."""
    view = release.view
    if view is None:
        return
    if not release.quasi:
        raise InputError('[view] needs a column with role = "quasi". Add one, or remove [view].')
    if view.insiders > 1:
        raise InputError(
            "view.insiders: more than one is not offered, since two sites may be two trustees. Use 0 or 1."
        )
    if view.private is not None:
        from fedanon.core.parts.private_view.settings import check_private

        check_private(release, view)
    if view.persons == "new" and not release.linked:
        raise InputError('view.persons = "new" must recognise persons. Add [person] with scope = "federation".')
    if view.asked and not release.sensitive:
        raise InputError('[view] sets a rule for sensitive values, but no column has role = "sensitive". Add one.')
    if view.form != "generalized" and (view.labels != "hierarchy" or view.bounds != "tight"):
        raise InputError(f'view.form = "{view.form}" does not go with labels or bounds. Remove those keys.')
    if not release.sensitive:
        _check_rules("view", view)
    for column in release.sensitive:
        _check_rules(f"view, for columns.{column.name}", column.rules)
        if column.settings.c is not None and column.rules.diversity != "recursive":
            raise InputError(f'columns.{column.name}.c goes only with diversity = "recursive". Set that, or remove c.')
        if column.domain.size > MAX_VALUES:
            raise InputError(f"columns.{column.name}: a sensitive column has at most {MAX_VALUES:,} bins. Raise step.")
    if view.c is not None and "recursive" not in [view.diversity, *(one.rules.diversity for one in release.sensitive)]:
        raise InputError('view.c goes only with diversity = "recursive". Set that, or remove c.')
    for column in release.quasi if view.form == "centroid" else ():
        if radius_heading(column.name) in release.columns:
            raise InputError(f'columns.{radius_heading(column.name)}: form = "centroid" writes this name. Rename it.')


def _check_rules(place: str, rules: Rules) -> None:
    if rules.l is None:
        if rules.model_fields_set & {"diversity", "c"}:
            raise InputError(f"{place}: diversity and c have no effect without l. Set l, or remove them.")
    elif rules.diversity in ("distinct", "recursive") and rules.l % 1:
        raise InputError(f"{place}: l must be a whole number for {rules.diversity} diversity.")
    elif rules.diversity == "recursive" and rules.c is None:
        raise InputError(f'{place}: diversity = "recursive" needs c. Add, for example, c = 3.')
