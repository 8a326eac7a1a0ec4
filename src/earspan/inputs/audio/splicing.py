"""Joining excerpts with a crossfade."""

import numpy as np

from earspan.inputs.audio.recordings import Samples


def join(segments: Samples, crossfade: int) -> Samples:
    """Loop each row of [rows, segments, duration + crossfade] into [rows, segments x duration].

    The raised-cosine ramps are centred on the boundaries and add up to one.
    """
    duration = segments.shape[-1] - crossfade
    rise = np.sin(np.pi / 2 * (np.arange(crossfade) + 0.5) / max(crossfade, 1)) ** 2
    rise = rise.astype(np.float32)
    joined = segments[..., :duration].copy()
    joined[..., :crossfade] *= rise
    joined[..., :crossfade] += np.roll(segments[..., duration:], 1, axis=1) * (1 - rise)
    return np.roll(joined.reshape(len(joined), -1), -(crossfade // 2), axis=1)
