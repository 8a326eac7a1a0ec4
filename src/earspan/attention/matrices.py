"""Attention matrices that a user brings."""

import os
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from earspan.attention.maps import Maps
from earspan.audio.recordings import files_under
from earspan.errors import EarspanError
from earspan.storage import as_path

FORM = "[step, frame], [head, step, frame] or [layer, head, step, frame]"


def add_matrices(maps: Maps, source: Any, seed: int) -> list[str]:
    """Fill `maps`, in a random order in case they do not all fit. Gives the notes."""
    named, trimmed = list(_named(source, "matrix")), 0
    for index in np.random.default_rng(seed).permutation(len(named)).tolist():
        name, matrix = named[index]
        layers = _checked(name, matrix)
        real = (layers != 0) & ~np.isnan(layers)
        steps, frames = (
            np.flatnonzero(real.any((0, 1, axis))).max(initial=-1) + 1 for axis in (3, 2)
        )
        trimmed += (steps, frames) != layers.shape[2:]
        layers = layers[..., :steps, :frames]
        if not np.isfinite(layers).all():
            raise EarspanError(f"{name} holds NaN or infinite weights.")
        if layers.size:
            maps.add(index, name, [(weights, None, None) for weights in layers])
        if maps.full:
            break
    notes = [
        f"Zeros or NaN after the last step or frame of {trimmed} matrices were cut as padding."
    ]
    return (notes if trimmed else []) + sampled(maps, len(named))


def sampled(maps: Maps, count: int) -> list[str]:
    used = len(set(maps.recordings))
    note = f"A random {used} of the {count} utterances gave as many cells as a study keeps."
    return [note] if maps.full and used < count else []


def _named(source: Any, name: str, alone: bool = True) -> Iterator[tuple[str, Any]]:
    """Each utterance's array. An array that is given `alone` has utterances on its first axis."""
    if isinstance(source, str | os.PathLike):
        path = as_path(source)
        if path.is_dir():
            if not (files := files_under(path, (".npy", ".npz"))):
                raise EarspanError(
                    f"{path} has no .npy or .npz file. If it is a model, give audio."
                )
            yield from _named(files, name)
        else:
            yield from _named(_load(path), path.name, alone)
    elif hasattr(source, "shape") and not (alone and len(source.shape) > 2):
        yield name, source
    elif isinstance(source, Iterable):
        items = list(source.items() if isinstance(source, Mapping) else enumerate(source))
        for key, each in items:
            bare = len(items) == 1 and alone and not hasattr(source, "shape")
            yield from _named(each, f"{name} {key}", bare)
    else:
        raise EarspanError(
            f"Give a model and audio, or a list of arrays or of .npy or .npz files, each {FORM}."
        )


def _load(path: os.PathLike[str]) -> Any:
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        return loaded if isinstance(loaded, np.ndarray) else dict(loaded)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise EarspanError(
            f"Cannot read {path} as a .npy or .npz file of numbers: {error}. If it is a model, "
            "give audio after it. Save matrices of different sizes with numpy.savez(file, *list)."
        ) from error


def _checked(name: str, matrix: Any) -> Any:
    """As [layer, head, step, frame]."""
    array = np.asarray(matrix.detach().float().cpu() if hasattr(matrix, "detach") else matrix)
    if not 2 <= array.ndim <= 4 or array.dtype.kind not in "fiub":
        raise EarspanError(f"{name} must be numbers as {FORM}, not {array.dtype} {array.shape}.")
    array = array.astype(np.float32).reshape((1,) * (4 - array.ndim) + array.shape)
    if np.allclose(array.sum(2), 1, atol=1e-3) and not np.allclose(array.sum(3), 1, atol=0.01):
        raise EarspanError(f"The columns of {name} add up to 1. Transpose it to [step, frame].")
    if array.shape[1] > 1 and array.std() > 0 and (array == array[:, :1]).all():
        raise EarspanError(
            f"All heads of {name} are the same, so they are probably a mean over heads. Give each "
            "head's own weights, or the mean once."
        )
    return array
