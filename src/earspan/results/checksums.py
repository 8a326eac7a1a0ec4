"""Checksums of stored tensors, so that a damaged file is never taken for a whole one."""

import zlib
from collections.abc import Iterable
from typing import Any


def checksum(tensors: Iterable[Any]) -> int:
    """Of the bytes of torch tensors."""
    import torch

    total = 0
    for tensor in tensors:
        raw = tensor.detach().cpu().contiguous().flatten().view(torch.uint8)
        total = zlib.crc32(raw.numpy().data, total)
    return total
