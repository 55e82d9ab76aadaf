"""The keys of `[[model]]`, and those of a policy that bound them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from fedanon.core.spec.column import Name
from fedanon.core.spec.event import EventIs
from fedanon.core.spec.keys import WORDS, Ask, Key, Limit, OutputKeys, Table, allows, limit, naming_columns
from fedanon.core.spec.release import Release

FEWEST_SITES = 3
MOST_MODELS = 20
MOST_TERMS = 64
MOST_BLUR = 1000
USUAL_FITS = 20

Kind = Literal["linear", "logistic", "poisson", "cox", "table"]
Covariate = Annotated[str, Field(min_length=1, max_length=1000)]
_OUTCOME = Key("columns", ask=Ask("Outcome", among="terms"))
_TERMS = Key("columns", ask=Ask("Covariates", "as in log(days), spline(age), arm:sex", among="terms"))


@dataclass(frozen=True)
class KindOfModel:
    """`effect` is what a term's value is. `needs` and `may_have` are its keys beside `name` and `kind`."""

    title: str
    effect: str
    needs: tuple[str, ...]
    may_have: tuple[str, ...] = ()


KINDS: dict[Kind, KindOfModel] = {
    "linear": KindOfModel("linear model", "difference", ("outcome", "covariates")),
    "logistic": KindOfModel("logistic model", "odds ratio", ("event", "covariates"), ("event_is",)),
    "poisson": KindOfModel("Poisson model", "rate ratio", ("outcome", "covariates"), ("time",)),
    "cox": KindOfModel("Cox model", "hazard ratio", ("time", "event", "covariates"), ("event_is", "entry")),
    "table": KindOfModel("first table", "", ("columns",), ("by",)),
}


class ModelSettings(Table):
    name: Annotated[Name, WORDS]
    kind: Annotated[Kind, Key("allow_models")]
    outcome: Annotated[Covariate | None, _OUTCOME] = None
    event: Annotated[Name | None, naming_columns("Event")] = None
    event_is: EventIs = None
    time: Annotated[Name | None, naming_columns("Time")] = None
    entry: Annotated[Name | None, naming_columns("Late entry", "optional")] = None
    covariates: Annotated[list[Covariate], _TERMS] = Field(default=[], max_length=1000)
    columns: Annotated[list[Name], naming_columns("Columns")] = Field(default=[], max_length=MOST_TERMS)
    by: Annotated[list[Name], naming_columns("Separately by")] = Field(default=[], max_length=3)


@limit("most_fits", Annotated[int, Field(ge=0)], USUAL_FITS, "models and first tables of all releases together")
def _most_fits(most: int, models: list[ModelSettings], _: Release) -> Iterator[str]:
    """What is left of them is in the site's books, so a run checks that when it is admitted."""
    if len(models) > most:
        yield f"it has {len(models)} fits, and most_fits allows {most} in all"


KEYS = OutputKeys(
    Annotated[list[ModelSettings], Field(min_length=1, max_length=MOST_MODELS)],
    [
        allows("allow_models", False, "a model", "regressions and first tables from blurred sums, outside any budget"),
        _most_fits,
        Limit(
            "blur",
            Annotated[float, Field(ge=1, le=MOST_BLUR)],
            1.0,
            lambda *_: (),  # a fit takes the largest of its sites'
            "a model's noise, as a multiple of the most that one row adds to a sum",
        ),
    ],
)


class OnThreeSeats(list[ModelSettings]):
    """The models of a release that is seated so. It then links no persons."""


def settings_of(release: Release) -> list[ModelSettings]:
    settings: list[ModelSettings] = release.tables["model"]
    return settings
