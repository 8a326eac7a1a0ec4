"""Faster ways to compute a large model's products, without touching the model.

On x86 processors oneDNN's channels-last convolution is up to twice as fast as what torch calls
for linear layers, attention and ordinary convolutions. The probe turns this on, where the model's
responses stay the same.
"""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from earspan.models.model import Model

LARGE = 1e6  # parameters


def is_large(model: Model) -> bool:
    return model.module is not None and sum(p.numel() for p in model.module.parameters()) >= LARGE


def kernels_name(device: torch.device) -> str:
    """Elsewhere than on x86, `Kernels` changes only the number format."""
    x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    onednn = device.type == "cpu" and x86 and torch.backends.mkldnn.is_available()
    return "oneDNN channels-last" if onednn else "torch"


def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


class Kernels(TorchFunctionMode):
    """While this is entered, products take the faster path, and use `bfloat16` if it is set.

    All that lies between them stays float32, so `bfloat16` may change in the middle of a pass.
    A model's decoder keeps torch's own kernels, since the probe checks only its encoder.
    """

    def __init__(self, device: torch.device, model: Model | None = None) -> None:
        super().__init__()
        self.bfloat16 = False
        self._unchecked = _decoder_parts(model) if model else []
        self._paused = False
        self._hooks = ExitStack()
        self._device = device.type
        self._products: dict[Any, Callable[..., Any]] = {
            functional.linear: _linear,
            functional.conv1d: self._conv1d,
            functional.conv2d: self._conv2d,
            functional.group_norm: self._group_norm,
            functional.scaled_dot_product_attention: self._attention,
        }
        if kernels_name(device) == "torch":
            self._products = {each: each for each in self._products}
        whole: list[Any] = [torch.lstm, torch.gru, functional.multi_head_attention_forward]
        self._products |= {each: each for each in whole}

    def __enter__(self) -> "Kernels":
        def pause(*_: Any, paused: bool) -> None:
            self._paused = paused

        for part in self._unchecked:
            self._hooks.enter_context(part.register_forward_pre_hook(partial(pause, paused=True)))
            self._hooks.enter_context(part.register_forward_hook(partial(pause, paused=False)))
        return super().__enter__()

    def __exit__(self, *details: Any) -> None:
        self._hooks.close()
        super().__exit__(*details)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        ours = func in self._products and args and args[0].dtype == torch.float32
        if not ours or self._paused or torch.is_autocast_enabled(self._device):
            return func(*args, **kwargs or {})
        with torch.autocast(self._device, torch.bfloat16, self.bfloat16, cache_enabled=False):
            output = self._products[func](*args, **kwargs or {})
        if isinstance(output, Tensor):
            return output.float()
        return tuple(each if each is None else each.float() for each in output)

    def _conv1d(
        self,
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
    ) -> Tensor:
        steps = [
            each if isinstance(each, str) else (across, each if isinstance(each, int) else each[0])
            for across, each in [(1, stride), (0, padding), (1, dilation)]
        ]
        return self._conv2d(
            input.unsqueeze(-2), weight.unsqueeze(-2), bias, *steps, groups
        ).squeeze(-2)

    def _conv2d(self, input: Tensor, weight: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        # With few inputs to each output, converting the output back would cost more than it saved.
        reduced = self.bfloat16 and weight[0].numel() > 64
        dtype = torch.bfloat16 if reduced else torch.float32
        image, kernel = (
            each.to(dtype, memory_format=torch.channels_last) for each in (input, weight)
        )
        with torch.autocast("cpu", torch.bfloat16, enabled=reduced):
            return functional.conv2d(image, kernel, *args, **kwargs)

    def _group_norm(self, input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        """torch keeps a channels-last layout only for images, and would copy a sequence."""
        return functional.group_norm(input.unsqueeze(2), *args, **kwargs).squeeze(2)

    def _attention(self, *args: Any, **options: Any) -> Tensor:
        """One head at a time, whose weights then stay in the cache. Always in float32."""
        masked = any(
            isinstance(option, Tensor) or option
            for name, option in options.items()
            if name != "scale"
        )
        if masked or len(args) != 3 or args[0].shape[:-2] != args[1].shape[:-2]:
            return functional.scaled_dot_product_attention(*args, **options)
        query, key, value = args
        query = query * (options.get("scale") or query.shape[-1] ** -0.5)
        heads = zip(
            *(each.flatten(0, -3).contiguous() for each in (query, key, value.mT)), strict=True
        )
        with torch.autocast("cpu", enabled=False):
            outputs = [_linear(_linear(q, k).softmax(-1), v) for q, k, v in heads]
        return torch.stack(outputs).unflatten(0, query.shape[:-2])


def _decoder_parts(model: Model) -> list[nn.Module]:
    """The outermost parts of a recogniser that lie outside the model's own module."""

    def outside(module: nn.Module) -> list[nn.Module]:
        if module is model.module:
            return []
        if any(part is model.module for part in module.modules()):
            return [part for child in module.children() for part in outside(child)]
        return [module]

    return outside(model.recogniser.network) if model.recogniser else []


def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """A linear layer, computed as a 1 x 1 convolution."""
    image = input.reshape(1, 1, -1, input.shape[-1]).permute(0, 3, 1, 2)
    return (
        functional.conv2d(image, weight[..., None, None], bias)
        .permute(0, 2, 3, 1)
        .reshape(*input.shape[:-1], -1)
    )
