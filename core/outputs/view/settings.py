"""The keys of `[view]`, and refusing those that make no sense together."""

import json
from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from fedanon.core.errors import InputError
from fedanon.core.outputs.view.randomized import largest_randomize
from fedanon.core.outputs.view.together import check_together, linked_groups
from fedanon.core.spec.followed import Followed
from fedanon.core.spec.keys import (
    ASK_EPSILON,
    ASK_SITES,
    WITHIN_EPSILON,
    Ask,
    Key,
    OutputKeys,
    Table,
    allows,
    at_least,
    limit,
    one_of,
)
from fedanon.core.spec.limits import MAX_VALUES
from fedanon.core.spec.release import Release
from fedanon.core.spec.view import Parameter, Rules, radius_heading

MAX_K = 2**30
UNCHECKED_INSIDERS = "that the view holds against an insider, which takes each site's own rows"

Form = Literal["generalized", "centroid", "permuted"]
Labels = Literal["hierarchy", "sets"]
Bounds = Literal["rounded", "tight", "cuts"]
Persons = Literal["all", "new"]


def _usual_randomness(release: Release) -> float:
    """Under a rule on sensitive values, a cut that was not taken hints at those values, so more jitter is worth it."""
    return 1 if any(column.rules.asked for column in release.sensitive) else 0.125


@limit(
    "least_randomness",
    Annotated[float, Field(ge=0, le=1)] | None,
    None,
    "without this key: 1 under a rule on sensitive values, else 0.125",
    example="1.0",
)
def _least_randomness(least: float | None, randomness: float, release: Release) -> Iterator[str]:
    least = _usual_randomness(release) if least is None else least
    if randomness < least:
        yield f"randomness is {randomness:g}, and the least allowed is {least:g}"


def _exact_categories(labels: Labels, release: Release) -> Iterator[str]:
    if labels == "sets" and settings_of(release).bounds != "cuts":
        yield "Each group lists the exact categories that its persons have."


@limit("bounds", list[Bounds], ["rounded", "cuts"], 'with "tight", a range ends at someone\'s value')
def _listed_bounds(allowed: list[Bounds], bounds: Bounds, _: object) -> Iterator[str]:
    """Rounded ends follow from tight ones, so whoever allows those allows these."""
    if bounds not in allowed and not (bounds == "rounded" and "tight" in allowed):
        yield f'bounds = "{bounds}" is not allowed'


def _exact_ends(bounds: Bounds, release: Release) -> Iterator[str]:
    if bounds == "tight":
        yield "Each end of a range is someone's exact value, which can show that a known person is in the table."


def _groups(groups: object) -> object:
    if not isinstance(groups, list) or not all(isinstance(group, list) for group in groups):
        raise ValueError('must be a list of groups, as in [["time", "event"]], or [] for none')
    return groups


Groups = Annotated[list[list[str]], BeforeValidator(_groups)]


def _must_choose_groups(release: Release) -> None:
    """Neither choice is safe to assume: one discloses more, and the other silently breaks an analysis."""
    if len(names := [column.name for column in release.sensitive]) > 1:
        raise InputError(
            f"view.together: with several sensitive columns ({', '.join(names)}), say which are published as linked "
            "rows. Write together = [] to publish each column's counts apart, which is safer. Or name the groups that "
            f"an analysis needs side by side, as in together = {json.dumps([names[:2]], ensure_ascii=False)}: whoever "
            "knows one of a person's values in a group may then find their row, and read the others."
        )


@limit("together", list[list[str]], [], 'groups that may be published as linked rows, as in [["days", "died"]]')
def _listed_groups(allowed: list[list[str]], _: object, release: Release) -> Iterator[str]:
    for group in linked_groups(release):
        sources = dict.fromkeys(name for column in group for name in column.sources)
        if not any(sources.keys() <= set(listed) for listed in allowed):
            yield (
                f"{', '.join(column.name for column in group)} may not be published together, since the policy's "
                f"`together` has no group of {' and '.join(sources)}"
            )


def _side_by_side(_: object, release: Release) -> Iterator[str]:
    for group in (groups := linked_groups(release)):
        yield f"One person's values of {', '.join(column.name for column in group)} are shown side by side."
    if len(release.sensitive) > 1 and not groups:
        yield "Each sensitive column is shuffled by itself, so a row does not show one person's values."


