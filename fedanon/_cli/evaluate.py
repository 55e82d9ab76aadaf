"""`fedanon evaluate`: privacy and utility over a range of settings, before the one real run."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from fedanon._cli.display import print_notice, progress_display
from fedanon._cli.local import parse_sites
from fedanon.core.errors import InputError

T = TypeVar("T", int, float)
Numbers = list[str] | None

app = typer.Typer()


@app.command()
def evaluate(
    release: Annotated[Path, typer.Argument(metavar="RELEASE.toml", help="The release file.")],
    site: Annotated[list[str], typer.Option(metavar="NAME=SOURCE", help="A site and its data. Give two or more.")],
    k: Annotated[Numbers, typer.Option("--k", metavar="LIST", help="Values of k, such as 5,10,25.")] = None,
    l: Annotated[Numbers, typer.Option("--l", metavar="LIST", help="Values of l, such as 1,2,3. 1 is none.")] = None,
    epsilon: Annotated[Numbers, typer.Option(metavar="LIST", help="Values of epsilon, such as 0.1,1.")] = None,
    randomize: Annotated[
        Numbers, typer.Option(metavar="LIST", help="Values of randomize to compare with l, such as 1,3.")
    ] = None,
    sensitive: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column to attack. By default, the first sensitive one.")
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(metavar="KIND", help="Also compare your model's coefficients: linear, logistic or cox."),
    ] = None,
    outcome: Annotated[str | None, typer.Option(metavar="COLUMN", help="The model's outcome, or its event.")] = None,
    time: Annotated[str | None, typer.Option(metavar="COLUMN", help="A Cox model's time of follow-up.")] = None,
    covariates: Annotated[
        list[str] | None, typer.Option(metavar="LIST", help="The model's covariates, such as age,log(nodes),arm.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new or empty folder. By default, fedanon-evaluation.")
    ] = None,
) -> None:
    """Measure privacy and utility over a range of settings, on rows that you hold. Publishes and records nothing."""
    from fedanon.core.release.folder import require_free, unused_path, write_folder
    from fedanon.core.release.load import load_release
    from fedanon.scenarios.evaluation import output, run
    from fedanon.scenarios.evaluation.model import model_of

    ranges = _numbers("--k", k, int), _numbers("--l", l, float), _numbers("--epsilon", epsilon, float)
    chances = _numbers("--randomize", randomize, float)
    out = out or unused_path("fedanon-evaluation")
    require_free(out)
    if model is None and (outcome or time or covariates):
        raise InputError("--outcome, --time and --covariates describe a model. Add --model linear, logistic or cox.")
    loaded, terms = load_release(release), [term.strip() for text in covariates or () for term in text.split(",")]
    study = None if model is None else model_of(loaded, model.lower(), outcome, time, terms)
    with progress_display() as progress:
        evaluation = run.evaluate(loaded, parse_sites(site), *ranges, sensitive, progress, print_notice, study, chances)
    print(output.as_terminal(evaluation))
    write_folder(out, files := output.as_files(evaluation))
    print(f"\nWritten to {out}: {', '.join(files)}")


def _numbers(option: str, given: Numbers, kind: Callable[[str], T]) -> list[T]:
    try:
        numbers = [kind(text) for texts in given or () for text in texts.split(",")]
        if all(0 < number < math.inf for number in numbers):
            return numbers
    except ValueError:
        pass
    what = "whole numbers" if kind is int else "numbers"
    raise InputError(f"{option} takes positive {what} with commas between them. Write, for example, {option} 2,3,5.")
