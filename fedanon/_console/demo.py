"""Generated hospitals as a deployed federation on this machine: real nodes, each with its console."""

import secrets
import socket
import subprocess
import sys
import time
import tomllib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import tomlkit

from fedanon._console import asking
from fedanon._console.accounts import OFFICER, RESEARCHER, STEWARD, Accounts
from fedanon._console.workbench import Proposal, Workbench
from fedanon.core.errors import MemberError
from fedanon.core.members.home import Home
from fedanon.core.members.roster import Roster
from fedanon.core.release.load import release_from_toml
from fedanon.scenarios.hospitals import NAMES, write_demo

HUB, DECIDING = "institute", NAMES[0]
PATIENTS = 3000
START_SECONDS = 180

_LABELS = {"age": "Age", "sex": "Sex", "zip": "ZIP code", "diagnosis": "Diagnosis", "days": "Days in hospital"}
_STUDY = {"investigator": "The demo's researcher", "ethics": "None is needed for generated patients"}
_POLICY = {
    "launchers": [HUB],
    "person": "patient_id",
    "least_k": 5,
    "allow_follow_ups": True,
    "cohort": list(_LABELS),
    "strata": ["age", "sex"],
    "allow_synthetic": True,
    "largest_epsilon": 2.0,
    "budget_epsilon": 10.0,
    "budget_delta": 1e-5,
    "columns": {
        "age": ["quasi", "statistic"],
        "sex": ["quasi", "statistic", "confirm"],
        "zip": ["quasi", "statistic"],
        "diagnosis": ["sensitive", "statistic"],
        "days": ["sensitive", "statistic"],
        "birth_date": ["confirm"],
    },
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
        dictionary, self._release = _split(tomllib.loads(release.read_text("utf-8")))
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = f"127.0.0.1:{probe.getsockname()[1]}"
        for name, home in self.homes.items():
            home.accept(roster)
            for hierarchy in ("zip.csv", "diagnosis.csv"):
                (home.path / hierarchy).write_bytes((release.parent / hierarchy).read_bytes())
            (home.path / "columns.toml").write_text(dictionary, "utf-8")
            home.node_file.write_text(_node_file(name, address), "utf-8")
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

    def ask(self) -> None:
        """Launch the demo's release, as its researcher."""
        home = self.homes[HUB]
        new = Proposal(release_from_toml(self._release, home.path), self._release, list(NAMES), "patients", PATIENTS)
        run = asking.ask(home, lambda launcher: launcher.submit(new.release, new.sites, new.dataset), patient=True)
        Workbench(home).record(RESEARCHER, run, new)


def _split(release: dict[str, Any]) -> tuple[str, str]:
    """A dictionary of the release's definitions, and the release that takes them from there."""
    roles = {name: {"role": table.pop("role")} for name, table in release["columns"].items()}
    columns = {name: table | {"label": _LABELS[name]} for name, table in release["columns"].items()}
    dictionary = {"format": 2, "person": release.pop("person"), "columns": columns}
    own = {"name": "Diagnoses by age and place", "dictionary": "columns.toml", "study": _STUDY, "columns": roles}
    return tomlkit.dumps(dictionary), tomlkit.dumps(release | own)


def _node_file(name: str, address: str) -> str:
    settings = {"format": 2, "coordinator": address, "proxy": ""}
    if name == HUB:
        return tomlkit.dumps(settings | {"listen": address})
    policy = {"approve": "manual" if name == DECIDING else "automatic"} | _POLICY
    dataset = {"source": "patients.csv", "dictionary": "columns.toml", "policy": policy}
    return tomlkit.dumps(settings | {"ready_every": 0.5, "datasets": {"patients": dataset}})
