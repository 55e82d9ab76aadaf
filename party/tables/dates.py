"""Dates in their usual spellings. Where a spelling has two meanings, both are returned."""

import calendar
import contextlib
import re
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedanon.core.spec.spelling import fold
from fedanon.party.sources.cells import Cells, as_arrow, matches, take
from fedanon.party.sources.labelled import from_sas_calendar

Span = tuple[date, date]  # a text such as 2015-03 names several days
CLOCK = r"(?i)(?:,? +|T)\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[ap]m)? ?(?:Z|[A-Z]{3,4}|[+-]\d\d(?::?\d\d)?)? *$"
_OTHER_CLOCKS = {
    r" *(\d\d?[A-Za-z]{3}\d{2,4}):(\d.*)": r"\1 \2",  # SAS
    r" *(\d\d?-\w+-\d{2,4}) (\d\d)\.(\d\d)\.(\d\d.*)": r"\1 \2:\3:\4",  # Oracle
    r" *(\d{8})T?([0-2]\d)([0-5]\d)((?:[Z+-].*)?)": r"\1 \2:\3\4",  # HL7
    r" *(\d{8})T?([0-2]\d)([0-5]\d)([0-5]\d(?:[.Z+-].*)?)": r"\1 \2:\3:\4",
}
_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:cut]: at for at, name in enumerate(_NAMES.split(), 1) for cut in (3, 9)} | {"sept": 9}
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_ISO = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
_EXCEL_ZERO = date(1899, 12, 30)
_DAY_ZERO = {"sas": date(1960, 1, 1), "stata": date(1960, 1, 1), "unix": date(1970, 1, 1)}
ZONED = r"(?is).*\d:\d\d(?:[.,]\d+)? ?(?:[ap]m)? ?(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?) *"
_DAY = 86_400
_SLOT = 900  # seconds. Every zone in use is a whole number of quarter hours from UTC


def with_usual_clock(texts: pa.Array) -> pa.Array:
    """The same texts, with any time of day written so that CLOCK matches it."""
    if matches(texts, "|".join(_OTHER_CLOCKS)).any():
        for pattern, usual in _OTHER_CLOCKS.items():
            texts = pc.replace_substring_regex(texts, f"^{pattern}$", usual)
    return texts


def without_clock(texts: pa.Array) -> pa.Array:
    """Each date as it is written, whatever its time of day and zone."""
    return pc.replace_substring_regex(with_usual_clock(texts), CLOCK, "")


def seconds(clock: str) -> float:
    """The time since midnight UTC of what CLOCK matched."""
    found = re.search(r"(\d+):(\d+)(?::([\d.,]+))? ?([ap]m)? ?(?:([+-]\d\d):?(\d\d)?)?", clock.lower())
    if not found:
        return 0
    hour = int(found[1]) % 12 + 12 * (found[4] == "pm") if found[4] else int(found[1])
    zone = int(found[5]) * 60 + int(found[5][0] + (found[6] or "0")) if found[5] else 0
    return (hour * 60 + int(found[2]) - zone) * 60 + float((found[3] or "0").replace(",", "."))


def readings(text: str, form: str | None, latest: date) -> dict[str, Span]:
    """The days that a text may mean: under "" if its order is plain, else under "day" or "month", whichever is first.

    A year of two digits is read only under a stated `form`, and then as the last such year up to `latest`.
    """
    text = fold(text)
    if form and (day := _stated(text, form, latest)):
        return {"": (day, day)}
    if _ISO.fullmatch(text):  # the usual spelling, which is worth a short way
        span = _span(int(text[:4]), int(text[5:7]), int(text[8:]))
        return {"": span} if span else {}
    text = _WEEKDAY.sub("", text)
    if found := re.fullmatch(r"(\d\d?)[-/. ] ?(\d\d?)[-/. ] ?(\d{4})", text, re.ASCII):
        one, two, year = map(int, found.groups())
        orders = {} if form else {"day": _span(year, two, one), "month": _span(year, one, two)}
        return {order: span for order, span in orders.items() if span}
    span = _plain(text)
    return {"": span} if span else {}


