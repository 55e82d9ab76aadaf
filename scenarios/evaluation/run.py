"""From a release file and the sites' data to an outcome for every setting."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from fedanon.core.errors import DataError, InputError
from fedanon.core.outputs import enters_ledger, output_of, outputs_of, seated
from fedanon.core.outputs.follow_up.output import FollowUpOutput
from fedanon.core.outputs.models.output import ModelOutput
from fedanon.core.outputs.private_view.guarantee import delta_of, private_of
from fedanon.core.outputs.private_view.output import PrivateViewOutput
from fedanon.core.outputs.statistics.counters import layouts_of, settings_of
from fedanon.core.outputs.view.state.axis import axis_of
from fedanon.core.spec.column import Column
from fedanon.core.spec.model import quoted
from fedanon.core.spec.release import Release
from fedanon.party.tables.cohort import as_supplied
from fedanon.party.tables.read import read_site
from fedanon.party.tables.table import Table
from fedanon.scenarios.attacks.stage import Stage
from fedanon.scenarios.evaluation import settings
from fedanon.scenarios.evaluation.attack import Targets, baselines
from fedanon.scenarios.evaluation.joint import compare_models
from fedanon.scenarios.evaluation.model import Model
from fedanon.scenarios.evaluation.model_trial import Tables, Trial
from fedanon.scenarios.evaluation.outcome import Evaluation, Outcome
from fedanon.scenarios.evaluation.statistics import measure_statistics
from fedanon.scenarios.evaluation.views import measure_view
from fedanon.scenarios.evaluation.workload import workload_of

Variants = dict[Outcome, Release]


def evaluate(
    release: Release,
    sources: Mapping[str, str | Path],
    ks: Sequence[int] = (),
    ls: Sequence[float] = (),
    epsilons: Sequence[float] = (),
    sensitive: str | None = None,
    progress: Callable[[str], None] = lambda text: None,
    notice: Callable[[str], None] = lambda text: None,
    model: Model | None = None,
    randomize: Sequence[float] = (),
) -> Evaluation:
    """A range that is not given is the usual one, with the release's own value added."""
    if len(sources) < 2:
        raise InputError("An evaluation needs at least two sites. Give --site NAME=SOURCE for each.")
    if output_of(release, FollowUpOutput):
        raise InputError("view.follows: a follow-up's classes are fixed, so it has no settings to compare. Remove it.")
    release = seated(release, len(sources), four_seats=len(sources) >= 3)  # as `simulate` does
    secret, notes = _secret(release, sensitive), list[str]()
    views = _views(release, secret, ks, ls, randomize)
    statistics = _statistics(release, epsilons, [] if model else notes) if release.statistics else {}
    has_models = output_of(release, ModelOutput) is not None
    if not views and not statistics and not model and not has_models:
        raise InputError(
            "There is no view, no model and no count query to evaluate. `fedanon plan` shows the queries' errors."
        )
    tables = _read(release, sources, notice)
    joint = compare_models(release, tables["model"], progress) if has_models else {}
    if has_models and not (views or statistics or model):
        if not joint:
            raise InputError("The release has only first tables, so there is nothing to evaluate. Simulate it.")
        persons = sum(int(table.counts.sum()) for table in tables["model"].values())
        return Evaluation(release.name, persons, None, None, [], joint=joint)
    for_view, for_statistics = tables["view"], tables["statistics"]
    truth = Stage(release, for_view or for_statistics or tables["synthetic"], sources).truth
    if not len(truth.supplier):
        raise DataError("No site has any rows. Check the sources.")
    trial = Trial(model, release, tables) if model else None
    if epsilons and not release.statistics:
        stand_ins = settings.with_stand_ins(release, secret, int(truth.held_by.sum(axis=0).max()))
        statistics, for_statistics = _statistics(stand_ins, epsilons, notes), for_view
        by = ", ".join(query.by[0] for query in settings_of(stand_ins).query)
        counts = f"counts of {secret.name}" if secret else "counts"
        notes.append(f"The release has no statistics, so ε was tried on {counts} by each of {by}.")

    declared = [column for column in release.columns.values() if column.name in truth.codes]
    positions = {column.name: axis_of(column).positions(truth.codes[column.name]) for column in declared}
    quasi = [axis_of(column) for column in release.quasi if column.name in positions]
    targets = None
    if secret and secret.name in positions and (positions[secret.name] < secret.domain.size).any():
        targets = Targets.of(secret, positions, quasi)
    else:
        notes.append("The release publishes no known sensitive value, so there is no attack.")

    outcomes, total = list[Outcome](), len(views) + len(statistics)
    if views:
        workload = workload_of(quasi, axis_of(secret) if secret else None, positions)
        for setting, variant in views.items():
            progress(f"setting {len(outcomes) + 1} of {total}: a view at k = {setting.k}")
            outcomes.append(measure_view(setting, variant, for_view, workload, targets, trial))
    for setting, variant in statistics.items():
        progress(f"setting {len(outcomes) + 1} of {total}: statistics at epsilon = {setting.epsilon:g}")
        outcomes.append(measure_statistics(setting, variant, for_statistics, targets))
    comparison = trial.finish(epsilons, progress) if trial else None
    attacked, without = (targets.secret.name, baselines(positions, quasi, targets)) if targets else (None, None)
    return Evaluation(release.name, len(truth.supplier), attacked, without, outcomes, notes, comparison, joint)


