"""The officer is warned when a request and the site's books hold different kinds of release."""

import tarfile
from pathlib import Path

from fedanon.core.members.home import Home
from fedanon.core.net.request import make_offer, read_offer
from fedanon.core.release.load import release_from_toml
from fedanon.party.books.budget import Cost
from fedanon.party.officer.approvals import mixing_warnings
from fedanon.party.officer.books import Book
from fedanon.scenarios.federation.state import DATASET
from tests.support.commands import fedanon
from tests.support.federation import Federation
from tests.support.releases import COUNT, statistics_release

VIEW = 'name = "s"\n[columns.age]\nrole = "quasi"\ntype = "number"\nmin = 0\nmax = 99\n[view]\nk = 10'


def test_a_private_request_is_warned_of_a_view_in_the_ledger(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "stored/format-1.tar.gz") as tar:
        tar.extractall(tmp_path, filter="data")
    home, request = Home(tmp_path / "state/members/north"), statistics_release(COUNT)
    [warning] = mixing_warnings(Book.at(home, DATASET, 10, 0), request)
    assert "in 1 view with exact counts" in warning and "4ε" in warning
    assert not mixing_warnings(Book.at(home, "other", 10, 0), request)


def test_approve_warns_of_a_view_once_the_budget_has_a_charge(tmp_path):
    federation = Federation(tmp_path)
    home, hub = federation.homes["north"], federation.homes["hub"].member()
    home.node_file.write_text('coordinator = "hub:1"\n[datasets.p]\nsource = "p"\npolicy = {}')
    run, offer = make_offer(hub, release_from_toml(VIEW), hub.roster.sites, "p")
    job, book = read_offer(hub.roster, run, offer), Book.at(home, "p", 1, 0)
    federation.approvals("north").receive(job, offer)
    assert not mixing_warnings(book, job.release)
    book.budget.charge(Cost(b"run", "earlier", "statistics", 0.5, 0), b"")
    assert not mixing_warnings(book, statistics_release(COUNT))
    shown = fedanon("approve", home.path, job.subject[:40], "--yes").stdout
    assert "releases of ε = 0.5 in all" in " ".join(shown.split())
