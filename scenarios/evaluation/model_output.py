"""The comparison of coefficients as tables, as a CSV, and as plots."""

import csv
import io
import math
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from markupsafe import Markup

from fedanon.core.outputs.statistics.queries.events import NORMAL_QUANTILE
from fedanon.core.page.charts import Scale
from fedanon.core.page.templates import fragment, template
from fedanon.core.text import as_text
from fedanon.scenarios.evaluation.outcome import Candidate, Comparison

RAW = "raw rows"
# An error of this many standard errors takes a coefficient out of the raw fit's 95% interval.
MISLEADING = NORMAL_QUANTILE
TITLES = {"linear": "Linear model", "logistic": "Logistic model", "cox": "Cox model"}
_RATIOS = {"logistic": "odds ratio", "cox": "hazard ratio"}
_SECTION = template(Path(__file__).with_name("model.jinja"))


class Estimate(NamedTuple):
    """One source's coefficient, its 95% interval, and its error in the raw fit's standard errors."""

    source: str
    coefficient: float
    low: float
    high: float
    error: float


class Plot(NamedTuple):
    """One term. The raw rows' estimate is first, and each has the text that stands beside it."""

    term: str
    scale: Scale
    rows: list[tuple[Estimate, str]]


def summary_table(comparison: Comparison) -> tuple[list[str], list[list[str]]]:
    """Headings, and a row for each candidate."""
    return ["from", "terms", "error", "worst term", "its error"], [
        [own.name, f"{len(own.errors)} of {len(comparison.raw)}", *_errors(own)] for own in comparison.candidates
    ]


def _errors(candidate: Candidate) -> list[str]:
    if not len(candidate.errors):
        return ["-"] * 3
    worst = str(candidate.errors.abs().idxmax())
    return [f"{candidate.error:.2f}", worst, f"{candidate.errors[worst]:+.1f}"]


def findings(comparison: Comparison) -> list[str]:
    """Where a candidate misleads, and what to do."""
    lines = []
    for own in comparison.candidates:
        if far := [str(term) for term in own.errors.index[own.errors.abs() > MISLEADING]]:
            lines.append(f"Outside the raw rows' 95% interval, from the {own.name}: {', '.join(far)}.")
    legend = "error: the root mean square of how far the coefficients are off, in the raw fit's standard errors."
    return [legend, *lines, *comparison.notes]


def estimates(comparison: Comparison, term: str) -> list[Estimate]:
    """From the raw rows, and then from each candidate that determines the term."""
    found = [_estimate(RAW, comparison.raw, term, 0)]
    return found + [
        _estimate(own.name, own.fit, term, own.errors[term]) for own in comparison.candidates if term in own.errors
    ]


def _estimate(source: str, fit: pd.DataFrame, term: str, error: float) -> Estimate:
    value, reach = float(fit["coefficient"][term]), NORMAL_QUANTILE * float(fit["se"][term])
    return Estimate(source, value, value - reach, value + reach, float(error))


def section(comparison: Comparison) -> Markup:
    """The comparison's part of the page."""
    headings, rows = summary_table(comparison)
    title, lines = TITLES[comparison.model.kind], findings(comparison)
    return fragment(_SECTION, title=title, headings=headings, rows=rows, findings=lines, plots=_plots(comparison))


def _plots(comparison: Comparison) -> list[Plot]:
    """Each term has its own scale, since a year of age and a treatment have nothing in common."""
    drawn = []
    for term in comparison.raw.index:
        own = estimates(comparison, term)
        scale = Scale.around(min(one.low for one in own), max(one.high for one in own))
        drawn.append(Plot(term, scale, [(one, _beside(comparison.model.kind, one)) for one in own]))
    return drawn


def _beside(kind: str, estimate: Estimate) -> str:
    ratio = f"{_RATIOS[kind]} {math.exp(min(estimate.coefficient, 700)):.3g}" if kind in _RATIOS else ""
    error = f"{estimate.error:+.1f} SE" if estimate.source != RAW else ""
    return ", ".join(filter(None, (ratio or f"{estimate.coefficient:.3g}", error)))


def as_csv(comparison: Comparison) -> bytes:
    """A line for each term and source."""
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(["term", *Estimate._fields])
    for term in comparison.raw.index:
        for source, *numbers in estimates(comparison, term):
            writer.writerow([as_text(term), source, *(f"{number:.6g}" for number in numbers)])
    return text.getvalue().encode()
