"""Stimuli for experiments, and windows fitted to simulated recordings."""

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
from hypothesis import given
from hypothesis import strategies as st
from known import measure
from listeners import (
    UNIT_WIDTHS,
    decaying,
    drifting,
    fading,
    heard,
    noisy,
    windows,
    with_trend,
)
from scipy.signal import lfilter

import earspan
from earspan import EarspanError
from earspan.analyses.neural.comparisons import comparisons_of
from earspan.analyses.neural.correlations import correlations_of, sums_of
from earspan.analyses.neural.curves import Contexts, Curve
from earspan.analyses.neural.gamma import Windows, unit_width
from earspan.analyses.neural.prediction import predict
from earspan.analyses.neural.reading.events import read_events
from earspan.analyses.neural.sequences import Response, Sequence
from earspan.analyses.neural.subspaces import factorise, principal_axes
from earspan.stats.noise import noise_ceiling
from earspan.stats.resampling import phase_scrambling_test, scrambled_phases
from earspan.stats.subjects import channels_median, subject_difference

RATE = 2000
WIDTHS = np.geomspace(0.04, 0.4, 12)
SHAPES, DELAYS = np.arange(12) % 5 + 1, np.linspace(0.1, 0, 12)
QUICK = {"rate": 100, "resamples": 40, "progress": False}


def changing_sounds(count, seconds, memory=0.1):
    """A level that forgets itself in `memory` seconds, as that of speech does."""
    kept, noise = np.exp(-1 / RATE / memory), np.random.default_rng(0).standard_normal
    return 4 + lfilter([np.sqrt(1 - kept**2)], [1, -kept], noise((count, seconds * RATE)))


def steady_sounds(count, seconds):
    """Levels that hardly change within a segment, which is what the fitted formula assumes."""
    phases = 2 * np.pi * np.random.default_rng(0).random((count, 1))
    return 2 + np.sin(phases + 0.4 * np.arange(seconds * RATE) / RATE)


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stimuli")
    return write(folder)


def write(folder, **options):
    """The level is a tone's, since a constant offset would be taken out of the sound."""
    options = {"sample_rate": RATE, "durations": [0.04, 0.12, 0.3, 0.8], "seconds": 40} | options
    tone = np.sin(np.pi / 2 * np.arange(20 * RATE) + np.pi / 4)
    return earspan.write_stimuli(changing_sounds(10, 20) * tone, folder, crossfade=0.002, **options)


def side_by_side(*parts):
    longest = {stem: max(each[stem].shape[1] for each in parts) for stem in parts[0]}
    return {
        stem: np.concatenate(
            [
                np.pad(x[stem], ((0, 0), (0, n - x[stem].shape[1]), (0, 0)), constant_values=np.nan)
                for x in parts
            ],
            axis=2,
        )
        for stem, n in longest.items()
    }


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
    assert table.center_low_ms.lt(centres).mul(table.center_high_ms.gt(centres)).sum() >= 11
    assert (
        table.width_low_ms.lt(1000 * WIDTHS).mul(table.width_high_ms.gt(1000 * WIDTHS)).sum() >= 11
    )
    assert (table.clock == 1).all()
    np.testing.assert_allclose(table.ceiling, 0.5, atol=0.12)


def test_noise_and_dead_channels_get_no_window(fitted):
    table = fitted.to_dataframe()
    assert (table.status[12:32] == "not_significant").sum() >= 18
    assert table.status[32] == "no_data"
    assert np.isnan(table.width_ms[32])
    assert fitted.summary().fitted.tolist()[:2] == [6, 6]


