"""Which layers can be recorded, and how each lays out batch, time and units."""

import difflib
import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from fractions import Fraction
from functools import cache
from typing import TYPE_CHECKING, Generic, TypeVar

import torch
from torch import Tensor

from earspan.errors import EarspanError
from earspan.models.frames import hop_from_count, hop_from_lengths
from earspan.models.model import Model, check_model

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")
NO_TIME = (
    "no single axis of its output follows time. If the model pads or cuts its input to one "
    "length, declare that with wrap(block=SECONDS)"
)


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
    returned: list[str]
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


@dataclass(frozen=True)
class _Pass(Generic[T]):
    seen: dict[str, T]
    calls: Counter[str]
    returned: list[str]


def survey(model: Model, device: torch.device, longest: float | None = None) -> Survey:
    """Run a little noise through the model, in inputs of at most `longest` seconds."""
    # Halves of these lengths are whole numbers of all the usual frames, 10 to 160 ms.
    seconds = model.block or min(14.4, max((longest or 14.4) // 4.8, 0.5) * 4.8)
    long = round(seconds * model.sample_rate)
    short = long if model.block else long // 2
    noise = 0.05 * torch.randn(2, long, generator=torch.Generator().manual_seed(0)).to(device)

    @cache
    def shapes(batch: int, length: int) -> _Pass[Tensor]:
        return _observe(model, noise[:batch, :length], model.taps, lambda _, out: out.to("meta"))

    def layer(name: str) -> Layer | str:
        one, two, longer = (
            shapes(*size).seen.get(name) for size in [(1, short), (2, short), (1, long)]
        )
        if one is None or two is None or longer is None:
            return "it does not run, or gives no tensor"
        if first.calls[name] > 1:
            return f"it runs {first.calls[name]} times in one pass. Name the module around it"
        if one.is_complex():
            return "its output is complex. Record its magnitude"
        batch = _changed_axes(one, two)
        if len(batch) != 1 or one.shape[batch[0]] != 1:
            return "no single axis of its output is the batch"
        time = list(followed[name]) if model.block else _changed_axes(one, longer)
        if len(time) != 1 or time == batch:
            return NO_TIME
        frames = one.shape[time[0]]
        if model.block:
            hop = hop_from_count(frames, long, model.sample_rate, followed[name][time[0]])
        else:
            hop = hop_from_lengths(lambda n: shapes(1, n).seen[name].shape[time[0]], short, long)
        if not hop:
            return (
                "its frame counts fit no one frame rate. Give one frame for each hop of the input"
            )
        units = one.numel() // frames
        return Layer(name, units, hop, batch[0], time[0], one.dtype, name in first.returned)

    first = shapes(1, short)
    followed = _axes_that_follow_time(model, noise) if model.block else {}
    found = {name: layer(name) for name in dict.fromkeys([*first.seen, *model.taps])}
    sizes = [output.numel() * model.sample_rate / short for output in first.seen.values()]
    return Survey(
        model,
        layers={name: each for name, each in found.items() if isinstance(each, Layer)},
        faults={name: each for name, each in found.items() if isinstance(each, str)},
        returned=first.returned,
        largest=math.ceil(max(sizes, default=0)),
    )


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


def _observe(
    model: Model, samples: Tensor, taps: Collection[str], keep: Callable[[str, Tensor], T]
) -> _Pass[T]:
    seen: dict[str, T] = {}
    calls: Counter[str] = Counter()

    def sink(name: str, output: Tensor) -> None:
        seen[name] = keep(name, output)
        calls[name] += 1

    returned = model.run(samples, taps, sink)
    for name, output in returned.items():
        calls[name] = 0
        sink(name, output)
    return _Pass(seen, calls, list(returned))


def _changed_axes(one: Tensor, other: Tensor) -> list[int]:
    if one.ndim != other.ndim:
        return []
    return [axis for axis in range(one.ndim) if one.shape[axis] != other.shape[axis]]


def _axes_that_follow_time(model: Model, noise: Tensor) -> dict[str, dict[int, tuple[int, int]]]:
    """With one input length no shape tells, so see along which axis a change in the input moves.

    For each layer that gives the axis, with the samples and the frames of the move.
    """

    def sketch(name: str, output: Tensor) -> list[Tensor]:
        """For each axis, a few random mixtures of the others: enough to see where it changes."""
        generator = torch.Generator().manual_seed(0)
        values = output.real.float().nan_to_num(0, 0, 0)
        slices = [
            values.movedim(axis, 0).reshape(size, -1) for axis, size in enumerate(values.shape)
        ]
        slices = [each if len(each) > 1 else each[:, :1] for each in slices]
        return [s @ torch.randn(s.shape[1], 4, generator=generator).to(s.device) for s in slices]

    fifth = noise.shape[1] // 5
    inputs = noise[:1, : 2 * fifth].repeat(3, 3)[:, : noise.shape[1]].clone()
    inputs[1, fifth : 2 * fifth] = 3 * noise[1, :fifth]
    inputs[2, 3 * fifth : 4 * fifth] = 3 * noise[1, :fifth]
    base, early, late = (_observe(model, row[None], model.taps, sketch).seen for row in inputs)

    def locate(changed: Tensor, unchanged: Tensor) -> tuple[float, int]:
        """The change's centre as a share of the axis, and the index at which it sets in."""
        change = (changed - unchanged).double().square().sum(1).cpu()
        centre = (change * torch.linspace(0, 1, len(change))).sum() / change.sum()
        return float(centre), int((change > change.max() / 1000).int().argmax())

    axes = {}
    for name, plain in base.items():
        before, after = (list(map(locate, each[name], plain)) for each in (early, late))
        moves = [b[0] - a[0] for a, b in zip(before, after, strict=True)]
        most = max((move for move in moves if move > 0.05), default=None)
        found = [axis for axis, move in enumerate(moves) if move == most]
        if len(moves) == 3 and all(map(math.isnan, moves)):
            found = [1]  # a constant layer shows nothing: take the documented layout
        axes[name] = {axis: (2 * fifth, after[axis][1] - before[axis][1]) for axis in found}
    return axes
