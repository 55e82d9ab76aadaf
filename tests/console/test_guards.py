"""Every route signed out and under each role, forged posts, foreign hosts, guessing and expiry. No node runs."""

import re
import sys
import time

import pytest
from argon2 import PasswordHasher

from fedanon._console import accounts
from fedanon._console.accounts import ROLES, Accounts
from fedanon._console.front import Front
from fedanon.core.errors import InputError
from fedanon.core.members.home import Home
from tests.support.console import PASSWORD, Parsed, Visitor, app_of, value_of
from tests.support.federation import Federation

SITE, OFFICER, RESEARCHER = {"officer", "steward"}, {"officer"}, {"researcher"}
# Written out, so that a route which declares the wrong roles is found.
ALLOWED = {
    **dict.fromkeys(["requests.waiting", "requests.show", "requests.dry_run", "books.ledger", "books.policy"], SITE),
    **dict.fromkeys(["audit.log", "audit.check", "audit.entries", "health.checks", "proposals.show"], SITE),
    **dict.fromkeys(
        [
            "requests.approve",
            "requests.decline",
            "requests.take_back",
            "requests.override",
            "proposals.accept",
            "proposals.decline",
        ],
        OFFICER,
    ),
    **dict.fromkeys(["books.withdraw_override", "books.drop_rows", "books.abandon", "books.finish"], OFFICER),
    **dict.fromkeys(["books.reinstate", "books.accept_turnover"], OFFICER),
    **dict.fromkeys(["recovery.accept_loss", "recovery.catch_up", "recovery.retire"], OFFICER),
    **{
        f"releases.{name}": set(ROLES)
        for name in ("listed", "show", "report", "file", "archive", "numeric", "synthetic")
    },
    **{f"launches.{name}": RESEARCHER for name in ("listed", "review", "show", "cancel", "saved")},
    **dict.fromkeys([f"compose.{name}" for name in ("compose", "values", "upload", "copy", "delete")], RESEARCHER),
}
ALLOWED["count.count"] = RESEARCHER
PUBLIC = {
    "static",
    *(f"entrance.{name}" for name in ("start", "sign_in", "sign_out", "to_provider", "from_provider", "glossary")),
}


@pytest.fixture
def home(tmp_path):
    federation = Federation(tmp_path)
    federation.command_of("north")
    return federation.homes["north"]


@pytest.fixture
def app(home):
    return app_of(home, ROLES)


def routes(app):
    return [
        (rule.endpoint, method, re.sub("<[^>]*>", "0", rule.rule))
        for rule in app.url_map.iter_rules()
        for method in sorted(rule.methods - {"HEAD", "OPTIONS"})
    ]


@pytest.mark.parametrize("role", [None, *ROLES])
def test_each_route_admits_only_its_roles(app, role):
    assert {endpoint for endpoint, _, _ in routes(app)} == ALLOWED.keys() | PUBLIC
    for endpoint, method, path in routes(app):
        if endpoint in PUBLIC:
            continue
        visitor = Visitor(app, role)
        answer = visitor.get(path) if method == "GET" else visitor.post(path)
        if role is None:
            assert answer.status_code == 401 or answer.location.startswith("/sign-in?next="), path
        else:
            assert (answer.status_code == 403) == (role not in ALLOWED[endpoint]), path
            assert answer.status_code not in (401, 500), path
        assert "default-src 'none'" in answer.headers["Content-Security-Policy"]
        assert "unsafe" not in answer.headers["Content-Security-Policy"]


def test_a_route_that_declares_no_role_is_closed(app):
    app.get("/forgotten")(lambda: "open")
    assert Visitor(app, "officer").get("/forgotten").status_code == 403


def test_every_post_needs_the_visitors_own_token_and_the_consoles_origin(app, home):
    Accounts(home).set("all", ROLES, PASSWORD, by="a test")
    visitor, other = Visitor(app, "all"), Visitor(app)
    forgeries = [({}, {}), ({"csrf_token": other.token}, {})]
    forgeries += [({"csrf_token": visitor.token}, {"Origin": origin}) for origin in ("http://localhost:81", "null")]
    posts = [path for _, method, path in routes(app) if method == "POST"]
    assert len(posts) > 10
    for path in posts:
        for data, headers in forgeries:
            answer = visitor.client.post(path, data=data, headers=headers)
            assert answer.status_code == 403 and "did not come from" in answer.text, path
    own = visitor.client.post("/sign-out", data={"csrf_token": visitor.token}, headers={"Origin": "http://localhost"})
    assert own.status_code == 303


@pytest.mark.parametrize("host", ["example.org", "localhost.example.org", "localhost:81", ""])
def test_a_foreign_host_gets_nothing(app, host):
    for _, method, path in routes(app):
        answer = app.test_client().open(path, method=method, headers={"Host": host})
        assert answer.status_code == 400 and "north" not in answer.text


def test_with_no_account_and_no_roster_the_form_says_how_to_make_one(tmp_path):
    (home := Home(tmp_path)).create("north", "site", "North")
    page = Parsed(app_of(home).test_client().get("/").text).text
    assert "no account yet" in page and "fedanon account DIR NAME --role officer" in page


