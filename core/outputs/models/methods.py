"""A paragraph of methods, for a paper."""

from fedanon.core.outputs.models.course import Course
from fedanon.core.outputs.models.first_table import Described
from fedanon.core.outputs.models.persons import inflation
from fedanon.core.outputs.models.plan import in_words
from fedanon.core.outputs.models.regressions import Fit
from fedanon.core.page.wording import listed


def methods_of(course: Course) -> str:
    results, protection = course.results, course.protection
    fits = [result for result in results.models if isinstance(result, Fit)]
    kinds = {fit.model.kind for fit in fits}
    sentences = [
        f"Records at {protection.sites} sites were analysed with fedanon, and no record left its site. Only sums over "
        "all sites were revealed. Each record's part in a sum was bounded, and Gaussian noise was added, so all counts "
        f"are approximate. Tables omit counts under {protection.least_k}."
    ]
    tables = [result for result in results.models if isinstance(result, Described)]
    if any(one.limits for table in tables for summaries in table.summaries for one in summaries.values()):
        sentences.append("Means and standard deviations were winsorised at limits that held all but a few records.")
    if fits:
        sentences.append(f"We fitted {'; '.join(in_words(fit.model) for fit in fits)}.")
        sentences.append(
            f"Of about {results.complete + results.left_out:,.0f} records, the {results.complete:,.0f} with no missing "
            "value in any model were used. Each model was stratified by site, and solved by Newton's method."
        )
    if reaches := dict.fromkeys(f"{fit.reach:.1f}" for fit in fits if any(t.numbers for t in fit.determined)):
        sentences.append(
            f"A record with a number over {listed(reaches, 'or')} standard deviations from its site's mean was given "
            "less weight."
        )
    if "cox" in kinds:
        sentences.append(
            "Tied times were handled by Efron's method, other events counted as censoring, and a record's weight fell "
            f"as its expected number of events neared a cap of {protection.expected:g} to {2 * protection.expected:g}."
        )
    if cut_offs := dict.fromkeys(f"{fit.cut_off:.1f}" for fit in fits if fit.cut_off):
        sentences.append(f"Residuals were cut off at about {listed(cut_offs, 'or')} standard deviations.")
    knots = {number.name: own for fit in fits for number, own in fit.knots.items()}
    sentences += [
        f"For {name} we used a restricted cubic spline with knots at {listed(f'{knot:.10g}' for knot in own)}."
        for name, own in knots.items()
    ]
    if fits:
        sentences.append("Wald's 95% intervals and tests count both sampling error and the added noise.")
    sentences.append("A person with records at several sites was counted at each.")
    if results.persons is not None:
        sentences.append(
            "Keyed tokens of the ids were compared by a linker, who learned how many persons the sites share. "
            f"The records in the models were about {min(results.persons, results.complete):,.0f} persons, for which "
            f"variances were multiplied by {inflation(results.complete, results.persons):.2f}."
        )
    return " ".join(sentences)
