"""Check that earspan's correlations equal PyTCI's on the very same responses.

python benchmarks/same_responses.py LibriSpeech/test-clean PyTCI/
"""

import sys

import numpy as np
import peer
import torch
from untrained import random_deepspeech2

import earspan
from earspan.analyses.windows import totals

audio, checkout = sys.argv[1:]
tci, reduce, theirs = peer.import_pytci(checkout), totals.reduce, []


def reduce_with_both(rows, onsets, *rest):
    """Give PyTCI each round's responses, aligned by its own code, before earspan uses them up."""
    seconds = onsets.duration / peer.FRAME_RATE
    aligned = [
        tci.rearrange_sequence(loop, peer.FRAME_RATE, seconds)[frames // onsets.duration]
        for loop, frames in zip(rows.flatten(1, 2), torch.from_numpy(onsets.frames), strict=True)
    ]
    theirs.append(tci.cross_context_corrs([aligned], batch_size=20)[0])
    return reduce(rows, onsets, *rest)


totals.reduce = reduce_with_both
result = earspan.measure_windows(
    random_deepspeech2("deepspeech2-256"),
    audio,
    layers=["lstm1", "lstm5"],
    durations=[0.04, 0.2, 1.0],
    segments=60,  # one round at each duration
    as_published=True,
)
ours = np.concatenate([result.curves(layer)[0] for layer in result.layers], axis=-1)
theirs.sort(key=len)  # from the shortest duration
for duration, mine, other in zip(result.dataset.duration.values, ours, theirs, strict=True):
    print(f"{duration} s: the largest difference is {np.abs(mine[: len(other)] - other).max():.1e}")
