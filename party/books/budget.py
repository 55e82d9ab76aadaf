"""A site's lasting budget of ε and δ for one data set."""

import sqlite3
from collections.abc import Sequence
from dataclasses import astuple, dataclass, fields, replace
from datetime import UTC, datetime
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal

from fedanon.core.errors import InputError, RefusedError
from fedanon.core.storage.database import Schema, transaction
from fedanon.party.books.accounting import Price, gaussian_price
from fedanon.party.books.receipts import Receipts, Seen

FILE_NAME = "budget.sqlite"

_FORMAT_1 = (
    """CREATE TABLE charges (
        dataset TEXT NOT NULL, run BLOB NOT NULL, release TEXT NOT NULL, kind TEXT NOT NULL,
        epsilon TEXT NOT NULL, delta TEXT NOT NULL, time TEXT NOT NULL, payload BLOB NOT NULL,
        PRIMARY KEY (dataset, run))""",
)
_FORMAT_2 = (
    # What a charge took from the budget, as exact fractions. `epsilon` and `delta` are what its release promised.
    "ALTER TABLE charges ADD COLUMN paid_epsilon TEXT",
    "ALTER TABLE charges ADD COLUMN paid_delta TEXT",
    "UPDATE charges SET paid_epsilon = epsilon, paid_delta = delta",
    "ALTER TABLE charges ADD COLUMN rho REAL NOT NULL DEFAULT 0",
    "ALTER TABLE charges ADD COLUMN renyi_order REAL",
    "ALTER TABLE charges ADD COLUMN on_allowance INTEGER NOT NULL DEFAULT 0",
    # The latest run of each subject, and the request in which it ended.
    """CREATE TABLE launches (
        dataset TEXT NOT NULL, subject BLOB NOT NULL, run BLOB NOT NULL, ended_in BLOB,
        PRIMARY KEY (dataset, subject))""",
)
_SCHEMA = Schema(migrations=[_FORMAT_1, _FORMAT_2])

Accounting = Literal["rho", "sums"]
DRAWS = "randomised values"  # the kind of a charge for one randomised column of a view


@dataclass(frozen=True)
class Cost:
    """What one run asks for. `run` names all that must be the same for a second attempt to be a retry."""

    run: bytes
    release: str
    kind: str
    epsilon: float
    delta: float
    rho: float = 0  # of Gaussian noise
    on_allowance: bool = False  # a count, which draws on the allowance if the site has set one aside

    @property
    def is_for_draws(self) -> bool:
        """Such a charge keeps no payload, and later views share it."""
        return self.kind == DRAWS


@dataclass(frozen=True, kw_only=True)
class Charge(Cost):
    time: str
    paid: Price


