"""Text files as people save them: any usual encoding and line ending."""

import codecs
import json
import re
import tomllib
import unicodedata
from pathlib import Path
from typing import Any

from fedanon.core.errors import InputError

_MARKS = (
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def encoding_of(start: bytes) -> str:
    """The encoding that a file's first bytes show. What is not Unicode is taken as Windows-1252."""
    # Not charset-normalizer: it takes short Windows-1252 files for Windows-1250, and so changes ñ and è.
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    even, odd = start[0:2000:2], start[1:2000:2]
    for zeros, others, encoding in ((odd, even, "utf-16-le"), (even, odd, "utf-16-be")):
        if zeros.count(0) > len(zeros) / 2 and others.count(0) <= len(others) / 20:
            return encoding
    try:
        codecs.getincrementaldecoder("utf-8")().decode(start)
    except UnicodeDecodeError:
        return "cp1252"
    return "utf-8"


def read_text(path: Path, limit: int) -> str:
    """A whole file of at most `limit` bytes, in NFC and with plain line feeds."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or "not a usable path"
        raise InputError(f"{path}: cannot be read ({cause}). Check the path.") from None
    if len(data) > limit:
        raise InputError(f"{path}: is larger than the limit of {limit // 2**20} MiB. Check that it is the right file.")
    try:
        text = data.decode(encoding_of(data))
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"{path}: is not a text file in a known encoding. Save it as UTF-8 text.")
    text = unicodedata.normalize("NFC", text)
    return re.sub("\r+\n?", "\n", text).lstrip("\ufeff").rstrip("\x1a")


def parse_toml(text: str) -> dict[str, Any]:
    """The document's tables, with days as the text in which they travel. An error says what to correct."""
    try:
        document: dict[str, Any] = json.loads(json.dumps(tomllib.loads(text), default=lambda day: day.isoformat()))
        return document
    except tomllib.TOMLDecodeError as error:
        at = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(at[1]) - 1] if at else ""
        advice = "Correct it."
        if re.search("[“”‘’\u00a0]", line):
            advice = "The line has curly quotes or no-break spaces, as a word processor makes: type plain ones."
        elif "\\" in line:
            advice = "Write a path with / or in 'single quotes'."
        raise InputError(f"not valid TOML: {error}. {advice}") from None
    except (ValueError, RecursionError):
        raise InputError("not valid TOML: a number is too long, or lists are nested too deeply. Correct it.") from None
