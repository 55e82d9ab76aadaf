"""Trying the user's model on all that a release could publish, and what would bring a view's coefficients closer."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd

from fedanon.core.arrays import Ints
from fedanon.core.errors import DataError, InputError
from fedanon.core.outputs.private_view.files import SampledView, write_sampled
from fedanon.core.outputs.private_view.numeric import numeric_sample
from fedanon.core.outputs.statistics.calibration import calibrate, largest_rho
from fedanon.core.outputs.statistics.counters import settings_of
from fedanon.core.outputs.statistics.queries.events import NORMAL_QUANTILE
from fedanon.core.outputs.statistics.settings import Query
from fedanon.core.outputs.synthetic.files import Measured
from fedanon.core.outputs.synthetic.model import make_rows
from fedanon.core.outputs.synthetic.rows import MAX_ROWS
from fedanon.core.outputs.synthetic.run import noisy_cells
from fedanon.core.outputs.synthetic.tables import NoisyTable, first_round, merged, second_round
from fedanon.core.outputs.view.files.numeric import number_heading, numeric_view
from fedanon.core.outputs.view.files.read import View
from fedanon.core.outputs.view.together import sensitive_groups
from fedanon.core.spec.column import Column
from fedanon.core.spec.domain import CategoryDomain
from fedanon.core.spec.release import Release
from fedanon.core.spec.response import Response
from fedanon.core.text import as_text
from fedanon.party.outputs.view.rows import SiteRows
from fedanon.party.tables.table import Table
from fedanon.scenarios.attacks.reader import follow_cuts
from fedanon.scenarios.attacks.stage import Stage
from fedanon.scenarios.evaluation import settings
from fedanon.scenarios.evaluation.comparison import Comparison
from fedanon.scenarios.evaluation.model import Model, table_of_codes
from fedanon.scenarios.evaluation.outcome import Outcome
from fedanon.scenarios.evaluation.statistics import exact_total, with_noise

Tables = dict[str, Table]
DRAWS = 11
# A smaller gain, in standard errors, is within the play between two runs.
WORTHWHILE = 0.1
_QUERY_KINDS = {"cox": "hazards", "logistic": "logistic"}


class Trial:
    """Fits the raw rows at once, so that a model that cannot be fitted is refused before any view is made."""

    def __init__(self, model: Model, release: Release, tables: Mapping[str, Tables]) -> None:
        """`tables` are by output and site."""
        self._model, self._release, self._tables = model, release, tables
        names = {column.name for column in model.columns}
        self._in_view = bool(tables["view"]) and all(column.role != "statistic" for column in model.columns)
        self._query = query_for(model, release)
        in_query = self._query is not None and names <= set(self._query.column_names)
        self._in_synthetic = any(names <= table.codes.keys() for table in tables["synthetic"].values())
        if not (self._in_view or in_query or self._in_synthetic):
            raise InputError(
                "--model: the release publishes nothing that this model can be fitted on. Name only columns of its "
                "view or its synthetic data, or just those of one hazards or logistic query. A [[model]] is compared "
                "without this option."
            )
        raw = tables["view" if self._in_view else "statistics" if in_query else "synthetic"]
        self._codes = Stage(release, raw, {}).truth.codes
        self.comparison = Comparison(model.kind, model.fit(table_of_codes(model.columns, self._codes)))
        if not len(self.comparison.raw):
            raise DataError(
                "--model: the fit does not settle even on the raw rows. The outcome or the covariates may not vary, "
                "or a rare value may have no events. Leave a covariate out, or join its rare values."
            )
        self._views: dict[Outcome, View] = {}

    def add_view(self, setting: Outcome, release: Release, view: View | SampledView) -> None:
        """Fit the model on the very table that `export` would write of a view that was made under `release`."""
        if not self._in_view:
            return
        if isinstance(view, View):
            self._views[setting], table = view, numeric_view(view)
        else:
            table = numeric_sample(release, write_sampled(view.cells, view.kept, view.counts))
        used = {column.name for column in self._model.columns}
        drawn = {column.name: Response.of(column) for column in release.randomized if column.name in used}
        response = drawn.pop(self._model.outcome.name, None) if self._model.kind == "logistic" else None
        name = _name(setting) + f", uncorrected for {', '.join(drawn)}" * bool(drawn)
        self.comparison.add(name, [self._model.fit(table, response)])

    def finish(self, epsilons: Sequence[float], progress: Callable[[str], None]) -> Comparison:
        """Add the statistics, the synthetic rows and the advice, once every view is in."""
        comparison, release = self.comparison, self._release
        if query := self._query:
            for epsilon in settings.chosen(epsilons, settings.USUAL_EPSILON, settings_of(release).epsilon):
                progress(f"the model from the statistics at epsilon = {epsilon:g}")
                fits = fits_of_query(settings.with_epsilon(release, epsilon), query, self._tables["statistics"])
                comparison.add(f"statistics at ε = {epsilon:g}", fits)
        if self._in_synthetic:
            progress("the model on synthetic rows")
            add_synthetic(comparison, self._model, release, self._tables["synthetic"])
        if self._views:
            progress("the model with each column exact in turn")
            setting = min(self._views, key=lambda setting: abs(setting.k - release.view.k))
            comparison.notes += advice_on(comparison, self._model, _name(setting), self._views[setting], self._codes)
        comparison.notes += self._gaps()
        return comparison

    def _gaps(self) -> list[str]:
        release, model, gaps = self._release, self._model, []
        if release.view and not self._in_view:
            gaps.append("The view lacks a column of the model, so it is not compared.")
        elif self._views:
            groups = [group for group in sensitive_groups(release) if set(group) & set(model.columns)]
            if len(groups) > 1:
                gaps.append("The model's sensitive columns share a row only by chance. Put them in one view.together.")
        if self._query and any(covariate.form != "values" for covariate in model.covariates):
            gaps.append(f"The query {self._query.name} puts numbers in bins, so it gives only the other terms.")
        elif release.statistics and not self._query:
            gaps.append("No query of the statistics has this model's kind and columns, so none is compared.")
        if release.synthetic and not self._in_synthetic:
            gaps.append("The synthetic data lacks a column of the model, so it is not compared.")
        return gaps


def _name(setting: Outcome) -> str:
    drawn = f", randomize = {setting.randomize:g}" if setting.randomize else ""
    return f"view at k = {setting.k}" + (f", ℓ = {setting.l:g}" if setting.l else drawn)


def advice_on(comparison: Comparison, model: Model, name: str, view: View, codes: Mapping[str, Ints]) -> list[str]:
    """Which columns to weigh more. `codes` are the raw rows.

    The term with the largest error is often not the cause: a coarse confounder moves an exact treatment's coefficient.
    So each quasi-identifier in turn is made exact, and the model is fitted again.
    """
    raw = table_of_codes(model.columns, codes)
    quasi = [column for column in model.columns if column.role == "quasi"]
    class_of = follow_cuts(view, {axis.name: axis.positions(codes[axis.name]) for axis in view.axes})
    of_class = numeric_view(view).groupby("class").first().iloc[class_of].reset_index(drop=True)

    def error_with(blurred: list[Column]) -> float:
        # A category's own column, where the table has one, is read in place of its shares.
        exact = [as_text(number_heading(column)) for column in model.columns if column not in blurred]
        table = of_class.assign(**{heading: raw[heading] for heading in exact})
        return comparison.candidate(name, model.fit(table)).error

    now = error_with(quasi)
    left = {column: error_with([other for other in quasi if other is not column]) for column in quasi}
    helpful = sorted((column for column in quasi if left[column] < now - WORTHWHILE), key=left.__getitem__)[:3]
    advice = [
        f"Weigh {column.name} more{_or_strata(column)}: were it exact, the error of the {name} would fall from "
        f"{now:.2f} to {left[column]:.2f}."
        for column in helpful
    ] or [f"No one column, were it exact, would lower the error of the {name} by {WORTHWHILE} or more."]
    used = {column.name for column in quasi}
    if unused := [column.name for column in view.release.quasi if column.name not in used]:
        advice.append(f"The model does not use {', '.join(unused)}. A lower weight there leaves more for the rest.")
    return advice


def _or_strata(column: Column) -> str:
    return ", or give it strata" if isinstance(column.domain, CategoryDomain) and not column.strata else ""


def query_for(model: Model, release: Release) -> Query | None:
    """The release's first query that is this model, though it may put the numbers in bins of its own."""
    wanted = [_reading(column) for column in model.columns]
    for query in settings_of(release).query if release.statistics else ():
        if query.kind == _QUERY_KINDS.get(model.kind):
            names = [name for name in (query.event, query.time, *query.covariates) if name]
            found, first = [_reading(release.columns[name]) for name in names], 1 + bool(query.time)
            if found[:first] == wanted[:first] and sorted(found[first:]) == sorted(wanted[first:]):
                return query
    return None


