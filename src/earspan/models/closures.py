"""The torch modules that a function runs, wherever it keeps them."""

import inspect
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

import torch
from torch import nn
from torch.nn.modules.module import register_module_forward_pre_hook

from earspan.models.model import Model, random_state_kept

TRIAL_SECONDS = (2.4, 7.2, 14.4)  # some models take only long inputs, or only whole frames


def modules_run_by(
    model: Model, function: Callable[..., Any], known: nn.Module | None
) -> tuple[list[nn.Module], bool]:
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
        for module in [known, *_named_in(function)]:
            if isinstance(module, nn.Module):
                add(module)
        for seconds in [model.block] if model.block else TRIAL_SECONDS:
            with suppress(Exception):  # an analysis will meet any real fault, and explain it
                model.forward(0.05 * torch.randn(1, round(seconds * model.sample_rate)))
                return found, True
    return found, False


def _named_in(function: Callable[..., Any]) -> list[Any]:
    """The scripted modules that a function names, whose methods fire no hook and leave no frame."""
    if not inspect.isfunction(function):
        return []
    with suppress(ValueError):  # one of its names has no value yet
        names = inspect.getclosurevars(function)
        values = [*names.nonlocals.values(), *names.globals.values()]
        return [each for each in values if isinstance(each, torch.jit.ScriptModule)]
    return []
