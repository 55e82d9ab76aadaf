"""A site's folder from an invitation, which the site need not trust."""

import base64
import json
import re

import pytest

from fedanon._deployed import site_settings
from fedanon.core.members.home import Home
from fedanon.core.release.load import load_release
from fedanon.party.node.policy import Policy
from tests.support.commands import in_process

COLUMNS = """
[person]
id = "patient id"
scope = "federation"
confirm = []
[columns."âge"]
type = "number"
min = 0
max = 99
[columns.ward]  # as agreed in March
type = "category"
hierarchy = "lists/ward.csv"
"""
STUDY = """
name = "study"
dictionary = "columns.toml"
columns."âge".role = "quasi"
columns.ward.role = "sensitive"
view = { k = 10, l = 2, randomness = 1.0 }
"""
INVITE = ("invite", "hub", "--dictionary", "columns.toml", "--release", "study.toml", "--out", "invitation.json")
JOIN = ("join", "invitation.json", "north", "--operator", "North", "--source", "patients.csv")


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lists").mkdir()
    (tmp_path / "lists/ward.csv").write_text("a;x;*\nb;x;*\nc;y;*\n")
    (tmp_path / "columns.toml").write_text(COLUMNS, encoding="utf-8-sig")
    (tmp_path / "study.toml").write_text(STUDY, encoding="utf-8")
    in_process("init", "hub", "--role", "coordinator", "--operator", "Hub", "--coordinator", "127.0.0.1:7443")


def test_a_joined_site_allows_the_proposed_release_but_only_with_an_officer(tmp_path):
    invited, joined = in_process(*INVITE), in_process(*JOIN)
    assert joined.returncode == 0, invited.stderr + joined.stderr
    assert invited.stdout.splitlines()[-1] == joined.stdout.splitlines()[-1] and "(as sensitive)" in joined.stdout
    settings, release = site_settings(Home(tmp_path / "north")), load_release("study.toml")
    dataset = settings.served(tmp_path / "north")["patients"]
    assert (settings.coordinator, dataset.source) == ("127.0.0.1:7443", str(tmp_path / "patients.csv"))
    assert not [*dataset.policy.objections(release, "hub", 3, True), *dataset.dictionary.objections(release)]
    assert dataset.policy.approve == "manual" and list(dataset.policy.objections(release, "other", 3, True))
    assert (tmp_path / "north/dictionary/columns.toml").read_bytes() == (tmp_path / "columns.toml").read_bytes()
    assert "never overwritten" in in_process(*JOIN).stderr


def test_an_invitation_proposes_the_columns_that_confirm_the_ids(tmp_path):
    (tmp_path / "columns.toml").write_text(COLUMNS.replace("[]", '["dob"]'), encoding="utf-8")
    in_process(*INVITE)
    assert '"dob" may be compared' in in_process(*JOIN).stdout
    policy = site_settings(Home(tmp_path / "north")).served(tmp_path / "north")["patients"].policy
    assert not list(policy.objections(load_release("study.toml"), "hub", 3, True))


def test_a_new_node_file_shows_every_key_of_the_policy(tmp_path):
    in_process(*INVITE), in_process(*JOIN)
    shown = re.findall(r"(?m)^(?:# )?(\w+) =", (tmp_path / "north/node.toml").read_text(encoding="utf-8"))
    assert not set(Policy.model_fields) - {*shown, "columns"}  # the last is a table


def policy_at(folder):
    return site_settings(Home(folder)).datasets["patients"].policy


def test_an_invitation_of_the_first_format_still_gives_its_columns(tmp_path):
    in_process(*INVITE)
    old = json.loads((file := tmp_path / "invitation.json").read_bytes())
    del old["releases"], old["note"]
    file.write_text(json.dumps(old | {"format": 1, "columns": {"ward": ["sensitive"]}}))
    assert in_process(*JOIN).returncode == 0
    assert (policy_at(tmp_path / "north").columns, policy_at(tmp_path / "north").person) == (
        {"ward": ["sensitive"]},
        "patient id",
    )


@pytest.mark.parametrize(
    ("rows", "options", "facts", "warning"),
    [
        ("age\n1\n2", [], (False, True, False), "who counts as one patient"),
        ("patient_id\n1\n2", [], (True, True, False), "shares_patients = false"),
        ("age\n1\n2", ["--one-row-per-person", "--no-shares-patients"], (True, False, False), ""),
        ("patient_id\n1\n2", ["--shares-patients"], (True, True, True), ""),
    ],
)
def test_join_assumes_nothing_of_the_patients_that_neither_data_nor_user_say(tmp_path, rows, options, facts, warning):
    (tmp_path / "columns.toml").write_text(COLUMNS[COLUMNS.index("[columns") :], encoding="utf-8")
    (tmp_path / "patients.csv").write_text(rows)
    in_process(*INVITE)
    done, policy = in_process(*JOIN, *options), policy_at(tmp_path / "north")
    assert (policy.one_row_per_person, policy.shares_patients, "site" in policy.scopes) == facts
    assert warning in done.stderr if warning else not done.stderr


def test_visits_are_not_taken_for_patients(tmp_path):
    (tmp_path / "columns.toml").write_text(COLUMNS[COLUMNS.index("[columns") :], encoding="utf-8")
    (tmp_path / "patients.csv").write_text("visit_id,patient_id\n1,7\n2,7\n3,8\n")
    in_process(*INVITE)
    assert "an invitation with [person]" in in_process(*JOIN, "--one-row-per-person").stderr
    init = ("init", "north", "--operator", "North", "--coordinator", "hub:1", "--source", "patients.csv")
    assert "k would count visits" in in_process(*init, "--one-row-per-person").stderr
    assert "k would count visits" in in_process(*init, "--person", "visit_id").stderr
    assert in_process(*init).returncode == 0 and policy_at(tmp_path / "north").person == "patient_id"


def naming(path):
    return base64.b64encode(f'[columns.x]\ntype = "category"\nvalues = "{path}"\n'.encode()).decode()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda folder: {"files": {"../node.toml": ""}}, "which is refused"),
        (lambda folder: {"files": {"columns.toml": naming(folder / "lists/ward.csv")}}, "which it does not hold"),
        (lambda folder: {"files": {"columns.toml": "?"}}, "damaged"),
        (lambda folder: {"files": {"other.toml": ""}}, "ask for a new one"),
        (lambda folder: {"releases": ["{}"]}, "name"),
        (lambda folder: {"approve": "automatic"}, "unknown key"),
        (lambda folder: {"coordinator": 'a:1"\nproxy = "'}, "a host and a port"),
        (lambda folder: {"format": 99}, "Upgrade"),
    ],
)
def test_a_faulty_invitation_leaves_nothing_behind(tmp_path, change, message):
    in_process(*INVITE)
    file = tmp_path / "invitation.json"
    file.write_text(json.dumps(json.loads(file.read_bytes()) | change(tmp_path)))
    done = in_process(*JOIN)
    assert done.returncode == 2 and message in done.stderr and not (tmp_path / "north").exists()
