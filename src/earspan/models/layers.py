"""Which layers of a model can be recorded, and choosing among them by name."""

import difflib
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from fractions import Fraction

import torch
from torch import Tensor

from earspan.errors import EarspanError, UnusableError
from earspan.models.layouts import Layouts
from earspan.models.model import Model
from earspan.models.parts import outermost
from earspan.models.readouts import Function
from earspan.models.tokens import Fold

FINEST_HOP = 0.005  # seconds; faster layers are read at every few frames
SLOWEST_HOP, WIDEST = 0.5, 8192  # of an inner layer that is measured by default
TRIAL_FRAMES = 101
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
    readout: Function | None = field(default=None, compare=False)
    """From the frames of the layer that this one is a function of. The layout is that one's."""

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
        frames = self.fold.unfolded(frames, 1)
        return self.readout(frames.reshape(*frames.shape[:2], -1)) if self.readout else frames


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
        """The model's main layers of a usual frame rate and size, or else all that it returns.

        Any readouts that it was given come after those.
        """
        main, readouts = self.model.default_layers, self.model.readouts
        usable = [name for name in main if name in self.layers]
        returned = [name for name in self.returned if name not in readouts]
        own = list(filter(self._is_usual, usable)) or usable or list(main or returned)
        return own + [name for name, each in readouts.items() if each.default]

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
            guess = _guess(pattern, self.layers)
            raise EarspanError(
                f"No layer of {self.model.name} matches '{pattern}'.{guess} "
                "`earspan layers MODEL` or earspan.list_layers(model) lists them."
            )
        return outermost(found)


def survey(model: Model, device: torch.device, longest: float | None = None) -> Survey:
    """Run a little noise through the model, in inputs of at most `longest` seconds."""
    layouts = Layouts(model, device, longest)
    outputs = layouts.single.outputs
    layers, faults = {}, {}
    for name in dict.fromkeys([*layouts.names(), *model.taps, *model.readouts]):
        try:
            if name in model.readouts:
                layers[name] = _read_out(name, model, layouts, device)
            else:
                layers[name] = _layer(name, layouts)
        except UnusableError as error:
            faults[name] = str(error)
    most_values = max((output.numel() for output in outputs.values()), default=0)
    largest = math.ceil(most_values * model.sample_rate / layouts.short)
    found = Survey(model, layers, faults, layouts.single.returned, largest)
    if given := [name for name, each in model.readouts.items() if each.default]:
        found.select(given)  # which refuses any that cannot be recorded
    return found


def _read_out(name: str, model: Model, layouts: Layouts, device: torch.device) -> Layer:
    """A readout's units and their type show on a few frames of ones."""
    source, function = model.readouts[name].source, model.readouts[name].function
    if name not in model.taps and name not in layouts.single.outputs:
        guess = _guess(source, [*model.taps, *layouts.single.returned])
        raise EarspanError(f"{model.name} has no layer '{source}' to take '{name}' from.{guess}")
    layer = _layer(name, layouts)
    output = function(torch.ones(2, TRIAL_FRAMES, layer.units, dtype=layer.dtype, device=device))
    return replace(layer, units=output.shape[-1], dtype=output.dtype, readout=function)


def _guess(name: str, names: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, list(names), n=1)
    return f" Did you mean '{close[0]}'?" if close else ""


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
