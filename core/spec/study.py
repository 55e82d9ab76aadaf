"""The `[study]` table of a release file: what the launcher tells officers about the study. Nobody checks it."""

from typing import Annotated

from pydantic import AfterValidator, Field

from fedanon.core.spec.column import Day
from fedanon.core.spec.model import UNPRINTABLE, Strict


def _one_line(text: str) -> str:
    if UNPRINTABLE.search(text):
        raise ValueError("must be one line, without a control character")
    return text


Line = Annotated[str, Field(max_length=500), AfterValidator(_one_line)]


class Study(Strict):
    investigator: Line = ""
    ethics: Line = ""
    recipient: Line = ""
    date: Day | None = None

    @property
    def facts(self) -> dict[str, str]:
        """What is stated, by its name in a plan or report."""
        facts = {
            "Investigator": self.investigator,
            "Ethics approval": self.ethics,
            "Recipient": self.recipient,
            "Date": self.date.isoformat() if self.date else "",
        }
        return {name: text for name, text in facts.items() if text}
