"""The view's part of a plan: what it promises, costs and reveals."""

from fedanon.core.outputs.view import matched, randomized
from fedanon.core.outputs.view.requirements import beyond_domain, requirements_of
from fedanon.core.outputs.view.settings import ViewSettings, may_have_layer, settings_of
from fedanon.core.outputs.view.state.means import MOST_STEPS, MOST_VALUES
from fedanon.core.outputs.view.strata import describe_strata, stratified
from fedanon.core.outputs.view.together import describe_groups
from fedanon.core.spec.release import Release

LAYER_SHOWS_OVERLAP = (
    "With a layer, another site can tell that a patient of its own is also the large site's, when no class of the "
    "shared layer has that patient's values. Where a sensitive column has many values, that can be most such patients."
)


def describe_view(release: Release, sites: int) -> dict[str, list[str]]:
    """Items by heading."""
    view = settings_of(release)
    return {
        "The view promises": _promises(release, view),
        "The view costs": _costs(release, view, sites),
        "The view reveals": _reveals(release, view, sites),
    }


def _promises(release: Release, view: ViewSettings) -> list[str]:
    quasi = ", ".join(column.name for column in release.quasi)
    items = [f"Persons are grouped into classes by {quasi}. Every class has at least k = {view.k} persons."]
    for column in release.sensitive:
        requirements = sorted(requirements_of(column), key=lambda requirement: not requirement.is_diversity)
        if column.randomize:
            items.append(randomized.promise(column, release))
        elif promises := [requirement.promise for requirement in requirements]:
            items.append(f"In every class, for {column.name}: {'; '.join(promises)}. A missing value never counts.")
        else:
            items.append(f"Warning: no rule protects {column.name}, so a whole class may share one value. Consider l.")
        if cause := beyond_domain(column):
            items.append(f"Warning: {cause}, so the run will be refused.")
    if view.insiders:
        items.append(
            "A site that subtracts its own patients from a class is left with nobody, or with a group that still "
            "meets all of this. Two sites together are not held off."
        )
    else:
        items.append(
            f"Warning: with insiders = 0, a site that subtracts its own patients from a class may be left with fewer "
            f"than {view.k} persons, even one."
        )
    if release.match:
        items += matched.promises(release.match, view.k)
    elif release.linked:
        items.append("A person whom several sites hold is in the view once, with the row of the first site by name.")
        items.append(_test_of_ids(release))
    else:
        items.append(
            f"Persons are not linked across sites. Someone at two sites counts twice toward {view.k}, and may be in "
            "two classes."
        )
    if view.supply:
        items.append(f"Before the order of names, rows are taken from {', then '.join(view.supply)}.")
    if view.persons == "new" and not view.follows:
        unless = ", unless a link is missed" * bool(release.match)
        items.append(f"Nobody who is in an earlier view of these data sets is in this one{unless}.")
    return items


def _test_of_ids(release: Release) -> str:
    assert release.person is not None
    if not release.person.confirm:
        return (
            f"Nothing confirms that {release.person.id} is shared. If two patients have one id, one of them is left "
            "out. The report warns only if the ids look like plain counting from the same start."
        )
    return (
        f"The run stops first if over a fifth of the matched {release.person.id} values, and at least five, differ in "
        f"{' or '.join(release.person.confirm)}. Nothing is then opened or entered in a ledger."
    )


def _revealed_by_test_of_ids(release: Release) -> str:
    assert release.person is not None
    if not release.person.confirm:
        return "To the coordinator: which sites' ids are a plain count from the same start, but not what that start is."
    columns = " and ".join(release.person.confirm)
    return (
        f"To the coordinator: the same sizes and overlaps for the persons with a value in {columns}, and at which "
        "sites the values of each matched token agree. It sees no value, and cannot tell whose token it is. The sites "
        "learn only whether the test passed."
    )


def _costs(release: Release, view: ViewSettings, sites: int) -> list[str]:
    items = [
        "Each site's ledger records the view. A different view of the same persons is then refused unless it follows "
        "this one or the site's officer overrides that, since two views together can single a person out.",
        "Each site keeps its encoded rows of this view in its ledger, until its officer drops them.",
    ]
    if release.randomized:
        items.append(randomized.cost(release))
    if view.insiders:
        groups = 2 * sites if release.linked else 1 + sites
        items.append(
            f"Holding against insiders makes classes coarser, most of all when a small site must hide beside a large "
            f"one. The trustees test {groups} groups for each cut instead of one."
        )
    return items


