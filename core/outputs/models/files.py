"""models.json, which has every opened sum, and the tables that follow from it. Reading works them all out again."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fedanon.core.errors import InputError, VerificationError
from fedanon.core.outputs.models.course import Course
from fedanon.core.outputs.models.figures import estimates, joint_tests
from fedanon.core.outputs.models.first_table import Described, Figure, Summary
from fedanon.core.outputs.models.protection import Protection
from fedanon.core.outputs.models.regressions import Fit
from fedanon.core.outputs.models.settings import FEWEST_SITES, MOST_BLUR
from fedanon.core.outputs.models.study import FirstTable, Model, counts_persons, stem_of, study_of
from fedanon.core.outputs.models.terms import Number
from fedanon.core.spec.release import Release
from fedanon.core.text import as_text

FORMAT = 1
MODELS = "models.json"
# A ratio for one unit of a large number is close to 1, and a spline's terms are nearly alike.
_DIGITS = 9
Row = Sequence[str | float | None]


def table_names(model: Model) -> list[str]:
    """Its own table first."""
    kinds = ["model"] if isinstance(model, FirstTable) else ["model", "tests", "covariance"]
    return [f"{kind}-{stem_of(model.name)}.csv" for kind in kinds]


def write_models(course: Course) -> dict[str, bytes]:
    results, protection = course.results, course.protection
    document = {
        "format": FORMAT,
        "sites": protection.sites,
        "blur": protection.blur,
        "least_k": protection.least_k,
        "complete": round(results.complete),
        "left_out": round(results.left_out),
        "persons": None if results.persons is None else round(results.persons),
        "models": [_entry(result) for result in results.models],
        "units": protection.units,
        "persons_in_units": course.persons,
        "rounds": course.rounds,
    }
    lines = (f" {json.dumps(key)}: {json.dumps(value, ensure_ascii=False)}" for key, value in document.items())
    files = {MODELS: ("{\n" + ",\n".join(lines) + "\n}\n").encode()}
    for result in results.models:
        tables = _of_fit(result) if isinstance(result, Fit) else [_of_table(result, protection.least_k)]
        files |= dict(zip(table_names(result.model), map(_csv, tables), strict=True))
    return files


def _entry(result: Fit | Described) -> dict[str, Any]:
    entry: dict[str, Any] = {"name": result.model.name, "kind": result.model.kind}
    if isinstance(result, Fit):
        entry["events"] = None if result.events is None else round(result.events)
        entry["knots"] = {number.name: knots for number, knots in result.knots.items()}
        entry |= {"scaled_down": round(result.scaled, 4), "residuals_capped": round(result.capped, 4)}
    return entry


def _of_fit(fit: Fit) -> list[list[Row]]:
    found, names = estimates(fit), [term.name for term in fit.determined]
    terms = [[term.name, *found.get(term, [None] * 4), fit.causes.get(term)] for term in fit.model.terms]
    tests = [[name, *(test or [None] * 3)] for name, test in joint_tests(fit).items()]
    covariance = [[name, *row] for name, row in zip(names, fit.covariance.tolist(), strict=True)]
    return [
        [["term", "value", "low", "high", "p", "note"], *terms],
        [["column", "terms", "chi2", "p"], *tests],
        [["term", *names], *covariance],
    ]


def groups_of(described: Described, least_k: int) -> dict[int, list[str]]:
    """The groups that a table shows, with their labels. One with a missing value is left out unless it is large."""
    table, groups = described.model, {}
    for group, persons in enumerate(described.persons):
        codes = np.unravel_index(group, table.shape) if table.by else ()
        pairs = [(column.domain, int(code)) for column, code in zip(table.by, codes, strict=True)]
        if persons >= least_k or all(code < domain.size for domain, code in pairs):
            groups[group] = [domain.label(code) for domain, code in pairs]
    return groups


def _of_table(described: Described, least_k: int) -> Iterator[Row]:
    table, few = described.model, f"under {least_k}"

    def count(value: float) -> Row:
        return [round(value), None, None] if value >= least_k else [None, None, few]

    yield [*(column.name for column in table.by), "column", "statistic", "value", "blur", "note"]
    if described.cause:
        yield [*[None] * len(table.by), None, "persons", None, None, described.cause]
    for group, labels in groups_of(described, least_k).items():
        for column, summaries in zip(table.described, described.summaries, strict=True):
            start = [*labels, column.name]
            yield [*start, "persons", *count(described.persons[group])]
            if (summary := summaries.get(group)) is None:
                continue
            yield [*start, "missing", *count(summary.missing)]
            if isinstance(column, Number):
                yield [*start, "mean", *_of_figure(summary.mean, summary)]
                yield [*start, "sd", *_of_figure(summary.sd, summary)]
            else:
                yield from ([*start, column.domain.label(n), *count(own)] for n, own in enumerate(summary.counts))


def _of_figure(figure: Figure | None, summary: Summary) -> Row:
    if figure is None:
        return [None, None, summary.cause]
    return [float(f"{figure.value:.6g}"), float(f"{figure.blur:.2g}"), limits_in_words(summary)]


def limits_in_words(summary: Summary) -> str | None:
    return summary.limits and "any value outside {:.4g} to {:.4g} counts as that limit".format(*summary.limits)


def _csv(rows: Iterable[Row]) -> bytes:
    def cell(value: str | float | None) -> object:
        if isinstance(value, float):
            return f"{value:.{_DIGITS}g}"
        return as_text(value) if isinstance(value, str) else value

    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(map(cell, row) for row in rows)
    return text.getvalue().encode()


def read_models(release: Release, files: Mapping[str, bytes], sites: int | None = None) -> Course:
    """Raises VerificationError unless every file follows from the sums. `sites` is how many must have taken part."""
    try:
        document = json.loads(files[MODELS])
        if (version := document["format"]) > FORMAT:
            raise InputError(f"{MODELS} has format {version}, from a newer fedanon. Upgrade fedanon.")
        sites, blur, least_k = sites or document["sites"], document["blur"], document["least_k"]
        persons, rounds = document["persons_in_units"], [list(totals) for totals in document["rounds"]]
    except (KeyError, TypeError, ValueError, RecursionError):
        raise _fault(MODELS, "is missing or cannot be read") from None
    if [type(one) for one in (sites, blur, least_k)] != [int, float, int] or not (
        FEWEST_SITES <= sites <= 1000 and 1 <= blur <= MOST_BLUR and 2 <= least_k < 2**63
    ):
        raise _fault(MODELS, "states sites, a blur or a least_k that no policy allows")
    if not (type(persons) is int and abs(persons) <= 2**63 if counts_persons(release) else persons is None):
        raise _fault(MODELS, "does not count the persons as the release and its seats call for")
    course = Course(study_of(release), Protection(sites, blur, least_k), persons)
    for totals in rounds:
        are_sums = all(type(total) is int and abs(total) <= 2 * course.largest for total in totals)
        if not course.questions or len(totals) != course.sums or not are_sums:
            raise _fault(MODELS, "holds sums that the release and the earlier sums do not call for")
        course.take(totals)
    if course.questions:
        raise _fault(MODELS, "lacks sums that the release calls for")
    for name, data in write_models(course).items():
        if files.get(name) != data:
            raise _fault(name, "does not follow from the opened sums")
    return course


def _fault(name: str, what: str) -> VerificationError:
    return VerificationError(f"{name} {what}. Do not use this copy; ask a site for its own.")
