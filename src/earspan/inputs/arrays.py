"""Files of numbers that users bring. Pickles in them are refused."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from earspan.errors import EarspanError


def load_arrays(path: Path, advice: str = "") -> Any:
    """The array in a .npy file, or those in a .npz or .mat file by name."""
    from scipy.io import matlab  # slow to import

    try:
        if path.suffix.lower() == ".mat":
            return {name: each for name, each in matlab.loadmat(path).items() if name[:2] != "__"}
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        return loaded if isinstance(loaded, np.ndarray) else dict(loaded)
    except NotImplementedError as error:
        raise EarspanError(f"{path} is in MATLAB's 7.3 format. Save it with '-v7'.") from error
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, matlab.MatReadError) as error:
        problem = f"Cannot read {path} as numbers in .npy, .npz or .mat: {str(error).rstrip('.')}."
        raise EarspanError(f"{problem} {advice}".strip()) from error
