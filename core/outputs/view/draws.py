"""Charging a view's randomised values to every site's budget, before any of them is shared."""

from typing import Any, Literal, Protocol

from fedanon.core.protocol.context import Context
from fedanon.core.protocol.roll_call import Answer, roll_call

BUDGETS = "randomized_budgets"  # in the manifest's notes
_PART = "Randomising is"


class PaysForDraws(Protocol):
    def reserve_draws(self, is_overridden: bool) -> None:
        """Raise RefusedError unless the admitted view's draws are paid for, or fit the budget."""

    def pay_for_draws(self) -> dict[str, float] | None:
        """Charge what was reserved. Returns the budget's balance, if the site has read it."""


class _Paid(Answer):
    balance: dict[Literal["epsilon_spent", "epsilon", "delta_spent", "delta"], float] | None = None


async def admit_draws(ctx: Context, site: PaysForDraws | None, is_overridden: bool) -> None:
    """Awaited by every member. `is_overridden` is said of any site's ledger, so that all make the same charge."""

    def reserve() -> Answer:
        if site is not None:
            site.reserve_draws(is_overridden)
        return Answer()

    await roll_call(ctx, Answer, reserve, _PART)


async def pay_for_draws(ctx: Context, site: PaysForDraws | None) -> dict[str, Any]:
    """Awaited by every member. Returns the manifest's note on the budgets."""
    said = await roll_call(ctx, _Paid, lambda: _Paid.model_validate({"balance": site and site.pay_for_draws()}), _PART)
    return {BUDGETS: {name: own for name in sorted(ctx.seating.sites) if len(own := said[name].balance or {}) == 4}}
