"""Where a module of attention has its heads' outputs side by side, before it mixes them."""

import copy
import re
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import nn

from earspan.models.taps import Tap

COUNTS = ("num_heads", "num_attention_heads", "n_heads", "n_head", "nhead", "heads", "h")
MIXING = re.compile(r"(o|out|output|c)_?proj(ection)?|(linear_|to_|w_?)?(o|out)|dense|proj|post")
QUERY = re.compile(r"(^|_)w?(q|qs|qkv|query)($|_)|in_proj|c_attn", re.IGNORECASE)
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
    if isinstance(module, nn.MultiheadAttention) or type(module).__name__ == "WavLMAttention":
        return Heads(count, Tap(module, instead=partial(_without_mixing, module)))
    weighted = {name: part for name, part in module.named_children() if [*part.parameters()]}
    mixing = [part for name, part in weighted.items() if MIXING.fullmatch(name)]
    # A whole block may also know the count, and have a feed-forward layer of such a name.
    if len(mixing) == 1 and any(map(QUERY.search, weighted)):
        return Heads(count, Tap(mixing[0], of_input=True))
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


def _without_mixing(module: Any, *given: Any, **named: Any) -> Any:
    """These mix their heads inside one function of torch's, so a twin runs that mixes nothing."""
    weight = module.out_proj.weight
    identity, twin = copy.copy(module.out_proj), copy.copy(module)
    eye = torch.eye(len(weight), dtype=weight.dtype, device=weight.device)
    identity._parameters = {"weight": eye, "bias": torch.zeros_like(eye[0])}
    twin._modules = module._modules | {"out_proj": identity}
    return twin.forward(*given, **named)
