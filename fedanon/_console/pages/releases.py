"""Finished releases: the report, and the files once they have been verified."""

import csv
import hashlib
import io
import threading
import zipfile
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice

from flask import Blueprint, abort, render_template, request
from werkzeug import Response

from fedanon._console import launching, shelf
from fedanon._console.accounts import OFFICER, ROLES, STEWARD
from fedanon._console.context import PAGE_ROWS, Page, account, console, download, open_to, rows_skipped
from fedanon._console.wording import in_console
from fedanon.core.errors import FedanonError
from fedanon.core.outputs import outputs_of
from fedanon.core.release import guarantee
from fedanon.core.release.analysis import cautions_for, corrections_for, numeric_of, warnings_in, with_rows
from fedanon.core.release.manifest import NAME, Manifest
from fedanon.core.release.verify import Verified

routes = Blueprint("releases", __name__, url_prefix="/releases")

REPORT = "report.html"
SHOWN_ROWS, SHOWN_TABLES = 25, 50
_SHOWN_LAST = ("covariance-", "tests-")  # what only supports a model's figures
# The report was written by a run, and not by this console. So it gets no origin, and can run and load nothing.
_REPORT_POLICY = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'; sandbox allow-modals"

# Fitting the model takes much memory.
_synthesizing = threading.Lock()


@routes.get("")
@open_to(*ROLES)
def listed() -> Page:
    if console().workbench.unsettled():
        with suppress(FedanonError):
            launching.catch_up_with_all(console().home)
    visible, skip = list(_visible().items()), rows_skipped()
    rows = [
        (folder, shelf.name_of(console().home, folder), datetime.fromtimestamp(time, UTC).isoformat())
        for folder, time in visible[skip : skip + PAGE_ROWS]
    ]
    return render_template("releases.jinja", rows=rows, total=len(visible))


@routes.get("/<folder>")
@open_to(*ROLES)
def show(folder: str) -> Page:
    verified, signed, files = _verified(folder)
    summaries = [output.summary(files) for output in outputs_of(signed.release)]
    tables = sorted((name for name in files if name.endswith(".csv")), key=lambda name: name.startswith(_SHOWN_LAST))
    return render_template(
        "release.jinja",
        folder=folder,
        verified=verified,
        release=signed.release,
        summary={label: in_console(text) for lines in summaries for label, text in lines.items()},
        broken_into=guarantee.HEADING,
        guarantee=guarantee.in_full(signed.release, signed.seats == 4),
        warnings=warnings_in(files),
        cautions=cautions_for(signed.release),
        has_rows=with_rows(signed.release) is not None,
        is_randomized=bool(signed.release.randomized),
        has_synthetic=signed.release.synthetic is not None,
        tables={name: _first_rows(files[name]) for name in tables[:SHOWN_TABLES]},
        sizes={name: len(data) for name, data in sorted(files.items())},
    )


@routes.get("/<folder>/report")
@open_to(*ROLES)
def report(folder: str) -> Page:
    page = _verified(folder)[2].get(REPORT) or abort(404)
    return Response(page, mimetype="text/html", headers={"Content-Security-Policy": _REPORT_POLICY})


@routes.get("/<folder>/files/<name>")
@open_to(*ROLES)
def file(folder: str, name: str) -> Page:
    files = _verified(folder)[2]
    return download(files[name], name) if name in files else abort(404)


@routes.get("/<folder>/all.zip")
@open_to(*ROLES)
def archive(folder: str) -> Page:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as target:
        for name, data in _verified(folder)[2].items():
            target.writestr(f"{folder}/{name}", data)
    return download(packed.getvalue(), f"{folder}.zip")


@routes.get("/<folder>/numeric.csv")
@open_to(*ROLES)
def numeric(folder: str) -> Page:
    """As `fedanon export` writes it or, with `beside`, one of the tables that correct a randomised column."""
    _, signed, files = _verified(folder)
    if name := request.args.get("beside"):
        corrections = corrections_for(signed.release, files)
        table = corrections[name] if name in corrections else abort(404)
    else:
        table = numeric_of(signed.release, files) if with_rows(signed.release) else abort(404)
    return download(table.to_csv(index=False, lineterminator="\n").encode(), f"{folder}-{name or 'numeric'}.csv")


@routes.get("/<folder>/synthetic.csv")
@open_to(*ROLES)
def synthetic(folder: str) -> Page:
    """As `fedanon synthesize` writes them. The seed is the release's own, so that a second download is the same."""
    from fedanon.core.outputs.synthetic.rows import synthesize

    _, signed, files = _verified(folder)
    with _synthesizing:
        made = synthesize(signed.release, files, None, int.from_bytes(hashlib.sha256(files[NAME]).digest()[:4]))
    return download(made.table.to_csv(index=False, lineterminator="\n").encode(), f"{folder}-synthetic.csv")


def _first_rows(data: bytes) -> tuple[list[list[str]], bool]:
    """With the headings, and whether there are more."""
    rows = list(islice(csv.reader(io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")), SHOWN_ROWS + 2))
    return rows[: SHOWN_ROWS + 1] or [[]], len(rows) > SHOWN_ROWS + 1


def _visible() -> dict[str, float]:
    """A researcher sees only what was launched from this console, and not all that the member took part in."""
    folders = shelf.folders(console().home)
    if account().has(OFFICER, STEWARD):
        return folders
    own = {launch.folder for launch in console().workbench.finished()}
    return {name: time for name, time in folders.items() if name in own}


def _verified(folder: str) -> tuple[Verified, Manifest, dict[str, bytes]]:
    return shelf.verified(console().home, folder) if folder in _visible() else abort(404)
