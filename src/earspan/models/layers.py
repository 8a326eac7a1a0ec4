"""Which layers of a model can be recorded, and choosing among them by name."""

import difflib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from fractions import Fraction
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from earspan.errors import EarspanError, UnusableError
from earspan.models.layouts import Layouts
from earspan.models.model import Model, check_model

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Layer:
    name: str
    units: int
    hop: Fraction
    """Samples per frame."""
    batch_axis: int
    time_axis: int
    dtype: torch.dtype
    returned: bool
    """Whether the model returns it. Otherwise it is one of the model's taps."""

    def arrange(self, output: Tensor) -> Tensor:
        """[batch, frames, ...]. All further axes, such as frequency, are units."""
        return output.movedim((self.batch_axis, self.time_axis), (0, 1))


@dataclass(frozen=True)
class Survey:
    """The layers that can be recorded, in the order in which they fire, and why others cannot."""

    model: Model
    layers: dict[str, Layer]
    faults: dict[str, str]
    """For each of the other layers, the reason."""
    returned: list[str]
    """The layers that the model returns."""
    largest: int
    """The most values that any layer puts out for a second of audio."""

    def select(self, patterns: Sequence[str] | None) -> list[Layer]:
        """The layers named. A glob takes the outermost of the layers that it matches."""
        names: set[str] = set()
        for pattern in patterns or self.model.default_layers or self.returned:
            names.update(self._matches(str(pattern)))
        if not names:
            raise EarspanError(
                f"{self.model.name} returns no tensor. It must return [batch, frames, units] or "
                "a dict of such tensors, unless layers= names its submodules."
            )
        return [layer for name, layer in self.layers.items() if name in names]

    def _matches(self, pattern: str) -> list[str]:
        if pattern in self.layers:
            return [pattern]
        if pattern in self.faults:
            raise EarspanError(
                f"Layer '{pattern}' of {self.model.name} cannot be recorded: "
                f"{self.faults[pattern]}."
            )
        found = [name for name in self.layers if fnmatchcase(name, pattern)]
        if not found:
            close = difflib.get_close_matches(pattern, self.layers, n=1)
            guess = f" Did you mean '{close[0]}'?" if close else ""
            raise EarspanError(
                f"No layer of {self.model.name} matches '{pattern}'.{guess} "
                "`earspan layers MODEL` or earspan.list_layers(model) lists them."
            )
        inner = tuple(f"{name}." for name in found)
        return [name for name in found if not name.startswith(inner)]


def survey(model: Model, device: torch.device, longest: float | None = None) -> Survey:
    """Run a little noise through the model, in inputs of at most `longest` seconds."""
    layouts = Layouts(model, device, longest)
    outputs = layouts.single.outputs
    layers, faults = {}, {}
    for name in dict.fromkeys([*outputs, *model.taps]):
        try:
            layers[name] = _layer(name, layouts)
        except UnusableError as error:
            faults[name] = str(error)
    most_values = max((output.numel() for output in outputs.values()), default=0)
    largest = math.ceil(most_values * model.sample_rate / layouts.short)
    return Survey(model, layers, faults, layouts.single.returned, largest)


def _layer(name: str, layouts: Layouts) -> Layer:
    output = layouts.output(name)
    batch_axis = layouts.batch_axis(name)
    time_axis = layouts.time_axis(name)
    hop = layouts.hop(name)
    units = output.numel() // output.shape[time_axis]
    returned = name in layouts.single.returned
    return Layer(name, units, hop, batch_axis, time_axis, output.dtype, returned)


def list_layers(model: Model) -> "pd.DataFrame":
    """The layers that fire and can be recorded: `layer, units, frame_ms, default`."""
    import pandas as pd

    check_model(model)
    with model.evaluating(model.device):
        found = survey(model, model.device)
    defaults = model.default_layers or found.returned
    return pd.DataFrame(
        [
            (name, layer.units, float(1000 * layer.hop / model.sample_rate), name in defaults)
            for name, layer in found.layers.items()
        ],
        columns=["layer", "units", "frame_ms", "default"],
    )
