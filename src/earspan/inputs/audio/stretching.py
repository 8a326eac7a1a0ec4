"""Changing the duration of speech and not its pitch. A factor of 1.2 is slower speech.

Both algorithms give exactly round(length x factor) samples, and put time t at t x factor.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from earspan.inputs.audio.recordings import Samples
from earspan.inputs.audio.splicing import join


def wsola(samples: Samples, sample_rate: int, factor: float) -> Samples:
    """Splice 20 ms excerpts, each moved by up to 8 ms to where it best continues the last."""
    hop, overlap, leeway = (max(round(ms * sample_rate / 1000), 1) for ms in (20, 14, 8))
    length = round(len(samples) * factor)
    margin = round(3 * (hop + overlap + leeway) * max(1 / factor, 1))
    padded = np.pad(samples, margin)
    total = np.concatenate([[0], np.cumsum(np.square(padded, dtype=float))])
    half_energy = ((total[overlap:] - total[:-overlap]) / 2).astype(np.float32)

    # One excerpt more at each end takes the crossfade that closes the loop.
    centres = (np.arange(-1, length // hop + 2) + 0.5) * hop / factor
    starts = (np.round(centres - (hop + overlap) / 2).astype(int) + margin).tolist()
    for index in range(1, len(starts)):
        onward, first = starts[index - 1] + hop, starts[index] - leeway
        candidates = padded[first : first + 2 * leeway + overlap]
        match = np.correlate(candidates, padded[onward : onward + overlap])
        # The greatest of these is the least squared difference.
        starts[index] = first + int((match - half_energy[first : first + len(match)]).argmax())
    excerpts = sliding_window_view(padded, hop + overlap)[starts]
    return join(excerpts[None], overlap)[0, hop : hop + length]


def phase_vocoder(samples: Samples, sample_rate: int, factor: float) -> Samples:
    """Lay 32 ms spectra further apart, and advance each phase by its own frequency."""
    hop = max(round(0.008 * sample_rate), 1)
    size, length = 4 * hop, round(len(samples) * factor)
    margin = round(2 * size * max(1 / factor, 1))
    window = np.hanning(size + 1)[:-1].astype(np.float32)
    frames = sliding_window_view(np.pad(samples, margin), size)
    centres = np.arange(-1, length // hop + 3) * hop / factor
    starts = np.round(centres).astype(int) - size // 2 + margin
    now, before = (fft.rfft(frames[starts - back] * window) for back in (0, hop))

    turns = now * before.conj()
    turns[0] = now[0]
    sizes = np.abs(turns)
    turns = np.divide(turns, sizes, out=np.ones_like(turns), where=sizes > 1e-20)
    pieces = fft.irfft(np.abs(now) * turns.cumprod(axis=0), size) * window
    quarters = pieces.reshape(len(pieces), 4, hop)
    output = np.sum([quarters[3 - part : len(pieces) - part, part] for part in range(4)], axis=0)
    return output.ravel()[:length] / np.float32(1.5)  # what four squared windows add up to


STRETCHERS = {"wsola": wsola, "vocoder": phase_vocoder}


def stretched(
    samples: Samples, sample_rate: int, factor: float, stretcher: str = "wsola"
) -> Samples:
    if factor == 1:
        return samples
    output = STRETCHERS[stretcher](samples, sample_rate, factor)
    # Splices lose a little level, which a unit could mistake for an effect of the stretch.
    return output * (samples.std() / max(output.std(), np.float32(1e-20)))
