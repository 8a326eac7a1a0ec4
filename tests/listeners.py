"""Simulated recordings: a feature of each sequence through Gamma windows, noise and trends."""

import numpy as np
import pandas as pd
import soundfile
from scipy.signal import butter, fftconvolve, lfilter, sosfilt
from scipy.stats import gamma

UNIT_WIDTHS = np.array([1.386, 1.296, 1.152, 1.037, 0.948])  # of shapes 1 to 5, at a mean of 1


def windows(widths, shapes, delays):
    shapes = np.asarray(shapes)
    return gamma(shapes, delays, np.asarray(widths) / UNIT_WIDTHS[shapes - 1] / shapes)


def magnitude(samples, rate):
    """Each feature is at 1,000 Hz."""
    step = rate // 1000
    return np.abs(samples[: len(samples) // step * step]).reshape(-1, step).mean(1)


def compressed(samples, rate):
    return magnitude(samples, rate) ** 0.3


def high_band(samples, rate):
    return (
        magnitude(sosfilt(butter(2, 2500, "highpass", fs=rate, output="sos"), samples), rate) ** 0.5
    )


def heard(events, widths, shapes, delays, rate=100, feature=magnitude, yoking=0, clock=1):
    """By stem, [time, channel] at `rate` times `clock`. Windows grow as stretch ** `yoking`."""
    table = pd.read_csv(events, sep="\t")
    table["stretch"] = table.get("stretch", 1.0)
    responses = {}
    for name, stretch in table.groupby("stim_file").stretch.first().items():
        window = windows(np.asarray(widths) * stretch ** np.asarray(yoking), shapes, delays)
        weights = np.diff(window.cdf(np.arange(4001)[:, None] / 1000), axis=0)
        sound = feature(*soundfile.read(events.parent / name))
        # The product of the millisecond at i and the weight at j is centred at i + j + 1.
        smoothed = np.pad(fftconvolve(sound[:, None], weights, axes=0), ((1, 0), (0, 0)))
        samples = np.arange(0, len(sound), 1000 / rate / clock).round().astype(int)
        responses[name.removesuffix(".wav")] = smoothed[samples]
    return responses


def noisy(clean, retest, rng, repetitions=4, memory=0.0):
    """Noise that makes two repetitions correlate by `retest`. At 0 there is only noise.

    It is white, or has the correlation `memory` from one sample to the next.
    """
    deviation = np.sqrt(np.mean([each[len(each) // 20 :].var(0) for each in clean.values()], 0))

    def noise(shape):
        white = rng.standard_normal((repetitions, *shape))
        return lfilter([np.sqrt(1 - memory**2)], [1, -memory], white, axis=1)

    return {
        stem: np.sqrt(retest) * each / deviation + np.sqrt(1 - retest) * noise(each.shape)
        for stem, each in clean.items()
    }


def decaying(response, time, rng):
    """Each trend takes [repetition, time, channel] of unit variance, and its seconds [time, 1]."""
    return response + 3 * np.exp(-time / 10)


def drifting(response, time, rng):
    slopes = 1 + 2 * rng.standard_normal((len(response), 1, response.shape[2]))
    return response + slopes * time / time[-1]


def fading(response, time, rng):
    return response * (0.4 + 0.6 * np.exp(-3 * time / time[-1]))


def with_trend(responses, trend, rng, rate=100):
    return {
        stem: trend(each, np.arange(each.shape[1])[:, None] / rate, rng)
        for stem, each in responses.items()
    }
