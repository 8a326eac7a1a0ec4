"""An encoder's main layers, and the time stamp that its front end gives to frames."""

import math
from bisect import bisect_right
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import torch
from torch import nn

from earspan.models.layers import Layer, survey
from earspan.models.model import Model

FRAME_SECONDS = 0.015  # the front end is the first layer with frames at least this far apart
SPAN_SECONDS = 0.4  # the farthest that a front end is taken to hear to either side
CLICK_SECONDS = 0.0005
HEARD = 1e-3  # of the largest change that a click makes


class FrontEnd(NamedTuple):
    layers: list[str]
    """The main layers: up to the front end, then norms, the blocks and all that follows them."""
    offset: float
    """The time stamp of the first frame, in seconds."""


def find_front_end(model: Model, encoder: nn.Module) -> FrontEnd:
    """`encoder` is the part of the model that takes its features."""
    blocks = [block for part in encoder.modules() if _is_stack(part) for block in part.children()]
    names = {tap.module: name for name, tap in reversed(list(model.taps.items()))}
    main = [names[part] for part in _main_parts(encoder, set(blocks)) if part in names]
    early_part = model.before(blocks)
    with model.evaluating(model.device):
        found = survey(early_part, model.device, longest=2.4)
        early = [layer for name, layer in found.layers.items() if name in main]
        framed = [each for each in early if each.hop >= FRAME_SECONDS * model.sample_rate]
        if not early:
            return FrontEnd(main, 0.0)
        front = framed[0] if framed else early[-1]
        # The first part at that frame rate comes before any position code that hears far.
        first = next(each for each in found.layers.values() if each.hop == front.hop)
        offset = _time_stamp(early_part, first)
    # Between the front end and the blocks lie projections and position codes.
    between = [each.name for each in early[early.index(front) + 1 :]] if blocks else []
    dropped = [name for name in between if "Norm" not in type(model.taps[name].module).__name__]
    return FrontEnd([name for name in main if name not in dropped], offset)


def _is_stack(module: nn.Module) -> bool:
    """Whether this is a list of blocks with attention."""
    if not isinstance(module, nn.ModuleList | nn.Sequential):
        return False
    parts = (part for block in module for part in block.children())
    return any("Attention" in type(part).__name__ for part in parts)


def _main_parts(module: nn.Module, blocks: set[nn.Module]) -> Iterator[nn.Module]:
    """The blocks, and the outermost modules with weights beside them.

    Without `blocks`, as in a convolutional codec, the members of the outermost lists stand in.
    """
    for name, child in module.named_children():
        inside = set(child.modules()) - {child}
        if blocks:
            opened = bool(inside & blocks)
        else:
            lists = any(isinstance(part, nn.ModuleList) for part in child.modules())
            opened = lists and not name.isdigit() and name != "quantizer"
        if opened:
            yield from _main_parts(child, blocks)
        elif name != "adapter" and next(child.parameters(), None) is not None:
            yield child


def _time_stamp(model: Model, layer: Layer) -> float:
    """In seconds from the start of a frame: the middle of the sound that the layer's frames hear.

    A causal layer, whose middle lies before that start, is stamped at the start.
    """
    hop, rate = float(layer.hop), model.sample_rate
    span = layer.hop.numerator * math.ceil(SPAN_SECONDS * rate / layer.hop.numerator)
    length = round(model.block * rate) if model.block else 4 * span
    noise = torch.randn(span, generator=torch.Generator().manual_seed(0))
    background = 0.05 * noise.repeat(length // span + 1)[None, :length].to(model.device)
    width = max(round(CLICK_SECONDS * rate), 1)

    def with_click(at: int) -> torch.Tensor:
        samples = background.clone()
        samples[:, at : at + width] += 0.5
        return layer.arrange(model.output_of(layer.name, samples), 1)[0].double()

    @cache
    def frames_that_hear(at: int) -> tuple[int, int]:
        """The first and the last. The other input has the click later, so that the two agree in
        all that a model may take from its whole input."""
        difference = with_click(at) - with_click(at + 2 * span)
        change = difference.reshape(len(difference), -1).norm(dim=1)
        heard = (change >= HEARD * change.max()).nonzero()[:, 0].tolist() or [0]
        return heard[0], max(frame for frame in heard if frame < heard[0] + 2 * span / hop)

    places = range(span, span + math.ceil(hop) + width, width)
    first, last = frames_that_hear(span)
    if (last - first + 2) * hop >= 2 * span:
        return 0.0  # it hears too far for its edges to be found
    leaves = bisect_right(places, first, key=lambda at: frames_that_hear(at)[0])
    enters = bisect_right(places, last, key=lambda at: frames_that_hear(at)[1])
    end = span + leaves * width - first * hop
    start = span + enters * width - (last + 1) * hop
    stamp = max((start + end) / 2, min(end, 0)) / rate
    return round(round(stamp / CLICK_SECONDS) * CLICK_SECONDS, 4)
