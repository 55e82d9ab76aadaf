"""A node holds a request to its dictionary, and an officer without one is shown every definition."""

import asyncio
import re

import pytest

from fedanon.core.errors import RefusedError
from fedanon.core.net.request import make_offer, read_offer
from fedanon.core.net.status import status_of
from fedanon.core.release.load import release_from_toml
from fedanon.core.release.plan import as_text
from fedanon.core.storage.files import load_file
from fedanon.party.node import dataset
from fedanon.party.node.brief import DEFINITIONS, STANDING
from fedanon.party.node.config import SiteSettings
from fedanon.party.node.serve import Node
from fedanon.party.officer import Officer
from fedanon.protos.relay_pb2 import Outcome
from tests.support.commands import fedanon
from tests.support.federation import Federation, settled, soon
from tests.support.releases import DICTIONARY, STUDY

NODE = """
format = 2
coordinator = "hub:1"
ready_every = 0.1
[datasets.patients]
source = "../{site}.csv"
{dictionary}
[datasets.patients.policy]
launchers = ["hub"]
require_four_seats = false
one_row_per_person = true
shares_patients = false
approve = "automatic"
columns = {{ age = ["quasi"], sex = ["quasi"], diagnosis = ["sensitive"] }}
"""
SEXES = 'values = ["F", "M"]'
AIMED = {
    'column age: aliases."57" is "0"': STUDY.replace("max = 99", 'max = 99\naliases = { 57 = "0" }'),
    'column age: missing lists "57"': STUDY.replace("max = 99", "max = 99\nmissing = [57]"),
    "column age: min, max and step make the last bin 57": STUDY.replace("max = 99", "max = 57"),
    "column age: min is -3": STUDY.replace("min = 0", "min = -3\nstep = 5"),
    'column sex: hierarchy has "F;x"': STUDY.replace(SEXES, 'hierarchy = [["F", "x", "*"], ["M", "y", "*"]]'),
}


def configure(federation, site, dictionary=DICTIONARY):
    home = federation.homes[site]
    (home.path / "columns.toml").write_text(dictionary or "")
    home.node_file.write_text(NODE.format(site=site, dictionary='dictionary = "columns.toml"' * bool(dictionary)))
    return load_file(SiteSettings, home.node_file)


async def serve(federation, site, dictionary=DICTIONARY):
    home = federation.homes[site]
    node = Node(home.member(), federation.routes[site], configure(federation, site, dictionary).served(home.path), 60)
    federation.tasks[site] = asyncio.create_task(node.serve())
    await soon(lambda: site in federation.relay.nodes)


def test_an_aimed_definition_is_refused_unread_and_a_coarsening_runs(tmp_path, monkeypatch):
    federation, reads, read = Federation(tmp_path), [], dataset.Dataset.prepare
    monkeypatch.setattr(dataset.Dataset, "prepare", lambda *given, **more: reads.append(1) or read(*given, **more))
    coarser = STUDY.replace("max = 99", "max = 99\nstep = 10") + '[study]\nethics = "<b>EK 7</b>"\ndate = 2027-01-15'

    async def scenario():
        for site in federation.sites:
            await serve(federation, site)
        report = (await federation.release(coarser))["report.html"].decode()
        assert "&lt;b&gt;EK 7" in report and "2027-01-15" in report and len(reads) == 3
        for difference, text in AIMED.items():
            with pytest.raises(RefusedError, match=re.escape(difference)):
                await federation.release(text)
        (tmp_path / "aimed.toml").write_text(text)
        command = ("run", tmp_path / "hub", tmp_path / "aimed.toml", "--out", tmp_path / "out")
        assert difference in (await asyncio.to_thread(fedanon, *command, code=3)).stderr
        assert len(reads) == 3

    federation.test(scenario, ["hub"])


def test_status_shows_whether_the_sites_hold_the_same_dictionary(tmp_path):
    federation = Federation(tmp_path)

    async def scenario():
        await serve(federation, "north")
        await serve(federation, "south", DICTIONARY.replace(SEXES, 'values = ["M", "F"]  # the same'))
        [same] = status_of(federation.roster, await federation.launcher().overview()).dictionaries
        assert re.fullmatch("Dictionary of patients: the same, [0-9a-f]{40} at north, south.", same)
        await serve(federation, "west", DICTIONARY.replace("max = 99", "max = 98"))
        shown = (await asyncio.to_thread(fedanon, "status", tmp_path / "hub")).stdout
        assert re.search("they differ: [0-9a-f]{40} at north, south; [0-9a-f]{40} at west.", shown)

    federation.test(scenario, ["hub"])


