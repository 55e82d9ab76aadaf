"""The folders of a deployed federation must open whole in every later release, and its members go on from them.

Never remake an archive. When a format changes, add another:
python -m tests.test_stored_deployment tests/stored/deployed-NAME.tar.gz
"""

import io
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest

from fedanon import RefusedError, load, verify
from fedanon.core.members.home import Home
from fedanon.core.net.dial import Route
from fedanon.core.net.proposal import sign_proposal
from fedanon.core.release.load import release_from_toml
from fedanon.party.books.proposals import WAITING, ProposalStore
from fedanon.party.node.terms import Terms
from fedanon.protos.relay_pb2 import SignedProposal
from tests.deployment.test_randomized import with_flag
from tests.support.commands import in_process
from tests.support.consortium import ADDED, Consortium, text_of, values_in
from tests.support.federation import free_address, soon
from tests.support.releases import DICTIONARY, STUDY
from tests.test_stored import PASSWORD, STORED, packed, unpacked

SITES, WITHDRAWN = ("a", "b", "c"), 7
MODEL = '[[model]]\nname = "ages"\nkind = "linear"\noutcome = "age"\ncovariates = ["lab1"]\n'
RELEASES = {
    "first": with_flag("first", k=12),
    "finer": with_flag("finer", 'follows = "first"\nrefine = true'),
    "counted": text_of("counted", None).replace("sites_per_person = 5", "delta = 1e-9").replace("sensitive", "quasi"),
    "fitted": text_of("fitted", None, ["lab1"]).partition("[statistics]")[0].replace("sensitive", "statistic") + MODEL,
}


def command(*words):
    with mock.patch("sys.stdin", io.StringIO(PASSWORD)):
        done = in_process(*words)
    assert done.returncode == 0, done.stderr
    return " ".join(done.stdout.split())


def accounts():
    pytest.importorskip("argon2", reason="the console extra is not installed")
    from fedanon._console.accounts import Accounts

    return Accounts(Home(Path("a")))


def proposal_of(folder):
    return SignedProposal.FromString((folder / "hub/state/proposal-1").read_bytes())


def make(archive):
    """Four releases, a withdrawal, a proposal that waits, a console account, a backup and an invitation."""

    async def years():
        for name, text in RELEASES.items():
            await consortium.launch(text, name)
            consortium.withdraw("a", WITHDRAWN)
        terms = Terms(releases=[release_from_toml(STUDY).canonical.decode()]).model_dump_json().encode()
        await consortium.launcher().propose(sign_proposal(consortium.homes["hub"].member(), terms, SITES, "patients"))
        await soon(lambda: all(consortium.events(site)[-1] == "proposed" for site in SITES))

    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        consortium = Consortium(Path(scratch), SITES, persons=60, checked=True)
        for site in SITES:
            node = consortium.homes[site].node_file
            node.write_text(
                node.read_text().replace("policy = { ", 'policy = { launchers = ["hub"], allow_models = true, ')
            )
        consortium.test(years)
        accounts().set("officer", ["officer"], PASSWORD, by="test")
        command("backup", "a", "--out", "a.zip.age")
        Path("columns.toml").write_text(DICTIONARY)
        Path("study.toml").write_text(STUDY)
        command("invite", "hub", "--dictionary", "columns.toml", "--release", "study.toml", "--out", "invitation.json")
        packed(Path(scratch), archive)


class Reopened(Consortium):
    """The archive's members, at a port that is free today."""

    def __init__(self, folder):
        self.folder, self.sites, self.timeout, self.address = folder, SITES, 60.0, free_address()
        self.homes = {name: Home(folder / name) for name in (*SITES, "hub")}
        self.roster, self.routes = self.homes["hub"].member().roster, dict.fromkeys(self.homes, Route(self.address, ""))
        self.tamper, self.tasks, self.held = lambda site, frame: [frame], {}, dict.fromkeys(SITES)


@pytest.fixture(params=sorted(STORED.glob("deployed-*")), ids=lambda path: path.name)
def stored(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return unpacked(request.param, tmp_path)


def test_a_refined_view_gaussian_statistics_and_a_model_verify_and_load(stored):
    assert verify(["first", "finer"]).seats == verify("counted").seats == verify("fitted").seats == 4
    assert load("finer").view["class"].nunique() > load("first").view["class"].nunique()
    assert abs(load("counted").statistics["all"].value.item() - 180) < 30
    assert load("fitted").models["ages"].value.notna().all()
    command("export", "finer", "--out", "numbers.csv")
    assert len(pd.read_csv("numbers.csv")) == len(load("finer").view)


def test_a_sites_books_and_its_backup_hold_all_that_it_did(stored):
    books = command("ledger", "a")
    assert "Views: 2" in books and "Fits: 1" in books and all(name in books for name in RELEASES)
    (stored / "a").rename(stored / "lost")
    command("restore", "a.zip.age", "a")
    assert command("ledger", "a") == books and "holds" in command("audit", "a")
    assert accounts().sign_in("officer", PASSWORD)


def test_the_members_go_on_and_remember_the_views_and_the_withdrawal(stored):
    (stored / "a.txt").write_text("")
    consortium = Reopened(stored)

    async def scenario():
        with pytest.raises(RefusedError, match="override"):
            await consortium.launch(text_of("another", k=5), "another")
        return await consortium.launch(with_flag("later", 'follows = "finer"', ADDED[:1]), "later")

    persons = values_in(consortium.test(scenario), "lab0")
    assert len(persons) > 150 and WITHDRAWN not in persons
    verify(["first", "finer", "later"])


def test_a_proposal_is_still_known_and_an_invitation_can_be_joined(stored):
    [entry] = [one for one in Reopened(stored).audit("b").entries() if one["event"] == "proposed"]
    assert ProposalStore(stored / "b/state", "b").answer_to(bytes.fromhex(entry["proposal"])) == WAITING
    assert Terms.model_validate_json(proposal_of(stored).terms).parsed_releases()[0].name == "study"
    assert "diagnosis" in command("join", "invitation.json", "east", "--operator", "East", "--source", "a.csv")


if __name__ == "__main__":
    make(Path(sys.argv[1]).resolve())
