"""Learning each layer's directions, on other segments than those that will measure them."""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from earspan.analyses.windows import unfinished
from earspan.analyses.windows.dataset import DIRECTIONS
from earspan.analyses.windows.experiment import Experiment
from earspan.analyses.windows.moments import Onsets
from earspan.analyses.windows.rounds import plan_rounds
from earspan.analyses.windows.stimuli import Layout
from earspan.errors import EarspanError
from earspan.models.layers import Layer
from earspan.models.model import Model
from earspan.results.storage import atomic
from earspan.runtime.bands import Band
from earspan.runtime.kernels import is_large
from earspan.stats.directions import context_directions

MOST_DIRECTIONS, MOST_UNITS = 64, 4096
# One duration cannot tell apart directions that are all shorter, or all longer, than it.
DURATIONS = (0.08, 0.16, 0.32, 0.64)
# Of segments at each duration, for a large model and for any other.
LARGE_SECONDS, SECONDS = 120, 1000
OTHER_SEED = 2**32  # added to the run's own
FILE_NAME = "directions.safetensors"

Directions = dict[str, Tensor]
"""By layer, [unit, direction]."""


def directions_for(folder: Path | None, prepare: Callable[[], Experiment]) -> Directions:
    """An unfinished run in `folder` keeps its own, since its sums are of those very directions."""
    if folder is None:
        return _learn(prepare())
    if not (folder / unfinished.FILE_NAME).exists():
        directions = _learn(prepare())
        with atomic(folder / FILE_NAME) as (draft,):
            draft.write_bytes(save(directions))
        return directions
    try:
        return load((folder / FILE_NAME).read_bytes())
    except (OSError, SafetensorError) as error:
        raise unfinished.stale(folder, "began without directions, or has lost them") from error


def _learn(experiment: Experiment) -> Directions:
    runner, design = experiment.runner, experiment.design
    layers = [
        x for x in runner.framing.layers.values() if not x.codes and 1 < x.units <= MOST_UNITS
    ]
    if not layers:
        raise EarspanError(
            f"Directions need a layer of 2 to {MOST_UNITS:,} units that are not codes. Name one, "
            "or a slice such as NAME[0:1024]."
        )
    stimuli = replace(experiment.stimuli, seed=experiment.stimuli.seed + OTHER_SEED, words=None)
    sums = {each.name: torch.zeros(2, each.units, each.units).double() for each in layers}
    samples = design.sample_rate * (LARGE_SECONDS if is_large(runner.model) else SECONDS)
    for duration in _durations(experiment):
        endless = replace(design, most_segments=None)
        for round_ in plan_rounds(endless, duration, 0, math.ceil(samples / duration)):
            blocks, layout = stimuli.build(round_)
            responses = runner.framing.by_layer(runner.respond(blocks, design.kept).bands)
            for name, total in sums.items():
                band = runner.framing.band_of(name)
                total += _covariances(responses[name], layout, band, design.tick)
    runner.release()
    found = {name: context_directions(x[0], x[1], MOST_DIRECTIONS) for name, x in sums.items()}
    scaled = {name: each / each.norm(dim=0) for name, each in found.items() if each.numel()}
    return {name: each.float().contiguous() for name, each in scaled.items()}


def with_directions(
    model: Model, layers: list[Layer], directions: Directions
) -> tuple[Model, list[Layer]]:
    """With a layer of its directions after each layer that has some."""
    extended = []
    for layer in layers:
        extended.append(layer)
        if (matrix := directions.get(layer.name)) is not None and len(matrix) == layer.units:
            name = layer.name + DIRECTIONS
            model = model.with_readout(name, layer.name, matrix)
            wide = torch.promote_types(layer.dtype, torch.float32)
            readout = model.readouts[name].function
            extended.append(
                replace(layer, name=name, units=matrix.shape[1], dtype=wide, readout=readout)
            )
    return model, extended


def _durations(experiment: Experiment) -> list[int]:
    allowed = np.array(experiment.durations)
    wanted = np.array(DURATIONS)[:, None] * experiment.design.sample_rate
    return sorted(set(allowed[np.abs(np.log(allowed / wanted)).argmin(1)].tolist()))


def _covariances(response: Tensor, layout: Layout, band: Band, tick: int) -> Tensor:
    """[2, unit, unit]: of the responses during segments, and of their differences between orders.

    `response` is one layer's [2 x blocks, frame, unit].
    """
    onsets = Onsets.of(layout, tick, band, phases=1)
    rows = onsets.by_row(response.contiguous().nan_to_num(0, 0, 0))
    by_team = rows.unflatten(1, (onsets.teams, -1))
    orders = (by_team - by_team.mean(2, keepdim=True)).flatten(1, 3)
    frames = (onsets.frames[..., None] + np.arange(onsets.duration)) % orders.shape[1]
    first, second = (
        order[torch.from_numpy(at.ravel()).to(order.device)]
        for order, at in zip(orders, frames, strict=True)
    )
    shared, differing = (
        (each.T @ each).cpu().double() for each in (first + second, first - second)
    )
    return torch.stack([shared + differing, 2 * differing]) / 4
