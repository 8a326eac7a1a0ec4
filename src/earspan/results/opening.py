"""Opening saved results of any kind."""

from typing import Any

import xarray as xr

from earspan.errors import EarspanError
from earspan.registry import ANALYSES, load
from earspan.results.checksums import check_seal
from earspan.results.result import FORMAT_VERSION
from earspan.results.storage import StrPath, as_path


def load_result(path: StrPath) -> Any:
    """Open a saved result, by its folder or its `result.nc`. No code in it is run."""
    path = as_path(path)
    file = path / "result.nc" if path.is_dir() else path
    if not file.is_file():
        raise EarspanError(f"There is no result at {file}.")
    try:
        check_seal(file)
        dataset = xr.load_dataset(file, engine="h5netcdf", decode_timedelta=False)
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise EarspanError(f"{file} is damaged or is no earspan result: {error}") from error
    if dataset.attrs.get("format_version", 0) > FORMAT_VERSION:
        raise EarspanError(f"{file} was written by a later earspan. Upgrade to open it.")
    if dataset.attrs.get("kind") not in ANALYSES:
        raise EarspanError(f"{file} is no earspan result that this version knows.")
    return load(ANALYSES[dataset.attrs["kind"]].result).opened(dataset)
