"""The `[synthetic]` table of a release file."""

from pydantic import Field

from fedanon.core.spec.limits import MAX_COLUMNS
from fedanon.core.spec.model import Strict


class SyntheticSettings(Strict):
    epsilon: float = Field(gt=0, le=10**9)
    delta: float = Field(gt=0, lt=1)
    sites_per_person: int = Field(ge=1, le=10**6)
    insiders: int = Field(default=1, ge=0, le=1)
    columns: list[str] | None = Field(default=None, max_length=MAX_COLUMNS)  # by default, all
