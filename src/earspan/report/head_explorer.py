"""Every head's example map and numbers, packed small enough to go in the page."""

import base64
import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from earspan.analyses.attention.gallery import shrunk
from earspan.results.result import number

if TYPE_CHECKING:
    from earspan.analyses.attention.result import AttentionResult

BYTES = 4_000_000
# Each column's heading, its factor and its format.
COLUMNS = {
    "order_gain": ("order adds (points)", 100, "z.1f"),
    "gain": ("over copy (points)", 100, "z.1f"),
    "back_ms": ("looks back (ms)", 1, "z.0f"),
    "ahead_ms": ("looks ahead (ms)", 1, "z.0f"),
    "window_ms": ("layer's window (ms)", 1, ".0f"),
    "monotonicity": ("moves on", 1, "z.2f"),
    "fixed_share": ("on fixed frames (%)", 100, "z.0f"),
    "entropy": ("entropy", 1, ".2f"),
}


def heads_table(result: "AttentionResult") -> pd.DataFrame:
    heads = result.summary().dropna(axis=1, how="all")
    shown = {"head": [f"{a}.{b}" for a, b in zip(heads.layer, heads["head"], strict=True)]}
    for column, (heading, factor, form) in COLUMNS.items():
        if column in heads:
            shown[heading] = [number(factor * each, form) for each in heads[column]]
    return pd.DataFrame(shown)


def head_maps(result: "AttentionResult") -> dict[str, Any]:
    """By 'layer.head', with the studied heads first. Weights are stored by their roots."""
    every = map(tuple, result.summary()[["layer", "head"]].to_numpy().tolist())
    heads = [
        x
        for x in dict.fromkeys([*result.studied, *every])
        if f"map_{x[0]}_{x[1]}_0" in result.dataset
    ]
    most, found = math.isqrt(BYTES // max(len(heads), 1)), {}
    for layer, head in heads:
        kept = result.example_map(layer, head)
        weights = shrunk(kept.fillna(0).clip(0).values, most)
        steps, frames = (slice(None, None, math.ceil(size / most)) for size in kept.shape)
        top, timed = float(weights.max()) or 1.0, bool(kept.seconds.notnull().all())
        roots = (255 * np.sqrt(weights / top)).round().astype(np.uint8)
        found[f"{layer}.{head}"] = {
            "roots": base64.b64encode(roots.tobytes()).decode(),
            "top": top,
            "timed": timed,
            "across": (kept.seconds if timed else kept.frame).values[frames].round(3).tolist(),
            "steps": kept.step.values[steps].tolist(),
            "tokens": kept.token.values[steps].tolist() if "token" in kept.coords else None,
            "frame_seconds": kept.attrs["frame_seconds"] if timed else None,
        }
    return {"order": list(found), "maps": found}
