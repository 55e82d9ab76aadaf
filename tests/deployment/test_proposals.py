"""A signed proposal: what a site makes of it, what its officers are shown, and what is then written."""

import asyncio
import json
import time
import tomllib
from dataclasses import replace

import pytest

from fedanon._deployed import site_settings
from fedanon.core.errors import InputError, MemberError, RefusedError
from fedanon.core.net.proposal import read_proposal, sign_proposal
from fedanon.core.release.load import release_from_toml
from fedanon.core.spec.dictionary import dictionary_from_toml
from fedanon.party.books.budget import Cost
from fedanon.party.books.fits import Asked, Entry, Fits
from fedanon.party.books.proposals import ProposalStore
from fedanon.party.node.change_words import dictionary_in_words, policy_changes, policy_in_words
from fedanon.party.node.policy import Policy
from fedanon.party.node.terms import Terms, packed
from fedanon.party.node.widening import NEVER_PROPOSED, Circumstances, objections_to, widened
from fedanon.party.officer import Officer
from fedanon.party.outputs.sides import costs_of
from fedanon.protos.relay_pb2 import Frame, Proposal, SignedProposal
from tests.support.commands import in_process
from tests.support.federation import Federation, policy_with, settled, soon
from tests.support.releases import COLUMNS, DICTIONARY, PERSON, STATISTICS, STUDY

SMALL = STUDY.replace("k = 10", "k = 5")
WARD = '\n[columns.ward]\ntype = "category"\nvalues = ["a", "b"]\n'
NODE = """\
coordinator = "hub:1"  # through the firewall of 2024
[datasets.patients]
source = "../north.csv"
dictionary = "columns.toml"

[datasets.patients.policy]
launchers = ["hub"]
one_row_per_person = true
shares_patients = false
require_four_seats = false
least_k = 20  # as the board decided
[datasets.patients.policy.columns]
age = ["quasi"]  # in years

# [mail]
"""


def terms_for(*texts, **fields):
    return Terms(releases=[release_from_toml(text).canonical.decode() for text in texts], **fields)


def signed(federation, terms, by="hub", sites=None):
    data = terms if isinstance(terms, bytes) else terms.model_dump_json().encode()
    time.sleep(0.002)  # so that each is later than the last
    return sign_proposal(federation.homes[by].member(), data, sites or federation.sites, "patients")


def widen(state, policy, *texts):
    terms, at = terms_for(*texts), Circumstances(3, True, state, "patients")
    wider = widened(policy, terms, terms.parsed_releases(), at)
    return policy_changes(policy, wider), objections_to(wider, terms.parsed_releases(), at)


@pytest.mark.parametrize(
    ("text", "policy", "changes"),
    [
        (STUDY, {"least_k": 5}, {}),
        (SMALL, {}, {"least_k": 5}),
        (STUDY.replace("l = 2", ""), {}, {"least_l": 1}),
        (STUDY + "insiders = 0", {}, {"allow_no_insiders": True}),
        (STUDY + 'labels = "sets"', {}, {"labels": ["hierarchy", "sets"]}),
        (STUDY + "t = 0.4", {"largest_t": 0.2}, {"largest_t": 0.4}),
        (STUDY, {"largest_t": 0.2}, {"largest_t": None}),
        (STUDY + "[cohort]\nage = { min = 18 }", {"cohort": ["sex"]}, {"cohort": ["sex", "age"]}),
        (STUDY, {"finest": {"age": {"step": 5.0}}}, {"finest": {"age": {"step": 1.0}}}),
        (STUDY, {"shares_patients": True}, {"scopes": ["federation", "site"]}),
        (STUDY, {"fewest_sites": 5}, {"fewest_sites": 3}),
        (STUDY + PERSON, {}, {"person": "id", "one_row_per_person": False}),
        (COLUMNS + STATISTICS, {"largest_epsilon": 0.5}, {"largest_epsilon": 1}),
    ],
    ids=lambda value: "" if isinstance(value, str) else " ".join(value),
)
def test_a_policy_is_widened_as_little_as_the_release_needs(tmp_path, text, policy, changes):
    assert widen(tmp_path, policy_with(**policy), text) == (changes, [])


def test_linked_statistics_get_the_columns_that_confirm_the_ids(tmp_path):
    text = COLUMNS + STATISTICS.replace("sites_per_person = 1", "") + PERSON.replace("[]", '["dob"]')
    changes, refused = widen(tmp_path, policy_with(person="id", shares_patients=True), text)
    assert changes["columns"]["dob"] == ["confirm"] and not refused


