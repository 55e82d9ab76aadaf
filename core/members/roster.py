"""Who is in a federation, with which keys, and who holds the trustees' seats."""

import hashlib
import json
import re
import secrets
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from fedanon.core.errors import InputError, RefusedError
from fedanon.core.protocol.context import Seating
from fedanon.core.spec.model import Strict
from fedanon.core.storage.files import validated
from fedanon.crypto.identity import Identity, is_certificate

NAME = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$"
MOST_MEMBERS = 128
KEY_BITS = (2048, 3072, 4096)

Name = Annotated[str, Field(pattern=NAME)]
PublicKey = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
# The role "trustee" is that of a member which holds a seat and no data.
Role = Literal["site", "coordinator", "launcher", "trustee"]
_SEAT_ORDER: tuple[Role, ...] = ("site", "coordinator", "trustee")


def check_name(name: str, what: str) -> str:
    if not re.fullmatch(NAME, name):
        raise InputError(
            f"{what} {name!r} is not a valid name. Use up to 63 letters, digits, '-', '_' and '.', "
            "starting with a letter or digit."
        )
    return name


class Card(Strict):
    """A member's public side. Only the role "trustee" needs format 2, so every other card stays as it was."""

    format: Literal[1, 2] = 1
    name: Name
    role: Role
    operator: str = Field(pattern=r"^[^\x00-\x1f\x7f-\x9f]{1,200}$")
    certificate: str = Field(max_length=4096)
    signing_key: PublicKey
    exchange_key: PublicKey

    @classmethod
    def of(cls, name: str, role: Role, operator: str, identity: Identity) -> Self:
        card = {"name": name, "role": role, "operator": operator.strip(), "certificate": identity.certificate}
        keys = {"signing_key": identity.public_signing_key, "exchange_key": identity.public_exchange_key}
        return validated(cls, {"format": 2 if role == "trustee" else 1} | card | keys, "the member")

    @model_validator(mode="after")
    def _has_its_format(self) -> Self:
        if (self.format == 2) != (self.role == "trustee"):
            raise ValueError(f"the card of a {self.role} cannot have format {self.format}. Ask {self.name} for it anew")
        return self

    @property
    def fingerprint(self) -> str:
        return _digest(self.model_dump()).hex()

    @property
    def operated_by(self) -> str:
        return " ".join(self.operator.casefold().split())


