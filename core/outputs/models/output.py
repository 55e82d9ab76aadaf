"""Joint models and first tables, as an output of a release."""

from __future__ import annotations

import io
import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedanon.core.outputs.base import Cost, Demands, Findings, Named, Output, Plain, Published, Scale
from fedanon.core.outputs.models.course import MOST_MISFITS, MOST_ROUNDS
from fedanon.core.outputs.models.files import MODELS, read_models, table_names
from fedanon.core.outputs.models.newton import ROUNDS
from fedanon.core.outputs.models.persons import STEP
from fedanon.core.outputs.models.plan import describe_models, in_plain_words, in_words
from fedanon.core.outputs.models.protection import FEWEST_PERSONS, PERSONS_PER_TERM
from fedanon.core.outputs.models.regressions import Fit
from fedanon.core.outputs.models.settings import OnThreeSeats, settings_of
from fedanon.core.outputs.models.study import FirstTable, Study, counts_persons, study_of
from fedanon.core.outputs.statistics.persons import linking_cost
from fedanon.core.outputs.statistics.plan import total_cost
from fedanon.core.page.wording import counted, listed
from fedanon.core.spec.column import Column, Role
from fedanon.core.spec.release import Release
from fedanon.core.spec.shadows import as_read, is_unfit, unfit

if TYPE_CHECKING:
    import pandas as pd

    from fedanon.core.members.roster import Roster
    from fedanon.core.outputs.models.run import Admitted, ModelSite
    from fedanon.core.page.chapter import Chapter
    from fedanon.core.protocol.context import Context

# For one term of one person, in all of a regression's rounds.
_SECONDS_PER_VALUE, _BYTES_PER_VALUE = 2e-7, 8


