"""`earspan windows`, whose files are checked first, resumed from, and written last."""

import os
import shutil
from dataclasses import fields
from typing import Any

import earspan
from earspan.analyses.windows.options import WindowsOptions
from earspan.cli import arguments
from earspan.cli.output import check_folder, deliver, first_process
from earspan.inputs.corpus.word_selection import WordSelection

UNFINISHED = ".earspan-checkpoint"


def windows(
    model: arguments.ModelSource,
    out: arguments.Out,
    untrained: arguments.Untrained = False,
    overwrite: arguments.Overwrite = False,
    **given: Any,
) -> None:
    """Measure each unit's integration window. The same command resumes an interrupted run."""
    thresholds = {f.name: given.pop(f.name) for f in fields(WordSelection) if f.name in given}
    if thresholds:
        given["words"] = WordSelection(given.get("words", "frequent"), **thresholds)
    unloaded: Any = model
    seed = WindowsOptions(unloaded, **given).seed  # which also checks them, before the model loads
    if first_process():
        check_folder("windows", out, overwrite=overwrite)
    loaded = earspan.load_model(model, untrained=untrained, seed=seed)
    own_folder = "checkpoint" not in given
    given.setdefault("checkpoint", out / UNFINISHED)

    from earspan.analyses.windows.unfinished import FILE_NAME, StaleRunError

    try:
        result = earspan.measure_windows(loaded, distributed=True, **given)
    except StaleRunError:
        if not (overwrite and own_folder) or "WORLD_SIZE" in os.environ:
            raise
        (out / UNFINISHED / FILE_NAME).unlink()
        result = earspan.measure_windows(loaded, **given)
    if first_process():
        deliver(result, out, overwrite=overwrite)
        if own_folder:
            shutil.rmtree(out / UNFINISHED)