class Budget:
    """The prices of its charges add up, exactly. A run is charged once, however often it is retried.

    The `allowance` is the part of ε that is set aside for counts. Nothing else may draw on it.
    """

    def __init__(
        self,
        state: Path,
        dataset: str,
        epsilon: float,
        delta: float,
        accounting: Accounting = "rho",
        allowance: float = 0,
    ) -> None:
        if not (0 <= epsilon < float("inf") and 0 <= delta < 1):
            raise InputError(f"the budget of {dataset!r} needs a finite ε of 0 or more, and a δ from 0 to under 1.")
        self._path, self.dataset = Path(state) / FILE_NAME, dataset
        self.limit, self.allowance = (_exact(epsilon), _exact(delta)), _exact(allowance)
        self._accounting = accounting
        self._reserved: dict[str, Cost] = {}
        self._owed: Sequence[Cost] = ()

    def charges(self) -> list[Charge]:
        """Oldest first."""
        with transaction(self._path, _SCHEMA) as database:
            return self._charges(database)

    def spent(self) -> tuple[Fraction, Fraction]:
        """Of ε and of δ. All releases together are differentially private at these."""
        spent = _paid(self.charges())
        return spent.epsilon, spent.delta

    def allowance_left(self) -> Fraction:
        return self._allowance_left(self.charges())

    def balance(self) -> dict[str, float]:
        (epsilon, delta), (epsilon_limit, delta_limit) = self.spent(), self.limit
        amounts = {"epsilon_spent": epsilon, "epsilon": epsilon_limit, "delta_spent": delta, "delta": delta_limit}
        return {name: float(amount) for name, amount in amounts.items()}

    def stored(self, run: bytes) -> bytes | None:
        """The payload that was kept when this run was charged."""
        with transaction(self._path, _SCHEMA) as database:
            return self._stored(database, run)

    def unpaid(self, costs: Sequence[Cost]) -> list[Cost]:
        """Those whose run has not been charged."""
        paid = {charge.run for charge in self.charges()} if costs else set()
        return [cost for cost in costs if cost.run not in paid]

    def check(self, *costs: Cost) -> None:
        """Raise RefusedError unless all these fit together. Charges nothing."""
        self._admitted(self.charges(), costs)

    def price_of(self, *costs: Cost) -> Price:
        """What these would take, whether or not they fit."""
        return _paid(self._priced(self.charges(), costs))

    def room_for(self, *costs: Cost) -> int:
        """How many more releases with these costs fit. At least one of them must cost something."""
        charges, anew = self.charges(), [replace(cost, run=b"") for cost in costs]
        try:
            charges += [replace(one, run=b"first") for one in self._admitted(charges, anew)]
        except RefusedError:
            return 0
        # Only the first can be dearer than the others.
        left = self._left(charges, anew[0])
        return 1 + sum((self._price(cost, left) for cost in anew), Price()).times_in(left)

    def reserve(self, cost: Cost) -> None:
        """As `check`, together with the other outputs of this run. It lasts only as long as this object."""
        part = cost.run.hex() if cost.is_for_draws else cost.kind
        self.check(*(self._reserved | {part: cost}).values())
        self._reserved[part] = cost

    def keep_for(self, owed: Sequence[Cost]) -> None:
        """Let this object's checks leave room for the outputs without which stopped views cannot be finished."""
        self._owed = owed

    def adopt(self, cost: Cost, time: str) -> None:
        """Enter a charge that the site made and then lost. It is spent, whether or not it fits."""
        with transaction(self._path, _SCHEMA) as database:
            for new in self._priced(self._charges(database), [cost]):
                self._enter(database, replace(new, time=time), b"")
        Receipts(self._path.parent).note(Seen(FILE_NAME, self.dataset, cost.run.hex()))

    def charge(self, cost: Cost, payload: bytes) -> bytes:
        """Check, charge and keep the payload, as one act. Use the payload returned: for a retry it is the first one."""
        with transaction(self._path, _SCHEMA) as database:
            if (stored := self._stored(database, cost.run)) is not None:
                return stored
            [new] = self._admitted(self._charges(database), [cost])
            self._enter(database, new, payload)
        Receipts(self._path.parent).note(Seen(FILE_NAME, self.dataset, cost.run.hex()))
        return payload

    def latest(self, subject: bytes) -> tuple[bytes, bytes | None]:
        """The subject's latest run, if it had one, and the request in which that ended."""
        with transaction(self._path, _SCHEMA) as database:
            query = "SELECT run, ended_in FROM launches WHERE dataset = ? AND subject = ?"
            return database.execute(query, (self.dataset, subject)).fetchone() or (b"", None)

    def note_latest(self, subject: bytes, run: bytes, ended_in: bytes | None = None) -> None:
        with transaction(self._path, _SCHEMA) as database:
            database.execute("REPLACE INTO launches VALUES (?, ?, ?, ?)", (self.dataset, subject, run, ended_in))

    def unfinished(self) -> list[Charge]:
        """The charges whose run a later launch may still finish, at no cost."""
        with transaction(self._path, _SCHEMA) as database:
            runs = set(database.execute("SELECT run FROM launches WHERE ended_in IS NULL"))
            return [charge for charge in self._charges(database) if (charge.run,) in runs]

    def _enter(self, database: sqlite3.Connection, new: Charge, payload: bytes) -> None:
        asked = (self.dataset, new.run, new.release, new.kind, str(new.epsilon), str(new.delta), new.time, payload)
        paid = (str(new.paid.epsilon), str(new.paid.delta), new.rho, new.paid.order, new.on_allowance)
        database.execute("INSERT INTO charges VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", (*asked, *paid))

    def _charges(self, database: sqlite3.Connection) -> list[Charge]:
        rows = database.execute(
            "SELECT run, release, kind, epsilon, delta, rho, on_allowance, time, paid_epsilon, paid_delta, renyi_order "
            "FROM charges WHERE dataset = ? ORDER BY rowid",
            (self.dataset,),
        )
        return [_charge_in(*row) for row in rows]

    def _stored(self, database: sqlite3.Connection, run: bytes) -> bytes | None:
        query = "SELECT payload FROM charges WHERE dataset = ? AND run = ?"
        row = database.execute(query, (self.dataset, run)).fetchone()
        return None if row is None else bytes(row[0])

    def _priced(self, charges: Sequence[Charge], costs: Sequence[Cost]) -> list[Charge]:
        """The charges that these costs would add, one after the other."""
        paid, time = {charge.run for charge in charges}, datetime.now(UTC).isoformat(timespec="seconds")
        new: list[Charge] = []
        for cost in (cost for cost in costs if cost.run not in paid):
            cost = replace(cost, on_allowance=cost.on_allowance and self.allowance > 0)
            price = self._price(cost, self._left([*charges, *new], cost))
            new.append(Charge(*astuple(cost)[: len(fields(Cost))], time=time, paid=price))
        return new

    def _admitted(self, charges: Sequence[Charge], costs: Sequence[Cost]) -> list[Charge]:
        """As `_priced`, but raises RefusedError unless they all fit."""
        if new := self._priced(charges, costs):
            self._require(_paid(new), self._left(charges, new[0]), new[0].on_allowance)
        if self._owed and _paid(new) != Price() and not new[0].on_allowance:
            after = [*charges, *new]
            if not _paid(self._priced(after, self._owed)).times_in(self._left(after, self._owed[0])):
                stopped = ", ".join(dict.fromkeys(cost.release for cost in self._owed))
                raise RefusedError(
                    f"what is left of the budget is kept for {stopped[:500]}, whose view has stopped. Run that release "
                    "again first, or have this site's officer abandon it with `fedanon ledger DIR --abandon VIEW`."
                )
        return new

    def _price(self, cost: Cost, left: Price) -> Price:
        own = Price(_exact(cost.epsilon), _exact(cost.delta))
        # A δ that the budget could never hold would buy a ρ out of all proportion to the release's ε.
        if cost.rho and self._accounting == "rho" and own.delta <= self.limit[1] and left.delta >= 0:
            return gaussian_price(own, cost.rho, left)
        return own

    def _left(self, charges: Sequence[Charge], cost: Cost) -> Price:
        """What this cost may draw on."""
        spent, set_aside = _paid(charges), self._allowance_left(charges)
        epsilon = self.limit[0] - spent.epsilon
        epsilon = min(epsilon, set_aside) if cost.on_allowance and self.allowance else epsilon - set_aside
        return Price(epsilon, self.limit[1] - spent.delta, spent.order)

    def _allowance_left(self, charges: Sequence[Charge]) -> Fraction:
        return max(self.allowance - _paid([one for one in charges if one.on_allowance]).epsilon, Fraction(0))

    def _require(self, need: Price, left: Price, on_allowance: bool) -> None:
        what, book = ("count", "allowance for counts") if on_allowance else ("release", "budget")
        limits = (self.allowance if on_allowance else self.limit[0] - self.allowance, self.limit[1])
        amounts = zip("εδ", (need.epsilon, need.delta), (left.epsilon, left.delta), limits, strict=True)
        for symbol, needed, have, limit in amounts:
            if needed and needed > have:
                raise RefusedError(
                    f"the {what} needs {symbol} = {float(needed):g}, and the {book} has {max(float(have), 0):g} left "
                    f"of {float(limit):g}. Ask for less, or ask the site's officer for a larger {book}."
                )


