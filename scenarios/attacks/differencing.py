"""Telling one person's secret from two fits whose persons differ by that one.

The attacker reads every sum of both logs, and is even told how the secret would move each. They weigh each by that and
by its noise, which is the best that can be done against Gaussian noise. The sums have the real bounds and blur.
One fit is enough where the attacker knows all other rows' parts, as of a column that is 0 for everyone else.
"""

import json
from dataclasses import dataclass

import numpy as np

from fedanon.core.arrays import Floats
from fedanon.core.outputs.models.course import Course
from fedanon.core.outputs.models.protection import Protection
from fedanon.core.outputs.models.questions import Score
from fedanon.core.outputs.models.study import Study, study_of
from fedanon.core.release.load import release_from_toml
from fedanon.party.outputs.models.rows import Arrays
from fedanon.scenarios.attacks.stage import Result
from fedanon.scenarios.fitting import fresh_seeds, sites_of

SITES, PERSONS, FITS = 3, 400, 100  # persons at each site, and fits of each case
AIMED = [f"x{number}" for number in range(10)]
OWN = [f"n{number}" for number in range(60)]  # numbers that are 0 for all but the person
_GUESSES = 20_000
_USUAL, _EXACT = Protection(SITES), Protection(SITES, blur=0, of_sampling_error=0, units=2**20)


@dataclass(frozen=True)
class Aim:
    """What is fitted. The secret is the person's outcome, or else whether they are in the cohort at all."""

    keys: dict[str, object]
    is_outcome: bool = True

    @property
    def study(self) -> Study:
        flags = [f'{name} = {{ role = "statistic", type = "category", values = [0, 1] }}' for name in ("died", *AIMED)]
        days = 'days = { role = "statistic", type = "number", min = 0, max = 999 }'
        return _study_of([*flags, days], self.keys)


def _study_of(columns: list[str], keys: dict[str, object]) -> Study:
    lines = [f"{key} = {json.dumps(value)}" for key, value in ({"name": "aimed"} | keys).items()]
    return study_of(release_from_toml("\n".join(['name = "a"\n[columns]', *columns, "[[model]]", *lines])))


ONE_TERM = Aim({"kind": "logistic", "event": "died", "covariates": AIMED[:1]})
TEN_TERMS = Aim(ONE_TERM.keys | {"covariates": AIMED})
AIMS = {
    "one aimed term, Cox": Aim(ONE_TERM.keys | {"kind": "cox", "time": "days"}),
    "a table of ten columns, by outcome": Aim({"kind": "table", "columns": AIMED, "by": ["died"]}),
    "ten aimed terms": TEN_TERMS,
    "ten aimed terms: in the cohort?": Aim(TEN_TERMS.keys, is_outcome=False),
}


