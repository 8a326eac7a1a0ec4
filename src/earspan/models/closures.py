"""The torch modules that a function runs, wherever it keeps them."""

import inspect
from contextlib import ExitStack
from typing import Any

import torch
from torch import nn
from torch.nn.modules.module import register_module_forward_pre_hook

from earspan.models.model import Model, random_state_kept


def modules_run_by(model: Model, known: nn.Module | None) -> tuple[list[nn.Module], bool]:
    """The outermost modules that run on a little noise, and whether that pass came to its end.

    Each is in evaluation mode before it runs, so that no running statistics change.
    """
    found: list[nn.Module] = []
    parts: set[nn.Module] = set()
    outside = inspect.currentframe()

    def add(module: nn.Module) -> None:
        if module in parts:
            return
        own = set(module.modules())
        found[:] = [*(each for each in found if each not in own), module]
        for part in own - parts:
            restore.callback(setattr, part, "training", part.training)
            part.training = False
        parts.update(own)

    def before_call(module: nn.Module, inputs: Any) -> None:
        # A method such as net.encode fires no hook, but its module is among the callers.
        caller = inspect.currentframe() if module not in parts else None
        while caller and caller is not outside:
            if isinstance(owner := caller.f_locals.get("self"), nn.Module):
                add(owner)
            caller = caller.f_back
        add(module)

    with ExitStack() as restore, random_state_kept(), torch.no_grad():
        restore.enter_context(register_module_forward_pre_hook(before_call))
        if known is not None:
            add(known)
        # Some models take only long inputs, and some only whole frames, of which this is many.
        noise = 0.05 * torch.randn(1, round((model.block or 2.4) * model.sample_rate))
        try:
            model.forward(noise)
        except Exception:  # an analysis will meet any real fault, and explain it
            return found, False
    return found, True
