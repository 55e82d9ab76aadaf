"""The rules on sensitive values, which `[view]` sets and a sensitive column may override."""

from collections.abc import Callable
from fractions import Fraction
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, Field

from fedanon.core.spec.keys import Ask, Key, Limit, Table

MAX_L = 1000
DECIMALS = 4

Diversity = Literal["distinct", "frequency", "entropy", "recursive"]


def exact(parameter: float) -> Fraction:
    """A parameter as the decimal that the file spelled, so that ties are decided exactly."""
    return Fraction(str(parameter))


def _few_decimals(parameter: float) -> float:
    if (exact(parameter) * 10**DECIMALS).denominator != 1:
        raise ValueError(f"may have at most {DECIMALS} decimals")
    return parameter


Parameter = Annotated[float, AfterValidator(_few_decimals)]


def _on_each_column(name: str, kind: Any, default: Any, lack: Callable[[Any, Any], str], **words: str) -> Limit:
    """`lack` gets the site's limit and one sensitive column's rules, and says what those need, if anything.

    A randomised column has no rules. It is accepted in place of ℓ alone, where `largest_randomize` allows it.
    """

    def objections(limit: Any, _: object, release: Any) -> list[str]:
        columns = () if limit is None else release.sensitive
        return [
            f"{column.name} needs {need}{', in place of randomize' * bool(column.randomize)}"
            for column in columns
            if (need := lack(limit, column.rules)) and not (column.randomize and name == "least_l")
        ]

    return Limit(name, kind, default, objections, **words)


def _largest(key: str, example: str, compulsory: bool = True, **bounds: Any) -> Limit:
    def lack(largest: float, rules: "Rules") -> str:
        value = getattr(rules, key)
        return f"{key} = {largest:g} or less" if (compulsory if value is None else value > largest) else ""

    note = f"makes {key} compulsory for each sensitive column" if compulsory else f"for a column that has {key}"
    kind = Annotated[float, Field(**bounds)] | None
    return _on_each_column(f"largest_{key}", kind, None, lack, note=note, example=example)


_LEAST_L = _on_each_column(
    "least_l",
    Annotated[float, Field(ge=1)],
    2,
    lambda least, rules: f"l = {least:g} or more" if (rules.l or 1) < least else "",
    note="for each sensitive column. 1 asks for nothing",
    headline="Least diversity (ℓ): {:g}",
)
_DIVERSITIES = _on_each_column(
    "diversities",
    list[Diversity],
    list(get_args(Diversity)),
    lambda listed, own: f'a diversity other than "{own.diversity}"' if own.l and own.diversity not in listed else "",
)
_ASK_L = Ask("Different sensitive values in a group", "ℓ", start="2", kinds=("first", "follow-up"))


class Rules(Table):
    """What a sensitive column must meet in every class."""

    l: Annotated[Parameter | None, Key(_LEAST_L, ask=_ASK_L)] = Field(default=None, gt=1, le=MAX_L)
    diversity: Annotated[Diversity, Key(_DIVERSITIES)] = "distinct"
    c: Annotated[Parameter | None, Key(_largest("c", "3", False, gt=0))] = Field(default=None, gt=0, le=1000)
    alpha: Annotated[Parameter | None, Key(_largest("alpha", "0.8", gt=0, le=1))] = Field(default=None, gt=0, le=1)
    t: Annotated[Parameter | None, Key(_largest("t", "0.3", ge=0, le=1))] = Field(default=None, ge=0, le=1)
    beta: Annotated[Parameter | None, Key(_largest("beta", "2", ge=0))] = Field(default=None, ge=0, le=1000)

    @property
    def asked(self) -> bool:
        return any(rule is not None for rule in (self.l, self.alpha, self.t, self.beta))

    def rules_for(self, own: "Rules") -> "Rules":
        """The rules of a sensitive column: its own where it sets them, else the view's."""
        source = {key: own if key in own.model_fields_set else self for key in Rules.model_fields}
        return Rules(**{key: getattr(rules, key) for key, rules in source.items() if key in rules.model_fields_set})


def radius_heading(name: str) -> str:
    return f"{name}_radius"
