"""What one part of a release adds to the output folder."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Published:
    """Files by name, and notes for the manifest. Both are the same at every member."""

    files: dict[str, bytes]
    notes: dict[str, Any] = field(default_factory=dict)
