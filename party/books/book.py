"""The budget and the ledger of views of one data set."""

from dataclasses import dataclass

from fedanon.core.members.home import Home
from fedanon.party.books.budget import Budget
from fedanon.party.books.ledger import Ledger


@dataclass(frozen=True)
class Book:
    site: str
    dataset: str
    budget: Budget
    ledger: Ledger

    @classmethod
    def at(cls, home: Home, dataset: str, epsilon: float, delta: float) -> "Book":
        """`epsilon` and `delta` are the budget's limits."""
        return cls(home.card().name, dataset, Budget(home.state, dataset, epsilon, delta), Ledger(home.state, dataset))
