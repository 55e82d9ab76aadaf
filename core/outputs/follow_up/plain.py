"""A follow-up, for a lawyer."""

from dataclasses import replace

from fedanon.core.outputs.base import Named, Plain
from fedanon.core.outputs.follow_up.columns import added_columns, followed_by
from fedanon.core.outputs.view.plain import MOST_REPEATED, names, plain_view
from fedanon.core.outputs.view.settings import settings_of
from fedanon.core.page.wording import shortened
from fedanon.core.spec.release import Release


def plain_follow_up(release: Release, named: Named) -> Plain:
    view, added = plain_view(release, named), names(added_columns(release), named)
    news = [f"{added} for its patients"] * bool(added) + ["any new patients"] * release.linked
    if settings_of(release).refine:
        k = followed_by(release).settings.get("k")
        news.insert(0, f"more detail on its patients, whose groups of at least {k} are divided again")
    extends = f"It extends the published table “{shortened(followed_by(release).name, 60)}”"
    extends += f", adding {', and '.join(news)}." if news else "."
    again = added if len(added_columns(release)) <= MOST_REPEATED else "what it adds"
    anew = [f"Publishing {again} anew."] * bool(added)
    return replace(view, leaves=[*view.leaves, extends], rules_out=[*view.rules_out, *anew])
