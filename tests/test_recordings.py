"""Stimuli for experiments, and windows fitted to simulated recordings."""

import mne
import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
from hypothesis import given
from hypothesis import strategies as st
from known import measure
from listeners import UNIT_WIDTHS, heard, noisy, windows
from scipy.io import savemat

import earspan
from earspan import EarspanError
from earspan.analyses.neural.correlations import sums_of
from earspan.analyses.neural.events import Pair, read_events
from earspan.analyses.neural.gamma import Predictor, unit_width
from earspan.analyses.neural.responses import Response, open_responses
from earspan.analyses.neural.subspaces import factorise, principal_axes
from earspan.stats.correlations import pearson
from earspan.stats.noise import noise_ceiling, split_half_variance
from earspan.stats.resampling import phase_scrambling_test, scrambled_phases

RATE = 2000
WIDTHS = np.geomspace(0.04, 0.4, 12)
SHAPES, DELAYS = np.arange(12) % 5 + 1, np.linspace(0.1, 0, 12)


def steady_sounds(count, seconds):
    """Levels that hardly change within a segment, which is what the fitted formula assumes."""
    phases = 2 * np.pi * np.random.default_rng(0).random((count, 1))
    return 2 + np.sin(phases + 0.4 * np.arange(seconds * RATE) / RATE)


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stimuli")
    options = {"sample_rate": RATE, "durations": [0.04, 0.125, 0.3, 0.8], "seconds": 40}
    return earspan.write_stimuli(steady_sounds(10, 20), folder, **options)


@pytest.fixture(scope="module")
def clean(events):
    return heard(events, WIDTHS, SHAPES, DELAYS)


@pytest.fixture(scope="module")
def fitted(events, clean):
    """Twelve channels with windows, twenty of noise alone, and a dead one."""
    rng = np.random.default_rng(0)
    responses = {}
    for stem, each in noisy(clean, 0.5, rng).items():
        others = rng.standard_normal((*each.shape[:2], 21)) * (np.arange(21) < 20) + 3.7
        responses[stem] = 1e-13 * np.concatenate([each, others], 2)
        responses[stem][rng.integers(4), 500:900] = np.nan
    responses["segments_0300ms_order2"][..., 9] = np.nan
    responses[stem] = [responses[stem][0], None, responses[stem][2][:-50]]
    groups = ["early"] * 6 + ["late"] * 6 + ["deaf"] * 21
    return earspan.fit_recordings(
        events, responses, rate=100, groups=groups, resamples=60, progress=False
    )


def test_each_event_points_at_its_sound_in_the_sequence_and_in_the_source(tmp_path):
    sources = {"a.wav": np.linspace(-0.5, 0.5, 30 * RATE), "b é.WAV": np.sin(np.arange(30 * RATE))}
    for name, samples in sources.items():
        soundfile.write(tmp_path / name, samples, RATE, "FLOAT")
    path = earspan.write_stimuli(tmp_path, tmp_path / "out", durations=[0.1, 0.25], seconds=5)
    table = pd.read_csv(path, sep="\t")
    assert list(table)[:2] == ["onset", "duration"]
    assert table.groupby("stim_file").size().tolist() == [50, 50, 20, 20]
    for row in table.sample(30, random_state=0).itertuples():
        inside = np.arange(40, round(row.duration * RATE) - 40)
        played = soundfile.read(path.parent / row.stim_file)[0][round(row.onset * RATE) + inside]
        source = sources[row.source][round(row.source_onset * RATE) + inside]
        np.testing.assert_allclose(played, source * 0.05 / sources[row.source].std(), atol=1e-4)
    with pytest.raises(EarspanError, match="already exists"):
        earspan.write_stimuli(tmp_path, tmp_path / "out", durations=[0.1, 0.25], seconds=5)
    with pytest.raises(EarspanError, match="Too little audio"):
        earspan.write_stimuli(tmp_path / "a.wav", tmp_path / "more")


