"""A round in which every member tells all the others where it stands, so that all go on or all refuse."""

import hashlib
from collections.abc import Callable
from typing import TypeVar

from pydantic import Field, ValidationError

from fedanon.core.errors import MemberError, RefusedError
from fedanon.core.protocol.context import Context
from fedanon.core.spec.model import Strict

_LIMIT = 16_384


class Answer(Strict):
    """Nothing in an answer may depend on a site's data."""

    refusal: str = Field(default="", max_length=1000, pattern=r"^[^\x00-\x1f\x7f-\x9f]*$")


A = TypeVar("A", bound=Answer)


async def roll_call(ctx: Context, kind: type[A], answer: Callable[[], A], part: str = "statistics") -> dict[str, A]:
    """Every member's answer. If making one raises RefusedError, every member raises it."""
    try:
        own = answer()
    except RefusedError as error:
        own = kind(refusal=str(error))
    answers = {}
    for member, said in (await ctx.exchange(own.model_dump_json().encode(), ctx.seating.members, _LIMIT)).items():
        try:
            answers[member] = kind.model_validate_json(said)
        except ValidationError:
            raise MemberError(
                f"{member} sent an answer that cannot be read at step {ctx.path!r}. "
                "Check that all members run the same version, then retry."
            ) from None
    if refusal := next((answer.refusal for answer in answers.values() if answer.refusal), None):
        members = ", ".join(member for member, answer in answers.items() if answer.refusal == refusal)
        raise RefusedError(f"{part} refused by {members}: {refusal}")
    return answers


class _Serving(Answer):
    dataset: str = ""


async def datasets_of(ctx: Context, own: str | None) -> list[str]:
    """Each site's name for the data that it answers from. The same release on other data is another run."""
    answers = await roll_call(ctx, _Serving, lambda: _Serving(dataset=own or ""))
    return [answers[site].dataset for site in ctx.seating.sites]


async def name_for_all(ctx: Context, view: str) -> str:
    """Awaited by every member: the id under which all file what they keep of a view. A site passes its own, if any.

    The linker has no say in it, or it could have its weights filed as new ones.
    """
    said = await ctx.exchange(bytes.fromhex(view), ctx.seating.members, hashlib.sha256().digest_size)
    named = {site: said[site] for site in ctx.seating.sites if said[site]}
    if len(set(named.values())) > 1:
        raise ctx.failed_check("the sites name different views", named)
    return next(iter(named.values()), b"").hex()
