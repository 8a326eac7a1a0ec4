"""Simulated recordings: the magnitude of each sequence through Gamma windows, and noise."""

import numpy as np
import soundfile
from scipy.signal import fftconvolve
from scipy.stats import gamma

UNIT_WIDTHS = np.array([1.386, 1.296, 1.152, 1.037, 0.948])  # of shapes 1 to 5, at a mean of 1


def windows(widths, shapes, delays):
    shapes = np.asarray(shapes)
    return gamma(shapes, delays, np.asarray(widths) / UNIT_WIDTHS[shapes - 1] / shapes)


def heard(events, widths, shapes, delays, rate=100):
    """By stem, [time, channel] at `rate`, which must divide 1,000."""
    weights = np.diff(windows(widths, shapes, delays).cdf(np.arange(3001)[:, None] / 1000), axis=0)
    responses = {}
    for file in sorted(events.parent.glob("*.wav")):
        samples, audio_rate = soundfile.read(file)
        step = audio_rate // 1000
        magnitude = np.abs(samples[: len(samples) // step * step]).reshape(-1, step).mean(1)
        smoothed = fftconvolve(magnitude[:, None], weights, axes=0)
        responses[file.stem] = smoothed[: len(magnitude) : 1000 // rate]
    return responses


def noisy(clean, retest, rng, repetitions=4):
    """White noise that makes two repetitions correlate by `retest`. At 0 there is only noise."""
    deviation = np.sqrt(np.mean([each[len(each) // 20 :].var(0) for each in clean.values()], 0))
    return {
        stem: np.sqrt(retest) * each / deviation
        + np.sqrt(1 - retest) * rng.standard_normal((repetitions, *each.shape))
        for stem, each in clean.items()
    }
