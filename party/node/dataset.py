"""One of a site's data sets as its node serves it: who may use it, and reading it for a run."""

import asyncio
import logging
import math
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar, get_args

from fedanon.core.errors import DataError, InputError
from fedanon.core.net.request import Job
from fedanon.core.outputs import is_count
from fedanon.core.page.wording import counted
from fedanon.core.release.make import SiteSides
from fedanon.core.spec.coarsening import has_own_strata
from fedanon.core.spec.dictionary import Dictionary
from fedanon.core.spec.events import INDEX, Kind
from fedanon.core.spec.model import quoted
from fedanon.core.spec.release import Release
from fedanon.party.books.ledger import Ledger
from fedanon.party.node.mail import Mail
from fedanon.party.node.policy import Policy
from fedanon.party.node.timeline_rules import to_events
from fedanon.party.outputs.sides import at_site, require_consent, sides_of, sides_without_export
from fedanon.party.sources.extract import extract
from fedanon.party.sources.mapping import Mapping, resolve
from fedanon.party.tables.read import no_rows, read_site
from fedanon.party.tables.table import SiteData
from fedanon.party.tables.withdrawn import Withdrawn, read_withdrawn

log = logging.getLogger("fedanon")

DEFAULT_STEP = 5.0
COUNT_TICKS = 10  # in each step, for a count, whose asker is waiting
T = TypeVar("T")


