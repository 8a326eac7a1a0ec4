"""Models whose windows are known from theory, and that theory."""

import numpy as np
import pandas as pd
import torch
from scipy.optimize import brentq
from scipy.signal import fftconvolve

import earspan

RATE = 1000  # low, so that hours of audio take seconds
SHORT = [0.04, 0.08, 0.12, 0.16, 0.2, 0.28, 0.4]
WIDTHS = [0.1, 0.2, 0.4, 0.8]
SHAPES = ["flat", "peaked", "decay"]


def white_noise(seconds=600, rate=RATE, seed=0):
    return np.random.default_rng(seed).standard_normal(round(seconds * rate), np.float32)


def envelope(shape, width, rate=RATE):
    """A filter's amplitude, from the present back into the past."""
    time = (np.arange(round(width * rate * (3 if shape == "decay" else 1))) + 0.5) / rate
    return {
        "flat": np.ones_like(time),
        "peaked": np.sin(np.pi * time / width),
        "decay": np.exp(-time / width),
    }[shape]


def filters(amplitude, units=16, hop=20, ahead=0, delay=0, seed=0):
    """Filters of one amplitude and random signs, which see `ahead` samples of the future."""
    signs = np.random.default_rng(seed).choice([-1, 1], (units, len(amplitude)))
    weights = torch.tensor((signs * amplitude)[:, ::-1].copy(), dtype=torch.float32)
    weights /= weights[0].norm()

    def respond(samples):
        padded = torch.nn.functional.pad(samples, (len(amplitude) - 1 - ahead + delay, ahead))
        frames = padded[:, : padded.shape[1] - delay].unfold(1, len(amplitude), hop)
        return 20 * frames @ weights.T  # about unit variance at earspan's level

    return respond


def boxcars(width=0.2, rate=RATE, **options):
    return filters(envelope("flat", width, rate), **options)


def boxcar_window(width, *, natural=False):
    """In natural context only one order loses energy to the two ramps."""
    if natural:
        return 1000 * 0.75 * (width * (width - 0.02 / 2)) ** 0.5
    return 1000 * (0.75 * width - 0.02 / 8)


def analytic_powers(amplitude, duration, crossfade=20):
    """Lags in ms, and a causal filter's variance there: from one segment, and from all."""
    time = np.arange(-3 * len(amplitude), 4 * len(amplitude) + duration) + 0.5

    def power(onset):
        inside = np.minimum(time - onset, onset + duration - time) / crossfade + 0.5
        return np.sin(np.pi / 2 * inside.clip(0, 1)) ** 4

    phase = time % duration
    total = sum(np.interp(phase + k * duration, time, power(0)) for k in (-1, 0, 1))
    weights = amplitude**2 / np.sum(amplitude**2)
    own, all_ = (fftconvolve(each, weights, "valid") for each in (power(0), total))
    return time[len(amplitude) - 1 :] - 0.5, own, all_


def analytic_curve(amplitude, duration, crossfade=20):
    """(h² * w²) / (h² * sum of all segments' w²), and its lags in ms."""
    lags, own, all_ = analytic_powers(amplitude, duration, crossfade)
    return lags, own / all_


def analytic_window(amplitude, threshold=0.75):
    """In ms: the duration at which the curve's maximum over lags is `threshold`."""

    def excess(duration):
        return analytic_curve(amplitude, duration)[1].max() - threshold

    return brentq(excess, 20, 2 * len(amplitude), xtol=0.05)


def analytic_reach(amplitude, duration=2480):
    """The past and the future reach in ms: where the curve is within 5% of its top."""
    lags, curve = analytic_curve(amplitude, duration)
    first, *_, last = lags[curve >= 0.95 * curve.max()]
    return first - 0.5, duration - last - 0.5


def measure(function, audio=None, *, rate=RATE, wrap=None, **options):
    options = {"durations": SHORT, "progress": False} | options
    if "precision" not in options:
        options.setdefault("segments", 600)
    model = earspan.wrap(function, rate, **(wrap or {}))
    audio = white_noise(rate=rate) if audio is None else audio
    return earspan.measure_windows(model, audio, sample_rate=rate, **options)


def median_window(result, layer=None):
    table = result.to_dataframe()
    table = table[table.layer == layer] if layer else table
    assert set(table.status) == {"ok"}
    return table.window_ms.median()


def position_code(response, scale=100):
    """A fixed random vector for each frame, `scale` times the filters' deviation."""
    code = torch.randn(5000, response.shape[2], generator=torch.Generator().manual_seed(1))
    return response + scale * code[: response.shape[1]]


def filter_table(seeds, *, positions=False, **options):
    """Every shape, width and direction on the paper's durations, with each unit's error."""
    bank, truth = {}, {}
    for shape in SHAPES:
        for width in WIDTHS:
            amplitude = envelope(shape, width)
            for ahead in (0, round(width * 500)):
                bank[f"{shape} {width} {ahead}"] = filters(
                    amplitude, 8, ahead=ahead, seed=len(bank)
                )
            truth[f"{shape} {width}"] = analytic_window(amplitude)

    def respond(samples):
        layers = {name: each(samples) for name, each in bank.items()}
        return {name: position_code(x) for name, x in layers.items()} if positions else layers

    noise = white_noise(3600)
    table = pd.concat(
        measure(respond, noise, durations=None, seed=seed, **options).to_dataframe()
        for seed in seeds
    )
    assert set(table.status) == {"ok"}
    true = table.layer.str.rsplit(n=1).str[0].map(truth)
    return table.assign(
        shape=table.layer.str.split().str[0],
        width=table.layer.str.split().str[1],
        error=table.window_ms / true - 1,
        covered=(table.low_ms <= true) & (true <= table.high_ms),
    )
