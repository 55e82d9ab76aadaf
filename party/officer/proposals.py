"""The proposal that waits for an officer: what it would newly allow at this site, and accepting or declining it."""

import hashlib
import json
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from fedanon.core.errors import InputError, RefusedError
from fedanon.core.net.proposal import Proposed
from fedanon.core.storage.files import load_file
from fedanon.party.books.proposals import ProposalStore
from fedanon.party.officer.books import Books

if TYPE_CHECKING:
    from fedanon.party.node.terms import Terms

RULES, DEFINITIONS = "What this site would newly allow", "How the definitions would change"
_UNKNOWN_CODE = "No waiting proposal has this code. It may have been decided, or replaced by a later one."
_CHANGED = "Nothing was changed: the proposal would now do something else here than was shown. Read it again."
_LASTING = "These rules then hold for every later release, and not only for those that the proposal was made for. "
_COUNTS = "Take care: noisy counts over these columns run without an officer, while this site's allowance lasts."


@dataclass(frozen=True)
class Change:
    """What a proposal comes to at this site, as its files stand."""

    plan: dict[str, list[str]]
    policy: dict[str, Any] = field(default_factory=dict)  # the keys that differ
    dictionary: "Terms | None" = None  # those that hold it, if it differs
    approvers: int = 1
    basis: str = ""  # the site's policy and dictionary before, as a hash. Empty if they cannot be read

    @property
    def seal(self) -> str:
        return hashlib.sha256(json.dumps([self.plan, self.policy, self.basis]).encode()).hexdigest()


@dataclass(frozen=True)
class PendingProposal:
    """`plan` has sentences by heading. They quote the proposer, so escape them. `seal` names that very text."""

    code: str
    proposer: str
    dataset: str
    created: datetime
    officers: tuple[str, ...]  # who has accepted it
    approvers_needed: int
    plan: dict[str, list[str]]
    seal: str
    can_accept: bool


class Proposals:
    def __init__(self, books: Books) -> None:
        self._books, self._home = books, books.home
        self._store = ProposalStore(books.home.state, books.site)

    def has(self, code: str) -> bool:
        return (proposed := self._waiting()) is not None and proposed.id.hex() == code.lower()

    def pending(self, code: str | None = None) -> list[PendingProposal]:
        """The proposal that waits, if one does. With a code, it must be that one."""
        if not (proposed := self._waiting() if code is None else self._named(code)):
            return []
        change, hub = self._change(proposed), self._home.member().roster.coordinator
        officers, created = self._store.officers(proposed.id, change.seal), proposed.created / 1000
        about = proposed.id.hex(), hub, proposed.dataset, datetime.fromtimestamp(created, UTC)
        return [PendingProposal(*about, officers, change.approvers, change.plan, change.seal, bool(change.basis))]

    def accept(self, code: str, seal: str) -> bool:
        """Say yes to the text with this `seal`. Returns whether that was enough, and the site's files are changed."""
        from fedanon.party.node.rewriting import rewrite

        change = self._change(proposed := self._named(code))
        if change.seal != seal:
            raise RefusedError(_CHANGED)
        if not change.basis:
            raise InputError(" ".join(change.plan[RULES]))
        shown = [*change.plan[RULES], *change.plan.get(DEFINITIONS, ())]
        officers = self._store.accept(proposed.id, seal, self._books.officer, shown)
        if len(officers) < change.approvers:
            return False
        with self._store.carrying_out(proposed.id) as facts:
            facts |= {"dataset": proposed.dataset, "by": " and ".join(officers), "policy": change.policy}
            if change.policy or change.dictionary:
                facts["dictionary"] = rewrite(self._home, proposed.dataset, change.policy, change.dictionary)
        return True

    def decline(self, code: str, reason: str) -> None:
        """One officer is enough for this. The proposer is told the reason."""
        self._store.decline(self._named(code).id, self._books.officer, reason)

    def _waiting(self) -> Proposed | None:
        return self._store.waiting(self._home.member().roster)

    def _named(self, code: str) -> Proposed:
        if (proposed := self._waiting()) is None or proposed.id.hex() != code.lower():
            raise InputError(_UNKNOWN_CODE)
        return proposed

    def _change(self, proposed: Proposed) -> Change:
        from fedanon.party.node.change_words import dictionary_in_words, policy_changes, policy_in_words
        from fedanon.party.node.config import SiteSettings
        from fedanon.party.node.terms import terms_from
        from fedanon.party.node.timeline_rules import names_taken_over
        from fedanon.party.node.widening import Circumstances, objections_to, widened

        roster, terms = self._home.member().roster, terms_from(proposed.signed.terms)
        releases, hub = terms.parsed_releases(), roster.cards[roster.coordinator]
        who = [f"{hub.name} ({hub.operator}), whose signature has been checked, for the data set {proposed.dataset}."]
        who += [f"In their own words, which nobody has checked: {terms.note}"] * bool(terms.note)
        who += [f"It is for the release that they call {release.name}." for release in releases]
        try:
            settings = load_file(SiteSettings, self._home.node_file)
            if proposed.dataset not in settings.datasets:
                raise InputError("This site no longer offers the data set.")
            own = settings.dataset(proposed.dataset, self._home.path)
            dictionary = terms.dictionary() or own.dictionary
            at = Circumstances(len(proposed.sites), roster.has_four_seats, self._home.state, own.name, dictionary)
            policy = widened(own.policy, terms, releases, at)
        except InputError as error:
            return Change({"Who proposes, and why": who, RULES: [f"It cannot be accepted now. {error}"]})

        definitions = dictionary_in_words(own.dictionary, dictionary) if dictionary else []
        rules = policy_in_words(own.policy, policy) + names_taken_over(own.policy, own.dictionary, dictionary)
        is_automatic = policy.approve == "automatic" and dictionary is not None
        then = (
            "Take care: such a release then runs without an officer." if is_automatic else "Each waits for an officer."
        )
        plan = {
            "Who proposes, and why": who,
            RULES: rules or ["The policy stays as it is."],
            DEFINITIONS: definitions,
            "What this site would still refuse": objections_to(policy, releases, at),
            "What follows": [_LASTING + then, *[_COUNTS] * bool(policy.count_allowance)],
        }
        basis = json.dumps([own.policy.model_dump(), own.dictionary and own.dictionary.document], sort_keys=True)
        return Change(
            {heading: items for heading, items in plan.items() if items},
            policy_changes(own.policy, policy),
            terms if definitions else None,
            max(own.policy.approvers, self._books.approvers(own.name)),
            hashlib.sha256(proposed.id + basis.encode()).hexdigest(),
        )
