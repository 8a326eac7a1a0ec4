"""Names for parts of layers: `NAME:input`, `NAME[0:64]` and `NAME:head3`."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from functools import partial

from torch import Tensor

from earspan.errors import EarspanError, UnusableError
from earspan.models.attention_heads import heads_of
from earspan.models.readouts import Function, Readout
from earspan.models.taps import Tap

PART = re.compile(r"(?P<whole>.+)(?::(?P<kind>input|head[\d*]+)|(?P<slice>\[ *\d* *: *\d* *\]))")


class Places:
    """A model's taps and readouts, to which names add more."""

    def __init__(self, taps: Mapping[str, Tap], readouts: Mapping[str, Readout]) -> None:
        self.taps, self.readouts = dict(taps), dict(readouts)

    def add_readout(self, name: str, layer: str, function: Function, *, default: bool) -> None:
        earlier = self.readouts.get(layer, Readout(layer, lambda frames: frames))
        self.readouts[name] = earlier.then(function, default=default)
        if layer in self.taps:
            self.taps[name] = self.taps[layer]

    def add_parts(self, pattern: str) -> list[str]:
        """The names that a pattern of parts stands for. Any other pattern comes back as it is."""
        part = PART.fullmatch(pattern)
        if part is None or pattern in self.taps or pattern in self.readouts:
            return [pattern]
        wholes = [name for each in self.add_parts(part["whole"]) for name in self._matching(each)]
        if part["slice"]:
            ends = [int(each) if each.strip() else None for each in part["slice"][1:-1].split(":")]
            for whole in wholes:
                units = partial(_units, first=ends[0] or 0, stop=ends[1])
                self.add_readout(whole + part["slice"], whole, units, default=False)
            return [whole + part["slice"] for whole in wholes]
        if others := [name for name in wholes if name not in self.taps or name in self.readouts]:
            raise EarspanError(
                f"'{others[0]}' is no module, so it has no {part['kind']}. `earspan layers MODEL` "
                "or earspan.list_layers(model) lists the names."
            )
        if part["kind"] == "input":
            inputs = {f"{x}:input": Tap(self.taps[x].module, of_input=True) for x in wholes}
            self.taps |= inputs
            return list(inputs)
        return [name for whole in wholes for name in self._add_heads(whole, part["kind"])]

    def _matching(self, pattern: str) -> list[str]:
        """What matches nothing here may still be a layer that the model returns."""
        if pattern in self.taps or pattern in self.readouts:
            return [pattern]
        plain = (name for name in self.taps if not PART.fullmatch(name))
        return outermost(name for name in plain if fnmatchcase(name, pattern)) or [pattern]

    def _add_heads(self, module: str, pattern: str) -> list[str]:
        heads = heads_of(self.taps[module].module)
        if heads is None:
            raise EarspanError(
                f"No heads were found in '{module}'. `earspan layers MODEL` shows which modules "
                "have some. Otherwise take slices of the input to the layer that mixes them."
            )
        numbers = [each for each in range(heads.count) if fnmatchcase(f"head{each}", pattern)]
        if not numbers:
            raise EarspanError(f"'{module}' has head0 to head{heads.count - 1}, and no {pattern}.")
        names = [f"{module}:head{number}" for number in numbers]
        for name, number in zip(names, numbers, strict=True):
            self.taps[name] = heads.tap
            self.readouts[name] = Readout(name, partial(_head, number=number, count=heads.count))
        return names


def outermost(names: Iterable[str]) -> list[str]:
    """Without those that lie inside another of them."""
    found = list(names)
    inner = tuple(f"{name}." for name in found)
    return [name for name in found if not name.startswith(inner)]


def _units(frames: Tensor, first: int, stop: int | None) -> Tensor:
    count = frames.shape[-1]
    if not first < (count if stop is None else stop) <= count:
        raise UnusableError(f"its slice must hold some of the layer's {count} units, and no more")
    return frames[..., first:stop]


def _head(frames: Tensor, number: int, count: int) -> Tensor:
    if frames.shape[-1] % count:
        raise UnusableError(f"its {frames.shape[-1]} units do not divide among {count} heads")
    return frames.chunk(count, dim=-1)[number]
