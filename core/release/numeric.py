"""Any release's view as a table of numbers, and what whoever analyses it must know."""

from collections.abc import Mapping

import pandas as pd

from fedanon.core.errors import InputError, VerificationError
from fedanon.core.outputs.private_view.numeric import numeric_sample
from fedanon.core.outputs.view.files.numeric import numeric_view
from fedanon.core.outputs.view.files.read import read_view
from fedanon.core.outputs.view.settings import settings_of
from fedanon.core.outputs.view.together import sensitive_groups
from fedanon.core.spec.release import Release


def numeric_of(release: Release, files: Mapping[str, bytes]) -> pd.DataFrame:
    """`class`, and one row for each person, in the order of view.csv."""
    if release.view is None:
        raise InputError(
            "The release has no view to export. Statistics are already numbers, in their own CSV files, "
            "and `fedanon synthesize` makes the rows of [synthetic]."
        )
    try:
        return numeric_sample(release, files) if release.view.private else numeric_view(read_view(release, files))
    except (LookupError, ValueError, TypeError):
        raise VerificationError("The view's files do not fit each other. `fedanon verify` says where.") from None


def cautions_for(release: Release) -> list[str]:
    """The ways in which this kind of view misleads an analysis."""
    view = settings_of(release)
    if view.private:
        return [
            "These rows are a sample, less its rare combinations, and their numbers come from labels alone. "
            "Rare outcomes are under-counted, and a regression can be far off."
        ]
    if view.means or view.form == "permuted":
        cautions = ["Quasi-identifiers are their classes' means, so a regression adjusts for them only in part."]
    else:
        which = "Categories" if view.form == "centroid" else "Quasi-identifiers"
        cautions = [f"{which} come from labels alone, with no means, which can even turn an effect round."]
    if len(groups := sensitive_groups(release)) > 1:
        names = "; ".join(" with ".join(column.name for column in group) for group in groups)
        cautions.append(f"These share a row only by chance, so do not relate one to another: {names}.")
    if view.follows and (added := [one.name for one in release.sensitive if view.follows.added_in(one.name) > 1]):
        cautions.append(
            f"A follow-up added {', '.join(added)}. Each is shuffled over the classes that share its _group number, "
            "so within such a group it shows no effect of any quasi-identifier."
        )
    return cautions
