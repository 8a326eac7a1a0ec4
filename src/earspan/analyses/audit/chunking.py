"""Whether a model run in chunks gives what it gives for a whole input."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from earspan.analyses.audit.sketches import Sketcher
from earspan.analyses.audit.subject import noise
from earspan.errors import EarspanError
from earspan.inputs.audio.recordings import Samples
from earspan.models.layers import Layer
from earspan.models.model import Model

LONGEST_DELAY = 0.25  # of the input


class Overlap(NamedTuple):
    """The sound that a chunk needs on either side, if no state is kept."""

    before: float
    after: float
    step: float
    """Chunks must begin and end at multiples of this. NaN if no chunk was tried."""


class Agreement(NamedTuple):
    """Of a chunked model with its offline form."""

    first_frame: float
    """The first that differs, or NaN if none does."""
    change: float
    """The largest in any frame, as a share of the output's deviation."""
    delay: int
    """If the two are equal once the chunked one is this many frames earlier, or else 0."""


def exact_overlap(
    sketcher: Sketcher, outputs: list[str], look_ahead: float, history: float, period: float
) -> Overlap:
    """In samples, and tried on one chunk. NaN if that differs, as it does with positions."""
    model = sketcher.model
    hops = [layer.hop.numerator for layer in sketcher.layers.values()]
    step = math.lcm(*hops, 1 if math.isnan(period) else round(period))
    hop = min(float(sketcher.layers[name].hop) for name in outputs)
    offset = model.offset * model.sample_rate
    needed = np.array([history - offset, look_ahead + offset + 1 - hop])
    in_steps = step * np.ceil(needed.round(6).clip(min=0) / step)
    if model.block or step > len(sketcher.sound) or np.isinf(needed).any():
        return Overlap(in_steps[0], in_steps[1], math.nan)

    before, after = in_steps.astype(int).tolist()
    size = step * math.ceil(model.sample_rate / step)
    lead = size + step  # the chunk's input begins here, so that any position shows
    sound = noise(lead + before + size + after + size)
    whole = sketcher.of(sound[None], outputs)
    part = sketcher.of(sound[None, lead : lead + before + size + after], outputs)
    for name in outputs:
        skipped, first, count = (int(n / sketcher.layers[name].hop) for n in (lead, before, size))
        expected = {name: whole[name][skipped + first :][:count]}
        change = sketcher.change(expected, {name: part[name][first:][:count]})[name]
        if len(change) < count or change.max() > sketcher.shape_rounding:
            return Overlap(math.nan, math.nan, math.nan)
    return Overlap(before, after, step)


def frames_of(model: Model, layer: Layer, sound: Samples, device: torch.device) -> Tensor:
    """[frame, unit]."""
    output = model.output_of(layer.name, torch.from_numpy(sound[None]).to(device))
    frames = layer.arrange(output, 1)[0]
    return frames.reshape(len(frames), -1).cpu().double()


def check_comparable(chunked: Layer, offline: Layer) -> None:
    if (chunked.units, chunked.hop) != (offline.units, offline.hop):
        raise EarspanError(
            f"The model gives {chunked.units} units every {chunked.hop} samples, and its offline "
            f"form gives {offline.units} every {offline.hop}. They must have the same output."
        )


def agreement(chunked: Tensor, offline: Tensor, rounding: float) -> Agreement:
    """Of two outputs [frame, unit]."""
    deviation = (offline - offline.mean(0)).square().sum(1).mean().sqrt().clamp(min=1e-30)

    def changes(delay: int) -> Tensor:
        frames = min(len(chunked) - delay, len(offline))
        difference = chunked[delay:][:frames] - offline[:frames]
        return (difference.norm(dim=1) / deviation).nan_to_num(math.inf, math.inf)

    change = changes(0)
    if not len(differing := (change > rounding).nonzero()):
        return Agreement(math.nan, float(change.max()), 0)
    # Only the delays at which the offline form's middle frame comes again need a full look.
    middle = len(offline) // 2
    later = chunked[middle : middle + round(LONGEST_DELAY * len(offline))]
    delays = ((later - offline[middle]).norm(dim=1) <= rounding * deviation).nonzero()[:, 0]
    delay = next((each for each in delays.tolist() if changes(each).max() <= rounding), 0)
    return Agreement(int(differing[0]), float(change.max()), delay)
