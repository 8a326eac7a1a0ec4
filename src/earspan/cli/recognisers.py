"""The commands that train and score recognisers."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import earspan
from earspan.cli import arguments, loading
from earspan.cli.analyses import check_before_work
from earspan.cli.output import deliver, first_process, notes_printed
from earspan.cli.signatures import with_options
from earspan.errors import check_choice, check_number
from earspan.training.options import TrainingOptions


@with_options(TrainingOptions)
def train(out: arguments.Out, **given: Any) -> None:
    """Train one of the papers' recognisers. The same command resumes an interrupted run."""
    with notes_printed():
        earspan.train(out=out, **given)
    if first_process():
        print(f"{out} is now a model, whose last epoch is {earspan.list_epochs(out)[-1].name}")


def evaluate(
    model: arguments.ModelSource,
    out: arguments.Out,
    nearest: Annotated[
        float | None, Option(help="Score every epoch, and name the one nearest to this error rate.")
    ] = None,
    metric: Annotated[str | None, Option("--rate", help="wer, cer or per, for --nearest.")] = None,
    overwrite: arguments.Overwrite = False,
    **given: Any,
) -> None:
    """Score a recogniser's word, character or phone errors."""
    how = loading.taken_from(given)
    check_before_work("scores", given | {"model": model}, out, overwrite=overwrite)
    epochs = earspan.list_epochs(model)
    if nearest is not None:
        check_number("--nearest (a fraction: 0.1 is 10%)", nearest, 0, 1)
        if how:
            raise earspan.EarspanError("--nearest scores epochs, which take no options of loading.")
        if not epochs:
            raise earspan.EarspanError("--nearest needs a folder from `earspan train`.")
        recogniser = earspan.load_model(epochs[0]).recogniser
        metrics = ["per"] if recogniser and recogniser.phones else ["wer", "cer"]
        check_choice("--rate", metric or metrics[0], metrics)
    elif metric:
        raise earspan.EarspanError("--rate says what --nearest means, so give that too.")
    scored = loading.load(model, **how) if nearest is None else epochs
    scores = earspan.evaluate(scored, **given)
    deliver(scores, out, overwrite=overwrite)
    if nearest is not None:
        print(f"Nearest to {nearest:g} is {Path(scores.nearest(nearest, metric))}")
