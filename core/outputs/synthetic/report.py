"""Synthetic data's part of the report: which pairs were measured, and what was merged."""

import itertools
import math
from collections.abc import Mapping
from pathlib import Path

from fedanon.core.outputs.statistics.estimates import deviation
from fedanon.core.outputs.statistics.report import books_under, summing_members
from fedanon.core.outputs.synthetic.files import read_synthetic
from fedanon.core.outputs.synthetic.plan import TRUST, kept_in_words
from fedanon.core.outputs.synthetic.settings import settings_of
from fedanon.core.page.chapter import Chapter
from fedanon.core.page.templates import fragment, template
from fedanon.core.spec.release import Release

_TEMPLATE = template(Path(__file__).with_name("report.jinja"))


def synthetic_chapter(release: Release, files: Mapping[str, bytes]) -> Chapter:
    settings, measured = settings_of(release), read_synthetic(release, files)
    noise_of = {tuple(axis.name for axis in table.axes): deviation(table.noise) for table in measured.pairs}
    names = [column.name for column in measured.columns]
    together = {frozenset(pair) for own in noise_of for pair in itertools.combinations(own, 2)}
    columns = []
    for column in measured.columns:
        named = ", ".join(name for name in names if frozenset((name, column.name)) in together) or "no other column"
        apart = f"{(~column.rare[:-1]).sum():,} of {len(column.rare) - 1:,}" + f", in runs of {column.run:,}" * (
            column.run > 1
        )
        columns.append([column.name, apart, named])
    noises = [f"{noise:,.1f}" for noise in sorted(noise_of.values())]
    return Chapter(
        {f"for synthetic data, δ = {settings.delta:.15g}": f"ε = {settings.epsilon:.15g}"},
        warnings=[] if noise_of else ["The synthetic data: the noise hides the values, so no relation was measured."],
        sections=[
            fragment(
                _TEMPLATE,
                columns=columns,
                noises=noises,
                pairs=(len(together), math.comb(len(names), 2)),
                keep=kept_in_words(release),
                trust=TRUST,
            )
        ],
        subject="synthetic data",
        supersedes=["The synthetic data shows"],
        members=summing_members(settings.sites_per_person is None),
        books=lambda notes: books_under("synthetic", notes),
    )
