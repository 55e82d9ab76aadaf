"""Whether a member can take part in a run, tested step by step, as data. No request is made and no row leaves."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from fedanon._blocking import block_on
from fedanon._deployed import failed_checks_at, settings_of
from fedanon.core.errors import FedanonError, MemberError
from fedanon.core.members.home import Home, Member
from fedanon.core.net import probe
from fedanon.core.net.dial import Route
from fedanon.core.net.launcher import Launcher, Unreachable
from fedanon.core.net.status import CLOCK_TOLERANCE, clock_gap
from fedanon.core.net.version import UPGRADE, in_words, mismatch, own_presence
from fedanon.core.storage.system import network_share
from fedanon.party.node.config import SiteSettings
from fedanon.party.node.dataset import Dataset
from fedanon.party.node.mail import Mail, check_mail
from fedanon.party.node.policy import NO_PERSON, THREE_SEATS
from fedanon.protos.relay_pb2 import Overview

# In the order in which they are tried. Each needs those before it.
NETWORK = ("proxy", "address", "certificate", "membership", "clock", "versions")


@dataclass(frozen=True)
class Check:
    """`text` says what was found and, for a fault, what to fix. That of a data set can quote a cell."""

    name: str
    result: Literal["ok", "note", "fault", "not tried"]
    text: str = ""


def check_health(folder: Path, read_data: bool = True) -> list[Check]:
    """Every check of the member in `folder`. Reading its data can take as long as it does in a run."""
    home = Home(folder)
    home.card()  # a folder that is no member's is an error, and not a finding
    try:
        settings = settings_of(home)
        datasets = settings.served(folder) if isinstance(settings, SiteSettings) else {}
    except FedanonError as error:
        return [Check("node file", "fault", f"{error} A node that is running keeps its earlier policy.")]
    checks, member = [Check("node file", "ok", str(home.node_file))], None
    try:
        member = home.member()
        checks.append(Check("roster", "ok", f"number {member.roster.serial}, {member.roster.fingerprint}"))
    except FedanonError as error:
        checks.append(Check("roster", "fault", str(error)))
    if fault := network_share(home.state):
        checks.append(Check("disk", "fault", fault))
    checks += _seats(home, member, datasets.values())
    tried = {check.name: check for check in _network(member, settings.route)}
    checks += [tried.pop(name, Check(name, "not tried")) for name in NETWORK]
    checks += tried.values()
    if isinstance(settings, SiteSettings) and settings.mail:
        checks.append(_mail(settings.mail, folder))
    return [*checks, *(_data(dataset, read_data) for dataset in datasets.values())]


def _mail(mail: Mail, folder: Path) -> Check:
    try:
        check_mail(mail, folder)
    except FedanonError as error:
        return Check("mail", "fault", f"Not every officer is told of requests: {error}. Check [mail] in the node file.")
    return Check("mail", "ok", f"{mail.server} takes mail for {', '.join(mail.to)}")


def _seats(home: Home, member: Member | None, datasets: Iterable[Dataset]) -> Iterator[Check]:
    """Only what is amiss."""
    for dataset in datasets:
        if member and dataset.policy.require_four_seats and not member.roster.has_four_seats:
            yield Check("seats", "fault", f"Every release of {dataset.name} is refused: {THREE_SEATS}.")
        if not (dataset.policy.person or dataset.policy.one_row_per_person):
            yield Check("persons", "fault", f"The policy refuses every release of {dataset.name}: {NO_PERSON}.")
    try:
        yield from (Check("failed check", "note", text) for text in failed_checks_at(home))
    except FedanonError as error:
        yield Check("audit log", "fault", str(error))


def _data(dataset: Dataset, read: bool) -> Check:
    name = f"data set {dataset.name}"
    try:
        return Check(name, "ok", dataset.check_source()) if read else Check(name, "not tried")
    except FedanonError as error:
        return Check(name, "fault", str(error))


def _network(member: Member | None, route: Route) -> Iterator[Check]:
    step = "proxy"
    try:
        if proxy := route.proxy_url:
            connection = probe.tunnel(proxy, route.address)
            yield Check(step, "ok", probe.proxy_address(proxy))
        else:
            yield Check(step, "ok", "none")
            step = "address"
            connection = probe.connect(route.address)
        with connection:
            yield Check("address", "ok", route.address)
            if member is None:
                return
            step = "certificate"
            probe.check_certificate(connection, member.roster)
        yield Check(step, "ok", f"{member.roster.coordinator}'s, as on the roster")
        step = "membership"
        overview = _overview(member, route)
        yield Check(step, "ok", f"{member.roster.coordinator} knows {member.name}, and has the same roster")
    except FedanonError as error:
        yield Check(step, "fault", str(error))
        return
    yield _clock(member, overview)
    yield _versions(member, overview)
    if member.name in overview.connected:
        yield Check("node", "ok", "connected")
    elif member.name in member.roster.nodes:
        yield Check("node", "note", "It is not connected. Start it with `fedanon node`, or read its log.")


def _overview(member: Member, route: Route) -> Overview:
    try:
        return block_on(Launcher(member, route, probe.SECONDS).overview())
    except Unreachable:
        # The steps before have shown that the coordinator is there.
        raise MemberError(
            f"{member.roster.coordinator} hangs up on {member.name}'s certificate. "
            "Compare `fedanon roster show` at both, and accept the newer roster."
        ) from None


def _clock(member: Member, overview: Overview) -> Check:
    ahead, hub = time.time() - overview.time, member.roster.coordinator
    if abs(ahead) <= CLOCK_TOLERANCE:
        return Check("clock", "ok", f"within {CLOCK_TOLERANCE // 60} minutes of {hub}'s")
    return Check("clock", "fault", f"This machine's clock is {clock_gap(ahead)} {hub}'s. Set the one that is wrong.")


def _versions(member: Member, overview: Overview) -> Check:
    known, own = dict(overview.members), own_presence()
    if member.name in known and in_words(known[member.name]) != in_words(own):
        text = f"The service still runs {in_words(known[member.name])}, and {in_words(own)} is installed. Restart it."
        return Check("versions", "fault", text)
    if fault := mismatch(known | {member.name: own}):
        return Check("versions", "fault", f"{fault}. {UPGRADE}")
    return Check("versions", "ok", in_words(own))
