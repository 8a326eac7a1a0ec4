"""Keeping freed activations for the next pass, without changing the allocator's settings."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

PIECE_BYTES = 2**23
# In pieces. They are addresses, and only the pages that a model touches take memory.
HOLES = sorted(4 * [1, 2, 4, 8, 16] + 2 * [32])


@contextmanager
def memory_reused() -> Iterator[None]:
    """Leave holes of many sizes in glibc's heap, from which activations are then taken.

    glibc otherwise maps each array of over 32 MB afresh, and faulting its pages in takes a third
    of wav2vec2's time. `mallopt` would stop that, but cannot be undone. An array goes in the
    smallest hole that has room, so small ones that live long do not cut up the large holes.
    """
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    # Once an array of this size has been freed, glibc takes smaller ones from its heap.
    np.empty(2 * PIECE_BYTES, np.uint8)
    stretches = [[np.empty(PIECE_BYTES, np.uint8) for _ in range(size + 1)] for size in HOLES]
    # A heap shrinks only from its top, so a held piece keeps the hole below it, and keeps it apart.
    walls = [pieces.pop() for pieces in stretches]
    stretches.clear()
    try:
        yield
    finally:
        walls.clear()
        give_back_free_pages()


def give_back_free_pages() -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
