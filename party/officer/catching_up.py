"""A site whose books are behind enters the views and charges that the other sites have told it of."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, cast

from fedanon.core.errors import DataError, InputError
from fedanon.core.outputs import is_count
from fedanon.core.page.wording import counted
from fedanon.core.release.folder import keep_copy
from fedanon.core.spec.release import Release
from fedanon.core.text import printable
from fedanon.party.books import budget, fits, ledger
from fedanon.party.books.budget import Budget
from fedanon.party.books.history import History, JointRun
from fedanon.party.books.ledger import Ledger
from fedanon.party.books.receipts import Seen
from fedanon.party.officer.books import Books

if TYPE_CHECKING:
    from fedanon.party.books.missed import MissedItem
    from fedanon.party.outputs.view.missed import MissedView
    from fedanon.party.tables.table import Table

_STATES = {"finished": "A view", "started": "A view that stopped", "abandoned": "A view that was abandoned"}
_CHARGES = "The charges and fits are added to this site's books, even beyond what its policy allows."
_VIEWS = [
    "For each view, today's export is compared with the one that it read, and so is any older export that you give. "
    "If one is the same, nothing is lost.",
    "Otherwise everyone whom the site holds today, or lists as withdrawn, counts as published, and so is never in a "
    "view as a new person. A follow-up then counts this site's persons of that view as having left, and a view that "
    "stopped must be abandoned.",
    "Without that export, a patient who was in the view and has left the export since cannot be recognised, and could "
    "be published again.",
]


@dataclass(frozen=True)
class Missed:
    """One view or charge that the site took part in, and that its books lack."""

    name: str  # of its release
    dataset: str
    time: str
    description: str


class CatchingUp:
    def __init__(self, books: Books) -> None:
        self._books, self._state, self._history = books, books.home.state, History(books.home.state)

    def missed(self) -> list[Missed]:
        """As the other sites told it in the latest run. None unless the site is behind."""
        return [Missed(printable(one.name), one.dataset, one.time, _describe(one)) for one in self._items()]

    def price(self) -> list[str]:
        """What catching up does, in words."""
        items = self._items()
        return [_CHARGES] * any(not item.entry for item in items) + _VIEWS * any(item.entry for item in items)

    def catch_up(self, exports: Sequence[Path] = ()) -> list[str]:
        """Enter all that was missed, and say what became of each. `exports` are files from the days of the views.

        A simulation does not keep its sources, so there one that fits no view is taken as today's.
        """
        self._books.require_whole()
        if not (items := self._items()):
            raise InputError(f"{self._books.site} is not known to be behind. A launch would show it, if it were.")
        # All is read first, so that a wrong file changes nothing.
        readings = [_Reading(self._books, item, exports) if item.entry and item.release else None for item in items]
        views = [reading for reading in readings if reading]
        for export in exports if self._books.home.node_file.exists() else ():
            if not any(export in reading.fitting for reading in views):
                raise InputError(
                    f"{export} does not give the rows of any view that was missed, and nothing was changed. It may be "
                    "of another day, or somebody in it has withdrawn since. Give another, or catch up without it."
                )
        done = [self._enter(item, reading) for item, reading in zip(items, readings, strict=True)]
        self._history.keep_missed([])
        return done

    def _items(self) -> list["MissedItem"]:
        """Each view comes after those that it rests on."""
        if not self._history.is_behind():
            return []
        from fedanon.party.books.missed import MissedItem

        items = [MissedItem.model_validate_json(item) for item in self._history.missed()]
        views = {item.entry.proposal.id for item in items if item.entry}
        return sorted(items, key=lambda item: (len(views & set(item.entry.earlier if item.entry else ())), item.time))

    def _enter(self, item: "MissedItem", reading: "_Reading | None") -> str:
        """If this is broken off, doing it again goes on from there."""
        from fedanon.party.books.missed import LOST_RUN, charges_and_fits

        folder = keep_copy(self._books.home.releases, item.name, item.files).name if item.files else None
        run, charges = JointRun(item.dataset, item.digest, item.marks, folder), charges_and_fits(self._state)
        if item.charge:
            # The teller may have set no allowance aside, where this site has.
            on_allowance = is_count(item.release) if item.release else item.charge.on_allowance
            # Draws follow from the ledger's key, so nothing of them was lost with their charge.
            lost = b"" if item.charge.is_for_draws else LOST_RUN
            charge = replace(item.charge, run=lost + item.charge.run, on_allowance=on_allowance)
            self._history.adopt(Seen(budget.FILE_NAME, item.dataset, charge.run.hex()), run, None, charges)
            self._budget(item.dataset).adopt(charge, item.time)
            outcome = "It is charged."
        elif item.fit:
            self._history.adopt(Seen(fits.FILE_NAME, item.dataset, item.fit.id), run, None, charges)
            fits.Fits(self._state, item.dataset).adopt(replace(item.fit, time=item.time))
            outcome = "Its fits are counted."
        else:
            assert item.entry is not None
            seen = Seen(ledger.FILE_NAME, item.dataset, item.entry.proposal.id)
            self._history.adopt(seen, run, item.canonical, charges)
            self._pay_for_draws(item)
            outcome = reading.enter() if reading else self._enter_unknown(item)
        facts = {"dataset": item.dataset, "name": item.name, "release": item.digest, "told_by": item.teller}
        self._books.note("caught up", **facts, reason=outcome)
        return f"{printable(item.name)}: {outcome}"

    def _budget(self, dataset: str) -> Budget:
        """Without the budget's limits, a charge is taken at its face value."""
        book = self._books.of(dataset) if self._books.home.node_file.exists() else None
        return book.budget if book else Budget(self._state, dataset, 0, 0, "sums")

    def _pay_for_draws(self, item: "MissedItem") -> None:
        """The other sites do not tell of this charge if they made it before this site joined them."""
        from fedanon.party.outputs.view.draws import costs_of_draws

        for cost in costs_of_draws(item.release) if item.release else ():
            self._budget(item.dataset).adopt(cost, item.time)

    def _enter_unknown(self, item: "MissedItem") -> str:
        """No site had its release, so nothing says which ids to read."""
        assert item.entry is not None
        own, state = Ledger(self._state, item.dataset), item.entry.state.replace("started", "abandoned")
        if any(entry.proposal == item.entry.proposal and entry.state != "refused" for entry in own.entries()):
            own.amend(item.entry.proposal.id, state=state, is_lost=True)
        else:
            unknown = replace(item.entry, source="", linked_by="", override="", retired=(), is_lost=True)
            unknown = replace(unknown, size=unknown.size or None)  # nothing shows that it had no persons
            own.adopt(replace(unknown, state="finished" if state == "finished" else "abandoned"), b"")
        return "It counts as a view whose persons cannot be recognised."


