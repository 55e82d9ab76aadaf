"""The view, for a lawyer."""

from collections.abc import Iterable

from fedanon.core.outputs import invented
from fedanon.core.outputs.base import Named, Plain
from fedanon.core.outputs.view.randomized import in_plain_words
from fedanon.core.outputs.view.settings import may_have_layer, settings_of
from fedanon.core.outputs.view.together import linked_groups
from fedanon.core.page.wording import listed
from fedanon.core.spec.column import Column
from fedanon.core.spec.release import Release

MOST_REPEATED = 2  # a longer list of columns is not spelled out again


def names(columns: Iterable[Column], named: Named, last: str = "and") -> str:
    return listed((named(column.name) for column in columns), last)


def plain_view(release: Release, named: Named) -> Plain:
    view, quasi = settings_of(release), names(release.quasi, named)
    sensitive = names((column for column in release.sensitive if not column.randomize), named)
    drawn = [in_plain_words(column, named) for column in release.randomized]
    who = "patient who is in no earlier table" if view.persons == "new" and not view.follows else "patient"
    shown = "shuffled within the group" if view.form == "permuted" else "only for the whole group"
    shown += ", with averages" * (view.means or view.form == "centroid")
    table = f"A table with one nameless row per {who}, in groups of at least {view.k}. It shows {quasi} {shown}"
    apart = ", each shuffled within the group" * (len(release.sensitive) > 1 and not linked_groups(release))
    return Plain(
        [f"{table}{f'; {sensitive} exactly{apart}' * bool(sensitive)}.", *(done for done, _ in drawn)],
        [*_risks(release, named), *(risk for _, risk in drawn)],
        ["Another table of these patients, unless it only extends this one or an officer overrides that."],
        sample(release, named),
    )


def sample(release: Release, named: Named) -> list[list[str]]:
    """Two rows of one group."""
    sensitive = release.sensitive[: invented.MOST_COLUMNS // 2]
    columns = [*release.quasi[: invented.MOST_COLUMNS - len(sensitive)], *sensitive]
    is_exact = settings_of(release).form == "permuted"
    rows = [
        [invented.value(one, row) if is_exact or one in sensitive else invented.group(one) for one in columns]
        for row in range(2)
    ]
    return [[named(column.name) for column in columns], *rows]


def _risks(release: Release, named: Named) -> Iterable[str]:
    view = settings_of(release)
    found = f"Someone who knows a patient's {names(release.quasi, named)} can find their group"
    varied = [column for column in release.sensitive if column.rules.l]
    bare = [column for column in release.sensitive if not (column.rules.l or column.randomize)]
    if varied:
        fewest = min(int(column.rules.l or 0) for column in varied)
        each = " of each" * (len(varied) > 1)
        guessed = names(varied, named) if bare or len(varied) <= MOST_REPEATED else "other facts"
        found += f", and guess their {guessed} from the group's values (at least {fewest} different{each})"
    yield f"{found}." if release.sensitive else f"{found}, but it shows nothing else."
    if bare:
        yield f"A whole group may share one {names(bare, named, 'or')}, which is then known for certain."
    for group in linked_groups(release):
        yield f"Knowing a patient's {names(group, named, 'or')} can point to their row, and so reveal the rest."
    if release.cohort:
        yield "Knowing that someone is in the table reveals that they meet the conditions above."
    if view.form == "permuted" or view.bounds == "tight":
        yield "It shows some exact values, which can reveal that a known person is a patient."
    if not release.linked:
        yield "A patient of two hospitals counts twice, so a group may be smaller than it looks."
    if may_have_layer(release):
        yield "A very large hospital's patients may be recognisable as its own."
