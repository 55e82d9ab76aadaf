"""What a site's ledger says to a follow-up. A data set can be in several series, if an override began one."""

from collections.abc import Sequence

from fedanon.core.outputs.follow_up.columns import added_columns, followed_by
from fedanon.core.outputs.view.admission import Objection, Verdict
from fedanon.core.outputs.view.settings import settings_of
from fedanon.core.spec.origins import origins_of, overlap
from fedanon.core.spec.release import Release
from fedanon.party.books.ledger import Entry
from fedanon.party.outputs.follow_up.consent import NEW_CUTS, parent_of, series_in
from fedanon.party.outputs.view.judgement import Judgement, named, to_new_persons


class SeriesJudgement(Judgement):
    def to_own_views(self, sites: Sequence[str], earlier: Sequence[Entry]) -> Verdict:
        """Views that are linked in another way are no objection, since the follow-up then takes no new persons."""
        if (verdict := to_new_persons(sites, earlier)).objection:
            return verdict
        series, added = self._series(earlier), sources_added(self._release)
        for entry in earlier if added else ():
            is_given_up = entry.state == "abandoned" and parent_of(entry, earlier, self._ledger) in series
            # Two readings of one column differ by those who changed or left. An earlier version noted no sources.
            if is_given_up and (entry.follows is None or overlap(added, entry.added)):
                return Verdict(Objection.READ_BEFORE, about=named(entry))
        return Verdict()

    def gains_by_override(self, earlier: Sequence[Entry]) -> bool:
        """It then takes new persons, though they may be in a view whose persons cannot be recognised."""
        return bool(self.unrecognised(earlier))

    def unrecognised(self, earlier: Sequence[Entry]) -> list[Entry]:
        if self._release.linked:
            return super().unrecognised(earlier)
        # Without linking, a site knows an earlier person only from the trees of the series.
        series = self._series(earlier)
        return [entry for entry in earlier if entry not in series and entry.size != 0]

    def _series(self, earlier: Sequence[Entry]) -> list[Entry]:
        return series_in(followed_by(self._release), earlier, self._ledger)


def sources_added(release: Release) -> set[str]:
    """What no two follow-ups of a series may both open. Two refinements of one class would cross."""
    sources = {source for column in added_columns(release) for source in origins_of(column)}
    return sources | {NEW_CUTS} if settings_of(release).refine else sources
