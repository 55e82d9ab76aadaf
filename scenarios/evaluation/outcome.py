"""What an evaluation finds."""

from dataclasses import dataclass, field
from typing import Literal

from fedanon.scenarios.evaluation.comparison import Comparison


@dataclass(frozen=True)
class Outcome:
    """One setting. A measure that does not apply is None, and so is every measure unless the setting is `met`."""

    output: Literal["view", "statistics"]
    k: int | None = None
    l: float | None = None
    epsilon: float | None = None
    delta: float | None = None
    met: bool = True
    classes: int | None = None
    loss: float | None = None
    attack: float | None = None
    median_error: float | None = None
    p90_error: float | None = None
    randomize: float | None = None  # of the attacked column, in place of ℓ


@dataclass(frozen=True)
class Baselines:
    """How often the sensitive value is guessed without the release."""

    commonest: float
    from_others: float


@dataclass(frozen=True)
class Evaluation:
    name: str
    persons: int
    sensitive: str | None
    baselines: Baselines | None
    outcomes: list[Outcome]
    notes: list[str] = field(default_factory=list)
    comparison: Comparison | None = None  # with the user's model
    joint: dict[str, Comparison] = field(default_factory=dict)  # of each regression in [[model]], by its file

    @property
    def comparisons(self) -> dict[str, Comparison]:
        """By the name of its file."""
        return self.joint | ({"model.csv": self.comparison} if self.comparison else {})
