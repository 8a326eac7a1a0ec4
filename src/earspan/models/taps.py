"""The places in a network at which a tensor can be recorded."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle


@dataclass(frozen=True)
class Tap:
    """A module's output or its input, or a function of that."""

    module: nn.Module
    after: Callable[[Tensor], Tensor] | None = None
    of_input: bool = False
    instead: Callable[..., Any] | None = None
    """Called with the module's arguments, for a tensor in it that no hook reaches."""

    def hook(self, record: Callable[[Any], None]) -> RemovableHandle:
        """`record` gets what the module returns, or all that it was given."""
        if self.of_input:
            return self.module.register_forward_pre_hook(
                lambda _, given, named: record([*given, *named.values()]), with_kwargs=True
            )
        if instead := self.instead:
            return self.module.register_forward_pre_hook(
                lambda _, given, named: record(instead(*given, **named)), with_kwargs=True
            )
        return self.module.register_forward_hook(lambda _, __, output: record(output))


def submodule_taps(module: nn.Module) -> dict[str, Tap]:
    return {
        name: Tap(part)
        for name, part in module.named_modules()
        if name and not isinstance(part, torch.jit.ScriptModule)  # these take no hooks
    }
