"""The Python API. Every call blocks, and works as well inside a notebook's running event loop."""

import io
import json
import logging
import math
import numbers
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from fedanon._blocking import block_on
from fedanon.core.errors import InputError
from fedanon.core.outputs import output_of, outputs_of
from fedanon.core.outputs.base import SEATS
from fedanon.core.outputs.models.output import ModelOutput
from fedanon.core.outputs.statistics.output import StatisticsOutput
from fedanon.core.release import manifest
from fedanon.core.release.analysis import warnings_in
from fedanon.core.release.folder import require_free, write_folder
from fedanon.core.release.load import load_release, release_from_toml
from fedanon.core.release.series import verify
from fedanon.core.release.verify import Verified, read_folder
from fedanon.core.spec.release import Release
from fedanon.core.spec.spelling import heading_key
from fedanon.scenarios.federation import caller

__all__ = ["Result", "Verified", "count", "launch", "load", "simulate", "verify"]

log = logging.getLogger("fedanon")


@dataclass(frozen=True, eq=False)
class Result:
    """A signed release. `view` is None without [view]. `statistics` and `models` have one table for each, by name."""

    name: str
    view: pd.DataFrame | None = field(repr=False)
    statistics: dict[str, pd.DataFrame] = field(repr=False)
    manifest: dict[str, Any] = field(repr=False)
    files: dict[str, bytes] = field(repr=False)
    models: dict[str, pd.DataFrame] = field(default_factory=dict, repr=False)

    @cached_property
    def numeric(self) -> pd.DataFrame | None:
        """The view as numbers, as `fedanon export` writes it. None without [view]."""
        from fedanon.core.release.analysis import numeric_of

        if self.view is None:
            return None
        return numeric_of(manifest.read_manifest(self.files[manifest.NAME]).release, self.files)

    @cached_property
    def corrections(self) -> dict[str, pd.DataFrame]:
        """`shares` and `matrix` for the view's randomised columns, as `fedanon export` writes them. Else empty."""
        from fedanon.core.release.analysis import corrections_for

        return corrections_for(manifest.read_manifest(self.files[manifest.NAME]).release, self.files)

    @property
    def warnings(self) -> tuple[str, ...]:
        """The warnings at the top of the report. Notices about a site's own cells are not among them."""
        return warnings_in(self.files)

    @property
    def seats(self) -> int:
        """4 if it was made in a way that holds against one member with altered software, and else 3."""
        return 3 if SEATS in self.manifest["notes"] else len(self.manifest["roster"]["trustees"])

    def synthesize(self, rows: int | None = None, seed: int | None = None) -> pd.DataFrame:
        """Synthetic rows, as `fedanon synthesize` makes them. What not to trust in them is logged as a warning."""
        from fedanon.core.outputs.synthetic.rows import synthesize

        made = synthesize(manifest.read_manifest(self.files[manifest.NAME]).release, self.files, rows, seed)
        for caution in made.cautions:
            log.warning("%s", caution)
        return made.table

    def save(self, out: str | Path) -> None:
        """Write the release's files to a new or empty folder."""
        write_folder(Path(out), self.files)


def simulate(
    release: str | Path,
    sites: Mapping[str, pd.DataFrame | str | Path],
    *,
    out: str | Path | None = None,
    state: str | Path | None = None,
    budget: float | None = None,
    classes: str | Path | None = None,
    checked: bool | None = None,
) -> Result:
    """Make a release on this machine, with a real coordinator and one node process for each site.

    `release` is a release file's path, or its text. Notices about a site's data are logged as warnings.
    `checked` asks for four seats or three. Without it there are four, unless there are only two sites.
    """
    if not isinstance(checked, bool | None):
        raise InputError("checked must be True, False or None.")
    loaded, budget = _release(release), _amount("budget", budget)
    if not isinstance(sites, Mapping):
        raise InputError('sites must map each name to its data, as in {"north": frame, "south": "south.csv"}.')
    with tempfile.TemporaryDirectory(prefix="fedanon-") as folder:
        paths = {name: Path(folder) / f"site-{number}.parquet" for number, name in enumerate(sites, 1)}
        sources = {name: _source(loaded, name, data, paths[name]) for name, data in sites.items()}
        out = Path(folder) / "out" if out is None else out
        caller.simulate(
            loaded,
            sources,
            out,
            state,
            budget,
            classes=classes,
            four_seats=checked,
            notice=lambda text: log.warning("%s", text),
        )
        return load(out)


