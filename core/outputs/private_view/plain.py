"""The differentially private view, for a lawyer."""

from fedanon.core.outputs import invented
from fedanon.core.outputs.base import Named, Plain
from fedanon.core.outputs.private_view.cells import Cells, Recoding
from fedanon.core.outputs.private_view.guarantee import private_of
from fedanon.core.outputs.view.plain import names
from fedanon.core.outputs.view.settings import settings_of
from fedanon.core.page.wording import percent
from fedanon.core.spec.release import Release


def plain_sample(release: Release, named: Named) -> Plain:
    view, recodings = settings_of(release), Cells(release).recodings
    shown = recodings[: invented.MOST_COLUMNS]
    leaves = (
        f"A table with one nameless row each for a secret random {percent(private_of(view).rate).replace('.0', '')} of "
        f"the patients. It shows {names((one.column for one in recodings), named)}, in fixed ranges or categories. "
        f"Rows that fewer than {view.k} patients share are left out."
    )
    rows = [[_label(one, row) for one in shown] for row in range(2)]
    risk = "Its rows are real, so it shows what is common among patients like a known person."
    return Plain([leaves], [risk], sample=[[named(one.column.name) for one in shown], *rows])


def _label(recoding: Recoding, row: int) -> str:
    return recoding.label(min(row, max(len(recoding) - 2, 0)))