@pytest.mark.parametrize("name", ["officer", "nobody"])
def test_guessing_is_slowed_whether_or_not_the_name_exists(app, monkeypatch, name):
    visitor, now = Visitor(app), time.time()
    monkeypatch.setattr(time, "time", lambda: now)
    assert [visitor.post("/sign-in", name=name, password="wrong").status_code for _ in range(6)] == [401] * 5 + [429]
    assert visitor.post("/sign-in", name=name.upper(), password=PASSWORD).status_code == 429
    now += 31
    assert visitor.post("/sign-in", name=name, password=PASSWORD).status_code == (303 if name == "officer" else 401)


def test_a_sign_in_expires_and_a_page_that_refreshes_itself_does_not_prolong_it(app, monkeypatch):
    busy, idle, now = Visitor(app, "officer"), Visitor(app, "officer"), time.time()
    monkeypatch.setattr(time, "time", lambda: now)
    seen = []
    for _ in range(37):
        now += 20 * 60 - 1
        seen.append((busy.get("/audit").status_code, idle.get("/audit", headers={"X-Refresh": "1"}).status_code))
    assert seen == [(200, 200), *[(200, 303)] * 35, (303, 303)]


def test_signing_out_a_new_password_and_removal_each_end_a_sign_in(app, home):
    leaving, changed, removed = (Visitor(app, role) for role in ROLES)
    name = app.config["SESSION_COOKIE_NAME"]
    cookie = leaving.client.get_cookie(name)
    assert cookie.http_only and cookie.same_site == "Lax"
    leaving.post("/sign-out")
    leaving.client.set_cookie(name, cookie.value)
    Accounts(home).set("steward", ["steward"], "some other words", by="a test")
    Accounts(home).remove("researcher", by="a test")
    assert [visitor.get("/releases").status_code for visitor in (leaving, changed, removed)] == [303] * 3


@pytest.mark.parametrize("next_in", ["officer", "bob"])
def test_what_was_typed_outlives_an_expired_sign_in_for_the_same_person_alone(app, home, next_in):
    visitor = Visitor(app, "officer")
    for name in ("officer", "bob"):
        Accounts(home).set(name, ["officer"], PASSWORD, by="a test")
    form = visitor.post("/requests/0/decline", reason='Not "this"\r\nyear')
    assert form.status_code == 401 and "What you typed is kept" in form.text and "year" not in form.text
    again = visitor.post("/sign-in", name=next_in, password=PASSWORD, next=value_of("next", form.text))
    if next_in == "officer":
        assert 'action="/requests/0/decline"' in again.text and 'value="Not &#34;this&#34;\nyear"' in again.text
    else:  # nor can she send the form that is still open in his tab
        assert again.location == "/"
        assert "shown to someone else" in visitor.post("/requests/0/approve", read="on").text


def test_signing_in_never_ends_on_a_page_that_only_takes_a_form(app, home):
    visitor = Visitor(app, "officer")
    Accounts(home).set("officer", ["officer"], PASSWORD, by="a test")
    form = visitor.post("/requests/0/dry-run")
    assert (
        "Send it now"
        in visitor.post("/sign-in", name="officer", password=PASSWORD, next=value_of("next", form.text)).text
    )
    assert visitor.get("/requests/0/dry-run").location == "/"


@pytest.mark.parametrize("target", ["//example.org", "/\\example.org", "https://example.org", "/\t/example.org"])
def test_signing_in_leads_to_no_other_site(app, target):
    assert Visitor(app).post("/sign-in", name="officer", password=PASSWORD, next=target).location == "/"


def test_a_password_is_stored_only_as_argon2(home, monkeypatch):
    monkeypatch.setattr(accounts, "HASHER", PasswordHasher())
    Accounts(home).set("ann", ["officer"], "cafe\u0301 au lait, merci", by="a test")
    token = Accounts(home).sign_in("Ann", "caf\u00e9 au lait, merci")
    stored = (home.state / "console.sqlite").read_bytes()
    assert b"$argon2id$" in stored and b"au lait" not in stored and token.encode() not in stored


@pytest.mark.parametrize(
    ("listen", "tls", "url", "proxy", "advice"),
    [
        ("0.0.0.0:8470", False, None, False, "only under TLS"),
        ("console.example.org:8470", False, "https://console.example.org", False, "only under TLS"),
        ("0.0.0.0:8470", True, None, False, "Give --url"),
        ("127.0.0.1:8470", False, None, True, "Give --url"),
        ("127.0.0.1:8470", False, "http://console.example.org", True, "must be https"),
        ("8470", False, None, False, "a host and a port"),
    ],
)
def test_it_is_served_beyond_loopback_only_under_tls(tmp_path, listen, tls, url, proxy, advice):
    with pytest.raises(InputError, match=advice):
        Front.checked(listen, *[tmp_path if tls else None] * 2, url, proxy)


def test_behind_a_proxy_only_the_declared_address_counts():
    front = Front.checked("127.0.0.1:8470", None, None, "https://Console.example.org:443/", True)
    assert front.origins == ["https://console.example.org"] and front.is_secure


def test_without_the_extra_the_commands_say_how_to_install_it(home, monkeypatch):
    from fedanon._cli.deploy import console

    monkeypatch.setitem(sys.modules, "flask", None)
    for command in (console.console, console.account, console.demo_with_consoles):
        with pytest.raises(InputError, match=r"pip install 'fedanon\[console\]'"):
            command(home.path)
