"""Layers' intervals and tests. `benchmarks/calibration.py` has the same trials at full size."""

import numpy as np
import pandas as pd
import pytest
import torch
from calibration import (
    DEFAULT,
    SEEN,
    amplitude,
    layer,
    reach_trial,
    run,
    staggered,
    trial,
    true_window,
)
from hypothesis import given
from hypothesis import strategies as st
from known import (
    analytic_window,
    boxcar_window,
    boxcars,
    envelope,
    filters,
    measure,
    position_code,
    white_noise,
)
from scipy.stats import ttest_1samp

import earspan
from earspan.analyses.windows import plan
from earspan.stats.medians import Median, difference, holm, window_median
from earspan.stats.windows import Peaks, estimate_windows


def median_ms(result, name=None):
    summary = result.summary().set_index("layer")
    return summary.median_ms[name or result.layers[0]]


@pytest.mark.parametrize(
    "scenario",
    [
        "three sources",
        *(pytest.param(x, marks=pytest.mark.slow) for x in ("independent", "stretched")),
    ],
)
def test_intervals_cover_and_null_pairs_are_not_told_apart(scenario):
    table = pd.concat(
        trial(scenario, case, layers=4, families=SEEN) for case in (0, 1, 10, 11, 12, 13)
    )
    # At the nominal 5%, more than a quarter of these would happen in under 1% of such tests.
    assert (table.p.dropna() < 0.05).mean() <= 0.25
    assert (table.filter(regex="^layer|^adapt") > 1).mean().max() <= 0.25
    assert table.layer.quantile(0.9) > 0.3  # or the intervals would be far too wide
    assert table.units.mean() >= 0.9


def test_a_noisy_plateau_does_not_lengthen_the_reach():
    table = pd.concat(reach_trial(case, SEEN) for case in range(4))
    assert table.groupby("layer").error.mean().abs().max() < 20
    assert (table.excess <= 1).mean() >= 0.8


@pytest.mark.parametrize("family", ["ripple", "two scales", "gaussian"])
def test_a_top_with_a_dip_or_a_cliff_is_covered_whether_or_not_units_share_a_delay(family):
    shape = amplitude(family, 140)
    bank = {"aligned": filters(shape, 128), "staggered": staggered(shape, 0, 128)}
    result = measure(lambda x: {n: f(x) for n, f in bank.items()}, white_noise(3600), **DEFAULT)
    summary, truth = result.summary(), analytic_window(shape)
    np.testing.assert_allclose(summary.median_ms, truth, rtol=0.04)
    assert ((summary.median_low_ms < truth) & (truth < summary.median_high_ms)).all()


def test_a_median_that_noise_puts_out_of_range_keeps_its_uncertainty():
    shape, audio = amplitude("gaussian", 195), white_noise(3600)
    model, options = (
        layer("three sources", shape, 0),
        {"segments": 200, "durations": [0.1, 0.16, 0.2]},
    )
    table = pd.concat(measure(model, audio, seed=seed, **options).summary() for seed in range(20))
    outside = table[np.isinf(table.median_ms)]
    assert len(outside) >= 3
    assert (outside.median_low_ms < analytic_window(shape)).mean() >= 0.8


@pytest.mark.parametrize("window", [55, 90, 370])
def test_an_interval_allows_for_the_corners_of_two_lobes(window):
    shape = amplitude("two lobes", window)
    summary = run("independent", shape, white_noise(3600), 0, 0).summary()
    assert summary.median_low_ms.item() < analytic_window(shape) < summary.median_high_ms.item()


def test_a_tenth_is_found_and_the_papers_test_finds_what_is_not_there():
    audio, runs = white_noise(3600), {}
    for name, (window, seed) in {"a": (150, 0), "again": (150, 1), "longer": (165, 2)}.items():
        runs[name] = run("three sources", amplitude("gaussian", window), audio, 0, seed, layers=6)
    ours, papers = (earspan.compare(runs, as_published=each).summary() for each in (False, True))
    null = ours.second == "again"
    assert (ours.p_adjusted[null] > 0.05).all()
    assert (papers.p_adjusted[null] < 0.05).any()
    assert (ours.p[~null] < 0.05).mean() >= 0.8
    assert ((ours.low[~null] < 15) & (ours.high[~null] > 15)).mean() >= 0.8


def test_runs_that_heard_the_same_segments_are_paired():
    def width(seed):
        models = [layer("three sources", amplitude("triangle", 150), 0)] * 2
        runs = {"a": measure(models[0], segments=200)}
        runs["b"] = measure(lambda x: (models[1](x) / 10).tanh(), segments=200, seed=seed)
        (test,) = earspan.compare(runs).summary().itertuples()
        return test.high - test.low

    assert width(0) < 0.7 * width(1)


