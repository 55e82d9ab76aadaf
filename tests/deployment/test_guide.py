"""docs/steward/deployment.md, followed command by command, with a folder and processes for each institution."""

import json
import re
import shlex
import shutil
import signal
import subprocess
import tomllib
from contextlib import chdir
from pathlib import Path
from unittest import mock

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

import fedanon as api
from fedanon.party.node.config import SiteSettings
from fedanon.party.node.policy import Policy
from tests.support.commands import COMMAND, fedanon, in_process
from tests.support.federation import eventually, free_address, write_patients

pytestmark = pytest.mark.xdist_group("guide")

GUIDE = (Path(__file__).parents[2] / "docs/steward/deployment.md").read_text()
STEPS = re.findall(r"```(\w+)\n(.*?)```", GUIDE.split("\n## ")[1], re.DOTALL)
SITES = ["north", "south", "west"]
PLACES = {"each site": SITES, "each member": ["hub", *SITES]}
LOCAL = {"no_proxy": "127.0.0.1"}


class Reader:
    """Types the guide's commands, and does what its prose asks between them."""

    def __init__(self, root):
        self.root, self.health = root, free_address()
        self.words = {"hub.example.org:7443": free_address()}
        self.services, self.said = {}, {}
        for place in PLACES["each member"]:
            (root / place).mkdir()
        for site in SITES:
            write_patients(root / f"{site}.csv").rename(root / site / "patients.csv")

    def follow(self):
        for language, text in STEPS:
            if language == "sh":
                where, *lines = text.splitlines()
                for place in PLACES.get(where.removeprefix("# at "), [where.removeprefix("# at ")]):
                    for line in lines:
                        self.type(place, line)
            else:
                (self.root / "hub" / ("columns.toml" if text.startswith("[person") else "study.toml")).write_text(text)

    def change_policy(self, site, old, new):
        file = self.root / site / site / "node.toml"
        file.write_text(file.read_text().replace(old, new))

    def type(self, place, line, code=0):
        program, *words = [
            (self.words | {"MEMBER": place, "OPERATOR": place.title()}).get(word, word) for word in shlex.split(line)
        ]
        assert program == "fedanon"
        if words[-1] == "&":
            return self.start(place, words[:-1])

        def attempt():
            patient = words[0] in ("status", "doctor")
            with chdir(self.root / place), mock.patch("builtins.input", lambda _: self.words["FINGERPRINT"]):
                done = in_process(*words)
            assert patient or done.returncode == code, done.stderr
            unready = done.returncode * patient or "not connected" in done.stdout or f"{place}: 0" in done.stdout
            return None if unready else done

        done = self.said[words[0], place] = eventually(attempt)
        self.note(place, words, done.stdout)
        return done

    def note(self, place, words, output):
        if words[0] == "invite":
            for site in SITES:
                shutil.copy(self.root / "hub" / words[-1], self.root / site)
        elif words[0] in ("init", "join"):
            self.change_policy(place, "# ready_every = 5", "ready_every = 0.1")
            shutil.copy(self.root / place / place / "card.json", self.root / f"hub/{place}.json")
        elif words[:2] in (["roster", "create"], ["roster", "amend"]):
            self.words["FINGERPRINT"] = output.split()[-1]
            for other in self.root.iterdir():
                if other.is_dir() and other.name != "hub":
                    shutil.copy(self.root / "hub" / words[-1], other)
        elif "--detach" in words:
            self.words["ID"] = output.strip()
        elif words == ["approve", place]:
            self.words["CODE"] = output.splitlines()[1].split()[0]

    def start(self, place, words):
        if place == "hub":
            file = self.root / "hub/hub/node.toml"
            file.write_text(file.read_text().replace('# health = "127.0.0.1:7444"', f'health = "{self.health}"'))
        with (self.root / f"{place}.log").open("a") as log:
            self.services[place] = subprocess.Popen([*COMMAND, *words], cwd=self.root / place, stderr=log)

    def log(self, place):
        return (self.root / f"{place}.log").read_text()

    def accept(self, roster, members):
        for place in members:
            self.type(place, f"fedanon roster accept MEMBER {roster} --fingerprint FINGERPRINT")


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    reader = Reader(tmp_path_factory.mktemp("guide"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", LOCAL["no_proxy"])
        try:
            reader.follow()
            yield reader
        finally:
            for service in reader.services.values():
                service.kill()
                service.wait()


def connected(status):
    return re.findall(r"^(\w+) +connected", status.stdout, re.MULTILINE)


def test_the_guide_leads_to_a_signed_release_that_every_site_holds(reader):
    assert "the roster has the fingerprint that you gave" in reader.said["verify", "hub"].stdout
    result = reader.root / "hub/result"
    assert len((result / "view.csv").read_text().splitlines()) == 121
    for site in SITES:
        [copy] = (reader.root / site / site / "releases").iterdir()
        assert api.load(copy).files == api.load(result).files
        assert "Diagnoses by age and sex" in reader.said["approve", site].stdout
        assert "study with north, south, west: done" in reader.said["ledger", site].stdout
        events = [line.split()[2] for line in reader.said["audit", site].stdout.splitlines()[:-1]]
        assert "fault" not in reader.said["doctor", site].stdout
        assert events == ["roster", "requested", "approved", "started", "done"]


def test_keys_and_state_are_the_owners_alone(reader):
    for place in PLACES["each member"]:
        home = reader.root / place / place
        for path in (home, home / "keys.json", home / "node.toml", home / "state", *(home / "state").rglob("*")):
            assert path.stat().st_mode & 0o077 == 0, path


def test_the_coordinator_serves_the_health_check(reader):
    with grpc.insecure_channel(reader.health, [("grpc.enable_http_proxy", 0)]) as channel:
        answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), timeout=30)
    assert answer.status == health_pb2.HealthCheckResponse.SERVING


