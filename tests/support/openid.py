"""Glewlwyd, Debian's OpenID provider, on loopback under TLS, with a new database."""

import shutil
import sqlite3
import subprocess
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import requests
import trustme
from joserfc.jwk import RSAKey

from tests.support.federation import eventually, free_address

GLEWLWYD = shutil.which("glewlwyd")
SCHEMA = Path("/usr/share/dbconfig-common/data/glewlwyd/install/sqlite3")
SECRET, PASSWORD, TOKEN_SECONDS = "a-secret-for-tests", "password", 120
SETTINGS = """
port = {port}
bind_address = "127.0.0.1"
external_url = "{url}"
login_url = "login.html"
api_prefix = "api"
log_mode = "console"
log_level = "ERROR"
session_key = "session"
admin_scope = "g_admin"
profile_scope = "g_profile"
user_module_path = "/usr/lib/glewlwyd/user"
client_module_path = "/usr/lib/glewlwyd/client"
user_auth_scheme_module_path = "/usr/lib/glewlwyd/scheme"
plugin_module_path = "/usr/lib/glewlwyd/plugin"
use_secure_connection = true
secure_connection_key_file = "{folder}/key.pem"
secure_connection_pem_file = "{folder}/chain.pem"
hash_algorithm = "SHA512"
database = {{ type = "sqlite3"; path = "{folder}/provider.sqlite"; }};
"""


class OpenIdProvider:
    """Its clients are `console` and `another`. The administrator has the password that a new database comes with."""

    def __init__(self, folder):
        self.folder, self.url, self.authority = folder, f"https://{free_address()}", folder / "authority.pem"
        self.issuer, self._known = f"{self.url}/api/oidc", set()

    @contextmanager
    def running(self, back_to):
        authority, folder = trustme.CA(), self.folder
        issued = authority.issue_cert("127.0.0.1")
        issued.cert_chain_pems[0].write_to_path(folder / "chain.pem")
        issued.private_key_pem.write_to_path(folder / "key.pem")
        authority.cert_pem.write_to_path(self.authority)
        with closing(sqlite3.connect(folder / "provider.sqlite")) as database:
            groups = '"groups":{"multiple":true,"read":true,"write":true},"picture"'
            database.executescript(f"PRAGMA synchronous = OFF; {SCHEMA.read_text()}".replace('"picture"', groups))
        (folder / "conf").write_text(SETTINGS.format(port=urlsplit(self.url).port, url=self.url, folder=folder))
        with subprocess.Popen([GLEWLWYD, "-c", folder / "conf"]) as process:
            try:
                self._admin = eventually(lambda: self._browser("admin"), 30)
                self._set_up(back_to)
                yield self
            finally:
                process.kill()

    def knows(self, user, name, *groups):
        method, path = ("PUT", f"user/{user}") if user in self._known else ("POST", "user/")
        person = {"username": user, "name": name, "groups": groups, "scope": ["openid", "g_profile"]}
        self._call(self._admin, method, path, person | {"password": PASSWORD, "enabled": True})
        self._known.add(user)

    def sends_back(self, there, user, **changed):
        """Sign in at this address of the provider's, as its own page would. Returns where the browser is sent."""
        address, browser = urlsplit(there), self._browser(user)
        asked = dict(parse_qsl(address.query)) | changed
        assert (asked["code_challenge_method"], asked.pop("prompt")) == ("S256", "login")
        self._call(browser, "PUT", f"auth/grant/{asked['client_id']}", {"scope": "openid"})
        url = address._replace(query="").geturl()
        return browser.get(url, params=asked | {"g_continue": ""}, allow_redirects=False).headers["Location"]

    def _browser(self, user):
        browser = requests.Session()
        browser.trust_env, browser.verify = False, str(self.authority)
        with suppress(requests.ConnectionError):
            self._call(browser, "POST", "auth/", {"username": user, "password": PASSWORD})
            return browser

    def _call(self, browser, method, path, body):
        answer = browser.request(method, f"{self.url}/api/{path}", json=body)
        assert answer.ok, (path, answer.status_code, answer.text)

    def _set_up(self, back_to):
        key = RSAKey.generate_key(2048)
        parameters = {
            "iss": self.issuer,
            "jwt-type": "rsa",
            "jwt-key-size": "256",
            "key": key.as_pem(private=True).decode(),
            "cert": key.as_pem(private=False).decode(),
            "jwks-show": True,
            "access-token-duration": TOKEN_SECONDS,
            "refresh-token-duration": 600,
            "code-duration": 600,
            "allow-non-oidc": False,
            "pkce-allowed": True,
            "name-claim": "mandatory",
            "claims": [{"name": "groups", "user-property": "groups", "mandatory": True}],
        }
        flows = ("code", "token", "id-token", "none", "password", "client", "refresh")
        parameters |= {f"auth-type-{flow}-enabled": flow == "code" for flow in flows}
        self._call(self._admin, "POST", "mod/plugin/", {"module": "oidc", "name": "oidc", "parameters": parameters})
        for name in ("console", "another"):
            client = {"client_id": name, "client_secret": SECRET, "confidential": True, "enabled": True}
            client |= {"redirect_uri": [back_to], "authorization_type": ["code"], "scope": []}
            self._call(self._admin, "POST", "client/", client | {"token_endpoint_auth_method": ["client_secret_basic"]})
