"""The coordinator's signed proposal of a change at the sites, and the checks that every member makes of it."""

import hashlib
import time
from collections.abc import Sequence
from dataclasses import dataclass

from google.protobuf.message import DecodeError

from fedanon.core.errors import InputError, MemberError
from fedanon.core.members.home import Member
from fedanon.core.members.roster import Roster, check_name
from fedanon.core.net import limits
from fedanon.core.net.request import DAY, ID_BYTES
from fedanon.crypto.identity import is_signed
from fedanon.protos.relay_pb2 import Proposal, SignedProposal


@dataclass(frozen=True)
class Proposed:
    """A proposal that has passed the checks. Its id is a hash of all that was signed."""

    id: bytes
    sites: tuple[str, ...]
    dataset: str
    created: int  # milliseconds since 1970
    signed: SignedProposal

    @property
    def is_stale(self) -> bool:
        """Whether it has lapsed, or is dated more than a day ahead."""
        return not -DAY < time.time() - self.created / 1000 < limits.REQUEST_DAYS * DAY


def sign_proposal(coordinator: Member, terms: bytes, sites: Sequence[str], dataset: str) -> SignedProposal:
    """`terms` say what is proposed."""
    if strangers := [name for name in sites if name not in coordinator.roster.sites]:
        raise InputError(f"{strangers[0]!r:.80} is not a site. Choose from {', '.join(coordinator.roster.sites)}.")
    data = Proposal(
        roster=coordinator.roster.digest,
        terms=hashlib.sha256(terms).digest(),
        sites=sorted(set(sites)),
        dataset=check_name(dataset, "The data set"),
        created=time.time_ns() // 10**6,
    ).SerializeToString()
    return SignedProposal(proposal=data, signature=coordinator.identity.sign("proposal", data), terms=terms)


def read_proposal(roster: Roster, signed: SignedProposal) -> Proposed:
    """The signature is checked first, so that nobody else can make a member parse anything."""
    hub = roster.cards[roster.coordinator]
    if not is_signed(hub.signing_key, "proposal", signed.proposal, signed.signature):
        raise MemberError(f"The proposal does not bear the signature of {hub.name}. Tell its operator.")
    try:
        if len(signed.proposal) > limits.REQUEST:
            raise DecodeError
        head = Proposal.FromString(signed.proposal)
    except DecodeError:
        raise MemberError("The proposal cannot be read. Check that all members run the same version.") from None
    if head.terms != hashlib.sha256(signed.terms).digest():
        raise MemberError(f"The proposal is not the one that {hub.name} signed. Tell its operator.")
    if head.roster != roster.digest or not set(head.sites) <= set(roster.sites):
        raise MemberError("The proposal was made under another roster. Propose it again.")
    digest, dataset = hashlib.sha256(signed.proposal).digest(), check_name(head.dataset[:100], "The data set")
    proposed = Proposed(digest[:ID_BYTES], tuple(head.sites), dataset, head.created, signed)
    if proposed.is_stale:
        raise MemberError(f"The proposal is not from the last {limits.REQUEST_DAYS} days. Check both clocks.")
    return proposed
