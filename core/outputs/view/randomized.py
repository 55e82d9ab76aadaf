"""`randomize` on a sensitive column: what a policy allows, what it does not go with, and how a plan words it."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated

from pydantic import Field

from fedanon.core.errors import DataError, InputError
from fedanon.core.outputs.base import Named
from fedanon.core.outputs.view.together import linked_groups
from fedanon.core.page.wording import percent
from fedanon.core.spec.column import Column
from fedanon.core.spec.keys import limit
from fedanon.core.spec.origins import origins_of, overlap
from fedanon.core.spec.release import Release
from fedanon.core.spec.response import Response

MOST_VALUES = 100
UNCHECKED = "that the sites randomised values with the stated chances, and once for each person"
UNCOVERED = (
    "Not covered: an altered coordinator can count a person at each of their sites, and so publish a draw of their "
    "randomised value from each."
)


@limit(
    "largest_randomize",
    Annotated[float, Field(ge=0)],
    0.0,
    "up to this ε, a randomised column is accepted in place of l. 0 allows none",
)
def largest_randomize(largest: float, _: object, release: Release) -> Iterator[str]:
    for column in release.randomized:
        if (epsilon := Response.of(column).epsilon) > largest:
            allowed = f"the largest allowed is {largest:g}" if largest else "none is allowed (largest_randomize)"
            yield f"{column.name} has randomize = {epsilon:g}, and {allowed}"


def check_randomized(release: Release) -> None:
    """Refuse whatever would undo the noise, or draw it twice."""
    for column in release.randomized:
        place = f"columns.{column.name}.randomize"
        if release.person is None:
            raise InputError(f"{place}: a value is drawn once for each person, which takes their id. Add [person].")
        if column.domain.size > MOST_VALUES:
            raise InputError(
                f"{place}: among over {MOST_VALUES} values, hardly any would be kept. Use fewer, or a higher finest."
            )
        if (followed := release.view.follows) and followed.added_in(column.name) > followed.views:
            raise InputError(
                f"{place}: a follow-up cannot add a randomised column. Those who have left would be missing in it "
                "without a draw, and its shares could not be corrected. Use l instead."
            )
        if any(column in group for group in linked_groups(release)):
            raise InputError(
                f"{place}: the values beside it in view.together could give the true one away, as a time of follow-up "
                "does a death. Take it out of that group."
            )
    if found := _read_twice(release, lambda name: name):
        raise InputError(
            f"columns.{found[0].name}.randomize: {found[1]} reads the same source, which could give the true value "
            "away. Remove one of them."
        )


def require_own_headings(release: Release, heading: Callable[[str], str]) -> None:
    """Raise DataError if a site's mapping leads another column to a randomised one's source."""
    if found := _read_twice(release, heading):
        raise DataError(
            f"{found[0].name} is randomised, but {found[1]} would be read from the same column. Ask for one to be "
            "removed, or correct `columns` in the site's mapping."
        )


def _read_twice(release: Release, heading: Callable[[str], str]) -> tuple[Column, str] | None:
    """A randomised column, and what else uses its source. A second draw would add its ε to the first one's."""
    for column in release.randomized:
        others = [one for one in (*release.quasi, *release.sensitive) if one is not column]
        if reader := reader_of(origins_of(column), release, others, heading):
            return column, reader
    return None


def reader_of(origins: Sequence[str], release: Release, shown: Sequence[Column], heading: Callable[[str], str]) -> str:
    """What reads one of these origins, if anything: a `shown` column of the view, or an output that has no ε."""
    from fedanon.core.outputs import outputs_of

    readers = [(one.name, origins_of(one)) for one in shown]
    for output in outputs_of(release):
        if output.table != "view":
            output.check()  # only then can it say what it reads
            if not output.demands.is_private:
                readers += [(f"[{output.table}]", origins_of(one)) for one in output.columns]
    if readers:  # whom those count can depend on the source too
        readers += [("the cohort", origins_of(condition.column)) for condition in release.cohort]
        if person := release.person:
            readers.append(("[person]", (*person.compared, *filter(None, [person.order_by]))))
    return next((reader for reader, read in readers if overlap(origins, read, heading)), "")


def promise(column: Column, release: Release) -> str:
    response = Response.of(column)
    again = "" if release.linked and not release.match else " Someone who counts at two sites has a draw at each."
    return (
        f"Each site randomises {column.name} before anything is shared, at ε = {response.epsilon:g}. A person's value "
        f"is kept with a chance of {percent(response.kept)}, and becomes each other one, missing too, with "
        f"{percent(response.other)}. A site gives the same person and value the same draw in every view with this "
        f"definition.{again} No other rule holds for this column, and no cut depends on it."
    )


def cost(release: Release) -> str:
    epsilon = sum(Response.of(column).epsilon for column in release.randomized)
    return (
        f"Randomising takes ε = {epsilon:g} of each site's budget, once for the same columns and ε: a repeat, a "
        "follow-up and a view of new persons are then free. A view that overrides a ledger pays again. From then on, "
        "each site refuses a model that reads their sources, and a view that shows those exactly for these persons."
    )


def reveals(column: Column) -> str:
    return (
        f"The true share of each value of {column.name} can be estimated for any large class. If nearly all of it "
        "have one value, that tells it about each of them."
    )


def in_plain_words(column: Column, named: Named) -> tuple[str, str]:
    """For a lawyer: what is done, and what could still go wrong."""
    response, name = Response.of(column), named(column.name)
    swapped = round(100 * (1 - response.kept))
    sure = math.ceil(100 / (1 + math.exp(-response.epsilon)))
    return (
        f"It shows {name} too, swapped at random for {f'about {swapped}' if swapped else 'under 1'} in 100 patients.",
        f"Seeing a patient's {name}, someone could go from 50% to {'certain' if sure == 100 else f'{sure}% sure'} of "
        "it, or surer if most of a large group share it.",
    )


def expected_error(column: Column, persons: int) -> str:
    margin = 100 * Response.of(column).margin(max(persons, 1))
    return f"The corrected share of a rare value of {column.name}: within {margin:.2g} percentage points, at 95%."
