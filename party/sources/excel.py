"""Excel and OpenDocument workbooks. A sheet is turned into CSV, and so gets the same care and the same limits."""

import contextlib
import json
import subprocess
import sys
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from fedanon.core.errors import DataError
from fedanon.core.text import excerpt
from fedanon.party.sources import workbook
from fedanon.party.sources.cells import FREE_EXPANSION, MAX_EXPANSION, Extract
from fedanon.party.sources.delimited import read_delimited
from fedanon.party.sources.mapping import Mapping
from fedanon.party.sources.stream import CHUNK, expands


def read_excel(path: Path, sheet: str | None, wanted: Sequence[str] | None, mapping: Mapping, alone: bool) -> Extract:
    """The wanted columns of `sheet` or, if that is None, of the sheet whose headings fit best."""
    limit = max(FREE_EXPANSION, MAX_EXPANSION * path.stat().st_size)
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > limit:
            raise expands(str(path))
    request = {"path": str(path), "sheet": sheet, "wanted": list(wanted or ()), "mark": mapping.decimal or "."}
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-P", "-m", workbook.__name__], stdin=pipe, stdout=pipe, stderr=pipe) as run:
        try:
            chunks = _output(path, run, json.dumps(request).encode(), limit)
            as_written = mapping.model_copy(update={"separator": ",", "quoting": True})
            found = read_delimited(str(path), chunks, wanted, as_written, alone)
        finally:
            run.kill()
    notices = (f"{path}: some cells show an error such as #N/A. They are read as empty.",) * _has_errors(path)
    return replace(found, name=f"{path}#{sheet}" if sheet else found.name, mixed=True, notices=notices)


def _has_errors(path: Path) -> bool:
    """The library reports such a cell as empty, so the sheets are searched for its mark."""
    with contextlib.suppress(zipfile.BadZipFile, zlib.error, RuntimeError, EOFError), zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            if name.startswith("xl/worksheets/"):
                with archive.open(name) as sheet:
                    last = b""
                    while chunk := sheet.read(CHUNK):
                        if b' t="e"' in last + chunk:
                            return True
                        last = chunk[-5:]
    return False


def _output(path: Path, run: "subprocess.Popen[bytes]", request: bytes, limit: int) -> Iterator[bytes]:
    assert run.stdin and run.stdout and run.stderr
    run.stdin.write(request)
    run.stdin.close()
    given = 0
    while chunk := run.stdout.read(CHUNK):
        if (given := given + len(chunk)) > limit:
            raise expands(str(path))
        yield chunk
    message = run.stderr.read().decode(errors="replace")
    if run.wait() == workbook.EXPLAINED:
        raise DataError(f"{path}: {excerpt(message, 1000)}")
    if run.returncode:
        raise DataError(
            f"{path}: the workbook is damaged, or needs more than the limit of {workbook.MAX_MEMORY // 2**30} GiB "
            "to open. Save the sheet as CSV."
        )
