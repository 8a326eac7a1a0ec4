"""`wrap`: a model of any function or module."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from earspan.errors import SAMPLE_RATES, EarspanError, check_number
from earspan.models.closures import modules_run_by
from earspan.models.front_end import find_front_end
from earspan.models.huggingface_encoders import find_encoder, from_transformers
from earspan.models.model import Model
from earspan.models.stepping import Stepper
from earspan.models.taps import Tap, submodule_taps


def wrap(
    function: Callable[[Tensor], Any],
    sample_rate: int = 16_000,
    *,
    module: nn.Module | None = None,
    offset: float | None = None,
    block: float | None = None,
    chunk: float | None = None,
    reset: Callable[[], object] | None = None,
    name: str | None = None,
) -> Model:
    """Make a model of any callable or `torch.nn.Module`.

    `function` takes a float32 tensor [batch, samples] at `sample_rate` Hz, and returns
    [batch, frames, units] or a dict of such tensors by layer name. The modules that it runs are
    found by running it once, and can be recorded too. `module` names the main one.

    Frame k is stamped k x hop + `offset` seconds, and the hop is measured. The offset is 0 by
    default, and is measured for a Hugging Face model. `block` declares a model that takes only one
    input length, in seconds. With `chunk`, `function` is given that many seconds at a time.
    `reset` is called before each input, to clear any state.

    >>> model = wrap(lambda x: x.unfold(1, 3200, 320).mean(-1, keepdim=True), 16_000)
    """
    if not callable(function):
        raise EarspanError(f"wrap needs a function or a torch.nn.Module, not {function!r}.")
    check_number("sample_rate", sample_rate, *SAMPLE_RATES)
    check_number("offset", offset or 0, -10, 10)
    if block is not None:
        check_number("block", block, 1, 600)
    if not isinstance(module, nn.Module | None):
        raise EarspanError(f"module must be a torch.nn.Module, not a {type(module).__name__}.")
    if not (reset is None or callable(reset)):
        raise EarspanError("reset must be a function, such as net.reset_states without its ().")

    chunk_samples = None if chunk is None else _chunk_samples(chunk, sample_rate)
    forward = partial(_after_reset, function, reset) if reset else function
    if chunk_samples:
        forward = Stepper(function, chunk_samples, reset or (lambda: None))
    model = Model(
        name=name or str(getattr(function, "__name__", type(function).__name__)),
        forward=forward,
        sample_rate=int(sample_rate),
        block=block,
        chunk=chunk_samples,
    )
    # A bound method such as network.encode brings its module's mode and layers with it.
    owner = getattr(function, "__self__", function)
    if isinstance(owner, nn.Module) and module in (None, owner):
        model = replace(model, module=owner, taps=submodule_taps(owner))
    else:
        model = _with_its_modules(model, function, module)
    return replace(model, offset=_measured_offset(model) if offset is None else float(offset))


def _chunk_samples(chunk: float, sample_rate: int) -> int:
    check_number("chunk (seconds)", chunk, 1 / sample_rate, 4)
    samples = round(chunk * sample_rate)
    if abs(samples - chunk * sample_rate) > 0.01:
        raise EarspanError(
            f"A chunk of {chunk:g} s is no whole number of samples at {sample_rate} Hz. "
            f"Give it as chunk={samples} / {sample_rate}."
        )
    return samples


def _after_reset(function: Callable[[Tensor], Any], reset: Callable[[], object], x: Tensor) -> Any:
    reset()
    return function(x)


def _with_its_modules(model: Model, function: Callable[..., Any], main: nn.Module | None) -> Model:
    """The main module's layers keep their names. Those of any other start with its class."""
    modules, ran_on_processor = modules_run_by(model, function, main)
    if not modules:
        return model
    main = main or max(modules, key=lambda each: sum(p.numel() for p in each.parameters()))
    # What the function returns is named "output", so a submodule of that name gives way.
    taps = {
        f"{type(main).__name__}.output" if name == "output" else name: tap
        for name, tap in submodule_taps(main).items()
    }
    named = nn.ModuleDict()
    for module in modules:
        kind = type(module).__name__
        label = f"{kind}_{len(named)}" if kind in named else kind
        named[label] = module
        if not isinstance(module, torch.jit.ScriptModule):
            taps[label] = Tap(module)
        if module is not main:
            taps |= {f"{label}.{name}": tap for name, tap in submodule_taps(module).items()}
    input_device = torch.device("cpu") if ran_on_processor else None
    return replace(model, module=named, taps=taps, input_device=input_device)


def _measured_offset(model: Model) -> float:
    """That of the Hugging Face encoder in the model, or 0 if it has none."""
    parts = model.module.modules() if model.module is not None else ()
    network = next(filter(from_transformers, parts), None)
    if network is not None:
        with suppress(EarspanError):  # an analysis will meet the same fault, and explain it
            return find_front_end(model, find_encoder(network) or network).offset
    return 0.0
