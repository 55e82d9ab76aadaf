"""A value that was randomised stays deniable: no later release may read its source without an ε."""

from collections.abc import Callable, Sequence

from fedanon.core.errors import RefusedError
from fedanon.core.outputs import enters_ledger, outputs_of
from fedanon.core.outputs.follow_up.columns import read_of_published
from fedanon.core.outputs.view.randomized import reader_of
from fedanon.core.spec.column import Column
from fedanon.core.spec.release import Release
from fedanon.core.text import printable
from fedanon.party.books.ledger import Entry, Ledger
from fedanon.party.books.losses import require_whole


def require_deniable(release: Release, ledger: Ledger, heading: Callable[[str], str] = str) -> None:
    """Raise RefusedError if it could give a randomised value away. `heading` gives the site's own name for a source."""
    if all(output.demands.is_private for output in outputs_of(release)):
        return
    require_whole(ledger.path.parent)
    counted = [entry for entry in ledger.all_entries() if entry.state != "refused"]
    own = [entry for entry in counted if entry.dataset == ledger.dataset]
    for entry in (one for one in counted if one.randomized):
        # A second name for a data set is no fresh start.
        if entry.dataset != ledger.dataset and not (entry.source and entry.source == ledger.source()):
            continue
        if reader := reader_of(entry.randomized, release, _of_earlier_persons(release, ledger, own), heading):
            raise RefusedError(
                f"{reader} reads a source that was randomised in {printable(entry.name)}, and could give its true "
                "values away. No override lifts this. Leave it out, or ask for it under differential privacy."
            )


def _of_earlier_persons(release: Release, ledger: Ledger, entries: Sequence[Entry]) -> list[Column]:
    """The columns of its view that it may read anew of persons who were published."""
    if not enters_ledger(release):
        return []
    digest, columns = release.digest.hex(), [*release.quasi, *release.sensitive]
    if digest not in ledger.overrides():
        if any(entry.proposal.release == digest for entry in entries):
            return []  # the ledger admits only a repeat, a retry or new persons
        columns = read_of_published(release)
    return [column for column in columns if not column.randomize]
