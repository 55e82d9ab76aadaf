"""On real nodes, a person's value is drawn once and paid for once, whatever happens to the view or the site."""

import re
import secrets
from collections import Counter

import pytest

from fedanon.core.errors import InputError, RefusedError
from fedanon.core.release.load import release_from_toml
from fedanon.party.books.ledger import Ledger
from fedanon.party.books.view_rows import ViewRows
from fedanon.party.outputs.deniable import require_deniable
from fedanon.party.outputs.sides import forecast
from fedanon.party.outputs.view import draws, held
from fedanon.party.sources.mapping import Mapping
from tests.support.consortium import LINKED, STATISTICS, Consortium, text_of, values_in

ODD = [str(number) for number in range(1, 400, 2)]


def with_flag(name, view="", added=(), k=4, person=LINKED):
    flag = f'odd = {{ role = "sensitive", type = "flag", from = "lab11", equals = {ODD}, randomize = 1 }}\n'
    return text_of(name, view, added, person, k=k).replace("[view]", f"{flag}[view]")


NEW, FINER = with_flag("monthly", 'persons = "new"'), with_flag("finer", k=3)


def published(files):
    heading, *rows = (line.split(",") for line in files["view.csv"].decode().splitlines())
    return Counter(row[heading.index("odd") - len(heading)] for row in rows)


def stored(consortium, site):
    """By person, what the site shared for its latest view."""
    ledger = consortium.book(site).ledger
    rows = ViewRows.unpacked(ledger.rows(ledger.entries()[-1].proposal.id))
    return dict(zip(rows.table.codes["tag"].tolist(), rows.table.codes["odd"].tolist(), strict=True))


def spent(consortium):
    return [consortium.book(site).budget.spent()[0] for site in consortium.held]


def override(consortium, text):
    for site in consortium.held:
        consortium.officer(site).overrides.grant(consortium.book(site), release_from_toml(text).digest, "Agreed")


def foreseen(consortium, text):
    book = consortium.book("a")
    return forecast(release_from_toml(text), consortium.roster.sites, book.ledger, book.budget)


def test_a_retry_a_repeat_and_an_overridden_second_view_show_no_second_draw(tmp_path):
    consortium, first = Consortium(tmp_path, persons=40, checked=True), with_flag("first")

    async def scenario():
        await consortium.stop_at(first, "view/level 2")
        drawn = {site: stored(consortium, site) for site in "abc"}
        assert spent(consortium) == [1] * 3
        assert 20 < sum(value != person % 2 for own in drawn.values() for person, value in own.items()) < 85
        files = await consortium.launch(first)
        assert published(files) == Counter(("no", "yes", "?")[one] for own in drawn.values() for one in own.values())
        assert (await consortium.launch(first))["view.csv"] == files["view.csv"]
        assert spent(consortium) == [1] * 3

        ledger = consortium.book("a").ledger
        ledger.drop_rows(ledger.entries()[0].proposal.id)
        override(consortium, FINER)
        assert any("charged again" in one.text for one in foreseen(consortium, FINER))
        assert published(await consortium.launch(FINER)) == published(files)
        assert {site: stored(consortium, site) for site in "abc"} == drawn
        await consortium.launch(FINER)
        assert spent(consortium) == [2] * 3

    consortium.test(scenario)


def test_that_test_sees_a_site_that_draws_afresh(tmp_path, monkeypatch):
    monkeypatch.setattr(held, "randomized", lambda *own: draws.randomized(*own[:2], secrets.token_bytes(32)))
    consortium = Consortium(tmp_path, persons=40)

    async def scenario():
        await consortium.launch(with_flag("first"))
        drawn = stored(consortium, "a")
        override(consortium, FINER)
        await consortium.launch(FINER)
        assert stored(consortium, "a") != drawn

    consortium.test(scenario)


def test_new_persons_and_follow_ups_are_free_and_an_override_must_fit_the_budget(tmp_path):
    consortium = Consortium(tmp_path, persons=20, budget=1.5)

    async def scenario():
        await consortium.launch(NEW)
        for site in "abc":
            consortium.admit(site, 10)
        assert not any(one.refuses for one in foreseen(consortium, NEW))
        second = await consortium.launch(NEW, "second")
        consortium.withdraw("a", 60)
        third = await consortium.launch(with_flag("third", 'follows = "second"', ["lab0"]), "third")
        assert published(third) == published(second) and published(second).total() == 30
        for site in "abc":
            consortium.admit(site, 10)
        fourth = await consortium.launch(with_flag("fourth", 'follows = "third"', ["lab0"]))
        assert (published(fourth) - published(third)).total() == 30 and spent(consortium) == [1] * 3

        override(consortium, FINER)
        with pytest.raises(RefusedError, match=r"Randomising is refused by a, b, c: .* has 0\.5 left"):
            await consortium.launch(FINER)
        assert len(consortium.book("a").ledger.entries()) == 4 and spent(consortium) == [1] * 3

        again = with_flag("fifth", 'follows = "third"', ["lab0"])
        with pytest.raises(InputError, match="defined differently"):
            release_from_toml(again.replace("randomize = 1", "randomize = 2"), tmp_path)
        with pytest.raises(InputError, match="cannot add a randomised column"):
            release_from_toml(again.replace("odd =", "other =").replace("lab11", "lab10"), tmp_path)

    consortium.test(scenario)