@pytest.mark.slow
def test_trends_and_a_clock_that_is_off_leave_the_widths(events, clean):
    def recorded(clock=1):
        some = heard(events, WIDTHS[::3], SHAPES[::3], DELAYS[::3], clock=clock)
        return side_by_side(*(noisy(some, x, np.random.default_rng(1)) for x in (0.5, 0)))

    rng, plain = np.random.default_rng(0), recorded()
    parts = {"plain": plain} | {
        x.__name__: with_trend(plain, x, rng) for x in (decaying, drifting, fading)
    }
    parts |= {"fast": recorded(1.002), "slow": recorded(0.976)}
    gains, deaf_run = np.array([1, 1, 30, 30])[:, None, None], np.arange(4)[:, None, None] == 0
    parts["two sessions"] = {stem: gains * each for stem, each in plain.items()}
    parts["a poor run"] = {
        s: np.where(deaf_run, rng.standard_normal(x.shape), x) for s, x in plain.items()
    }
    names = np.repeat(list(parts), 8)
    result = earspan.fit_recordings(events, side_by_side(*parts.values()), subjects=names, **QUICK)
    table = result.to_dataframe()
    hearing, deaf = np.moveaxis(table.width_ms.to_numpy().reshape(-1, 2, 4), 1, 0)
    assert np.abs(np.median(hearing / hearing[0], axis=1) - 1).max() < 0.05
    assert (table.status[table.channel % 8 >= 4] == "not_significant").sum() >= deaf.size - 2
    np.testing.assert_allclose(
        table.clock[::8], [1, 1, 1, 1, 1.002, 0.976, 1, 1], atol=2.5e-4
    )  # 10 ms at the end
    assert "of slow line up with the sound at a rate that is -2." in result.notes[-1]


def test_a_channel_from_another_amplifier_gets_its_own_clock(events):
    def recorded(clock, count):
        clean = heard(events, [0.05] * count, [3] * count, [0.02] * count, clock=clock)
        return noisy(clean, 0.4, np.random.default_rng(count))

    result = earspan.fit_recordings(
        events, side_by_side(recorded(1, 3), recorded(1.005, 1)), **QUICK
    )
    np.testing.assert_allclose(result.to_dataframe().clock, [1, 1, 1, 1.005], atol=2.5e-4)
    np.testing.assert_allclose(result.to_dataframe().width_ms, 50, rtol=0.2)


@pytest.mark.slow
def test_channels_that_follow_the_clock_or_the_speech_have_a_yoking_of_0_or_1(tmp_path):
    events = write(tmp_path, stretch=[0.58, 1.73], durations=[0.05, 0.2, 0.8], seconds=32)
    yoking = np.repeat([0, 1], 3)
    clean = heard(events, [0.08, 0.12, 0.2] * 2, [3] * 6, [0.02] * 6, yoking=yoking)
    responses = noisy(clean, 0.5, np.random.default_rng(0))
    result = earspan.fit_recordings(events, responses, groups=yoking, **QUICK)
    table, areas = result.to_dataframe(), result.summary()
    np.testing.assert_allclose(areas.yoking, [0, 1], atol=0.1)
    assert (table.yoking_low.lt(yoking) & table.yoking_high.gt(yoking)).sum() >= 5
    assert (areas.yoking_low.lt([0, 1]) & areas.yoking_high.gt([0, 1])).all()
    np.testing.assert_allclose(table.width_ms, [80, 120, 200] * 2, rtol=0.12)
    slow = result.by_stretch().query("stretch == 1.73")
    np.testing.assert_allclose(slow.width_ms[3:], 1.73 * np.array([80, 120, 200]), rtol=0.12)
    result.save(tmp_path / "fit")
    assert repr(earspan.load_result(tmp_path / "fit")) == repr(result)
    earspan.write_report(result, tmp_path / "fit" / "report.html")


def test_spike_times_give_a_window_of_15_ms(tmp_path):
    events = write(tmp_path, durations=[0.015, 0.03, 0.12], seconds=30)
    rng, rows = np.random.default_rng(0), []
    for stem, drive in heard(events, [0.015, 0.06], [3, 3], [0.01, 0.01], rate=1000).items():
        rates = (1 + (drive - drive[2000:].mean(0)) / drive[2000:].std(0) / 2.5).clip(0) * 0.15
        for repetition in range(8):
            times, units = np.nonzero(rng.random(rates.shape) < rates)
            jittered = (times + rng.uniform(-0.5, 0.5, len(times))) / 1000
            columns = {"Unit": units, "Spike time": jittered, "Trial": repetition, "Stimulus": stem}
            rows.append(pd.DataFrame(columns))
    table = earspan.fit_recordings(events, pd.concat(rows), resamples=40, progress=False).table()
    assert set(table.status) == {"ok"}
    np.testing.assert_allclose(table.width_ms, [15, 60], rtol=0.15)


