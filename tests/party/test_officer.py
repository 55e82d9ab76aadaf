"""An officer's decisions, without a command."""

import pytest

from fedanon.core.errors import InputError, VerificationError
from fedanon.core.net.request import make_offer, read_offer
from fedanon.core.release.load import release_from_toml
from fedanon.party.officer import Officer
from tests.support.federation import Federation

RELEASE = 'name = "s"\n[columns.age]\nrole = "quasi"\ntype = "number"\nmin = 0\nmax = 99\n[view]\nk = 10'


def test_each_decision_takes_effect_and_is_logged_under_the_officers_name(tmp_path, capsys):
    federation = Federation(tmp_path)
    home, hub, approvals = (
        federation.homes["north"],
        federation.homes["hub"].member(),
        federation.approvals("north"),
    )
    home.node_file.write_text('coordinator = "hub:1"\n[datasets.p]\nsource = "p"\npolicy = {}')
    run, offer = make_offer(hub, release_from_toml(RELEASE), hub.roster.sites, "p")
    job, ann = read_offer(hub.roster, run, offer), Officer(home, "Ann")
    approvals.receive(job, offer)
    code = ann.approvals.pending()[0].code
    with pytest.raises(InputError, match="No pending"):
        ann.approvals.approve(code[:-1])
    ann.approvals.approve(code.upper())
    assert ann.approvals.pending()[0].state.words == "approved by Ann"
    federation.runs("north").start(job, "Ann")
    assert ann.approvals.revoke(code, "no") and not ann.approvals.granted()
    approvals.receive(job, offer)
    ann.approvals.decline(code, "too wide")
    assert not ann.approvals.pending() and "too wide" in approvals.state_of(job).over.reason
    [book] = ann.books.all()
    ann.overrides.grant(book, b"r", "why")
    assert book.ledger.overrides() == {b"r".hex(): "why"}
    assert [ann.overrides.take_back(book, b"r") for _ in range(2)] == [True, False]
    events = [entry["event"] for entry in ann.audit.entries() if entry.get("by") == "Ann"]
    assert events == ["approved", "revoked", "refused", "override", "override withdrawn"]
    with pytest.raises(VerificationError):
        ann.audit.entries("0" * 64)
    assert capsys.readouterr().out == ""
