"""The commands that work on saved results."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import earspan
from earspan.cli import arguments
from earspan.cli.output import REPORT, deliver
from earspan.results.storage import as_path


def compare(
    runs: Annotated[list[str], Argument(help="Folders of windows or of fits, or NAME=FOLDER.")],
    out: Annotated[Path | None, Option(help="A folder for the report and tables.")] = None,
    overwrite: arguments.Overwrite = False,
    **given: Any,
) -> None:
    """Set runs side by side by layer, and test the differences of their medians."""
    results = {name: earspan.load_result(path) for name, path in arguments.named(runs).items()}
    comparison = earspan.compare(results, **given)
    deliver(comparison, out and as_path(out), overwrite=overwrite)


def report(
    run: arguments.Run,
    out: Annotated[
        Path | None, Option(help="A page or a folder to write it to. By default RUN.")
    ] = None,
    figures: Annotated[
        Path | None, Option(help="A folder for every figure as PDF and SVG.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace OUT and the figures.")] = False,
) -> None:
    """Draw a saved result's report again."""
    result = earspan.load_result(run)
    if figures:
        print(f"Wrote {len(earspan.write_figures(result, figures, overwrite=overwrite))} figures")
    page = as_path(out) if out else run if run.is_dir() else run.parent
    if page.suffix.lower() not in (".html", ".htm"):
        page /= REPORT
    earspan.write_report(result, page, overwrite=overwrite or not out)
    print(f"The report is {page}")