def test_groups_are_tested_over_subjects_and_never_over_channels(events, clean):
    responses, groups = noisy(clean, 0.5, np.random.default_rng(0)), np.repeat(["A", "B"], 6)
    result = earspan.fit_recordings(
        events, responses, groups=groups, subjects=[*"xyz"] * 4, **QUICK
    )
    (test,) = result.group_tests().itertuples()
    typical = 1000 * np.exp([np.log(half).mean() for half in np.split(WIDTHS, 2)])
    assert (test.first, test.second) == ("A", "B")
    assert test.low < typical[1] - typical[0] < test.high
    assert test.p < 0.01

    nobody = type(result)(result.dataset.assign(subject=result.dataset.subject.str[:0]))
    assert nobody.group_tests().p.isna().all()
    assert earspan.compare({"one": result, "other": nobody}).summary().p.isna().all()
    assert earspan.compare({"a": result, "b": nobody}, as_published=True).summary().p.min() < 0.01
    between = earspan.compare({"one": result, "again": result}).summary()
    assert (between.p < 0.01).tolist() == (between.first_group != between.second_group).tolist()


@pytest.mark.parametrize("in_both", [0, 4, 9])
def test_subjects_split_at_random_differ_no_more_than_chance(in_both):
    rng, found, covered = np.random.default_rng(in_both), [], []
    for _ in range(300):
        own = rng.standard_normal(18)
        first, second = np.arange(9), np.arange(9) + 9 - in_both
        sides = [pd.Series(own[x] + 0.5 * rng.standard_normal(9), x) for x in (first, second)]
        found.append(subject_difference(*sides, 0.0).p < 0.05)
    assert 0.015 < np.mean(found) <= 0.07
    for _ in range(40):
        subjects = rng.integers(8, size=50)
        values = rng.standard_normal(8)[subjects] + rng.standard_normal(50)
        middle = channels_median(values, np.zeros((30, 50)), subjects, method_error=0).interval()
        covered.append(middle.low < 0 < middle.high)
    assert np.mean(covered) >= 0.85


def test_a_source_that_is_left_out_is_in_no_comparison(events):
    sequences = read_events(events).sequences
    name = sequences[-1].sources[0]
    whole, rest = (comparisons_of(sequences, 100, excluded) for excluded in ([], [name]))
    lost = (sequences[-1].sources == name).sum()
    assert rest[-1].curve.segments == whole[-1].curve.segments - lost
    with pytest.raises(EarspanError, match="No source is called 'cough'"):
        earspan.fit_recordings(events, heard(events, [0.1], [1], [0]), exclude="cough", **QUICK)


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
    np.testing.assert_allclose(
        unit_width(np.arange(1, 6)) / np.arange(1, 6), UNIT_WIDTHS, atol=1e-3
    )


@given(st.integers(1, 5), st.floats(0.03, 1), st.sampled_from([0.05, 0.125, 0.5]))
def test_predictions_follow_the_formula_and_add_up_to_one_over_neighbours(shape, width, duration):
    lags = duration * (np.arange(-2, round(8 / duration)) + 0.4)
    gamma, curve = Windows(*np.array([[shape, width, 0, 1, 1.0]]).T), Curve(duration, lags, 0, None)
    values, (nearest,) = predict(gamma, np.array([[0, 1]]), [curve], 0, np.zeros(1))
    window = windows(width, shape, 0)
    w = window.cdf(lags) - window.cdf(lags - duration)
    both = w[:-1] + w[1:]
    b = both * (1 - np.cos(2 * np.pi * w[:-1] / both.clip(1e-300))) / 2
    np.testing.assert_allclose(
        values[nearest, 0, 1], w**2 / ((w**2).sum() + (b**2).sum()), atol=0.03
    )
    assert values[nearest, 0, 0].sum() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(("memory", "lasting"), [(0.04, 0), (0.2, 0.3), (1, 1)])
