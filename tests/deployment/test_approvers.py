"""Two different approvers, an approval that binds to its plan, and mail on a new request."""

import asyncio
import email
import email.policy

import pytest

from fedanon.core.errors import InputError, RefusedError
from fedanon.core.spec.model import validate
from fedanon.party.node import mail
from fedanon.party.node.config import SiteSettings
from fedanon.party.node.dataset import Dataset
from fedanon.party.node.policy import Policy
from fedanon.party.node.serve import Node
from fedanon.party.officer import Officer
from tests.support.federation import POLICY, Federation, free_address, settled, soon
from tests.support.releases import STUDY

MAIL = {"sender": "node@north.example", "to": ["ann@north.example"], "security": "none"}


def test_one_officer_twice_is_not_two_and_taking_back_removes_both(tmp_path):
    federation = Federation(tmp_path)
    federation.policies["north"] = Policy.model_validate(POLICY | {"approve": "manual", "approvers": 2})
    ann, also_ann, bob = (Officer(federation.homes["north"], name) for name in ("Ann", "ANN", "Bob"))

    async def scenario():
        run = await federation.submit()
        [request] = await soon(ann.approvals.pending)
        for officer in (ann, bob):  # the node does not look in between
            officer.approvals.approve(request.code)
        ann.approvals.take_back(request.code, "too soon")
        with pytest.raises(RefusedError, match="has changed since it was shown"):
            bob.approvals.approve(request.code, request.seal({"Another": ["plan"]}))
        for officer in (ann, also_ann):
            officer.approvals.approve(request.code, request.seal(ann.approvals.plan(request)))
        await settled()
        assert ann.approvals.pending()[0].officers == ("ANN",) and "started" not in federation.events("north")
        bob.approvals.approve(request.code)
        await federation.collect(run)

    federation.test(scenario)
    assert [entry["approved_by"] for entry in ann.audit.entries() if entry["event"] == "started"] == ["ANN and Bob"]


def test_two_approvers_cannot_be_automatic():
    with pytest.raises(InputError, match='needs approve = "manual"'):
        validate(Policy, {"approvers": 2, "approve": "automatic"})


def test_a_mail_password_never_goes_in_the_clear():
    table = MAIL | {"server": "127.0.0.1:25", "user": "node", "password_file": "secret"}
    settings = {"coordinator": "127.0.0.1:1", "datasets": {"patients": {"source": "a.csv", "policy": {}}}}
    with pytest.raises(InputError, match="in the clear"):
        validate(SiteSettings, settings | {"mail": table})
    secure = validate(SiteSettings, settings | {"mail": table | {"security": "tls"}})
    assert secure.mail.to == MAIL["to"]


def test_a_waiting_request_is_mailed_once_as_text_though_the_server_was_down(tmp_path, monkeypatch):
    monkeypatch.setattr(mail, "PAUSES", (0, *[0.3] * 100))
    federation, address, received = Federation(tmp_path, approve="manual"), free_address(), []
    settings = mail.Mail(server=address, console="https://console.north.example", **MAIL)
    dataset = Dataset("patients", federation.sources["north"], federation.policies["north"], mail=settings)

    async def smtp(reader, writer):
        writer.write(b"220 ready\r\n")
        while line := await reader.readline():
            if line.upper().startswith(b"DATA"):
                writer.write(b"354 go on\r\n")
                received.append(await reader.readuntil(b"\r\n.\r\n"))
            writer.write(b"221 bye\r\n" if line.upper().startswith(b"QUIT") else b"250 ok\r\n")
        writer.close()

    def start_north():
        node = Node(federation.homes["north"].member(), federation.routes["north"], {"patients": dataset}, 60)
        federation.tasks["north"] = asyncio.create_task(node.serve())

    async def scenario():
        start_north()
        await federation.submit(STUDY.replace('"study"', '"<b>é</b> Bcc: x@y.example"'))
        await soon(lambda: "mail failed" in federation.events("north"))
        async with await asyncio.start_server(smtp, *address.split(":")):
            await soon(lambda: "mailed" in federation.events("north"))
            await federation.stop("north")
            start_north()
            await soon(lambda: federation.events("north").count("requested") == 2)
            await settled()
            await soon(lambda: not mail._under_way)

    federation.test(scenario, ["hub", "south", "west"])
    [message] = (email.message_from_bytes(data, policy=email.policy.default) for data in received)
    assert message.get_content_type() == "text/plain" and "Bcc" not in " ".join([*message.keys(), *message.values()])
    assert "<b>é</b> Bcc" in message.get_content() and settings.console in message.get_content()
