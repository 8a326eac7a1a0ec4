"""Where a model runs, in which number format, and on how many inputs at a time."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch

from earspan.errors import EarspanError
from earspan.models.model import Model
from earspan.runtime.kernels import is_large
from earspan.runtime.memory import memory_reused

CACHE_BYTES = 20e6  # past about this, a batch's activations slow a processor down
LARGE_MODEL_SECONDS = 18  # with less audio in a pass, reading the weights takes much of the time
BYTES_PER_VALUE = 64  # on a GPU: a layer's inputs, outputs and workspace, for each value it gives
MOST_ON_GPU = 256


class Batching(NamedTuple):
    """The most that suits a device in one pass."""

    inputs: int
    seconds: float


def choose_device(model: Model, device: str | torch.device | None) -> torch.device:
    """A module of the caller's stays where it is, and one that earspan loaded takes a GPU."""
    if device is None:
        device = _best_device() if model.movable else model.device
    return usable_device(device)


def usable_device(device: str | torch.device) -> torch.device:
    try:
        chosen = torch.device(device)
        if chosen.type == "cuda" and chosen.index is None:
            chosen = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
        return torch.zeros(1, device=chosen).device  # in full, as tensors there name it
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise EarspanError(f"Cannot use the device '{device}': {reason}") from error


def _best_device() -> str:
    """Apple's GPU lacks some of torch's operations, so it is used only when it is asked for."""
    return "cuda" if torch.cuda.is_available() else "cpu"


def batching(model: Model, device: torch.device, values: int, shortest: float) -> Batching:
    """For a model whose largest layer gives `values` numbers a second.

    No input will be under `shortest` seconds.
    """
    if device.type == "cuda":
        most, room = MOST_ON_GPU, torch.cuda.mem_get_info(device)[0] / BYTES_PER_VALUE
    elif device.type == "mps":
        most, room = MOST_ON_GPU, torch.mps.recommended_max_memory() / 4 / BYTES_PER_VALUE
    else:
        # A recurrent layer does little in each step, and so gains more from a batch than it loses.
        recurrent = any(isinstance(tap.module, torch.nn.RNNBase) for tap in model.taps.values())
        most = 8 if model.taps else 4  # what a plain function holds while it runs cannot be seen
        room = CACHE_BYTES * (4 if recurrent else 1) / 4
        if is_large(model):
            room = max(room, LARGE_MODEL_SECONDS * values)
    seconds = room / max(values, 1)
    return Batching(int(min(max(seconds // shortest, 1), most)), seconds)


@contextmanager
def running(model: Model, device: torch.device) -> Iterator[None]:
    """Around all use of a model: in evaluation mode on `device`, and all put back afterwards."""
    with ExitStack() as stack:
        if device.type == "cuda":
            stack.enter_context(torch.cuda.device(device))  # what "cuda" means in the model's code
        stack.enter_context(model.evaluating(device))
        stack.enter_context(_true_float32())
        stack.enter_context(memory_reused())
        yield


@contextmanager
def _true_float32() -> Iterator[None]:
    """cuDNN rounds float32 to 10 bits by default, and a program may ask that of other products."""
    backends: Any = torch.backends
    cudnn = [backends.cudnn.conv, backends.cudnn.rnn]
    parts = [*cudnn, backends.cuda.matmul, backends.mkldnn.matmul]
    rounding = [part for part in parts if part.fp32_precision not in ("none", "ieee")]
    with ExitStack() as restore:
        for part in parts:
            restore.callback(setattr, part, "fp32_precision", part.fp32_precision)
        if any(part in rounding for part in cudnn):
            # A model that calls cudnn.flags fails unless this older switch agrees with the others.
            restore.callback(setattr, backends.cudnn, "allow_tf32", True)
            backends.cudnn.allow_tf32 = False
        for part in rounding:
            part.fp32_precision = "ieee"
        yield
