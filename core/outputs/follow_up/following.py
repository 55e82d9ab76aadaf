"""`follows = "FOLDER"` in the user's own release file, turned into the form that travels."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fedanon.core.errors import InputError
from fedanon.core.outputs.follow_up.summary import summary_of
from fedanon.core.spec.followed import Followed
from fedanon.core.spec.release import Release

_MANIFEST = "manifest.json"


def with_followed(document: dict[str, Any], folder: Path, parse: Callable[[bytes], Release]) -> dict[str, Any]:
    """The document with a summary in place of the path, and with the settings that it takes over from that view."""
    view = document["view"]
    if not isinstance(view["follows"], str) or "private" in view:
        raise InputError("view.follows: give an earlier view's output folder, in quotes, and no [view.private].")
    followed = _read(folder / view["follows"].replace("\\", "/"), parse)
    view = {"means": followed.settings["means"]} | view | {"follows": followed.model_dump()}
    if (together := _together(document, followed)) is not None:
        view["together"] = together
    return document | {"view": view}


def _read(folder: Path, parse: Callable[[bytes], Release]) -> Followed:
    """Signatures are left to the sites, which accept only the very manifest of which they keep a copy."""
    place = f"view.follows: {folder}"
    try:
        manifest = (folder / _MANIFEST).read_bytes()
        document = json.loads(manifest)
        present = {path.name for path in folder.iterdir()}
        files = {name: (folder / name).read_bytes() for name in document["files"] if name in present}
        for name, digest in document["files"].items():
            if name not in files or hashlib.sha256(files[name]).hexdigest() != digest:
                raise InputError(f"its {name} is missing or has changed since it was signed. Ask a site for its copy.")
        release = parse(json.dumps(document["release"], separators=(",", ":")).encode())
        if release.view is None or release.view.private:
            raise InputError("it has no view made by cuts, and only such a view can be followed.")
        return summary_of(release, document["sites"], manifest, files)
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    except OSError as error:
        raise InputError(
            f"{place} cannot be read as a release: {error.strerror}. Give the whole output folder of the latest view, "
            "as a path from the release file."
        ) from None
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
        raise InputError(f"{place} has been changed or damaged. Ask a site for its copy.") from None


def _together(document: dict[str, Any], followed: Followed) -> list[Any] | None:
    """Earlier columns stay linked without being named."""
    columns, stated = document.get("columns"), document["view"].get("together")
    if not isinstance(columns, dict) or not all(isinstance(table, dict) for table in columns.values()):
        return None  # for validation to explain
    sensitive = [name for name, table in columns.items() if table.get("role") == "sensitive"]
    added = [name for name in sensitive if followed.added_in(name) > followed.views]
    if stated is None and len(added) <= 1:  # of several added columns, the file must say which are linked
        stated = []
    if not isinstance(stated, list) or not all(isinstance(group, list) for group in stated):
        return None
    earlier: dict[str, list[str]] = {}
    for column in followed.columns:
        if column.name in sensitive:
            earlier.setdefault(column.group, []).append(column.name)
    named = [name for group in stated for name in group]
    return [*(group for group in earlier.values() if len(group) > 1 and not any(n in named for n in group)), *stated]
