"""NaN as a dye, which marks all that a sample reaches however small its weight.

In plain arithmetic it would also cross a weight of zero and an attention mask, which no sound does.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode

from earspan.errors import EarspanError

aten = torch.ops.aten
PRODUCTS = (aten.mul.Tensor, aten.bmm.default, aten.mm.default)
TRANSFORMS = (aten._fft_r2c.default, aten._fft_c2c.default, aten._fft_c2r.default)
SUMS = (aten.add.Tensor, aten.add_.Tensor)
HANDLED = {*PRODUCTS, *TRANSFORMS, *SUMS}
MASKED = -1e4  # a score with this added counts for nothing


def tainted(run: Callable[[], Any]) -> Any:
    """The result of `run`, with attention taken apart into the steps that `_Exact` knows."""
    fused = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with sdpa_kernel(SDPBackend.MATH), _Exact():
            return run()
    finally:
        torch.backends.mha.set_fastpath_enabled(fused)


class _Exact(TorchDispatchMode):
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is aten.baddbmm.default and not kwargs:
            return _sum(_product(aten.bmm.default, *args[1:]), args[0])
        if func not in HANDLED or not any(map(_may_hold_nan, args[:2])):
            return func(*args, **kwargs)
        real = all(isinstance(each, Tensor) and each.is_floating_point() for each in args[:2])
        if func in PRODUCTS and all(isinstance(each, Tensor) for each in args):
            return _product(func, *args)
        if func in SUMS and real and not kwargs:
            total = _sum(*args)
            return args[0].copy_(total) if func is aten.add_.Tensor else total
        output = func(*args, **kwargs)
        if func in TRANSFORMS and output.isnan().all() and not args[0].isnan().all():
            raise EarspanError("An FFT of the whole input spreads NaN as it does rounding.")
        return output


def _may_hold_nan(value: object) -> bool:
    return isinstance(value, Tensor) and bool(value.sum().isnan())


def _product(func: Any, first: Tensor, second: Tensor) -> Tensor:
    """NaN only where one meets a factor that is not zero."""
    from_first = func(first.isnan().float(), (second != 0).float())
    from_second = func((first != 0).float(), second.isnan().float())
    product = func(*(each.masked_fill(each.isnan(), 0) for each in (first, second)))
    return product.masked_fill(from_first + from_second > 0, torch.nan)


def _sum(values: Tensor, mask: Tensor) -> Tensor:
    return torch.where(values.isnan() & (mask <= MASKED), mask, values + mask)
