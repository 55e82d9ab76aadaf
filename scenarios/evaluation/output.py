"""An evaluation as text for the terminal, as a CSV, and as a page with plots."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from markupsafe import Markup

from fedanon.core.page.charts import line_chart
from fedanon.core.page.templates import page, template
from fedanon.core.page.wording import percent
from fedanon.core.text import aligned, as_text, printable
from fedanon.scenarios.evaluation.outcome import Evaluation, Outcome

NO_RELEASE = (
    "These figures come from the raw rows, with no protection. They are not a release: keep them as you keep the rows."
)
UNMET = "cannot be met"
_OUTPUTS = {"view": "Views", "statistics": "Statistics"}
_SETTINGS = {"k": "k", "l": "ℓ", "randomize": "randomize", "epsilon": "ε", "delta": "δ", "classes": "classes"}
_MEASURES = {"loss": "loss", "attack": "attack", "median_error": "median error", "p90_error": "p90 error"}
_WIDTH = 100
_PAGE = template(Path(__file__).with_name("evaluation.jinja"))


def as_terminal(evaluation: Evaluation) -> str:
    """Plain text, so that nothing in a name is taken as markup."""
    blocks = [_wrapped(f"Evaluation of {evaluation.name}, on {evaluation.persons:,} persons")]
    blocks += [_block(title, *_table(outcomes)) for title, outcomes in _outputs(evaluation)]
    blocks.append("\n".join(_wrapped(text, "  ") for text in _legend(evaluation)))
    for comparison in evaluation.comparisons.values():
        blocks.append(_block(comparison.title, *comparison.table()))
        blocks.append("\n".join(_wrapped(text, "  ") for text in comparison.findings()))
    return "\n\n".join(filter(None, [*blocks, _wrapped(NO_RELEASE)]))


def as_files(evaluation: Evaluation) -> dict[str, bytes]:
    without = evaluation.baselines
    outcomes = pd.DataFrame(evaluation.outcomes, columns=list(Outcome.__annotations__)).assign(
        met=["yes" if outcome.met else "no" for outcome in evaluation.outcomes],
        sensitive=evaluation.sensitive,
        baseline_commonest=without.commonest if without else None,
        baseline_from_others=without.from_others if without else None,
    )
    files = {"evaluation.csv": _csv(outcomes), "evaluation.html": _page(evaluation)}
    return files | {name: _csv(own.estimates()) for name, own in evaluation.comparisons.items() if len(own.raw)}


def _csv(table: pd.DataFrame) -> bytes:
    safe = table.map(lambda cell: as_text(cell) if isinstance(cell, str) else cell)
    return safe.to_csv(index=False, lineterminator="\n", float_format="%.6g").encode()


def _block(title: str, headings: list[str], rows: list[list[str]]) -> str:
    return "\n".join([title, *aligned([headings, *rows], ["right"] * len(headings), "  ")])


def _wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(printable(text), _WIDTH, subsequent_indent=indent, break_on_hyphens=False)


def _outputs(evaluation: Evaluation) -> list[tuple[str, list[Outcome]]]:
    outputs = [(title, [o for o in evaluation.outcomes if o.output == output]) for output, title in _OUTPUTS.items()]
    return [(title, outcomes) for title, outcomes in outputs if outcomes]


def _table(outcomes: Sequence[Outcome]) -> tuple[list[str], list[list[str]]]:
    """Only the columns that some setting fills."""
    headings = _SETTINGS | _MEASURES
    keys = [key for key in headings if any(getattr(outcome, key) is not None for outcome in outcomes)]
    unmet = not all(outcome.met for outcome in outcomes)
    rows = [
        [_cell(key, getattr(outcome, key)) for key in keys] + ["" if outcome.met else UNMET] * unmet
        for outcome in outcomes
    ]
    return [headings[key] for key in keys] + [""] * unmet, rows


def _cell(key: str, value: float | None) -> str:
    if value is None:
        return "-"
    return percent(value) if key in _MEASURES else f"{value:,}" if isinstance(value, int) else f"{value:g}"


def _legend(evaluation: Evaluation) -> list[str]:
    legend: list[str] = []
    if without := evaluation.baselines:
        legend += [
            f"attack: how often a classifier trained on the release infers a person's {evaluation.sensitive} from "
            "their quasi-identifiers.",
            f"Without the release, guessing the commonest value is right {percent(without.commonest)} of the time, and "
            f"a classifier trained on other persons' raw rows {percent(without.from_others)}.",
        ]
    legend.append("error: how far counts are off, as a share of the true count. 9 queries in 10 stay within p90.")
    if any(outcome.randomize for outcome in evaluation.outcomes):
        legend.append("randomize: the attack, the counts and a logistic model's outcome are corrected for the swaps.")
    if len(_outputs(evaluation)) > 1:
        legend.append("Views and statistics answer different queries, so compare errors only within a table.")
    return legend + evaluation.notes if evaluation.outcomes else []


def _page(evaluation: Evaluation) -> bytes:
    return page(
        _PAGE,
        title=f"Evaluation: {evaluation.name}",
        footer="Evaluation from raw rows. Not a release.",
        evaluation=evaluation,
        warning=NO_RELEASE,
        legend=_legend(evaluation),
        model=Markup().join(comparison.section() for comparison in evaluation.comparisons.values()),
        outputs=[(title, _plots(evaluation, own), *_table(own)) for title, own in _outputs(evaluation)],
    )


def _plots(evaluation: Evaluation, outcomes: Sequence[Outcome]) -> dict[str, Markup]:
    """Charts by caption."""
    along = "k" if outcomes[0].output == "view" else "epsilon"
    levels = {}
    if without := evaluation.baselines:
        levels = {"commonest value": without.commonest, "from others' rows": without.from_others}
    plots = {}
    for key, caption in (("attack", "Privacy: the attack's success"), ("median_error", "Utility: the median error")):
        lines: dict[str, dict[float, float]] = {}
        for outcome in outcomes:
            if (value := getattr(outcome, key)) is not None:
                lines.setdefault(_line_name(outcome), {})[getattr(outcome, along)] = value
        if lines:
            steps = sorted({getattr(outcome, along) for outcome in outcomes})
            plots[caption] = line_chart(_SETTINGS[along], steps, lines, levels if key == "attack" else {})
    return plots


def _line_name(outcome: Outcome) -> str:
    if outcome.epsilon is not None:
        return "statistics" if outcome.k is None else "the private view"
    if outcome.randomize:
        return f"randomize = {outcome.randomize:g}"
    return "no ℓ" if outcome.l is None else f"ℓ = {outcome.l:g}"
