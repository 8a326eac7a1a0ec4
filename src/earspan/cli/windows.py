"""`earspan windows`, whose files are checked first, resumed from, and written last."""

import os
import shutil
from dataclasses import fields
from pathlib import Path
from typing import Any

import earspan
from earspan.analyses.windows.options import WindowsOptions
from earspan.cli import arguments, loading
from earspan.cli.output import check_folder, deliver, first_process
from earspan.inputs.corpus.word_selection import WordSelection
from earspan.results.storage import as_path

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
    how = loading.taken_from(given)
    seed = WindowsOptions(model, **given).seed  # which also checks them, before the model loads
    arguments.check_device(given.get("device"))
    own_folder = "checkpoint" not in given
    given.setdefault("checkpoint", out / UNFINISHED)
    replace = overwrite or _may_replace(out, given["checkpoint"])
    if first_process():
        check_folder("windows", out, overwrite=replace)
    loaded = loading.load(model, untrained=untrained, seed=seed, **how)

    from earspan.analyses.windows.unfinished import FILE_NAME, StaleRunError

    def measure() -> earspan.WindowsResult:
        try:
            return earspan.measure_windows(loaded, distributed=True, **given)
        except earspan.Interrupted as stopped:
            deliver(stopped.result, out, overwrite=replace)
            raise

    try:
        result = measure()
    except StaleRunError:
        if not (overwrite and own_folder) or "WORLD_SIZE" in os.environ:
            raise
        (out / UNFINISHED / FILE_NAME).unlink()
        result = measure()
    if not first_process():
        return
    deliver(result, out, overwrite=replace)
    if not result.dataset.attrs["finished"]:
        print("The run is not finished. The same command goes on from here.")
    elif own_folder:
        shutil.rmtree(out / UNFINISHED)


def _may_replace(out: Path, unfinished: Path) -> bool:
    """Whether the result in `out` is of a run that can go on: an early one, or one that was killed
    as it wrote, since only then is the folder's own unfinished run still there."""
    from earspan.analyses.windows.unfinished import FILE_NAME
    from earspan.results.result import stored_attributes

    can_go_on = os.path.isfile(as_path(unfinished) / FILE_NAME)
    early = stored_attributes(out).get("finished") == 0
    return can_go_on and (early or unfinished == out / UNFINISHED)
