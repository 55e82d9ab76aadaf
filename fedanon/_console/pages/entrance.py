"""Signing in and out."""

import re

from flask import Blueprint, g, redirect, render_template, request, session, url_for

from fedanon._console.accounts import OFFICER, ROLES, STEWARD, TooManyGuesses
from fedanon._console.context import ANYONE, Page, account, console, done, open_to

routes = Blueprint("entrance", __name__)

# Never another site's address, such as //example.org.
_OWN_PAGE = re.compile(r"(/[\w.-]+)+(\?[\w=&]*)?", re.ASCII)


@routes.get("/")
@open_to(ANYONE)
def start() -> Page:
    if g.account is None:
        return _form("/")
    for_staff = "requests.waiting" if console().home.card().role == "site" else "health.checks"
    return redirect(url_for(for_staff if account().has(OFFICER, STEWARD) else "launches.listed"), 303)


@routes.route("/sign-in", methods=["GET", "POST"])
@open_to(ANYONE)
def sign_in() -> Page:
    target = request.values.get("next", "")
    target = target if _OWN_PAGE.fullmatch(target) else "/"
    if request.method != "POST":
        return _form(target)
    try:
        token = console().accounts.sign_in(request.form.get("name", "").strip(), request.form.get("password", ""))
    except TooManyGuesses as refusal:
        return _form(target, str(refusal)), 429
    if token is None:
        return _form(target, "The name or the password is wrong."), 401
    # The token against forged forms stays, or every form that is open in another tab would be lost.
    session["token"] = token
    if kept := [(key.removeprefix("kept."), value) for key, value in _kept()]:
        g.account = console().accounts.signed_in(token, is_activity=True)
        return render_template("resume.jinja", target=target, kept=kept)
    return redirect(target, 303)


@routes.post("/sign-out")
@open_to(*ROLES)
def sign_out() -> Page:
    console().accounts.sign_out(session["token"])
    session.clear()
    return done("You have signed out.", url_for(".sign_in"))


def _kept() -> list[tuple[str, str]]:
    return [(key, value) for key, value in request.form.items(multi=True) if key.startswith("kept.")]


def _form(target: str, error: str | None = None) -> str:
    has_accounts = bool(console().accounts.all())
    return render_template("sign_in.jinja", target=target, kept=_kept(), has_accounts=has_accounts, error=error)
