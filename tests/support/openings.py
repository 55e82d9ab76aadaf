"""What the trustees really open while a view is made, beside what a reader can work out from its files."""

from contextlib import contextmanager

import pytest

from fedanon.core.outputs.view.files.read import read_view
from fedanon.crypto.four_seats import FourSeats
from fedanon.crypto.three_seats import ThreeSeats
from fedanon.scenarios.attacks.replay import Replay
from tests.support.joint import joint_view, verify_view
from tests.support.world import World


@contextmanager
def raw_openings():
    """Every value that the first seat turns from shares into a number, whether or not it is logged."""
    values = []

    def noting(honest):
        async def opened(engine, secret):
            found = await honest(engine, secret)
            if engine.seat == 0:
                values.extend(found.ravel().tolist())
            return found

        return opened

    with pytest.MonkeyPatch.context() as patch:
        for name in ("open_bits", "open_sums"):
            for engine in (ThreeSeats, FourSeats):
                patch.setattr(engine, name, noting(getattr(engine, name)))
        yield values


def implied_openings(release, files, sites):
    """The same values, from the published files alone."""
    values, replay = [], Replay(read_view(release, files), sites)

    def noting(honest):
        async def answered(*arguments):
            found = await honest(*arguments)
            values.extend([int(found)] if isinstance(found, bool) else found.tolist())
            return found

        return answered

    for name in ("feasible", "has_layer", "winners", "answer", "rounded"):
        setattr(replay, name, noting(getattr(replay, name)))
    replay.grown()
    return values


def checked_view(release, rows, world=None, **options):
    """As `joint_view`, once the files have been shown to verify, and to imply all that was opened."""
    world = world or World(max(int(rows[:, -1].max()) + 1, 2))
    with raw_openings() as opened:
        files = joint_view(release, rows, world, **options)
    if files:
        verify_view(release, files)
        assert opened == implied_openings(release, files, len(world.seating.sites))
    return files


def published(files):
    """Without the log, whose lines depend on how the classes were batched."""
    return files and {name: data for name, data in files.items() if name != "opened.jsonl"}
