"""The files of `earspan windows`: checked first, resumed from, and written last."""

import os
import shutil
from pathlib import Path
from typing import Any

import earspan
from earspan.cli.output import check_folder, deliver
from earspan.windows.result import WindowsResult


def run_windows(
    source: str,
    audio: list[Path],
    out: Path,
    keywords: dict[str, Any],
    *,
    overwrite: bool,
    untrained: bool = False,
) -> None:
    first = os.environ.get("RANK", "0") == "0"
    unfinished = out / ".earspan-checkpoint"
    if first:
        check_folder(WindowsResult, out, overwrite=overwrite)
    model = earspan.load_model(source, untrained=untrained, seed=keywords.get("seed", 0))
    own_checkpoint = keywords.get("checkpoint") is None
    keywords = keywords | {"checkpoint": keywords.get("checkpoint") or unfinished}

    from earspan.windows.checkpoint import FILE_NAME, StaleCheckpointError

    try:
        result = earspan.measure_windows(model, audio, distributed=True, **keywords)
    except StaleCheckpointError:
        if not (overwrite and own_checkpoint) or "WORLD_SIZE" in os.environ:
            raise
        (unfinished / FILE_NAME).unlink()
        result = earspan.measure_windows(model, audio, **keywords)
    if first:
        deliver(result, out, overwrite=overwrite)
        if own_checkpoint:
            shutil.rmtree(unfinished)
