"""Audio as people have it."""

import tracemalloc

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from known import RATE, boxcar_window, boxcars, measure, median_window, white_noise

import earspan
from earspan import EarspanError, EarspanWarning
from earspan.inputs.audio.pool import Pool, choose_pieces


def pool_of(audio, sample_rate=None, *, rate=16_000, limit=1e9, normalize=True):
    corpus = earspan.load_corpus(audio, sample_rate=sample_rate)
    recordings = corpus.recordings
    assert not corpus.skipped
    return Pool(
        recordings, choose_pieces(recordings, limit, 0), sample_rate=rate, normalize=normalize
    )


@pytest.mark.parametrize(
    ("name", "rate", "channels", "options"),
    [
        ("a.wav", 8000, 1, {"subtype": "PCM_U8"}),
        ("a.WAV", 44100, 2, {"subtype": "PCM_24"}),
        ("à b.wav", 96000, 6, {"subtype": "FLOAT"}),
        ("a.flac", 22050, 2, {}),
        ("a.mp3", 48000, 1, {}),
        ("a.opus", 48000, 2, {"format": "OGG", "subtype": "OPUS"}),
        ("a.sph", 8000, 1, {"format": "NIST"}),
    ],
)
def test_a_tone_comes_out_the_same_from_any_format(tmp_path, name, rate, channels, options):
    tone = 0.3 * np.sin(2 * np.pi * 440 * np.arange(2 * rate) / rate)
    (tmp_path / "deep").mkdir()
    soundfile.write(tmp_path / "deep" / name, np.tile(tone[:, None], channels), rate, **options)
    (tmp_path / f"._{name}").write_bytes(b"resource fork")
    (tmp_path / "notes.txt").write_text("no audio")
    pool = pool_of(tmp_path)
    second = pool.read(np.array([16_000]), 16_000)[0]
    assert pool.seconds == pytest.approx(2, abs=0.01)
    assert np.abs(np.fft.rfft(second)).argmax() == 440
    assert second.std() == pytest.approx(0.05, rel=0.03)


def test_every_format_sample_is_read(data):
    pool = pool_of(data / "formats")
    assert len(pool.pieces) == 12
    assert [reason[-10:] for reason in pool.skipped.values()] == ["stereo.sph"]  # its copy


@given(st.lists(st.integers(4, 300), min_size=1, max_size=6), st.integers(1, 300))
def test_an_excerpt_never_runs_from_one_recording_into_the_next(lengths, length):
    length = min(length, max(lengths))
    ramps = [1000.0 * index + np.arange(each) for index, each in enumerate(lengths)]
    pool = pool_of(ramps, 16_000, normalize=False)
    excerpts = pool.read(pool.draw(np.random.default_rng(0), 200, length), length)
    assert (np.diff(excerpts) == 1).all()
    assert all(lengths[int(first // 1000)] >= length for first in excerpts[:, 0])


def test_recordings_yield_segments_in_proportion_to_their_length():
    pool = pool_of([white_noise(900), white_noise(100)], RATE, rate=RATE)
    centres = pool.draw(np.random.default_rng(0), 10_000, 100)
    assert (centres < 900 * RATE).mean() == pytest.approx(0.9, abs=0.01)


@pytest.mark.slow
def test_a_long_recording_is_sampled_and_never_held_whole(tmp_path):
    soundfile.write(tmp_path / "long.wav", white_noise(5 * 3600) / 10, RATE)
    tracemalloc.start()
    pool = pool_of(tmp_path, rate=RATE, limit=4 * 3600)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert pool.seconds == pytest.approx(4 * 3600, abs=120)
    assert peak < 4 * 5 * 3600 * RATE / 4


def test_levels_between_recordings_do_not_count_as_signal():
    def energy(samples):
        return samples.square().unfold(1, 200, 20).mean(-1)

    clips = [white_noise(60, seed=seed) for seed in range(10)]
    uneven = [clip * 1.5**index for index, clip in enumerate(clips)]
    even = median_window(measure(energy, clips))
    assert median_window(measure(energy, uneven)) == pytest.approx(even, rel=1e-3)
    assert measure(energy, uneven, normalize=False).dataset.peak[0, 2] > 0.7


def test_bad_files_among_good_ones_are_named_and_left_out(tmp_path):
    soundfile.write(tmp_path / "good.wav", white_noise() / 10, RATE)
    soundfile.write(tmp_path / "silent.wav", np.zeros(60 * RATE), RATE)
    soundfile.write(tmp_path / "empty.wav", np.zeros(0), RATE)
    soundfile.write(tmp_path / "nan.wav", np.full(RATE, np.nan), RATE, "FLOAT")
    soundfile.write(tmp_path / "cut.flac", white_noise(60) / 10, RATE)
    (tmp_path / "cut.flac").write_bytes((tmp_path / "cut.flac").read_bytes()[:5000])
    (tmp_path / "text.wav").write_text("no audio")
    with pytest.warns(EarspanWarning, match="Left out 5"):
        result = measure(boxcars(), tmp_path)
    for name in ["silent.wav (silent", "empty.wav (empty", "nan.wav (holds NaN", "text.wav (unre"]:
        assert name in result.notes[0]
    assert median_window(result) == pytest.approx(boxcar_window(0.2), rel=0.03)


@pytest.mark.parametrize(
    ("audio", "message"),
    [
        (white_noise(3), "Too little audio: 3 s"),
        (np.zeros(60 * RATE), "silent"),
        (np.zeros(0), "empty"),
        ([], "Too little audio"),
        ([white_noise(0.3, seed=seed) for seed in range(100)], "only up to 0.3 s"),
        ("no/such/folder", "There is no file or folder"),
        (np.zeros((2, 2, 2)), "shape"),
        (5, "audio must be"),
    ],
)
def test_unusable_audio_is_refused_with_the_cause(audio, message):
    with pytest.raises(EarspanError, match=message):
        measure(boxcars(), audio)


def test_arrays_need_a_sample_rate():
    with pytest.raises(EarspanError, match="sample_rate="):
        earspan.measure_windows(earspan.wrap(boxcars(), RATE), white_noise())


def test_reuse_is_recorded_and_little_audio_is_said_to_speak_only_for_itself():
    little, plenty = measure(boxcars(), white_noise(20)), measure(boxcars())
    assert little.dataset.reuse[-1] == pytest.approx(little.dataset.segments[-1] * 0.4 / 20)
    assert "little audio" in little.notes[0]
    assert not plenty.notes
