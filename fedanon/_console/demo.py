"""Generated hospitals as a deployed federation on this machine: real nodes, each with its console."""

import secrets
import socket
import subprocess
import sys
import time
import tomllib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import tomlkit
from werkzeug.datastructures import MultiDict

from fedanon._console import asking, launching
from fedanon._console.accounts import OFFICER, RESEARCHER, STEWARD, Accounts
from fedanon._console.composer import Composer
from fedanon._console.workbench import Draft, Proposal
from fedanon.core.errors import MemberError
from fedanon.core.members.home import Home
from fedanon.core.members.roster import Roster
from fedanon.core.release.load import release_from_toml
from fedanon.core.spec.dictionary import load_dictionary
from fedanon.scenarios.hospitals import NAMES, write_demo

HUB, DECIDING = "institute", NAMES[0]
PATIENTS = 3000
START_SECONDS = 180

_LABELS = {"age": "Age", "sex": "Sex", "zip": "ZIP code", "diagnosis": "Diagnosis", "days": "Days in hospital"}
# Each patient's time counts from their first stay.
_TIMELINE = {"events": {"stay": {"table": "visits"}}, "index": {"events": "stay"}}
_OF_TIMELINE = {
    "readmitted": {"type": "flag", "events": "stay", "window": [1, 179], "label": "Readmission"},
    "days_to_readmission": {"type": "number", "until": "stay", "window": [1, 179], "min": 0, "max": 179}
    | {"label": "Days to readmission"},
}
_STAYS = {"tables": {"visits": {"source": "patients.csv", "date": "admitted"}}}
_READ = [*_LABELS, "stay"]
# It allows whatever the form offers.
_POLICY = {
    "launchers": [HUB],
    "person": "patient_id",
    "fewest_sites": 2,
    "least_k": 2,
    "least_l": 1,
    "largest_randomize": 10.0,
    "allow_follow_ups": True,
    "allow_refinement": True,
    "allow_private_view": True,
    "allow_synthetic": True,
    "allow_models": True,
    "count_allowance": 5.0,
    "counts_beside_views": True,
    "cohort": [*_READ, "index"],
    "strata": _READ,
    "together": [_READ],
    "derived": ["flag", "days"],
    "largest_epsilon": 10.0,
    "budget_epsilon": 50.0,
    "budget_delta": 1e-4,
    "columns": {name: ["quasi", "sensitive", "statistic", "confirm"] for name in _READ} | {"birth_date": ["confirm"]},
}
# The demo's request, as its researcher has filled in the form.
_FORM = {
    "name": "Diagnoses by age and place",
    "purpose": "To see which diagnoses are common where, and plan clinics",
    "investigator": "The demo's researcher",
    "persons": str(PATIENTS),
    **{f"role.{name}": "quasi" for name in ("age", "sex", "zip")},
    "role.diagnosis": "sensitive",
    "view.l": "3",
    "statistics": "on",
    "statistics.entries": "2",
    "statistics.0.kind": "count",
    "statistics.0.by": "diagnosis",
    "statistics.1.kind": "mean",
    "statistics.1.column": "days",
    "statistics.1.by": "sex",
}


class Demo:
    """Each member's folder, with accounts that are named after their roles and share one new password.

    DECIDING waits for its officer. The other sites approve by their policy, so one decision starts the demo's release.
    """

    def __init__(
        self, folder: Path, patients: int = PATIENTS, key_bits: int = 2048, four_seats: bool | None = None
    ) -> None:
        self.homes = {name: Home(folder / name) for name in (*NAMES, HUB)}
        self.password = "-".join(secrets.token_hex(2) for _ in range(4))
        cards = [
            home.create(name, "coordinator", "Research Institute")
            if name == HUB
            else home.create(name, "site", f"{name.title()} Hospital")
            for name, home in self.homes.items()
        ]
        roster = Roster.assemble(cards, key_bits=key_bits, four_seats=four_seats)
        release, sources = write_demo(folder / "generated", patients)
        dictionary = _dictionary(tomllib.loads(release.read_text("utf-8")))
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = f"127.0.0.1:{probe.getsockname()[1]}"
        for name, home in self.homes.items():
            home.accept(roster)
            for hierarchy in ("zip.csv", "diagnosis.csv"):
                (home.path / hierarchy).write_bytes((release.parent / hierarchy).read_bytes())
            (home.path / "columns.toml").write_text(dictionary, "utf-8")
            home.node_file.write_text(_node_file(name, address, roster.has_four_seats), "utf-8")
            if name != HUB:
                sources[name].rename(home.path / "patients.csv")
            for role in [RESEARCHER] if name == HUB else [OFFICER, STEWARD]:
                Accounts(home).set(role, [role], self.password, by="the demo")

    @contextmanager
    def member(self, name: str) -> Iterator[None]:
        """Run one member's node, or the coordinator, as the command. Its log goes into its folder."""
        path = self.homes[name].path
        command = [sys.executable, "-m", "fedanon", "coordinator" if name == HUB else "node", str(path)]
        with (path / "log.txt").open("ab") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
            try:
                yield
            finally:
                process.terminate()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Run all members."""
        with ExitStack() as members:
            for name in reversed(self.homes):
                members.enter_context(self.member(name))
            self.wait_for_members()
            yield

    def wait_for_members(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while time.monotonic() < deadline:
            with suppress(MemberError):
                if all(member.connected for member in asking.status(self.homes[HUB]).members):
                    return
            time.sleep(0.3)
        raise MemberError("The demo's members did not all start. Run it with --out DIR, and read each one's log.txt.")

    def ask(self, **changed: str) -> str:
        """Launch the demo's release as its researcher, with these fields of the form changed. Gives its id."""
        home = self.homes[HUB]
        dictionary = load_dictionary(home.path / "columns.toml")
        typed = Composer(dictionary, NAMES, [], MultiDict()).first_draft(
            "patients", home.member().roster.has_four_seats
        )
        for name, value in (_FORM | changed).items():
            typed[name] = value
        text = Composer(dictionary, NAMES, [], typed).release_text("columns.toml")
        new = Proposal(release_from_toml(text, home.path), text, list(NAMES), "patients", PATIENTS, Draft(typed))
        return launching.send(home, RESEARCHER, new)


def _dictionary(release: dict[str, Any]) -> str:
    """Of the generated release's definitions, and of a timeline if the extra that reads one is installed."""
    columns = {name: table | {"label": _LABELS[name]} for name, table in release["columns"].items()}
    for table in columns.values():
        del table["role"]
    columns["days"]["top_coded"] = True  # some stay longer than its max, which would stop a table
    timeline = _TIMELINE if find_spec("duckdb") and find_spec("ibis") else {}
    columns |= _OF_TIMELINE if timeline else {}
    return tomlkit.dumps({"format": 2, "person": release["person"], **timeline, "columns": columns})


def _node_file(name: str, address: str, four_seats: bool) -> str:
    settings = {"format": 2, "coordinator": address, "proxy": ""}
    if name == HUB:
        return tomlkit.dumps(settings | {"listen": address})
    policy = {"approve": "manual" if name == DECIDING else "automatic", "require_four_seats": four_seats} | _POLICY
    dataset = {"source": "patients.csv", "dictionary": "columns.toml", "policy": policy, "mapping": _STAYS}
    return tomlkit.dumps(settings | {"ready_every": 0.5, "datasets": {"patients": dataset}})