def test_the_budget_grows_only_by_what_is_lacking(tmp_path):
    (policy := policy_with(budget_epsilon=2.0)).budget(tmp_path, "patients").charge(Cost(b"1", "", "", 1.5, 0), b"")
    assert widen(tmp_path, policy, COLUMNS + STATISTICS) == ({"budget_epsilon": 2.5}, [])


def test_a_budget_of_nothing_grows_to_hold_one_gaussian_release_and_then_another(tmp_path):
    text, keys = COLUMNS + STATISTICS.replace("1.0", "1.0\ndelta = 1e-6"), {"budget_epsilon": 0.0}
    for year in (1, 2):
        changes, refused = widen(tmp_path, policy_with(**keys), text)
        keys |= changes
        assert not refused and keys["budget_epsilon"] <= 1.01 * year
        [cost] = costs_of(release_from_toml(text))
        policy_with(**keys).budget(tmp_path, "patients").charge(replace(cost, run=bytes([year])), b"")


@pytest.mark.parametrize(
    ("text", "policy"), [(STUDY, {"one_row_per_person": False}), (STUDY + PERSON, {"person": "n"})]
)
def test_no_proposal_says_for_a_site_who_its_patients_are(tmp_path, text, policy):
    changes, refused = widen(tmp_path, policy_with(**policy), text)
    assert not changes and len(refused) == 1


def test_every_key_that_changes_is_shown_with_its_new_value():
    """Also the keys that have no sentence of their own, and so those that are added later."""
    usual = Policy()
    for key, value in usual:
        other = not value if isinstance(value, bool) else [*value, "x"] if isinstance(value, list) else 77
        if key in ("columns", "finest"):
            other = Policy(columns={"hiv": ["quasi"]}, finest={"hiv": {"level": 1}}).__dict__[key]
        elif key == "together":
            other = [["x"]]
        elif key in ("person", "approve"):
            other = "automatic"
        [words] = policy_in_words(usual, usual.model_copy(update={key: other}))
        assert (
            "hiv" in words if isinstance(other, dict) else f"({key} goes from" in words and json.dumps(other) in words
        )


def test_every_rule_that_a_proposal_can_loosen_has_words_of_its_own():
    """A key's note in the node file says what it forbids, so beside a looser value it would read as the opposite."""
    usual = Policy()
    for key in Policy.model_fields.keys() - NEVER_PROPOSED - {"columns", "finest", "together", "accounting", "blur"}:
        value = getattr(usual, key)
        other = not value if isinstance(value, bool) else [*value, "x"] if isinstance(value, list) else 77
        [words] = policy_in_words(usual, usual.model_copy(update={key: "x" if key == "person" else other}))
        assert "This site's rule" not in words, key
    [words] = policy_in_words(Policy(largest_t=0.2), usual)
    assert "no longer any limit" in words and "compulsory" not in words


def test_a_whole_table_of_events_is_not_shown_as_one_column(tmp_path):
    text = f"{STUDY}together = []\n{PERSON}"
    text += '[columns.ill]\nrole = "sensitive"\ntype = "flag"\nevents = "mild"\nwindow = [1, 9]\n'
    text += '[events.mild]\ntable = "conditions"\ncodes.icd10 = ["J00"]\n[index]\nevents = "mild"\n'
    policy = policy_with(person="id", one_row_per_person=False)
    changes, refused = widen(tmp_path, policy, text)
    words = policy_in_words(policy, policy.model_copy(update=changes))
    assert not refused and sum("whatever codes a release picks from this site's table" in one for one in words) == 2


def test_the_count_of_fits_grows_only_by_what_is_lacking(tmp_path):
    text = COLUMNS + '[[model]]\nname = "all"\nkind = "table"\ncolumns = ["age"]\n'
    policy = policy_with(allow_models=True, most_fits=2)
    assert "most_fits" not in widen(tmp_path, policy, text)[0]
    Fits(tmp_path, "patients").adopt(Entry("1", "", "", "earlier", "", [Asked("", [], [])] * 2, ""))
    assert widen(tmp_path, policy, text)[0]["most_fits"] == 3


