"""A site's side of the comparison of the books: what it tells each other site, and how it sees that it is behind."""

import hashlib
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field, ValidationError

from fedanon.core.errors import FedanonError, MemberError, VerificationError
from fedanon.core.members.home import Member
from fedanon.core.members.roster import Name
from fedanon.core.outputs import enters_ledger
from fedanon.core.release import manifest
from fedanon.core.release.verify import read_folder
from fedanon.core.spec.model import UNPRINTABLE, Strict
from fedanon.core.spec.release import Release
from fedanon.party.books import budget, fits, ledger
from fedanon.party.books.budget import Budget, Charge, Cost
from fedanon.party.books.history import History, JointRun
from fedanon.party.books.ledger import Entry, Ledger
from fedanon.party.books.losses import require_whole
from fedanon.party.books.missed import LOST_RUN, Digest, Mark, MissedItem, charges_and_fits
from fedanon.party.books.receipts import Seen
from fedanon.party.outputs.sides import costs_of

_BOOK_OF = {"charged": budget.FILE_NAME, "fitted": fits.FILE_NAME}
_ORDER = ("started", "abandoned", "finished")
_Quality = tuple[bool, bool, int]
Told = TypeVar("Told", bound=Strict)


class _Listed(Strict):
    """One view or charge that two sites have in common, as one lists it for the other."""

    dataset: Name
    id: Annotated[str, Field(pattern=r"^([0-9a-f]{2}){1,128}$")]
    state: Literal["charged", "fitted", "started", "abandoned", "finished"]
    terms: str  # a digest of what it was and what it cost, which is the same at every site
    mark: str = ""  # the hearer's own, from the latest run of that release
    was_signed: bool = False  # in that run

    @property
    def seen(self) -> Seen:
        return Seen(_BOOK_OF.get(self.state, ledger.FILE_NAME), self.dataset, self.id)


class _Summary(Strict):
    mark: Mark
    common: list[_Listed]
    views: dict[Digest, Annotated[int, Field(ge=0)] | None]  # all of the data set's, with their persons if known


@dataclass(frozen=True)
class _Own:
    """A view or a charge in this site's books. `run` is the latest of its release among its sites."""

    seen: Seen  # as its book names it
    run: JointRun
    sites: Sequence[str]
    entry: Entry | None = None
    folder: str | None = None
    paid: Cost | fits.Entry | None = None

    def listed_for(self, other: str) -> _Listed:
        state = self.entry.state if self.entry else "charged" if self.seen.book == budget.FILE_NAME else "fitted"
        assert state != "refused"
        mark, id_ = self.run.marks.get(other, ""), self.seen.id.removeprefix(LOST_RUN.hex())
        listed = _Listed(dataset=self.seen.dataset, id=id_, state=state, terms=_terms(self.entry or self.paid))
        return listed.model_copy(update={"mark": mark, "was_signed": bool(self.run.folder)})


