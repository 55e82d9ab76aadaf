"""A form that was sent after its sign-in had expired. It is offered again to that account alone, in that browser."""

import json
from dataclasses import dataclass

from fedanon._console.store import opened
from fedanon.core.members.home import Home


@dataclass(frozen=True)
class Unsent:
    target: str
    fields: list[tuple[str, str]]


def keep(home: Home, account: str, browser: str, form: Unsent) -> None:
    with opened(home) as database:
        row = (account, browser, form.target, json.dumps(form.fields))
        database.execute("REPLACE INTO unsent VALUES (?, ?, ?, ?)", row)


def take(home: Home, account: str, browser: str) -> Unsent | None:
    with opened(home) as database:
        row = database.execute("SELECT browser, target, fields FROM unsent WHERE account = ?", (account,)).fetchone()
        database.execute("DELETE FROM unsent WHERE account = ?", (account,))
    return Unsent(row[1], json.loads(row[2])) if row and row[0] == browser else None
