"""The user's model: which columns it takes, and its fit on a table in the form that `export` writes."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Literal

import numpy as np
import pandas as pd

from fedanon.core.arrays import Floats, Ints
from fedanon.core.errors import InputError
from fedanon.core.outputs.view.files.numeric import bins_of, middle_of, number_heading
from fedanon.core.outputs.view.state.means import MOST_VALUES
from fedanon.core.spec.column import Column
from fedanon.core.spec.domain import MISSING_LABEL, CategoryDomain, NumberDomain
from fedanon.core.spec.model import quoted, suggestion
from fedanon.core.spec.release import Release
from fedanon.core.spec.response import Response
from fedanon.core.text import as_text

KINDS = ("linear", "logistic", "cox")
Form = Literal["plain", "log", "values"]
_WRAPPED = re.compile(r"(log1p|log|bins)\((.+)\)")


@dataclass(frozen=True)
class Covariate:
    """A number enters `plain`, or as `log`(1 + x). With `values`, each value or bin is set against the first."""

    column: Column
    form: Form

    def terms(self, table: pd.DataFrame) -> pd.DataFrame:
        """A column for each of its terms, with NaN where its value is missing."""
        name = self.column.name
        if self.form == "values":
            return shares_in(table, self.column).iloc[:, 1:]
        values = numbers_in(table, self.column)
        return pd.DataFrame({name: values} if self.form == "plain" else {f"log({name})": np.log1p(values)})


@dataclass(frozen=True)
class Model:
    """`outcome` is a number for a linear model. Otherwise it has two values, and the second is the event."""

    kind: str
    outcome: Column
    time: Column | None
    covariates: tuple[Covariate, ...]

    @property
    def columns(self) -> list[Column]:
        """All that it reads."""
        return [self.outcome, *([self.time] if self.time else []), *(own.column for own in self.covariates)]

    def fit(self, table: pd.DataFrame, response: Response | None = None) -> pd.DataFrame:
        """By term, its `coefficient` and standard error `se`, from complete rows. Undetermined terms are left out.

        `response` says how a logistic model's outcome was randomised in the table, which the fit then corrects for.
        """
        design = pd.concat([covariate.terms(table) for covariate in self.covariates], axis=1)
        is_linear = self.kind == "linear"
        outcome = numbers_in(table, self.outcome) if is_linear else shares_in(table, self.outcome).to_numpy()[:, 1]
        time = numbers_in(table, self.time) if self.time else np.zeros(len(table))
        is_complete = design.notna().all(axis=1).to_numpy() & (bool(response) | ~np.isnan(outcome + time))
        design = _independent(design[is_complete])
        # Newton's method needs columns of like size, which a year and a share are not.
        spread = design.std()
        scaled = ((design - design.mean()) / spread).to_numpy()
        outcome, time = outcome[is_complete], time[is_complete]
        fitted = _corrected(scaled, outcome, response) if response else _fitted(self.kind, scaled, outcome, time)
        return pd.DataFrame(fitted.T, design.columns, ["coefficient", "se"]).div(spread, axis=0).dropna()


def model_of(release: Release, kind: str, outcome: str | None, time: str | None, covariates: Sequence[str]) -> Model:
    """The model that the command's options name."""
    if kind not in KINDS:
        raise InputError(f"--model: must be one of {', '.join(KINDS)}.")
    if not outcome or not covariates:
        raise InputError("--model needs --outcome and --covariates, as in --outcome died --covariates age,arm.")
    if (time is None) == (kind == "cox"):
        raise InputError("--time names the column of follow-up. Give it with --model cox, and with no other model.")
    terms = tuple(_covariate(release, text) for text in covariates)
    model = Model(
        kind, _column(release, "--outcome", outcome), _column(release, "--time", time) if time else None, terms
    )
    if kind != "linear" and (model.outcome.domain.size != 2 or model.outcome.role == "quasi"):
        raise InputError(f"--outcome: {outcome} must have two values, the second for the event, and not be quasi.")
    for option, column in (("--outcome", model.outcome if kind == "linear" else None), ("--time", model.time)):
        if column and not isinstance(column.domain, NumberDomain):
            raise InputError(f"{option}: {column.name} is a category. Name a number.")
    names = [column.name for column in model.columns]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise InputError(f"--model: {twice} is named twice. Give it one use.")
    if find_spec("statsmodels") is None:
        raise InputError('--model needs statsmodels. Install it with: pip install "fedanon[models]"')
    return model


def table_of_codes(columns: Sequence[Column], codes: Mapping[str, Ints]) -> pd.DataFrame:
    """Rows of exact codes as a table that `Model.fit` can read."""
    table = {}
    for column in columns:
        domain, own = column.domain, codes[column.name]
        if isinstance(domain, CategoryDomain):
            table[as_text(column.name)] = np.array([*map(as_text, domain.values), MISSING_LABEL])[own]
        else:
            table[as_text(number_heading(column))] = middle_of(column, bins_of(column, own))
    return pd.DataFrame(table)


