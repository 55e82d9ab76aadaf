"""The models' part of the report, as a paper has it: the persons, a first table, forest plots, and the methods."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from fedanon.core.outputs.models.course import Course, Results
from fedanon.core.outputs.models.figures import Estimate, estimates, joint_tests
from fedanon.core.outputs.models.files import groups_of, limits_in_words
from fedanon.core.outputs.models.first_table import TOO_FAR_OUT, Described, Summary
from fedanon.core.outputs.models.methods import methods_of
from fedanon.core.outputs.models.plan import LINKER_LEARNS, SHOW, in_words
from fedanon.core.outputs.models.protection import Protection
from fedanon.core.outputs.models.regressions import Fit
from fedanon.core.outputs.models.settings import KINDS
from fedanon.core.outputs.models.terms import Number, Piece
from fedanon.core.outputs.statistics.report import books_under, summing_members
from fedanon.core.page.chapter import Chapter
from fedanon.core.page.charts import Scale
from fedanon.core.page.templates import fragment, template
from fedanon.core.page.wording import listed, percent

# Beyond these shares of the rows, the report warns.
MANY_LEFT_OUT, LONG_TAIL, MANY_CLAMPED = 0.1, 0.02, 0.01
MANY_CAPPED = 0.2  # of the variance
GROUPS_SIDE_BY_SIDE = 4
_TEMPLATE = template(Path(__file__).with_name("report.jinja"))


class Line(NamedTuple):
    """Of a forest plot. `at` is the value and the interval's ends on the plot's scale, if it is drawn."""

    name: str
    at: list[float]
    text: str
    p: str = ""


def models_chapter(course: Course) -> Chapter:
    results, protection = course.results, course.protection
    fits = [result for result in results.models if isinstance(result, Fit)]
    tables = [result for result in results.models if isinstance(result, Described)]
    cohort = results.complete + results.left_out
    section = fragment(
        _TEMPLATE,
        counts=[[label, _count(count, protection.least_k)] for label, count in _numbers_used(results, fits)],
        tables=[(one, list(_panels(one, protection.least_k)), list(_limits(one))) for one in tables],
        forests=[_forest(fit) for fit in fits],
        methods=methods_of(course),
        blur=f"{protection.blur:g}",
    )
    members = summing_members(counts_once=False)
    if results.persons is not None:
        members.coordinator.learned.append(LINKER_LEARNS)
        members.trustee.held.append("secret shares of the count of persons")
    return Chapter(
        {"rows in the models" if fits else "rows in the first table": f"≈ {results.complete if fits else cohort:,.0f}"},
        warnings=list(_warnings(results, protection)),
        sections=[section],
        subject="models",
        supersedes=[SHOW],
        members=members,
        books=lambda notes: books_under("model", notes),
    )


def _numbers_used(results: Results, fits: list[Fit]) -> Iterator[tuple[str, float]]:
    yield "In the cohort", results.complete + results.left_out
    if fits:
        yield "Left out of the regressions, for a missing value or no follow-up", results.left_out
        yield "Used in every regression", results.complete
    if results.persons is not None:
        yield "Different persons among those", min(results.persons, results.complete)
    events = {fit.model.event.name: fit.events for fit in fits if fit.model.event and fit.events is not None}
    yield from ((f"Rows used that have {name}", count) for name, count in events.items())


def _warnings(results: Results, protection: Protection) -> Iterator[str]:
    cohort = max(results.complete + results.left_out, 1)

    def stands_out(count: float, share: float, of: float = cohort) -> bool:
        return count > max(share * of, 4 * protection.noise)

    if stands_out(results.left_out, MANY_LEFT_OUT):
        yield f"The regressions leave out {percent(results.left_out, cohort)} of the cohort, who lack a value."
    if stands_out(results.clamped, MANY_CLAMPED):
        yield (
            f"The models: about {results.clamped:,.0f} rows have a number outside its min and max, which counts as "
            "that limit. Check the bounds, and that all sites use the same units."
        )
    for result in results.models:
        name = f"The model {result.model.name}"
        if isinstance(result, Described):
            yield from [f"{name} was not made: {result.cause}."] * bool(result.cause)
            for column, summaries in zip(result.model.described, result.summaries, strict=False):
                if any(one.cause == TOO_FAR_OUT for one in summaries.values()):
                    yield f"{name} leaves out {column.name} ({TOO_FAR_OUT})."
            continue
        for cause in dict.fromkeys(result.causes.values()):
            terms = [term.name for term, own in result.causes.items() if own == cause]
            which = "all terms" if len(terms) == len(result.model.terms) > 1 else listed(terms)
            yield f"{name} leaves {which} undetermined ({cause})."
        if result.left_out and result.determined:
            yield f"{name} is not adjusted for {listed(term.name for term in result.left_out)}."
        for number, tail in result.tails.items():
            if not number.form and stands_out(tail, LONG_TAIL, results.complete):
                yield (
                    f"{name}: {number.name} has a long tail, whose rows were scaled down. Use its logarithm, or the "
                    "result may differ from that of an ordinary fit."
                )
        many = MANY_CAPPED / result.cut_off**2 if result.cut_off else 1
        if result.determined and stands_out(result.capped * results.complete, many, results.complete):
            yield (
                f"{name}: {percent(result.capped)} of the residuals were at or near their bound, so effects on the "
                "mean may be understated. Try a linear model of the outcome's logarithm."
            )


def _panels(described: Described, least_k: int) -> Iterator[tuple[list[str], list[list[str]]]]:
    """Headings and rows, for as many groups at a time as fit a page."""
    table, groups = described.model, groups_of(described, least_k)
    for start in range(0, len(groups), GROUPS_SIDE_BY_SIDE):
        shown = list(groups)[start : start + GROUPS_SIDE_BY_SIDE]
        names = [
            ", ".join(f"{one.name}={label}" for one, label in zip(table.by, groups[n], strict=True)) for n in shown
        ]
        rows = [["Rows", *(_count(described.persons[group], least_k) for group in shown)]]
        for column, summaries in zip(table.described, described.summaries, strict=True):
            own = [summaries.get(group) for group in shown]
            if isinstance(column, Number):
                rows.append([f"{column.name}, mean ± blur (SD)", *map(_mean, own)])
            else:
                for code in range(column.domain.size):
                    label = f"{column.name}={column.domain.label(code)}"
                    rows.append([label, *(_share(one, code, least_k) for one in own)])
            if any(one and one.missing >= least_k for one in own):
                rows.append([f"{column.name} missing", *(_count(one.missing, least_k) if one else "-" for one in own)])
        yield ["", *(name or "All" for name in names)], rows


def _count(count: float, least_k: int) -> str:
    return f"{count:,.0f}" if count >= least_k else f"<{least_k}"


def _share(summary: Summary | None, code: int, least_k: int) -> str:
    """Of those who have a value."""
    if summary is None or (count := summary.counts[code]) < least_k:
        return f"<{least_k}" if summary else "-"
    return f"{count:,.0f} ({count / math.fsum(max(one, 0) for one in summary.counts):.0%})"


def _mean(summary: Summary | None) -> str:
    if summary is None or summary.mean is None:
        return "-"
    mean, sd = summary.mean, summary.sd
    decimals = _decimals(sd.value if sd else abs(mean.value))
    spread = f"{sd.value:,.{decimals}f}" if sd else "-"
    return f"{mean.value:,.{decimals}f} ± {mean.blur:,.{_decimals(mean.blur, 1)}f} ({spread})"


def _limits(described: Described) -> Iterator[str]:
    for column, summaries in zip(described.model.described, described.summaries, strict=False):
        for words in set(filter(None, map(limits_in_words, summaries.values()))):
            yield f"For {column.name}, {words}."


def _decimals(spread: float, digits: int = 2) -> int:
    """So many that a spread shows these digits."""
    return min(max(digits - 1 - int(f"{spread:e}".partition("e")[2]), 0), 12)


def _forest(fit: Fit) -> dict[str, object]:
    """A spline's terms mean nothing one by one, so only its joint test is shown."""
    found, is_ratio = estimates(fit), fit.model.kind != "linear"
    places = dict(zip(fit.determined, fit.coefficients.tolist(), strict=True))
    lines = []
    for term in fit.model.terms:
        if isinstance(piece := term.factors[0], Piece):
            lines += [Line(f"spline({piece.number.name})", [], "a curve: see its joint test")] * (not piece.index)
        elif (one := found.get(term)) is None:
            lines.append(Line(term.name, [], "undetermined"))
        else:
            at = [places[term], *(math.log(end) if is_ratio else end for end in (one.low, one.high))]
            lines.append(Line(term.name, [float(f"{end:.5g}") for end in at], _interval(one, is_ratio), _p(one.p)))
    ends = [0.0, *(end for line in lines for end in line.at)]
    tests = [
        [name, *((str(test.terms), f"{test.chi2:,.1f}", _p(test.p)) if test else "---")]
        for name, test in joint_tests(fit).items()
    ]
    return {
        "name": fit.model.name,
        "subject": in_words(fit.model),
        "effect": KINDS[fit.model.kind].effect,
        "scale": _ratio_scale(min(ends), max(ends)) if is_ratio else Scale.around(min(ends), max(ends)),
        "lines": lines,
        "tests": tests,
        "scaled": percent(round(fit.scaled, 3)),
    }


def _ratio_scale(low: float, high: float) -> Scale:
    """Of logarithms, with ticks at powers of two."""
    doubling = 0.6931471805599453
    first, last = math.floor(low / doubling), max(math.ceil(high / doubling), 1)
    stride = 1 + (last - first) // 7
    powers = range(first // stride * stride, last + stride, stride)
    ticks = {power * doubling: f"{2.0 ** min(power, 1000):.3g}" for power in powers}
    return Scale(min(ticks), max(ticks), ticks)


def _interval(one: Estimate, is_ratio: bool) -> str:
    decimals = max(_decimals(one.high - one.low), 2 * is_ratio)
    return "{1:,.{0}f} ({2:,.{0}f} to {3:,.{0}f})".format(decimals, *one[:3])


def _p(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}" if p < 0.1 else f"{p:.2f}"
