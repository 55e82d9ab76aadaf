"""Gaussian releases add up in ρ. Google's dp-accounting judges what the budget admits."""

import math
import sqlite3
from contextlib import closing, suppress
from fractions import Fraction

import numpy as np
import pytest
from dp_accounting.pld import common
from dp_accounting.pld import privacy_loss_distribution as pld

from fedanon.core.errors import RefusedError
from fedanon.core.outputs.statistics.calibration import largest_rho
from fedanon.party.books import accounting
from fedanon.party.books import budget as books
from fedanon.party.books.budget import Budget, Cost


def gaussian(epsilon=1.0, delta=1e-6):
    return Cost(b"", "release", "statistics", epsilon, delta, largest_rho(epsilon, delta))


def other(epsilon=1.0, delta=0.0):
    return Cost(b"", "release", "statistics", epsilon, delta)


def admitted(budget, costs):
    """Those that fit when each is asked for in turn."""
    for number, cost in enumerate(costs, len(budget.charges())):
        with suppress(RefusedError):
            budget.charge(Cost(**vars(cost) | {"run": b"%d" % number}), b"")
    return budget.charges()


@pytest.mark.parametrize(
    ("limit", "way", "cost", "held"),
    [
        ((10, 1e-5), "rho", gaussian(), 71),
        ((10, 1e-5), "rho", other(), 10),
        ((10, 1e-5), "sums", gaussian(), 10),
        ((1, 1e-6), "rho", gaussian(), 1),
        ((10, 0), "rho", gaussian(), 0),
        ((10, 1e-5), "rho", gaussian(delta=0.1), 0),
    ],
)
def test_a_budget_holds_what_it_told_the_officer(tmp_path, limit, way, cost, held):
    budget = Budget(tmp_path, "data", *limit, way)
    assert budget.room_for(cost) == held
    assert len(admitted(budget, [cost] * (held + 1))) == held and budget.room_for(cost) == 0


def epsilon_of(charges, delta):
    """Each as the worst mechanism of its kind, composed by their privacy loss distributions."""
    grid = {"value_discretization_interval": 2e-3}
    joint = pld.identity(**grid)
    if rho := sum(charge.rho for charge in charges):
        joint = pld.from_gaussian_mechanism(1 / math.sqrt(2 * rho), **grid)
    for charge in (charge for charge in charges if not charge.rho):
        promise = common.DifferentialPrivacyParameters(charge.epsilon, charge.delta)
        joint = joint.compose(pld.from_privacy_parameters(promise, **grid))
    return joint.get_epsilon_for_delta(delta)


def dearest_mix(folder, seeds):
    """As a share of the budget's ε, with budgets that are filled to the brim."""
    shares = []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        limit = (float(rng.choice([2, 5, 10])), float(rng.choice([1e-5, 1e-4])))
        kinds = [gaussian(), gaussian(2, 1e-5), gaussian(0.5, 1e-9), other(), other(0.2), other(1, 1e-6)]
        chosen = rng.choice(len(kinds), 40, p=rng.dirichlet([2, 2, 1, 0.3, 0.3, 0.3]))
        charges = admitted(Budget(folder, str(seed), *limit), [kinds[kind] for kind in chosen] + [kinds[1]] * 15)
        shares.append(epsilon_of(charges, limit[1]) / limit[0])
    return max(shares)


def test_every_mix_that_is_admitted_is_within_the_budget(tmp_path):
    assert 0.85 < dearest_mix(tmp_path, range(12)) <= 1


def test_the_judge_finds_a_budget_that_charges_too_little(tmp_path, monkeypatch):
    monkeypatch.setattr(accounting, "_rounded_up", lambda epsilon: Fraction(0.75 * epsilon))
    assert dearest_mix(tmp_path, range(4)) > 1


def test_the_order_outlasts_a_change_of_the_limits(tmp_path):
    [first] = admitted(Budget(tmp_path, "data", 10, 1e-5), [gaussian()])
    _, second = admitted(Budget(tmp_path, "data", 50, 1e-3), [gaussian()])
    assert second.paid.order == first.paid.order and second.paid.delta == 0
    assert Budget(tmp_path, "data", 50, 2e-6).room_for(gaussian()) == 0


def test_charges_of_the_first_format_keep_what_they_cost(tmp_path):
    with closing(sqlite3.connect(tmp_path / "budget.sqlite")) as database, database:
        database.execute(books._FORMAT_1[0])
        row = ("data", b"run", "old", "statistics", "3.0", "1e-06", "2025-01-01T00:00:00+00:00", b"sent")
        database.execute("INSERT INTO charges VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
        database.execute("PRAGMA user_version = 1")
    budget = Budget(tmp_path, "data", 10, 1e-5)
    assert budget.spent() == (3, Fraction(1, 10**6)) and budget.stored(b"run") == b"sent"
    assert budget.room_for(other()) == 7 and 35 < budget.room_for(gaussian()) < 45