def numbers_in(table: pd.DataFrame, column: Column) -> Floats:
    """A number's or a date's value in each row."""
    return table[as_text(number_heading(column))].to_numpy(float)


def shares_in(table: pd.DataFrame, column: Column) -> pd.DataFrame:
    """By row, each value's or bin's share of the known ones. A class's mean counts for the nearest bin."""
    domain = column.domain
    labels = [domain.label(code) for code in range(domain.size)]
    terms = [f"{column.name}={label}" for label in labels]
    if isinstance(domain, NumberDomain):
        distance = np.abs(numbers_in(table, column)[:, None] - middle_of(column, np.arange(domain.size, dtype=float)))
        shares = (np.arange(domain.size) == distance.argmin(axis=1)[:, None]) & ~np.isnan(distance)
    elif as_text(column.name) not in table:
        shares = table[list(map(as_text, terms))].to_numpy()
    else:
        cells = table[as_text(column.name)]
        values = map(float if pd.api.types.is_numeric_dtype(cells) else as_text, labels)
        shares = np.column_stack([cells == value for value in values])
    known = shares.sum(axis=1, keepdims=True)
    return pd.DataFrame(shares / np.where(known > 0, known, np.nan), columns=terms)


def _column(release: Release, option: str, name: str) -> Column:
    if name not in release.columns:
        raise InputError(f"{option}: the release has no column {quoted(name)}. {suggestion(name, release.columns)}")
    return release.columns[name]


def _covariate(release: Release, text: str) -> Covariate:
    wrapped = None if text in release.columns else _WRAPPED.fullmatch(text)
    column = _column(release, "--covariates", wrapped[2] if wrapped else text)
    domain = column.domain
    if wrapped and wrapped[1] != "bins":
        if not isinstance(domain, NumberDomain) or domain.minimum < 0:
            raise InputError(f"--covariates: {text} needs a number whose min is 0 or more. Write {column.name}.")
        return Covariate(column, "log")
    if isinstance(domain, NumberDomain) and not wrapped:
        return Covariate(column, "plain")
    if domain.size > MOST_VALUES:
        raise InputError(f"--covariates: {column.name} has over {MOST_VALUES} values or bins. Make it coarser.")
    return Covariate(column, "values")


def _independent(design: pd.DataFrame) -> pd.DataFrame:
    """Without the terms that are constant, or that follow from earlier ones."""
    centred, kept = (design - design.mean()).to_numpy(), list[int]()
    for term in np.flatnonzero(design.nunique() > 1).tolist():
        trial = centred[:, [*kept, term]]
        if np.linalg.matrix_rank(trial / trial.std(axis=0)) > len(kept):
            kept.append(term)
    return design.iloc[:, kept]


def _fitted(kind: str, design: Floats, outcome: Floats, time: Floats) -> Floats:
    """Coefficients and standard errors as (2, terms), all NaN if the fit does not settle."""
    from statsmodels.discrete.discrete_model import Logit
    from statsmodels.duration.hazard_regression import PHReg
    from statsmodels.regression.linear_model import OLS
    from statsmodels.tools.sm_exceptions import ModelWarning

    terms = design.shape[1]
    if not terms or len(np.unique(outcome)) < 2:
        return np.full((2, terms), np.nan)
    with_intercept = np.column_stack([design, np.ones(len(design))])
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("error", ModelWarning)
        try:
            if kind == "cox":
                result = PHReg(time, design, outcome, ties="efron").fit()
            elif kind == "logistic":
                result = Logit(outcome, with_intercept).fit(disp=False)
            else:
                result = OLS(outcome, with_intercept).fit()
            return np.array([result.params[:terms], result.bse[:terms]])
        except (ModelWarning, np.linalg.LinAlgError):
            return np.full((2, terms), np.nan)


def _corrected(design: Floats, published: Floats, response: Response) -> Floats:
    """As `_fitted`, for a logistic model of a randomised outcome. `published` is 0, 1, or NaN for missing.

    The score is linear in whether a person has the event and whether their outcome is known, so the unbiased estimates
    of both take their places. The standard errors are a sandwich's, and so count the swaps.
    """
    from scipy.optimize import root
    from scipy.special import expit

    no, yes = (np.where(published == value, response.corrected(1), response.corrected(0)) for value in (0, 1))
    rows = np.column_stack([design, np.ones(len(design))])

    def scores(coefficients: Floats) -> Floats:
        by_person: Floats = rows * (yes - (yes + no) * expit(rows @ coefficients))[:, None]
        return by_person

    def slope(coefficients: Floats) -> Floats:
        risk = expit(rows @ coefficients)
        total: Floats = -(rows.T * (yes + no) * risk * (1 - risk)) @ rows
        return total

    found = root(lambda coefficients: scores(coefficients).sum(axis=0), np.zeros(rows.shape[1]), jac=slope)
    if not found.success or np.linalg.matrix_rank(slope(found.x)) < len(found.x):
        return np.full((2, design.shape[1]), np.nan)
    influence = np.linalg.solve(slope(found.x), scores(found.x).T)
    return np.array([found.x, np.linalg.norm(influence, axis=1)])[:, :-1]
