"""What reading a site's source brought to light. It quotes cells and counts, so it stays at the site."""

from dataclasses import dataclass, field

from fedanon.party.tables.problems import Problem


@dataclass
class Findings:
    """`explain` asks for near spellings, and for examples of tolerated cells. A run must not spend time on them."""

    explain: bool = True
    errors: list[str] = field(default_factory=list, repr=False)
    refused: list[Problem] = field(default_factory=list, repr=False)  # those of the errors that are about cells
    tolerated: list[tuple[Problem, str]] = field(default_factory=list, repr=False)  # and what became of the cells
    remarks: list[str] = field(default_factory=list, repr=False)

    def record(self, found: Problem, outcome: str | None) -> None:
        """Without an `outcome`, the problem stops the release."""
        if outcome is not None:
            self.tolerated.append((found, outcome))
        elif (error := str(found)) not in self.errors:
            self.errors.append(error)
            self.refused.append(found)
