"""Where a model runs, in which number format, and how many inputs at a time."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from earspan.errors import EarspanError
from earspan.models.model import Model

CPU_BATCH_BYTES = 2**26  # past this, a batch's activations fall out of the cache


def choose_device(model: Model, device: str | torch.device | None) -> torch.device:
    """A module of the caller's stays where it is, and one that earspan loaded takes a GPU."""
    if device is None:
        device = "cuda" if model.movable and torch.cuda.is_available() else model.device
    try:
        chosen = torch.device(device)
        if chosen.type == "cuda" and chosen.index is None:
            chosen = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
        torch.zeros(1, dtype=torch.float64, device=chosen)
    except (RuntimeError, AssertionError, TypeError) as error:
        reason = str(error).splitlines()[0]
        raise EarspanError(f"Cannot use the device '{device}': {reason}") from error
    return chosen


def batch_size(model: Model, device: torch.device, values: float) -> int:
    """How many inputs to run at once, if the largest layer gives `values` numbers for each."""
    if device.type == "cuda":
        # A layer's inputs, outputs and workspace come to several times its output.
        return int(max(torch.cuda.mem_get_info(device)[0] // (64 * values), 1))
    # What a plain function holds while it runs cannot be seen.
    return int(min(max(CPU_BATCH_BYTES // (4 * values), 1), 8 if model.taps else 4))


def gains_from_bfloat16(model: Model, device: torch.device) -> bool:
    """Whether the model is large and the device has instructions for that format."""
    if model.module is None or sum(p.numel() for p in model.module.parameters()) < 1e6:
        return False
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


@contextmanager
def arithmetic(device: torch.device, *, bfloat16: bool) -> Iterator[None]:
    """Within this, products and convolutions use bfloat16 if asked."""
    with torch.autocast(device.type, torch.bfloat16, enabled=bfloat16):
        yield
