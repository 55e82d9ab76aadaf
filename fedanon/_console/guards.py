"""What every request must pass before a page sees it, and the headers of every answer."""

from flask import abort, current_app, g, redirect, render_template, request, session, url_for
from flask_wtf.csrf import validate_csrf
from werkzeug import Response
from wtforms import ValidationError

from fedanon._console import unsent
from fedanon._console.context import ANYONE, Page, console, provider

MIB = 2**20
LARGEST_FORM, LARGEST_UPLOAD = MIB, 32 * MIB
UPLOAD_ROUTE = "compose.upload"

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def admit() -> Page | None:
    """None lets the request through."""
    g.account = None
    origins = console().front.origins
    # A page elsewhere can point a name of its own at this address, and would then count as the same origin.
    if request.headers.get("Host", "").lower() not in [origin.partition("://")[2] for origin in origins]:
        return Response("This console does not answer under that address.\n", 400, mimetype="text/plain")
    if request.endpoint == "static":
        return None
    if token := session.get("token"):  # X-Refresh says that a page's script asks, and no person
        g.account = console().accounts.signed_in(token, "X-Refresh" not in request.headers, provider() is not None)
    if request.endpoint is None:
        return None  # Flask answers 404 or 405
    if request.method not in ("GET", "HEAD", "OPTIONS"):
        if request.endpoint == UPLOAD_ROUTE and g.account:
            request.max_content_length = LARGEST_UPLOAD
        _require_own_form(origins)
    roles = getattr(current_app.view_functions[request.endpoint], "roles", ())
    if ANYONE in roles:
        return None
    if g.account is None:
        return _to_sign_in()
    if not g.account.has(*roles):
        abort(403, f"This is for an account with the role {' or '.join(roles)}. Ask whoever runs this console.")
    # All tabs of a browser share one sign-in, which may be another person's by now.
    if request.method == "POST" and request.form.get("shown_to") != g.account.name:
        abort(403, "Nothing was changed: this form was shown to someone else. Open its page again, and read it.")
    return None


def protect(response: Response) -> Response:
    """A page that sets one of these headers itself keeps its own."""
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    if console().front.is_secure:
        response.headers["Strict-Transport-Security"] = "max-age=31536000"
    return response


def _require_own_form(origins: list[str]) -> None:
    # Cookies do not tell ports apart, so another program on this host could plant one. It cannot forge the origin.
    is_own = request.headers.get("Origin", origins[0]) in origins
    try:
        validate_csrf(request.form.get("csrf_token"))
    except ValidationError:
        is_own = False
    if not is_own:
        abort(403, "Nothing was changed: this form did not come from a current page of this console. Reload it.")


def _to_sign_in() -> Page:
    if request.method != "POST":
        return redirect(url_for("entrance.sign_in", next=request.full_path.rstrip("?")), 303)
    # The sign-in has expired under a form.
    if is_kept := "account" in session and request.form.get("shown_to") == session["account"]:
        typed = [pair for pair in request.form.items(multi=True) if pair[0] not in ("csrf_token", "shown_to")]
        unsent.keep(console().home, session["account"], session["browser"], unsent.Unsent(request.path, typed))
    return render_template("sign_in.jinja", target="/", has_expired=True, is_kept=is_kept, has_accounts=True), 401
