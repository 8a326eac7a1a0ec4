"""Reverberation, frequency masking and noise, applied together in one spectrum."""

import numpy as np
from scipy import fft

from earspan.inputs.audio.recordings import Samples

REVERBERATION_SECONDS = (0.1, 0.6)  # to fall by 60 dB
DIRECT_DB = (0, 15)  # the direct sound over the reverberation
MASK_HERTZ = 1000
SIGNAL_DB = (10, 30)  # over the noise


def augmented(
    samples: Samples, sample_rate: int, chance: float, rng: np.random.Generator
) -> Samples:
    """Each of the three happens with probability `chance`. The length stays the same."""
    reverberate, mask, add_noise = rng.random(3) < chance
    if not (reverberate or mask or add_noise):
        return samples
    size = fft.next_fast_len(
        len(samples) + round(sample_rate * REVERBERATION_SECONDS[1]), real=True
    )
    spectrum = fft.rfft(samples, size)
    if reverberate:
        spectrum *= fft.rfft(_room(sample_rate, rng), size)
    if mask:
        width = rng.uniform(0, MASK_HERTZ)
        low = rng.uniform(0, sample_rate / 2 - width)
        spectrum[round(low * size / sample_rate) : round((low + width) * size / sample_rate)] = 0
    if add_noise:
        # From white to brown, and flat under 100 Hz.
        hertz = np.linspace(0, sample_rate / 2, len(spectrum), dtype=np.float32).clip(min=100)
        white = rng.random(2 * len(spectrum), np.float32).view(np.complex64) - (0.5 + 0.5j)
        noise = white * hertz ** -rng.uniform(0, 1)
        gain = np.linalg.norm(spectrum) / np.linalg.norm(noise) * (size / len(samples)) ** 0.5
        spectrum += noise * float(gain * 10 ** (-rng.uniform(*SIGNAL_DB) / 20))
    return fft.irfft(spectrum, size)[: len(samples)].astype(np.float32)


def _room(sample_rate: int, rng: np.random.Generator) -> Samples:
    """An impulse response of unit energy: the direct sound, then decaying noise."""
    length = round(sample_rate * rng.uniform(*REVERBERATION_SECONDS))
    response = rng.standard_normal(length) * np.logspace(0, -3, length)
    response[0] = np.linalg.norm(response[1:]) * 10 ** (rng.uniform(*DIRECT_DB) / 20)
    return (response / np.linalg.norm(response)).astype(np.float32)