def _stated(text: str, form: str, latest: date) -> date | None:
    with contextlib.suppress(ValueError, OverflowError):
        if form == "excel":
            found = re.fullmatch(r"(\d{1,7})([.,]\d+)?", text)
            # Excel counts a 29 February 1900, so earlier day numbers are one off.
            return _EXCEL_ZERO + timedelta(int(found[1]) + (int(found[1]) < 60)) if found else None
        if form in _DAY_ZERO:
            if not (found := re.fullmatch(r"(-?\d{1,5}|2\d{6})([.,]0+)?", text)):  # the long ones stand in for "never"
                return None
            moment = np.array([_DAY_ZERO[form] + timedelta(int(found[1]))], "datetime64[D]")
            return date.fromisoformat(str((from_sas_calendar(moment) if form == "sas" else moment)[0]))
        if re.fullmatch("(%[dmyY])+", form):
            # A spreadsheet drops the zero of 01032015, and strptime would take the rest for 10 March.
            text, width = text.removesuffix(".0"), 8 if "%Y" in form else 6
            if len(text) < width - 1:
                return None
            text = text.zfill(width)
        day = datetime.strptime(text, form).date()
        return day.replace(year=latest.year - (latest.year - day.year) % 100) if "%y" in form else day
    return None


def _plain(text: str) -> Span | None:
    if found := re.fullmatch(r"(\d{4})(\d\d)(\d\d)(?:\.0)?|(\d{4})\.0", text, re.ASCII):
        return _span(*map(int, filter(None, found.groups())))
    if found := re.fullmatch(r"(\d{4})-?w(\d\d)", text, re.ASCII):
        with contextlib.suppress(ValueError):
            year, week = int(found[1]), int(found[2])
            return date.fromisocalendar(year, week, 1), date.fromisocalendar(year, week, 7)
    if found := re.fullmatch(r"(\d{4})[- ]?q([1-4])|q([1-4])[- /](\d{4})", text, re.ASCII):
        year, quarter = int(found[1] or found[4]), int(found[2] or found[3])
        first, last = _span(year, 3 * quarter - 2), _span(year, 3 * quarter)
        return (first[0], last[1]) if first and last else None
    if not re.fullmatch(r"[0-9a-z][-0-9a-z/., ]*", text):
        return None
    parts = re.findall(r"\d+|[a-z]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text))
    months = [_MONTHS.get(part, 0) for part in parts if part.isalpha()]
    years = [int(part) for part in parts if part.isdigit() and len(part) == 4]
    small = [int(part) for part in parts if part.isdigit() and len(part) <= 2]
    if len(years) != 1 or len(months) > 1 or len(parts) != 1 + len(months + small) or len(parts) > 3:
        return None
    if len(small) == 2 and len(parts[0]) != 4:
        return None
    return _span(*years, *months, *small)


def _span(year: int, month: int | None = None, day: int | None = None) -> Span | None:
    try:
        if month is None:
            return date(year, 1, 1), date(year, 12, 31)
        if day is None:
            return date(year, month, 1), date(year, month, calendar.monthrange(year, month)[1])
        return date(year, month, day), date(year, month, day)
    except ValueError:
        return None


def age(born: date, day: date) -> int:
    """Completed years. Someone born on 29 February gains a year on 1 March."""
    return day.year - born.year - ((day.month, day.day) < (born.month, born.day))


def local_days(texts: pa.Array, zone: str, day_of: Callable[[str], date | None]) -> pa.Array:
    """The texts without their time of day. One that states its offset from UTC becomes its date in `zone`.

    `day_of` reads a date. Where it gives None, the date stays as it is written.
    """
    written = without_clock(texts)
    texts = with_usual_clock(texts)
    zoned = np.flatnonzero(matches(texts, ZONED))
    each = Cells(take(texts, zoned), np.arange(len(zoned), dtype=np.int32))
    days = each.respelled(take(written, zoned))
    whole_seconds = pc.replace_substring_regex(each.texts, r"(:\d\d)[.,]\d+", r"\1")
    clocks = each.respelled(pc.replace_substring_regex(whole_seconds, f"(?s)^.*?({CLOCK})|^.*$", r"\1"))
    known = [day.toordinal() if (day := day_of(text)) else 0 for text in days.texts.to_pylist()]
    ordinals = np.array(known, np.int64)[days.index]
    times = np.array([int(seconds(clock)) for clock in clocks.texts.to_pylist()], np.int64)[clocks.index]
    slots, slot_of = np.unique(((ordinals * _DAY + times) // _SLOT)[ordinals > 0], return_inverse=True)
    local = as_arrow([_day_in(ZoneInfo(zone), slot) for slot in slots.tolist()])
    places = np.arange(len(texts))
    places[zoned[ordinals > 0]] = len(texts) + slot_of
    return take(pa.concat_arrays([written, local]), places)


def _day_in(zone: ZoneInfo, slot: int) -> str:
    with contextlib.suppress(OverflowError):
        moment = datetime.min.replace(tzinfo=UTC) + timedelta(seconds=slot * _SLOT - _DAY)
        return moment.astimezone(zone).date().isoformat()
    return (date.min if slot * _SLOT < 10 * _DAY else date.max).isoformat()
