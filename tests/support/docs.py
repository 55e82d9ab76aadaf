"""The manual, for tests that follow its examples."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def page(path):
    return (ROOT / path).read_text(encoding="utf-8")


def example(path, holding):
    """The page's first block of TOML that holds the given text."""
    return next(block for block in re.findall(r"```toml\n(.*?)```", page(path), re.DOTALL) if holding in block)
