"""The `[view]` table of a release file, and the rules that a sensitive column may override."""

from fractions import Fraction
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from fedanon.core.spec.followed import Followed
from fedanon.core.spec.model import Strict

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


def _groups(groups: object) -> object:
    if not isinstance(groups, list) or not all(isinstance(group, list) for group in groups):
        raise ValueError('must be a list of groups, as in [["time", "event"]], or [] for none')
    return groups


class ViewSettings(Rules):
    k: int = Field(ge=2, le=MAX_K)
    insiders: int = Field(default=1, ge=0)
    randomness: Annotated[Parameter, Field(ge=0, le=1)] = 0.125
    labels: Literal["hierarchy", "sets"] = "hierarchy"
    bounds: Literal["tight", "cuts"] = "tight"
    persons: Literal["all", "new"] = "all"
    form: Literal["generalized", "centroid", "permuted"] = "generalized"
    together: Annotated[list[list[str]], BeforeValidator(_groups)] | None = None
    means: bool = False
    algorithm: int = 2  # it chooses nothing, and only an older manifest has another number
    layer: bool | None = None  # unless it is set, there may be one only without linking
    supply: list[str] = Field(default=[], max_length=1000)
    follows: Followed | None = None
    private: PrivateSettings | None = None

    @property
    def only_new(self) -> bool:
        """Whether the tree that is grown leaves out the persons of earlier views."""
        return self.persons == "new" or self.follows is not None

    def rules_for(self, own: Rules) -> Rules:
        """The rules of a sensitive column: its own where it sets them, else the view's."""
        source = {key: own if key in own.model_fields_set else self for key in Rules.model_fields}
        return Rules(**{key: getattr(rules, key) for key, rules in source.items() if key in rules.model_fields_set})


def radius_heading(name: str) -> str:
    return f"{name}_radius"
