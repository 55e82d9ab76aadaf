"""What HIPAA's Safe Harbor method asks of an age, a date and a ZIP code."""

from typing import Any

from fedanon.core.errors import InputError
from fedanon.core.spec.builtin.prefix import SPARSE_ZIP3, SPARSE_ZIP3_V2, safe_harbor_zip_lines
from fedanon.core.spec.release import Release

PRESETS = {"safe-harbor-v1": SPARSE_ZIP3, "safe-harbor-v2": SPARSE_ZIP3_V2}  # and the areas that each merges


def apply_preset(place: str, table: dict[str, Any]) -> None:
    """Replace `preset` by the keys that it stands for. A column may ask for less detail, never for more."""
    name = table.pop("preset")
    if not isinstance(name, str) or name not in PRESETS:
        raise InputError(f'{place}.preset: there is no such preset. Use "safe-harbor-v2", or remove the key.')
    fixed: dict[str, Any] = {}
    if table.get("type") == "number":
        table.setdefault("min", 0)
        top, step = table.setdefault("max", 90), table.get("step", 1)
        if type(top) in (int, float) and type(step) in (int, float) and (top > 90 or step < 1 or step % 1):
            raise InputError(f"{place}: under {name} an age has whole years and a max of at most 90. Change them.")
        fixed = {"top_coded": True}
    elif table.get("type") == "date":
        fixed = {"unit": "year"}
    elif table.get("type") == "category":
        for key in ("values", "hierarchy", "finest"):
            if key in table:
                raise InputError(f"{place}.{key}: {name} makes this category a three-digit ZIP code. Remove the key.")
        fixed = {"hierarchy": safe_harbor_zip_lines(PRESETS[name]), "finest": 1, "spelling": "zip"}
    for key, value in fixed.items():
        if table.setdefault(key, value) != value:
            raise InputError(f"{place}.{key}: {name} sets this key itself. Remove it.")


def preset_warnings(release: Release) -> list[str]:
    """One for each ZIP code under version 1. A release travels without its presets, so its lines tell."""
    hierarchies = {name: getattr(column.settings, "hierarchy", None) or [] for name, column in release.columns.items()}
    return [
        f"{name} follows safe-harbor-v1, which does not merge the ZIP areas 202, 204, 753 and 772, or those with no "
        "population. By the census of 2020, Safe Harbor does not allow them. Use safe-harbor-v2."
        for name, lines in hierarchies.items()
        if len(lines) == 1000 and lines == safe_harbor_zip_lines()
    ]
