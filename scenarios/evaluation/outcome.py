"""What an evaluation finds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd

from fedanon.core.errors import DataError
from fedanon.scenarios.evaluation.model import Model


@dataclass(frozen=True)
class Candidate:
    """`fit` is as `Model.fit` gives it. `errors` are by term, in the raw fit's standard errors."""

    name: str
    fit: pd.DataFrame
    errors: "pd.Series[float]"

    @property
    def error(self) -> float:
        """The root mean square over the terms that it determines, or NaN without any."""
        return float(np.sqrt((self.errors**2).mean()))


@dataclass
class Comparison:
    """A further source of coefficients needs only to call `add`. For rows, that is `add(name, [model.fit(rows)])`."""

    model: Model
    rows: pd.DataFrame = field(repr=False)
    candidates: list[Candidate] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    raw: pd.DataFrame = field(init=False)

    def __post_init__(self) -> None:
        self.raw = self.model.fit(self.rows)
        if not len(self.raw):
            raise DataError(
                "--model: the fit does not settle even on the raw rows. The outcome or the covariates may not vary, "
                "or a rare value may have no events. Leave a covariate out, or join its rare values."
            )

    def candidate(self, name: str, fit: pd.DataFrame) -> Candidate:
        """A fit measured against the raw one. Terms that only one of them has are left out."""
        errors = ((fit["coefficient"] - self.raw["coefficient"]) / self.raw["se"]).reindex(self.raw.index).dropna()
        return Candidate(name, fit.loc[errors.index], errors)

    def add(self, name: str, fits: Sequence[pd.DataFrame]) -> None:
        """Of several random draws the median one is kept, so that one lucky draw decides nothing."""
        draws = sorted((self.candidate(name, fit) for fit in fits), key=lambda draw: (-len(draw.errors), draw.error))
        self.candidates.append(draws[len(draws) // 2])


@dataclass(frozen=True)
class Outcome:
    """One setting. A measure that does not apply is None, and so is every measure unless the setting is `met`."""

    output: Literal["view", "statistics"]
    k: int | None = None
    l: float | None = None
    epsilon: float | None = None
    delta: float | None = None
    met: bool = True
    classes: int | None = None
    loss: float | None = None
    attack: float | None = None
    median_error: float | None = None
    p90_error: float | None = None


@dataclass(frozen=True)
class Baselines:
    """How often the sensitive value is guessed without the release."""

    commonest: float
    from_others: float


@dataclass(frozen=True)
class Evaluation:
    name: str
    persons: int
    sensitive: str | None
    baselines: Baselines | None
    outcomes: list[Outcome]
    notes: list[str] = field(default_factory=list)
    comparison: Comparison | None = None  # with the user's model
