"""Messages are written for a terminal. In a page, a command that the console can do gives way to where it is done."""

import re

# The first that a command starts with.
_PLACES = {
    r"ledger .*--override": "the request's page",
    r"ledger": "the page “Budget and views”",
    r"approve": "the page “Waiting”",
    r"audit": "the page “Audit log”",
    r"doctor": "the page “Health”",
    r"check": "a steward's dry run",
    r"status|fetch|run": "the page “Requests”",
    r"cancel": "“Cancel this request”",
    r"plan": "the plan",
    r"count": "the page “Count”",
    r"verify": "the release's page",
    r"export": "“Download the table as numbers”",
    r"synthesize": "“Download synthetic rows”",
}
_COMMAND = re.compile(r"(^|[.:] )?`fedanon ([^`]*)`")
_EITHER = re.compile(
    r"\b(?:[io]n the console(?:'s page of the ledger,)? or )?with (?=`fedanon (?:ledger|approve|status))"
)
_RUNNING = re.compile(r"\b([Rr])un(s?) (?=`fedanon )")


def in_console(message: object) -> str:
    """A command that only a terminal has stays, for whoever runs the member."""

    def place(found: re.Match[str]) -> str:
        own = next((where for start, where in _PLACES.items() if re.match(rf"({start})\b", found[2])), None)
        if own is None:
            return found[0]
        return (found[1] or "") + (own[0].upper() + own[1:] if found[1] in ("", ". ") else own)

    def use(found: re.Match[str]) -> str:
        command = _COMMAND.match(found.string, found.end())
        return found[0] if command is None or place(command) == command[0] else f"{'Uu'[found[1] == 'r']}se{found[2]} "

    return _COMMAND.sub(place, _RUNNING.sub(use, _EITHER.sub("on ", str(message))))
