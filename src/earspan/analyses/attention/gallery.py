"""The small example maps that a result keeps."""

import json
import math

import numpy as np
import xarray as xr

from earspan.analyses.attention.maps import Head, Maps, Matrix

LARGE, SMALL = 200, 100  # the most steps and frames, of a studied head and of any other


def example_maps(
    maps: Maps, heads: list[Head], studied: list[Head], candidates: list[int]
) -> dict[str, xr.Variable]:
    """Each head's map of a rather short utterance, and a studied head's of a longer one too."""
    by_length = sorted(candidates, key=lambda index: maps.steps[index])
    shown = [by_length[len(by_length) * thirds // 3] for thirds in (1, 2)]
    examples = {}
    for head in heads:
        for number, index in enumerate(shown if head in studied else shown[:1]):
            name, heard = f"map_{head.layer}_{head.head}_{number}", maps.heard[index]
            (matrix,) = maps.weights(head, [index])
            attributes = {
                "name": maps.names[index],
                "shape": matrix.shape,
                "frame_seconds": maps.frame_seconds(head.layer),
                "tokens": json.dumps(heard.tokens),
            }
            data = shrunk(matrix, LARGE if head in studied else SMALL)
            examples[name] = xr.Variable((f"{name}_step", f"{name}_frame"), data, attributes)
    return examples


def with_coordinates(kept: xr.DataArray) -> xr.DataArray:
    """A stored map as [step, frame], with each one's `token` and `seconds` where they are known."""
    sizes = zip(kept.attrs["shape"], kept.shape, strict=True)
    steps, frames = (np.arange(0, whole, math.ceil(whole / small)) for whole, small in sizes)
    seconds = frames * kept.attrs.get("frame_seconds", np.nan)
    coordinates = {"step": steps, "frame": frames, "seconds": ("frame", seconds)}
    if tokens := json.loads(kept.attrs.get("tokens", "[]")):
        coordinates["token"] = (
            "step",
            ["".join(each) for each in np.split(np.array(tokens), steps[1:])],
        )
    return xr.DataArray(kept.values, coordinates, ("step", "frame"), "weight", kept.attrs)


def shrunk(matrix: Matrix, most: int) -> Matrix:
    """By maxima, which keep a thin ridge in view."""
    for axis, size in enumerate(matrix.shape):
        matrix = np.fmax.reduceat(matrix, range(0, size, math.ceil(size / most)), axis)
    return matrix