def test_a_second_coordinator_or_node_is_an_error(reader, tmp_path):
    shutil.copytree(reader.root / "hub/hub", tmp_path / "hub")
    assert "Cannot listen on" in fedanon("coordinator", tmp_path / "hub", code=2).stderr
    assert "Another fedanon process" in fedanon("node", reader.root / "north/north", code=2).stderr


def test_the_roster_changes_under_running_services_and_ledgers_stay(reader):
    (reader.root / "east").mkdir()
    reader.type("east", "fedanon init east --operator East --coordinator hub.example.org:7443")
    reader.type("north", "fedanon roster rotate north")
    shutil.copy(reader.root / "north/north/card.json", reader.root / "hub/north.json")
    reader.type("hub", "fedanon roster amend roster.json --add east.json --add north.json --out two.json")
    reader.accept("two.json", ["hub", *SITES, "east"])
    reader.start("east", ["node", "east", "--json-logs"])
    assert connected(reader.type("east", "fedanon status east")) == ["east", *SITES, "hub"]
    assert "roster number 1" in reader.type("hub", "fedanon fetch hub ID --out earlier").stderr
    assert "study with north, south, west: done" in reader.type("north", "fedanon ledger north").stdout
    assert "may not launch" in reader.type("hub", "fedanon run hub study.toml --out again", code=3).stderr

    reader.type("hub", "fedanon roster amend two.json --remove east --out three.json")
    reader.accept("three.json", ["hub", *SITES])
    assert connected(reader.type("hub", "fedanon status hub")) == [*SITES, "hub"]
    assert "cannot be reached" in fedanon("status", reader.root / "east/east", code=4).stderr
    assert {json.loads(line)["level"] for line in reader.log("east").splitlines()} == {"info", "warning"}


def test_services_stop_cleanly(reader):
    for number, (place, service) in enumerate(reversed(reader.services.items())):
        service.send_signal(signal.SIGINT if number == 1 else signal.SIGTERM)
        assert service.wait(30) == 0
        assert "stopped" in reader.log(place).splitlines()[-1]
        assert "Traceback" not in reader.log(place)


def test_the_node_file_and_the_guide_show_every_key_of_a_policy(tmp_path):
    fedanon("init", tmp_path / "site", "--operator", "Site", "--coordinator", "hub.example.org:7443")
    text = (tmp_path / "site/node.toml").read_text()
    assert SiteSettings.model_validate(tomllib.loads(text)).datasets["patients"].policy == Policy()
    page = (Path(__file__).parents[2] / "docs/steward/policy.md").read_text()
    for key in Policy().model_dump():
        assert key in text and f"`{key}" in page
