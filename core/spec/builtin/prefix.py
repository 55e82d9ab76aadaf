"""Hierarchies made of a code's first characters."""

from collections.abc import Iterable, Sequence

from fedanon.core.spec.domain import ROOT
from fedanon.core.spec.hierarchy import Lines
from fedanon.core.spec.spelling import code_key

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
