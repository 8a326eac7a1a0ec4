"""Room for arrays that are too large to hold, of which only a part is in use at a time."""

import math
import mmap
import os
import shutil
import tempfile
import weakref

import psutil
import torch
from torch import Tensor

from earspan.errors import EarspanError, temporary_room

MOST_HELD = 1e9  # bytes, past which arrays go in a file
CONTENTS = "the responses and sums of many units"


class Scratch:
    """Gives arrays of up to `capacity` bytes in all, from a temporary file if `in_file`."""

    def __init__(self, capacity: int, device: torch.device, *, in_file: bool) -> None:
        self.device, self._used = device, 0
        self._map: mmap.mmap | None = None
        if in_file and device.type == "cpu":
            with temporary_room(CONTENTS):
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._file.close)
                self._file.truncate(capacity)
                self._map = mmap.mmap(self._file.fileno(), capacity)

    @property
    def in_file(self) -> bool:
        return self._map is not None

    def zeros(self, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        if self._map is None:
            return torch.zeros(shape, dtype=dtype, device=self.device)
        count, start = math.prod(shape), self._used
        self._used += count * dtype.itemsize
        # A write to a mapped file on a full disk would kill the process.
        if hasattr(os, "posix_fallocate"):
            with temporary_room(CONTENTS):
                os.posix_fallocate(self._file.fileno(), start, self._used - start)
        return torch.frombuffer(self._map, dtype=dtype, count=count, offset=start).view(shape)

    def put_away(self) -> None:
        """Leave the arrays to their file. Each part comes back when it is next used."""
        if self._map is not None and hasattr(mmap, "MADV_DONTNEED"):
            self._map.madvise(mmap.MADV_DONTNEED)


def check_room(what: str, *, memory: float, files: float, advice: str) -> None:
    """Refuse work that needs more bytes of memory, or of temporary files, than are free."""
    folder = tempfile.gettempdir()
    free_memory = psutil.virtual_memory().available + psutil.swap_memory().free
    places = [
        (memory, free_memory, "of memory", advice),
        (files, shutil.disk_usage(folder).free, f"in {folder}", f"{advice} Or set TMPDIR."),
    ]
    for needed, free, place, way_out in places:
        if needed > free:
            raise EarspanError(
                f"{what} needs about {needed / 1e9:.1f} GB {place}, and {free / 1e9:.1f} GB are "
                f"free. {way_out}"
            )
