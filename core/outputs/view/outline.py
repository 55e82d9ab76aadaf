"""The view in plain words: what it publishes, what it tells of a cohort, and what four seats leave uncovered."""

from fedanon.core.outputs.view import randomized
from fedanon.core.outputs.view.settings import settings_of
from fedanon.core.outputs.view.together import names_of, sensitive_groups
from fedanon.core.spec.column import Column
from fedanon.core.spec.release import Release


def what_is_published(release: Release) -> list[str]:
    view, quasi, sensitive = settings_of(release), names_of(release.quasi), names_of(_exact(release))
    shown = {
        "generalized": f"For {quasi}, a row shows the range or set of values of its whole group.",
        "centroid": f"A row shows its group's range and average for {quasi}.",
        "permuted": f"Every exact value of {quasi} is shown, shuffled within the group.",
    }
    items = [f"A table with one row for each person, in groups of at least {view.k}. {shown[view.form]}"]
    if strata := [column for column in release.quasi if column.strata]:
        items.append(f"Groups are first divided by {names_of(strata)} as the study asks, wherever the rules allow.")
    if sensitive:
        items.append(f"Within each group, the values of {sensitive} are shown as they are read, with nothing added.")
    if drawn := names_of(release.randomized):
        items.append(f"The values of {drawn} are swapped at random, so that any one person's can be denied.")
    return items


def _exact(release: Release) -> list[Column]:
    return [column for column in release.sensitive if not column.randomize]


def of_cohort(release: Release) -> list[str]:
    items = [
        "Whoever learns that a person is in the view learns that they meet these conditions, and no rule on "
        "sensitive values hides that. If the view is refused, all learn that too few persons meet them, or that "
        "their values are too alike, and no count."
    ]
    if release.linked:
        items += [
            "Sites link everyone they hold, so linking shows nothing of who meets the conditions. A person whom "
            "several sites hold counts if they meet them at the site that supplies their row.",
            "Persons who meet the conditions at no site stay new. So being in a later view of new persons can tell "
            "that someone did not meet them. In making that later view, the coordinator can count how many of this "
            "cohort each set of sites shares, and sees roughly how many each site had.",
        ]
    return items


def uncovered(release: Release) -> list[str]:
    items = [
        "Not covered: by lying, a site can steer among the valid ways to form the groups, and so learn a few bits "
        "about each group, which may be about one other site's part of it. Each interrupted attempt can "
        "give it a few more."
    ]
    if release.linked:
        insiders = " It can also void the test of insiders = 1 for persons whom a site holds too."
        items += [
            "Not covered: a site can make up ids, to test whether those persons are at another site.",
            "Not covered: the coordinator links persons. If altered, it cannot invent a person, but can count one at "
            "each of their sites, which at worst divides k by the number of sites. It can let in again a person who "
            f"was released through another site, or leave rows out.{insiders * settings_of(release).insiders}",
            *[randomized.UNCOVERED] * bool(release.randomized),
        ]
    return items


def cautions(release: Release) -> list[str]:
    view = settings_of(release)
    if view.means or view.form == "permuted":
        items = ["Quasi-identifiers are their classes' means, so a regression adjusts for them only in part."]
    else:
        which = "Categories" if view.form == "centroid" else "Quasi-identifiers"
        items = [f"{which} come from labels alone, with no means, which can even turn an effect round."]
    if len(groups := sensitive_groups(release)) > 1:
        names = " and ".join(f"({', '.join(column.name for column in group)})" for group in groups)
        items.append(f"{names} share a row only by chance, so do not relate one bracket's columns to another's.")
    items += [
        f"{column.name} is randomised, so its own counts and any model of it are biased. Each column "
        f"{column.name}=VALUE is corrected: its mean over whole classes is unbiased, and the swaps do not bias a "
        "linear model of it. Other models need the matrix of chances."
        for column in release.randomized
    ]
    return items
