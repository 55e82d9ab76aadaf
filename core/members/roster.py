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
Role = Literal["site", "coordinator", "launcher"]


def check_name(name: str, what: str) -> str:
    if not re.fullmatch(NAME, name):
        raise InputError(
            f"{what} {name!r} is not a valid name. Use up to 63 letters, digits, '-', '_' and '.', "
            "starting with a letter or digit."
        )
    return name


class Card(Strict):
    """A member's public side."""

    format: Literal[1] = 1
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
        return validated(cls, card | keys, "the member")

    @property
    def fingerprint(self) -> str:
        return _digest(self.model_dump()).hex()

    @property
    def operated_by(self) -> str:
        return " ".join(self.operator.casefold().split())


class Roster(Strict):
    format: Literal[1] = 1
    federation: str = Field(pattern=r"^[0-9a-f]{32}$")
    serial: int = Field(ge=1)
    key_bits: int = Field(ge=256, le=max(KEY_BITS))
    trustees: list[Name] = Field(min_length=3, max_length=3)
    members: list[Card] = Field(max_length=MOST_MEMBERS)

    @classmethod
    def assemble(cls, cards: Iterable[Card], trustees: Sequence[str] = (), key_bits: int = 3072) -> Self:
        """A new federation. By default the seats go to the first sites by name, then to the coordinator."""
        members = sorted(cards, key=lambda card: card.name)
        seats: dict[str, str] = {}
        for card in [card for role in ("site", "coordinator") for card in members if card.role == role]:
            seats.setdefault(card.operated_by, card.name)
        if len(seats) < 3:
            raise InputError("A federation needs at least two sites and a coordinator, with three different operators.")
        return cls._build(secrets.token_hex(16), 1, key_bits, trustees or list(seats.values())[:3], members)

    def amended(self, add: Iterable[Card] = (), remove: Iterable[str] = (), trustees: Sequence[str] = ()) -> Self:
        """The next roster. A card that bears a member's name replaces that member's."""
        cards = dict(self.cards)
        for name in remove:
            if cards.pop(name, None) is None:
                raise InputError(f"{name} is not on the roster. Its members are {', '.join(self.cards)}.")
        cards |= {card.name: card for card in add}
        members = [cards[name] for name in sorted(cards)]
        return self._build(self.federation, self.serial + 1, self.key_bits, trustees or self.trustees, members)

    @classmethod
    def _build(cls, federation: str, serial: int, bits: int, trustees: Sequence[str], members: list[Card]) -> Self:
        # The protocols count on the coordinator's seat, if it has one, being the third.
        coordinators = {card.name for card in members if card.role == "coordinator"}
        seats = sorted(trustees, key=lambda name: (name in coordinators, name))
        fields = {"federation": federation, "serial": serial, "key_bits": bits, "trustees": seats, "members": members}
        return validated(cls, fields, "the roster")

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
        for seat, name in enumerate(self.trustees):
            if name not in self.sites and (seat, name) != (2, self.coordinator):
                raise ValueError(f"{name} holds a trustee's seat but is not a site on it. Give the seat to a site")
        if len({self.cards[name].operated_by for name in self.trustees}) < 3:
            raise ValueError("one operator would hold two of the trustees' seats")
        return self

    @cached_property
    def cards(self) -> dict[str, Card]:
        return {card.name: card for card in self.members}

    @cached_property
    def sites(self) -> tuple[str, ...]:
        return tuple(sorted(card.name for card in self.members if card.role == "site"))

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
        if absent := [name for name in self.trustees if name not in (*sites, self.coordinator)]:
            raise InputError(f"{absent[0]} holds a trustee's seat, so no release can be made without it. Include it.")
        first, second, third = self.trustees
        return Seating(tuple(sorted(sites)), (first, second, third), self.coordinator)

    def require_apart(self, members: Sequence[str], why: str) -> None:
        """Refuse if one operator runs two of these members."""
        seen: dict[str, str] = {}
        for name in members:
            if (other := seen.setdefault(self.cards[name].operated_by, name)) != name:
                raise RefusedError(f"{other} and {name} have the same operator, but {why}.")


def same_fingerprint(given: str, fingerprint: str) -> bool:
    """Whether a fingerprint as somebody typed it is this one. A part of it is not enough."""
    typed = re.sub(r"[\s:]", "", given).lower()
    if not re.fullmatch(r"[0-9a-f]{64}", typed):
        raise InputError("A fingerprint has 64 hexadecimal digits. Give all of it, as `fedanon roster show` prints it.")
    return typed == fingerprint


def _digest(document: Any) -> bytes:
    return hashlib.sha256(json.dumps(document, sort_keys=True, separators=(",", ":")).encode()).digest()
