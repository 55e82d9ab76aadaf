"""A launcher's signed request for a release, and the checks that every member makes of it."""

import hashlib
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass

from google.protobuf.message import DecodeError

from fedanon.core.errors import MemberError
from fedanon.core.members.home import Member
from fedanon.core.members.roster import Card, Roster, check_name
from fedanon.core.net import limits
from fedanon.core.net.version import PROTOCOL
from fedanon.core.outputs import outputs_of, seated
from fedanon.core.protocol.context import Seating
from fedanon.core.release.load import parse_release
from fedanon.core.spec.release import Release
from fedanon.crypto.identity import is_signed
from fedanon.protos.relay_pb2 import Offer, Request

ID_BYTES = 16
DAY = 86400


@dataclass(frozen=True)
class Job:
    """A request that has passed the checks."""

    request: Request
    release: Release
    roster: Roster
    seating: Seating
    binding: bytes  # a hash of the protocol's number and the whole request, which ties a run's keys to them

    @property
    def id(self) -> bytes:
        return self.request.id

    @property
    def nodes(self) -> tuple[str, ...]:
        """The members that the coordinator must reach: the sites, and the trustees without data."""
        return tuple(name for name in self.seating.members if name != self.seating.coordinator)

    @property
    def subject(self) -> str:
        """What an approval binds to: the release with its hierarchies, the sites, the data set and the roster."""
        asked = self.request
        same = Request(roster=asked.roster, release=asked.release, sites=self.seating.sites, dataset=asked.dataset)
        return hashlib.sha256(same.SerializeToString(deterministic=True)).hexdigest()


def id_for(start: bytes, release: Release, sites: Sequence[str]) -> bytes:
    """Half of an id is random. The rest lets whoever holds only the id tell this request's files from another's."""
    nonce = start[: ID_BYTES // 2]
    return nonce + hashlib.sha256(nonce + release.digest + " ".join(sites).encode()).digest()[: ID_BYTES // 2]


def make_offer(launcher: Member, release: Release, sites: Sequence[str], dataset: str) -> tuple[bytes, Offer]:
    """A new request's id, and the request as it travels."""
    seating = launcher.roster.seating(sites)
    check_operators(launcher.roster, release, seating)
    request = Request(
        id=id_for(secrets.token_bytes(ID_BYTES // 2), release, seating.sites),
        launcher=launcher.name,
        roster=launcher.roster.digest,
        release=release.digest,
        sites=seating.sites,
        dataset=check_name(dataset, "The data set"),
        created=int(time.time()),
    )
    data = request.SerializeToString()
    return request.id, Offer(request=data, signature=launcher.identity.sign("request", data), release=release.canonical)


def read_offer(roster: Roster, run: bytes, offer: Offer) -> Job:
    """The signature is checked first, so that only a member can make another parse a release."""
    try:
        if len(offer.request) > limits.REQUEST:
            raise DecodeError
        request = Request.FromString(offer.request)
    except DecodeError:
        raise MemberError("The request cannot be read. Check that all members run the same version.") from None
    if request.roster != roster.digest:
        raise MemberError("The request was made under another roster. Compare fingerprints: `fedanon roster show`.")
    card = roster.cards.get(request.launcher)
    if card is None or not is_signed(card.signing_key, "request", offer.request, offer.signature):
        raise MemberError("The request does not bear its launcher's signature. Tell the coordinator's operator.")
    if request.id != run or len(run) != ID_BYTES:
        raise MemberError("The request came under another's id. Tell the coordinator's operator.")
    if is_stale(request):
        days = (request.created - time.time()) / DAY
        raise MemberError(
            f"The request is not from the last {limits.REQUEST_DAYS} days: by its clock, {request.launcher} dated it "
            f"{abs(days):,.1f} days {'ahead' if days > 0 else 'ago'}. Check both clocks, and retry."
        )
    check_name(request.dataset[:100], "The data set")
    seating = roster.seating(request.sites)
    release = seated(parse_release(offer.release), len(seating.sites), roster.has_four_seats)
    if release.digest != request.release:
        raise MemberError("The release is not the one that its launcher signed. Tell the coordinator's operator.")
    check_operators(roster, release, seating)
    binding = hashlib.sha256(f"protocol {PROTOCOL} ".encode() + offer.request).digest()
    return Job(request, release, roster, seating, binding)


def make_receipt(member: Member, run: bytes, manifest: bytes) -> bytes:
    """A member's word that this very request gave this manifest, and not an earlier one for the same release."""
    return member.identity.sign("receipt", run + hashlib.sha256(manifest).digest())


def is_receipt(card: Card, run: bytes, manifest: bytes, receipt: bytes) -> bool:
    return is_signed(card.signing_key, "receipt", run + hashlib.sha256(manifest).digest(), receipt)


def is_stale(request: Request) -> bool:
    """Whether a request has lapsed, or is dated more than a day ahead."""
    return not -DAY < time.time() - request.created < limits.REQUEST_DAYS * DAY


def check_operators(roster: Roster, release: Release, seating: Seating) -> None:
    """Two members with one operator are a coalition, which some releases cannot withstand."""
    demands = [output.demands for output in outputs_of(seated(release, len(seating.sites), roster.has_four_seats))]
    if any(demand.links_persons for demand in demands):
        roster.require_apart(seating.members, "linking persons needs a different operator for every member")
    if any(demand.insiders for demand in demands):
        roster.require_apart(seating.sites, "insiders = 1 holds against one site only. Leave one of them out")
