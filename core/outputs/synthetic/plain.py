"""Synthetic data, for a lawyer."""

from fedanon.core.outputs import invented
from fedanon.core.outputs.base import Named, Plain
from fedanon.core.page.wording import listed
from fedanon.core.spec.column import Column


def plain_synthetic(columns: list[Column], named: Named) -> Plain:
    names, shown = listed(named(column.name) for column in columns), columns[: invented.MOST_COLUMNS]
    leaves = (
        f"Counts of patients by {names}, for all hospitals together and blurred by random noise. From them, anyone "
        "can generate made-up patients. No real patient's row leaves."
    )
    rows = [[invented.value(column, row) for column in shown] for row in range(2)]
    return Plain([leaves], sample=[[named(column.name) for column in shown], *rows])
