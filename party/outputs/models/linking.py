"""A site's side of counting the regressions' persons once. It links everyone whom it holds, as for statistics."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fedanon.core.arrays import Mask
from fedanon.core.outputs.models.persons import IS_USED
from fedanon.core.protocol.linking.matching import Tokens
from fedanon.party.outputs.base import TableRows
from fedanon.party.outputs.view.tokens import make_tokens
from fedanon.party.tables.table import Table, fingerprints

# Among a fit's stored arrays. No column's name starts with a tab.
PERSONS = "\tpersons"


def hashes_of(everyone: Table) -> dict[str, Any]:
    """To store with the rows, so that a retry links the same persons. The cohort comes first."""
    assert everyone.ids is not None
    return {PERSONS: fingerprints(everyone.ids)}


def tokens_of(stored: Mapping[str, Any], key: bytes) -> Tokens:
    return make_tokens(key, stored[PERSONS], stored[PERSONS][:0])


def rows_of(stored: Mapping[str, Any], is_complete: Mask) -> TableRows:
    everyone = len(stored[PERSONS])
    is_used = np.pad(is_complete, (0, everyone - len(is_complete))).astype(np.int32)
    return TableRows(Table({IS_USED: is_used}, np.ones(everyone, np.int64)))