def _secret(release: Release, name: str | None) -> Column | None:
    columns = {column.name: column for column in release.sensitive}
    if name is not None and name not in columns:
        known = f"Choose from {', '.join(columns)}." if columns else 'Give it role = "sensitive".'
        raise InputError(f"--sensitive: {quoted(name)} is not a sensitive column of the release. {known}")
    return columns.get(name or next(iter(columns), ""))


def _views(
    release: Release, secret: Column | None, ks: Sequence[int], ls: Sequence[float], randomize: Sequence[float]
) -> Variants:
    if randomize and (secret is None or not enters_ledger(release)):
        raise InputError('--randomize needs a view made by cuts, with a role = "sensitive" column. Drop --randomize.')
    if release.view is None:
        if ks or ls:
            raise InputError("--k and --l are settings of a view, and the release has none. Add [view], or drop them.")
        return {}
    if secret is None and ls:
        raise InputError('--l needs a column with role = "sensitive". Add one, or drop --l.')
    sizes = [int(k) for k in settings.chosen(ks, settings.USUAL_K, release.view.k)]
    if sampled := output_of(release, PrivateViewOutput):
        if ls:
            raise InputError("--l does not go with [view.private], which has no rule but k. Drop --l.")
        variants = (
            settings.with_view(release, secret, k, 1).with_keys("view", private=private_of(release.view)) for k in sizes
        )
        return {
            Outcome("view", v.view.k, None, sampled.demands.epsilon, delta_of(v.view)): v for v in variants if v.view
        }
    chances = settings.chosen(randomize, (), secret.randomize if secret else None)
    # What is randomised is often a flag, which can meet no ℓ above 2.
    usual = (1, 2) if chances else settings.USUAL_L
    with_rules = {
        Outcome("view", k, None if l == 1 else l): settings.with_view(release, secret, k, l)
        for l in (settings.chosen(ls, usual, secret.rules.l) if secret else [1])
        for k in sizes
    }
    return with_rules | {
        Outcome("view", k, randomize=epsilon): settings.with_view(release, secret, k, 1, epsilon)
        for epsilon in chances
        for k in sizes
    }


def _statistics(release: Release, epsilons: Sequence[float], notes: list[str]) -> Variants:
    own = settings_of(release)
    if others := [layout.query.name for layout in layouts_of(release) if not layout.kind.counts_persons]:
        notes.append(f"Only counts are measured. `fedanon plan` shows the error of {', '.join(others)}.")
    if len(others) == len(own.query):
        return {}
    return {
        Outcome("statistics", epsilon=epsilon, delta=own.delta or None): settings.with_epsilon(release, epsilon)
        for epsilon in settings.chosen(epsilons, settings.USUAL_EPSILON, own.epsilon)
    }


def _read(release: Release, sources: Mapping[str, str | Path], notice: Callable[[str], None]) -> dict[str, Tables]:
    """By output, each site's table. An output that the release lacks has none."""
    by_output = defaultdict[str, Tables](Tables)
    for name in sorted(sources):
        try:
            data = read_site(release, sources[name])
        except DataError as error:
            raise DataError(f"{name}: {error}") from None
        for text in data.notices:
            notice(f"{name}: {text}")
        for output, table in data.tables.items():
            by_output[output][name] = table
    by_output["view"] = as_supplied(by_output["view"], [*release.quasi, *release.sensitive])
    for own in outputs_of(release):
        if own.demands.is_private and own.demands.links_persons:
            by_output[own.table] = _once_each(by_output[own.table])
    return by_output


def _once_each(tables: Tables) -> Tables:
    """Each site's cohort, less those whom an earlier site holds."""
    held, supplied = set[str](), Tables()
    for site, table in tables.items():
        assert table.ids is not None
        own = np.fromiter((one not in held for one in table.ids), np.bool_, len(table))
        supplied[site] = Table(
            {name: codes[own] for name, codes in table.codes.items()}, table.counts[own], table.ids[own]
        )
        held.update(table.ids, () if table.others is None or table.others.ids is None else table.others.ids)
    return supplied
