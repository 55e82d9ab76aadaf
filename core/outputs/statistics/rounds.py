"""One round of noisy sums: draw, mask, encrypt, store and charge, add, decrypt. A run may have several."""

import asyncio
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

from fedanon.core.outputs.statistics.admission import AdmittedTotals, Payer, member_faults
from fedanon.core.outputs.statistics.total import Total, work
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.roll_call import Answer, roll_call
from fedanon.crypto.packing import Packing, masked
from fedanon.crypto.prg import derive
from fedanon.crypto.ring import to_bytes

Site = TypeVar("Site", bound=Payer)
Balance = dict[Literal["epsilon_spent", "epsilon", "delta_spent", "delta"], float]


@dataclass(frozen=True)
class Round:
    """What every member knows after a round: each counter's noisy total, and each site's budget."""

    totals: list[int]
    balances: dict[str, Balance | None]


class _Charged(Answer):
    balance: Balance | None = None


async def noisy_sums(
    ctx: Context,
    sums: AdmittedTotals,
    packing: Packing,
    site: Site | None,
    draw: Callable[[Site], Sequence[int]],
    earlier: Sequence[Round] = (),
) -> Round:
    """The round after the `earlier` ones. Every member awaits it, at a step of its own for each round.

    `draw` gives a site's counters with its share of the noise. It is called only at a site that has no ciphertext of
    this round yet. The first round pays for the whole run.
    """
    round_id, public = sums.rounds[len(earlier)], sums.key.public
    ciphertext = b"" if site is None else site.stored(round_id)
    if site is not None and ciphertext is None:
        keys = _pair_keys(ctx, round_id, earlier)
        plaintexts = await asyncio.to_thread(lambda: masked(packing.pack(draw(site)), public.modulus, ctx.me, keys))
        ciphertext = to_bytes(await work(ctx, "encrypting", public.encrypt, plaintexts), public.square)
    ciphertext, balances = await charge(ctx.step("charge"), site, round_id, ciphertext or b"", is_paid=bool(earlier))
    with member_faults():
        return Round(await Total(round_id, sums.key, packing, sums.store).open(ctx, ciphertext or None), balances)


async def charge(
    ctx: Context, site: Payer | None, run: bytes, drawn: bytes, part: str = "statistics", is_paid: bool = False
) -> tuple[bytes, dict[str, Balance | None]]:
    """Every site pays and keeps what it has `drawn`, or all refuse. Returns what to send, and each site's budget."""

    def pay() -> _Charged:
        nonlocal drawn
        if site is None:
            return _Charged()
        drawn = site.keep(run, drawn) if is_paid else site.pay(run, drawn)
        return _Charged.model_validate({"balance": site.balance()})

    answers = await roll_call(ctx, _Charged, pay, part)
    return drawn, {name: answers[name].balance for name in ctx.seating.sites}


def _pair_keys(ctx: Context, round_id: bytes, earlier: Sequence[Round]) -> dict[str, bytes]:
    """This site's key for the masks that it shares with each other site.

    They are the same in every attempt, so a stored ciphertext still cancels against one that is drawn later. Sites that
    were shown different earlier totals may count different things, and their masks then do not cancel.
    """
    label = json.dumps(["masks for sums", round_id.hex(), [one.totals for one in earlier]])
    return {peer: derive(ctx.run.keys.lasting(peer), label) for peer in ctx.seating.sites if peer != ctx.me}
