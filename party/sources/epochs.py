"""SAS, SPSS and Stata store a date as a number. Only its display format says what the number counts, and from when."""

import re

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

_SAS_SECONDS = r"DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|NLDATM[A-Z]*|EURDFDT|(E|B|IS)8601D[TNZX]"
_SAS_DAYS = (
    r"DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|(E|B|IS)8601DA|(WEEK|WORD)DAT[EX]|MONYY|YYMON|YEAR|JULIAN"
    r"|NLDATE[A-Z]*|EURDF(DD|DE|MY|WDX|WKX)|MINGUO|NENGO"
)
# The program, its formats, the first moment, and the unit in numpy's codes.
_COUNTS = (
    ("SAS", rf"({_SAS_SECONDS})[\d.]*", "1960-01-01", "s"),
    ("SAS", rf"({_SAS_DAYS})[\d.]*", "1960-01-01", "D"),
    ("SPSS", r"([AEJS]?DATE|DATETIME|YMDHMS|QYR|MOYR|WKYR)[\d.]*", "1582-10-14", "s"),
    ("Stata", r"%-?tc.*", "1960-01-01", "ms"),
    ("Stata", r"%-?t?d.*", "1960-01-01", "D"),
    ("Stata", r"%-?tm.*", "1960-01", "M"),
)
_STATA_PERIODS = {"q": ("Q", 4), "h": ("H", 2), "w": ("w of Stata ", 52)}


def as_dates(numbers: NDArray[np.float64], program: str, shown: str) -> pa.Array | None:
    """The numbers as ISO texts, with nulls for NaN. None unless `shown`, the display format, is one for dates."""
    absent = np.isnan(numbers)
    counts = np.floor(np.nan_to_num(numbers).clip(-1e15, 1e15)).astype(np.int64)
    distinct, index = np.unique(counts, return_inverse=True)
    texts = _texts(distinct, program, shown)
    return None if texts is None else pa.array(texts, pa.string()).take(pa.array(index, mask=absent))


def _texts(counts: NDArray[np.int64], program: str, shown: str) -> list[str] | None:
    for own, formats, start, unit in _COUNTS:
        if own == program and re.fullmatch(formats, shown, re.IGNORECASE):
            return list((np.datetime64(start) + counts.astype(f"timedelta64[{unit}]")).astype(str).tolist())
    if program == "Stata" and (found := re.match(r"%-?t([qhw])", shown)):
        # Stata's halves and weeks are no periods of ours, so they get a spelling that is reported and not misread.
        mark, yearly = _STATA_PERIODS[found[1]]
        return [f"{1960 + count // yearly}-{mark}{count % yearly + 1}" for count in counts.tolist()]
    return None
