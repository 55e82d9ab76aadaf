"""The models' part of a plan: what is promised, what is not, and what is counted."""

from fedanon.core.outputs import invented
from fedanon.core.outputs.base import Named, Plain
from fedanon.core.outputs.models.protection import FEWEST_PERSONS, PERSONS_PER_TERM
from fedanon.core.outputs.models.settings import FEWEST_SITES, KINDS
from fedanon.core.outputs.models.study import FirstTable, Model, Study, counts_persons
from fedanon.core.page.wording import counted, listed
from fedanon.core.spec.domain import CategoryDomain
from fedanon.core.spec.release import Release

MOST_NAMED = 3  # in plain words
SHOW = "The models show"
LINKER_LEARNS = (
    "The coordinator, as linker, gets a keyed token for everyone whom a site holds. It learns how many persons each "
    "set of sites shares."
)
_LINKED = f"A person at two sites is fitted at both. They are linked by id, to widen the intervals. {LINKER_LEARNS}"
_UNLINKED = (
    "A person at two sites is fitted at both, and the intervals are then too narrow. They allow for it only with "
    'scope = "federation" and four seats.'
)


def in_words(model: Model) -> str:
    """Such as "a Cox model of the time days until died=1, on arm and age"."""
    if isinstance(model, FirstTable):
        by = f", by {listed(column.name for column in model.by)}" * bool(model.by)
        return f"a first table of {listed(one.name for one in model.described)}{by}"
    subject = (model.outcome or model.event or model.explains).name
    if model.time:
        subject = f"{subject} per {model.time.name}" if model.outcome else f"the time {model.time.name} until {subject}"
    entry = f", from {model.entry.name}" if model.entry else ""
    return f"a {KINDS[model.kind].title} of {subject}{entry}, on {listed(model.covariates)}"


def describe_models(release: Release, study: Study, sites: int) -> dict[str, list[str]]:
    shown = [f"{model.name}: {in_words(model)}." for model in study.models]
    if study.regressions:
        shown.append(
            "All regressions use the persons who have a value in every column of all of them. Each site has an "
            "intercept or a baseline hazard of its own, which it does not send."
        )
        shown.append(_LINKED if counts_persons(release) else _UNLINKED)
    shown.append(
        f"Nothing is fitted on under {FEWEST_PERSONS} persons, or under {PERSONS_PER_TERM} for each term, by a blurred "
        "count. The blurred sums are published too: of persons, values, squares and products, also of those in small "
        "groups that the tables leave blank."
    )
    return {
        "The models promise": _promises(release, study, sites),
        SHOW: shown,
        "The models cost": [
            f"{counted(len(study.models), 'fit')} of the number that each site's policy allows, for good, also if the "
            "result is undetermined or the run stops midway. Every launch counts again, unless it finishes a stopped "
            "run. Each site's officer must approve it, and is shown the earlier fits. If another fit runs first, or "
            "this one is launched again, they are asked again.",
        ],
    }


def _promises(release: Release, study: Study, sites: int) -> list[str]:
    items = [
        f"Only sums over all sites are opened, and at least {FEWEST_SITES} must take part. A row's own part in each "
        "sum is bounded, and each sum is blurred by noise of at least that size, also for a site that subtracts its "
        "own share.",
        "This is not differential privacy: the noise is too small for a useful ε, and no budget is charged.",
        "Two fits whose persons differ by one hint at that person's values. Whoever knows the other rows' parts needs "
        "only one fit, as with made-up rows or a column that only one person has. Many terms or fits that are aimed at "
        "a person, in one release or in several, can make a value nearly certain.",
        # docs/developer/attacks.md has these figures.
        "In our attacks with two fits, an even chance of an outcome is guessed rightly about 2 times in 3 with one "
        "aimed yes-or-no term, and 8 or 9 times in 10 with ten such terms or ten such pairs. Ten aimed terms make it "
        "nearly certain whether the person is in the cohort.",
        "So look at whether the cohort or a term could single someone out, and at how this differs from earlier fits. "
        "A column that a few persons lack leaves just those out. A column that marks a site gives that site's blurred "
        "sums, and so do two fits that differ by it.",
        "A row also moves its own site's intercept or baseline, and with it the other rows' parts. All told it can "
        "move a sum by a few times the bound. A person with rows at several sites has a part for each.",
    ]
    if sites < FEWEST_SITES:
        items.append(f"Warning: with {sites} sites this release will be refused.")
    if len(release.tables) > 1:
        items.append("Warning: no promise of the release's other outputs, such as ε or k, covers the models.")
    return items


def in_plain_words(study: Study, named: Named) -> Plain:
    subjects = list(dict.fromkeys(_subject(model, named) for model in study.models))
    more = f"; and {len(subjects) - MOST_NAMED} more" * (len(subjects) > MOST_NAMED)
    return Plain(
        [
            f"Slightly blurred totals for all hospitals together, and from them: {'; '.join(subjects[:MOST_NAMED])}"
            f"{more}. No patient's row leaves."
        ],
        [
            "Comparing two similar analyses can hint at a fact about one patient. One that is aimed at that patient "
            "can make it nearly certain."
        ],
        [f"It uses up {len(study.models)} of the limited number of analyses that this hospital allows."],
        _sample(study.models[0], named),
    )


def _subject(model: Model, named: Named) -> str:
    if isinstance(model, FirstTable):
        described = listed(named(column.name) for column in model.columns[len(model.by) :])
        by = f", by {listed(named(column.name) for column in model.by)}" * bool(model.by)
        return f"counts or averages of {described}{by}"
    factors = dict.fromkeys(named(column.name) for term in model.terms for column in term.columns)
    return f"how {named(model.explains.name)} depends on {listed(factors)}"


def _sample(model: Model, named: Named) -> list[list[str]]:
    if isinstance(model, FirstTable):
        columns, heading, of_number, figures = model.columns, "Number", "known", ("412", "97")
    else:
        columns, heading, of_number = [term.columns[0] for term in model.terms], named(model.explains.name), "higher"
        figures = ("2.4 more", "0.7 less") if model.kind == "linear" else ("30% more", "20% less")
    rows = [["Patients with", heading]]
    for column, figure in zip(dict.fromkeys(columns), figures, strict=False):
        value = invented.value(column, 1) if isinstance(column.domain, CategoryDomain) else of_number
        rows.append([f"{named(column.name)}: {value}", figure])
    return rows
