"""A release's warnings, for the summary and the API.

They are read from the signed report, so they are exactly what the officers read, whichever version wrote it.
"""

import html
import re
from collections.abc import Mapping

from fedanon.core.text import printable

_START, _END = '<section class="warnings">', "</section>"
_NO_REPORT = "This release has no report.html, so its warnings are not known."


def warnings_in(files: Mapping[str, bytes]) -> tuple[str, ...]:
    """The sentences at the top of report.html. Users' text is escaped there, so it cannot pass for a tag."""
    if "report.html" not in files:
        return (_NO_REPORT,)
    section = files["report.html"].decode(errors="replace").partition(_START)[2].partition(_END)[0]
    return tuple(printable(html.unescape(item)) for item in re.findall("<li>([^<]*)</li>", section))
