"""Joining excerpts with a crossfade."""

import numpy as np

from earspan.inputs.audio.recordings import Samples


def join(segments: Samples, crossfade: int) -> Samples:
    """Loop each row of [rows, segments, duration + crossfade] into [rows, segments x duration].

    The raised-cosine ramps are centred on the boundaries and add up to one.
    """
    duration = segments.shape[-1] - crossfade
    rise = _rise(crossfade)
    joined = segments[..., :duration].copy()
    joined[..., :crossfade] *= rise
    joined[..., :crossfade] += np.roll(segments[..., duration:], 1, axis=1) * (1 - rise)
    return np.roll(joined.reshape(len(joined), -1), -(crossfade // 2), axis=1)


def delayed_in_parts(audio: Samples, cuts: list[int], delays: list[int], crossfade: int) -> Samples:
    """Rows [row, samples] in which each part between `cuts` comes later by its delay.

    The parts are joined by a crossfade that is centred on each cut.
    """
    if not any(delays):
        return audio
    most, rise = max(delays), _rise(crossfade)
    padded = np.pad(audio, [(0, 0), (most, 0)], mode="wrap")
    versions = [padded[:, most - delay :][:, : audio.shape[1]] for delay in delays]
    starts = [0, *(cut - crossfade // 2 for cut in cuts), audio.shape[1]]
    parts = zip(versions, starts, starts[1:], strict=False)
    spliced = np.concatenate([version[:, start:stop] for version, start, stop in parts], axis=1)
    for before, start in zip(versions, starts[1:-1], strict=False):
        fade = np.s_[:, start : start + crossfade]
        spliced[fade] = rise * spliced[fade] + (1 - rise) * before[fade]
    return spliced


def _rise(length: int) -> Samples:
    return (np.sin(np.pi / 2 * (np.arange(length) + 0.5) / max(length, 1)) ** 2).astype(np.float32)
