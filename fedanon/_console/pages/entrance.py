"""Signing in and out, by password or through the identity provider, and the glossary."""

import re
import secrets
from pathlib import Path

from flask import Blueprint, abort, g, redirect, render_template, request, session, url_for
from markdown_it import MarkdownIt
from markupsafe import Markup

from fedanon._console import unsent
from fedanon._console.accounts import OFFICER, STEWARD, TooManyGuesses
from fedanon._console.context import ANYONE, Page, account, console, done, open_to, provider, status_code
from fedanon.core.errors import FedanonError

routes = Blueprint("entrance", __name__)

# Never another site's address, such as //example.org.
_OWN_PAGE = re.compile(r"(/[\w.-]+)+(\?[\w=&]*)?", re.ASCII)
_GLOSSARY = Path(__file__).parents[1] / "glossary.md"  # a link to the manual's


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
    target = _target()
    if request.method != "POST":
        return _form(target)
    if provider():  # or one person could be two officers, and whoever has left could keep an account
        return _form(target, "This console takes no passwords."), 401
    try:
        token = console().accounts.sign_in(request.form.get("name", "").strip(), request.form.get("password", ""))
    except TooManyGuesses as refusal:
        return _form(target, str(refusal)), 429
    return _enter(token, target) if token else (_form(target, "The name or the password is wrong."), 401)


@routes.get("/sign-in/provider")
@open_to(ANYONE)
def to_provider() -> Page:
    session["next"] = _target()
    origin = next(one for one in console().front.origins if one.endswith(f"//{request.headers['Host'].lower()}"))
    return (provider() or abort(404)).send_there(origin + url_for(".from_provider"))


@routes.get("/sign-in/done")
@open_to(ANYONE)
def from_provider() -> Page:
    target = session.pop("next", "/")
    try:
        identity = (provider() or abort(404)).who_came_back()
        return _enter(console().accounts.sign_in_as(identity.subject, identity.name, identity.roles), target)
    except FedanonError as error:
        return _form(target, str(error)), status_code(error)


@routes.post("/sign-out")
@open_to(ANYONE)
def sign_out() -> Page:
    console().accounts.sign_out(session.get("token", ""))
    session.clear()
    return done("You have signed out.", url_for(".sign_in"))


@routes.get("/glossary")
@open_to(ANYONE)
def glossary() -> Page:
    without_links = re.sub(r"\[([^]`]*)\]\([^)]*\)", r"\1", _GLOSSARY.read_text("utf-8"))
    return render_template("glossary.jinja", text=Markup(MarkdownIt("js-default").render(without_links)))


def _target() -> str:
    return target if _OWN_PAGE.fullmatch(target := request.values.get("next", "")) else "/"


def _enter(token: str, target: str) -> Page:
    # The token against forged forms stays, or every form that is open in another tab would be lost.
    g.account = console().accounts.signed_in(token, is_activity=True, by_provider=provider() is not None) or abort(401)
    session.update(token=token, account=account().name)
    if form := unsent.take(console().home, account().name, session.setdefault("browser", secrets.token_urlsafe())):
        return render_template("resume.jinja", form=form)
    return redirect(target, 303)


def _form(target: str, error: str | None = None) -> str:
    return render_template("sign_in.jinja", target=target, has_accounts=bool(console().accounts.all()), error=error)
