"""A model's coefficients from each source, beside those from the raw rows: as a table, and as plots."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from markupsafe import Markup

from fedanon.core.outputs.statistics.queries.events import NORMAL_QUANTILE
from fedanon.core.page.charts import Scale
from fedanon.core.page.templates import fragment, template

RAW = "raw rows"
_RATIOS = {"logistic": "odds ratio", "cox": "hazard ratio", "poisson": "rate ratio"}
_SECTION = template(Path(__file__).with_name("model.jinja"))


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


class Comparison:
    """`raw` is the fit on the raw rows. A further source of coefficients needs only to call `add`."""

    def __init__(self, kind: str, raw: pd.DataFrame, name: str = "") -> None:
        self.kind, self.raw, self.title = kind, raw, f"{kind.title()} model {name}".strip()
        self.candidates, self.notes = list[Candidate](), list[str]()

    def candidate(self, name: str, fit: pd.DataFrame) -> Candidate:
        """A fit measured against the raw one. Terms that only one of them has are left out."""
        errors = ((fit["coefficient"] - self.raw["coefficient"]) / self.raw["se"]).reindex(self.raw.index).dropna()
        return Candidate(name, fit.loc[errors.index], errors)

    def add(self, name: str, fits: Sequence[pd.DataFrame]) -> None:
        """Of several random draws the median one is kept, so that one lucky draw decides nothing."""
        draws = sorted((self.candidate(name, fit) for fit in fits), key=lambda draw: (-len(draw.errors), draw.error))
        self.candidates.append(draws[len(draws) // 2])

    def table(self) -> tuple[list[str], list[list[str]]]:
        """Headings, and a row for each candidate."""
        rows = [[own.name, f"{len(own.errors)} of {len(self.raw)}", *_errors(own)] for own in self.candidates]
        return ["from", "terms", "error", "worst term", "its error"], rows

    def findings(self) -> list[str]:
        """Where a candidate misleads, and what to do."""
        lines = ["error: the root mean square of how far the coefficients are off, in the raw fit's standard errors."]
        for own in self.candidates:
            if far := ", ".join(own.errors.index[own.errors.abs() > NORMAL_QUANTILE]):
                lines.append(f"Outside the raw rows' 95% interval, from the {own.name}: {far}.")
        return lines + self.notes

    def estimates(self) -> pd.DataFrame:
        """For each term, a row from the raw rows, and then one from each candidate that determines it."""
        sources = [self.candidate(RAW, self.raw), *self.candidates]
        table = pd.concat([own.fit.assign(source=own.name, error=own.errors) for own in sources]).loc[self.raw.index]
        value, reach = table["coefficient"], NORMAL_QUANTILE * table["se"]
        table = table.assign(low=value - reach, high=value + reach).reset_index(names="term")
        return table[["term", "source", "coefficient", "low", "high", "error"]]

    def section(self) -> Markup:
        """Each term has a plot with its own scale, since a year of age and a treatment have nothing in common."""
        plots = [
            (term, Scale.around(min(own["low"]), max(own["high"])), list(own.itertuples()))
            for term, own in self.estimates().groupby("term", sort=False)
        ]
        return fragment(_SECTION, comparison=self, plots=plots)

    def beside(self, source: str, coefficient: float, error: float) -> str:
        """The text at the end of a line of a plot."""
        ratio = _RATIOS.get(self.kind)
        value = f"{ratio} {math.exp(min(coefficient, 700)):.3g}" if ratio else f"{coefficient:.3g}"
        return value if source == RAW else f"{value}, {error:+.1f} SE"


def _errors(candidate: Candidate) -> list[str]:
    if not len(candidate.errors):
        return ["-"] * 3
    worst = str(candidate.errors.abs().idxmax())
    return [f"{candidate.error:.2f}", worst, f"{candidate.errors[worst]:+.1f}"]