def _reading(column: Column) -> str:
    """The same for two numbers that differ only in their bins."""
    if isinstance(column.domain, CategoryDomain):
        return column.name
    return repr((column.source, column.settings.model_dump(include={"take", "age_on", "days"})))


def fits_of_query(release: Release, query: Query, tables: Tables) -> list[pd.DataFrame]:
    """One for each of several draws of the noise."""
    [noisy] = [own for own in calibrate(release, len(tables)).queries if own.layout.query.name == query.name]
    exact, kind, fits = exact_total(noisy, tables), noisy.layout.kind, []
    for _ in range(DRAWS):
        ratios = kind.estimate(list(map(int, with_noise(exact, noisy, len(tables)))), noisy.noises)
        with np.errstate(divide="ignore"):
            value, high = np.log(np.array([ratios.values, ratios.highs], float))
        fit = {"coefficient": value, "se": (high - value) / NORMAL_QUANTILE}
        fits.append(pd.DataFrame(fit, [cell["term"] for cell in kind.details()]).replace(-np.inf, np.nan).dropna())
    return fits


def add_synthetic(comparison: Comparison, model: Model, release: Release, tables: Mapping[str, Table]) -> None:
    """One draw at the release's own ε, since making the rows is slow. As for statistics, encryption is left out."""
    sites, rho = len(tables), largest_rho(release.synthetic.epsilon, release.synthetic.delta)

    def totals(asked: Sequence[NoisyTable]) -> list[int]:
        return list(map(sum, zip(*(noisy_cells(SiteRows(table), asked) for table in tables.values()), strict=True)))

    singles = first_round(release, sites, rho)
    columns = merged(release, singles, first := totals(singles))
    pairs = second_round(release, sites, rho, columns)
    made = make_rows(
        Measured(rho, singles, first, columns, pairs, totals(pairs), len(release.synthetic.keep)),
        None,
        MAX_ROWS,
        np.random.default_rng(),
    )
    fit = model.fit(table_of_codes(model.columns, made.codes))
    comparison.add(f"synthetic rows at ε = {release.synthetic.epsilon:g}", [fit])
