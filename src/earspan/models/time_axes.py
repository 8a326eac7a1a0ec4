"""Which axis is time, in a model that takes only one input length.

No shape can tell, so a burst of noise is moved, and time is the axis along which the response
moves with it.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from earspan.models.frames import Shift
from earspan.models.model import Model
from earspan.models.observing import observe

MIXTURES = 4
LEAST_MOVE = 0.05  # as a share of the axis. The burst moves by 0.4 of the input

Sketch = list[Tensor]
"""For each axis of an output, [its size, MIXTURES]: random mixtures of all the other axes."""


class Change(NamedTuple):
    """Where along one axis a burst changed an output."""

    centre: float
    """As a share of the axis, or NaN if nothing changed."""
    onset: int


def time_axes(model: Model, noise: Tensor) -> dict[str, dict[int, Shift]]:
    """For each layer, the axes that follow time, with how far the response moved along each.

    `noise` is [2, the model's input length]. A layer that can be recorded has one such axis.
    """
    length = noise.shape[1]
    fifth = length // 5
    distance = 2 * fifth
    # The background repeats, so that the burst has the same neighbours in both places.
    background = noise[0, :distance].repeat(3)[:length]
    burst = 3 * noise[1, :fifth]

    def sketches(burst_at: int | None) -> dict[str, Sketch]:
        samples = background.clone()
        if burst_at is not None:
            samples[burst_at : burst_at + fifth] = burst
        return observe(model, samples[None], _sketch).outputs

    plain, early, late = sketches(None), sketches(fifth), sketches(fifth + distance)
    return {name: _moving_axes(plain[name], early[name], late[name], distance) for name in plain}


def _sketch(output: Tensor) -> Sketch:
    """Enough of an output to see where it changes, in little memory."""
    generator = torch.Generator().manual_seed(0)
    values = output.real.float().nan_to_num(0, 0, 0)
    sketch = []
    for axis, size in enumerate(values.shape):
        rows = values.movedim(axis, 0).reshape(size, -1)
        if size == 1:
            rows = rows[:, :1]  # nothing can move along it, so mixing all would be wasted
        weights = torch.randn(rows.shape[1], MIXTURES, generator=generator)
        sketch.append((rows @ weights.to(rows.device)).cpu())
    return sketch


def _moving_axes(plain: Sketch, early: Sketch, late: Sketch, distance: int) -> dict[int, Shift]:
    """The axes along which the change moved furthest when the burst moved `distance` samples."""
    before = list(map(_change, early, plain))
    after = list(map(_change, late, plain))
    moves = [second.centre - first.centre for first, second in zip(before, after, strict=True)]
    furthest = max((move for move in moves if move > LEAST_MOVE), default=None)
    axes = [axis for axis, move in enumerate(moves) if move == furthest]
    if len(moves) == 3 and all(map(math.isnan, moves)):
        axes = [1]  # a constant layer shows nothing: take the documented layout
    return {axis: Shift(distance, after[axis].onset - before[axis].onset) for axis in axes}


def _change(changed: Tensor, unchanged: Tensor) -> Change:
    energy = (changed - unchanged).double().square().sum(1)
    centre = (energy * torch.linspace(0, 1, len(energy))).sum() / energy.sum()
    noticeable = energy > energy.max() / 1000
    return Change(float(centre), int(noticeable.int().argmax()))
