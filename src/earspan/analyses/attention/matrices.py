"""Attention matrices that a user brings."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from earspan.analyses.attention.maps import Maps
from earspan.errors import EarspanError
from earspan.inputs.arrays import load_arrays
from earspan.inputs.audio.recordings import files_under
from earspan.results.storage import as_path

FORM = "[step, frame], [head, step, frame] or [layer, head, step, frame]"
ADVICE = (
    "If it is a model, give audio after it. Save matrices of different sizes with "
    "numpy.savez(file, *matrices)."
)


def add_matrices(maps: Maps, source: Any, seed: int) -> list[str]:
    """Fill `maps`, in a random order in case they do not all fit. Gives the notes."""
    named, trimmed, notes = list(_named(source, "matrix")), 0, []
    for index in np.random.default_rng(seed).permutation(len(named)).tolist():
        if maps.full:
            notes.append(maps.sample_note(len(named)))
            break
        name, matrix = named[index]
        layers = _with_four_axes(name, matrix)
        real = ((layers != 0) & ~np.isnan(layers)).any((0, 1))
        steps, frames = (np.flatnonzero(real.any(axis)).max(initial=-1) + 1 for axis in (1, 0))
        trimmed += (steps, frames) != real.shape
        layers = layers[..., :steps, :frames]
        if layers.size:
            _check_weights(name, layers)
            maps.add(index, name, [(weights, None, None) for weights in layers])
    if trimmed:
        notes.append(f"Trailing zeros or NaN in {trimmed} matrices were cut as padding.")
    return notes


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
            yield from _named(load_arrays(path, ADVICE), path.name, alone)
    elif hasattr(source, "shape") and not (alone and len(source.shape) > 2):
        yield name, source
    elif isinstance(source, list | tuple) and not alone:
        if len({np.shape(each) for each in source}) != 1:
            raise EarspanError(f"{name} must be one utterance as {FORM}, or a tuple of its layers.")
        stacked = np.stack([_numbers(each) for each in source])
        yield name, stacked[:, 0] if stacked.ndim == 5 and stacked.shape[1] == 1 else stacked
    elif isinstance(source, tuple) and {np.ndim(each) for each in source} == {4}:
        raise EarspanError(
            "This looks like the layers of one utterance. Give a list with such a tuple for each."
        )
    elif isinstance(source, Iterable):
        items = list(source.items() if isinstance(source, Mapping) else enumerate(source))
        for key, each in items:
            bare = len(items) == 1 and alone and not hasattr(source, "shape")
            yield from _named(each, f"{name} {key}", bare)
    else:
        raise EarspanError(
            f"Give a model and audio, or a list of arrays or of .npy or .npz files, each {FORM}."
        )


def _numbers(matrix: Any) -> Any:
    return np.asarray(matrix.detach().float().cpu() if hasattr(matrix, "detach") else matrix)


def _with_four_axes(name: str, matrix: Any) -> Any:
    """As [layer, head, step, frame]."""
    array = _numbers(matrix)
    if not 2 <= array.ndim <= 4 or array.dtype.kind not in "fiub":
        raise EarspanError(f"{name} must be numbers as {FORM}, not {array.dtype} {array.shape}.")
    return array.astype(np.float32).reshape((1,) * (4 - array.ndim) + array.shape)


def _check_weights(name: str, layers: Any) -> None:
    if np.isinf(layers).any():
        raise EarspanError(f"{name} holds infinite weights. Mark masked cells as NaN.")
    layers = np.nan_to_num(layers)
    if np.allclose(layers.sum(2), 1, atol=1e-3) and not np.allclose(layers.sum(3), 1, atol=0.01):
        raise EarspanError(f"The columns of {name} add up to 1. Transpose it to [step, frame].")
    if layers.shape[1] > 1 and layers.std() > 0 and (layers == layers[:, :1]).all():
        raise EarspanError(
            f"All heads of {name} are the same, so they are probably a mean over heads. Give each "
            "head's own weights, or the mean once."
        )
