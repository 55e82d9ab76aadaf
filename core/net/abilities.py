"""What each member's fedanon can run, what a release needs of it, and the versions on which members agree."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib.metadata import version

from google.protobuf.message import DecodeError

from fedanon.core.errors import MemberError
from fedanon.core.outputs import KINDS, Kind
from fedanon.core.outputs.view.algorithms import ALGORITHMS
from fedanon.core.protocol.versions import PROTOCOLS, REPORTS, Versions
from fedanon.core.release.manifest import algorithm_in
from fedanon.core.spec.release import Release
from fedanon.core.text import printable
from fedanon.protos.relay_pb2 import Abilities

LARGEST = 1024


@cache
def package_version() -> str:
    """Read once, so that a service which outlives an upgrade still names the version that it loaded."""
    return version("fedanon")


def own_abilities() -> Abilities:
    return Abilities(
        package=package_version(),
        protocols=PROTOCOLS,
        reports=REPORTS,
        algorithms=sorted(ALGORITHMS),
        outputs=[_name_of(kind) for kind in KINDS],
    )


def read_abilities(data: bytes) -> Abilities:
    """Another member's. What cannot be read counts as being able to run nothing."""
    with suppress(DecodeError):
        if len(data) <= LARGEST:
            return Abilities.FromString(data)
    return Abilities()


def in_words(abilities: Abilities) -> str:
    lists = {"protocol": abilities.protocols, "view algorithm": abilities.algorithms, "report": abilities.reports}
    versions = ", ".join(f"{name} {' and '.join(map(str, numbers))}" for name, numbers in lists.items())
    return printable(f"fedanon {abilities.package:.40}, {versions}")


def mismatch(members: Mapping[str, Abilities], release: Release | None = None) -> str | None:
    """Why these members cannot run together, or cannot make this release. None if they can."""
    faults = []
    for noun, field in (("protocol", "protocols"), ("report", "reports")):
        if not _shared(members, field):
            newest = {name: max(getattr(own, field), default=0) for name, own in members.items()}
            behind, ahead = min(newest, key=newest.__getitem__), max(newest, key=newest.__getitem__)
            faults.append(f"{behind} lacks {noun} {newest[ahead]}, which {ahead} has, and no other is common to all")
    if release:
        faults += [f"{name} lacks {lack}" for name, own in members.items() for lack in _lacks(own, release)]
    return "; ".join(faults) or None


def agree(members: Mapping[str, Abilities], release: Release) -> Versions:
    """The highest versions that all have."""
    if fault := mismatch(members, release):
        raise MemberError(f"{fault}. No data was read. Upgrade fedanon there, restart its service, and run it again.")
    return Versions(max(_shared(members, "protocols")), max(_shared(members, "reports")))


def _shared(members: Mapping[str, Abilities], field: str) -> set[int]:
    return set.intersection(*(set(getattr(own, field)) for own in members.values()))


def _lacks(abilities: Abilities, release: Release) -> list[str]:
    outputs = [_name_of(kind) for kind in KINDS if kind.is_in(release)]
    lacks = [f'the output "{name}"' for name in outputs if name not in abilities.outputs]
    if "view" in outputs and algorithm_in(release) not in abilities.algorithms:
        lacks.append(f"view algorithm {algorithm_in(release)}")
    return lacks


def _name_of(kind: Kind) -> str:
    """A kind of output goes by the name of its folder."""
    return kind.part.split(".")[-2].replace("_", " ")