class Roster(Strict):
    """Format 1 has three seats, and format 2 has four."""

    format: Literal[1, 2] = 1
    federation: str = Field(pattern=r"^[0-9a-f]{32}$")
    serial: int = Field(ge=1)
    key_bits: int = Field(ge=256, le=max(KEY_BITS))
    trustees: list[Name] = Field(min_length=3, max_length=4)
    members: list[Card] = Field(max_length=MOST_MEMBERS)

    @classmethod
    def assemble(
        cls, cards: Iterable[Card], trustees: Sequence[str] = (), key_bits: int = 3072, four_seats: bool | None = None
    ) -> Self:
        """A new federation. By default it has four seats if it has four operators.

        They go to the trustees without data, the first three sites by name, the coordinator, and then other sites.
        """
        members = sorted(cards, key=lambda card: card.name)
        sites, without_data = _with_role(members, "site"), _with_role(members, "trustee")
        if len(three := _one_for_each_operator(members, sites)) < 3:
            raise InputError("A federation needs at least two sites and a coordinator, with three different operators.")
        if four_seats is None and not trustees:
            four_seats = len(three) > 3 or bool(without_data)
        if four_seats:
            trustees = _four_seats(members, trustees, [*without_data, *sites[:3]])
        elif four_seats is False and len(trustees) > 3:
            raise InputError("--no-checked means three seats. Give --trustee three times, or not at all.")
        return cls._build(secrets.token_hex(16), 1, key_bits, trustees or three[:3], members)

    def amended(
        self,
        add: Iterable[Card] = (),
        remove: Iterable[str] = (),
        trustees: Sequence[str] = (),
        four_seats: bool = False,
    ) -> Self:
        """The next roster. A card that bears a member's name replaces that member's.

        `four_seats`, or a new member without data, adds a fourth seat to three. Only `trustees` can take one away.
        """
        cards = dict(self.cards)
        for name in remove:
            if cards.pop(name, None) is None:
                raise InputError(f"{name} is not on the roster. Its members are {', '.join(self.cards)}.")
        cards |= {card.name: card for card in add}
        members = [cards[name] for name in sorted(cards)]
        gains_seat = not trustees and not self.has_four_seats and (four_seats or bool(_with_role(members, "trustee")))
        if gains_seat or (four_seats and trustees):
            trustees = _four_seats(members, trustees, [*self.trustees, *_with_role(members, "trustee")])
        return self._build(self.federation, self.serial + 1, self.key_bits, trustees or self.trustees, members)

    @classmethod
    def _build(cls, federation: str, serial: int, bits: int, trustees: Sequence[str], members: list[Card]) -> Self:
        # With three seats, the protocols count on the coordinator's being the third. With four, the first three hold
        # the Paillier key, so in this order a new seat seldom displaces one of them.
        rank = {card.name: _SEAT_ORDER.index(card.role) for card in members if card.role in _SEAT_ORDER}
        seats = sorted(trustees, key=lambda name: (rank.get(name, 0), name))
        fields = {"federation": federation, "serial": serial, "key_bits": bits, "trustees": seats, "members": members}
        return validated(cls, {"format": 2 if len(seats) == 4 else 1} | fields, "the roster")

    @model_validator(mode="after")
    def _holds_together(self) -> Self:
        for key in ("name", "certificate", "signing_key", "exchange_key"):
            seen = Counter(getattr(card, key).casefold() for card in self.members)
            if twins := [card.name for card in self.members if seen[getattr(card, key).casefold()] > 1]:
                raise ValueError(f"{' and '.join(twins)} have the same {key.replace('_', ' ')}")
        if broken := [card.name for card in self.members if not is_certificate(card.certificate)]:
            raise ValueError(f"the certificate of {broken[0]} cannot be read")
        if sum(card.role == "coordinator" for card in self.members) != 1 or len(self.sites) < 2:
            raise ValueError("it needs exactly one coordinator and at least two sites")
        self._check_seats()
        return self

    def _check_seats(self) -> None:
        if (self.format == 2) != self.has_four_seats:
            raise ValueError(f"format {self.format} cannot have {len(self.trustees)} seats. Assemble it anew")
        without_data = _with_role(self.members, "trustee")
        for name in without_data:
            if not self.has_four_seats or name not in self.trustees:
                raise ValueError(
                    f"{name} is a trustee without data, and must hold one of four seats. "
                    "Name it and three others with --trustee, or leave it off the roster"
                )
        for seat, name in enumerate(self.trustees):
            is_coordinators_seat = name == self.coordinator and (self.has_four_seats or seat == 2)
            if name not in (*self.sites, *without_data) and not is_coordinators_seat:
                raise ValueError(f"{name} holds a trustee's seat but is not a site on it. Give the seat to a site")
        if len({self.cards[name].operated_by for name in self.trustees}) < len(self.trustees):
            raise ValueError("one operator would hold two of the trustees' seats")

    @property
    def has_four_seats(self) -> bool:
        """Whether it has four seats, so that its runs hold against one member with altered software."""
        return len(self.trustees) == 4

    @cached_property
    def cards(self) -> dict[str, Card]:
        return {card.name: card for card in self.members}

    @cached_property
    def sites(self) -> tuple[str, ...]:
        return tuple(sorted(card.name for card in self.members if card.role == "site"))

    @cached_property
    def nodes(self) -> tuple[str, ...]:
        """The members that run a node: the sites, and the trustees without data."""
        return (*self.sites, *_with_role(self.members, "trustee"))

    @cached_property
    def coordinator(self) -> str:
        return next(card.name for card in self.members if card.role == "coordinator")

    @cached_property
    def digest(self) -> bytes:
        return _digest(self.model_dump())

    @property
    def fingerprint(self) -> str:
        return self.digest.hex()

    def seating(self, sites: Sequence[str]) -> Seating:
        """The seating of a run among these sites."""
        if strangers := [name for name in sites if name not in self.sites]:
            raise InputError(f"{strangers[0]!r:.80} is not a site on the roster. Choose from {', '.join(self.sites)}.")
        if len(set(sites)) != len(sites):
            raise InputError("A site is named twice. Name each site once.")
        if absent := [name for name in self.trustees if name in self.sites and name not in sites]:
            raise InputError(f"{absent[0]} holds a trustee's seat, so no release can be made without it. Include it.")
        if len(sites) < 2:
            raise InputError("A release needs at least two sites. Name another.")
        return Seating(tuple(sorted(sites)), tuple(self.trustees), self.coordinator)

    def require_apart(self, members: Sequence[str], why: str) -> None:
        """Refuse if one operator runs two of these members."""
        seen: dict[str, str] = {}
        for name in members:
            if (other := seen.setdefault(self.cards[name].operated_by, name)) != name:
                raise RefusedError(f"{other} and {name} have the same operator, but {why}.")


def _with_role(members: Iterable[Card], role: Role) -> list[str]:
    return [card.name for card in members if card.role == role]


def _one_for_each_operator(members: Sequence[Card], first: Sequence[str]) -> list[str]:
    """In the order in which they get seats: the `first`, the coordinator, and then sites."""
    operators = {card.name: card.operated_by for card in members}
    seats: dict[str, str] = {}
    for name in (*first, *_with_role(members, "coordinator"), *_with_role(members, "site")):
        if name in operators:
            seats.setdefault(operators[name], name)
    return list(seats.values())


def _four_seats(members: Sequence[Card], named: Sequence[str], first: Sequence[str]) -> Sequence[str]:
    """Those `named`, or else one member for each of four operators."""
    if named:
        if len(named) != 4:
            raise InputError("--checked means four seats. Give --trustee four times, or not at all.")
        return named
    if len(seats := _one_for_each_operator(members, first)) < 4:
        raise InputError(
            f"Four seats need four different operators, and these members have {len(seats)}. Add a site, or a member "
            "without data that another institution makes with `fedanon init --role trustee`."
        )
    return seats[:4]


def same_fingerprint(given: str, fingerprint: str) -> bool:
    """Whether a fingerprint as somebody typed it is this one. A part of it is not enough."""
    typed = re.sub(r"[\s:]", "", given).lower()
    if not re.fullmatch(r"[0-9a-f]{64}", typed):
        raise InputError("A fingerprint has 64 hexadecimal digits. Give all of it, as `fedanon roster show` prints it.")
    return typed == fingerprint


def _digest(document: Any) -> bytes:
    return hashlib.sha256(json.dumps(document, sort_keys=True, separators=(",", ":")).encode()).digest()
