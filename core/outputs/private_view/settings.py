"""Refusing a `[view.private]` under which the proof does not hold."""

from decimal import ROUND_CEILING, Context

from fedanon.core.errors import InputError
from fedanon.core.outputs.private_view.cells import Cells
from fedanon.core.outputs.private_view.guarantee import delta_of, least_epsilon, private_of
from fedanon.core.spec.release import Release
from fedanon.core.spec.view import Rules, ViewSettings, exact

MAX_K = 10_000
_WHY = "since the proof of differential privacy allows only a fixed generalization and the threshold k"


def check_private(release: Release, view: ViewSettings) -> None:
    private = private_of(view)
    if others := sorted(view.model_fields_set - {"k", "insiders", "private"}):
        raise InputError(f"view.{others[0]} does not go with [view.private], {_WHY}. Remove it.")
    for column in release.quasi + release.sensitive:
        if others := sorted(column.settings.model_fields_set & {*Rules.model_fields, "weight"}):
            raise InputError(f"columns.{column.name}.{others[0]} does not go with [view.private], {_WHY}. Remove it.")
    if view.k > MAX_K:
        raise InputError(f"view.k: with [view.private] it must be at most {MAX_K:,}. Lower it.")
    if exact(private.epsilon) < (least := least_epsilon(private)):
        raise InputError(
            f"view.private.epsilon: at rate = {private.rate:g} and sites_per_person = {private.sites_per_person}, the "
            f"proof needs at least {Context(prec=4, rounding=ROUND_CEILING).plus(least):f}. Raise it, or lower rate."
        )
    if delta_of(view) >= 1:
        raise InputError("view.private: these settings give a δ of 1 or more, which promises nothing. Raise k.")
    Cells(release)
