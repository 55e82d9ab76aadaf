"""How the trustees answer questions: counts, and tests for zero. Four seats must not trust a site's part of either.

A count that is smaller than the other sites' persons would make their numbers wrap in later circuits. So each part must
be in range, and the two sides of a cut must add up to the whole. And each part is tested for zero by itself: in a sum,
a site could offset the others' parts to probe them.
"""

from collections.abc import Callable

import numpy as np

from fedanon.core.arrays import Ints
from fedanon.core.outputs.view.opening.opener import Questions
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.opening import Secret, open_secrets
from fedanon.core.protocol.ranges import RangeCheck
from fedanon.core.protocol.tally import RowTally, Tally
from fedanon.crypto.circuits import all_of, all_zero
from fedanon.crypto.engine import Engine, together
from fedanon.crypto.shares import Bits, Sums, Words, pack, ring, to_planes


async def answer(ctx: Context, tally: Tally, questions: Questions) -> Ints:
    """Awaited by every member: what `Opener.answer` returns."""
    if ctx.is_checked and isinstance(tally, RowTally):
        return await _from_bits(ctx, tally, questions)
    return await _from_sums(ctx, tally, questions)


async def _from_sums(ctx: Context, tally: Tally, questions: Questions) -> Ints:
    """The trustees take the forms of shared histograms. Four seats check each site's in secret."""
    counted, bound, sites = questions.counted, questions.bound, ctx.seating.sites
    asked, twins, totals = questions.with_siblings() if ctx.is_checked else (questions, None, None)
    # One more bit has room for a negative part, and for the sum with a part that is too large.
    shares = ring(bound.bit_length() + (ctx.is_checked and counted > 0))
    parts = None if ctx.is_logged else await tally.parts(ctx.step("tally"), asked.grid, shares)

    async def counts(engine: Engine, forms: Sums) -> list[Secret]:
        everyone = forms.sum()
        if twins is not None and totals is not None:
            check = RangeCheck(ctx, engine, tally.is_weighted)
            await together(
                check.require_in_range(Sums.join([forms, everyone[None]]), bound, [*zip(sites), sites]),
                check.require_totals(everyone[twins] + everyone[counted:], totals),
            )
        return [everyone[:counted]] if counted else []

    async def tests(engine: Engine, forms: Sums) -> list[Secret]:
        return [(await all_zero(engine, forms, bound))[None]] if questions.tested else []

    async def circuit(engine: Engine) -> list[Secret]:
        assert parts is not None
        forms = by_part(parts, asked.forms)
        to_count, to_test = forms[:, : asked.counted], forms[:, asked.counted :]
        first, second = await together(counts(engine, to_count), tests(engine, to_test))
        return first + second

    return await open_secrets(ctx, circuit, ring(bound.bit_length()), counted + questions.tested)


async def _from_bits(ctx: Context, tally: RowTally, questions: Questions) -> Ints:
    """Under four seats, a site that knows its own part gives each count as bits, and each test as one bit.

    Bits cannot be negative or wider than the bound. That saves the rounds of a comparison at every level.
    """
    asked, twins, totals = questions.with_siblings()
    counted, bits = asked.counted, asked.bound.bit_length()
    count_words, test_words = bits * -(-counted // 64), -(-asked.tested // 64)

    def encode(histogram: Ints) -> Words:
        forms = asked.forms(histogram)
        return np.concatenate([to_planes(forms[:counted], bits).ravel(), pack(forms[counted:] == 0)])

    given = None
    if not ctx.is_logged:
        given = await tally.as_bits(ctx.step("tally"), asked.grid, encode, count_words + test_words)

    async def counts(engine: Engine, words: Words) -> list[Secret]:
        if not counted:
            return []
        # One more bit has room for the sum with a part that is too large.
        digits = await engine.lift(
            Bits(engine.seat, words.reshape(*words.shape[:2], bits, -1), counted), ring(bits + 1)
        )
        return [(digits.sum() * (1 << np.arange(bits))[:, None]).sum()]

    async def tests(engine: Engine, words: Words) -> list[Secret]:
        return [(await all_of(engine, Bits(engine.seat, words, asked.tested)))[None]] if asked.tested else []

    async def circuit(engine: Engine) -> list[Secret]:
        assert given is not None
        first, second = await together(
            counts(engine, given.parts[..., :count_words]), tests(engine, given.parts[..., count_words:])
        )
        return first + second

    def without_siblings(opened: Ints) -> Ints:
        """They follow from the rest if they pass, so they are not logged."""
        everyone, own = opened[:counted].astype(np.int64), questions.counted
        if (everyone > asked.bound).any() or (everyone[twins] + everyone[own:] != totals).any():
            what = "a site's counts are too large, or do not add up to those that it gave before"
            raise ctx.failed_check(what, ctx.seating.sites)
        return np.delete(opened, slice(own, counted))

    return await open_secrets(ctx, circuit, ring(bits), questions.counted + questions.tested, without_siblings)


def by_part(parts: Sums, forms: Callable[[Ints], Ints]) -> Sums:
    """Linear forms of each part of a histogram, as (parts, forms)."""
    return parts.map(lambda shares: np.stack([forms(share) for share in shares]))