def test_a_new_value_does_not_hide_that_a_long_list_is_reordered(tmp_path):
    def stages(values):
        return dictionary_from_toml(
            f'[columns.stage]\ntype = "category"\nvalues = {json.dumps(list(values))}', tmp_path
        )

    [grown], [both] = (dictionary_in_words(stages("abcdefghi"), stages(new)) for new in ("abcdefghij", "ibcdefghaj"))
    assert "reordered" not in grown and 'gains ["j"] and loses [], and is reordered as ["i", "b"' in both


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        (lambda text: text + WARD, 'New column "ward", with 2 categories'),
        (lambda text: text.replace("max = 99", 'max = 99\naliases = { 57 = "0" }'), 'says "57" is read as "0"'),
        (lambda text: text.replace("max = 99", "max = 99\nmissing = [57]"), "missing is [57]"),
        (lambda text: text.replace("max = 99", 'max = 99\nfrom = "hiv"'), 'from is "hiv"'),
        (lambda text: text.replace("max = 99", "max = 99\nstrata = [57]"), "strata is [57]"),
        (lambda text: text.replace("max = 99", "max = 57"), "max is 57, and was 99"),
        (lambda text: text + "\n[cohorts.one]\nage = { min = 57 }", 'New standing cohort "one": age.min is 57'),
        (lambda text: text + PERSON, "New definition of [person]"),
    ],
)
def test_every_change_of_a_definition_is_shown(tmp_path, change, shown):
    old, new = (dictionary_from_toml(text, tmp_path) for text in (DICTIONARY, change(DICTIONARY)))
    [words] = dictionary_in_words(old, new)
    assert shown in words and dictionary_in_words(new, old) and not dictionary_in_words(new, new)


class Site:
    """north, with a node file of its own and no node. Proposals are put into its store as the node would."""

    def __init__(self, folder, node=NODE):
        self.federation = Federation(folder)
        self.home = self.federation.homes["north"]
        self.home.node_file.write_bytes(node.encode())
        (self.home.path / "columns.toml").write_text(f"# ages are at admission here\n{DICTIONARY}")
        (folder / "columns.toml").write_text(DICTIONARY + WARD)
        self.files = packed(folder / "columns.toml")

    def receive(self, terms):
        proposed = read_proposal(self.federation.roster, signed(self.federation, terms))
        ProposalStore(self.home.state, "north").receive(proposed, [])
        return self.officer().pending()[0]

    def officer(self, name="ann"):
        return Officer(self.home, name).proposals


@pytest.mark.parametrize(
    "node", [NODE, "\ufeff" + NODE.replace("\n", "\r\n"), NODE.replace("\n", "\r")], ids=["plain", "from Notepad", "CR"]
)
def test_an_accepted_proposal_is_written_beside_the_sites_comments_and_logged(tmp_path, node):
    site = Site(tmp_path, node)
    proposal = site.receive(terms_for(SMALL, files=site.files, note="Only a typo is mended.\x1b[2J"))
    shown = in_process("approve", site.home.path, proposal.code)
    assert shown.returncode == 2 and site.home.node_file.read_bytes() == node.encode() and "\x1b" not in shown.stdout
    for words in ("as few as 5 persons, where it was 20", '"diagnosis" may be published exactly', 'New column "ward"'):
        assert words in " ".join(shown.stdout.split())

    assert in_process("approve", site.home.path, proposal.code, "--yes").returncode == 0
    text = site.home.node_file.read_text()
    assert "least_k = 5  # as the board decided" in text and "# in years" in text and "firewall" in text
    assert text.endswith("# [mail]\n")
    dataset = site_settings(site.home).dataset("patients", site.home.path)
    assert not dataset.objections_to(release_from_toml(SMALL), "hub", 3, False) and "ward" in dataset.dictionary.columns
    assert "at admission here" in (site.home.path / "dictionary/columns.toml").read_text()
    entry = site.federation.audit("north").entries()[-1]
    assert (entry["event"], entry["policy"]["least_k"]) == ("policy changed", 5) and not site.officer().pending()


def test_a_set_of_events_that_takes_an_allowed_columns_name_is_shown_as_newly_allowed(tmp_path):
    site = Site(tmp_path)
    seen = '[columns.seen]\ntype = "date"\nmin = 2020-01-01\nmax = 2020-12-31\nunit = "month"\n'
    (tmp_path / "columns.toml").write_text(
        f'{DICTIONARY}{seen}[events.age]\ntable = "conditions"\ncodes.icd10 = ["B20"]'
    )
    proposal = site.receive(Terms(files=packed(tmp_path / "columns.toml")))
    [rule] = proposal.plan["What this site would newly allow"]
    assert 'allows for "age" would now hold for a new set of events' in rule
    assert site.officer().accept(proposal.code, proposal.seal)


