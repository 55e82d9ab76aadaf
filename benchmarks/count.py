"""How long `fedanon count` takes on three running nodes with 100,000 persons each, a quarter of them shared."""

import argparse
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import fedanon
from benchmarks.__main__ import table
from fedanon.core.members.home import Home
from fedanon.core.members.roster import Roster

SITES, WHERE = ("north", "south", "west"), ["age>=80", "sex=F"]
COMMAND = [sys.executable, "-P", "-m", "fedanon"]
LINKED = '[person]\nid = "id"\nscope = "federation"\nconfirm = ["sex"]\n'
COLUMNS = '[columns]\nage = { type = "number", min = 0, max = 99 }\nsex = { type = "category", values = ["F", "M"] }\n'
SITE = """
[datasets.patients]
source = "patients.csv"
dictionary = "columns.toml"
[datasets.patients.policy]
launchers = ["hub"]
columns = { age = ["statistic"], sex = ["statistic", "confirm"] }
budget_epsilon = 10
count_allowance = 10
"""


def write_members(folder: Path, persons: int, linked: bool) -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    roles = dict.fromkeys(SITES, "site") | {"hub": "coordinator"}
    roster = Roster.assemble([Home(folder / name).create(name, role, name) for name, role in roles.items()])
    for number, name in enumerate(roles):
        home, ids = Home(folder / name), np.arange(persons) + number * (persons * 3 // 4)
        home.accept(roster)
        (home.path / "columns.toml").write_text(COLUMNS + LINKED * linked)
        rows = pd.DataFrame({"id": ids * 7 + 10**8, "age": ids * 31 % 100, "sex": np.where(ids % 3, "F", "M")})
        rows.to_csv(home.path / "patients.csv", index=False)
        own = SITE + ('person = "id"' if linked else "one_row_per_person = true")
        own = f'listen = "{address}"' if name == "hub" else own
        home.node_file.write_text(f'coordinator = "{address}"\nproxy = ""\n{own}')


@contextmanager
def serving(folder: Path) -> Iterator[list[psutil.Popen]]:
    roles = {"hub": "coordinator"} | dict.fromkeys(SITES, "node")
    members = [psutil.Popen([*COMMAND, role, folder / name], stderr=subprocess.DEVNULL) for name, role in roles.items()]
    try:
        yield members
    finally:
        for member in members:
            member.terminate()
            member.wait()


def timed(persons: int, linked: bool, repeat: int) -> dict[str, object]:
    with tempfile.TemporaryDirectory(prefix="fedanon-") as scratch:
        write_members(folder := Path(scratch), persons, linked)
        with serving(folder) as members:
            while subprocess.run([*COMMAND, "status", folder / "hub"], capture_output=True).returncode:
                time.sleep(1)
            fedanon.count(folder / "hub", WHERE)  # the nodes import what they need, and may make a key
            calls, commands, before = [], [], [sum(member.cpu_times()[:2]) for member in members]
            for _ in range(repeat):
                began = time.perf_counter()
                answer = fedanon.count(folder / "hub", WHERE)
                calls.append((between := time.perf_counter()) - began)
                subprocess.run([*COMMAND, "count", folder / "hub", "--where", *WHERE], check=True, capture_output=True)
                commands.append(time.perf_counter() - between)
            busiest = max(sum(member.cpu_times()[:2]) - start for member, start in zip(members, before, strict=True))
    return {
        "counts": answer.attrs["counts"],
        "seconds in Python": statistics.median(calls),
        "seconds as a command": statistics.median(commands),
        "CPU seconds of the busiest member": busiest / repeat / 2,
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.count", description=__doc__)
    parser.add_argument("--persons", type=int, default=100_000)
    parser.add_argument("--repeat", type=int, default=5)
    options = parser.parse_args()
    print(table([timed(options.persons, linked, options.repeat) for linked in (True, False)]))


if __name__ == "__main__":
    main()
