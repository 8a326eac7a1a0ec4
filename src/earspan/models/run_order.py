"""The order in which a model computes the outputs that it returns, which a dict need not keep."""

from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from earspan.models.model import Model

COPIES = (Tensor.clone, torch.clone, Tensor.contiguous, Tensor.to, Tensor.cpu, Tensor.float)


class Ancestry(TorchFunctionMode):
    """Notes which operations each tensor descends from, as the bits of a number."""

    def __init__(self) -> None:
        super().__init__()
        self.of: Any = WeakIdKeyDictionary()
        self._operations = 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        output = func(*args, **kwargs or {})
        inputs, ancestors = _tensors((args, kwargs)), 0
        for tensor in inputs:
            ancestors |= self.of.get(tensor, 0)
        for tensor in _tensors(output):
            in_place = func.__name__.endswith("_") and not func.__name__.endswith("__")
            shares_memory = _memory(tensor) in map(_memory, inputs)
            rearranged = func in COPIES or (shares_memory and not in_place)
            if ancestors and not rearranged:
                self._operations += 1
                ancestors |= 1 << self._operations
            self.of[tensor] = ancestors
        return output


def in_run_order(model: Model, samples: Tensor, names: list[str], returned: list[str]) -> list[str]:
    """`names`, which are in the order of firing, with each `returned` one moved to its place."""
    if len(returned) < 2:
        return names
    ancestors: dict[str, int] = {}
    with Ancestry() as ancestry:
        ancestry.of[samples] = 1

        def note(name: str, output: Tensor) -> None:
            ancestors[name] = ancestry.of.get(output, 0) & ~1

        for name, output in model.run(samples, model.taps, note).items():
            note(name, output)

    def runs_after(one: int, other: int) -> bool:
        # On a shared path the deeper is the later, even if the other was reshaped or pooled last.
        if one & other and one.bit_count() != other.bit_count():
            return one.bit_count() > other.bit_count()
        return bool(other) and one.bit_length() > other.bit_length()

    ordered = [name for name in names if name not in returned]
    for name in returned:
        later = (runs_after(ancestors.get(each, 0), ancestors[name]) for each in ordered)
        place = next((index for index, after in enumerate(later) if after), len(ordered))
        ordered.insert(place, name)
    return ordered


def _memory(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr() if tensor.layout == torch.strided else id(tensor)


def _tensors(values: Any) -> list[Tensor]:
    return [each for each in tree_leaves(values) if isinstance(each, Tensor)]
