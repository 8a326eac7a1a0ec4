"""The HTML report, and its figures as files."""

import base64
import gzip
import json
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.figure import Figure

from earspan.errors import EarspanError
from earspan.registry import ANALYSES, load
from earspan.report.charts import chart
from earspan.report.drawing import panels_of
from earspan.report.explorer import durations_table, unit_curves
from earspan.report.head_explorer import head_maps, heads_table
from earspan.results.result import Result
from earspan.results.storage import StrPath, as_path, atomic, check_writable, encoded_table
from earspan.results.terms import TERMS, terms_in

FORMATS = ("pdf", "svg")
# Journals refuse the Type 3 fonts that matplotlib embeds by default. An SVG keeps its text as text.
EXPORTED: Any = {"pdf.fonttype": 42, "svg.fonttype": "none"}
MOST_CELLS, MOST_LETTERS = 600_000, 1_600_000  # of a table that the page holds, and when packed


def write_report(result: Result, path: StrPath, *, overwrite: bool = False) -> None:
    """Write a page with the result's finding, figures, tables and method. It works offline."""
    path = as_path(path)
    check_writable([path], overwrite=overwrite)
    page = _render(result, lambda figure, _: chart(figure), exporting=False)
    with atomic(path) as (draft,):
        draft.write_text(page, encoding="utf-8")


def write_figures(result: Result, folder: StrPath, *, overwrite: bool = False) -> list[Path]:
    """Write every figure of the report as PDF and as SVG, and give their paths."""
    figures: dict[str, Figure] = {}

    def collect(figure: Figure, name: str) -> dict[str, Any]:
        if panels_of(figure):
            figures[name] = figure
        return {"panels": []}

    _render(result, collect, exporting=True)
    paths = [as_path(folder) / f"{name}.{form}" for name in figures for form in FORMATS]
    check_writable(paths, overwrite=overwrite)
    with atomic(*paths) as drafts, rc_context(EXPORTED):
        for draft in drafts:
            figures[draft.stem].savefig(draft)
    return paths


def _render(result: Result, draw: Callable[[Figure, str], object], *, exporting: bool) -> str:
    if not isinstance(result, Result):
        raise EarspanError("A report needs a result. earspan.load_result opens a saved one.")
    environment = Environment(
        loader=PackageLoader("earspan.report"), autoescape=True, undefined=StrictUndefined
    )
    filters = [terms_in, unit_curves, durations_table, head_maps, heads_table]
    environment.filters |= {each.__name__: each for each in filters}
    environment.filters |= {
        "chart": draw,
        "from_json": json.loads,
        "static": _static,
        "downloads": _downloads,
    }
    environment.globals |= {"library": _library, "exporting": exporting, "TERMS": TERMS}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    figures = load(ANALYSES[result.kind].figures)
    template = environment.get_template(f"{result.kind}.html")
    return template.render(result=result, figures=figures, run=result.dataset.attrs)


def _static(name: str) -> Markup:
    return Markup((files("earspan.report") / "static" / name).read_text(encoding="utf-8"))


@cache
def _library() -> str:
    """plotly.js, from its Python package."""
    return _packed((files("plotly") / "package_data" / "plotly.min.js").read_bytes())


def _packed(content: bytes) -> str:
    return base64.b64encode(gzip.compress(content, 5, mtime=0)).decode()


def _downloads(result: Result) -> dict[str, str]:
    """The tables that `save` writes, packed. One that is too large is empty."""
    packed = {
        name: _packed(encoded_table(table, ",")) if table.size <= MOST_CELLS else ""
        for name, table in result.tables().items()
    }
    return {name: text if len(text) <= MOST_LETTERS else "" for name, text in packed.items()}