@dataclass(frozen=True)
class Dataset:
    name: str
    source: str | Path = field(repr=False)
    policy: Policy
    mapping: Mapping | None = None
    ready_every: float | None = None  # seconds. A simulation has none, since its user holds all the rows
    dictionary: Dictionary | None = None
    mail: Mail | None = None  # tells the officers that a request waits

    def objections(self, job: Job) -> list[str]:
        """Every way in which a request is outside the policy or the dictionary. No data is read."""
        return self.objections_to(job.release, job.request.launcher, len(job.seating.sites), job.roster.has_four_seats)

    def objections_to(self, release: Release, launcher: str, sites: int, four_seats: bool) -> list[str]:
        """As `objections`, for a release that nobody has launched yet."""
        found = list(self.policy.objections(release, launcher, sites, four_seats))
        found += to_events(release, self.policy, self.dictionary)
        return [*found, *self.dictionary.objections(release)] if self.dictionary else found

    def unagreed(self, release: Release) -> list[str]:
        """What a release asks that can be aimed at a person and is not the dictionary's. Only an officer allows it."""
        agreed = self.dictionary.columns if self.dictionary else {}
        is_standing = self.dictionary is not None and self.dictionary.name_of(release.conditions) is not None
        index = release.timeline.meaning_of_index
        own = ["the index"] * (index not in (None, self.dictionary and self.dictionary.timeline.meaning_of_index))
        return (
            own
            + ["the cohort"] * bool(release.conditions and not is_standing)
            + [
                f"the strata of {name}"
                for name, column in release.columns.items()
                if has_own_strata(column, agreed.get(name))
            ]
        )

    def approver(self, held: bool) -> str | None:
        """Who approves a release that is inside the policy, if no officer has. `held` follows a refusal or failure."""
        if not self.dictionary:
            return None
        return "policy" if self.policy.approve == "automatic" and not held else None

    def counts_at_once(self, release: Release, state: Path) -> bool:
        """Whether it is a count of the dictionary's, for which the policy has set an allowance aside."""
        if not (self.policy.count_allowance and self.dictionary and is_count(release)):
            return False
        try:
            has_views = bool(Ledger(state, self.name, self.source).entries())
        except InputError:
            return False
        return self.unagreed(release) in ([], ["the cohort"]) and (self.policy.counts_beside_views or not has_views)

    def needs_officer(self, job: Job, state: Path) -> bool:
        """Whether the policy alone may not approve a release that is inside it."""
        ledger = Ledger(state, self.name, self.source)
        try:
            return bool(self.unagreed(job.release)) or any(
                output.needs_officer(job.seating, ledger) for output in at_site(job.release)
            )
        except InputError:  # the run will say what is wrong with the site's books, in its own log
            return False

    def check_source(self) -> str:
        """In words, that the source can be read and has the policy's columns. Raises DataError with what to fix."""
        source, mapping = resolve(self.source, self.mapping)
        offered = [*self.policy.columns, *filter(None, [self.policy.person])]
        sets = {INDEX, *(self.dictionary.timeline.sets if self.dictionary else ())}
        if set(offered) & set(get_args(Kind)) and (mapping.layout or mapping.tables):
            sets = set(self.policy.columns)  # beside a table of events, any name may be a set's
        offered = [name for name in offered if name not in sets or name == self.policy.person]
        wanted = list(dict.fromkeys(map(mapping.heading, offered)))
        found = extract(source, wanted or None, mapping)
        if lacking := [name for name in wanted if name not in found.columns]:
            raise DataError(
                f"{found.name}: there is no column {' or '.join(map(quoted, lacking))}, which the policy lists. "
                "If the site calls it something else, say so under `columns` in the site's mapping."
            )
        if not found.size and not mapping.allow_empty:
            raise DataError(no_rows(found, mapping))
        return f"it can be read, and has the policy's {counted(len(wanted), 'column')}"

    def withdrawn(self) -> Withdrawn | None:
        """The list of persons who have withdrawn, as it is now."""
        return read_withdrawn(resolve(self.source, self.mapping)[1])

    def require_same_ids(self, release: Release, data: SiteData, state: Path) -> None:
        """Raise DataError if persons who were published may pass for new."""
        ledger, mapping = Ledger(state, self.name, self.source), resolve(self.source, self.mapping)[1]
        for own in at_site(release):
            own.require_same_ids(data.tables[own.output.table], ledger, mapping.only_new_patients)

    async def prepare(self, release: Release, state: Path) -> SiteSides:
        """Read the data. The result, or the error, comes on the node's coarse clock."""
        reading = _in_background(lambda: self._read(release, state))
        step = self.ready_every and self.ready_every / (COUNT_TICKS if is_count(release) else 1)
        return await (on_the_clock(step, reading) if step else reading)

    def _read(self, release: Release, state: Path) -> SiteSides:
        ledger = Ledger(state, self.name, self.source)
        require_consent(release, ledger, resolve(self.source, self.mapping)[1].heading)
        withdrawn = self.withdrawn()  # not even a stopped view goes on without it
        try:
            data = read_site(release, self.source, self.mapping)
            self.require_same_ids(release, data, state)
        except DataError as fault:
            sides = sides_without_export(release, fault, ledger, withdrawn, dict(self.policy))
            log.warning("the stopped view goes on from stored rows, though %s", fault, extra={"private": True})
            return sides
        for notice in data.notices:
            log.warning("%s", notice, extra={"private": True})
        budget = self.policy.budget(state, self.name)
        return sides_of(release, data, ledger, budget, withdrawn, dict(self.policy))


async def on_the_clock(step: float, work: Awaitable[T]) -> T:
    """The work's result or its error, at the next multiple of `step` seconds. Cancelling does not wait.

    Other members see when a node has read its data, and how long that takes depends on the rows.
    """
    loop = asyncio.get_running_loop()
    began = loop.time()

    async def next_tick() -> None:
        ticks = math.floor((loop.time() - began) / step) + 1
        await asyncio.sleep(began + ticks * step - loop.time())

    try:
        result = await work
    except Exception:
        await next_tick()
        raise
    await next_tick()
    return result


def _in_background(work: Callable[[], SiteSides]) -> asyncio.Future[SiteSides]:
    """Unlike asyncio's own threads, a daemon does not keep a node from shutting down while a database is slow."""
    future: Future[SiteSides] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(future)
