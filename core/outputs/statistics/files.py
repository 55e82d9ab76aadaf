"""statistics.json and one tidy CSV for each query: written from the decrypted counters, and checked likewise."""

import csv
import io
import itertools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from fedanon.core.errors import InputError, VerificationError
from fedanon.core.outputs.statistics.calibration import Calibration, NoisyQuery, calibrate, rho_fits
from fedanon.core.outputs.statistics.counters import settings_of
from fedanon.core.outputs.statistics.estimates import Estimates, deviation
from fedanon.core.outputs.statistics.losses import losses_of
from fedanon.core.protocol.context import Opening
from fedanon.core.spec.release import Release
from fedanon.core.storage.files import require_known_format
from fedanon.core.text import as_text

FORMAT = 2
STATISTICS = "statistics.json"
_dump = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def write_statistics(release: Release, calibration: Calibration, counters: list[int]) -> dict[str, bytes]:
    """The JSON is written piece by piece, one cell to a line, so that a million cells never exist as objects."""
    remaining, out = iter(counters), io.BytesIO()
    tables: dict[str, bytes] = {}
    out.write(f'{_dump(_settings(release, calibration))[:-1]}, "queries": ['.encode())
    for query, file in zip(calibration.queries, table_names(release), strict=True):
        raw = list(itertools.islice(remaining, query.layout.counters))
        kind, own, found = query.layout.kind, raw[: query.layout.own_counters], losses_of(query, raw)
        if "withheld" in found:
            estimates = Estimates(*[[None] * query.layout.cells] * 3)
        else:
            estimates, found = kind.estimate(own, query.noises), found | kind.tests(own, query.noises)
        details = kind.details()
        out.write(f'{"," if tables else ""}\n {_dump(_heading(query, file) | found)[:-1]},\n  "cells": ['.encode())
        cells = _cells(query, details, estimates)
        out.writelines(f"{',' if n else ''}\n   {cell}".encode() for n, cell in enumerate(cells))
        out.write(f'],\n  "raw": {_dump(raw)}}}'.encode())
        tables[file] = _table(query, details, estimates)
    out.write(b"\n]}\n")
    return {STATISTICS: out.getvalue(), **tables}


def headings_in(files: Mapping[str, bytes]) -> list[dict[str, Any]]:
    """What statistics.json says of each query, without its cells. Each heading is a line of its own."""
    return [json.loads(line + b"}") for line in re.findall(rb"^ ({.*),$", files[STATISTICS], re.MULTILINE)]


def notes_in_words(own: Mapping[str, Any]) -> list[str]:
    """The warnings that a private output's notes in the manifest stand for."""
    warnings = []
    if day := own.get("stored_on"):
        warnings.append(
            f"This finishes an attempt that stopped on {day}, so its private figures may rest on that day's data. "
            "Launch it again for today's."
        )
    if own.get("ids_look_local"):
        warnings.append(
            "The ids look like numbers that each site hands out itself. If so, different patients were counted as one. "
            'Set confirm under [person] to test them, or scope = "site" if they are local.'
        )
    return warnings


def is_older(files: Mapping[str, bytes]) -> bool:
    """Whether its figures were worked out by rules that no longer hold, from counters that lack some of today's."""
    return files[STATISTICS].startswith(b'{"format": 1,')


def table_names(release: Release) -> list[str]:
    """Each query's CSV. The names are safe, and distinct even where the file system ignores case."""
    names: dict[str, str] = {}
    for query in settings_of(release).query:
        stem = re.sub(r"[^A-Za-z0-9_-]+", "-", query.name).strip("-") or "query"
        options = (f"statistics-{stem}{f'-{n}' if n > 1 else ''}.csv" for n in itertools.count(1))
        name = next(option for option in options if option.lower() not in names)
        names[name.lower()] = name
    return list(names.values())


def _settings(release: Release, calibration: Calibration) -> dict[str, Any]:
    settings = settings_of(release)
    return {
        "format": FORMAT,
        "epsilon": float(settings.epsilon),
        "delta": settings.delta or 0,
        **({} if calibration.rho is None else {"rho": calibration.rho}),
        "mechanism": "discrete Laplace" if calibration.rho is None else "discrete Gaussian",
        "neighbours": settings.neighbours,
        "counts": "persons" if settings.counts_once else "rows",
        "sites_per_person": settings.sites_per_person,
        "insiders": settings.insiders,
    }


