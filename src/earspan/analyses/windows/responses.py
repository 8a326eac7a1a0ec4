"""Running blocks through the model, and holding the responses of one round."""

import math
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from earspan.errors import EarspanError
from earspan.inputs.audio.recordings import Samples
from earspan.models.layers import Layer
from earspan.models.model import Model
from earspan.runtime.kernels import Kernels

FINEST_LAG = 0.005  # seconds; faster layers are read at every few frames
LAG_SECONDS = 1.0


@dataclass(frozen=True)
class Band:
    """The layers that share a frame rate, side by side as one array of units."""

    frames: int
    """In a tick."""
    hop: float
    """Seconds."""
    layers: dict[str, slice]
    columns: NDArray[np.int64]
    """The place of each of its units among those of all layers."""

    @property
    def reach(self) -> int:
        """Frames of lag on either side of a segment."""
        return math.ceil(round(LAG_SECONDS / self.hop, 6))

    def lags(self, duration: int) -> range:
        return range(-self.reach, duration * self.frames + self.reach + 1)


def by_unit(bands: list[Band], values: list[Tensor]) -> NDArray[np.float64]:
    """Join an array [..., unit] for each band into one, with the units in the layers' order."""
    columns = np.concatenate([band.columns for band in bands])
    return torch.cat(values, -1).cpu().numpy().take(columns.argsort(), axis=-1)


def common_tick(layers: list[Layer], rate: int) -> int:
    """The fewest samples that are whole frames in all layers, but not far under the finest lag."""
    tick = math.lcm(*(layer.hop.numerator for layer in layers))
    if tick > rate:
        hops = ", ".join(sorted({f"{float(1000 * layer.hop / rate):.4g}" for layer in layers}))
        raise EarspanError(
            f"No duration under 1 s is a whole number of frames of {hops} ms. Measure layers "
            "with unrelated frame rates in separate runs."
        )
    return tick * max(int(FINEST_LAG * rate / tick), 1)


class Recorder:
    """Turns blocks of audio into one array [block, frame, unit] for each band."""

    def __init__(self, model: Model, layers: list[Layer], device: torch.device) -> None:
        self.model, self.device = model, device
        self.layers = {layer.name: layer for layer in layers}
        self.columns = _side_by_side(layers)
        """Where each layer's units lie among all."""
        self.tick = common_tick(layers, model.sample_rate)
        self.bands = list(self._bands())
        self.batch = 1
        self.kernels: Kernels | None = None
        self.reduced: list[str] = []
        """The layers that are reached, from the layer before, with products in bfloat16."""
        self.uncovered = 0
        """Ticks at either end of a block for which some layer gives no frames."""
        self.audio_seconds = 0.0
        wide = any(layer.dtype == torch.float64 for layer in layers)
        self._store = torch.empty(0, dtype=torch.float64 if wide else torch.float32, device=device)

    def record(self, blocks: Samples, kept: range) -> list[Tensor]:
        """The responses over the ticks `kept`. The next call writes over them."""
        shapes = [(len(blocks), len(kept) * band.frames, len(band.columns)) for band in self.bands]
        sizes = [math.prod(shape) for shape in shapes]
        if self._store.numel() < sum(sizes):
            self.release()
            self._store = self._store.new_empty(sum(sizes))
        parts = self._store[: sum(sizes)].split(sizes)
        responses = [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]
        batches = math.ceil(len(blocks) / self.batch)
        try:
            with self.kernels or nullcontext():
                for samples, *targets in zip(
                    *(
                        each.tensor_split(batches)
                        for each in [torch.from_numpy(blocks), *responses]
                    ),
                    strict=True,
                ):
                    self._run(samples.to(self.device), targets, kept)
        except torch.OutOfMemoryError as error:
            if self.batch == 1:
                raise EarspanError(
                    f"{self.model.name} ran out of memory on one block. Ask for fewer layers or "
                    "a shorter block."
                ) from error
            self.batch = max(min(self.batch, len(blocks)) // 2, 1)
        else:
            self.audio_seconds += blocks.size / self.model.sample_rate
            return responses
        return self.record(blocks, kept)

    def release(self) -> None:
        self._store = self._store.new_empty(0)

    def band_of(self, layer: str) -> Band:
        return next(band for band in self.bands if layer in band.layers)

    def stamps(self, band: Band, frames: Sequence[int]) -> NDArray[np.float64]:
        """The time stamps of a band's frames, in seconds from the tick at which they count 0."""
        return (np.array(frames) - self._shift(band)) * band.hop + self.model.offset

    def _run(self, samples: Tensor, targets: list[Tensor], kept: range) -> None:
        waiting = {
            name: (band, target[..., units])
            for band, target in zip(self.bands, targets, strict=True)
            for name, units in band.layers.items()
        }

        def approach_next() -> None:
            if self.kernels:
                coming = next((name for name in self.layers if name in waiting), None)
                self.kernels.reduced = coming in self.reduced

        def sink(name: str, output: Tensor) -> None:
            if name in waiting:
                self._place(self.layers[name], output, *waiting.pop(name), kept, samples.shape[1])
            approach_next()

        taps = [name for name, layer in self.layers.items() if not layer.returned]
        approach_next()
        returned = self.model.run(samples, taps, sink, finish=len(taps) < len(self.layers))
        for name, output in returned.items():
            sink(name, output)
        if waiting:
            raise EarspanError(f"Layer '{next(iter(waiting))}' does not run on every input.")

    def _place(
        self, layer: Layer, output: Tensor, band: Band, target: Tensor, kept: range, length: int
    ) -> None:
        """Copy frames to where their time stamps put them, and zeros where there are none."""
        frames = layer.arrange(output)[:, :: int(Fraction(self.tick, band.frames) / layer.hop)]
        shift = self._shift(band)
        missing = max(shift, length // self.tick * band.frames - shift - frames.shape[1], 0)
        self.uncovered = max(self.uncovered, math.ceil(missing / band.frames))
        first = kept.start * band.frames - shift
        start = min(max(-first, 0), target.shape[1])
        stop = max(min(frames.shape[1] - first, target.shape[1]), start)
        target[:, :start] = 0
        inside = target[:, start:stop].view(len(frames), stop - start, *frames.shape[2:])
        inside.copy_(frames[:, first + start : first + stop])
        target[:, stop:] = 0

    def _shift(self, band: Band) -> int:
        return round(self.model.offset / band.hop)

    def _bands(self) -> Iterator[Band]:
        rate = self.model.sample_rate
        members: dict[int, list[Layer]] = {}
        for layer in self.layers.values():
            native = int(self.tick / layer.hop)
            most = max(int(FINEST_LAG * rate / layer.hop), 1)
            stride = max(step for step in range(1, most + 1) if native % step == 0)
            members.setdefault(native // stride, []).append(layer)
        for frames, layers in members.items():
            columns = np.concatenate([np.r_[self.columns[layer.name]] for layer in layers])
            yield Band(frames, self.tick / frames / rate, _side_by_side(layers), columns)


def _side_by_side(layers: list[Layer]) -> dict[str, slice]:
    edges = np.cumsum([0, *(layer.units for layer in layers)]).tolist()
    return {layer.name: slice(*edges[index : index + 2]) for index, layer in enumerate(layers)}
