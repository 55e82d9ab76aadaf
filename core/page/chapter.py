"""What each part of a release adds to the report."""

from dataclasses import dataclass, field

from markupsafe import Markup


@dataclass
class Chapter:
    """Headline figures by caption and warnings go on the first sheet, and sections follow."""

    figures: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    sections: list[Markup] = field(default_factory=list)
