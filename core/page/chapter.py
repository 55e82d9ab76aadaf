"""What each output of a release adds to the report. The report knows nothing else about a kind of output."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from markupsafe import Markup


@dataclass
class Knowledge:
    """What an output adds to a role's row of "Who learned what": phrases in lower case, and whole sentences."""

    held: list[str] = field(default_factory=list)
    learned: list[str] = field(default_factory=list)


@dataclass
class Members:
    """What each role held and learned in making one output, beyond what it does in any release."""

    site: Knowledge = field(default_factory=Knowledge)
    trustee: Knowledge = field(default_factory=Knowledge)
    coordinator: Knowledge = field(default_factory=Knowledge)


@dataclass
class Books:
    """What an output's notes in the manifest say of the sites' budgets and ledgers."""

    # By site: `epsilon_spent`, `epsilon`, `delta_spent` and `delta`, once this output was charged.
    budgets: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    # Each site that overrode its ledger of views, with its reason. None for an output that is in no ledger.
    overrides: list[tuple[str, str]] | None = None
    warnings: list[str] = field(default_factory=list)


@dataclass
class Chapter:
    """Headline figures by caption and warnings go on the first sheet, and sections follow."""

    figures: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    sections: list[Markup] = field(default_factory=list)
    # The output's name after "The", where a warning of its plan stands away from its heading.
    subject: str = "release"
    # How those headings of the output's plan begin that its sections replace with actual figures.
    supersedes: list[str] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)
    # Of an output that does not say, the report warns: silence is no proof that nobody learned anything.
    members: Members | None = None
    # Reads the output's own entries from the manifest's notes.
    books: Callable[[Mapping[str, Any]], Books] = lambda notes: Books()
