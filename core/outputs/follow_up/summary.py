"""From a finished view, what its follow-up carries as `view.follows`."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any

from fedanon.core.outputs.follow_up.columns import definition_of, rules_of
from fedanon.core.outputs.view.files.forest import read_trees
from fedanon.core.outputs.view.files.means import MEANS
from fedanon.core.outputs.view.files.read import PARTITION, VIEW
from fedanon.core.outputs.view.settings import settings_of
from fedanon.core.outputs.view.together import sensitive_groups
from fedanon.core.spec.followed import REFINED_IN, Followed
from fedanon.core.spec.model import validate
from fedanon.core.spec.origins import origins_of
from fedanon.core.spec.release import Release

SHARED_SETTINGS = ("k", "insiders", "form", "labels", "bounds", "means", "supply")


def summary_of(release: Release, sites: Sequence[str], manifest: bytes, files: Mapping[str, bytes]) -> Followed:
    """`release`, `sites`, `manifest` and `files` are those of the view that is to be followed."""
    view, trees = settings_of(release), read_trees(files)
    views = view.follows.views + 1 if view.follows else 1
    refined_in = views if view.refine else view.follows and view.follows.refined_in
    summary = {
        "name": release.name,
        "manifest": hashlib.sha256(manifest).hexdigest(),
        "release": release.digest.hex(),
        "files": {name: hashlib.sha256(files[name]).hexdigest() for name in (PARTITION, VIEW, MEANS) if name in files},
        "sites": list(sites),
        "views": views,
        "classes": [len(tree.leaves) for tree in trees],
        "has_layer": "layer" in trees[0].nodes[0],
        "only_new": view.only_new,
        "person": person_of(release),
        "settings": {key: getattr(view, key) for key in SHARED_SETTINGS}
        | ({REFINED_IN: refined_in} if refined_in else {}),
        "columns": published_columns(release, views),
    }
    return validate(Followed, summary, "view.follows")


def person_of(release: Release) -> dict[str, str]:
    """How persons are recognised, which a series cannot change."""
    if release.person is None:
        return {}
    fields = {"match": json.dumps(release.match.columns)} if release.match else {}
    return {"id": release.person.id, "scope": release.person.scope} | fields


def published_columns(release: Release, views: int) -> list[dict[str, Any]]:
    """Those of the series, once this release has made it so many views long."""
    follows = settings_of(release).follows
    present = {column.name: column for column in (*release.quasi, *release.sensitive)}
    earlier = (
        {one.name: one.model_dump() | {"present": one.name in present} for one in follows.columns} if follows else {}
    )
    first_of_group = {column.name: group[0].name for group in sensitive_groups(release) for column in group}
    added = [
        {
            "name": name,
            "role": column.role,
            "sources": list(origins_of(column)),
            "definition": definition_of(column),
            "reading_of": column.settings.reading_of or "",
            "rules": rules_of(column),
            "view": views,
            "group": first_of_group.get(name, name),
            "present": True,
        }
        for name, column in present.items()
        if name not in earlier
    ]
    return [*earlier.values(), *added]
