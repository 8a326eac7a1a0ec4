"""Layers that are a function of another layer: a probe, a dictionary of features, a slice."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from earspan.errors import EarspanError, UnusableError
from earspan.inputs.arrays import load_arrays
from earspan.results.storage import as_path, utf8_path

Function = Callable[[Tensor], Tensor]
"""From [batch, frames, units] to [batch, frames, outputs]."""


@dataclass(frozen=True)
class Readout:
    source: str
    """A tap, or a layer that the model returns."""
    function: Function
    default: bool = False
    """Whether it is measured when no layers are named."""

    def then(self, function: Function, *, default: bool) -> "Readout":
        return Readout(self.source, lambda frames: function(self.function(frames)), default)


def as_function(readout: Any, layer: str) -> Function:
    """From a matrix [units, outputs], a file that holds one, or a callable."""
    if isinstance(readout, str | os.PathLike):
        readout = _matrix_in(as_path(readout), layer)
    return _calling(readout) if callable(readout) else multiplying(_as_matrix(readout))


def multiplying(matrix: Tensor) -> Function:
    def multiply(frames: Tensor) -> Tensor:
        if not frames.is_floating_point() and frames.element_size() > 1:
            raise UnusableError("its layer holds codes, which a matrix cannot mix")
        if frames.shape[-1] != len(matrix):
            turned = ". Transpose it" if frames.shape[-1] == matrix.shape[1] else ""
            raise UnusableError(
                f"its matrix is {list(matrix.shape)}, and must be [units, outputs] for a layer of "
                f"{frames.shape[-1]} units{turned}"
            )
        wide = frames if frames.dtype == torch.float64 else frames.float()
        return wide @ matrix.to(wide)

    return multiply


def _calling(readout: Callable[[Tensor], Any]) -> Function:
    def call(frames: Tensor) -> Tensor:
        weights = readout.parameters() if isinstance(readout, nn.Module) else []
        # A copy, since the model goes on with these frames.
        given = frames.to(next((each.device for each in weights), frames.device), copy=True)
        try:
            output = readout(given)
            output = output if isinstance(output, tuple) else torch.as_tensor(output)
        except Exception as error:
            raise UnusableError(
                f"its readout failed on a tensor [batch, frames, units] of shape "
                f"{list(frames.shape)}: {type(error).__name__}: {error}"
            ) from error
        if isinstance(output, tuple):
            raise UnusableError(
                f"its readout gives {len(output)} things. Choose one, as in lambda x: f(x)[1]"
            )
        if output.shape[:2] != frames.shape[:2]:
            raise UnusableError(
                f"its readout must keep the batch and the frames of {list(frames.shape)}, and gave "
                f"{list(output.shape)}"
            )
        return output.reshape(*output.shape[:2], -1).to(frames.device)

    return call


def _as_matrix(given: Any) -> Tensor:
    array = np.asarray(given.detach().cpu().double() if isinstance(given, Tensor) else given)
    if array.ndim not in (1, 2) or array.dtype.kind not in "fiub" or not np.isfinite(array).all():
        raise EarspanError(
            "A readout must be a callable, or finite numbers as [units, outputs], not "
            f"{array.dtype} {array.shape}."
        )
    return torch.tensor(array.reshape(len(array), -1), dtype=torch.float64)


def _matrix_in(path: Path, layer: str) -> Any:
    """A file's only matrix, or the one named after the layer. A bias would change no window."""
    if path.suffix.lower() == ".safetensors":
        try:
            with utf8_path(path) as readable_path:
                found: Any = load_file(readable_path)
        except (OSError, SafetensorError) as error:
            raise EarspanError(f"Cannot read {path}: {error}") from error
    else:
        found = load_arrays(path)
    if not isinstance(found, dict):
        return found
    matrices = {name: each for name, each in found.items() if not name.endswith("bias")}
    if layer not in matrices and len(matrices) != 1:
        raise EarspanError(f"{path} must hold one matrix, or one named '{layer}': {list(found)}.")
    name = layer if layer in matrices else next(iter(matrices))
    # torch stores a linear layer as [outputs, units].
    return matrices[name].T if name.split(".")[-1] == "weight" else matrices[name]
