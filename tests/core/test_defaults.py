"""One set of defaults, whatever a release's `format`. Only a signed manifest is read as it was once meant."""

import json

import pytest

from fedanon.core.errors import InputError
from fedanon.core.outputs.view.settings import may_have_layer
from fedanon.core.outputs.view.together import linked_groups
from fedanon.core.release.load import parse_release, parse_signed_release, release_from_toml
from tests.support.releases import COLUMNS, PERSON, STATISTICS, STUDY, VIEW, private_text

STAY = '[columns.stay]\nrole = "sensitive"\ntype = "number"\nmin = 0\nmax = 9\n'
# What each had with `format = 2` in the version that stored ledgers know them from.
DIGESTS = {
    STUDY + 'form = "centroid"': "6908e0d1543572ed",
    COLUMNS + PERSON + "[view]\nk = 5\nbounds = 'cuts'\n": "9f90905be6ff35c6",
    COLUMNS + STATISTICS: "a76ca8a1f3c1fc68",
    private_text(): "c41df21e4000379b",
}


def without(release, *keys, table="view"):
    """The travelling form of a launcher that leaves keys out."""
    document = {key: value for key, value in release.document.items() if key != "format"}
    document[table] = {key: value for key, value in document[table].items() if key not in keys}
    return json.dumps(document, separators=(",", ":")).encode()


@pytest.mark.parametrize("first", ["", "format = 1", "format = 2"])
@pytest.mark.parametrize("text", DIGESTS, ids=["view", "linked", "statistics", "private"])
def test_every_format_gives_the_digest_that_ledgers_know(first, text):
    assert release_from_toml(f"{first}\n{text}").digest.hex()[:16] == DIGESTS[text]


def test_the_second_algorithm_may_be_named_and_no_other():
    assert release_from_toml(STUDY + "algorithm = 2").digest == release_from_toml(STUDY).digest
    for number in (1, 3):
        with pytest.raises(InputError, match=r"view\.algorithm.*Delete this line"):
            release_from_toml(f"{STUDY}algorithm = {number}")


def test_a_launcher_that_leaves_keys_out_gets_the_same_defaults():
    release = release_from_toml(STUDY)
    travelled = parse_release(without(release, "algorithm", "randomness", "means"))
    assert (travelled.view.randomness, travelled.view.means, travelled.digest) == (1, True, release.digest)


def test_a_launcher_must_make_the_choices_that_a_file_must():
    release = release_from_toml(COLUMNS + STAY + PERSON + VIEW + "together = []")
    with pytest.raises(InputError, match=r"together = \[\]"):
        parse_release(without(release, "together"))
    with pytest.raises(InputError, match=r"confirm = \[\]"):
        parse_release(without(release, "confirm", table="person"))


def test_a_signed_release_keeps_its_bytes_and_its_meaning():
    release = release_from_toml(COLUMNS + STAY + VIEW + "together = []")
    data = without(release, "algorithm", "randomness", "means", "together")
    older, newer = parse_signed_release(data), parse_signed_release(release.canonical)
    assert (older.canonical, older.view.randomness, older.view.means) == (data, 0.125, False)
    assert (newer.digest, newer.view.randomness, newer.view.means) == (release.digest, 1, True)
    assert [[column.name for column in group] for group in linked_groups(older)] == [["diagnosis", "stay"]]
    assert not linked_groups(newer) and may_have_layer(newer) and not may_have_layer(older)
