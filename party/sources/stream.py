"""A text file's bytes as UTF-8, unpacked and within limits."""

import bz2
import codecs
import contextlib
import gzip
import itertools
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO

from fedanon.core.errors import DataError
from fedanon.core.spec.text_file import encoding_of
from fedanon.party.sources.cells import FREE_EXPANSION, MAX_EXPANSION

CHUNK = 2**23


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


# Deciding byte by byte reads a file that was joined from two exports, and lets no cell change how another is read.
# A detector such as charset-normalizer picks one encoding for all: one added row in Windows-1252 turns every other
# row's Zürich into ZÃ¼rich, which is more than the noise of differential privacy allows for.
codecs.register_error("fedanon-1252", _as_windows_1252)


def decoded(data: bytes, encoding: str | None) -> str:
    """One cell, by the same rule as a whole file."""
    return data.decode(encoding or "utf-8", "replace" if encoding else "fedanon-1252")


def unpacked(name: str, file: IO[bytes]) -> Iterator[bytes]:
    """Chunks of a plain file, or of one in gzip, bzip2, xz or zip."""
    # Arrow, pandas and fsspec go by the file's name, so they miss gzip that is named .csv. xopen reads no zip, and
    # trusts a name that ends in .gz. So the content picks one of the standard library's readers.
    start = file.read(10)
    file.seek(0)
    if not start.startswith((b"\x1f\x8b", b"\xfd7zXZ", b"PK\x03\x04")) and start[:3] + start[4:] != b"BZh1AY&SY":
        yield from iter(lambda: file.read(CHUNK), b"")
        return
    try:
        with contextlib.closing(_archive(name, file, start)) as inner:
            given = 0
            while chunk := inner.read(CHUNK):
                given += len(chunk)
                if given > max(FREE_EXPANSION, MAX_EXPANSION * file.tell()):
                    raise expands(name)
                yield chunk
    except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile):
        raise DataError(f"{name}: the archive is damaged, cut short or encrypted. Export it again.") from None


def expands(name: str) -> DataError:
    """The error for a compressed file past the limit of expansion."""
    return DataError(
        f"{name}: expands to over {MAX_EXPANSION} times its size, which is the limit. "
        "If it really is your table, save it without compression."
    )


def _archive(name: str, file: IO[bytes], start: bytes) -> IO[bytes]:
    if not start.startswith(b"PK"):
        opener = {0x1F: gzip.open, 0xFD: lzma.open, ord("B"): bz2.open}[start[0]]
        return opener(file, "rb")  # type: ignore[operator, no-any-return]
    archive = zipfile.ZipFile(file)
    members = [one for one in archive.infolist() if not one.is_dir() and not one.filename.startswith("__MACOSX/")]
    if len(members) != 1 or members[0].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise DataError(f"{name}: a zip archive must hold one table, compressed the usual way. Unpack it first.")
    return archive.open(members[0])


def _encoding(start: bytes) -> str:
    """Zero bytes are a sign of UTF-16 only if the first line has one. Further down they may be one person's cell."""
    first_line = re.split(rb"[\r\n]", start.lstrip(b"\r\n"), maxsplit=1)[0]
    return encoding_of(start if 0 in first_line else first_line)


def as_utf8(name: str, chunks: Iterator[bytes], encoding: str | None) -> Iterator[bytes]:
    """The chunks in UTF-8, without a byte order mark. `encoding` is the mapping's, if it states one."""
    first = next(chunks, b"")
    seen = encoding or _encoding(first[:4096])
    lenient = encoding is None and seen in ("utf-8", "utf-8-sig", "cp1252")
    decoder = codecs.getincrementaldecoder("utf-8" if lenient else seen)("fedanon-1252" if lenient else "replace")
    for number, chunk in enumerate(itertools.chain([first], chunks)):
        if not (lenient and chunk.isascii() and not decoder.getstate()[0]):
            try:
                chunk = decoder.decode(chunk).encode(errors="replace")
            except UnicodeError:
                raise DataError(f"{name}: is not in {seen}. Correct `encoding` in the site's mapping.") from None
        if number == 0:
            chunk = chunk.removeprefix(codecs.BOM_UTF8)
        yield chunk
    if seen.startswith("utf-16") and len(decoder.getstate()[0]) % 2:  # all rows after a lost byte would be one cell
        raise DataError(f"{name}: is in UTF-16 and has lost a byte, so it is damaged or cut short. Export it again.")
    yield decoder.decode(b"", True).encode(errors="replace")