def test_a_natural_prediction_is_that_of_the_covariance_matrix_written_out(memory, lasting):
    """A segment of 60 ms, 120 ms into one of 240, with ramps of 30."""
    time, lags = np.arange(-1500, 700) / 1000 + 0.0005, np.array([0.04, 0.08, 0.12, 0.2])
    matrix = lasting + (1 - lasting) * np.exp(-np.abs(time[:, None] - time) / memory)

    def part(lag, onset, duration):
        ramps = [
            np.sin(np.pi * np.clip((time - x) / 0.03, -0.5, 0.5)) for x in (onset, onset + duration)
        ]
        return windows(0.1, 3, 0.01).pdf(lag - time) * (ramps[0] - ramps[1]) / 2

    def variance(lag, onset, duration):
        parts = np.array([part(lag, onset + n * duration, duration) for n in range(-20, 6)])
        return (parts @ matrix * parts).sum()

    expected = [
        part(lag, 0, 0.06)
        @ matrix
        @ part(lag, -0.12, 0.24)
        / np.sqrt(variance(lag, 0, 0.06) * variance(lag, -0.12, 0.24))
        for lag in lags
    ]
    curve = Curve(0.06, lags, 0, None, Contexts(*np.array([[0.24, 0.12, 1]]).T))
    gamma = Windows(*np.array([[3, 0.1, 0.01, memory, lasting]]).T)
    values, (nearest,) = predict(gamma, np.zeros((1, 1)), [curve], 0.03, np.zeros(1))
    np.testing.assert_allclose(values[nearest, 0, 0], expected, rtol=0.02)


def test_the_correlation_pairs_each_repetition_of_one_order_with_the_others_of_another():
    rng = np.random.default_rng(0)
    orders, own = [rng.permutation(60) for _ in range(3)], rng.standard_normal(60)
    values = np.array([rng.standard_normal((3, 60)) + own[order] for order in orders], "f4")
    unknown = np.full(60, ""), np.full(60, np.nan)
    sequences = [
        Sequence(f"{n} {d}", d, x, *unknown) for n, x in enumerate(orders) for d in (0.01, 1)
    ]
    responses = {f"{n} 0.01": Response(x[..., None], 100, 0) for n, x in enumerate(values)}
    found = correlations_of(sums_of(comparisons_of(sequences, 100)[:1], responses))

    aligned = np.array([x[:, order.argsort()] for x, order in zip(values, orders, strict=True)])
    aligned -= aligned.mean(2, keepdims=True)
    a, b = aligned[[0, 0, 1]], aligned[[1, 2, 2]]
    expected = (
        (a @ b.mT)[:, ~np.eye(3, dtype=bool)].mean() / 60 / np.sqrt((a**2).mean() * (b**2).mean())
    )
    assert found.observed[0, 0] == pytest.approx(expected, abs=1e-5)
    retests = [np.triu(x @ x.mT, 1).mean() * 3 / (x**2).sum(2).mean() for x in (a, b)]
    assert found.ceilings[0].item() == pytest.approx(np.sqrt(np.prod(retests)), abs=1e-5)


@pytest.mark.slow
def test_another_rate_and_an_early_start_give_the_same_widths(events, clean):
    def widths(rate, start):
        some = heard(events, WIDTHS[2::4], SHAPES[2::4], DELAYS[2::4], rate=rate)
        baseline = ((round(-start * rate), 0), (0, 0))
        twice = {stem: np.array([np.pad(each, baseline)] * 2) for stem, each in some.items()}
        return earspan.fit_recordings(events, twice, rate=rate, start=start, resamples=0).table()

    slow, fast = widths(100, 0), widths(500, -0.5)
    np.testing.assert_allclose(fast.width_ms, slow.width_ms, rtol=0.03)
    np.testing.assert_allclose(fast.center_ms, slow.center_ms, atol=2.5)
    for wrong in (50, 200):
        with pytest.raises(EarspanError, match="Check the rate"):
            earspan.fit_recordings(events, clean, rate=wrong)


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
    p = phase_scrambling_test([curves], lambda x: -((x @ bump + 20) ** 2), resamples=99, rng=rng)
    assert p[0] < 1e-4
    assert (p[1:] <= 0.05).mean() == pytest.approx(0.05, abs=0.021)  # three standard errors


def test_the_ceiling_is_a_geometric_mean_unless_a_context_is_lost():
    retests = torch.tensor([[0.9, 0.3, 0.3], [0.4, 0.02, 0]]).view(1, 2, 1, 3)
    found = noise_ceiling(retests, (retests > 0).float())
    np.testing.assert_allclose(found.ravel(), [0.6, 0.006**0.5, 0.3], rtol=1e-5)
