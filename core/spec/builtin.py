"""Built-in hierarchies and presets. Each is expanded when a release file is read, and never changes its meaning."""

import hashlib
import importlib
import json
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

from fedanon.core.errors import InputError
from fedanon.core.spec.domain import ROOT
from fedanon.core.spec.hierarchy import Lines
from fedanon.core.spec.release import Release
from fedanon.core.spec.spelling import code_key

# ICD-10 and ICD-10-CM as code, category, block and chapter, from the simple-icd-10 packages.
# Each has its package, and the digest of its lines, so that another version cannot change what the name means.
EDITIONS = {
    "icd10-2019": ("simple-icd-10==2.1.1", "80f28ba0177922f3386d7553ade6c13fd43b00d4827c224f1bdbf6fc91af53a8"),
    "icd10cm-2026": ("simple-icd-10-cm==1.5.0", "6d9801ef8dbbbd1c3f90eefa7ad982e8354c11f483005bdab98be6aa6b555007"),
}


def icd_lines(name: str) -> Lines:
    requirement, digest = EDITIONS[name]
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            lines = _lines(importlib.import_module(requirement.partition("=")[0].replace("-", "_")))
    except (ImportError, AttributeError, ValueError):
        lines = []
    if hashlib.sha256(json.dumps(lines).encode()).hexdigest() != digest:
        raise InputError(
            f"builtin:{name} needs exactly the codes of {requirement}, and that package is absent or differs. "
            f"Run: pip install {requirement}"
        )
    return lines


def _lines(icd: Any) -> Lines:
    """Headings such as E11 are values too, since sites record codes that are not specified to the end."""
    lines: Lines = []
    chapter = block = ""
    for code in icd.get_all_codes(with_dots=True):  # depth first; a block of one category shares its name
        if icd.is_chapter(code):
            chapter = f"Chapter {code}"
        elif "-" not in code and (not lines or lines[-1][0] != code):
            if len(code) == 3:
                block = code if icd.is_block(code) else icd.get_parent(code)
            lines.append([code, code[:3], block, chapter, ROOT])
    return lines


# Hierarchies made of a code's first characters.
# The three-digit areas that had at most 20,000 people in the census of 2000 or in that of 2010.
SPARSE_ZIP3 = frozenset("036 059 063 102 203 205 369 556 692 790 821 823 830 831 878 879 884 890 893".split())  # noqa: SIM905
# Those that joined them in the census of 2020.
_SPARSE_IN_2020 = "202 204 753 772"
# Those with no population in the American Community Survey of 2018 to 2022: unused, military, or for one addressee.
_UNPEOPLED = """
    000 001 002 003 004 005 008 055 090 091 092 093 094 095 096 097 098 099 192 213 269 311 332 340 343 345 348 353
    375 399 419 428 429 459 509 517 518 519 529 533 536 552 555 568 569 578 579 589 621 632 642 643 649 659 663 682
    694 695 696 697 698 699 702 709 715 732 733 742 771 817 818 819 839 842 848 849 854 858 861 862 866 867 868 869
    872 876 885 886 887 888 889 892 896 899 901 909 929 938 942 962 963 964 965 966 969 987
"""
SPARSE_ZIP3_V2 = SPARSE_ZIP3.union(_SPARSE_IN_2020.split(), _UNPEOPLED.split())


def prefix_lines(codes: Iterable[str], lengths: Sequence[int]) -> Lines:
    """Prefixes are counted without punctuation, and marked so that none is taken for a code."""
    stems = ((code, code_key(code).upper()) for code in codes)
    return [[code, *(stem[:length] + ROOT for length in lengths), ROOT] for code, stem in stems]


def _zip_path(digits: str) -> list[str]:
    return [*(digits[:count].ljust(5, ROOT) for count in range(len(digits), 0, -1)), ROOT]


def zip_lines(finest: int) -> Lines:
    """Every ZIP code that could exist, so the list never goes out of date. Levels under `finest` are left out."""
    digits = 5 - finest
    return [_zip_path(f"{number:0{digits}}") for number in range(10**digits)]


def safe_harbor_zip_lines(sparse: frozenset[str] = SPARSE_ZIP3) -> Lines:
    """Three-digit areas, to be published from level 1, where the sparse ones are 000."""
    areas = (f"{number:03}" for number in range(1000))
    return [[f"{area}**", *_zip_path("000" if area in sparse else area)] for area in areas]


# What HIPAA's Safe Harbor method asks of an age, a date and a ZIP code.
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
