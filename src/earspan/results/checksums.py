"""Checksums of what is stored, so that a damaged file is never taken for a whole one."""

import mmap
import os
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

SEAL = b"earspan crc32 "


def checksum(tensors: Iterable[Any]) -> int:
    """Of the bytes of torch tensors."""
    import torch

    total = 0
    for tensor in tensors:
        raw = tensor.detach().cpu().contiguous().flatten().view(torch.uint8)
        total = zlib.crc32(raw.numpy().data, total)
    return total


def sealed(data: bytes | memoryview) -> bytes:
    """What goes after a netCDF file's bytes, where other readers ignore it."""
    return SEAL + zlib.crc32(data).to_bytes(4, "big")


def check_seal(file: Path) -> None:
    """Before HDF5 opens it, which a damaged file can hang. The first files had no seal."""
    with file.open("rb") as opened:
        if (size := opened.seek(0, os.SEEK_END) - len(SEAL) - 4) <= 0:
            return
        with (
            mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as data,
            memoryview(data) as view,
        ):
            if data[size:-4] == SEAL and data[size:] != sealed(view[:size]):
                raise ValueError("its bytes have changed since it was saved")
