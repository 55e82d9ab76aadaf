"""Members run together only if they have the same protocol number. Nothing is negotiated."""

from collections.abc import Mapping
from functools import cache
from importlib.metadata import version

from fedanon.core.text import printable
from fedanon.protos.relay_pb2 import Presence

# It stands for every frame and message, for how a site reads ids and cells, and for the bytes of each published file.
# Raise it in a release that changes any of them.
PROTOCOL = 4
UPGRADE = "Upgrade fedanon where the number is lower, and restart its service."


@cache
def package_version() -> str:
    """Read once, so that a service which outlives an upgrade still names the version that it loaded."""
    return version("fedanon")


def own_presence() -> Presence:
    return Presence(package=package_version(), protocol=PROTOCOL)


def in_words(presence: Presence) -> str:
    return printable(f"fedanon {presence.package:.40}".strip() + f", protocol {presence.protocol}")


def mismatch(members: Mapping[str, Presence]) -> str | None:
    """Who must upgrade before these members can run together. None if nobody must."""
    newest = max((presence.protocol for presence in members.values()), default=PROTOCOL)
    ahead = next((name for name, presence in members.items() if presence.protocol == newest), "")
    behind = [f"{name} has protocol {own.protocol}" for name, own in members.items() if own.protocol < newest]
    return printable(f"{', '.join(behind)}, and {ahead} has {newest}") if behind else None
