"""A site's lasting budget of ε and δ for one data set."""

import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from fractions import Fraction
from pathlib import Path

from fedanon.core.errors import InputError, RefusedError
from fedanon.core.storage.database import Schema, transaction
from fedanon.party.books.receipts import Receipts, Seen

FILE_NAME = "budget.sqlite"

_FORMAT_1 = (
    """CREATE TABLE charges (
        dataset TEXT NOT NULL, run BLOB NOT NULL, release TEXT NOT NULL, kind TEXT NOT NULL,
        epsilon TEXT NOT NULL, delta TEXT NOT NULL, time TEXT NOT NULL, payload BLOB NOT NULL,
        PRIMARY KEY (dataset, run))""",
)
_SCHEMA = Schema(migrations=[_FORMAT_1])


@dataclass(frozen=True)
class Cost:
    """What one run asks for. `run` names all that must be the same for a second attempt to be a retry."""

    run: bytes
    release: str
    kind: str
    epsilon: float
    delta: float


@dataclass(frozen=True)
class Charge(Cost):
    time: str


class Budget:
    """Charges add up, as the decimals that the files spelled. A run is charged once, however often it is retried."""

    def __init__(self, state: Path, dataset: str, epsilon: float, delta: float) -> None:
        if not (0 <= epsilon < float("inf") and 0 <= delta < 1):
            raise InputError(f"the budget of {dataset!r} needs a finite ε of 0 or more, and a δ from 0 to under 1.")
        self._path, self.dataset = Path(state) / FILE_NAME, dataset
        self.limit = (_exact(epsilon), _exact(delta))
        self._reserved: dict[str, Cost] = {}

    def charges(self) -> list[Charge]:
        """Oldest first."""
        with transaction(self._path, _SCHEMA) as database:
            return self._charges(database)

    def spent(self) -> tuple[Fraction, Fraction]:
        """The exact sums of ε and of δ."""
        return _total(self.charges())

    def balance(self) -> dict[str, float]:
        (epsilon, delta), (epsilon_limit, delta_limit) = self.spent(), self.limit
        amounts = {"epsilon_spent": epsilon, "epsilon": epsilon_limit, "delta_spent": delta, "delta": delta_limit}
        return {name: float(amount) for name, amount in amounts.items()}

    def stored(self, run: bytes) -> bytes | None:
        """The payload that was kept when this run was charged."""
        with transaction(self._path, _SCHEMA) as database:
            return self._stored(database, run)

    def check(self, *costs: Cost) -> None:
        """Raise RefusedError unless all these fit together. Charges nothing."""
        self._check(self.charges(), costs)

    def reserve(self, cost: Cost) -> None:
        """As `check`, together with the other outputs of this run. It lasts only as long as this object."""
        self.check(*(self._reserved | {cost.kind: cost}).values())
        self._reserved[cost.kind] = cost

    def charge(self, cost: Cost, payload: bytes) -> bytes:
        """Check, charge and keep the payload, as one act. Use the payload returned: for a retry it is the first one."""
        with transaction(self._path, _SCHEMA) as database:
            if (stored := self._stored(database, cost.run)) is not None:
                return stored
            self._check(self._charges(database), (cost,))
            time = datetime.now(UTC).isoformat(timespec="seconds")
            database.execute(
                "INSERT INTO charges VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                (self.dataset, cost.run, cost.release, cost.kind, str(cost.epsilon), str(cost.delta), time, payload),
            )
        Receipts(self._path.parent).note(Seen(FILE_NAME, self.dataset, cost.run.hex()))
        return payload

    def _charges(self, database: sqlite3.Connection) -> list[Charge]:
        rows = database.execute(
            "SELECT run, release, kind, epsilon, delta, time FROM charges WHERE dataset = ? ORDER BY rowid",
            (self.dataset,),
        )
        return [Charge(run, release, kind, float(e), float(d), time) for run, release, kind, e, d, time in rows]

    def _stored(self, database: sqlite3.Connection, run: bytes) -> bytes | None:
        query = "SELECT payload FROM charges WHERE dataset = ? AND run = ?"
        row = database.execute(query, (self.dataset, run)).fetchone()
        return None if row is None else bytes(row[0])

    def _check(self, charges: Sequence[Charge], costs: Sequence[Cost]) -> None:
        paid = {charge.run for charge in charges}
        asked = _total([cost for cost in costs if cost.run not in paid])
        for symbol, need, spent, limit in zip("εδ", asked, _total(charges), self.limit, strict=True):
            if need and spent + need > limit:
                left = max(limit - spent, Fraction(0))
                raise RefusedError(
                    f"the release needs {symbol} = {float(need):.15g}, and the budget has {float(left):.15g} left of "
                    f"{float(limit):.15g}. Ask for less, or ask the site's officer for a larger budget."
                )


def release_names(state: Path) -> dict[Seen, str]:
    """Every charge of every data set, with its release's name."""
    if not (state / FILE_NAME).exists():
        return {}
    with transaction(state / FILE_NAME, _SCHEMA) as database:
        rows = database.execute("SELECT dataset, run, release FROM charges")
        return {Seen(FILE_NAME, dataset, run.hex()): name for dataset, run, name in rows}


def _exact(number: float) -> Fraction:
    return Fraction(str(number))


def _total(costs: Sequence[Cost]) -> tuple[Fraction, Fraction]:
    zero = Fraction(0)
    return sum((_exact(cost.epsilon) for cost in costs), zero), sum((_exact(cost.delta) for cost in costs), zero)
