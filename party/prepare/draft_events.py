"""What a draft adds for sources that have events: a study on them, commented out."""

from fedanon.party.sources.mapping import Mapping

_STUDY = """
# The data has dated events. To count from each person's day zero, put in your own codes and remove the marks.
# `fedanon check` then shows what each set matches. See docs/researcher/timelines.md.
# [events.metformin]
# table = "drugs"
# codes = { omop = [1503297], rxnorm = ["6809"], atc = ["A10BA02"] }
# descendants = true
#
# [events.stroke]
# table = "conditions"
# codes = { snomed = ["422504002"], icd10 = ["I63*"], icd10cm = ["I63*"] }
#
# [index]
# events = "metformin"
# observed_before = 365
#
# [columns.stroke]
# role = "quasi"
# type = "flag"
# events = "stroke"
# window = [-365, -1]
"""


def events_text(mappings: list[Mapping]) -> str:
    """Empty unless every source has events."""
    return _STUDY if all(mapping.layout or mapping.tables for mapping in mappings) else ""
