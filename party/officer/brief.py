"""All that an officer is shown of a waiting request: alarms, the summary in plain words, and the exact terms."""

import math
from dataclasses import dataclass

from fedanon.core.net.request import Job
from fedanon.core.release.plan import Sections, as_text
from fedanon.core.release.summary import Setting, Summary, summarize
from fedanon.core.text import aligned, printable
from fedanon.party.books.budget import Budget
from fedanon.party.node.dataset import Dataset
from fedanon.party.outputs.sides import costs_of


@dataclass(frozen=True)
class Brief:
    """All of it can quote the launcher, so escape it."""

    alarms: list[str]
    summary: Summary
    terms: Sections

    def __str__(self) -> str:
        """For a terminal. An approval binds to this text."""
        alarms = {"Take care": self.alarms} if self.alarms else {}
        samples = [
            "\n".join(["Invented example", *aligned([list(map(printable, row)) for row in rows], indent="  "), ""])
            for rows in self.summary.samples
        ]
        return "\n".join([as_text(alarms | self.summary.sections), *samples, "THE EXACT TERMS\n", as_text(self.terms)])


def summary_at_site(job: Job, dataset: Dataset | None, budget: Budget | None, risks: list[str]) -> Summary:
    """`risks` are those that the site's books show."""
    dictionary, cards = dataset and dataset.dictionary, job.roster.cards
    labels = {name: one.settings.label or "" for name, one in dictionary.columns.items()} if dictionary else {}
    if dataset and not dictionary:
        risks = [*risks, "The asker alone defined how records are read, which can be aimed at one patient."]
    elif dataset and dataset.unagreed(job.release):
        risks = [*risks, "The asker chose whom to include or set apart, which can be aimed at a few patients."]
    asker, request = cards[job.request.launcher].operator, job.request
    spent = _spent(job, budget) if budget else []
    setting = Setting(asker, request.dataset, job.seating.sites, job.roster.has_four_seats, labels, risks, spent)
    return summarize(job.release, setting)


def _spent(job: Job, budget: Budget) -> list[str]:
    if not (costs := budget.unpaid(costs_of(job.release))):
        return []
    if not (room := budget.room_for(*costs)):
        return ["This hospital's lifetime privacy allowance has no room for it."]
    whole, price = budget.limit[0], budget.price_of(*costs).epsilon
    left = f"{100 * (whole - budget.spent()[0] - price) // whole}%" if room > 1 else "too little for another like it"
    return [
        f"It takes {math.ceil(100 * price / whole)}% of this hospital's lifetime privacy allowance, leaving {left}."
    ]