def launch(
    member: str | Path,
    release: str | Path,
    *,
    sites: Sequence[str] | None = None,
    dataset: str = "patients",
    out: str | Path | None = None,
    wait: float | None = None,
) -> Result:
    """Ask a deployed federation for a release, as the member with this folder. `wait` limits the time to its start."""
    from fedanon._deployed import launcher_at

    launcher, loaded, wait = launcher_at(Path(member)), _release(release), _amount("wait", wait)
    if out is not None:
        require_free(Path(out))

    async def run() -> dict[str, bytes]:
        request = await launcher.submit(loaded, launcher.member.roster.sites if sites is None else sites, dataset)
        log.info("request %s", request.hex())
        await launcher.follow(request, lambda text: log.info("%s", text), wait)
        return await launcher.fetch(request)

    result = _result(loaded, block_on(run()))
    if out is not None:
        result.save(out)
    return result


def count(
    member: str | Path,
    where: str | Sequence[str] = (),
    *,
    by: str | None = None,
    epsilon: float | None = None,
    dictionary: str | Path | None = None,
    sites: Sequence[str] | None = None,
    sites_per_person: int | None = None,
    dataset: str = "patients",
    wait: float | None = None,
) -> pd.DataFrame:
    """Ask a deployed federation how many persons meet conditions such as "age>=80", under differential privacy.

    The table has any `by` column, then `value`, `low` and `high`. `attrs["counts"]` is "persons" or "rows".
    """
    from fedanon._deployed import dictionary_at, launcher_at

    conditions = [where] if isinstance(where, str) else list(where)
    if not all(isinstance(one, str) for one in (*conditions, by or "")):
        raise InputError('where takes conditions as text, such as ["age>=80", "sex=F"], and by a column\'s name.')
    agreed = dictionary_at(Path(member), dataset, Path(dictionary) if dictionary else None)
    asked = launcher_at(Path(member)).count(
        agreed,
        conditions,
        by,
        epsilon=_amount("epsilon", epsilon),
        sites=sites,
        sites_per_person=sites_per_person,
        dataset=dataset,
        wait=_amount("wait", wait),
        progress=lambda text: log.info("%s", text),
    )
    answer = block_on(asked)
    for warning in answer.warnings:
        log.warning("%s", warning)
    table = pd.DataFrame(answer.cells, columns=[by, "value", "low", "high"]).iloc[:, int(not by) :]
    table.attrs["counts"] = answer.unit
    return table


def load(folder: str | Path) -> Result:
    """Read an output folder, after checking its signatures and hashes. `verify` checks much more."""
    signed, files = read_folder(Path(folder))
    return _result(signed.release, files | {manifest.NAME: (Path(folder) / manifest.NAME).read_bytes()})


def _release(release: str | Path) -> Release:
    if not isinstance(release, str | Path):
        raise InputError("release must be the path of a release file, or its text.")
    return release_from_toml(release) if isinstance(release, str) and "\n" in release else load_release(release)


def _amount(name: str, given: object) -> float | None:
    if given is None:
        return None
    if not isinstance(given, numbers.Real) or not 0 < float(given) < math.inf:
        raise InputError(f"{name} must be a finite number above 0, or None.")
    return float(given)


def _source(release: Release, name: str, data: object, path: Path) -> str | Path:
    """A node is another process, so a frame goes through a file. Columns that the release does not name go empty."""
    from fedanon.party.sources.parquet import write_frame

    if not isinstance(name, str) or not isinstance(data, pd.DataFrame | str | Path):
        raise InputError(f"The site {name!r} needs a name in quotes, and a DataFrame, a path or a database's URL.")
    if not isinstance(data, pd.DataFrame):
        return data
    person = (release.person.id, release.person.order_by, *release.person.compared) if release.person else ()
    sources = [source for column in release.columns.values() for source in column.sources]
    wanted = {heading_key(key) for key in (*person, *sources) if key}
    frame = data.reset_index([level for level in data.index.names if level is not None and level not in data.columns])
    for place, heading in enumerate(frame.columns):
        if heading_key(str(heading)) not in wanted:
            frame.isetitem(place, pd.array([None] * len(frame), "string"))
    write_frame(frame.reset_index(drop=True), path)
    return path


def _result(release: Release, files: dict[str, bytes]) -> Result:
    view = None
    for name in filter(None, (output.rows_file for output in outputs_of(release))):
        # A ZIP code keeps its leading zero, and a category named NA stays one.
        view = pd.read_csv(io.BytesIO(files[name]), dtype=str, keep_default_na=False).astype({"class": "int64"})
    statistics = output.frames(files) if (output := output_of(release, StatisticsOutput)) else {}
    models = fitted.frames(files) if (fitted := output_of(release, ModelOutput)) else {}
    return Result(release.name, view, statistics, json.loads(files[manifest.NAME]), files, models)
