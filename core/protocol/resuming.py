"""Agreeing where a stopped run goes on: after the longest log of openings that two members share.

Openings decide all public state. So a member resumes by running the protocol from its start, while `Context.open`
answers from the log. One member's word is not enough, since it could make up openings for the others to sign.
"""

import hashlib
from collections import Counter

from fedanon.core.errors import MemberError
from fedanon.core.protocol.checkpoint import DIGEST_BYTES, Log
from fedanon.core.protocol.context import Context, Opening

_MOST_OPENINGS = 2**16
_LARGEST_RECORD = 2**30


async def resume(ctx: Context, basis: bytes) -> None:
    """Awaited by every member before the first opening. A log counts only if no member's `basis` has changed."""
    if (checkpoint := ctx.run.checkpoint) is None:
        return
    log = await agree_on_log(ctx, checkpoint.read(), basis)
    checkpoint.replace(log, ctx.me, ctx.run.id)
    ctx.run.logged.extend(Opening.from_record(record) for record in log.records if record)
    if log.records:
        ctx.progress(f"resuming after {len(log.records)} logged steps")


async def agree_on_log(ctx: Context, own: Log, basis: bytes, is_agreed: bool = False) -> Log:
    """Awaited by every member: the longest log on this basis that two of them hold. Whoever lacks it is sent it.

    A basis that `is_agreed` already is the same whoever takes part, and no member can void the log by naming another.
    """
    own, digest = own.first(_MOST_OPENINGS), hashlib.sha256(basis).digest()
    claim = b"".join([digest, *own.chain])
    claims = await ctx.exchange(claim, ctx.seating.members, (2 + _MOST_OPENINGS) * DIGEST_BYTES)
    named = b"".join(claim[:DIGEST_BYTES] for claim in claims.values())
    joint_basis = digest if is_agreed else hashlib.sha256(named).digest()
    chains = {member: _chain(claim[DIGEST_BYTES:], joint_basis) for member, claim in claims.items()}
    length, head = _longest_shared(chains)
    source = next(member for member, chain in chains.items() if chain[length : length + 1] == [head])
    # Whoever holds more than is shared, or something else, has no say in what is replayed.
    held = {member: _in_common(chain, chains[source][: length + 1]) for member, chain in chains.items()}

    log = own.first(held[ctx.me]) if held[ctx.me] else Log([joint_basis])
    if ctx.me == source:
        for member, count in held.items():
            for record in log.records[count:]:
                await ctx.send_bytes(member, record)
    while len(log.records) < length:
        log.add(await ctx.receive_bytes(source, _LARGEST_RECORD))
    if log.chain[-1] != head:
        raise MemberError(f"{source} sent a log of openings that no second member holds. Tell its operator.")
    return log


def _chain(digests: bytes, basis: bytes) -> list[bytes]:
    """A member's chain, which is empty but for the basis if its log rests on another."""
    chain = [digests[start : start + DIGEST_BYTES] for start in range(0, len(digests), DIGEST_BYTES)]
    return chain if chain[:1] == [basis] else [basis]


def _longest_shared(chains: dict[str, list[bytes]]) -> tuple[int, bytes]:
    """The length and the last digest of that log. All share the empty one."""
    holders = Counter(link for chain in chains.values() for link in enumerate(chain))
    return max(link for link, count in holders.items() if count >= 2)


def _in_common(chain: list[bytes], agreed: list[bytes]) -> int:
    """How many of the agreed openings a chain's member has."""
    return max(count for count, (one, other) in enumerate(zip(chain, agreed, strict=False)) if one == other)