def test_a_policy_in_one_line_is_edited_too(tmp_path):
    line = 'datasets.patients = { source = "p.csv", policy = { person = "id", columns = { age = ["quasi"] } } }'
    site = Site(tmp_path, f'coordinator = "hub:1"\n{line}\n')
    proposal = site.receive(terms_for(SMALL + PERSON, launchers=["hub"]))
    assert site.officer().accept(proposal.code, proposal.seal)
    assert not list(
        site_settings(site.home).datasets["patients"].policy.objections(release_from_toml(SMALL + PERSON), "hub", 3)
    )


def test_two_officers_must_accept_the_same_text(tmp_path):
    site = Site(tmp_path, NODE.replace("least_k", "approvers = 2\nleast_k"))
    first = site.receive(terms_for(SMALL))
    assert not site.officer().accept(first.code, first.seal) and not site.officer("ANN").accept(first.code, first.seal)

    site.home.node_file.write_text(site.home.node_file.read_text().replace("least_k", "least_l = 3\nleast_k"))
    with pytest.raises(RefusedError, match="Read it again"):
        site.officer("bob").accept(first.code, first.seal)
    [now] = site.officer().pending()
    assert not now.officers and not site.officer("bob").accept(now.code, now.seal)
    assert site_settings(site.home).datasets["patients"].policy.least_k == 20
    assert site.officer().accept(now.code, now.seal)
    assert tomllib.loads(site.home.node_file.read_text())["datasets"]["patients"]["policy"]["least_l"] == 2


def test_a_yes_to_one_proposal_is_none_to_the_next(tmp_path):
    site = Site(tmp_path)
    mild, wide = site.receive(terms_for(STUDY)), site.receive(terms_for(SMALL))
    with pytest.raises(InputError, match="replaced"):
        site.officer().accept(mild.code, mild.seal)
    with pytest.raises(RefusedError):
        site.officer().accept(wide.code, mild.seal)
    assert site.home.node_file.read_text() == NODE


def test_a_site_that_approves_by_policy_is_told_that_nobody_will_look_again(tmp_path):
    site = Site(tmp_path, NODE.replace("least_k", 'approve = "automatic"\nleast_k'))
    assert "runs without an officer" in site.receive(terms_for(SMALL)).plan["What follows"][0]
    site.home.node_file.write_text(NODE.replace("least_k", "budget_epsilon = 2\ncount_allowance = 1\nleast_k"))
    assert "counts" in site.officer().pending()[0].plan["What follows"][-1]


def test_a_proposal_can_be_declined_but_not_accepted_while_the_node_file_is_faulty(tmp_path):
    site = Site(tmp_path, NODE + "least_k = [")
    proposal = site.receive(terms_for(SMALL))
    with pytest.raises(InputError, match="cannot be accepted now"):
        site.officer().accept(proposal.code, proposal.seal)
    site.officer().decline(proposal.code, "later")
    assert not proposal.can_accept and not site.officer().pending()


