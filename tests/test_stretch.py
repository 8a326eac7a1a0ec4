"""Stretching, the adaptation index and natural context."""

import shutil
import subprocess

import numpy as np
import pytest
import soundfile
import torch
from hypothesis import given
from hypothesis import strategies as st
from known import boxcar_window, boxcars, measure, median_window, white_noise
from scipy.signal import spectrogram, welch

from earspan.inputs.audio.stretching import STRETCHERS, wsola

DURATIONS = [0.08, 0.12, 0.16, 0.2, 0.24, 0.28, 0.34, 0.4, 0.48, 0.58, 0.7]
both = pytest.mark.parametrize("stretcher", STRETCHERS)


def adaptation(result, factor=1.5):
    return result.summary().set_index("stretch").adaptation[factor]


@both
@given(st.integers(4, 3000), st.floats(0.25, 4), st.sampled_from([1000, 16_000, 22_050]))
def test_the_length_is_exact(stretcher, length, factor, rate):
    stretched = STRETCHERS[stretcher](white_noise(length, 1), rate, factor)
    assert stretched.shape == (round(length * factor),)
    assert stretched.dtype == np.float32
    assert np.isfinite(stretched).all()


@both
@pytest.mark.parametrize("factor", [0.6, 1.2, 1.5])
def test_a_tone_keeps_its_pitch_and_moves_in_proportion(stretcher, factor):
    time = np.arange(160_000) / 16_000
    tone = (np.sin(2 * np.pi * 220 * time) * (np.abs(time - 8) < 0.5)).astype(np.float32)
    stretched = STRETCHERS[stretcher](tone, 16_000, factor)
    power, time = stretched**2, np.arange(len(stretched)) / 16_000
    centre = np.average(time, weights=power)
    assert centre == pytest.approx(8 * factor, abs=0.012)
    assert np.average((time - centre) ** 2, weights=power) == pytest.approx(
        factor**2 / 12, rel=0.06
    )
    frequencies, spectrum = welch(stretched, 16_000, nperseg=8000)
    assert spectrum[np.abs(frequencies - 220) <= 12].sum() > 0.98 * spectrum.sum()


@pytest.mark.parametrize("factor", [0.8, 1.2, 1.5])
def test_wsola_is_as_close_to_the_stretched_spectrogram_as_sox(data, tmp_path, factor):
    if not shutil.which("sox"):
        pytest.skip("sox is not installed")
    file = data / "librispeech/train-clean-100/4088/158077/4088-158077-0001.flac"
    subprocess.run(["sox", file, tmp_path / "sox.wav", "tempo", "-s", str(1 / factor)], check=True)
    speech, sox = (soundfile.read(f, dtype="float32")[0] for f in (file, tmp_path / "sox.wav"))
    ours = wsola(speech, 16_000, factor)

    def levels(samples):
        return np.log(spectrogram(samples, nperseg=512, noverlap=432, window="hann")[2] + 1e-7)

    def likeness(one, other):
        frames = np.linspace(0, other.shape[1] - 1, one.shape[1]).round().astype(int)
        return np.corrcoef(one.ravel(), other[:, frames].ravel())[0, 1]

    assert abs(len(ours) - len(sox)) <= 1
    # Ours is nearer than sox to the original, and nearer than the original to sox.
    reference = likeness(levels(sox), levels(speech))
    assert likeness(levels(ours), levels(speech)) > reference
    assert likeness(levels(ours), levels(sox)) > reference


@both
def test_filters_on_noise_are_yoked_to_time_with_honest_intervals(stretcher):
    result = measure(
        boxcars(0.3, units=64),
        white_noise(1800),
        durations=DURATIONS,
        segments=2000,
        stretch=[1.5, 0.8],
        stretcher=stretcher,
    )
    assert abs(adaptation(result)) < 0.05
    rows = result.to_dataframe().query("stretch != 1")
    assert ((rows.adaptation_low <= 0) & (rows.adaptation_high >= 0)).mean() >= 0.9
    assert result.to_dataframe().query("stretch == 1").adaptation.isna().all()
    assert result.stretch_tests()[["stretched", "compressed"]].values.tolist() == [[1.5, 0.8]]


