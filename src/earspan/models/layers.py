"""Which layers of a model can be recorded, and choosing among them by name."""

import difflib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from fractions import Fraction

import torch
from torch import Tensor

from earspan.errors import EarspanError, UnusableError
from earspan.models.layouts import Layouts
from earspan.models.model import Model
from earspan.models.tokens import Fold

FINEST_HOP = 0.005  # seconds; faster layers are read at every few frames
SLOWEST_HOP, WIDEST = 0.5, 8192  # of an inner layer that is measured by default
# Narrower integers are quantised amounts.
CODE_TYPES = (torch.int16, torch.int32, torch.int64, torch.uint16, torch.uint32, torch.uint64)


@dataclass(frozen=True)
class Layer:
    name: str
    units: int
    hop: Fraction
    """Samples per frame."""
    batch_axis: int
    time_axis: int
    fold: Fold
    dtype: torch.dtype
    returned: bool
    """Whether the model returns it. Otherwise it is one of the model's taps."""

    @property
    def codes(self) -> bool:
        """Whether its values are entries of a codebook, which can only agree or differ."""
        return self.dtype in CODE_TYPES

    def arrange(self, output: Tensor, batch: int) -> Tensor:
        """[batch, frames, ...]. All further axes, such as frequency, are units."""
        if self.batch_axis == self.time_axis:
            frames = output.movedim(self.time_axis, 0).unflatten(0, (batch, -1))
        else:
            frames = output.movedim((self.batch_axis, self.time_axis), (0, 1))
        return self.fold.unfolded(frames, 1)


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

    @property
    def defaults(self) -> list[str]:
        """The model's main layers of a usual frame rate and size, or else all that it returns."""
        main = self.model.default_layers
        usable = [name for name in main if name in self.layers]
        return list(filter(self._is_usual, usable)) or usable or list(main or self.returned)

    def _is_usual(self, name: str) -> bool:
        layer = self.layers[name]
        seconds = float(layer.hop / self.model.sample_rate)
        return layer.returned or (FINEST_HOP <= seconds <= SLOWEST_HOP and layer.units <= WIDEST)

    def select(self, patterns: Sequence[str] | None) -> list[Layer]:
        """The layers named. A glob takes the outermost of the layers that it matches."""
        names: set[str] = set()
        for pattern in patterns or self.defaults:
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
    for name in dict.fromkeys([*layouts.names(), *model.taps]):
        try:
            layers[name] = _layer(name, layouts)
        except UnusableError as error:
            faults[name] = str(error)
    most_values = max((output.numel() for output in outputs.values()), default=0)
    largest = math.ceil(most_values * model.sample_rate / layouts.short)
    return Survey(model, layers, faults, layouts.single.returned, largest)


def _layer(name: str, layouts: Layouts) -> Layer:
    output = layouts.output(name)
    time_axis, fold, hop = layouts.time_axis(name)
    batch_axis = layouts.batch_axis(name, time_axis)
    if not hop:
        raise UnusableError(
            "its frame counts fit no one frame rate. Give one frame for each hop of the input"
        )
    units = output.numel() // output.shape[time_axis] * fold.bands
    returned = name in layouts.single.returned
    return Layer(name, units, hop, batch_axis, time_axis, fold, output.dtype, returned)
