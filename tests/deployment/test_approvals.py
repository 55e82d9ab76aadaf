"""A request that has begun makes its own view and no other, and keeps its approval only while that stands."""

import asyncio

import pytest

from fedanon.core.errors import Interrupted, MemberError, RefusedError
from fedanon.core.net import seat
from fedanon.core.net.outcome import outcome_of
from fedanon.core.net.request import make_offer, read_offer
from fedanon.core.release.load import release_from_toml
from fedanon.party.books.fits import Fits
from fedanon.party.books.ledger import Ledger
from fedanon.protos.relay_pb2 import Outcome
from tests.deployment.test_healing import SITES, at_step
from tests.support.federation import Federation, soon, write_patients
from tests.support.releases import PERSON, STUDY

NEW = STUDY + 'persons = "new"\n' + PERSON


def fit_of(name):
    sex = 'sex = { role = "statistic", type = "category", values = ["F", "M"] }'
    return f'name = "fit"\n[columns]\n{sex}\n[[model]]\nname = "{name}"\nkind = "table"\ncolumns = ["sex"]'


@pytest.fixture
def federation(tmp_path):
    return Federation(tmp_path, SITES, person="id")


def twins(federation):
    """A store of approvals, and two requests for one release that have both begun on one approval."""
    hub, release, approvals = (
        federation.homes["hub"].member(),
        release_from_toml(STUDY),
        federation.approvals("north"),
    )
    jobs = [read_offer(federation.roster, *make_offer(hub, release, SITES, "patients")) for _ in range(2)]
    approvals.approve(jobs[0], "officer")
    for job in jobs:
        federation.runs("north").start(job, "officer")
    return approvals, *jobs


def is_approved(approvals, job):
    state = approvals.state_of(job)
    return bool(state.officers or state.resumes)


def test_a_request_that_was_begun_and_set_aside_cannot_run_after_its_twin_has_used_the_approval(federation):
    approvals, earlier, later = twins(federation)
    federation.runs("north").finish(later, Outcome(), {}, federation.folder)
    assert is_approved(approvals, later) and not is_approved(approvals, earlier)


@pytest.mark.parametrize("by", ["officer", "coordinator"])
def test_refusing_one_request_takes_the_approval_from_its_twin(federation, by):
    approvals, earlier, later = twins(federation)
    if by == "officer":
        approvals.refuse(earlier, RefusedError("No."), by)
    else:
        federation.runs("north").conclude(earlier.id, outcome_of(RefusedError("It was cancelled.")))
    assert not is_approved(approvals, later)


def test_the_late_end_of_one_request_does_not_reset_the_counts_of_its_twin(federation):
    _, earlier, later = twins(federation)
    for job in (earlier, later):
        federation.runs("north").finish(job, Outcome(), {}, federation.folder)
    assert [federation.runs("north").conclude(job.id, Outcome()) for job in (earlier, later)] == [
        (later.subject, 4),
        (later.subject, 0),
    ]


def approved(federation, text, dataset="patients"):
    hub, approvals = federation.homes["hub"].member(), federation.approvals("north")
    run, offer = make_offer(hub, release_from_toml(text), SITES, dataset)
    approvals.receive(job := read_offer(federation.roster, run, offer), offer)
    approvals.approve(job, "officer")
    return job


def test_a_fit_needs_a_yes_that_was_given_after_every_earlier_fit(federation):
    approvals, runs = federation.approvals("north"), federation.runs("north")
    first, beside, view = (approved(federation, text) for text in (fit_of("a"), fit_of("b"), STUDY))
    elsewhere = approved(federation, fit_of("b"), "visits")
    runs.start(first, "officer")
    assert [is_approved(approvals, job) for job in (first, beside, view, elsewhere)] == [True, False, True, True]
    meanwhile = approved(federation, fit_of("c"))
    runs.finish(first, outcome_of(Interrupted("The hub is gone.")), {}, None)
    assert is_approved(approvals, first) and not is_approved(approvals, meanwhile)
    assert approvals.granted()[first.subject] == (first.release.name, "officer")
    # Nor can one be begun and set aside.
    runs.start(approved(federation, fit_of("b")), "officer")
    assert not is_approved(approvals, first) and federation.events("north").count("revoked") == 3


def test_a_fit_that_is_broken_off_is_not_launched_again_on_the_same_yes(tmp_path, monkeypatch):
    """Any site could say that it has no stopped fit, and so have all draw new noise."""
    federation = Federation(tmp_path, allow_models=True, columns={"sex": ["statistic"]})

    async def break_off(ctx):
        raise MemberError("The disk is full.")

    async def scenario():
        with monkeypatch.context() as patch, pytest.raises(MemberError, match="disk is full"):
            at_step(patch, "west", "model/round 2", break_off)
            await federation.release(fit_of("a"), approve=True)
        run = await federation.submit(fit_of("a"))
        with pytest.raises(MemberError, match=r"north.* to approve"):
            await federation.collect(run, wait=1.5)
        await federation.approve(run)
        assert "model-a.csv" in await federation.collect(run)
        assert [one.state for one in Fits(federation.homes["north"].state, "patients").entries()] == ["done"]

    federation.test(scenario)


def test_what_a_policy_approved_does_not_resume_once_that_policy_asks_for_an_officer(federation, monkeypatch):
    async def scenario():
        reached = asyncio.Event()
        with monkeypatch.context() as patch:
            at_step(patch, "north", "view/level 1 winners", lambda ctx: reached.set() or asyncio.sleep(60))
            run = await federation.submit(NEW)
            await soon(reached.is_set)
            await federation.stop("north")
        federation.policies["north"] = federation.policies["north"].model_copy(update={"approve": "manual"})
        await federation.start("north")
        await soon(lambda: federation.events("north").count("requested") == 2)
        with pytest.raises(MemberError, match="north to approve"):
            await federation.collect(run, wait=1.5)
        await federation.approve(run, ["north"])
        assert "view.csv" in await federation.collect(run)

    federation.test(scenario)


@pytest.mark.parametrize("fault", ["dies", "fails"])
def test_a_view_that_only_the_sites_got_is_made_again_before_later_persons(federation, monkeypatch, fault):
    make_release = seat.make_release

    def states():
        return [[entry.state for entry in Ledger(federation.homes[site].state, "patients").entries()] for site in SITES]

    async def lost_at_the_hub(ctx, *rest):
        files = await make_release(ctx, *rest)
        if ctx.me == "hub":
            await soon(lambda: all("done" in federation.events(site) for site in SITES))
            await asyncio.sleep(60 if fault == "dies" else 0)
            raise MemberError("The disk is full.")
        return files

    async def scenario():
        with monkeypatch.context() as patch:
            patch.setattr(seat, "make_release", lost_at_the_hub)
            run = await federation.submit(NEW)
            await soon(lambda: all("done" in federation.events(site) for site in SITES))
        for source in federation.sources.values():
            write_patients(source, 70)
        if fault == "dies":
            await federation.stop("hub")
            await federation.start("hub")
        else:
            with pytest.raises(MemberError, match="disk is full"):
                await federation.collect(run)
            await soon(lambda: states() == [["started"]] * 2, 10)
            await federation.approve(run := await federation.submit(NEW))
        first = await federation.collect(run, wait=15)
        assert first["view.csv"] == (federation.copies()["north"][0] / "view.csv").read_bytes()
        later = await federation.release(NEW)
        assert [files["view.csv"].count(b"\n") - 1 for files in (first, later)] == [80, 60]
        assert states() == [["finished"] * 2] * 2

    federation.test(scenario)
