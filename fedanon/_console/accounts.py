"""Named accounts, their passwords and their sign-ins."""

import hashlib
import math
import re
import secrets
import time
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from fedanon._console.store import opened
from fedanon.core.errors import InputError, RefusedError
from fedanon.core.members.home import Home
from fedanon.party.books.records import AuditLog

OFFICER, STEWARD, RESEARCHER = ROLES = ("officer", "steward", "researcher")
SHORTEST_PASSWORD, LONGEST_PASSWORD = 12, 1000
# Seconds.
IDLE, LONGEST_SIGN_IN = 30 * 60, 12 * 3600
FREE_GUESSES, LONGEST_WAIT, GUESSES_KEPT = 5, 15 * 60, 24 * 3600

HASHER = PasswordHasher()
_WITH_NODE = ("site", "trustee")
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._@-]{0,63}")


class TooManyGuesses(RefusedError):
    """No password is tried for this name until some time has passed."""


@dataclass(frozen=True)
class Account:
    name: str
    roles: tuple[str, ...]

    def has(self, *roles: str) -> bool:
        """Whether it has any of these."""
        return any(role in self.roles for role in roles)


class Accounts:
    """Those of one member. Every call reads the file, so a change by the command holds at once."""

    def __init__(self, home: Home) -> None:
        self._home = home

    def all(self) -> list[Account]:
        with opened(self._home) as database:
            rows = database.execute("SELECT name, roles FROM accounts ORDER BY name")
            return [Account(name, tuple(roles.split())) for name, roles in rows]

    def check(self, name: str, roles: Collection[str]) -> None:
        """Raise InputError unless such an account can be made here."""
        if not _NAME.fullmatch(name):
            raise InputError("An account's name has up to 64 letters, digits and . _ @ -, such as ann.lee.")
        if not roles or set(roles) - set(ROLES):
            raise InputError(f"Give --role once or more, from: {', '.join(ROLES)}.")
        if (card := self._home.card()).role == "trustee" and OFFICER in roles:
            raise InputError(f"{card.name} has no data, and so no officer. Give --role {STEWARD} or {RESEARCHER}.")
        if card.role not in _WITH_NODE and set(roles) != {RESEARCHER}:
            raise InputError(f"{card.name} is not a site, so its accounts can only have --role {RESEARCHER}.")

    def set(self, name: str, roles: Collection[str], password: str, by: str) -> None:
        """Make an account, or replace its roles and password. That ends its sign-ins, and its wait after guesses."""
        self.check(name, roles)
        if not SHORTEST_PASSWORD <= len(password) <= LONGEST_PASSWORD:
            raise InputError(f"A password has {SHORTEST_PASSWORD} to {LONGEST_PASSWORD:,} characters. Try a few words.")
        listed, hashed = [role for role in ROLES if role in roles], HASHER.hash(_composed(password))
        self._audit("account set", name=name, roles=listed, by=by)
        with opened(self._home) as database:
            database.execute("REPLACE INTO accounts VALUES (?, ?, ?)", (name, " ".join(listed), hashed))
            database.execute("DELETE FROM sign_ins WHERE name = ?", (name,))
            database.execute("DELETE FROM guesses WHERE name = ?", (_digest(name.lower()),))

    def remove(self, name: str, by: str) -> None:
        with opened(self._home) as database:
            removals = ("DELETE FROM accounts WHERE name = ?", "DELETE FROM identities WHERE name = ?")
            if not sum(database.execute(removal, (name,)).rowcount for removal in removals):
                raise InputError("There is no account of this name. `fedanon account DIR` lists them.")
            database.execute("DELETE FROM sign_ins WHERE name = ?", (name,))
            for table in ("drafts", "proposals", "unsent"):
                database.execute(f"DELETE FROM {table} WHERE account = ?", (name,))
        self._audit("account removed", name=name, by=by)

    def sign_in(self, name: str, password: str) -> str | None:
        """A new token, or None if the name or the password is wrong. An unknown name is treated like a known one."""
        self._count_guess(guessed := _digest(name.lower()))
        with opened(self._home) as database:
            row = database.execute("SELECT password FROM accounts WHERE name = ?", (name,)).fetchone()
        if row is None:
            HASHER.hash(password)  # which takes as long as checking one
            return None
        try:
            HASHER.verify(row[0], _composed(password))
        except VerificationError:
            return None
        token, now = secrets.token_urlsafe(32), time.time()
        with opened(self._home) as database:
            database.execute("DELETE FROM guesses WHERE name = ?", (guessed,))
            database.execute("DELETE FROM sign_ins WHERE began < ?", (now - LONGEST_SIGN_IN,))
            # The password may have been replaced while it was checked.
            still = "INSERT INTO sign_ins SELECT ?, name, ?, ?, 0 FROM accounts WHERE name = ? AND password = ?"
            database.execute(still, (_digest(token), now, now, name, row[0]))
        return token

    def sign_in_as(self, subject: str, name: str, roles: Collection[str]) -> str:
        """A new token for someone whom the identity provider vouches for. They keep the name of their first sign-in.

        Otherwise one person could change their name there, and approve twice.
        """
        listed, token, now = [role for role in ROLES if role in roles], secrets.token_urlsafe(32), time.time()
        with opened(self._home) as database:
            known = database.execute("SELECT name, roles FROM identities WHERE subject = ?", (subject,)).fetchone()
            name, before = known or (name, "")
            if listed and not known:
                self.check(name, listed)
                if database.execute("SELECT 1 FROM identities WHERE name = ?", (name,)).fetchone():
                    raise RefusedError(f"Someone else has signed in here as {name}. Tell whoever runs this console.")
            if before.split() != listed:
                self._audit("account set", name=name, roles=listed, by="the identity provider")
                database.execute("REPLACE INTO identities VALUES (?, ?, ?)", (subject, name, " ".join(listed)))
            database.execute("DELETE FROM sign_ins WHERE began < ?", (now - LONGEST_SIGN_IN,))
            if listed:
                database.execute("INSERT INTO sign_ins VALUES (?, ?, ?, ?, 1)", (_digest(token), name, now, now))
        if not listed:
            raise RefusedError("None of your groups has a role in this console. Ask whoever runs it.")
        return token

    def signed_in(self, token: str, is_activity: bool, by_provider: bool = False) -> Account | None:
        """Whose sign-in this is, if it has not expired. A page that refreshes itself is no activity."""
        now, table = time.time(), "identities" if by_provider else "accounts"
        query = f"SELECT name, roles, began, seen FROM sign_ins JOIN {table} USING (name)"
        with opened(self._home) as database:
            found = database.execute(f"{query} WHERE token = ? AND by_provider = ?", (_digest(token), by_provider))
            row = found.fetchone()
            if row is None or not row[1] or now - row[2] > LONGEST_SIGN_IN or now - row[3] > IDLE:
                return None
            if is_activity and now - row[3] > 60:  # a write waits for the disk, so not with every page
                database.execute("UPDATE sign_ins SET seen = ? WHERE token = ?", (now, _digest(token)))
        return Account(row[0], tuple(row[1].split()))

    def sign_out(self, token: str) -> None:
        with opened(self._home) as database:
            database.execute("DELETE FROM sign_ins WHERE token = ?", (_digest(token),))

    def _count_guess(self, name: str) -> None:
        """It is counted before it is tried, so that guesses made at once gain nothing."""
        now = time.time()
        with opened(self._home) as database:
            database.execute("DELETE FROM guesses WHERE last < ?", (now - GUESSES_KEPT,))
            earlier = database.execute("SELECT count, last FROM guesses WHERE name = ?", (name,)).fetchone()
            count, last = earlier or (0, 0)
            wait = 0 if count < FREE_GUESSES else min(30 * 2 ** (count - FREE_GUESSES), LONGEST_WAIT)
            if wait and now < last + wait:
                seconds = math.ceil(last + wait - now)
                raise TooManyGuesses(f"There were too many wrong passwords for this name. Try again in {seconds} s.")
            database.execute("REPLACE INTO guesses VALUES (?, ?, ?)", (name, count + 1, now))

    def _audit(self, event: str, **facts: object) -> None:
        if (card := self._home.card()).role in _WITH_NODE:
            AuditLog(self._home.state, card.name).note(event, **facts)


def _composed(password: str) -> str:
    """A terminal and a browser may spell one accented letter differently."""
    return unicodedata.normalize("NFC", password)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