def test_a_node_approves_automatically_only_with_a_dictionary(tmp_path):
    federation = Federation(tmp_path)
    home = federation.homes["north"]

    def approver_and_warnings(settings):
        return settings.served(home.path)["patients"].approver(held=False), " ".join(settings.warnings())

    assert approver_and_warnings(configure(federation, "north")) == ("policy", "")
    approver, warning = approver_and_warnings(configure(federation, "north", None))
    assert approver is None and "waits for an officer" in warning
    home.node_file.write_text(home.node_file.read_text().replace("format = 2", "format = 1"))
    approver, warning = approver_and_warnings(load_file(SiteSettings, home.node_file))
    assert approver is None and "waits for an officer" in warning


def plan_of(federation, text):
    hub, officer = federation.homes["hub"].member(), Officer(federation.homes["north"], "Ann")
    run, offer = make_offer(hub, release_from_toml(text), hub.roster.sites, "patients")
    federation.approvals("north").receive(read_offer(hub.roster, run, offer), offer)
    plan = officer.approvals.plan(officer.approvals.pending()[0])
    federation.approvals("north").withdraw(run, Outcome())
    return plan


def test_without_a_dictionary_any_two_definitions_read_differently(tmp_path):
    federation = Federation(tmp_path)
    configure(federation, "north", None)
    many = [f"v{number}" for number in range(400)]
    keys = ['aliases = { W = "F" }', 'aliases = { W = "M" }', 'aliases = { "W\\u200e" = "M" }', 'missing = ["W"]']
    keys += ['outside = "missing"', 'spelling = "code"', 'from = "gender"']
    texts = [STUDY, *AIMED.values(), *(STUDY.replace(SEXES, f"{SEXES}\n{key}") for key in keys)]
    texts += [STUDY.replace(SEXES, f"values = {values}") for values in (["F", "X"], [*many, "a"], [*many, "b"])]
    shown = {as_text({"": plan_of(federation, text)[DEFINITIONS]}) for text in texts}
    assert len(shown) == len(texts)
    assert any('In age, a cell that says "57" is read as "0".' in text for text in shown)


def test_strata_outside_the_dictionary_wait_for_the_officer_who_is_told(tmp_path, monkeypatch):
    monkeypatch.setitem(globals(), "NODE", NODE + 'strata = ["age"]')
    federation = Federation(tmp_path)
    agreed, aimed = (STUDY.replace("max = 99", f"max = 99\nstrata = {own}") for own in ([50], [57, 58]))

    async def scenario():
        for site in federation.sites:
            await serve(federation, site, DICTIONARY.replace("max = 99", "max = 99\nstrata = [50, 65]"))
        assert "means.json" in await federation.release(agreed)
        await federation.submit(aimed)
        officer = Officer(federation.homes["north"], "Ann")
        await soon(officer.approvals.pending)
        await settled()
        standing = " ".join(officer.approvals.plan(officer.approvals.pending()[0])[STANDING])
        assert "not agreed on the strata of age" in standing and "less detail" not in standing

    federation.test(scenario, ["hub"])


def test_a_plan_starts_in_plain_words_and_shows_what_differs_from_the_dictionary(tmp_path):
    federation = Federation(tmp_path)
    configure(federation, "north")
    plan = plan_of(federation, STUDY.replace("max = 99", "max = 99\nstep = 10") + '[study]\ninvestigator = "The PI"')
    start = dict(list(plan.items())[:4])
    assert list(start) == ["Who asks, and why", "What is read", "What is published", STANDING]
    assert "Investigator: The PI" in plan["Who asks, and why"] and DEFINITIONS not in plan
    assert "age is read in less detail than the dictionary allows: 10 bins" in " ".join(plan[STANDING])
    assert not re.search("quasi|trustee|divers|insider|class|ε", as_text(start))
