"""Synthetic rows in the columns' own terms."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fedanon.core.errors import InputError
from fedanon.core.outputs.synthetic.files import read_synthetic
from fedanon.core.outputs.synthetic.model import make_rows
from fedanon.core.outputs.synthetic.plan import TRUST
from fedanon.core.outputs.synthetic.settings import MARK
from fedanon.core.spec.column import Column
from fedanon.core.spec.domain import CategoryDomain, DateDomain
from fedanon.core.spec.release import Release
from fedanon.core.spec.shadows import values_of
from fedanon.core.text import as_text

MAX_ROWS = 10_000_000


@dataclass(frozen=True, eq=False)
class Synthesized:
    table: pd.DataFrame
    cautions: list[str]


def synthesize(release: Release, files: Mapping[str, bytes], rows: int | None, seed: int | None) -> Synthesized:
    """The same seed gives the same rows, with the same libraries on the same machine."""
    if release.synthetic is None:
        raise InputError(f"The release {release.name} has no [synthetic]. Make one that has.")
    if rows is not None and (type(rows) is not int or not 1 <= rows <= MAX_ROWS):
        raise InputError(f"The number of rows must be a whole number from 1 to {MAX_ROWS:,}.")
    if seed is not None and (type(seed) is not int or seed < 0):
        raise InputError("The seed must be a whole number, 0 or more.")
    made = make_rows(read_synthetic(release, files), rows, MAX_ROWS, np.random.default_rng(seed))
    table = pd.DataFrame(
        {MARK: True} | {as_text(name): _values(release.columns[name]).take(codes) for name, codes in made.codes.items()}
    )
    cautions = [TRUST]
    if made.left_out:
        pairs = "; ".join(" with ".join(pair) for pair in made.left_out)
        cautions.append(f"The model has no room for these relations, so do not trust them either: {pairs}.")
    return Synthesized(table, cautions)


def _values(column: Column) -> pd.api.extensions.ExtensionArray:
    """What each code is written as, missing last. A bin is the middle of its part within min and max.

    An open bin or a period is its start.
    """
    domain = column.domain
    codes = range(domain.size)
    if isinstance(domain, CategoryDomain):
        return pd.array([*map(as_text, domain.values), None], "string")
    if isinstance(domain, DateDomain):
        first = str(getattr(column.settings, "min", ""))
        return pd.array([*(max(domain.edge(code), first) for code in codes), None], "string")
    if not domain.stepped:
        return pd.array([*(int(domain.lower(code)) for code in codes), None], "Int64")
    read = values_of(column)
    top = read.lower(read.size - 1)
    middles = [float((domain.lower(code) + min(domain.lower(code + 1), top)) / 2) for code in codes]
    if domain.top_coded:
        middles[-1] = float(domain.lower(domain.size - 1))
    return pd.array([*middles, None], "Float64")
