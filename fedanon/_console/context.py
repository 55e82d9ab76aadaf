"""What every page can reach: the member, the account that is signed in, and the ways to answer."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from flask import current_app, flash, g, redirect, request, send_file
from werkzeug import Response
from werkzeug.datastructures import MultiDict

from fedanon._console.accounts import Account, Accounts
from fedanon._console.front import Front
from fedanon._console.provider import Provider
from fedanon._console.workbench import Workbench
from fedanon.core.errors import FedanonError, InputError, MemberError
from fedanon.core.members.home import Home
from fedanon.party.officer import Officer

PAGE_ROWS = 50
LONGEST_REASON = 1000
ANYONE = "anyone"  # even if signed out

Page = str | Response | tuple[str, int]
View = TypeVar("View", bound=Callable[..., Any])


@dataclass(frozen=True)
class Console:
    """`dictionary` is the one to compose from, if the command named one."""

    home: Home
    front: Front
    dictionary: Path | None = None

    @property
    def accounts(self) -> Accounts:
        return Accounts(self.home)

    @property
    def workbench(self) -> Workbench:
        return Workbench(self.home)


def console() -> Console:
    found: Console = current_app.extensions["console"]
    return found


def provider() -> Provider | None:
    """The identity provider, if the member has one."""
    found: Provider | None = current_app.extensions.get("provider")
    return found


def account() -> Account:
    found: Account = g.account
    return found


def officer() -> Officer:
    """Named as the commands name a login, so one person with one name is one officer in both."""
    return Officer(console().home, f"officer {account().name}")


def open_to(*roles: str) -> Callable[[View], View]:
    """Declare who may use a route. The guards refuse one that has no such declaration."""

    def declare(view: View) -> View:
        view.roles = roles  # type: ignore[attr-defined]
        return view

    return declare


def done(message: str, address: str) -> Response:
    """After a change, so that reloading the page does not repeat it."""
    flash(message)
    return redirect(address, 303)


def download(data: bytes, name: str) -> Response:
    """A file that the browser saves, and never shows."""
    response = send_file(io.BytesIO(data), "application/octet-stream", as_attachment=True, download_name=name)
    response.headers["Cache-Control"] = "no-store"
    return response


def status_code(error: FedanonError) -> int:
    return 422 if isinstance(error, InputError) else 503 if isinstance(error, MemberError) else 409


def typed() -> MultiDict[str, str]:
    """The form's fields, without those that only steer the console."""
    steering = ("action", "csrf_token", "shown_to", "draft", "drop")
    return MultiDict([pair for pair in request.form.items(multi=True) if pair[0] not in steering])


def reason_given() -> str:
    """The form's reason, on one line."""
    reason = " ".join(request.form.get("reason", "").split())
    if not 0 < len(reason) <= LONGEST_REASON:
        raise InputError(f"Give a reason, of at most {LONGEST_REASON:,} characters.")
    return reason


def rows_skipped() -> int:
    """How many rows of a long list come before the page that was asked for."""
    return (min(max(request.args.get("page", 1, int), 1), 10**9) - 1) * PAGE_ROWS