class _Reading:
    """The site's exports, as one missed view would read them."""

    def __init__(self, books: Books, item: "MissedItem", exports: Sequence[Path]) -> None:
        assert item.release is not None
        self._books, self._item, self._release = books, item, item.release
        self._dataset = dataset = books.dataset(item.dataset)
        if dataset is None and not exports:
            raise InputError(
                f"The source of {item.dataset} is not known here. Give today's export, or that of the view's day, "
                "with --export FILE."
            )
        today, view = [dataset.source] if dataset else [], self._view()
        self.fitting = {
            source: table for source, table in self._tables([*exports, *today]) if view.was_read_from(table)
        }
        is_needed = not self.fitting and self._release.person is not None and view.has_persons
        self._everyone = [self._everyone_in(source) for source in today or exports] if is_needed else []
        self._withdrawn = dataset.withdrawn() if dataset else None

    def enter(self) -> str:
        view = self._view()
        return (view.regain(self.fitting.values()) or view.assume_all(self._everyone, self._withdrawn)).value

    def _view(self) -> "MissedView":
        from fedanon.party.outputs.sides import at_site
        from fedanon.party.outputs.view.missed import MissedView
        from fedanon.party.outputs.view.output import ViewAtSite

        item, dataset = self._item, self._dataset
        outputs = at_site(self._release, dict(dataset.policy) if dataset else None)
        own = cast(ViewAtSite, next(one for one in outputs if one.output.demands.in_ledger))
        assert item.entry is not None
        book = Ledger(self._books.home.state, item.dataset, dataset.source if dataset else "")
        return MissedView(own, item.entry, item.files, item.is_signed, book, self._books.site)

    def _tables(self, sources: Sequence[str | Path]) -> Iterator[tuple[str | Path, "Table"]]:
        for source in sources:
            with suppress(DataError):  # an export of another day may lack one of the view's columns
                yield source, self._read(self._release, source)

    def _everyone_in(self, source: str | Path) -> "Table":
        """Also those who have withdrawn, since the list need not have the id or the keys that the view went by."""
        from fedanon.party.outputs.view.missed import ids_alone

        return self._read(ids_alone(self._release), source, with_withdrawn=True)

    def _read(self, release: Release, source: str | Path, with_withdrawn: bool = False) -> "Table":
        """Another file is read as the site's own is."""
        from fedanon.party.sources.mapping import resolve
        from fedanon.party.tables.read import read_site

        dataset, mapping = self._dataset, None
        if dataset and source == dataset.source:
            mapping = dataset.mapping
        elif dataset and Path(source).suffix != ".toml":
            mapping = resolve(dataset.source, dataset.mapping)[1]
        if with_withdrawn:
            source, mapping = resolve(source, mapping)
            mapping = mapping.model_copy(update={"withdrawn": None, "withdrawn_by": None}).remembering(None)
        return read_site(release, source, mapping).tables["view"]


def _describe(item: "MissedItem") -> str:
    if item.charge:
        what = f"A charge of ε = {item.charge.epsilon:g}, δ = {item.charge.delta:g}"
    elif item.fit:
        what = counted(len(item.fit.models), "fit")
    else:
        what = _STATES[item.entry.state] if item.entry else ""
    proof = "The signed release proves it." if item.is_signed else f"That is only {item.teller}'s word: ask them."
    return f"{what}. {proof}"
