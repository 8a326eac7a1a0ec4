"""What every layer puts out, in few enough numbers to keep: random mixtures of each frame."""

import math
from collections.abc import Collection

import torch
from torch import Tensor

from earspan.inputs.audio.recordings import Samples
from earspan.models.layers import Layer
from earspan.models.model import Model

MIXTURES = 4
NOT_A_NUMBER = 1e18  # stands for one, so that it differs from any other value and equals itself
DYED = 1e12  # a sketch is larger than this only if its frame holds one
SHAPE_ROUNDING, SHAPE_STEPS = 1e-4, 10  # see `Sketcher.shape_rounding`

Sketches = dict[str, Tensor]
"""By layer, [frame, MIXTURES]. Frames that are equal to the bit have equal sketches."""


class Sketcher:
    def __init__(
        self, model: Model, layers: dict[str, Layer], device: torch.device, sound: Samples
    ) -> None:
        self.model, self.layers, self.device, self.sound = model, layers, device, sound
        generator = torch.Generator().manual_seed(0)
        self._weights = {
            units: torch.randn(units, MIXTURES, generator=generator).to(device)
            for units in sorted({layer.units for layer in layers.values()})
        }
        formats = {layer.dtype for layer in layers.values() if layer.dtype.is_floating_point}
        steps = (SHAPE_STEPS * torch.finfo(each).eps for each in formats)
        self.shape_rounding = max([SHAPE_ROUNDING, *steps])
        """The change that is allowed between inputs of two shapes, whose sums have other orders."""
        self._plain: dict[int, Sketches] = {}
        self._deviations = {name: _deviation(each) for name, each in self.plain(len(sound)).items()}

    def plain(self, length: int) -> Sketches:
        """Of the sound's first `length` samples."""
        if length not in self._plain:
            self._plain[length] = self.of(self.sound[None, :length], self.layers)
        return self._plain[length]

    def of(self, batch: Samples, names: Collection[str], row: int = 0) -> Sketches:
        """Of one row of [input, samples]. Nothing runs past the last of these layers."""
        found: Sketches = {}

        def keep(name: str, output: Tensor) -> None:
            if name in names:
                frames = self.layers[name].arrange(output, len(batch))[row]
                found[name] = self._sketch(frames.reshape(len(frames), -1))

        taps = [name for name in names if not self.layers[name].returned]
        samples = torch.from_numpy(batch).to(self.device)
        for name, output in self.model.run(
            samples, taps, keep, finish=len(taps) < len(names)
        ).items():
            keep(name, output)
        return found

    def change(self, first: Sketches, second: Sketches) -> dict[str, Tensor]:
        """[frame] for each layer of `second`, as a share of the layer's deviation."""
        changes = {}
        for name, sketch in second.items():
            frames = min(len(sketch), len(first[name]))
            difference = sketch[:frames] - first[name][:frames]
            changes[name] = difference.norm(dim=1) / self._deviations[name]
        return changes

    def stamp(self, name: str, frame: float) -> float:
        """In samples."""
        return frame * float(self.layers[name].hop) + self.model.offset * self.model.sample_rate

    def _sketch(self, frames: Tensor) -> Tensor:
        values = frames if frames.dtype == torch.float64 else frames.float()
        weights = self._weights[values.shape[1]].to(values)
        sketch = values @ weights
        if not math.isfinite(sketch.sum()):
            sketch = values.nan_to_num(NOT_A_NUMBER, 0, 0) @ weights
        return sketch.cpu().double()


def _deviation(sketch: Tensor) -> float:
    """Over time, or else the size of a layer that does not vary."""
    spread = (sketch - sketch.mean(0)).square().sum(1).mean().sqrt()
    return float(spread or sketch.norm(dim=1).mean() or 1)
