"""Where a model runs, and on how many inputs at a time."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from earspan.errors import EarspanError
from earspan.models.model import Model

CACHE_BYTES = 20e6  # past about this, a batch's activations slow a processor down
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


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
    # A recurrent layer does little in each step, and so gains more from a batch than it loses.
    recurrent = any(isinstance(tap.module, torch.nn.RNNBase) for tap in model.taps.values())
    most = 8 if model.taps else 4  # what a plain function holds while it runs cannot be seen
    return int(min(max(CACHE_BYTES * (4 if recurrent else 1) // (4 * values), 1), most))


@contextmanager
def memory_reused() -> Iterator[None]:
    """Have glibc keep freed activations for the next pass.

    It otherwise returns any over 32 MB to the system, and faulting their pages in again takes a
    third of wav2vec2's time.
    """
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.malloc_trim(0)
    libc.mallopt(M_MMAP_THRESHOLD, 2**27)
    libc.mallopt(M_TRIM_THRESHOLD, 2**29)
    try:
        yield
    finally:
        # glibc's own limits rise to these in any program that uses large arrays.
        libc.mallopt(M_MMAP_THRESHOLD, 2**25)
        libc.mallopt(M_TRIM_THRESHOLD, 2**26)
        libc.malloc_trim(0)