def test_a_forged_altered_or_replayed_proposal_is_refused(tmp_path):
    federation = Federation(tmp_path)
    store, heard = ProposalStore(federation.homes["north"].state, "north"), []
    earlier, honest = signed(federation, terms_for(SMALL)), signed(federation, terms_for(STUDY))
    later = signed(federation, terms_for(STUDY))
    head = Proposal.FromString(later.proposal)
    head.created += 1
    (tmp_path / "other").mkdir()
    elsewhere = Federation(tmp_path / "other")
    other_roster = Proposal.FromString(later.proposal)
    other_roster.roster = elsewhere.roster.digest
    data, hub = other_roster.SerializeToString(), federation.homes["hub"].member().identity
    outside = Terms(files={"columns.toml": "", "../node.toml": ""})
    refused = [
        (signed(federation, terms_for(SMALL), by="south"), "signature"),
        (SignedProposal(proposal=head.SerializeToString(), signature=later.signature, terms=later.terms), "signature"),
        (SignedProposal(proposal=later.proposal, signature=later.signature, terms=earlier.terms), "not the one"),
        (SignedProposal(proposal=data, signature=hub.sign("proposal", data), terms=later.terms), "another roster"),
        (signed(federation, terms_for(SMALL), sites=["south"]), "not for this site"),
        (signed(federation, b'{"approve": "automatic"}'), "unknown key"),
        (signed(federation, outside), "which is refused"),
        (signed(federation, Terms(files={"columns.toml": "", "unshown.py": ""})), "does not name"),
        (earlier, "a later proposal"),
    ]

    async def answer_to(proposal):
        heard.clear()
        federation.relay.nodes["north"].send(Frame(proposal=proposal))
        return (await soon(lambda: heard))[0]

    async def scenario():
        await soon(lambda: federation.relay.nodes)
        with pytest.raises(MemberError, match="signature"):
            await federation.launcher("south").propose(refused[0][0])
        federation.relay.proposal.hear = lambda site, frame: heard.append(frame.proposal_answer)
        assert await answer_to(honest) == "waits for its officer"
        for proposal, why in refused:
            answer = await answer_to(proposal)
            assert answer.startswith("rejected") and why in answer
        waiting = store.waiting(federation.roster)
        assert waiting.signed == honest
        store.decline(waiting.id, "ann", "no")
        assert await answer_to(honest) == "declined: no" and not store.waiting(federation.roster)

    federation.test(scenario, ["hub", "north"])
    assert federation.events("north") == ["proposed", "rejected", "proposal declined"]


def test_a_lapsed_proposal_is_refused(tmp_path, monkeypatch):
    federation = Federation(tmp_path)
    proposal, then = signed(federation, terms_for(STUDY)), time.time() + 31 * 86400
    monkeypatch.setattr(time, "time", lambda: then)
    with pytest.raises(MemberError, match="last 30 days"):
        read_proposal(federation.roster, proposal)


def test_a_release_waits_for_its_proposal_and_is_refused_with_it(tmp_path):
    """Not even a site that approves by policy lets it start meanwhile. The coordinator restarts in between."""
    federation = Federation(tmp_path, ("north", "south"))
    (tmp_path / "study.toml").write_text(SMALL)

    async def command(*words):
        done = await asyncio.to_thread(in_process, *words)
        assert done.returncode == 0, done.stderr
        return done.stdout

    async def scenario():
        await command("propose", tmp_path / "hub", "--release", tmp_path / "study.toml")
        await federation.stop("hub")
        for name in ("hub", *federation.sites):
            await federation.start(name)
        run = await federation.submit(SMALL)
        await federation.approve(run)
        await settled()
        entry = federation.relay.request_queue.pending[run]
        assert not entry.approved and entry.state.text.endswith("to approve")
        code = ProposalStore(federation.homes["north"].state, "north").waiting(federation.roster).id.hex()
        await command("approve", tmp_path / "north", code, "--decline", "k is too small")
        with pytest.raises(RefusedError, match="north's policy refuses"):
            await federation.collect(run)
        await soon(lambda: "declined" in federation.relay.proposal.answers["north"])
        assert "declined: k is too small" in await command("status", tmp_path / "hub")
        assert "declined" not in await command("status", tmp_path / "south")

    federation.command_of("south")
    federation.test(scenario, ["hub"])


def test_a_new_column_reaches_every_sites_dictionary_and_policy_and_is_then_released(tmp_path):
    federation = Federation(tmp_path, ("north", "south"))
    text = STUDY + '[columns.ward]\nrole = "quasi"\ntype = "category"\nvalues = ["a", "b"]\n'
    (tmp_path / "columns.toml").write_text(DICTIONARY + WARD)
    for site, source in federation.sources.items():
        federation.command_of(site)
        heading, *rows = source.read_text().splitlines()
        source.write_text("\n".join([f"{heading},ward", *(f"{row},a" for row in rows)]))
    federation.dataset_of = lambda site: Officer(federation.homes[site], "ann").books.dataset("patients")

    async def scenario():
        with pytest.raises(RefusedError, match="column ward is not in the dictionary"):
            await federation.release(text)
        await federation.launcher().propose(
            signed(federation, terms_for(text, files=packed(tmp_path / "columns.toml")))
        )
        for site in federation.sites:
            [proposal] = await soon((proposals := Officer(federation.homes[site], "ann").proposals).pending)
            await federation.stop(site)
            assert proposals.accept(proposal.code, proposal.seal)
            await federation.start(site)
        assert b"ward" in (await federation.release(text, approve=True))["view.csv"]

    federation.test(scenario)
