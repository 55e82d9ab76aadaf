"""Catching up on a view and retiring a site through the pages, on the books that real runs have left."""

import pytest

from fedanon.core.errors import RefusedError
from tests.support.console import Visitor, app_of, value_of
from tests.support.consortium import Consortium, text_of, values_in

MONTHLY = text_of("monthly", 'persons = "new"')


def test_after_a_restore_and_a_departure_the_pages_lead_to_the_next_view(tmp_path):
    consortium = Consortium(tmp_path, ("a", "b", "c"))

    def decides(site, page, **fields):
        app = app_of(consortium.homes[site], ["officer", "steward"])
        officer, steward = Visitor(app, "officer"), Visitor(app, "steward").get("/requests").text
        assert "an officer" in steward and page not in steward
        assert page in officer.get("/requests").text
        assert officer.post(page, fields, seal="of another page").status_code == 409
        assert page in officer.get("/ledger").text
        seal = value_of("seal", officer.get(page).text)
        first, second = (officer.post(page, fields, seal=seal) for _ in range(2))
        assert first.status_code == second.status_code < 400 and page not in officer.get("/requests").text
        return first.text

    async def scenario():
        backup = consortium.backup("b")
        await consortium.launch(MONTHLY)
        await consortium.restore("b", backup)
        with pytest.raises(RefusedError, match="are behind"):
            await consortium.launch(MONTHLY)
        assert "stored again" in decides("b", "/ledger/catch-up")

        await consortium.leave("c")
        for site in "ab":
            decides(site, "/ledger/retire/patients/c", reason="It has closed")
            assert len(consortium.officer(site).audit.about("site retired")) == 1
        later = consortium.admit("a", 6) + consortium.admit("b", 6)
        assert values_in(await consortium.launch(MONTHLY)) == later

    consortium.test(scenario)
