"""Unfinished runs of format 1, in today's form.

They counted durations in ticks, had every segment at one phase and one band for each frame rate,
and numbered their tensors.
"""

from collections import defaultdict
from dataclasses import replace
from itertools import product
from typing import Any

from torch import Tensor

from earspan.analyses.windows.moments import Moments, Powers
from earspan.models.model import Model
from earspan.runtime.bands import Band


def migrated(header: dict[str, Any]) -> dict[str, Any]:
    identity, schedule = header["identity"], header["schedule"]
    design = dict(identity["design"])
    design |= {"sample_rate": design.pop("rate"), "coarsest_hop": None, "most_segments": None}
    tick = design["tick"]
    durations = [ticks * tick for ticks in identity["durations"]]
    rounds = [[ticks * tick, earlier, segments] for ticks, earlier, segments in schedule["rounds"]]
    progress = {"done": schedule["done"], "expected": schedule["expected"]}
    return {
        "format": 1,
        "identity": identity | {"design": design, "durations": durations},
        "decided": {"whole_frames": True, "trimmed_layers": []},
        "schedule": {"rounds": rounds, "essential": schedule["pilot"]} | progress,
        "in_pilot": schedule["done"] < schedule["pilot"],
    }


def may_be_checksum(stored: int, model: Model) -> bool:
    """Format 1 left out the modules inside a function, and a classifier's head."""
    parts = model.module.children() if model.module is not None else ()
    return stored == 0 or any(replace(model, module=part).checksum() == stored for part in parts)


def load(file: Any, header: dict[str, Any], tensors: dict[str, Tensor], bands: list[Band]) -> None:
    """Fill `tensors` from the open file, given its `migrated` header."""
    identity, by_rate = header["identity"], defaultdict(list)
    for index, band in enumerate(bands):
        by_rate[band.frames].append(index)
    places = list(product(range(len(identity["stretch"])), identity["durations"], by_rate.values()))
    stored: list[Any] = [
        (*place, part) for place in places for part in ("by_lag", "by_group", "powers")
    ]
    if not header["in_pilot"]:  # before that, the stored lags are only zeros
        stored += [(*place, "best_lag") for place in places]
    for number, (stretch, duration, indices, part) in enumerate(stored):
        sizes = [len(bands[index].columns) for index in indices]
        by_band = file.get_tensor(str(number)).split(sizes, dim=-1)
        for index, values in zip(indices, by_band, strict=True):
            target = tensors[f"{stretch}/{duration}/{index}/{part}"]
            target.copy_(values.reshape(target.shape))
    for name in [each for each in tensors if each.endswith("/powers")]:
        sums = (tensors[name.replace("powers", part)] for part in ("by_lag", "by_group", "powers"))
        _check_whole(Moments(*sums))


def _check_whole(moments: Moments) -> None:
    """Format 1 has no checksums, but a unit that is often active has no sum of exactly zero."""
    powers = Powers(*moments.powers)
    active = powers.events > powers.segments / 6
    squares = moments.by_lag[1:].sum(1)
    lost_powers = (squares > 0).all(0) & ((powers.squares == 0) | (powers.fourth_powers == 0))
    lost_lags = (moments.by_lag == 0).flatten(0, 1).any(0)
    lost_groups = (moments.by_group.sum(2) == 0).flatten(0, 1).any(0)
    uneven = powers.segments != powers.segments.max()
    if (uneven | lost_powers | (active & (lost_lags | lost_groups))).any():
        raise ValueError("some of its sums are zeros")