def test_widths_and_centres_are_recovered_through_artefacts_and_lost_repetitions(fitted):
    table = fitted.to_dataframe()[:12]
    assert set(table.status) == {"ok"}
    assert np.median(np.abs(table.width_ms / 1000 / WIDTHS - 1)) < 0.08
    assert table.width_ms[9] == pytest.approx(1000 * WIDTHS[9], rel=0.15)  # it lost a sequence
    centres = 1000 * windows(WIDTHS, SHAPES, DELAYS).median()
    np.testing.assert_allclose(table.center_ms.drop(9), np.delete(centres, 9), atol=20)
    assert ((table.center_low_ms - 3 < centres) & (centres < table.center_high_ms + 3)).mean() > 0.7
    np.testing.assert_allclose(table.ceiling, 0.5, atol=0.12)


def test_noise_and_dead_channels_get_no_window(fitted):
    table = fitted.to_dataframe()
    assert (table.status[12:32] == "not_significant").sum() >= 17
    assert table.status[32] == "no_data"
    assert np.isnan(table.width_ms[32])
    assert fitted.summary().fitted.tolist()[:2] == [6, 6]


def test_a_slow_recording_is_compared_only_within_its_range(events, clean, fitted):
    slow = {s: x[:, ::10] for s, x in noisy(clean, 0.9, np.random.default_rng(0)).items()}
    result = earspan.fit_recordings(events, slow, rate=10, resamples=0)
    assert "<200 ms" in result.finding()
    assert (
        earspan.compare({"slow": result, "fast": fitted})
        .table()
        .query("group == 'early'")
        .width_ms.max()
        < 0
    )


def test_one_repetition_gives_correlations_and_no_ceiling(events, clean):
    result = earspan.fit_recordings(events.parent, clean, rate=100, progress=False)
    assert set(result.to_dataframe().status) == {"no_ceiling"}
    assert "With one repetition there is no noise ceiling" in result.notes[0]
    assert result.curves(0).correlation.max() > 0.99


def test_a_model_gets_the_same_fit_and_shares_an_axis_with_electrodes(fitted, tmp_path):
    time = np.arange(-500, 1500)[::-1] / 1000
    weights = torch.tensor(windows([0.1, 0.2], [3, 3], [0.05, -0.2]).pdf(time[:, None])).float()

    def model(samples):
        return torch.nn.functional.pad(samples.abs(), (1499, 500)).unfold(1, 2000, 10) @ weights

    run = measure(model, steady_sounds(20, 20), rate=1000, durations=[0.04, 0.12, 0.3, 0.8])
    units = earspan.fit_windows(run)
    np.testing.assert_allclose(units.to_dataframe().width_ms, [100, 200], rtol=0.1)
    centres = 1000 * windows([0.1, 0.2], [3, 3], [0.05, -0.2]).median()
    np.testing.assert_allclose(units.to_dataframe().center_ms, centres, atol=10)

    with pytest.raises(EarspanError, match="not the same measure"):
        earspan.compare({"brain": fitted, "model": run})
    both = earspan.compare({"brain": fitted, "model": units})
    assert both.summary().set_index("first_group").effect["early"] > 0.5
    for name, result in {"fit": fitted, "both": both}.items():
        result.save(tmp_path / name)
        loaded = earspan.load_result(tmp_path / name)
        assert repr(loaded) == repr(result)
        earspan.write_report(loaded, tmp_path / name / "report.html")


def test_the_widths_of_the_five_shapes_are_the_published_ones():
    np.testing.assert_allclose([unit_width(k) / k for k in range(1, 6)], UNIT_WIDTHS, atol=1e-3)


