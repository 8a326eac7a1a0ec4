"""The HTML report, and its figures as files."""

import base64
import io
import json
from collections.abc import Callable
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import rc_context
from matplotlib.figure import Figure

from earspan.errors import EarspanError
from earspan.registry import ANALYSES, load
from earspan.report.explorer import unit_curves
from earspan.results.result import Result
from earspan.results.storage import StrPath, as_path, atomic, check_writable

FORMATS = ("pdf", "svg")


def write_report(result: Result, path: StrPath, *, overwrite: bool = False) -> None:
    """Write a page with the result's finding, figures, tables and method. It works offline."""
    path = as_path(path)
    check_writable([path], overwrite=overwrite)
    page = _render(result, _image)
    with atomic(path) as (draft,):
        draft.write_text(page, encoding="utf-8")


def write_figures(result: Result, folder: StrPath, *, overwrite: bool = False) -> list[Path]:
    """Write every figure of the report as PDF and as SVG, and give their paths."""
    figures: dict[str, Figure] = {}
    _render(result, lambda figure, name: figures.setdefault(name, figure))
    paths = [as_path(folder) / f"{name}.{form}" for name in figures for form in FORMATS]
    check_writable(paths, overwrite=overwrite)
    # Journals refuse the Type 3 fonts that matplotlib embeds by default.
    with atomic(*paths) as drafts, rc_context({"pdf.fonttype": 42}):
        for draft in drafts:
            figures[draft.stem].savefig(draft, dpi=300)
    return paths


def _render(result: Result, image: Callable[[Figure, str], object]) -> str:
    if not isinstance(result, Result):
        raise EarspanError("A report needs a result. earspan.load_result opens a saved one.")
    environment = Environment(
        loader=PackageLoader("earspan.report"), autoescape=True, undefined=StrictUndefined
    )
    environment.filters |= {"image": image, "from_json": json.loads, "unit_curves": unit_curves}
    figures = load(ANALYSES[result.kind].figures)
    template = environment.get_template(f"{result.kind}.html")
    return template.render(result=result, figures=figures, run=result.dataset.attrs)


def _image(figure: Figure, name: str) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", dpi=120, metadata=dict.fromkeys(["Date", "Creator"]))
    return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"
