"""Two different approvers, and an approval that binds to its plan and its officer."""

import pytest

from fedanon.core.errors import InputError, RefusedError
from fedanon.core.spec.model import validate
from fedanon.party.node.policy import Policy
from fedanon.party.officer import Officer
from tests.support.federation import POLICY, Federation, settled, soon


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
            bob.approvals.approve(request.code, ann.approvals.seal(request, ann.approvals.brief(request)))
        for officer in (ann, also_ann):
            officer.approvals.approve(request.code, officer.approvals.seal(request, ann.approvals.brief(request)))
        await settled()
        assert ann.approvals.pending()[0].officers == ("ANN",) and "started" not in federation.events("north")
        bob.approvals.approve(request.code)
        await federation.collect(run)

    federation.test(scenario)
    assert [entry["approved_by"] for entry in ann.audit.entries() if entry["event"] == "started"] == ["ANN and Bob"]


def test_two_approvers_cannot_be_automatic():
    with pytest.raises(InputError, match='needs approve = "manual"'):
        validate(Policy, {"approvers": 2, "approve": "automatic"})
