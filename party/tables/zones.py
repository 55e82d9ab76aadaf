"""The day on which a moment falls in the site's time zone."""

import contextlib
import re
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedanon.party.sources.cells import Cells, as_arrow, matches, take
from fedanon.party.tables import dates

ZONED = r"(?is).*\d:\d\d(?:[.,]\d+)? ?(?:[ap]m)? ?(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?) *"
_DAY = 86_400
_SLOT = 900  # seconds. Every zone in use is a whole number of quarter hours from UTC


def local_days(texts: pa.Array, zone: str, day_of: Callable[[str], date | None]) -> pa.Array:
    """The texts without their time of day. One that states its offset from UTC becomes its date in `zone`.

    `day_of` reads a date. Where it gives None, the date stays as it is written.
    """
    written = dates.without_clock(texts)
    texts = dates.with_usual_clock(texts)
    zoned = np.flatnonzero(matches(texts, ZONED))
    each = Cells(take(texts, zoned), np.arange(len(zoned), dtype=np.int32))
    days = each.respelled(take(written, zoned))
    whole_seconds = pc.replace_substring_regex(each.texts, r"(:\d\d)[.,]\d+", r"\1")
    clocks = each.respelled(pc.replace_substring_regex(whole_seconds, f"(?s)^.*?({dates.CLOCK})|^.*$", r"\1"))
    known = [day.toordinal() if (day := day_of(text)) else 0 for text in days.texts.to_pylist()]
    ordinals = np.array(known, np.int64)[days.index]
    seconds = np.array([_seconds(clock) for clock in clocks.texts.to_pylist()], np.int64)[clocks.index]
    slots, slot_of = np.unique(((ordinals * _DAY + seconds) // _SLOT)[ordinals > 0], return_inverse=True)
    local = as_arrow([_day_in(ZoneInfo(zone), slot) for slot in slots.tolist()])
    places = np.arange(len(texts))
    places[zoned[ordinals > 0]] = len(texts) + slot_of
    return take(pa.concat_arrays([written, local]), places)


def _seconds(clock: str) -> int:
    return int(dates.seconds(re.sub(r"^\D+", "", clock)))


def _day_in(zone: ZoneInfo, slot: int) -> str:
    with contextlib.suppress(OverflowError):
        moment = datetime.min.replace(tzinfo=UTC) + timedelta(seconds=slot * _SLOT - _DAY)
        return moment.astimezone(zone).date().isoformat()
    return (date.min if slot * _SLOT < 10 * _DAY else date.max).isoformat()
