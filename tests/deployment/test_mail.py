"""Mail to the officers, through a real SMTP server on loopback, under TLS and a password."""

import asyncio
import email
import email.policy
import ssl
import threading

import pytest
import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from fedanon._health import check_health
from fedanon.core.errors import InputError
from fedanon.core.spec.model import validate
from fedanon.party.node import mail
from fedanon.party.node.dataset import Dataset
from fedanon.party.node.serve import Node
from fedanon.party.officer import Officer
from tests.support.federation import Federation, free_address, settled, soon
from tests.support.releases import STUDY

ANN, BOB, SECRET = "ann@north.example", "bob@north.example", "plain words"


class Server:
    def __init__(self, folder, monkeypatch):
        self.address, self.unknown, self.received = free_address(), set(), []
        authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1").configure_cert(tls)
        authority.cert_pem.write_to_path(folder / "authority.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(folder / "authority.pem"))
        host, port = self.address.split(":")
        self.controller = Controller(
            self, host, int(port), server_hostname="mail", tls_context=tls, require_starttls=True, auth_required=True,
            authenticator=lambda *given: AuthResult(success=given[-1].password == SECRET.encode(), handled=False),
        )  # fmt: skip

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address in self.unknown:
            return "550 no such mailbox"
        envelope.rcpt_tos.append(address)
        return "250 ok"

    async def handle_DATA(self, server, session, envelope):
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        self.received.append((envelope.rcpt_tos, message))
        return "250 ok"


class North:
    """A site whose `[mail]` table can be replaced while its node runs."""

    def __init__(self, folder, server):
        self.federation, self.server, self.datasets = Federation(folder, approve="manual"), server, {}
        self.home = self.federation.homes["north"]
        (self.home.path / "secret").write_text(f"{SECRET}\r\n")
        self.mails_to(ANN, BOB)

    def mails_to(self, *to):
        keys = {"sender": "node@north.example", "user": "node", "password_file": "secret"}
        self.table = mail.Mail(server=self.server.address, to=list(to), console="https://north.example", **keys)
        source, policy = self.federation.sources["north"], self.federation.policies["north"]
        self.datasets["patients"] = Dataset("patients", source, policy, mail=self.table)

    def start(self):
        node = Node(self.home.member(), self.federation.routes["north"], self.datasets, 60)
        self.federation.tasks["north"] = asyncio.create_task(node.serve())

    def logged(self, event):
        return [entry for entry in self.federation.audit("north").entries() if entry["event"] == event]

    async def has_sent_all(self):
        await settled()
        await soon(lambda: "mail" not in [thread.name for thread in threading.enumerate()])


@pytest.fixture
def north(tmp_path, monkeypatch):
    monkeypatch.setattr(mail, "PAUSES", [0] * 1000)
    server = Server(tmp_path, monkeypatch)
    server.controller.start()
    yield North(tmp_path, server)
    server.controller.stop()


def test_a_refused_recipient_is_logged_as_such_and_alone_is_tried_again(north):
    north.server.unknown = {BOB}

    async def scenario():
        north.start()
        await north.federation.submit(STUDY.replace('"study"', '"<b>é</b> Bcc: x@y.example"'))
        await soon(lambda: len(north.logged("mail failed")) > 1)
        assert [entry["to"] for entry in north.logged("mailed")] == [[ANN]]
        north.server.unknown = set()
        await soon(lambda: len(north.logged("mailed")) == 2)
        await north.federation.stop("north")
        north.start()
        await soon(lambda: len(north.logged("requested")) == 2)
        await north.has_sent_all()

    north.federation.test(scenario, ["hub"])
    assert {(*entry["to"], entry["reason"]) for entry in north.logged("mail failed")} == {
        (BOB, f"the server refuses {BOB}")
    }
    assert [to for to, _ in north.server.received] == [[ANN], [BOB]]
    message = north.server.received[0][1]
    assert message.get_content_type() == "text/plain" and "Bcc" not in " ".join([*message.keys(), *message.values()])
    assert "<b>é</b> Bcc" in message.get_content() and north.table.console in message.get_content()


def test_a_later_try_uses_the_table_in_force_and_none_follows_a_decision(north):
    north.server.unknown, approvals = {ANN, BOB}, Officer(north.home, "Ann").approvals

    async def scenario():
        north.start()
        await north.federation.submit()
        await soon(lambda: north.logged("mail failed"))
        north.mails_to("carl@north.example", BOB)
        await soon(lambda: north.logged("mailed"))
        approvals.decline(approvals.pending()[0].code, "No")
        await north.has_sent_all()
        north.server.unknown = set()
        await north.has_sent_all()

    north.federation.test(scenario, ["hub"])
    assert [to for to, _ in north.server.received] == [["carl@north.example"]]


def test_health_tests_the_mail_and_quotes_no_letter_of_a_password(north):
    north.federation.command_of("north")
    table = "\n".join(f"{key} = {value!r}" for key, value in north.table.model_dump().items())
    north.home.node_file.write_text(f"{north.home.node_file.read_text()}\n[mail]\n{table}")

    def health():
        [check] = (one for one in check_health(north.home.path, read_data=False) if one.name == "mail")
        return f"{check.result}: {check.text}"

    assert health().startswith("ok")
    north.server.unknown = {BOB}
    assert health().startswith("fault") and f"refuses {BOB}." in health()
    for password, cause in (
        (b"wrong", "refuses the user or the password"),
        ("ß".encode(), "ASCII"),
        (b"\xdf", "ASCII"),
    ):
        (north.home.path / "secret").write_bytes(password)
        assert cause in (found := health()) and "df" not in found and "ß" not in found
    assert not north.server.received


def test_a_password_never_goes_in_the_clear():
    table = {"server": "127.0.0.1:25", "sender": ANN, "to": [BOB], "user": "node", "password_file": "secret"}
    with pytest.raises(InputError, match="in the clear"):
        validate(mail.Mail, table | {"security": "none"})
    assert validate(mail.Mail, table | {"security": "tls"}).to == [BOB]
