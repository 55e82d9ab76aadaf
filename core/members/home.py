"""A member's own folder: its keys, the roster that it accepted, its state and its copies of releases."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from pydantic import Field

from fedanon.core.errors import InputError
from fedanon.core.members.roster import Card, Role, Roster, check_name
from fedanon.core.spec.model import Strict
from fedanon.core.storage.files import load_file, save_file, sync_folder
from fedanon.core.storage.system import make_private, rename
from fedanon.crypto.identity import Identity


class KeyFile(Strict):
    format: Literal[1] = 1
    card: Card
    tls_key: str = Field(repr=False)
    signing_key: str = Field(repr=False, pattern=r"^[0-9a-f]{64}$")
    exchange_key: str = Field(repr=False, pattern=r"^[0-9a-f]{64}$")

    @classmethod
    def generate(cls, name: str, role: Role, operator: str) -> Self:
        new = Identity.generate()
        card = Card.of(check_name(name, "The member"), role, operator, new)
        return cls(card=card, tls_key=new.tls_key, signing_key=new.signing_key, exchange_key=new.exchange_key)

    @property
    def identity(self) -> Identity:
        return Identity(self.card.certificate, self.tls_key, self.signing_key, self.exchange_key)


@dataclass(frozen=True)
class Member:
    """A member that has accepted a roster."""

    home: "Home"
    name: str
    identity: Identity
    roster: Roster


class Home:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.node_file, self.roster_file, self.card_file = path / "node.toml", path / "roster.json", path / "card.json"
        self.key_file, self._next_key_file = path / "keys.json", path / "keys.next.json"
        self.state, self.releases = path / "state", path / "releases"

    def create(self, name: str, role: Role, operator: str) -> Card:
        """Make the folder and the first keys. Existing keys are never replaced."""
        if not (0 < len(operator.strip()) <= 200 and operator.isprintable()):
            raise InputError("--operator must name the institution, in 1 to 200 visible characters.")
        if taken := [path for path in (self.key_file, self.node_file) if path.exists()]:
            raise InputError(f"{taken[0]} exists, and is never overwritten. Choose another folder.")
        keys = KeyFile.generate(name, role, operator)
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            make_private(self.path)
            self.state.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise InputError(f"{self.path} cannot be made: {error.strerror}. Choose another folder.") from None
        save_file(self.card_file, keys.card, public=True)
        save_file(self.key_file, keys)
        return keys.card

    def card(self) -> Card:
        return self._keys()[0].card

    def rotate(self) -> Card:
        """Make the next keys, unless some already wait. The old ones serve until a roster with the new is accepted."""
        if self.roster_file.exists():
            with suppress(InputError):  # a member that was removed can rotate too
                self._promote(self._keys_on(load_file(Roster, self.roster_file)))
        current, *waiting = self._keys()
        keys = waiting[0] if waiting else KeyFile.generate(current.card.name, current.card.role, current.card.operator)
        save_file(self._next_key_file, keys)
        save_file(self.card_file, keys.card, public=True)
        return keys.card

    def accept(self, roster: Roster) -> None:
        """Make this roster the member's own. It must list its keys, and be no older than the one it replaces."""
        keys = self._keys_on(roster)
        if self.roster_file.exists() and (old := load_file(Roster, self.roster_file)).digest != roster.digest:
            if old.federation != roster.federation:
                raise InputError(
                    f"{self.path} belongs to another federation. To change a roster, use `fedanon roster amend`."
                )
            if roster.serial <= old.serial:
                raise InputError(
                    f"This roster is number {roster.serial}, and {self.path} has already accepted number {old.serial}. "
                    "Ask for a roster that amends that one."
                )
            save_file(self.path / f"roster.earlier-{old.serial}.json", old, public=True)
            # A checkpoint belongs to its roster, so no later run would come back to one, or remove it.
            shutil.rmtree(self.state / "checkpoints", ignore_errors=True)
        save_file(self.roster_file, roster, public=True)
        self._promote(keys)

    def rosters(self) -> list[Roster]:
        """The one in force, and those that this member accepted before it."""
        return [load_file(Roster, path) for path in (self.roster_file, *self.path.glob("roster.earlier-*.json"))]

    def member(self) -> Member:
        """This member, with the keys that its accepted roster lists."""
        self._keys()
        if not self.roster_file.exists():
            raise InputError(f"{self.path} has no roster yet. Run `fedanon roster accept` first.")
        roster = load_file(Roster, self.roster_file)
        keys = self._keys_on(roster)
        return Member(self, keys.card.name, keys.identity, roster)

    @contextmanager
    def exclusive(self, wait: Callable[[], bool] = lambda: False) -> Iterator[None]:
        """Keep a second process from serving this folder. While another does, try again for as long as `wait` says so.

        The lock is the operating system's, and dies with its holder.
        """
        from filelock import FileLock, Timeout

        lock = FileLock(self.path / ".lock", blocking=False)
        while not lock.is_locked:
            try:
                lock.acquire()
            except Timeout:
                if not wait():
                    raise InputError(
                        f"Another fedanon process is using {self.path}. Stop it, or wait for it."
                    ) from None
            except OSError as error:
                raise InputError(f"{lock.lock_file} cannot be locked: {error.strerror}. Check who owns it.") from None
        try:
            yield
        finally:
            lock.release()

    def _promote(self, keys: KeyFile) -> None:
        """Let the waiting keys replace the old, if they are the ones on the roster."""
        if keys.card != self.card():
            rename(self._next_key_file, self.key_file)
            sync_folder(self.path)

    def _keys(self) -> list[KeyFile]:
        paths = [self.key_file, self._next_key_file]
        try:
            if not self.key_file.exists():
                raise InputError(f"{self.path} is not a member's folder. Give the folder that `fedanon init` made.")
        except OSError as error:
            raise InputError(f"{self.path} cannot be read: {error.strerror}. Run this as its owner.") from None
        for path in paths:
            with suppress(OSError):  # absent, or mounted read-only
                if path.stat().st_mode & 0o077:  # as after a restore from a backup
                    path.chmod(0o600)
        # In this order, keys that are promoted meanwhile are found under one name or the other.
        try:
            waiting = [load_file(KeyFile, self._next_key_file)]
        except InputError:
            if self._next_key_file.exists():
                raise
            waiting = []
        return [load_file(KeyFile, self.key_file), *waiting]

    def _keys_on(self, roster: Roster) -> KeyFile:
        candidates = self._keys()
        for keys in candidates:
            if roster.cards.get(keys.card.name) == keys.card:
                return keys
        raise InputError(
            f"The roster does not list {candidates[0].card.name} with the keys in {self.path}. "
            f"Send {self.card_file} to whoever assembles it."
        )
