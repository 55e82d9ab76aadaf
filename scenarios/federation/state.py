"""The folder of a simulated federation: one member's folder for each member, as a deployment would have."""

import math
from collections.abc import Collection
from pathlib import Path
from typing import Literal

from pydantic import Field

from fedanon.core.errors import InputError
from fedanon.core.members.home import Home
from fedanon.core.members.roster import MOST_MEMBERS, Card, Role, Roster, check_name
from fedanon.core.spec.model import Strict
from fedanon.core.storage.files import load_file, save_file

COORDINATOR = "coordinator"
TRUSTEE = "trustee"  # without data, where two sites are to have four seats
DATASET = "patients"
FILE_NAME = "simulation.json"
EPSILON, DELTA = 10.0, 1e-4


class Simulation(Strict):
    """Its format is that of its roster."""

    format: Literal[1, 2] = 1
    budget_epsilon: float = Field(ge=0)
    budget_delta: float = Field(ge=0, lt=1)
    roster: Roster


def home_of(state: Path, name: str) -> Home:
    return Home(state / "members" / name)


def check_order(sites: Collection[str], budget: float | None) -> None:
    if not 2 <= len(sites) < MOST_MEMBERS:
        raise InputError(f"A release needs 2 to {MOST_MEMBERS - 1} sites. Give --site NAME=SOURCE for each.")
    for name in sites:
        if check_name(name, "The site").casefold() == COORDINATOR:
            raise InputError(f"A site cannot be named {name}. Choose another name.")
    if budget is not None and not (math.isfinite(budget) and budget > 0):
        raise InputError("--budget must be a finite number above 0.")


def make_folder(state: Path) -> None:
    try:
        state.mkdir(mode=0o700, parents=True, exist_ok=True)
        if {path.name for path in state.iterdir()} - {"members", ".lock"} and not (state / FILE_NAME).exists():
            raise InputError(f"{state} holds other files. Give --state a new folder, or one that `simulate` made.")
    except OSError as error:
        raise InputError(f"{state} cannot be used: {error.strerror}. Choose another --state.") from None


def set_up(
    state: Path, sites: Collection[str], budget: float | None, key_bits: int, four_seats: bool | None = None
) -> Simulation:
    """Make the federation, or add the sites that it lacks and, if `four_seats`, a fourth seat. All else stays."""
    path = state / FILE_NAME
    old = load_file(Simulation, path) if path.exists() else None
    known = (*old.roster.sites, COORDINATOR) if old else ()
    spellings: dict[str, str] = {}
    for name in (*known, *sites):
        if (first := spellings.setdefault(name.casefold(), name)) != name:
            raise InputError(f"The sites {first} and {name} differ only in case. Spell each site one way.")
    if old and budget not in (None, old.budget_epsilon):
        raise InputError(f"{state} has had a budget of {old.budget_epsilon:g} since it was made. Leave out --budget.")
    if old and (absent := sorted(set(old.roster.trustees) & set(old.roster.sites) - set(sites))):
        raise InputError(f"{absent[0]} holds a trustee's seat in {state}. Include it, or use another --state.")

    gains_seat = four_seats and not (old and old.roster.has_four_seats)
    needs_trustee = gains_seat and len(sites) == 2
    has_trustee = old is not None and old.roster.nodes != old.roster.sites
    if (needs_trustee or has_trustee) and TRUSTEE in spellings:
        raise InputError(f"A site cannot be named {TRUSTEE} here: a member without data has that name. Choose another.")

    roles: dict[str, Role] = dict.fromkeys(sites, "site")
    roles[COORDINATOR] = "coordinator"
    cards = [_card(state, name, role) for name, role in roles.items() if name not in known]
    if needs_trustee:
        cards.append(_card(state, TRUSTEE, "trustee"))
    if old is None:
        roster = Roster.assemble(cards, key_bits=key_bits, four_seats=four_seats)
    elif cards or gains_seat:
        roster = old.roster.amended(cards, trustees=_with_fourth_seat(old.roster, sites) if gains_seat else ())
    else:
        roster = old.roster
    epsilon, delta = (old.budget_epsilon, old.budget_delta) if old else (budget or EPSILON, DELTA)
    simulation = Simulation(format=roster.format, budget_epsilon=epsilon, budget_delta=delta, roster=roster)
    save_file(path, simulation)
    # A request that an interrupted call left with the coordinator must not run now, on other sources.
    for request in home_of(state, COORDINATOR).state.glob("requests-*/*"):
        request.unlink()
    return simulation


def _with_fourth_seat(roster: Roster, sites: Collection[str]) -> list[str]:
    """Only a site of this call can take it, since no release is made without a trustee."""
    fourth = next(name for name in (COORDINATOR, *sorted(sites), TRUSTEE) if name not in roster.trustees)
    return [*roster.trustees, fourth]


def _card(state: Path, name: str, role: Role) -> Card:
    home = home_of(state, name)
    return home.card() if home.key_file.exists() else home.create(name, role, f"simulated {name}")
