"""The key of a policy that allows `[view.private]`, and refusing one under which the proof does not hold."""

from decimal import ROUND_CEILING, Context

from fedanon.core.errors import InputError
from fedanon.core.outputs.private_view.cells import Cells
from fedanon.core.outputs.private_view.guarantee import delta_of, least_epsilon, private_of
from fedanon.core.outputs.view.settings import ViewSettings
from fedanon.core.spec.column import ONLY_BY_CUTS
from fedanon.core.spec.keys import OutputKeys, allows
from fedanon.core.spec.release import Release
from fedanon.core.spec.view import Rules, exact

MAX_K = 10_000
_WHY = "since the proof of differential privacy allows only a fixed generalization and the threshold k"

# Such a view can have no l, so a site must have chosen the limits on ε in its place.
KEYS = OutputKeys(
    ViewSettings,
    [allows("allow_private_view", False, "a differentially private view", "it has no l, and draws on the budget")],
)


def check_private(release: Release, view: ViewSettings) -> None:
    private = private_of(view)
    if others := sorted(view.model_fields_set - {"k", "insiders", "private"}):
        raise InputError(f"view.{others[0]} does not go with [view.private], {_WHY}. Remove it.")
    for column in release.quasi + release.sensitive:
        if column.strata:
            raise InputError(f"columns.{column.name}.strata: {ONLY_BY_CUTS}")
        if others := sorted(column.settings.model_fields_set & {*Rules.model_fields, "weight", "randomize"}):
            raise InputError(f"columns.{column.name}.{others[0]} does not go with [view.private], {_WHY}. Remove it.")
    if view.k > MAX_K:
        raise InputError(f"view.k: with [view.private] it must be at most {MAX_K:,}. Lower it.")
    if exact(private.epsilon) < (least := least_epsilon(private)):
        persons = (
            f"sites_per_person = {private.sites_per_person}" if private.sites_per_person else "with linked persons"
        )
        raise InputError(
            f"view.private.epsilon: at rate = {private.rate:g} and {persons}, the "
            f"proof needs at least {Context(prec=4, rounding=ROUND_CEILING).plus(least):f}. Raise it, or lower rate."
        )
    if delta_of(view) >= 1:
        raise InputError("view.private: these settings give a δ of 1 or more, which promises nothing. Raise k.")
    Cells(release)