class Comparison:
    """For one run. It covers all of the site's data sets."""

    def __init__(self, member: Member, dataset: str, release: Release, sites: Sequence[str]) -> None:
        self._member, self._dataset, self._release, self._sites = member, dataset, release, sites
        self._state, self._history = member.home.state, History(member.home.state)
        self._common: dict[str, list[_Own]] = {}
        self._theirs: dict[str, _Summary] = {}
        self._lacking: dict[str, dict[int, _Listed]] = {}
        self._heard: dict[Seen, _Quality] = {}  # how good the best account of each item is so far
        self._missed: dict[Seen, bytes] = {}

    def summaries(self) -> dict[str, bytes]:
        require_whole(self._state)  # a backup of the lost book is better than what the others can tell
        self._entries = Ledger(self._state, "").all_entries()
        self._mark = self._history.new_mark(self._charges())
        own, counted = list(self._own_items()), [entry for entry in self._entries if entry.state != "refused"]
        views = {entry.proposal.id: entry.size for entry in counted if entry.dataset == self._dataset}
        summaries = {}
        for other in (site for site in self._sites if site != self._member.name):
            self._common[other] = [item for item in own if other in item.sites]
            common = [item.listed_for(other) for item in self._common[other]]
            summaries[other] = _Summary(mark=self._mark, common=common, views=views).model_dump_json().encode()
        return summaries

    def is_behind(self, summaries: Mapping[str, bytes]) -> bool:
        """After a kill, one site may have entered or charged what another has not. That one is not behind."""
        self._theirs = {site: _read(_Summary, said, site) for site, said in summaries.items()}
        states = {Seen(ledger.FILE_NAME, one.dataset, one.proposal.id): str(one.state) for one in self._entries}
        states |= {seen._replace(id=seen.id.removeprefix(LOST_RUN.hex())): "charged" for seen in self._charges()}
        marks = self._history.marks()
        signed = {run.marks.get(self._member.name) for run in self._history.runs() if run.folder}

        def lacks(item: _Listed) -> bool:
            own = states.get(item.seen)
            if own == "refused":  # the teller was stopped before it heard that, unless a later run got further
                return item.state == "finished" or item.mark not in marks
            return own is None or (item.state == "finished" and own != "finished")

        def shows_a_loss(item: _Listed) -> bool:
            if item.mark not in marks:
                return True
            if states.get(item.seen) == "started":  # running it again finishes it here too
                return False
            return item.state in ("finished", "abandoned") or (item.was_signed and item.mark not in signed)

        for site, summary in self._theirs.items():
            self._lacking[site] = {place: item for place, item in enumerate(summary.common) if lacks(item)}
        self._require_same_terms()
        self._recall_missed(lacks)
        has_loss = any(shows_a_loss(item) for items in self._lacking.values() for item in items.values())
        return has_loss or bool(self._missed)

    def _require_same_terms(self) -> None:
        """Or the first site to tell of an item could have it entered as less than it was."""
        first: dict[Seen, tuple[str, str]] = {}
        for site, item in ((site, item) for site, items in self._lacking.items() for item in items.values()):
            other, terms = first.setdefault(item.seen, (site, item.terms))
            if terms != item.terms:
                raise MemberError(
                    f"{other} and {site} disagree on a release that {self._member.name} has missed. The "
                    "books or the software of one of them are faulty. Tell both operators."
                )

    def _recall_missed(self, lacks: Callable[[_Listed], bool]) -> None:
        """A run among sites that do not know of a loss must not make this one forget it.

        Only a teller's bare word can be taken back, by that teller's no longer saying it.
        """
        for kept in self._history.missed():
            item = MissedItem.model_validate_json(kept)
            listed = _as_listed(item)
            if (item.is_signed or item.teller not in self._theirs) and lacks(listed):
                self._heard[listed.seen], self._missed[listed.seen] = _quality(item), kept

    def wanted_from(self, teller: str) -> list[int]:
        best = (True, True, _ORDER.index("finished"))
        return [place for place, item in self._lacking[teller].items() if self._heard.get(item.seen) != best]

    def item_for(self, other: str, place: int) -> bytes:
        if place >= len(self._common[other]):
            raise MemberError(f"{other} asked for a view or a charge that it was not told of. Tell its operator.")
        own = self._common[other][place]
        charge = own.paid if isinstance(own.paid, Charge) else None
        fit = own.paid if isinstance(own.paid, fits.Entry) else None
        booked = own.entry or charge or fit
        assert booked is not None
        canonical, files = self._copy_of(own)
        item = MissedItem(
            dataset=own.seen.dataset,
            digest=own.run.release,
            marks=own.run.marks,
            entry=own.entry and replace(own.entry, source="", override="", retired=(), was_missed=False, is_lost=False),
            charge=charge and _as_asked(charge),
            fit=fit and replace(fit, withdrawn=""),
            time=booked.time,
            canonical=canonical or self._history.release(own.run.release) or b"",
            files=files,
        )
        return item.model_dump_json().encode()

    def hear(self, teller: str, place: int, item: bytes) -> None:
        listed, told = self._lacking[teller][place], _read(MissedItem, item, teller)
        try:
            self._require_as_listed(told, listed)
            is_signed = bool(told.files) and self._is_signed(told, teller)
        except FedanonError as error:
            raise MemberError(f"{teller} told of a release that does not hold together: {error}") from None
        kept = told.model_copy(update={"teller": teller, "is_signed": is_signed})
        if listed.seen not in self._heard or _quality(kept) > self._heard[listed.seen]:
            self._heard[listed.seen], self._missed[listed.seen] = _quality(kept), kept.model_dump_json().encode()

    def keep_missed(self) -> None:
        self._history.keep_missed(self._missed.values())

    def begin(self) -> None:
        marks = {self._member.name: self._mark} | {site: summary.mark for site, summary in self._theirs.items()}
        self._history.begin(
            JointRun(self._dataset, self._release.digest.hex(), marks),
            self._release.canonical if enters_ledger(self._release) else None,
            {site: summary.views for site, summary in self._theirs.items()},
        )

    def finish(self, copy: Path) -> None:
        asked = "started", self._release.digest.hex(), tuple(self._sites)
        entries = Ledger(self._state, self._dataset).entries()
        made = (one for one in entries if (one.state, one.proposal.release, one.proposal.sites) == asked)
        view = next((Seen(ledger.FILE_NAME, self._dataset, one.proposal.id) for one in made), None)
        self._history.finish(copy.name, self._charges(), view)

    def _charges(self) -> list[Seen]:
        return charges_and_fits(self._state)

    def _own_items(self) -> Iterator[_Own]:
        booked = self._history.booked()
        latest = {(run.dataset, run.release, *sorted(run.marks)): run for run in self._history.runs()}
        for entry in self._entries:
            if entry.state == "refused" or (entry.state == "started" and entry.proposal.older_id):
                continue
            view, seen = entry.proposal, Seen(ledger.FILE_NAME, entry.dataset, entry.proposal.id)
            run = latest.get((entry.dataset, view.release, *view.sites), JointRun(entry.dataset, view.release, {}))
            yield _Own(seen, run, view.sites, entry, booked[seen].folder if seen in booked else None)
        for seen, paid in self._paid():
            if seen in booked and (first := booked[seen].run):
                sites = sorted(first.marks)
                run = latest[first.dataset, first.release, *sites]
                yield _Own(seen, run, sites, folder=booked[seen].folder, paid=paid)

    def _paid(self) -> Iterator[tuple[Seen, Cost | fits.Entry]]:
        for book, dataset in dict.fromkeys((seen.book, seen.dataset) for seen in self._charges()):
            if book == budget.FILE_NAME:
                charges = Budget(self._state, dataset, 0, 0).charges()
                yield from ((Seen(book, dataset, charge.run.hex()), charge) for charge in charges)
            else:
                yield from ((Seen(book, dataset, fit.id), fit) for fit in fits.Fits(self._state, dataset).entries())

    def _copy_of(self, own: _Own) -> tuple[bytes, dict[str, bytes]]:
        """The release and its signed files, as far as this site has them."""
        releases = self._member.home.releases
        # Without a note of the folder, only the copy of a release that made one view is known to be this view's.
        is_sole = sum(entry.proposal.release == own.run.release for entry in self._entries) == 1
        is_finished = own.entry is not None and own.entry.state == "finished"
        for folder in [releases / own.folder] if own.folder else sorted(releases.glob("*")) if is_finished else ():
            with suppress(FedanonError, OSError):  # it was moved or edited
                signed, files = read_folder(folder)
                if (signed.release.digest.hex(), list(signed.sites)) == (own.run.release, list(own.sites)):
                    files[manifest.NAME] = (folder / manifest.NAME).read_bytes()
                    return signed.release.canonical, files if own.folder or is_sole else {}
        return b"", {}

    def _require_as_listed(self, told: MissedItem, listed: _Listed) -> None:
        entry, charge = told.entry, told.charge
        is_sound = [entry, charge, told.fit].count(None) == 2
        if entry:
            view = entry.proposal
            is_sound &= (entry.dataset, view.release) == (told.dataset, told.digest)
            is_sound &= self._member.name in view.sites and bool(re.fullmatch("[0-9a-f]{64}", view.id))
        elif charge:
            is_sound &= all(0 <= amount < math.inf for amount in _amounts(charge))
        if not is_sound or _as_listed(told) != listed.model_copy(update={"mark": "", "was_signed": False}):
            raise VerificationError("it is not what was listed.")
        if UNPRINTABLE.search(told.name) or (entry and entry.time != told.time):
            raise VerificationError("its name or its time cannot be shown.")
        if told.release and (told.release.digest.hex() != told.digest or (entry and not enters_ledger(told.release))):
            raise VerificationError("it names another release.")

    def _is_signed(self, told: MissedItem, teller: str) -> bool:
        """Whether this site or a third signed it, with keys that this site knows. Raises if it is no signed copy."""
        signed = manifest.read_manifest(told.files.get(manifest.NAME, b""))
        signed.check_files(told.files)
        if signed.release.digest.hex() != told.digest or told.files.keys() - signed.hashes.keys() != {manifest.NAME}:
            raise VerificationError("the copy is of another release.")
        if signed.roster.federation != self._member.roster.federation or self._member.name not in signed.sites:
            raise VerificationError(f"{self._member.name} took no part in it.")
        if charge := told.charge:
            asked = [_amounts(cost) for cost in costs_of(signed.release) if cost.kind == charge.kind]
            if not asked or _amounts(charge) not in (*asked, (0, 0, 0)):  # a later round of a run is free
                raise VerificationError("its charge is not what it asked for.")
        known = [card for roster in self._member.home.rosters() for card in roster.members]
        return any(signed.roster.cards[site] in known for site in signed.sites if site != teller)


