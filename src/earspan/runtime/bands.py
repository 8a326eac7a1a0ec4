"""How the chosen layers' frames lie in time, and their units side by side.

A tick is the shortest time that is a whole number of frames in every layer. A sound that moves by
whole ticks meets each layer's frames at the same phase.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from earspan.errors import EarspanError
from earspan.models.layers import FINEST_HOP, Layer
from earspan.models.model import Model

MOST_UNITS = 4096  # in a band of several layers. Work goes band by band, so this bounds its memory


@dataclass(frozen=True)
class Band:
    """Layers that are read at one frame rate, side by side as one array of units."""

    frames: int
    """In a tick."""
    hop: float
    """Seconds from one frame to the next."""
    offset: float
    """The time stamp of the model's first frame, in seconds."""
    shift: int
    """The frames by which responses are moved, so that each lies near its time stamp."""
    codes: bool
    """Whether its units are integer codes."""
    layers: dict[str, slice]
    """Where each layer's units lie in the band."""
    columns: NDArray[np.int64]
    """The place of each of its units among those of all layers."""

    def difference(self, first: Tensor, second: Tensor) -> Tensor:
        """Between two responses. Two codes differ by 1 or not at all."""
        return (first != second).to(first) if self.codes else first - second

    def stamps(self, frames: Sequence[float] | NDArray[np.floating]) -> NDArray[np.float64]:
        """The time stamps of these frames of a response, in seconds from its start."""
        return (np.array(frames) - self.shift) * self.hop + self.offset


@dataclass(frozen=True)
class Framing:
    layers: dict[str, Layer]
    """In the order in which they run."""
    columns: dict[str, slice]
    """Where each layer's units lie among all."""
    tick: int
    """Samples."""
    bands: list[Band]
    placed_by: float
    """The offset, in seconds, that gave the bands their shifts."""

    @classmethod
    def of(cls, model: Model, layers: list[Layer], placed_by: float | None = None) -> "Framing":
        placed_by = model.offset if placed_by is None else placed_by
        columns, tick = _side_by_side(layers), _common_tick(layers, model.sample_rate)
        by_kind = defaultdict(list)
        for layer in layers:
            by_kind[_frames_read(layer, tick, model.sample_rate), layer.codes].append(layer)
        bands = [
            Band(
                frames,
                hop=tick / frames / model.sample_rate,
                offset=model.offset,
                shift=round(placed_by / (tick / frames / model.sample_rate)),
                codes=codes,
                layers=_side_by_side(members),
                columns=np.concatenate([np.r_[columns[layer.name]] for layer in members]),
            )
            for (frames, codes), alike in by_kind.items()
            for members in _in_parts(alike)
        ]
        return cls({layer.name: layer for layer in layers}, columns, tick, bands, placed_by)

    def band_of(self, layer: str) -> Band:
        return next(band for band in self.bands if layer in band.layers)

    def stride(self, layer: str) -> int:
        """Every how many of a layer's own frames one is read."""
        return int(Fraction(self.tick, self.band_of(layer).frames) / self.layers[layer].hop)

    def by_unit(self, values: Sequence[Tensor]) -> NDArray[np.float64]:
        """Join an array [..., unit] for each band into one, with the units in the layers' order."""
        columns = np.concatenate([band.columns for band in self.bands])
        return torch.cat(list(values), -1).cpu().numpy().take(columns.argsort(), axis=-1)

    def by_layer(self, values: Sequence[Tensor]) -> dict[str, Tensor]:
        """Split an array [..., unit] for each band into views by layer, in the layers' order."""
        views = {
            name: array[..., units]
            for band, array in zip(self.bands, values, strict=True)
            for name, units in band.layers.items()
        }
        return {name: views[name] for name in self.layers}


def _common_tick(layers: list[Layer], sample_rate: int) -> int:
    """The fewest samples that are whole frames in all layers, but not far under the finest hop."""
    tick = math.lcm(*(layer.hop.numerator for layer in layers))
    if tick > sample_rate:
        hops = sorted({f"{float(1000 * layer.hop / sample_rate):.4g}" for layer in layers})
        raise EarspanError(
            f"No duration under 1 s is a whole number of frames of {', '.join(hops)} ms. Measure "
            "layers with unrelated frame rates in separate runs."
        )
    return tick * max(int(FINEST_HOP * sample_rate / tick), 1)


def _frames_read(layer: Layer, tick: int, sample_rate: int) -> int:
    """How many of a layer's frames in a tick are read: evenly spaced, and no more than needed."""
    own = int(tick / layer.hop)
    longest_stride = max(int(FINEST_HOP * sample_rate / layer.hop), 1)
    return own // max(stride for stride in range(1, longest_stride + 1) if own % stride == 0)


def _in_parts(layers: list[Layer]) -> list[list[Layer]]:
    parts = [layers[:1]]
    for layer in layers[1:]:
        if sum(each.units for each in parts[-1]) + layer.units > MOST_UNITS:
            parts.append([])
        parts[-1].append(layer)
    return parts


def _side_by_side(layers: list[Layer]) -> dict[str, slice]:
    edges = np.cumsum([0, *(layer.units for layer in layers)]).tolist()
    return {layer.name: slice(*edges[index : index + 2]) for index, layer in enumerate(layers)}
