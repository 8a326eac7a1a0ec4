"""The files of `earspan windows`: checked first, resumed from, and written last."""

import os
import shutil
from pathlib import Path
from typing import Any

import earspan
from earspan.cli.terminal import print_table
from earspan.storage import check_writable
from earspan.windows.result import FILES
from earspan.windows.tables import describe, summary_table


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
    report, unfinished = out / "report.html", out / ".earspan-checkpoint"
    if first:
        check_writable([*(out / name for name in reversed(FILES)), report], overwrite=overwrite)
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
    if not first:
        return
    result.save(out, overwrite=overwrite)
    earspan.write_report(result, report, overwrite=overwrite)
    if own_checkpoint:
        shutil.rmtree(unfinished)
    print(describe(result))
    print_table(summary_table(result))
    for note in result.notes:
        print(f"Note: {note}")
    print(f"The report is {report}")
