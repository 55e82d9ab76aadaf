"""What the report says of the members: who learned what, what they spent and overrode, and what they sign."""

import hashlib
import textwrap
from collections import defaultdict
from collections.abc import Mapping, Sequence

from fedanon.core.members.roster import Roster
from fedanon.core.page.chapter import Books, Knowledge, Members
from fedanon.core.release import guarantee
from fedanon.core.spec.release import Release

MOST_FILES = 16
_BALANCE = ("epsilon_spent", "epsilon", "delta_spent", "delta")

_ANY_SITE = Knowledge(["its own rows"], ["Whatever follows from the release and what it held."])
_ANY_COORDINATOR = Knowledge(
    ["sealed messages"], ["Who asked and who approved, and the size, time, sender and receiver of each message."]
)


def roles(
    release: Release, roster: Roster, sites: Sequence[str], outputs: Sequence[Members], four_seats: bool
) -> list[list[str]]:
    """The rows of "Who learned what": each role, its members, what it held, and what it learned."""
    site = _merged([_ANY_SITE, *(output.site for output in outputs)])
    trustee = _merged([output.trustee for output in outputs])
    coordinator = _merged([_ANY_COORDINATOR, *(output.coordinator for output in outputs)])
    trustee_held = " and ".join(trustee.held) or "nothing more than as a member"
    by_all = guarantee.learned_by_all(release, roster.has_four_seats)
    site_learned = [*site.learned, *by_all]
    trustee_learned = [*trustee.learned, *by_all] or ["Nothing more about the data."]
    trustee_learned.append(guarantee.what_trustees_could_open(four_seats))
    if roster.has_four_seats and any("decryption key" in phrase for phrase in trustee.held):
        trustee_learned.append(f"{roster.trustees[-1]}, in the fourth seat, held no part of the decryption key.")
    rows = [
        ("Each site", sites, ", ".join(site.held), site_learned),
        ("Each trustee", roster.trustees, trustee_held, trustee_learned),
        ("The coordinator", [roster.coordinator], ", ".join(coordinator.held), coordinator.learned),
    ]
    return [[role, ", ".join(who), f"{held[0].upper()}{held[1:]}.", " ".join(told)] for role, who, held, told in rows]


def _merged(outputs: Sequence[Knowledge]) -> Knowledge:
    """What two outputs both say stands once."""
    held = dict.fromkeys(phrase for output in outputs for phrase in output.held)
    learned = dict.fromkeys(sentence for output in outputs for sentence in output.learned)
    return Knowledge(list(held), list(learned))


def operator_warnings(roster: Roster, sites: Sequence[str]) -> list[str]:
    """Where the members are not as separate as the promise assumes."""
    warnings = []
    if all(roster.cards[site].operator == f"simulated {site}" for site in sites):
        warnings.append(
            "This release was simulated. One user ran every member, and held all the rows and keys. What this report "
            "says of separate members does not hold against that user."
        )
    runs = defaultdict[str, list[str]](list)
    for site in sites:
        runs[roster.cards[site].operated_by].append(site)
    return warnings + [
        f"{' and '.join(shared)} have one operator. What holds against one site does not hold against that operator."
        for shared in runs.values()
        if len(shared) > 1
    ]


def budget_rows(books: Sequence[Books]) -> list[list[str]]:
    """For each site: its name, ε spent and allowed, δ spent and allowed."""
    balances = defaultdict[str, list[Mapping[str, float]]](list)
    for output in books:
        for site, balance in output.budgets.items():
            balances[site].append(balance)
    rows = []
    for site in sorted(balances):
        # Spending only grows, so the highest balance is that of the output which was charged last.
        latest = max(balances[site], key=lambda balance: (balance["epsilon_spent"], balance["delta_spent"]))
        rows.append([site, *(f"{latest[key]:.15g}" for key in _BALANCE)])
    return rows


def override_rows(books: Sequence[Books]) -> list[tuple[str, str]] | None:
    """Each overriding site with its reason, or None if no output is in a ledger."""
    in_ledger = [output.overrides for output in books if output.overrides is not None]
    return [override for overrides in in_ledger for override in overrides] if in_ledger else None


def digest_of_files(digests: Mapping[str, str]) -> str:
    """One hash that ties a signature on paper to all of these files. It is that of their listing by `sha256sum`."""
    return hashlib.sha256("".join(f"{digest}  {name}\n" for name, digest in digests.items()).encode()).hexdigest()


def hash_rows(
    release: Release, roster: Roster, sites: Sequence[str], digests: Mapping[str, str]
) -> list[tuple[str, list[str]]]:
    """The fingerprints and the hashes of at most MOST_FILES files, each in groups of eight digits."""
    # Files that are one of a series, such as the table of one query, come last: there can be a thousand.
    listed = sorted(digests, key=lambda name: ("-" in name, name))[:MOST_FILES]
    rows = [
        ("The roster", roster.fingerprint),
        *((f"Keys of {site}", roster.cards[site].fingerprint) for site in sites),
        ("The release as approved", release.digest.hex()),
        *((name, digests[name]) for name in listed),
    ]
    return [(name, textwrap.wrap(digits, 8)) for name, digits in rows]
