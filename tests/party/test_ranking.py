"""Ids come out in the order of their bytes, by whichever way they are sorted. Ledgers' digests depend on it."""

import numpy as np
import pyarrow as pa
import pytest

from fedanon.party.sources import cells as cells_module
from fedanon.party.sources.cells import Cells
from fedanon.party.sources.mapping import Mapping
from fedanon.party.sources.ranking import ranked
from fedanon.party.tables.persons import read_ids


def drawn(letters, shortest, longest, prefix=""):
    """With repeats, in no order."""
    rng = np.random.default_rng(0)
    lengths = rng.integers(shortest, longest + 1, 1000)
    texts = [prefix + "".join(letters[at] for at in rng.integers(len(letters), size=length)) for length in lengths]
    return [texts[at] for at in rng.integers(len(texts), size=1500)]


DIGITS = "0123456789"
RANKED = {
    "of one length": drawn(DIGITS, 8, 8),
    "some begin others, or are empty": drawn(DIGITS, 0, 7),
    "with a prefix": drawn(DIGITS, 5, 9, "hospital-north/"),
    "too long to carry their place": drawn(DIGITS, 18, 18),
    "not ASCII": drawn("aéz字😀", 1, 3),
    "all alike": ["7"] * 5,
    "all empty": [""] * 3,
    "told apart by their start": drawn(DIGITS + "abcdef", 32, 64),
    "cut inside a letter": drawn("aéz字😀", 30, 40),
}
LEFT_TO_ARROW = {
    "two differ only at the end": [*drawn(DIGITS + "abcdef", 32, 32), "a" * 31 + "2", "a" * 31 + "1"],
    "too long": drawn(DIGITS, 1, 2, "x" * 40),
    "with zero bytes": drawn("a\0", 1, 4),
}


def in_chunks(texts):
    whole = pa.array(["first", *texts])
    return [whole[1:3], whole[3:3], whole[3:700], whole[700:]]


@pytest.mark.parametrize("kind", RANKED)
def test_ranks_follow_the_bytes(kind):
    texts = RANKED[kind]
    found, in_order = ranked(pa.chunked_array(in_chunks(texts))), sorted(set(texts), key=str.encode)
    assert found.distinct.to_pylist() == in_order
    assert [in_order[rank] for rank in found.ranks] == texts


@pytest.mark.parametrize("kind", LEFT_TO_ARROW)
def test_what_a_number_cannot_hold_is_not_ranked(kind):
    assert ranked(pa.chunked_array(in_chunks(LEFT_TO_ARROW[kind]))) is None


@pytest.mark.parametrize("many", [0, cells_module.MANY_TEXTS])
@pytest.mark.parametrize(
    "texts", [*RANKED.values(), *LEFT_TO_ARROW.values(), drawn("aAbB ", 1, 6)], ids=[*RANKED, *LEFT_TO_ARROW, "merged"]
)
def test_a_large_column_gives_the_ids_that_a_small_one_does(texts, many, monkeypatch):
    monkeypatch.setattr(cells_module, "MANY_TEXTS", many)
    cells = Cells.of(chunk.dictionary_encode() for chunk in in_chunks(texts))
    assert cells.texts.take(cells.index).to_pylist() == texts and len(cells.texts) == len(set(texts))
    ids, meant = read_ids(cells, Mapping()), [text.strip().lower() for text in texts]
    assert ids.of(np.arange(len(texts))).tolist() == meant
    assert ids.cells.texts.to_pylist() == sorted(set(meant), key=str.encode)
