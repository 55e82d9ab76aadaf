"""A follow-up, for a lawyer."""

from dataclasses import replace

from fedanon.core.outputs.base import Named, Plain
from fedanon.core.outputs.follow_up.columns import added_columns, followed_by
from fedanon.core.outputs.view.plain import names, plain_view
from fedanon.core.page.wording import shortened
from fedanon.core.spec.release import Release


def plain_follow_up(release: Release, named: Named) -> Plain:
    view, added = plain_view(release, named), names(added_columns(release), named)
    news = [f"{added} for its patients"] * bool(added) + ["any new patients"] * release.linked
    extends = f"It extends the published table “{shortened(followed_by(release).name, 60)}”"
    extends += f", adding {', and '.join(news)}." if news else "."
    anew = [f"Publishing {added} anew."] * bool(added)
    return replace(view, leaves=[*view.leaves, extends], rules_out=[*view.rules_out, *anew])
