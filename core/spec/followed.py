"""`view.follows` as it travels: in place of a folder's path, what a follow-up must know of the series so far.

It lets a plan and a policy judge a follow-up without any file. Each earlier site compares it with its own copy.
"""

from typing import Annotated, Literal

from pydantic import Field

from fedanon.core.spec.limits import MAX_NAME
from fedanon.core.spec.model import Strict

MOST_VIEWS = 100
# Among the settings of a series that has a refinement: the number of the latest.
REFINED_IN = "refined_in"

_Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
_Text = Annotated[str, Field(max_length=MAX_NAME)]


class EarlierColumn(Strict):
    """A column that some view of the series has published."""

    name: _Text
    role: Literal["quasi", "sensitive"]
    sources: list[_Text]  # as `origins_of` gives them
    definition: _Digest  # of all that decides what its codes mean
    reading_of: _Text = ""  # as its definition has it
    rules: dict[str, float | str]
    view: int = Field(ge=1)  # the view that added it, counting from 1
    group: _Text  # the same for columns that were published as linked rows
    present: bool  # in the latest view


class Followed(Strict):
    """The latest view of a series."""

    name: _Text
    manifest: _Digest
    release: _Digest
    files: dict[str, _Digest]  # those that a follow-up copies from
    sites: list[_Text] = Field(min_length=2)
    views: int = Field(ge=1, le=MOST_VIEWS)  # in the series so far
    classes: list[int] = Field(min_length=1, max_length=MOST_VIEWS)  # by tree: one for each view with new persons
    has_layer: bool  # whether its first tree sets a large site's persons apart
    only_new: bool  # whether it left out the persons of views before it
    person: dict[str, str]  # its id, scope and match fields, or nothing
    settings: dict[str, bool | int | str | list[str]]  # those of [view] that the whole series shares
    columns: list[EarlierColumn]  # oldest first

    @property
    def trees(self) -> int:
        return len(self.classes)

    @property
    def refined_in(self) -> int:
        """The number of the latest view that was a refinement, or 0."""
        number = self.settings.get(REFINED_IN)
        return number if isinstance(number, int) else 0

    def added_in(self, name: str) -> int:
        """The number of the view that added a column. One that is not known here is the follow-up's own."""
        return next((column.view for column in self.columns if column.name == name), self.views + 1)


def group_heading(name: str) -> str:
    """The heading that numbers the groups of classes over which an added sensitive column is shuffled."""
    return f"{name}_group"
