"""The console as a Flask application: its routes, its templates and its error pages."""

import hashlib
import logging

from flask import Flask, g, redirect, render_template, request
from flask_wtf.csrf import generate_csrf
from jinja2 import StrictUndefined
from markupsafe import Markup, escape
from werkzeug.exceptions import HTTPException, MethodNotAllowed, NotFound, RequestEntityTooLarge

from fedanon._console import guards, provider
from fedanon._console.context import LONGEST_REASON, PAGE_ROWS, Console, Page, status_code
from fedanon._console.pages import (
    audit,
    books,
    compose,
    count,
    entrance,
    health,
    launches,
    proposals,
    recovery,
    releases,
    requests,
)
from fedanon._console.store import cookie_key
from fedanon._console.wording import in_console
from fedanon.core.errors import FedanonError, describe
from fedanon.core.page.templates import ENVIRONMENT
from fedanon.core.release.definitions import derivation, values_of

log = logging.getLogger("fedanon")


def make_app(console: Console) -> Flask:
    """It needs only the member's keys, so it starts without a roster, a node or an account."""
    app, card = Flask(__name__), console.home.card()
    app.extensions["console"] = console
    if has_provider := (console.home.path / provider.FILE_NAME).exists():
        app.extensions["provider"] = own = provider.Provider(console.home.path, app)
        console.accounts.check("anyone", own.settings.roles)
    # Consoles on one host share their cookies, so each has its own name.
    cookie = f"fedanon-{hashlib.sha256(key := cookie_key(console.home)).hexdigest()[:12]}"
    app.config.update(
        SECRET_KEY=key,
        SESSION_COOKIE_NAME=f"__Host-{cookie}" if console.front.is_secure else cookie,
        SESSION_COOKIE_SECURE=console.front.is_secure,
        SESSION_COOKIE_SAMESITE="Lax",  # so that the link in a mail finds its reader signed in
        WTF_CSRF_TIME_LIMIT=None,
        MAX_CONTENT_LENGTH=guards.LARGEST_FORM,
        MAX_FORM_MEMORY_SIZE=guards.LARGEST_FORM,
    )
    # As in the report, a value is text unless a template made it.
    app.jinja_options = {
        "autoescape": True,
        "finalize": ENVIRONMENT.finalize,
        "undefined": StrictUndefined,
        "trim_blocks": True,
        "lstrip_blocks": True,
    }
    app.jinja_env.filters.update(counted=ENVIRONMENT.filters["counted"], thousands="{:,}".format, when=_when)
    app.jinja_env.filters.update(in_console=in_console, typed=_typed)
    app.jinja_env.tests.update(starting=str.startswith)
    app.jinja_env.globals.update(member=card, csrf_token=generate_csrf, PAGE_ROWS=PAGE_ROWS, REASON=LONGEST_REASON)
    app.jinja_env.globals.update(has_provider=has_provider, values_of=values_of, derivation=derivation)
    app.context_processor(lambda: {"account": g.get("account"), "error": None})
    app.before_request(guards.admit)
    app.after_request(guards.protect)
    app.register_error_handler(Exception, _error_page)
    about_data = (requests, proposals, books, recovery) if card.role == "site" else ()
    for part in (entrance, *about_data, audit, health, releases, compose, count, launches):
        app.register_blueprint(part.routes)
    return app


def _typed(text: str) -> Markup:
    """For a field, which must give back just what it was given. Printing would blank a tab or an unseen mark."""
    escaped = str(escape(text.replace("\r\n", "\n")))
    return Markup("".join(char if char.isprintable() or char == "\n" else f"&#{ord(char)};" for char in escaped))


def _when(time: object) -> str:
    """From a time in UTC, in ISO 8601."""
    return f"{str(time)[:16].replace('T', ' ')} UTC" if time else ""


def _error_page(error: Exception) -> Page:
    if isinstance(error, MethodNotAllowed) and request.method == "GET":  # a form's address, reloaded or bookmarked
        return redirect("/", 303)
    if isinstance(error, RequestEntityTooLarge):
        form, upload = guards.LARGEST_FORM // guards.MIB, guards.LARGEST_UPLOAD // guards.MIB
        title, code = "That is too large", 413
        text = f"An upload may have {upload} MiB in all, and any other form {form} MiB. Nothing was changed."
    elif isinstance(error, NotFound):
        title, text, code = "There is no such page", "Check the address, or choose from the menu.", 404
    elif isinstance(error, HTTPException):
        title, text, code = "That is not allowed", error.description or "", error.code or 400
    elif isinstance(error, FedanonError):
        title, text, code = "That did not work", str(error), status_code(error)
    else:
        # A traceback or the error's own words could hold a row.
        log.error("%s", describe(error))
        title, text, code = "Something went wrong", "Whoever runs this console finds the place in its log.", 500
    return render_template("error.jinja", title=title, text=text), code
