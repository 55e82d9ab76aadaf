"""The report's section on one randomised column: the corrected shares, and the chances behind them."""

from pathlib import Path

from markupsafe import Markup

from fedanon.core.outputs.view.files.corrected import labels_of, matrix_of, shares_of
from fedanon.core.outputs.view.files.read import View
from fedanon.core.page.templates import fragment, template
from fedanon.core.page.wording import percent, shortened
from fedanon.core.spec.column import Column
from fedanon.core.spec.response import Response

MOST_IN_MATRIX = 7
_TEMPLATE = template(Path(__file__).with_name("randomized.jinja"))


def randomized_section(view: View, column: Column) -> Markup:
    response, labels = Response.of(column), [shortened(label, 20) for label in labels_of(column)]
    shares = [
        [one.value, f"{one.published:,}", *(f"{100 * share:.2f}%" for share in (one.share, one.low, one.high))]
        for one in shares_of(view, column)
    ]
    cells = [f"{cell.chance:.4f}" for cell in matrix_of(column)] if len(labels) <= MOST_IN_MATRIX else []
    matrix = [[label, *cells[row * len(labels) :][: len(labels)]] for row, label in enumerate(labels) if cells]
    return fragment(
        _TEMPLATE,
        column=column.name,
        epsilon=f"{response.epsilon:g}",
        kept=percent(response.kept),
        formula=f"(published share − {response.other:.6f}) / {response.kept - response.other:.6f}",
        shares=shares,
        headings=["True value", *(f"Published as {label}" for label in labels)],
        matrix=matrix,
    )
