"""Refusing a `[view]` whose settings make no sense together."""

from fedanon.core.errors import InputError
from fedanon.core.outputs.view.together import check_together
from fedanon.core.spec.limits import MAX_VALUES
from fedanon.core.spec.release import Release
from fedanon.core.spec.view import Rules, ViewSettings, radius_heading

UNCHECKED_INSIDERS = "that the view holds against an insider, which takes each site's own rows"


def settings_of(release: Release) -> ViewSettings:
    assert release.view is not None, "the release has no view"
    return release.view


def may_have_layer(release: Release) -> bool:
    """Whether a large site may get classes of its own. That takes a site which knows that all its rows count."""
    view = settings_of(release)
    # With linking it shows the other sites whom they share with the large one, so it must be asked for.
    is_wanted = not release.linked if view.layer is None else view.layer
    return is_wanted and view.insiders > 0 and not view.only_new and not release.match


def check_view_settings(release: Release) -> None:
    """Refuse settings that make no sense together."""
    view = settings_of(release)
    if not release.quasi:
        raise InputError('[view] needs a column with role = "quasi". Add one, or remove [view].')
    if view.insiders > 1:
        raise InputError(
            "view.insiders: more than one is not offered, since two sites may be two trustees. Use 0 or 1."
        )
    if view.persons == "new" and not release.linked:
        raise InputError(
            'view.persons = "new" must recognise persons. Add [person] with scope = "federation" or "matched".'
        )
    if view.asked and not release.sensitive:
        raise InputError('[view] sets a rule for sensitive values, but no column has role = "sensitive". Add one.')
    if view.form != "generalized" and (view.labels != "hierarchy" or view.bounds != "tight"):
        raise InputError(f'view.form = "{view.form}" does not go with labels or bounds. Remove those keys.')
    if view.means and (view.form != "generalized" or view.bounds != "tight"):
        raise InputError('view.means goes only with form = "generalized" and bounds = "tight". Remove it.')
    if view.supply and not release.linked:
        raise InputError("view.supply chooses among a linked person's rows, and [person] links nobody. Remove it.")
    if len(set(view.supply)) < len(view.supply):
        raise InputError("view.supply names a site twice. Remove one.")
    check_together(release)
    if not release.sensitive:
        _check_rules("view", view)
    for column in release.sensitive:
        _check_rules(f"view, for columns.{column.name}", column.rules)
        if column.settings.c is not None and column.rules.diversity != "recursive":
            raise InputError(f'columns.{column.name}.c goes only with diversity = "recursive". Set that, or remove c.')
        if column.domain.size > MAX_VALUES:
            raise InputError(f"columns.{column.name}: a sensitive column has at most {MAX_VALUES:,} bins. Raise step.")
    if view.c is not None and "recursive" not in [view.diversity, *(one.rules.diversity for one in release.sensitive)]:
        raise InputError('view.c goes only with diversity = "recursive". Set that, or remove c.')
    for column in release.quasi if view.form == "centroid" else ():
        if radius_heading(column.name) in release.columns:
            raise InputError(f'columns.{radius_heading(column.name)}: form = "centroid" writes this name. Rename it.')


def _check_rules(place: str, rules: Rules) -> None:
    if rules.l is None:
        if rules.model_fields_set & {"diversity", "c"}:
            raise InputError(f"{place}: diversity and c have no effect without l. Set l, or remove them.")
    elif rules.diversity in ("distinct", "recursive") and rules.l % 1:
        raise InputError(f"{place}: l must be a whole number for {rules.diversity} diversity.")
    elif rules.diversity == "recursive" and rules.c is None:
        raise InputError(f'{place}: diversity = "recursive" needs c. Add, for example, c = 3.')
