"""The console over real connections: under its own TLS, beside idle clients, and behind the manual's nginx."""

import re
import shutil
import socket
import ssl
import subprocess
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest
import requests
import trustme

from fedanon._console import server
from fedanon._console.accounts import ROLES, Accounts
from fedanon._console.front import Front
from tests.support.console import PASSWORD, value_of
from tests.support.federation import Federation, eventually, free_address
from tests.support.releases import STUDY

NGINX = shutil.which("nginx") or shutil.which("/usr/sbin/nginx")


@pytest.fixture
def home(tmp_path):
    federation = Federation(tmp_path)
    federation.command_of("north")
    Accounts(federation.homes["north"]).set("ann", ROLES, PASSWORD, by="a test")
    return federation.homes["north"]


@pytest.fixture
def browser(tmp_path):
    """It trusts chain.pem, whose key is key.pem."""
    authority = trustme.CA()
    issued = authority.issue_cert("127.0.0.1")
    issued.cert_chain_pems[0].write_to_path(tmp_path / "chain.pem")
    issued.private_key_pem.write_to_path(tmp_path / "key.pem")
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    with requests.Session() as session:
        session.trust_env, session.verify = False, str(tmp_path / "authority.pem")
        yield session


def sign_in(browser, url):
    browser.cookies.clear()
    first = browser.get(url)
    assert "Strict-Transport-Security" in first.headers and re.match("__Host-.*; Secure", first.headers["Set-Cookie"])
    form = {"csrf_token": value_of("csrf_token", first.text), "shown_to": "ann"}
    answer = browser.post(f"{url}/sign-in", form | {"name": "ann", "password": PASSWORD}, headers={"Origin": url})
    assert answer.url == f"{url}/requests" and "Nothing waits" in answer.text
    return form


@pytest.mark.parametrize("has_tls", [True, False])
def test_idle_connections_hold_up_no_page(home, browser, tmp_path, monkeypatch, has_tls):
    """With one thread and no time-out, a page that waited for any of them would never come."""
    monkeypatch.setattr(server, "THREADS", 1)
    made = server._Server.__init__
    monkeypatch.setattr(server._Server, "__init__", lambda *given, **keys: made(*given, **keys, timeout=10**4))
    files = [tmp_path / name if has_tls else None for name in ("chain.pem", "key.pem")]
    with server.serving(home, Front.checked("127.0.0.1:0", *files, None, False)) as url, ExitStack() as idle:
        address = ("127.0.0.1", int(url.rpartition(":")[2]))
        sockets = [idle.enter_context(socket.create_connection(address, 30)) for _ in range(20)]
        for spare in sockets[10:] if has_tls else ():
            tls = ssl.create_default_context(cafile=browser.verify)
            idle.enter_context(tls.wrap_socket(spare, server_hostname="127.0.0.1"))
        assert "Sign in" in browser.get(url, timeout=30).text
        if has_tls:
            with pytest.raises(requests.ConnectionError):
                browser.get(url.replace("https", "http"), timeout=30)
            sign_in(browser, url)


@pytest.mark.skipif(not NGINX, reason="nginx is not installed")
def test_behind_nginx_with_tls(home, browser, tmp_path):
    outer, inner = free_address(), free_address()
    [block] = re.findall(
        r"```nginx\n(.*?)```", (Path(__file__).parents[2] / "docs/steward/console.md").read_text(), re.S
    )
    block = block.replace("443", outer).replace("127.0.0.1:8470", inner).replace("/etc/fedanon", str(tmp_path))
    folders = "".join(f"{kind}_temp_path {tmp_path};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    alone = f"daemon off; master_process off; pid {tmp_path}/pid; events {{}}"
    (tmp_path / "nginx.conf").write_text(f"{alone} http {{ access_log off; {folders} {block} }}")

    def listens():
        with suppress(OSError), closing(socket.create_connection(outer.split(":"))):
            return True

    url = f"https://{outer}"
    with (
        server.serving(home, Front.checked(inner, None, None, url, True)),
        subprocess.Popen([NGINX, "-e", "stderr", "-p", tmp_path, "-c", tmp_path / "nginx.conf"]) as nginx,
    ):
        try:
            eventually(listens)
            form = sign_in(browser, url) | {"site": ["north", "south", "west"], "dataset": "patients", "persons": "80"}
            files = {"release": ("study.toml", STUDY), "others": ("large.csv", "x" * 2**21)}
            assert browser.post(f"{url}/upload", form, files=files, headers={"Origin": url}).url == f"{url}/review"
            assert browser.get(f"http://{inner}").status_code == 400
        finally:
            nginx.terminate()
