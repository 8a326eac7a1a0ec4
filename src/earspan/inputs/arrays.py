"""Files of numbers that users bring. Pickles in them are refused."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from earspan.errors import EarspanError


def load_arrays(path: Path, advice: str = "") -> Any:
    """The array in a .npy file, or the variables of a .npz or .mat file by name."""
    from scipy.io.matlab import MatReadError  # slow to import

    try:
        if path.suffix.lower() == ".mat":
            return _matlab_variables(path)
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        return loaded if isinstance(loaded, np.ndarray) else dict(loaded)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, MatReadError) as error:
        problem = f"Cannot read {path} as numbers in .npy, .npz or .mat: {str(error).rstrip('.')}."
        raise EarspanError(f"{problem} {advice}".strip()) from error


def _matlab_variables(path: Path) -> dict[str, Any]:
    """Of any version. Arrays keep every axis, since one of length 1 may be the channels."""
    import hdf5storage

    variables = hdf5storage.loadmat(str(path), appendmat=False)
    return {name: plain_matlab(value) for name, value in variables.items() if name[:2] != "__"}


def plain_matlab(value: Any) -> Any:
    """A struct as a dict, an array of structs or cells as a list, and text as strings."""
    array = np.asarray(value)
    if fields := array.dtype.names:
        structs = [{name: plain_matlab(each[name]) for name in fields} for each in array.ravel("F")]
        return structs[0] if len(structs) == 1 else structs
    if array.dtype == object:
        return [plain_matlab(each) for each in array.ravel("F")]
    if array.dtype.kind == "U":
        lines = [line.strip() for line in array.ravel().tolist()]
        return lines if len(lines) > 1 else "".join(lines)
    return array
