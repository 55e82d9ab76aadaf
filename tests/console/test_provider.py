"""Signing in against an OpenID provider on loopback. Its tokens are its own, and signed with its own key."""

import logging
import time

import pytest

from fedanon._console.accounts import Accounts
from fedanon.core.errors import InputError
from fedanon.party.officer import Officer
from tests.support.console import PASSWORD, Visitor, app_of
from tests.support.federation import Federation, free_address
from tests.support.openid import GLEWLWYD, SECRET, TOKEN_SECONDS, OpenIdProvider

pytestmark = pytest.mark.skipif(not GLEWLWYD, reason="glewlwyd is not on PATH")
SETTINGS = """
issuer = "{}"
client_id = "console"
client_secret_file = "secret"
scopes = []
name_claim = "name"
roles = {{ officer = ["privacy"], steward = ["data", "privacy"] }}
"""


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    with OpenIdProvider(tmp_path_factory.mktemp("provider")).running("http://localhost/sign-in/done") as own:
        yield own


@pytest.fixture
def home(tmp_path, provider, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    federation = Federation(tmp_path)
    federation.command_of("north")
    home = federation.homes["north"]
    (home.path / "secret").write_text(f"{SECRET}\r\n")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(provider.authority))
    (home.path / "sign-in.toml").write_text(SETTINGS.format(provider.issuer))
    provider.knows("1", "ann.lee", "privacy", "canteen")
    return home


def way_back(provider, visitor, user, **changed):
    return provider.sends_back(visitor.get("/sign-in/provider?next=/audit").location, user, **changed)


def test_groups_give_roles_and_a_person_keeps_one_name(home, provider):
    app = app_of(home)

    def signs_in(subject):
        visitor = Visitor(app)
        return visitor, visitor.get(way_back(provider, visitor, subject))

    ann, answer = signs_in("1")
    assert answer.location == "/audit" and "<b>ann.lee</b> (officer, steward)" in ann.get("/audit").text
    provider.knows("1", "second.officer", "data")
    assert "<b>ann.lee</b> (steward)" in signs_in("1")[0].get("/audit").text
    provider.knows("2", "Ann.Lee", "privacy")
    assert "Someone else has signed in here" in signs_in("2")[1].text
    provider.knows("1", "ann.lee", "canteen")
    assert "None of your groups" in signs_in("1")[1].text and ann.get("/audit").status_code == 303
    assert [entry["roles"] for entry in Officer(home, "").audit.entries()] == [["officer", "steward"], ["steward"], []]


@pytest.mark.parametrize("fault", ["state", "nonce", "aud", "exp", "replay", "issuer"])
def test_an_answer_that_is_not_for_this_sign_in_is_refused(home, provider, monkeypatch, caplog, fault):
    if fault == "issuer":
        (home.path / "sign-in.toml").write_text(SETTINGS.format(f"{provider.issuer}/"))
    visitor = Visitor(app_of(home))
    changed = {"state": {"state": "another"}, "nonce": {"nonce": "another"}, "aud": {"client_id": "another"}}
    back = way_back(provider, visitor, "1", **changed.get(fault, {}))
    if fault == "aud":  # the console is handed a true token, which the provider issued to another client
        client = visitor.client.application.extensions["provider"]._client
        fetch = client.fetch_access_token

        def as_another(**keys):
            with monkeypatch.context() as patch:
                patch.setattr(client, "client_id", "another")
                return fetch(**keys)

        monkeypatch.setattr(client, "fetch_access_token", as_another)
    if fault == "exp":
        monkeypatch.setattr(time, "time", lambda now=time.time: now() + TOKEN_SECONDS + 120)
    if fault == "replay":
        assert visitor.get(back).status_code == 303
        visitor = Visitor(visitor.client.application)
    with caplog.at_level(logging.WARNING, "fedanon"):
        assert "cannot be accepted" in visitor.get(back).text
    assert {"replay": "state", "issuer": "iss"}.get(fault, fault) in caplog.text.partition("was refused:")[2]
    assert visitor.get("/audit").status_code == 303


def test_with_a_provider_no_password_counts(home):
    settings = (home.path / "sign-in.toml").rename(home.path / "away")
    earlier = Visitor(app_of(home, ["officer"]), "officer")
    settings.rename(home.path / "sign-in.toml")
    visitor = Visitor(app := app_of(home))
    name = app.config["SESSION_COOKIE_NAME"]
    visitor.client.set_cookie(name, earlier.client.get_cookie(name).value)
    visitor.token = earlier.token
    assert "takes no passwords" in visitor.post("/sign-in", name="officer", password=PASSWORD).text
    assert visitor.get("/audit").status_code == 303 and Accounts(home).all()


def test_a_provider_that_is_down_untrusted_or_in_the_clear_gets_a_plain_answer(home, provider, monkeypatch):
    (home.path / "sign-in.toml").write_text(SETTINGS.format(f"https://{free_address()}"))
    assert "does not answer" in Visitor(app_of(home)).get("/sign-in/provider").text
    (home.path / "sign-in.toml").write_text(SETTINGS.format(provider.issuer))
    monkeypatch.delenv("REQUESTS_CA_BUNDLE")
    assert "does not answer" in Visitor(app_of(home)).get("/sign-in/provider").text
    (home.path / "sign-in.toml").write_text(SETTINGS.format("http://sign-in.example"))
    with pytest.raises(InputError, match="issuer"):
        app_of(home)
