"""Keeping freed activations for the next pass, without changing the allocator's settings."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

RESERVE_BYTES = 2**30  # of addresses. Only the pages that a model touches take memory
PIECE_BYTES = 2**23


@contextmanager
def memory_reused() -> Iterator[None]:
    """Leave a large free stretch inside glibc's heap, from which activations are then taken.

    glibc otherwise maps each array of over 32 MB afresh, and faulting its pages in takes a third
    of wav2vec2's time. `mallopt` would stop that, but cannot be undone.
    """
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    # Once an array of this size has been freed, glibc takes smaller ones from its heap.
    np.empty(2 * PIECE_BYTES, np.uint8)
    pieces = [np.empty(PIECE_BYTES, np.uint8) for _ in range(RESERVE_BYTES // PIECE_BYTES)]
    # A heap shrinks only from its top, so holding the last piece keeps all that lies below it.
    del pieces[:-1]
    try:
        yield
    finally:
        pieces.clear()
        give_back_free_pages()


def give_back_free_pages() -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