def _as_listed(item: MissedItem) -> _Listed:
    """Apart from its marks. It is only compared, so it need not be valid."""
    terms = _terms(item.entry or item.charge or item.fit)
    if entry := item.entry:
        return _Listed.model_construct(dataset=item.dataset, id=entry.proposal.id, state=entry.state, terms=terms)
    id_, state = (item.charge.run.hex(), "charged") if item.charge else (item.fit and item.fit.id, "fitted")
    return _Listed.model_construct(dataset=item.dataset, id=id_, state=state, terms=terms)


def _quality(item: MissedItem) -> _Quality:
    """Of two accounts, the better is signed, or else says which ids to read, or else is the later."""
    return item.is_signed, bool(item.canonical), _ORDER.index(item.entry.state if item.entry else "finished")


def _terms(booked: Entry | Cost | fits.Entry | None) -> str:
    terms: object = booked.models if isinstance(booked, fits.Entry) else None
    if isinstance(booked, Entry):
        terms = booked.proposal.release, booked.proposal.sites, booked.proposal.rows
    elif isinstance(booked, Cost):
        terms = booked.kind, *map(float, _amounts(booked))
    return hashlib.sha256(repr(terms).encode()).hexdigest()


def _amounts(cost: Cost) -> tuple[float, float, float]:
    return cost.epsilon, cost.delta, cost.rho


def _as_asked(charge: Charge) -> Cost:
    """What it took from this site's budget is not the other's concern."""
    asked: dict[str, Any] = {key.name: getattr(charge, key.name) for key in fields(Cost)}
    return replace(Cost(**asked), run=charge.run.removeprefix(LOST_RUN))


def _read(kind: type[Told], said: bytes, site: str) -> Told:
    try:
        return kind.model_validate_json(said)
    except ValidationError:
        raise MemberError(f"{site} sent an account of its books that cannot be read. Tell its operator.") from None
