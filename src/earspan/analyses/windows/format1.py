"""Unfinished runs of format 1, in today's form.

They counted durations in ticks, had every segment at one phase, and numbered their tensors.
"""

from itertools import product
from typing import Any

from torch import Tensor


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


def load(file: Any, header: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """Fill `tensors` from the open file, given its `migrated` header."""
    identity = header["identity"]
    bands = len({name.split("/")[2] for name in tensors if name.endswith("best_lag")})
    places = product(range(len(identity["stretch"])), identity["durations"], range(bands))
    prefixes = ["/".join(map(str, place)) for place in places]
    names = [f"{prefix}/{part}" for prefix in prefixes for part in ("by_lag", "by_group", "powers")]
    if not header["in_pilot"]:  # before that, the stored lags are only zeros
        names += [f"{prefix}/best_lag" for prefix in prefixes]
    for number, name in enumerate(names):
        tensors[name].copy_(file.get_tensor(str(number)).view_as(tensors[name]))
