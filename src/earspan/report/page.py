"""The HTML report."""

import base64
import io
import json
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from earspan.storage import StrPath, atomic, check_writable
from earspan.windows import figures
from earspan.windows.result import WindowsResult
from earspan.windows.tables import describe, summary_table


def write_report(result: WindowsResult, path: StrPath, *, overwrite: bool = False) -> None:
    """Write a page with the result's figures, table and settings. It needs no other file."""
    check_writable([Path(path)], overwrite=overwrite)
    environment = Environment(
        loader=PackageLoader("earspan.report"), autoescape=True, undefined=StrictUndefined
    )
    environment.filters["image"] = _image
    data = result.dataset
    page = environment.get_template("windows.html").render(
        result=result,
        figures=figures,
        description=describe(result),
        table=summary_table(result),
        run=data.attrs,
        settings=json.loads(data.attrs["settings"]),
        versions=json.loads(data.attrs["versions"]),
        durations=data[["segments", "reuse"]].to_dataframe().itertuples(),
    )
    with atomic(Path(path)) as (draft,):
        draft.write_text(page, encoding="utf-8")


def _image(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata=dict.fromkeys(["Date", "Creator"]))
    return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"