class ModelOutput(Output["ModelSite", "Admitted"]):
    table = "model"

    @property
    def study(self) -> Study:
        return study_of(self.release)

    def check(self) -> None:
        study_of(self.release)

    @property
    def demands(self) -> Demands:
        study = self.study
        shadows = (*map(as_read, study.numbers), *(shadow for column in study.columns for shadow in unfit(column)))
        columns: tuple[tuple[Column, Role], ...] = tuple((column, "statistic") for column in study.columns)
        links = counts_persons(self.release)
        return Demands("models", columns, insiders=1, links_persons=links, shadows=shadows, fits=len(study.models))

    def related(self) -> list[tuple[str, ...]]:
        """A regression's outcome, and any time, with each covariate."""
        return [
            tuple(dict.fromkeys(one.name for one in (model.time and model.time.column, model.explains, other) if one))
            for model in self.study.regressions
            for term in model.terms
            for other in term.columns
        ]

    def seated(self, sites: int, four_seats: bool) -> Release:
        models = (list if four_seats else OnThreeSeats)(settings_of(self.release))
        return replace(self.release, tables=self.release.tables | {self.table: models})

    def faults_in(self, codes: Mapping[str, Any], counts: Any) -> list[str]:
        misfits = {column.name: is_unfit(column, codes) for column in self.study.columns}
        if (counts * reduce(operator.or_, misfits.values())).sum() <= MOST_MISFITS * counts.sum():
            return []
        names = listed(name for name, own in misfits.items() if (counts * own).any())
        return [f"Over a twentieth of the persons have a cell that does not fit, in {names}. Models would lose them."]

    def outline(self) -> list[str]:
        each = [f"{model.name}: {in_words(model)}." for model in self.study.models]
        return [*each, "These come from sums over all sites, with a little random noise added. No row is published."]

    def plain(self, named: Named) -> Plain:
        return in_plain_words(self.study, named)

    def of_cohort(self) -> list[str]:
        return ["The models give a blurred count of those who meet the conditions, however few do."]

    def uncovered(self) -> list[str]:
        steering = "Not covered: a site that makes up rows or sums can steer a model, and so aim it at a person."
        testing = "Not covered: an altered site can test whether an id is at an earlier site, by the count of persons."
        return [steering, *[testing] * counts_persons(self.release)]

    def plan(self, sites: int) -> dict[str, list[str]]:
        return describe_models(self.release, self.study, sites)

    def cost(self, scale: Scale) -> Cost:
        sizes = [len(model.terms) for model in self.study.regressions]
        bits = sum(size * (size + 3) // 2 + 3 for size in sizes) * (scale.persons.bit_length() + 10)
        total = Cost(computing=_SECONDS_PER_VALUE * scale.persons * sum(sizes))
        for number in range(MOST_ROUNDS - 1 if sizes else MOST_ROUNDS - ROUNDS):
            total += total_cost(max(1, math.ceil(bits / scale.key_bits) * (number < ROUNDS)), scale)
        total += linking_cost(1, 1, scale) if counts_persons(self.release) else Cost()
        return total + Cost(memory=_BYTES_PER_VALUE * scale.persons * (20 + sum(sizes)))

    def expect(self, scale: Scale) -> list[str]:
        return [
            f"Warning: {model.name} needs {least:,} persons, so it would not be fitted."
            for model in self.study.models
            if scale.persons < (least := max(FEWEST_PERSONS, PERSONS_PER_TERM * len(getattr(model, "terms", ()))))
        ]

    def preload(self) -> None:
        import_module("fedanon.core.outputs.models.run")
        import_module("fedanon.core.outputs.models.report")

    async def admit(self, ctx: Context, site: ModelSite | None, roster: Roster, state: Path) -> Admitted:
        from fedanon.core.outputs.models.run import admit_models

        return await admit_models(ctx, self.release, site, roster, state)

    def basis(self, admitted: Admitted) -> bytes:
        return admitted.sums.rounds[0]

    async def publish(self, ctx: Context, site: ModelSite | None, admitted: Admitted) -> Published:
        from fedanon.core.outputs.models.run import publish_models

        return await publish_models(ctx, self.release, site, admitted)

    def conclude(self, site: ModelSite | None) -> None:
        if site:
            site.conclude()

    def file_names(self) -> list[str]:
        return [MODELS, *(name for model in self.study.models for name in table_names(model))]

    def verify(self, roster: Roster, sites: Sequence[str], files: Mapping[str, bytes]) -> Findings:
        from fedanon.core.outputs.models.run import step_of
        from fedanon.core.protocol.context import Opening

        course = read_models(self.release, files, len(sites))
        steps = {} if course.persons is None else {STEP: [course.persons]}
        steps |= {step_of(number): totals for number, totals in enumerate(course.rounds)}
        return Findings(
            [Opening(f"{self.table}/{step}", totals) for step, totals in steps.items()],
            ["every figure of the models follows from the blurred sums, and the release calls for each of those"],
            ["that the sites bounded and blurred the models' sums as stated, and counted the fits"],
        )

    def report(self, files: Mapping[str, bytes]) -> Chapter:
        from fedanon.core.outputs.models.report import models_chapter

        return models_chapter(read_models(self.release, files))

    def summary(self, files: Mapping[str, bytes]) -> dict[str, str]:
        results, lines = read_models(self.release, files).results, {}
        for result in results.models:
            if isinstance(result, Fit):
                terms = f"{len(result.determined)} of {counted(len(result.model.terms), 'term')} determined"
                text = f"{terms}, on about {results.complete:,.0f} rows"
            else:
                text = result.cause or f"about {results.complete + results.left_out:,.0f} rows"
            lines[f"Model {result.model.name}"] = f"{text}: {table_names(result.model)[0]}"
        return lines

    def frames(self, files: Mapping[str, bytes]) -> dict[str, pd.DataFrame]:
        """Each model's table by its name, with labels as text and figures as numbers."""
        import pandas as pd

        frames = {}
        for model in self.study.models:
            table = pd.read_csv(io.BytesIO(files[table_names(model)[0]]), dtype=str, keep_default_na=False)
            figures = ["value", "blur"] if isinstance(model, FirstTable) else ["value", "low", "high", "p"]
            frames[model.name] = table.assign(**{name: pd.to_numeric(table[name]).astype(float) for name in figures})
        return frames
