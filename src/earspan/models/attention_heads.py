"""Where a module of attention has its heads' outputs side by side, before it mixes them."""

import re
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from earspan.models.taps import Tap

COUNTS = ("num_heads", "num_attention_heads", "n_heads", "n_head", "nhead", "heads", "h")
MIXING = re.compile(r"(o|out|output|c)_?proj(ection)?|(linear_|to_|w_?)?(o|out)|dense|proj|post")
QUERY_KEY_VALUE = re.compile(r"query|key|value|[qkv](_proj)?|qkv")


class Heads(NamedTuple):
    count: int  # type: ignore[assignment]
    tap: Tap
    """Its units are those of each head in turn."""


def heads_of(module: nn.Module) -> Heads | None:
    """By the usual names of a module's parts. None if it has no such."""
    count = _count(module)
    if count is None:
        return None
    if isinstance(module, nn.MultiheadAttention):
        return Heads(count, Tap(module, _unmixing(module.out_proj)))
    weighted = {name: part for name, part in module.named_children() if [*part.parameters()]}
    if mixing := [part for name, part in weighted.items() if MIXING.fullmatch(name)]:
        return Heads(count, Tap(mixing[-1], of_input=True))
    if weighted and all(map(QUERY_KEY_VALUE.fullmatch, weighted)):
        return Heads(count, Tap(module))
    return None


def _count(module: nn.Module) -> int | None:
    """Some modules of transformers know only the size of a head."""
    counts = [getattr(module, name, None) for name in COUNTS]
    size, query = getattr(module, "head_dim", None), getattr(module, "q_proj", None)
    if isinstance(size, int) and isinstance(query, nn.Linear):
        counts.append(query.out_features // size)
    return next((each for each in counts if type(each) is int and each > 0), None)


def _unmixing(mixing: nn.Linear) -> Callable[[Tensor], Tensor]:
    """torch mixes these heads inside one function, where no hook reaches, so that is undone."""

    def unmix(output: Tensor) -> Tensor:
        inverse = torch.linalg.pinv(mixing.weight.cpu().double()).to(output)
        return (output if mixing.bias is None else output - mixing.bias) @ inverse.T

    return unmix