@given(st.integers(1, 5), st.floats(0.03, 1), st.sampled_from([0.05, 0.125, 0.5]))
def test_predictions_follow_the_formula_and_add_up_to_one_over_neighbours(shape, width, duration):
    lags = duration * (np.arange(-2, round(8 / duration)) + 0.4)
    values, nearest = Predictor(np.array([shape]), np.array([width]), 0).curves(duration, lags)
    window = windows(width, shape, 0)
    w = window.cdf(lags) - window.cdf(lags - duration)
    both = w[:-1] + w[1:]
    b = both * (1 - np.cos(2 * np.pi * w[:-1] / both.clip(1e-300))) / 2
    np.testing.assert_allclose(
        values[nearest, 0, 3], w**2 / ((w**2).sum() + (b**2).sum()), atol=0.03
    )
    assert values[nearest, 0, 0].sum() == pytest.approx(1, abs=1e-3)


def test_the_correlation_pairs_every_repetition_of_one_order_with_each_of_the_other():
    rng = np.random.default_rng(0)
    places = np.stack([rng.permutation(60), rng.permutation(60)])
    values = (
        rng.standard_normal((2, 3, 60, 1))
        + rng.standard_normal(60)[places.argsort(1), None][:, None]
    )
    responses = [Response(each, 100, 0, None) for each in values]
    sums = sums_of(Pair(0.01, ["a", "b"], places), responses)
    centred = values[:, :, 6:, 0] - values[:, :, 6:, 0].mean(2, keepdims=True)  # after settling
    kept = (places >= 6).all(0)
    a, b = (centred[order][:, places[order, kept] - 6] for order in range(2))
    expected = (a[:, None] * b).mean() / np.sqrt((a**2).mean() * (b**2).mean())
    assert pearson(sums.across.sum(1))[0, 0] == pytest.approx(expected, abs=1e-5)
    retest = (np.triu(centred[0] @ centred[0].T, 1).sum() / 3) / (centred[0] ** 2).sum(1).mean()
    assert pearson(sums.within.sum(1))[0, 0, 0] == pytest.approx(retest, abs=1e-5)


def test_another_rate_and_an_early_start_give_the_same_curves(events, clean):
    pair = read_events(events)[0][1]
    fast = heard(events, WIDTHS, SHAPES, DELAYS, rate=500)
    slow = [Response(clean[stem][None], 100, 0, None) for stem in pair.stems]
    early = [
        Response(np.pad(fast[s], ((250, 0), (0, 0)))[None], 500, -0.5, None) for s in pair.stems
    ]
    one, other = (pearson(sums_of(pair, each).across.sum(1)) for each in (slow, early))
    np.testing.assert_allclose(one, other, atol=0.02)
    with pytest.raises(EarspanError, match="Check the rate"):
        sums_of(pair, [each._replace(sample_rate=50) for each in slow])


def test_files_and_mne_objects_read_as_the_array_does(tmp_path):
    array = np.random.default_rng(0).standard_normal((2, 400, 3))
    for folder, name, write in [
        ("npy", "Sequence.npy", np.save),
        ("mat", "sequence.MAT", lambda file, x: savemat(file, {"fs": 100, "data": x})),
    ]:
        (tmp_path / folder).mkdir()
        write(tmp_path / folder / name, array)
    savemat(tmp_path / "all.mat", {"sequence": array})
    np.savez(tmp_path / "all.npz", sequence=array)
    for name in ("npy", "mat", "all.mat", "all.npz"):
        np.testing.assert_array_equal(open_responses(tmp_path / name, 100, 0)("sequence")[0], array)

    info = mne.create_info(["A1", "A2", "A3"], 100, "ecog")
    epochs = mne.EpochsArray(array.swapaxes(1, 2), info, tmin=-0.5, verbose=False)
    found = open_responses({"sequence.wav": epochs}, None, 0)("sequence")
    np.testing.assert_array_equal(found.values, array)
    assert found[1:] == (100, -0.5, ["A1", "A2", "A3"])
    raws = [mne.io.RawArray(each.T, info, verbose=False) for each in array]
    raws[0].set_annotations(mne.Annotations(1, 1, "BAD_spike"))
    array[0, 100:200] = np.nan
    np.testing.assert_array_equal(open_responses({"s": raws}, None, 0)("s").values, array)


