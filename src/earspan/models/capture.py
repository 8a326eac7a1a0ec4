"""Each head's attention weights, caught as torch computes them, however a model asks for them."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from earspan.models.model import Model
from earspan.models.recogniser import Attention
from earspan.models.tokens import PLAIN, Fold


class Capture(TorchFunctionMode):
    """Gives `sink` the weights [heads, queries, keys] of every attention, for a batch of one.

    A model's own report would not do: fused attention has none, and some average over heads.
    """

    def __init__(self, sink: Callable[[Tensor], None]) -> None:
        super().__init__()
        self._sink = sink

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is functional.multi_head_attention_forward:
            each_head = {"need_weights": True, "average_attn_weights": False}
            self._give(cast(Tensor, func(*args, **kwargs | each_head)[1]))
        elif func is functional.scaled_dot_product_attention:
            self._give(_weights(*args, **kwargs))
        output = func(*args, **kwargs)
        if func in (functional.softmax, torch.softmax, Tensor.softmax):
            axis = kwargs.get("dim", args[1] if args[1:] else None)
            if output.ndim >= 3 and axis in (-1, output.ndim - 1):
                self._give(output)
        return output

    def _give(self, weights: Tensor) -> None:
        self._sink(weights.reshape(-1, *weights.shape[-2:]).to(torch.float32, copy=True))


def self_attention(
    model: Model, samples: Tensor, fold: Fold = PLAIN, blocks: Sequence[str] = ()
) -> list[Attention]:
    """Each layer's self-attention to one utterance [samples], in the order in which they run.

    A layer's states are the output of the last default layer before it. Where tokens are patches of
    a spectrogram, as `fold` says, weights are summed over bands into those between frames. A
    layer's block is the one of `blocks`, or by default of the default layers, that it runs in.
    """
    layers: list[Attention] = []
    before: dict[str, int] = {}  # how many there were when each block began
    latest = torch.empty(0)
    length = round(model.block * model.sample_rate) if model.block else len(samples)

    def keep(name: str, output: Tensor) -> None:
        nonlocal latest
        if name in model.default_layers and name in model.taps:
            latest = output
        if name in (blocks or model.default_layers):
            inside = slice(before.get(name, 0), None)
            layers[inside] = [each._replace(block=each.block or name) for each in layers[inside]]

    def begin(name: str, *_: object) -> None:
        before[name] = len(layers)

    def add(weights: Tensor) -> None:
        tokens = weights.shape[-1]
        # Attention within chunks has fewer keys than the layer has frames, and makes no one map.
        if weights.shape[-2] == tokens and (tokens in latest.shape or not latest.numel()):
            weights = fold.unfolded(fold.unfolded(weights, 2).sum(3), 1).mean(2)
            frames = fold.frames(tokens)
            real = -(-frames * len(samples) // length)
            states = latest[0, :real] if latest.shape[:-1] == (1, frames) else None
            layers.append(Attention(weights[:, :real, :real], states, states))

    with Capture(add), ExitStack() as hooks:
        padded = functional.pad(samples, (0, length - len(samples)))
        watched = dict.fromkeys(
            name for name in (*model.default_layers, *blocks) if name in model.taps
        )
        for name in watched:
            module = model.taps[name].module
            hooks.enter_context(module.register_forward_pre_hook(partial(begin, name)))
        for name, output in model.run(padded[None], watched, keep).items():
            keep(name, output)
    return layers


def _weights(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """The weights that fused attention uses and does not give."""
    if enable_gqa:
        key = key.repeat_interleave(query.shape[-3] // key.shape[-3], -3)
    scores = query.float() @ key.float().mT * (scale or query.shape[-1] ** -0.5)
    if is_causal:
        attn_mask = torch.ones(scores.shape[-2:], dtype=torch.bool, device=scores.device).tril()
    if attn_mask is not None:
        scores += attn_mask.float().log() if attn_mask.dtype == torch.bool else attn_mask
    return scores.softmax(-1)
