"""Opening saved results of any kind."""

from pkgutil import resolve_name
from typing import Any

import xarray as xr

from earspan.errors import EarspanError
from earspan.results import FORMAT_VERSION, Result
from earspan.storage import StrPath, as_path

# Some of these import torch, so only the one that is needed is imported.
KINDS = {
    "attention": "attention.result:AttentionResult",
    "comparison": "comparison.result:Comparison",
    "context": "context.result:ContextResult",
    "durations": "durations.result:DurationsResult",
    "scores": "scores.result:Scores",
    "width_comparison": "comparison.widths:WidthComparison",
    "widths": "recordings.result:WidthsResult",
    "windows": "windows.result:WindowsResult",
}


def result_class(kind: str) -> type[Result]:
    return resolve_name(f"earspan.{KINDS[kind]}")


def load_result(path: StrPath) -> Any:
    """Open a saved result, by its folder or its `result.nc`. No code in it is run."""
    path = as_path(path)
    file = path / "result.nc" if path.is_dir() else path
    if not file.is_file():
        raise EarspanError(f"There is no result at {file}.")
    try:
        dataset = xr.load_dataset(file, engine="h5netcdf", decode_timedelta=False)
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise EarspanError(f"{file} is damaged or is no earspan result: {error}") from error
    if dataset.attrs.get("format_version", 0) > FORMAT_VERSION:
        raise EarspanError(f"{file} was written by a later earspan. Upgrade to open it.")
    if dataset.attrs.get("kind") not in KINDS:
        raise EarspanError(f"{file} is no earspan result that this version knows.")
    return result_class(dataset.attrs["kind"]).opened(dataset)