def test_a_cell_array_holds_repetitions_and_a_trigger_is_no_electrode(tmp_path):
    array, cell = np.random.default_rng(0).standard_normal((2, 400, 3)), np.empty((1, 2), object)
    cell[0, :] = list(array)
    savemat(tmp_path / "s.mat", {"trials": cell, "label": np.array(["a", "b", "c"], object)})
    np.testing.assert_array_equal(open_responses(tmp_path, 100, 0)("s").values, array)

    info = mne.create_info(["A1", "trigger", "sound"], 100, ["ecog", "stim", "misc"])
    epochs = mne.EpochsArray(array.swapaxes(1, 2), info, verbose=False)
    array[..., 1:] = np.nan
    np.testing.assert_array_equal(open_responses({"s": epochs}, None, 0)("s").values, array)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_events_saved_by_a_spreadsheet_read_the_same(events, encoding, tmp_path):
    table = pd.read_csv(events, sep="\t").sample(frac=1, random_state=0).rename(columns=str.upper)
    text = table.to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n")
    (tmp_path / "events.csv").write_text(f"Subject 4\r\n\r\n{text};;;\r\n", encoding, newline="")
    np.testing.assert_equal(read_events(tmp_path / "events.csv"), read_events(events))
    table[1:].to_csv(tmp_path / "short.csv", index=False)
    with pytest.raises(EarspanError, match="Keep every row"):
        read_events(tmp_path / "short.csv")


@pytest.mark.parametrize("shape", [(300, 120), (120, 300)])
def test_a_matrix_of_low_rank_is_recovered_from_as_many_axes(shape):
    rng = np.random.default_rng(0)
    left, right = rng.standard_normal((shape[0], 40)), rng.standard_normal((40, shape[1]))
    matrix = (left @ right).astype(np.float32)
    factors, mixtures = factorise(matrix, 1e-10)
    axes = principal_axes(matrix, 1e-5)
    assert len(mixtures) == axes.shape[1] == 40
    np.testing.assert_allclose(factors @ mixtures, matrix, atol=1e-3)
    np.testing.assert_allclose(matrix @ axes @ axes.T, matrix, atol=1e-3)


def test_scrambling_keeps_the_spectrum_and_finds_only_a_planted_bump():
    rng = np.random.default_rng(0)
    bump = torch.exp(-(((torch.arange(100) - 30) / 4) ** 2))
    curves = torch.tensor(rng.standard_normal((1001, 100)), dtype=torch.float32)
    curves[0] += 10 * bump
    spectra = torch.fft.rfft(scrambled_phases(curves, 1, rng)[0]).abs()
    np.testing.assert_allclose(spectra, torch.fft.rfft(curves).abs(), atol=1e-3)
    p = phase_scrambling_test([curves], lambda copies: -copies @ bump, resamples=99, rng=rng)
    assert p[0] == 0.01
    assert (p[1:] <= 0.05).mean() == pytest.approx(0.05, abs=0.021)  # three standard errors


def test_two_halves_give_the_variance_of_the_whole():
    segments = torch.tensor([50.0, 800.0]).repeat_interleave(5000)
    noise = torch.tensor(np.random.default_rng(0).standard_normal((2, 1, 10_000)))
    first, second = noise * (3 / (segments / 2)).sqrt()
    assert split_half_variance(first, second, segments).item() == pytest.approx(3, rel=0.1)


def test_the_ceiling_is_a_geometric_mean_unless_an_order_is_noise_or_lost():
    retests = torch.tensor([[0.9, 0.3, 0.3], [0.4, 0.02, 0]]).view(1, 2, 1, 3)
    np.testing.assert_allclose(noise_ceiling(retests).ravel(), [0.6, 0.16, 0.3], rtol=1e-5)
