"""What a release file of format 1 lacks, in one line."""

from fedanon.core.errors import InputError
from fedanon.core.spec import defaults
from fedanon.core.spec.release import Release


def lacks(release: Release) -> str | None:
    """None for a newer format."""
    if release.format != 1:
        return None
    missed = [found for default in defaults.FORMAT_2 if (found := _missed(release, default))]
    if not missed:
        return "This release file is of format 1. It lacks nothing that format = 2 would add."
    return f"This release file is of format 1, so it lacks what format = 2 would add: {', '.join(missed)}."


def _missed(release: Release, default: defaults.Default) -> str | None:
    table = release.document.get(default.table)
    if table is None or default.key in table:
        return None
    try:
        value = default.value(release)
    except InputError:
        return f"a stated {default.key}"
    is_new = value is not None and value != getattr(getattr(release, default.table), default.key)
    return f"{default.key} = {str(value).lower()}" if is_new else None