@pytest.mark.slow
def test_an_envelope_boxcar_on_speech_is_yoked_to_time(data):
    def envelope(samples):
        frames = samples.abs().unfold(1, 160, 160).mean(-1)
        return torch.nn.functional.pad(frames, (29, 0)).unfold(1, 30, 1).mean(-1)

    speech = data / "librispeech" / "train-clean-100"
    options = {"durations": DURATIONS[:8], "segments": 2000, "stretch": 1.5}
    assert abs(adaptation(measure(envelope, speech, rate=16_000, **options))) < 0.1


def test_the_mean_of_the_last_four_pips_is_yoked_to_structure():
    rate, rng = 4000, np.random.default_rng(0)
    time = np.arange(240) / rate
    pips = [
        np.pad(np.sin(2 * np.pi * rng.uniform(300, 1500) * time), (0, rng.integers(160, 320)))
        for _ in range(8000)
    ]

    def last_four(samples):
        spectra = torch.fft.rfft(samples.unfold(1, 40, 40) * torch.hann_window(40)).abs() ** 2
        pitch = (spectra * torch.arange(21)).sum(-1) / (spectra.sum(-1) + 1e-9)
        loud = spectra.sum(-1) > 0.1
        onset = loud[:, 2:] & loud[:, 1:-1] & ~loud[:, :-2]
        count = onset.cumsum(1)
        heard = torch.zeros(len(samples), onset.shape[1] + 5)
        heard.scatter_add_(1, count + 4, pitch[:, 2:] * onset)
        return sum(heard.gather(1, count + 4 - back) for back in range(4)) / 4

    options = {"durations": DURATIONS[3:], "segments": 2000, "stretch": 1.5}
    result = measure(last_four, np.concatenate(pips), rate=rate, **options)
    assert adaptation(result) == pytest.approx(1, abs=0.15)


@pytest.mark.slow
def test_every_rate_has_the_same_moments_so_noise_cancels():
    speechlike = white_noise() * np.repeat(np.exp(white_noise(12, seed=1) / 2), 50)

    def loudness(samples):
        frames = samples.abs().unfold(1, 20, 20).mean(-1, keepdim=True).transpose(1, 2)
        return torch.nn.functional.avg_pool1d(frames, 10, 1, 5)[:, 0]

    windows = [
        measure(loudness, speechlike, stretch=1.01, segments=100, seed=seed).dataset.window_ms
        for seed in range(12)
    ]
    assert np.corrcoef(np.squeeze(windows).T)[0, 1] > 0.7


@pytest.mark.parametrize("width", [0.2, 0.4])
@pytest.mark.parametrize("clip", [600, 7])
def test_natural_context_agrees_with_random_on_noise_at_odd_frame_counts(width, clip):
    clips = [white_noise(clip, seed=seed) for seed in range(1200 // clip)]
    options = {"durations": [0.06, 0.1, 0.14, 0.18, 0.26, 0.34, 0.42], "segments": 2000}
    natural = measure(boxcars(width), clips, context="natural", **options)
    random = measure(boxcars(width), clips, **options)
    assert median_window(natural) == pytest.approx(median_window(random), rel=0.05)
    assert median_window(natural) == pytest.approx(boxcar_window(width), rel=0.03)


def test_a_window_stretched_out_of_range_still_counts_in_the_median():
    result = measure(boxcars(0.2, units=3), stretch=2.0, durations=[0.1, 0.2, 0.3])
    result.dataset.window_ms[:] = [[100, 150, 150], [100, np.nan, np.nan]]
    result.dataset["status"] = ("stretch", "channel"), [["ok"] * 3, ["ok", *["above_range"] * 2]]
    assert adaptation(result, 2.0) == pytest.approx(1)
