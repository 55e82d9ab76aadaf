"""Two views are joined by their sensitive values. That harms after an override, and not within a series."""

import pytest

from fedanon.core.errors import InputError
from fedanon.core.release.load import load_release
from fedanon.scenarios.attacks import join
from fedanon.scenarios.attacks.stage import Stage
from fedanon.scenarios.hospitals import write_referrals


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    release, sites = write_referrals(tmp_path_factory.mktemp("referrals"), 400)
    return Stage.read(load_release(release), sites).with_view(randomness=0)


def test_joined_rows_narrow_persons_down_only_after_an_override(stage):
    (*overridden, loss), (*followed, follow_up_loss), (*refined, refined_loss) = join.attack(stage).rows.values()
    joined, few, narrowed, found = (share.count for share in overridden)
    assert joined > 100 and few > 50 and narrowed >= found > 0
    assert followed[0].count > 100 and [share.count for share in followed[1:]] == [0, 0, 0]
    assert [share.count for share in refined[1:]] == [0, 0, 0]
    assert follow_up_loss > max(loss, refined_loss)


def test_it_needs_ids_and_a_quasi_identifier_to_add(stage):
    columns = {name: stage.release.document["columns"][name] for name in ("age", "diagnosis")}
    with pytest.raises(InputError, match="Declare two"):
        join.attack(stage.with_tables(columns=columns))
    with pytest.raises(InputError, match="scope"):
        join.attack(stage.with_tables(person=None))
