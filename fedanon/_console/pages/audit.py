"""At a site: the audit log, and its check."""

import json
from typing import Any

from flask import Blueprint, render_template, request

from fedanon._console.accounts import OFFICER, STEWARD
from fedanon._console.context import PAGE_ROWS, Page, download, officer, open_to, rows_skipped, status_code
from fedanon.core.errors import InputError, VerificationError

routes = Blueprint("audit", __name__, url_prefix="/audit")

_FACTS = ("name", "launcher", "dataset", "roles", "to", "seats", "disagreed", "reason")


@routes.get("")
@open_to(OFFICER, STEWARD)
def log() -> Page:
    return _page()


@routes.get("/check")
@open_to(OFFICER, STEWARD)
def check() -> Page:
    try:
        return _page(officer().audit.chain("".join(request.args.get("head", "").split()) or None))
    except (InputError, VerificationError) as error:
        return _page(error=str(error)), status_code(error)


@routes.get("/log.jsonl")
@open_to(OFFICER, STEWARD)
def entries() -> Page:
    return download("".join(f"{json.dumps(entry)}\n" for entry in officer().audit.entries()).encode(), "audit.jsonl")


def _page(chain: list[str] | None = None, error: str | None = None) -> str:
    entries, total = officer().audit.latest(PAGE_ROWS, rows_skipped())
    rows = list(map(_row, officer().audit.named(entries)))
    return render_template("audit.jinja", rows=rows, total=total, chain=chain, error=error)


def _row(entry: dict[str, Any]) -> dict[str, Any]:
    facts = {key: entry[key] for key in _FACTS if entry.get(key)}
    return entry | {
        "request": str(entry.get("request", ""))[:8],
        "by": entry.get("by") or entry.get("approved_by") or "",
        "facts": {key: ", ".join(map(str, fact)) if isinstance(fact, list) else fact for key, fact in facts.items()},
    }
