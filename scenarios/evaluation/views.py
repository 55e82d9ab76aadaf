"""A view made by the real protocols in one process, without any ledger, and its measures."""

import secrets
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from fedanon.core.outputs import output_of
from fedanon.core.outputs.private_view.cells import Cells
from fedanon.core.outputs.private_view.files import SampledView
from fedanon.core.outputs.private_view.guarantee import delta_of, private_of
from fedanon.core.outputs.private_view.output import PrivateViewOutput
from fedanon.core.outputs.private_view.suppress import MOST_SAMPLED, open_common
from fedanon.core.outputs.view.files.read import View, read_view
from fedanon.core.outputs.view.ids import supply_order
from fedanon.core.outputs.view.run import make_view, tally_for
from fedanon.core.outputs.view.settings import settings_of
from fedanon.core.outputs.view.tree.grow import RootRefusal
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.linking.matching import Tokens
from fedanon.core.protocol.memory import run_among
from fedanon.core.spec.release import Release
from fedanon.crypto.prg import KEY_BYTES
from fedanon.party.books.budget import Budget
from fedanon.party.outputs.private_view import SiteSample
from fedanon.party.outputs.view.draws import randomized
from fedanon.party.outputs.view.key_tokens import NO_HASHES, Offer
from fedanon.party.outputs.view.rows import SiteRows
from fedanon.party.outputs.view.tokens import make_tokens
from fedanon.party.tables.cohort import with_others
from fedanon.party.tables.table import FINGERPRINT, fingerprints
from fedanon.scenarios.evaluation.attack import Targets, guess_from_view
from fedanon.scenarios.evaluation.model_trial import Tables, Trial
from fedanon.scenarios.evaluation.outcome import Outcome
from fedanon.scenarios.evaluation.reading import Reading
from fedanon.scenarios.evaluation.workload import Workload, relative_errors


def measure_view(
    setting: Outcome, release: Release, tables: Tables, work: Workload, targets: Targets | None, trial: Trial | None
) -> Outcome:
    view: View | SampledView
    if output_of(release, PrivateViewOutput):
        view = sampled_view(release, tables)
        if not view.persons:
            return replace(setting, met=False)
        reading = Reading.of_sample(view, private_of(release.view).rate)
    else:
        try:
            view = read_view(release, joint_view(release, tables))
        except RootRefusal:
            return replace(setting, met=False)
        reading = Reading.of_view(view)
    if trial:
        trial.add_view(setting, release, view)
    attack = targets.score(guess_from_view(reading, targets.secret, targets.known)) if targets else None
    errors = relative_errors(list(map(reading.count, work.queries)), work.answers)
    median, p90 = np.quantile(errors, [0.5, 0.9]).tolist()
    return replace(setting, classes=view.classes, loss=view.loss, attack=attack, median_error=median, p90_error=p90)


def joint_view(release: Release, tables: Tables) -> dict[str, bytes]:
    async def protocol(ctx: Context) -> dict[str, bytes]:
        table = randomized(release, tables[ctx.me], secrets.token_bytes(KEY_BYTES)) if ctx.me in tables else None
        if table is not None and release.match:
            table = with_others(table, [*release.quasi, *release.sensitive])
        rows = (
            None
            if table is None
            else SiteRows(table, secrets.token_bytes(KEY_BYTES), settings_of(release).layer is True)
        )

        def tokens(key: bytes) -> Tokens:
            assert table is not None and table.ids is not None
            if release.match and table.marks is not None:
                return Offer.of(table.marks, np.ones(len(table), np.bool_), NO_HASHES, b"").tokens(key)
            return make_tokens(key, fingerprints(table.ids), np.empty(0, FINGERPRINT))

        tally = await tally_for(ctx, release, rows, None if table is None else tokens)
        return await make_view(ctx.step("view"), release, tally, rows)

    return run_among(supply_order(release, sorted(tables)), protocol)


def sampled_view(release: Release, tables: Tables) -> SampledView:
    """A sample is kept with its charge, so each site gets a budget that lasts for this one run."""
    cells, k = Cells(release), release.view.k
    epsilon, delta = private_of(release.view).epsilon, delta_of(release.view)
    with tempfile.TemporaryDirectory(prefix="fedanon-") as scratch:

        async def protocol(ctx: Context) -> SampledView:
            sample = None
            if ctx.me in tables:
                budget = Budget(Path(scratch, str(ctx.seating.sites.index(ctx.me))), "evaluation", epsilon, delta)
                site = SiteSample(release, tables[ctx.me], budget)
                sample = site.rows_in(site.draw(b"run", MOST_SAMPLED // len(tables)))
            return SampledView(cells, *await open_common(ctx.step("view"), cells.size, k, sample))

        return run_among(sorted(tables), protocol)
