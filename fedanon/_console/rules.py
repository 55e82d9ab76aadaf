"""A site's policy, dictionary and budget, arranged for a page."""

import json
from dataclasses import dataclass

from fedanon.core.release.definitions import values_of
from fedanon.core.spec.dictionary import Dictionary
from fedanon.core.spec.release import Release
from fedanon.party.books.budget import Budget
from fedanon.party.node.policy import LIMITS, Policy
from fedanon.party.outputs.sides import costs_of

ROLE_WORDS = {"quasi": "could identify", "sensitive": "sensitive", "statistic": "statistics"}


@dataclass(frozen=True)
class Gauge:
    """One of ε and δ: the budget's limit, what has been spent, and what a request would add."""

    symbol: str
    limit: float
    spent: float
    asked: float = 0

    @property
    def left(self) -> float:
        return max(self.limit - self.spent, 0)

    def percent(self, amount: float) -> float:
        """Of the bar's length, which grows to hold what is over the limit."""
        return round(100 * amount / max(self.limit, self.spent + self.asked), 2)


def gauges(budget: Budget, release: Release | None = None) -> list[Gauge]:
    """Those of ε and δ about which there is something to say."""
    balance, price = budget.balance(), budget.price_of(*(costs_of(release) if release else ()))
    both = [
        Gauge("ε", balance["epsilon"], balance["epsilon_spent"], float(price.epsilon)),
        Gauge("δ", balance["delta"], balance["delta_spent"], float(price.delta)),
    ]
    return [gauge for gauge in both if gauge.limit or gauge.spent or gauge.asked]


def main_rules(policy: Policy) -> dict[str, str]:
    """The rules that an officer asks about first."""
    officers = "two different officers" if policy.approvers > 1 else "one officer"
    headlines = [limit.headline.format(getattr(policy, limit.name)) for limit in LIMITS if limit.headline]
    return {
        "Who may ask": ", ".join(policy.launchers) or "nobody",
        "Approved by": officers if policy.approve == "manual" else "the policy, or an officer",
        "Fewest sites": str(policy.fewest_sites),
        "Four seats": "required" if policy.require_four_seats else "not required",
        **dict(line.split(": ", 1) for line in headlines),
        "Largest ε of a release": f"{policy.largest_epsilon:g}",
    }


def every_key(policy: Policy) -> dict[str, str]:
    """Each key that is in force, whether the node file sets it or not."""
    return {key: json.dumps(value, ensure_ascii=False) for key, value in policy.model_dump(exclude_none=True).items()}


def entries(dictionary: Dictionary, policy: Policy) -> list[tuple[str, str, str]]:
    """Each agreed column: its name, its values, and what the policy lets it be used for."""
    rows = []
    for name, column in dictionary.columns.items():
        uses = [ROLE_WORDS[role] for role in policy.columns.get(column.source, ()) if role in ROLE_WORDS]
        label = dictionary.tables[name].get("label")
        rows.append((f"{label} ({name})" if label else name, values_of(column), ", ".join(uses) or "nothing"))
    return rows
