"""Whether a data set's source can be read and has the columns that its policy offers. `check` looks at the cells."""

from fedanon.core.errors import DataError
from fedanon.core.page.wording import counted
from fedanon.core.spec.model import quoted
from fedanon.party.node.dataset import Dataset
from fedanon.party.sources.extract import extract
from fedanon.party.sources.mapping import resolve


def check_source(dataset: Dataset) -> str:
    """What was found, in words. Raises DataError with what to fix."""
    source, mapping = resolve(dataset.source, dataset.mapping)
    offered = [*dataset.policy.columns, *filter(None, [dataset.policy.person])]
    wanted = list(dict.fromkeys(map(mapping.heading, offered)))
    found = extract(source, wanted or None, mapping)
    if lacking := [name for name in wanted if name not in found.columns]:
        raise DataError(
            f"{found.name}: there is no column {' or '.join(map(quoted, lacking))}, which the policy lists. "
            "If the site calls it something else, say so under `columns` in the site's mapping."
        )
    if not found.size:
        raise DataError(f"{found.name}: has no rows. Check the export, and the filter in the site's mapping.")
    return f"it can be read, and has the policy's {counted(len(wanted), 'column')}"