def _heading(query: NoisyQuery, file: str) -> dict[str, Any]:
    asked = query.layout.query
    noise = [
        {"counters": noisy.block.name, "scale": noisy.noise.scale, "deviation": deviation(noisy.noise)}
        for noisy in query.blocks
    ]
    columns = asked.model_dump(include={"column", "time", "event", "covariates"}, exclude_defaults=True)
    share = float(query.share)
    return {
        "name": asked.name,
        "kind": asked.kind,
        **columns,
        "subject": query.layout.kind.subject,
        "by": asked.by,
        "share": share,
        "file": file,
        "noise": noise,
    }


def _cells(query: NoisyQuery, details: list[dict[str, Any]], estimates: Estimates) -> Iterator[str]:
    keys = itertools.product(*([_dump(label) for label in labels] for labels in query.layout.labels))
    fields = [f"{_dump(detail)[1:-1]}, " if detail else "" for detail in details]
    places = itertools.product(map(", ".join, keys), fields)
    # One call for each column, since a call for each cell would take several times as long. No value holds a comma.
    columns = (_dump(column)[1:-1].split(", ") for column in (estimates.values, estimates.lows, estimates.highs))
    for (key, detail), value, low, high in zip(places, *columns, strict=True):
        yield f'{{"key": [{key}], {detail}"value": {value}, "interval": [{low}, {high}]}}'


def _guarded(detail: object) -> object:
    return as_text(detail) if isinstance(detail, str) else detail


def _table(query: NoisyQuery, details: list[dict[str, Any]], estimates: Estimates) -> bytes:
    header = list(query.layout.query.by)
    for name in (*details[0], "value", "low", "high"):
        while name in header:
            name += "_"
        header.append(name)
    keys = itertools.product(*([as_text(label) for label in labels] for labels in query.layout.labels))
    places = itertools.product(keys, (tuple(map(_guarded, detail.values())) for detail in details))
    rows = zip(places, estimates.values, estimates.lows, estimates.highs, strict=True)
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(map(as_text, header))
    writer.writerows((*key, *detail, value, low, high) for (key, detail), value, low, high in rows)
    return text.getvalue().encode()


def check_statistics(release: Release, sites: Sequence[str], files: Mapping[str, bytes]) -> list[Opening]:
    """The openings that the files imply. Whether the noise was really drawn is beyond what files can show."""
    settings = settings_of(release)
    with reading(STATISTICS):
        # Cells are dropped as they are read, to save memory. Their bytes are compared below.
        document = json.loads(files[STATISTICS], object_hook=lambda table: None if "interval" in table else table)
        require_known_format(document, STATISTICS, FORMAT)
        rho = stated_rho(STATISTICS, document["rho"], settings.epsilon, settings.delta) if settings.delta else None
        counters = [counter for query in document["queries"] for counter in query["raw"]]
    if is_older(files):
        require_counters(STATISTICS, counters, len(counters))
        return [Opening("statistics", counters)]
    try:
        calibration = calibrate(release, len(sites), rho)
    except InputError:
        raise fault(STATISTICS, "states noise that no site could have drawn") from None
    require_counters(STATISTICS, counters, sum(block.counters for block in calibration.blocks))
    for name, expected in write_statistics(release, calibration, counters).items():
        if files.get(name) != expected:
            raise fault(name, "does not follow from the decrypted counters")
    return [Opening("statistics", counters)]


@contextmanager
def reading(file: str) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError, RecursionError):
        raise fault(file, "is missing or cannot be read") from None


def stated_rho(file: str, rho: object, epsilon: float, delta: float) -> float:
    """The published ρ is checked, not found again, so that a release outlives changes to OpenDP's conversion."""
    if type(rho) is not float or not 1e-40 <= rho <= 1e9 or not rho_fits(rho, epsilon, delta):
        raise fault(file, "states a ρ that the release's ε and δ do not allow")
    return rho


def require_counters(file: str, counters: Sequence[object], needed: int) -> None:
    if len(counters) != needed or not all(type(one) is int and one.bit_length() < 128 for one in counters):
        raise fault(file, "does not hold the counters that the release calls for")


def fault(file: str, what: str) -> VerificationError:
    return VerificationError(f"{file} {what}. Do not use this copy; ask a site for its own.")
