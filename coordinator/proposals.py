"""The latest proposal, which the coordinator hands to each site that connects, and what the sites have answered."""

import logging
from contextlib import suppress

from google.protobuf.message import DecodeError

from fedanon.core.errors import FedanonError, RefusedError
from fedanon.core.members.home import Member
from fedanon.core.net import limits
from fedanon.core.net.frames import FrameStream
from fedanon.core.net.proposal import Proposed, read_proposal
from fedanon.core.storage.files import save_file
from fedanon.core.text import printable
from fedanon.protos.relay_pb2 import Frame, SignedProposal

log = logging.getLogger("fedanon")

# The number is its format.
FILE_NAME = "proposal-1"


class LatestProposal:
    """Answers are not stored, since a site answers again whenever it is handed the proposal."""

    def __init__(self, member: Member) -> None:
        self._roster, self._path = member.roster, member.home.state / FILE_NAME
        self._proposed: Proposed | None = None
        self._answers: dict[str, str] = {}
        with suppress(OSError, DecodeError, FedanonError):  # there is none, or it has lapsed
            self._proposed = read_proposal(self._roster, SignedProposal.FromString(self._path.read_bytes()))

    @property
    def answers(self) -> dict[str, str]:
        """By site, for as long as the proposal holds."""
        if not self._proposed or self._proposed.is_stale:
            return {}
        return {site: self._answers.get(site, "has not answered") for site in self._proposed.sites}

    def replace(self, signed: SignedProposal, nodes: dict[str, FrameStream]) -> None:
        new = read_proposal(self._roster, signed)
        if self._proposed and new.id == self._proposed.id:
            return  # the link broke before its sender heard the answer
        if self._proposed and new.created <= self._proposed.created:
            raise RefusedError("A later proposal has been made. Check this machine's clock, and propose again.")
        save_file(self._path, signed.SerializeToString())
        self._proposed, self._answers = new, {}
        log.info("proposal %s goes to %s", new.id.hex(), ", ".join(new.sites))
        for site, framed in nodes.items():
            self.hand_to(site, framed)

    def hand_to(self, site: str, framed: FrameStream) -> None:
        if self._proposed and site in self.answers:
            framed.send(Frame(run=self._proposed.id, proposal=self._proposed.signed))

    def hear(self, site: str, frame: Frame) -> None:
        if self._proposed and frame.run == self._proposed.id:
            self._answers[site] = printable(frame.proposal_answer[: limits.TEXT])
