"""Refinements in a consortium's life, on real nodes. Each person's `tag` and added values are their own number."""

import csv
import io

import pytest

from fedanon.core.errors import RefusedError
from fedanon.core.release.series import verify
from tests.support.consortium import BY_SITE, LINKED, Consortium, text_of, values_in

FIRST = {"view": "insiders = 0", "k": 12}


def later(name, of, *added, refine=False, k=3, **options):
    keys = f'insiders = 0\nfollows = "{of}"\n' + "refine = true" * refine
    return text_of(name, keys, added, k=k, **options)


def classes_in(files, column):
    """By person, their class."""
    rows = csv.DictReader(io.StringIO(files["view.csv"].decode()))
    return {int(row[column]): row["class"] for row in rows if row[column].isdigit()}


def test_a_refinement_is_repeated_caught_up_on_and_followed(tmp_path):
    consortium = Consortium(tmp_path, checked=True)

    async def scenario():
        await consortium.launch(text_of("first", **FIRST), "first")
        backup, text = consortium.backup("b"), later("second", "first", "lab0", refine=True)
        second = await consortium.launch(text, "second")
        classes = classes_in(second, "lab0")
        assert (
            len(classes) == 30 and len(set(classes.values())) > 3 and b"now in a smaller class" in second["report.html"]
        )
        assert (await consortium.launch(text))["coarse-view.csv"] == second["coarse-view.csv"]
        await consortium.restore("b", backup)
        with pytest.raises(RefusedError, match="are behind"):
            await consortium.launch(later("third", "second", "lab0", "lab1"))
        assert "stored again" in consortium.officer("b").catching_up.catch_up()[0]
        assert classes_in(await consortium.launch(later("third", "second", "lab0", "lab1"), "third"), "lab1") == classes
        assert "are one series" in verify([tmp_path / name for name in ("first", "second", "third")]).checked[-1]

    consortium.test(scenario)


@pytest.mark.parametrize("person", [LINKED, BY_SITE], ids=["linked", "by site"])
def test_a_site_that_has_lost_a_refinement_puts_nobody_in_a_wrong_class(tmp_path, person):
    consortium = Consortium(tmp_path)

    async def scenario():
        await consortium.launch(text_of("first", **FIRST, person=person), "first")
        backup = consortium.backup("b")
        second = await consortium.launch(later("second", "first", "lab0", refine=True, person=person), "second")
        await consortium.restore("b", backup)
        consortium.discharge("b", [10])
        third = later("third", "second", "lab0", "lab1", person=person)
        with pytest.raises(RefusedError, match="are behind"):
            await consortium.launch(third)
        assert "rows are lost" in consortium.officer("b").catching_up.catch_up()[0]
        with pytest.raises(RefusedError, match="which new cuts would need"):
            await consortium.launch(later("finer", "second", "lab0", refine=True, k=2, person=person))
        files = await consortium.launch(third, "third")
        assert values_in(files, "lab1") == [*range(10), *range(20, 30)] and values_in(files) == values_in(second)
        files = await consortium.launch(later("fourth", "third", "lab2", person=person))
        assert values_in(files, "lab2") == [*range(10), *range(20, 30)]

    consortium.test(scenario)


def test_no_refinement_crosses_an_abandoned_one(tmp_path):
    consortium = Consortium(tmp_path)

    async def scenario():
        await consortium.launch(text_of("first", **FIRST), "first")
        await consortium.stop_at(later("second", "first", refine=True), "view/tree 1 cuts/level 2")
        for site in "abc":
            books, book = consortium.officer(site).books, consortium.book(site)
            books.abandon(book, books.views(book)[-1])
        await consortium.launch(later("third", "first", "lab0", k=12), "third")
        with pytest.raises(RefusedError, match="was a refinement too"):
            await consortium.launch(later("fourth", "third", refine=True, k=4))

    consortium.test(scenario)


def test_a_tree_of_a_retired_site_is_not_cut(tmp_path):
    consortium = Consortium(tmp_path)

    async def scenario():
        first = await consortium.launch(text_of("first", **FIRST), "first")
        await consortium.leave("a")
        for site in "bc":
            consortium.officer(site).retiring.retire(consortium.book(site), "a", "It has closed")
        files = await consortium.launch(later("second", "first", "lab0", refine=True))
        assert classes_in(files, "tag") == classes_in(first, "tag") and b"tree 1 cuts" not in files["opened.jsonl"]
        assert values_in(files, "lab0") == list(range(10, 30))

    consortium.test(scenario)