@pytest.mark.parametrize("code", [0, 100])
def test_a_few_huge_frames_are_named_and_the_median_is_given_without_them(code):
    shape = amplitude("trapezoid", 100)
    plain = layer("huge frames", shape, 0)
    result = measure(lambda x: position_code(plain(x), code), white_noise(3600), **DEFAULT)
    summary = result.summary().iloc[0]
    assert summary.trimmed_ms == pytest.approx(100, rel=0.03)
    assert summary.median_ms == pytest.approx(true_window("huge frames", shape), rel=0.08)
    assert "A few frames carry most of the variance in output" in result.notes[-1]
    assert f"{summary.trimmed_ms:.0f} (" in repr(result)


@pytest.mark.parametrize(("code", "segments"), [(0, 1000), (100, 100), (100, 1000)])
def test_the_share_of_huge_frames_is_the_planted_one(code, segments):
    plain = layer("huge frames", amplitude("trapezoid", 100), 0)
    # Ramps would lower the level, and so the share of frames that pass the trigger.
    result = measure(lambda x: position_code(plain(x), code), segments=segments, crossfade=0)
    summary = result.summary().iloc[0]
    assert summary.outlier_frames == pytest.approx(0.02, abs=0.003)
    assert summary.outlier_variance == pytest.approx(64 * 0.02 / (1 + 63 * 0.02), abs=0.03)


def test_a_duration_that_noise_pushes_the_crossing_away_from_still_gets_segments():
    durations, segments = np.array([0.1, 0.2, 0.4]), np.array([1000, 50_000, 50])
    peaks = Peaks(
        durations,
        segments,
        np.array([[0.5], [0.749], [0.99]]),
        np.zeros((3, 1)),
        np.tile((12 * segments[:, None]) ** -0.5, (12, 1, 1)),
        np.array([[20], [1000], [1]]),
        np.zeros((3, 1), bool),
        *np.zeros((3, 1), bool),
    )
    windows = estimate_windows(peaks, 0.75, pooled=False, origin=0)
    assert windows.status == "sparse"
    needs = list(plan.needs({1: windows}, {"layer": slice(1)}, 0.1))
    want = plan.segments_for(needs, segments, durations, {"layer": 40_000}, 0.1)
    assert want[2] >= 400  # which holds the eight events that a window needs


def test_a_broken_unit_does_not_hide_its_layers_huge_frames():
    plain = layer("huge frames", amplitude("trapezoid", 100), 0)
    result = measure(lambda x: plain(x).index_fill(-1, torch.tensor(3), np.nan), segments=200)
    assert result.summary().outlier_frames.item() == pytest.approx(0.02, abs=0.005)
    assert result.summary().trimmed_ms.item() == pytest.approx(100, rel=0.05)


def test_one_rectified_unit_has_no_few_frames_that_carry_it():
    unit = boxcars(units=1)
    result = measure(lambda x: unit(x).relu(), segments=200)
    assert "few frames" not in repr(result)


@pytest.mark.slow
def test_flat_windows_do_not_read_short_at_any_frame_rate():
    bank = {str(hop): boxcars(0.3, units=48, hop=hop) for hop in (10, 40, 80)}
    audio = white_noise(3600)
    runs = [
        measure(lambda x: {n: f(x) for n, f in bank.items()}, audio, seed=seed, **DEFAULT)
        for seed in range(3)
    ]
    medians = np.mean([each.summary().median_ms for each in runs], axis=0)
    np.testing.assert_allclose(medians, boxcar_window(0.3), rtol=0.015)


def test_a_run_waits_for_its_adaptation():
    model = layer("three sources", amplitude("gamma", 150), 0)
    result = measure(model, white_noise(3600), stretch=1.15, **DEFAULT)
    stretched = result.summary().iloc[1]
    assert stretched.adaptation_high - stretched.adaptation_low <= 2 * 0.2
    assert (
        result.dataset.segments.sum() > measure(model, stretch=2, **DEFAULT).dataset.segments.sum()
    )


@pytest.mark.parametrize("width", [0.06, 0.11])
@pytest.mark.parametrize("shape", ["flat", "peaked", "decay"])
def test_a_window_does_not_depend_on_how_it_was_measured(shape, width):
    weights = envelope(shape, width * (1.7 if shape == "peaked" else 1))
    usual, fine, coarse = (filters(weights, 64, hop) for hop in (20, 5, 80))
    options = {"segments": 2000, "durations": [0.02, 0.04, 0.06, 0.08, 0.1, 0.12, 0.16]}
    found = [
        median_ms(measure(usual, **options)),
        median_ms(measure(fine, **options)),
        median_ms(measure(lambda x: {"own": usual(x), "other": coarse(x)[..., :1]}, **options)),
        median_ms(measure(usual, **options | {"durations": 0.025 * 2 ** np.arange(4)})),
    ]
    assert max(found) / min(found) < 1.03
    np.testing.assert_allclose(found, analytic_window(weights), rtol=0.03)


