"""Synthetic data's part of the report: which pairs were measured, and what was merged."""

import itertools
from collections.abc import Mapping
from pathlib import Path

from fedanon.core.outputs.statistics.estimates import deviation
from fedanon.core.outputs.statistics.report import books_under, summing_members
from fedanon.core.outputs.synthetic.files import read_synthetic
from fedanon.core.outputs.synthetic.plan import TRUST
from fedanon.core.outputs.synthetic.settings import settings_of
from fedanon.core.page.chapter import Chapter
from fedanon.core.page.templates import fragment, template
from fedanon.core.spec.release import Release

_TEMPLATE = template(Path(__file__).with_name("report.jinja"))


def synthetic_chapter(release: Release, files: Mapping[str, bytes]) -> Chapter:
    settings, measured = settings_of(release), read_synthetic(release, files)
    noise_of = {tuple(axis.name for axis in pair.axes): deviation(pair.noise) for pair in measured.pairs}
    every_pair = list(itertools.combinations([column.name for column in measured.columns], 2))
    columns = []
    for column in measured.columns:
        partners = [other for pair in every_pair if pair in noise_of and column.name in pair for other in pair]
        named = ", ".join(name for name in partners if name != column.name) or "no other column"
        columns.append([column.name, f"{(~column.rare[:-1]).sum():,} of {len(column.rare) - 1:,}", named])
    noises = [f"{noise:,.1f}" for noise in sorted(noise_of.values())]
    return Chapter(
        {f"for synthetic data, δ = {settings.delta:.15g}": f"ε = {settings.epsilon:.15g}"},
        warnings=[] if noise_of else ["The synthetic data: the noise hides the values, so no relation was measured."],
        sections=[fragment(_TEMPLATE, columns=columns, noises=noises, pairs=len(every_pair), trust=TRUST)],
        subject="synthetic data",
        supersedes=["The synthetic data shows"],
        members=summing_members(settings.sites_per_person is None),
        books=lambda notes: books_under("synthetic", notes),
    )