@limit("allow_layer", bool, True, "classes of its own for a site with over 70% of the persons")
def _allow_layer(is_allowed: bool, _: object, release: Release) -> Iterator[str]:
    if may_have_layer(release) and not is_allowed:
        yield "a large site's layer is not allowed, so the release needs layer = false"


@limit("allow_linked_layer", bool, False, "the same although this site may share patients, whom it exposes")
def _allow_linked_layer(is_allowed: bool, _: object, release: Release) -> Iterator[str]:
    if may_have_layer(release) and release.linked and not is_allowed:
        yield "a layer with linking is not allowed (allow_linked_layer), so the release needs layer = false"


def _no_layer_with_ids(release: Release) -> bool | None:
    """Whoever has local ids may have them at two sites. With linking there is none unasked in any case."""
    return False if release.person and may_have_layer(release) else None


@limit("strata", list[str], [], "the columns on which a release may have strata")
def listed_strata(allowed: list[str], _: object, release: Release) -> Iterator[str]:
    for column in release.quasi:
        if column.strata and (unlisted := [name for name in column.sources if name not in allowed]):
            yield f"{column.name} may not have strata, since the policy's `strata` lacks {' and '.join(unlisted)}"


def _edge(edge: object) -> object:
    if type(edge) not in (int, float, str):
        raise ValueError('must be a number, or a day in quotes such as "2024-01-01"')
    return edge


_ASK_RATE = Ask("Share of persons in the sample", "rate", "0.25")


class PrivateSettings(Table):
    """`[view.private]`: a sample under a fixed generalization, which is differentially private."""

    epsilon: Annotated[float, Key("largest_epsilon", "budget_epsilon", ask=ASK_EPSILON)] = Field(gt=0, le=20)
    rate: Annotated[Parameter, Key("budget_delta", ask=_ASK_RATE)] = Field(gt=0, le=0.99)
    sites_per_person: Annotated[int | None, Key("least_sites_per_person", ask=ASK_SITES)] = Field(
        default=None, ge=1, le=1000
    )
    levels: Annotated[dict[str, int], WITHIN_EPSILON] = Field(default={})
    edges: Annotated[dict[str, list[Annotated[int | float | str, BeforeValidator(_edge)]]], WITHIN_EPSILON] = Field(
        default={}
    )


_LEAST_K = at_least(
    "k",
    10,
    lowest=2,
    headline="Smallest group (k): {} persons",
    compared="Its groups have at least {value} persons, and this site asks for {allowed}.",
)
_LABELS = one_of("labels", Labels, ["hierarchy"], '"sets" lists the exact categories of each class')
_ASK_K = Ask("Smallest group", "k", start="10")
_REFINE = Key(
    allows("allow_refinement", False, "refine = true", "a follow-up that cuts the published classes into smaller ones"),
    says="It cuts the published groups into smaller ones, so patients who were published before are described in more "
    "detail, and may hide among fewer others than they did.",
    ask=Ask("Cut its groups into smaller ones", kinds=("follow-up",)),
)
_ONLY_NEW = Ask("Only persons who are in no earlier table", ticked="new")


