"""The order in which a model computes the outputs that it returns, which a dict need not keep."""

from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from earspan.models.model import Model

COPIES = (Tensor.clone, torch.clone, Tensor.contiguous, Tensor.to, Tensor.cpu, Tensor.float)


class Made(NamedTuple):
    """When a tensor was computed, as counts of operations."""

    mixed: int = 0
    """By the last that combined values. Later ones, such as a final tanh, only break ties."""
    changed: int = 0


class Clock(TorchFunctionMode):
    """Notes when each tensor was made. A view or a copy is as old as what it shows."""

    def __init__(self) -> None:
        super().__init__()
        self._made: Any = WeakIdKeyDictionary()
        self._now = 0
        self._left_torch = Made()

    def made(self, tensor: Tensor) -> Made:
        """One that torch did not make comes from what was last given to NumPy."""
        return self._made.get(tensor, self._left_torch)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        output = func(*args, **kwargs or {})
        inputs = _tensors((args, kwargs))
        self._now += 1
        if func in (Tensor.numpy, Tensor.__array__):
            self._left_torch = Made(self._now, self._now)
        latest = max(map(self.made, inputs), default=Made())
        for tensor in _tensors(output):
            if _is_pointwise(func.__name__):
                self._made[tensor] = Made(latest.mixed, self._now)
            elif func in COPIES or _memory(tensor) in map(_memory, inputs):
                self._made[tensor] = latest
            else:
                self._made[tensor] = Made(self._now, self._now)
        return output


def in_run_order(model: Model, samples: Tensor, names: list[str], returned: list[str]) -> list[str]:
    """`names`, which are in the order of firing, with each `returned` one moved to its place."""
    if len(returned) < 2:
        return names
    made: dict[str, Made] = {}
    with Clock() as clock:

        def note(name: str, output: Tensor) -> None:
            made[name] = clock.made(output)

        for name, output in model.run(samples, model.taps, note).items():
            note(name, output)

    ordered = [name for name in names if name not in returned]
    for name in returned:
        later = (index for index, each in enumerate(ordered) if made[each] > made[name])
        ordered.insert(next(later, len(ordered)), name)
    return ordered


@cache
def _is_pointwise(name: str) -> bool:
    operator = getattr(torch.ops.aten, name.strip("_"), None) if name != "clone" else None
    overloads: list[str] = getattr(operator, "overloads", list)()
    return any(torch.Tag.pointwise in getattr(operator, each).tags for each in overloads)


def _memory(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr() if tensor.layout == torch.strided else id(tensor)


def _tensors(values: Any) -> list[Tensor]:
    return [each for each in tree_leaves(values) if isinstance(each, Tensor)]
