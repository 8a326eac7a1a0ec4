"""Attention matrices that a user brings."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from earspan.analyses.attention.maps import Heard, Maps, as_numpy
from earspan.errors import EarspanError
from earspan.inputs.arrays import load_arrays
from earspan.inputs.folders import files_under
from earspan.results.storage import as_path

Weights = NDArray[np.float32]
"""[layer, head, step, frame]."""

FORM = "[step, frame], [head, step, frame] or [layer, head, step, frame]"
ADVICE = (
    "If it is a model, give audio after it. Save matrices of different sizes with "
    "numpy.savez(file, *matrices)."
)


class _Utterance(NamedTuple):
    name: str
    array: Any


def add_matrices(maps: Maps, source: Any, seed: int) -> list[str]:
    """Fill `maps`, in a random order in case they do not all fit. Gives the notes."""
    utterances = list(_utterances(source, "matrix", alone=True))
    notes, trimmed = [], 0
    for index in np.random.default_rng(seed).permutation(len(utterances)).tolist():
        if maps.full:
            notes.append(maps.sample_note(len(utterances)))
            break
        name, array = utterances[index]
        padded = _with_four_axes(name, array)
        weights = _without_padding(padded)
        trimmed += weights.shape != padded.shape
        if weights.size:
            _check_weights(name, weights)
            maps.add(index, name, [(layer, None, None) for layer in weights], Heard())
    if trimmed:
        notes.append(f"Trailing zeros or NaN in {trimmed} matrices were cut as padding.")
    return notes


def _utterances(source: Any, name: str, *, alone: bool) -> Iterator[_Utterance]:
    """The utterances in a path, an array or a collection of those.

    A source that is `alone` is all that the user gave, so its first axis is of utterances.
    One that stands among others is a single utterance.
    """
    if isinstance(source, str | os.PathLike):
        yield from _in_path(as_path(source), name, alone=alone)
    elif hasattr(source, "shape") and (not alone or len(source.shape) <= 2):
        yield _Utterance(name, source)
    elif isinstance(source, list | tuple) and not alone:
        yield _Utterance(name, _stacked_layers(name, source))
    elif isinstance(source, tuple) and {np.ndim(each) for each in source} == {4}:
        raise EarspanError(
            "This looks like the layers of one utterance. Give a list with such a tuple for each."
        )
    elif isinstance(source, Iterable):
        items = list(source.items() if isinstance(source, Mapping) else enumerate(source))
        only_wraps = len(items) == 1 and not hasattr(source, "shape")
        for key, each in items:
            yield from _utterances(each, f"{name} {key}", alone=alone and only_wraps)
    else:
        raise EarspanError(
            f"Give a model and audio, or a list of arrays or of .npy or .npz files, each {FORM}."
        )


def _in_path(path: Path, name: str, *, alone: bool) -> Iterator[_Utterance]:
    if not path.is_dir():
        return _utterances(load_arrays(path, ADVICE), path.name, alone=alone)
    files = files_under(path, (".npy", ".npz"))
    if not files:
        raise EarspanError(f"{path} has no .npy or .npz file. If it is a model, give audio.")
    return _utterances(files, name, alone=True)


def _stacked_layers(name: str, layers: Sequence[Any]) -> NDArray[Any]:
    """One utterance's layers as one array, without the batch of one that transformers gives."""
    if len({np.shape(each) for each in layers}) != 1:
        raise EarspanError(f"{name} must be one utterance as {FORM}, or a tuple of its layers.")
    stacked = np.stack([as_numpy(each) for each in layers])
    has_batch_axis = stacked.ndim == 5 and stacked.shape[1] == 1
    return stacked[:, 0] if has_batch_axis else stacked


def _with_four_axes(name: str, given: Any) -> Weights:
    array = as_numpy(given)
    if not 2 <= array.ndim <= 4 or array.dtype.kind not in "fiub":
        raise EarspanError(f"{name} must be numbers as {FORM}, not {array.dtype} {array.shape}.")
    return array.astype(np.float32).reshape((1,) * (4 - array.ndim) + array.shape)


def _without_padding(weights: Weights) -> Weights:
    """Cut off the last steps and frames, where every head has only zeros or NaN."""
    used = ((weights != 0) & ~np.isnan(weights)).any(axis=(0, 1))
    last_step = np.flatnonzero(used.any(axis=1)).max(initial=-1)
    last_frame = np.flatnonzero(used.any(axis=0)).max(initial=-1)
    return weights[..., : last_step + 1, : last_frame + 1]


def _check_weights(name: str, weights: Weights) -> None:
    if np.isinf(weights).any():
        raise EarspanError(f"{name} holds infinite weights. Mark masked cells as NaN.")
    weights = np.nan_to_num(weights)
    columns_add_up = np.allclose(weights.sum(axis=2), 1, atol=1e-3)
    if columns_add_up and not np.allclose(weights.sum(axis=3), 1, atol=0.01):
        raise EarspanError(f"The columns of {name} add up to 1. Transpose it to [step, frame].")
    heads_alike = weights.shape[1] > 1 and (weights == weights[:, :1]).all()
    if heads_alike and weights.std() > 0:
        raise EarspanError(
            f"All heads of {name} are the same, so they are probably a mean over heads. Give each "
            "head's own weights, or the mean once."
        )