def reopen_launches(state: Path, request: bytes) -> None:
    """The request failed after this site had finished, so the next launch may finish its runs at no cost."""
    if (state / FILE_NAME).exists():
        with transaction(state / FILE_NAME, _SCHEMA) as database:
            database.execute("UPDATE launches SET ended_in = NULL WHERE ended_in = ?", (request,))


def release_names(state: Path) -> dict[Seen, str]:
    """Every charge of every data set, with its release's name."""
    if not (state / FILE_NAME).exists():
        return {}
    with transaction(state / FILE_NAME, _SCHEMA) as database:
        rows = database.execute("SELECT dataset, run, release FROM charges")
        return {Seen(FILE_NAME, dataset, run.hex()): name for dataset, run, name in rows}


def _exact(number: float) -> Fraction:
    return Fraction(str(number))


def _paid(charges: Sequence[Charge]) -> Price:
    return sum((charge.paid for charge in charges), Price())


def _charge_in(*row: Any) -> Charge:
    run, release, kind, epsilon, delta, rho, on_allowance, time, paid_epsilon, paid_delta, order = row
    paid = Price(Fraction(paid_epsilon), Fraction(paid_delta), order)
    return Charge(run, release, kind, float(epsilon), float(delta), rho, bool(on_allowance), time=time, paid=paid)
