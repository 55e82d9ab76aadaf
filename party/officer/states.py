"""The one state of a request at a site, in the words that the commands and the pages share."""

from dataclasses import dataclass
from typing import Any, Literal

from fedanon.core.net.outcome import REFUSED, ending_of
from fedanon.party.node.presence import Presence

Stage = Literal[
    "undecided", "half approved", "approved", "running", "done", "declined", "refused", "cancelled", "failed"
]


@dataclass(frozen=True)
class State:
    stage: Stage
    words: str  # a few, such as "approved by Ann"
    more: str = ""  # sentences on why, or on what happens next


def node_fault(node: Presence | None) -> str:
    """Why nothing can start, or nothing."""
    if node and node.is_connected:
        return ""
    how = "cannot reach the coordinator" if node else "is stopped"
    return f"This hospital's fedanon service {how}, so nothing can start. Decisions are kept until it is back."


def while_waiting(officers: tuple[str, ...], needed: int, by_policy: bool | None, node: Presence | None) -> State:
    """`by_policy` is the node's word on whether the policy approves it, and None if the policy yet may."""
    then = node_fault(node) or "It starts when every hospital has approved."
    if len(officers) >= needed:
        return State("approved", f"approved by {' and '.join(officers)}", then)
    if by_policy:
        return State("approved", "approved by this hospital's standing rules", f"It needs no officer here. {then}")
    if officers:
        return State("half approved", f"approved by {officers[0]}, and needs a second officer", node_fault(node))
    if by_policy is None:
        more = "This hospital's standing rules may still approve it without one."
        return State("undecided", "not decided by an officer", f"{more} {node_fault(node)}".strip())
    return State("undecided", "waits for two officers" if needed > 1 else "waits for an officer", node_fault(node))


def after_waiting(entries: list[dict[str, Any]], node: Presence | None) -> State:
    """From the audit log's entries about one request, oldest first."""
    for entry in reversed(entries):
        reason = str(entry.get("reason", ""))
        match entry["event"]:
            case "refused" if entry["by"] != "policy":
                return State("declined", f"declined by {entry['by']}", reason)
            case "refused":
                return State("refused", "refused by this hospital's standing rules", reason)
            case "withdrawn" | "stopped":
                stage = ending_of(entry.get("exit_code", REFUSED), reason)
                return State(stage, stage, reason)
            case "done":
                return State("done", "done")
            case "started" | "resumed" if node:
                return State("running", "running")
            case "started" | "resumed" | "interrupted":
                return State("running", "interrupted", node_fault(node) or "It goes on when all members are back.")
    return State("cancelled", "lapsed", "It is too old, or was made before the members changed.")