def test_nothing_is_charged_unless_all_draws_and_the_statistics_fit_together(tmp_path):
    consortium = Consortium(tmp_path, budget=1.5)
    both = NEW + STATISTICS

    async def scenario():
        assert any(one.refuses for one in foreseen(consortium, both))
        with pytest.raises(RefusedError, match="needs ε = 2"):
            await consortium.launch(both)
        second = 'even = { role = "sensitive", type = "flag", from = "lab10", equals = ["2"], randomize = 1 }\n'
        with pytest.raises(RefusedError, match="needs ε = 2"):
            await consortium.launch(NEW.replace("[view]", f"{second}[view]"))
        assert spent(consortium) == [0] * 3 and not consortium.book("a").ledger.entries()

    consortium.test(scenario)


def test_a_restored_site_draws_the_same_and_is_charged_once_also_if_it_joined_later(tmp_path):
    consortium = Consortium(tmp_path, persons=30)

    async def scenario():
        backups = {"b": consortium.backup("b", by_command=True)}
        await consortium.launch(NEW)
        await consortium.join("d", 30)
        backups["d"] = consortium.backup("d", by_command=True)
        consortium.admit("a", 10)
        await consortium.launch(NEW)
        drawn = {site: stored(consortium, site) for site in backups}
        for site, backup in backups.items():
            await consortium.restore(site, backup)
            consortium.admit(site, 1)  # so that its rows of those views are lost
        with pytest.raises(RefusedError, match="The books at b, d are behind"):
            await consortium.launch(NEW)
        for site in backups:
            consortium.officer(site).catching_up.catch_up()
        assert spent(consortium) == [1] * 4
        override(consortium, FINER)
        await consortium.launch(FINER)
        assert all(drawn[site].items() < stored(consortium, site).items() for site in backups)
        assert spent(consortium) == [2] * 4

    consortium.test(scenario)


def test_a_refinement_copies_the_draws_at_no_charge(tmp_path):
    consortium = Consortium(tmp_path, persons=40)

    async def scenario():
        first = await consortium.launch(with_flag("first", k=16), "first")
        finer = await consortium.launch(with_flag("finer", 'follows = "first"\nrefine = true'))
        assert finer["partition.json"].count(b'"class"') > first["partition.json"].count(b'"class"')
        assert published(finer) == published(first) and spent(consortium) == [1] * 3
        shares = [re.search(b"Corrected share.*?</table>", one["report.html"], re.DOTALL)[0] for one in (first, finer)]
        assert shares[0] == shares[1]

    consortium.test(scenario)


def test_no_later_release_reads_a_randomised_source_without_an_epsilon(tmp_path):
    consortium, exact = Consortium(tmp_path, persons=20), text_of("exact", added=["lab11"])
    model = text_of("fit", None, ["lab11"]).replace(STATISTICS, '[[model]]\nname = "m"\nkind = "table"\n')
    model = model.replace("quasi", "statistic").replace("sensitive", "statistic") + 'columns = ["lab11"]\n'
    by_cohort = text_of("chosen", "[cohort]\nlab11 = { max = 30 }").replace(
        "[view]", 'lab11 = { role = "statistic", type = "number", min = 0, max = 2000 }\n[view]'
    )

    async def scenario():
        assert not any(one.refuses for one in foreseen(consortium, model))
        await consortium.launch(with_flag("first"))
        for text in (model, exact, by_cohort):
            if "[view]" in text:
                override(consortium, text)
            assert [one.refuses and not one.override_helps for one in foreseen(consortium, text)] == [True]
            with pytest.raises(RefusedError, match="reads a source that was randomised in first"):
                await consortium.launch(text)
        book, renamed = consortium.book("a"), release_from_toml(model.replace("lab11", "other"))
        copy = Ledger(book.ledger.path.parent, "copy", consortium.dataset_of("a").source)
        require_deniable(renamed, book.ledger)
        with pytest.raises(RefusedError, match="was randomised"):
            require_deniable(renamed, book.ledger, Mapping(columns={"other": "lab11"}).heading)
        with pytest.raises(RefusedError, match="was randomised"):
            require_deniable(release_from_toml(model), copy)

        for site in "abc":
            consortium.admit(site, 10)
        later = await consortium.launch(text_of("later", 'persons = "new"', ["lab11"], statistics=True))
        assert values_in(later, "lab11") == list(range(60, 90))

    consortium.test(scenario)