def _reveals(release: Release, view: ViewSettings, sites: int) -> list[str]:
    sensitive = ", ".join(column.name + " as randomised" * bool(column.randomize) for column in release.sensitive)
    items = [
        "The tree of cuts, and each class's exact size"
        + (f" and exact counts of {sensitive}" if sensitive else "")
        + ". Someone who knows a person's class learns that much about them. This is not differential privacy.",
        *map(randomized.reveals, release.randomized),
        *describe_groups(release),
        _labels(view),
    ]
    if may_have_layer(release):
        which = "the site that supplies first" if release.linked else "one site"
        which += " that shares no patients" * (view.layer is None)
        items.append(
            f"If {which} holds over 70% of the persons, most of them get classes of their own, which are more "
            "precise. That shows that one site is large, roughly how large, and which classes are its alone, and so "
            f"figures about that site.{f' {LAYER_SHOWS_OVERLAP}' * release.linked} layer = false prevents this."
        )
    if view.means:
        items.append(
            "means = true adds each class's average of every number and date that groups persons, and its shares of "
            f"every such category of up to {MOST_VALUES} values. They are rounded at random to at most {MOST_STEPS} "
            "steps. That can show that a value occurs in a class, and roughly how often. Whoever knows the rest of a "
            "class, as a site knows its own patients, can narrow down the others' values."
        )
    if strata := "; ".join(map(describe_strata, stratified(release))):
        items.append(
            f"These cuts are tried first, as strata: {strata}. Where one is made, both sides meet every rule and their "
            "exact sizes show. Where none is, a reader learns that each has probably failed the test."
        )
    if view.insiders:
        items.append(
            "To a site, despite insiders = 1: which values in a class are not its own"
            + (
                ", and, when a value of its own has vanished, that its patient is also elsewhere."
                if release.linked
                else "."
            )
        )
        if any(column.rules.l for column in release.sensitive):
            items.append(
                "To a site whose patients in a class are all alike: that a small site's are likelier to differ. Among "
                "three sites, one who is known to be their site's only patient there certainly does."
            )
    items.append("A value that only one site has, or a column that it leaves blank, can show that site's figures.")
    items.append(_backwards(release, view))
    if release.linked:
        items.append(
            "To the coordinator, which links persons by keyed tokens: each site's padded size, and how many persons "
            "each group of sites has in common. With three seats, each site learns one other site's padded size."
        )
        items.append(matched.revealed() if release.match else _revealed_by_test_of_ids(release))
    if sites == 2:
        items.append("With two sites, each knows that whatever is not its own comes from the other.")
    items.append(
        "If all persons together do not meet the requirements, the members learn that and nothing is published."
    )
    return items


def _backwards(release: Release, view: ViewSettings) -> str:
    if not view.randomness:
        return "Warning: with randomness = 0 the best cut always wins, so a reader can reason backwards from the cuts."
    if any(column.rules.asked for column in release.sensitive):
        return (
            "A reader can guess from the cuts that were not taken which ones broke a rule. Secret coins also pass over "
            "valid cuts, so that is never certain."
        )
    return "A reader can reason backwards from the cuts that were chosen. Secret randomness only blunts that."


def _labels(view: ViewSettings) -> str:
    if view.form == "centroid":
        return (
            'form = "centroid" publishes the mean and radius of each number in each class, beside its range. That is '
            "more than a generalized view tells: someone who knows all but one of the values can work out the last."
        )
    if view.form == "permuted":
        return (
            'form = "permuted" publishes every exact value in each class, with each column shuffled on its own. That '
            "is more than a generalized view tells: a rare value shows that its holder is in the data, and a site can "
            "subtract its own values to see the others'. Which values belong together stays hidden"
            + (", except within the groups of `together`." if view.together else ".")
        )
    if view.bounds == "cuts":
        return (
            'bounds = "cuts" labels each class with the region that the cuts leave it, so a label need not end at '
            "anyone's value." + (' labels = "sets" lists the categories of that region.' * (view.labels == "sets"))
        )
    sets = ' labels = "sets" lists exactly the categories that occur in a class.' * (view.labels == "sets")
    if view.bounds == "rounded":
        return (
            "A range of 16 values or more is widened at both ends, so that neither is known to be anyone's value. A "
            "narrower one can end at values of persons in the class. Someone is near each end, which can show that a "
            f"known person with an extreme value is in the view.{sets}"
        )
    return (
        'Warning: with bounds = "tight", each end of a range is the value of someone in the class. With a register of '
        f"residents, a reader can so prove that a person is in the view.{sets}"
    )
