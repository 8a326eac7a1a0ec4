"""The HTML report."""

import base64
import io
import json
from importlib import import_module

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from earspan.errors import EarspanError
from earspan.results import Result
from earspan.storage import StrPath, as_path, atomic, check_writable


def write_report(result: Result, path: StrPath, *, overwrite: bool = False) -> None:
    """Write a page with the result's figures, table and settings. It needs no other file."""
    if not isinstance(result, Result):
        raise EarspanError("write_report takes a result. earspan.load_result opens a saved one.")
    path = as_path(path)
    check_writable([path], overwrite=overwrite)
    environment = Environment(
        loader=PackageLoader("earspan.report"), autoescape=True, undefined=StrictUndefined
    )
    environment.filters |= {"image": _image, "from_json": json.loads}
    figures = import_module(f"earspan.{result.kind}.figures")
    template = environment.get_template(f"{result.kind}.html")
    page = template.render(result=result, figures=figures, run=result.dataset.attrs)
    with atomic(path) as (draft,):
        draft.write_text(page, encoding="utf-8")


def _image(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", dpi=200, metadata=dict.fromkeys(["Date", "Creator"]))
    return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"