def attack(fits: int = FITS) -> Result:
    one_term = evidence(ONE_TERM, fits)
    rows = {"exact sums, one aimed term": guessed(evidence(ONE_TERM, 1, _EXACT))}
    rows |= {"one aimed term": guessed(one_term), "one aimed term, ten times over": guessed(one_term, 10)}
    rows |= {name: guessed(evidence(aim, fits)) for name, aim in AIMS.items()}
    rows |= {f"one fit of {len(OWN)} numbers that only they have": from_one_fit(fits // 2)}
    return Result(
        f"Among {SITES * PERSONS:,} persons, the attacker knows one to have ten traits that one in twenty has. They "
        "get a fit with that person and one without, and guess the person's outcome, which is an even chance.",
        ("a launcher", "a site", "a site that knows all other rows, from one fit"),
        {name: tuple(f"{share:.0%}" for share in shares) for name, shares in rows.items()},
        "Each figure is how often the guess is right, to within a few points. The blur weakens a hint and does not "
        "remove it, so a site's officer sees every fit beside the earlier ones, and its policy caps their number.",
    )


def evidence(aim: Aim, fits: int, protection: Protection = _USUAL) -> Floats:
    """What fits say for the secret being yes: as (outsider or site; no such person, no or yes; fits)."""
    study, random = aim.study, np.random.default_rng(1)
    others = [
        {name: (random.random(PERSONS) < 0.05).astype(int) for name in AIMED}
        | {"died": random.integers(2, size=PERSONS), "days": random.integers(1000, size=PERSONS)}
        for _ in range(SITES)
    ]

    def with_target(died: int) -> list[Arrays]:
        target = dict.fromkeys(AIMED, 1) | {"died": died, "days": 500}
        return [*others[:-1], {name: np.append(codes, target[name]) for name, codes in others[-1].items()}]

    cases = [list(others), with_target(0) if aim.is_outcome else list(others), with_target(1)]
    # The cases share their draws, so that their means differ by the secret alone. `guessed` pairs them at random.
    seeds = [fresh_seeds(SITES) for _ in range(fits)]
    exact = np.array([_read_log(study, rows, _EXACT, seeds[0]) for rows in cases]).swapaxes(0, 1)
    blurred = np.array([[_read_log(study, rows, protection, own) for own in seeds] for rows in cases])
    said = []
    for logs, (without, no, yes) in zip(np.moveaxis(blurred, 2, 0), exact, strict=True):
        weights = (yes - no) / (logs.var(axis=1).mean(axis=0) + 1e-6)
        said.append((logs - np.array([without, (no + yes) / 2, (no + yes) / 2])[:, None]) @ weights)
    return np.array(said)


def guessed(said: Floats, times: int = 1) -> tuple[float, ...]:
    """How often each attacker is right. Fits are independent, so any two make a pair, and any pairs a series."""
    random = np.random.default_rng(1)

    def right(own: Floats, needs_pair: bool) -> float:
        without, no, yes = (random.choice(fits, (_GUESSES, times)).sum(axis=1) for fits in own)
        return float(np.mean([no < without * needs_pair, yes > without * needs_pair]))

    return right(said[0], True), right(said[1], True), right(said[1], False)


def from_one_fit(fits: int) -> tuple[float, ...]:
    """How often each attacker is right who has defined numbers that are 1 for the person, and else 0.

    All that their scores hold is the person's terms, which follow from the log, times the outcome less its chance.
    """
    numbers = [f'{name} = {{ role = "statistic", type = "number", min = 0, max = 1 }}' for name in OWN]
    died = 'died = { role = "statistic", type = "category", values = [0, 1] }'
    study = _study_of([died, *numbers], ONE_TERM.keys | {"covariates": OWN})
    random, right = np.random.default_rng(1), []
    for _ in range(fits):
        outcomes = random.integers(2, size=(SITES, PERSONS))
        rows = [dict.fromkeys(OWN, np.zeros(PERSONS, int)) | {"died": own} for own in outcomes]
        rows[-1] |= dict.fromkeys(OWN, (np.arange(PERSONS) == 0).astype(int))
        course, sites, said = Course(study, _USUAL), sites_of(study, rows, _USUAL), np.zeros(2)
        while course.questions:
            sent = np.array([site.blurred(len(course.rounds), course.questions) for site in sites])
            if isinstance(question := course.questions[0], Score):
                apart = np.diag(question.basis.mixing)
                terms, chance = apart / apart.max(), (1 + np.tanh(question.coefficients @ apart / 2)) / 2
                scores = np.array([sent.sum(axis=0), sent[1:].sum(axis=0)])[:, : len(OWN)] / _USUAL.units
                said += (scores - terms * (0.5 - chance)) @ terms
            course.take(sent.sum(axis=0).tolist())
        right.append((said > 0) == outcomes[-1, 0])
    launcher, site = np.mean(right, axis=0).tolist()
    return launcher, site, site


def _read_log(study: Study, rows: list[Arrays], protection: Protection, seeds: list[bytes]) -> Floats:
    """Every sum of one fit: as anyone sees it, and less what the first site sent.

    Newton's rounds are averaged, once each score is carried back to coefficients of 0 along the information.
    """
    course, sites = Course(study, protection), sites_of(study, rows, protection, seeds)
    once, rounds, coefficients = [], [], []
    while course.questions:
        sent = np.array([site.blurred(len(course.rounds), course.questions) for site in sites])
        seen = np.array([sent.sum(axis=0), sent[1:].sum(axis=0)]) / protection.units
        if isinstance(question := course.questions[0], Score):
            rounds.append(seen)
            coefficients.append(question.coefficients * question.weight / question.residual)
        else:
            once.append(seen)
        course.take(sent.sum(axis=0).tolist())
    if rounds:
        mean, size = np.mean(rounds, axis=0), len(coefficients[0])
        upper, information = np.triu_indices(size), np.zeros((2, size, size))
        information[:, *upper] = information[:, *upper[::-1]] = mean[:, size : -Score.EXTRAS]
        mean[:, :size] += information @ np.mean(coefficients, axis=0)
        once.append(mean)
    return np.concatenate(once, axis=1)