@pytest.mark.parametrize(
    ("width", "hop", "options"),
    [
        (0.08, 20, {"context": "natural"}),
        (0.25, 23, {"context": "natural"}),
        (0.25, 80, {"context": "natural"}),
        (0.4, 80, {"block": 4}),
        (0.4, 80, {"block": 3, "segments": 100, "durations": [0.02, 0.08, 0.16, 0.3, 0.4]}),
    ],
)
def test_every_phase_is_measured_where_a_block_has_few_runs_of_slots(width, hop, options):
    plain = boxcars(width, hop=hop, units=64)
    options = options if "segments" in options else DEFAULT | options
    result = measure(lambda x: position_code(plain(x)), white_noise(3600), **options)
    truth = boxcar_window(width, natural="context" in options)
    assert median_ms(result) == pytest.approx(truth, rel=0.03)


@pytest.mark.parametrize("width", [0.1, 0.3, 0.5, 0.7])
@pytest.mark.parametrize("durations", [[0.02, 0.16, 0.7, 2.48], [0.02, 2.48]])
def test_an_interval_allows_for_durations_that_are_far_apart(width, durations):
    summary = measure(boxcars(width), durations=durations, segments=100).summary().iloc[0]
    assert summary.median_low_ms < boxcar_window(width) < summary.median_high_ms


@pytest.mark.parametrize("segments", [100, 3000])
def test_slots_do_not_shorten_a_nonlinear_window(segments):
    shape = amplitude("gaussian", 120)
    linear = filters(shape, 256)
    durations = [0.12, 0.16, 0.2]
    result = measure(
        lambda x: position_code(linear(x) ** 2), segments=segments, durations=durations
    )
    # Squares of Gaussian values correlate as the square of the values' correlation.
    truth = analytic_window(shape, 0.75**0.5)
    assert median_ms(result) == pytest.approx(truth, rel=0.015 if segments > 100 else 0.03)


@pytest.mark.slow
def test_a_short_run_reads_as_long_as_a_long_one():
    model = boxcars(0.4, units=400)
    short, long = (median_ms(measure(model, white_noise(3600), segments=n)) for n in (400, 4000))
    assert short == pytest.approx(long, rel=0.01)


@given(st.lists(st.floats(0, 1) | st.just(np.nan), max_size=8))
def test_holm_rejects_what_the_stepwise_rule_does(values):
    p = np.array(values, float)
    left, rejected = sorted(p[~np.isnan(p)]), 0
    while left and left[0] * len(left) <= 0.05:
        left, rejected = left[1:], rejected + 1
    assert (holm(p) <= 0.05).sum() == rejected
    np.testing.assert_array_equal(np.isnan(holm(p)), np.isnan(p))


def test_a_difference_is_students_test_when_the_draws_have_the_standard_error():
    sample = np.array([1.2, 0.3, 2.2, 0.9, -0.4, 1.5])
    draws = np.array([-1, 1]) * sample.std(ddof=1) / np.sqrt(6)
    found = difference(Median(0, np.zeros(2), 5), Median(sample.mean(), draws, 5))
    expected = ttest_1samp(sample, 0)
    assert found[1:] == pytest.approx((*expected.confidence_interval(), expected.pvalue))


def test_a_flat_step_in_a_layers_curve_widens_that_side_of_its_interval():
    def sides(curve):
        rng, durations = np.random.default_rng(0), np.array([0.1, 0.12, 0.14, 0.17, 0.2, 0.24])
        shape = (len(durations), 200)
        nothing = np.zeros(200, bool)
        # Each unit is so noisy that its own interval reaches past the step.
        deviation = rng.normal(0, 0.003, (12, 6, 1)) + rng.normal(0, 0.02, (12, *shape))
        peaks = Peaks(
            durations,
            segments=np.full(6, 3000),
            peak=np.array(curve)[:, None] + rng.normal(0, 0.002, shape),
            gain=np.zeros(shape),
            deviation=deviation,
            events=np.full(shape, 1000.0),
            at_edge=np.zeros(shape, bool),
            constant=nothing,
            not_finite=nothing,
            delayed=nothing,
        )
        windows = estimate_windows(peaks, 0.75, pooled=False, origin=0)
        value, low, high = window_median(windows, slice(None)).interval()
        return np.log(value / low), np.log(high / value)

    below, above = sides([0.55, 0.66, 0.752, 0.756, 0.86, 0.93])
    assert above > 1.5 * below
    assert sides([0.55, 0.66, 0.752, 0.84, 0.9, 0.93])[1] < above / 2