class ViewSettings(Rules):
    k: Annotated[int, Key(_LEAST_K, ask=_ASK_K)] = Field(ge=2, le=MAX_K)
    insiders: Annotated[int, Key("allow_no_insiders")] = Field(default=1, ge=0)
    form: Annotated[Form, Key(one_of("forms", Form, ["generalized"], key="form"))] = "generalized"
    labels: Annotated[Labels, Key(_LABELS, says=_exact_categories)] = "hierarchy"
    # Only another form leaves it unset, or a release that was signed before ends were rounded.
    bounds: Annotated[Bounds, Key(_listed_bounds, default=lambda release: "rounded", says=_exact_ends)] = "tight"
    randomness: Annotated[Parameter, Field(ge=0, le=1), Key(_least_randomness, default=_usual_randomness)] = 0.125
    together: Annotated[Groups | None, Key(_listed_groups, default=_must_choose_groups, says=_side_by_side)] = None
    means: Annotated[
        bool,
        Key(
            allows("allow_means", True, "means = true", "each class's rounded means"),
            default=lambda release: release.view.form == "generalized" and release.view.bounds != "cuts",
            says="Each group also gets rounded averages and shares, which show where in its range most persons lie.",
            ask=Ask("Add each group's rounded means", start="on"),
        ),
    ] = False
    persons: Annotated[Persons, Key(one_of("persons", Persons, ["all", "new"]), ask=_ONLY_NEW)] = "all"
    layer: Annotated[bool | None, Key(_allow_layer, _allow_linked_layer, default=_no_layer_with_ids)] = None
    supply: Annotated[
        list[str], Key(harmless="it chooses among a person's rows, and every class meets every rule in any order")
    ] = Field(default=[], max_length=1000)
    # Ledgers know a release by its digest, which has this key in it. Only an older manifest has another number.
    algorithm: Annotated[int, Key(harmless="it chooses nothing", default=lambda release: 2)] = 2
    refine: Annotated[bool, _REFINE] = False
    # Each of these makes it another kind of output, whose own settings.py has the policy's keys.
    follows: Annotated[Followed | None, Key("allow_follow_ups")] = None
    private: Annotated[PrivateSettings | None, Key("allow_private_view")] = None

    def in_force(self) -> dict[str, Key]:
        keys = self.declared()
        if self.private:
            return {name: keys[name] for name in ("k", "insiders", "form", "private")}
        return {name: key for name, key in keys.items() if name != "bounds" or self.form == "generalized"}

    @property
    def only_new(self) -> bool:
        """Whether the tree that is grown leaves out the persons of earlier views."""
        return self.persons == "new" or self.follows is not None


def require_todays_algorithm(release: Release) -> None:
    if settings_of(release).algorithm != 2:
        raise InputError("view.algorithm: there is only one algorithm now. Delete this line.")


KEYS = OutputKeys(ViewSettings, [listed_strata, largest_randomize], before_a_run=require_todays_algorithm)


def settings_of(release: Release) -> ViewSettings:
    view: ViewSettings = release.tables["view"]
    return view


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
    if view.refine and not view.follows:
        raise InputError("view.refine goes on cutting an earlier view. Name its folder in follows, or remove refine.")
    if view.asked and not release.sensitive:
        raise InputError('[view] sets a rule for sensitive values, but no column has role = "sensitive". Add one.')
    if view.asked and release.randomized == release.sensitive:
        raise InputError("[view] sets a rule for sensitive values, but a randomised column takes none. Remove it.")
    if view.form != "generalized" and (view.labels != "hierarchy" or view.bounds != "tight"):
        raise InputError(f'view.form = "{view.form}" does not go with labels or bounds. Remove those keys.')
    if view.means and (view.form != "generalized" or view.bounds == "cuts"):
        raise InputError('view.means goes only with form = "generalized", and not with bounds = "cuts". Remove it.')
    if view.supply and not release.linked:
        raise InputError("view.supply chooses among a linked person's rows, and [person] links nobody. Remove it.")
    if len(set(view.supply)) < len(view.supply):
        raise InputError("view.supply names a site twice. Remove one.")
    check_together(release)
    _check_readings(release)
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


def _check_readings(release: Release) -> None:
    seen: dict[str, str] = {}
    for column in (*release.quasi, *release.sensitive):
        if (first := seen.setdefault(column.settings.reading_of or column.name, column.name)) != column.name:
            raise InputError(
                f"columns.{column.name}: this and {first} are readings of one thing, and their difference would show "
                "the values of those who changed. Remove one, or publish it as statistics."
            )


def _check_rules(place: str, rules: Rules) -> None:
    if rules.l is None:
        if rules.model_fields_set & {"diversity", "c"}:
            raise InputError(f"{place}: diversity and c have no effect without l. Set l, or remove them.")
    elif rules.diversity in ("distinct", "recursive") and rules.l % 1:
        raise InputError(f"{place}: l must be a whole number for {rules.diversity} diversity.")
    elif rules.diversity == "recursive" and rules.c is None:
        raise InputError(f'{place}: diversity = "recursive" needs c. Add, for example, c = 3.')
