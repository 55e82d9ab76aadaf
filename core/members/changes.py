"""What a change of roster does to the work that is under way, in words."""

from dataclasses import dataclass
from typing import Self

from fedanon.core.members.roster import Roster

_KEY_HOLDERS = 3


@dataclass(frozen=True)
class Change:
    leaving: tuple[str, ...] = ()  # sites
    moves_seats: bool = False
    # Stored noise is masked under the sites' keys, and encrypted under that of the first three seats.
    voids_stored_noise: bool = False

    @classmethod
    def between(cls, old: Roster, new: Roster) -> Self:
        holders = old.trustees[:_KEY_HOLDERS]
        has_new_keys = any(new.cards.get(name, old.cards[name]) != old.cards[name] for name in (*old.sites, *holders))
        leaving = tuple(site for site in old.sites if site not in new.sites)
        return cls(leaving, old.trustees != new.trustees, has_new_keys or holders != new.trustees[:_KEY_HOLDERS])

    @classmethod
    def of_new_keys(cls, roster: Roster, member: str) -> Self:
        return cls(voids_stored_noise=member in (*roster.sites, *roster.trustees[:_KEY_HOLDERS]))

    def effects(self) -> list[str]:
        """At every member, once the roster is accepted."""
        effects = ["Running and waiting releases end, and must be launched and approved again."]
        if self.moves_seats:
            effects.append("A seat moves. A view that has stopped keeps its cuts, but waits for the officers.")
        else:
            effects.append("A view that has stopped goes on when its release is launched again.")
        if self.voids_stored_noise:
            effects.append("Statistics that were charged and did not finish are charged again.")
        if self.leaving:
            effects.append(
                f"A stopped view with {' or '.join(self.leaving)} can then only be abandoned, so finish it first. "
                "No further view of that data is made until each officer has retired whoever leaves."
            )
        return effects
