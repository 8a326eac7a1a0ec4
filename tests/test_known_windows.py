"""Windows against theory."""

import numpy as np
import pytest
import torch
from known import (
    analytic_window,
    boxcar_window,
    boxcars,
    envelope,
    filter_table,
    filters,
    measure,
    median_window,
    position_code,
)


def test_the_theory_gives_the_boxcar_formula():
    assert analytic_window(envelope("flat", 0.4)) == pytest.approx(boxcar_window(0.4), abs=0.5)


@pytest.fixture(scope="module")
def stopped():
    return filter_table([0, 1], precision=0.1)


@pytest.mark.slow
def test_2000_segments_are_within_three_percent_and_stopping_earlier_adds_no_bias(stopped):
    even = filter_table([0], segments=2000)
    early, late = (each.groupby("shape").error.mean() for each in (stopped, even))
    assert late.abs().max() < 0.03
    assert even.error.abs().mean() < 0.03
    assert (early - late).abs().max() < 0.015


@pytest.mark.parametrize("positions", [False, True], ids=["free", "slots"])
@pytest.mark.slow
def test_100_segments_give_little_bias_and_honest_intervals(positions):
    table = filter_table([0, 1], segments=100, positions=positions)
    assert table.groupby("shape").error.mean().abs().max() < 0.03
    assert table.groupby("shape").covered.mean().min() >= 0.9


def test_stopping_at_a_precision_gives_little_bias_and_honest_intervals(stopped):
    assert stopped.groupby("shape").error.mean().abs().max() < 0.02
    assert stopped.groupby("shape").covered.mean().min() >= 0.9


def test_audio_goes_to_the_durations_that_decide():
    result = measure(boxcars(0.2), durations=None, precision=0.03)
    segments = result.dataset.segments
    assert result.summary().half_width.item() <= 0.03
    assert segments.sel(duration=0.14, method="nearest") > 10 * segments[-1]
    assert segments.min() >= 36
    assert len(segments) < 12
    assert median_window(result) == pytest.approx(boxcar_window(0.2), rel=0.02)


@pytest.mark.parametrize("block", [None, 20.0])
def test_a_position_code_does_not_move_windows(block):
    plain = boxcars(0.2)

    def respond(samples):
        return {"plain": plain(samples), "placed": position_code(plain(samples))}

    result = measure(respond, wrap={"block": block})
    windows = result.to_dataframe().pivot(index="unit", columns="layer", values="window_ms")
    np.testing.assert_allclose(windows.placed, windows.plain, rtol=1e-3)
    assert median_window(result) == pytest.approx(boxcar_window(0.2), rel=0.03)


@pytest.mark.parametrize("period", [2, 50, 800])
def test_a_faint_periodic_position_in_one_unit_is_noticed(period):
    def respond(samples):
        response = boxcars()(samples)
        response[..., 3] += 0.3 * torch.cos(2 * torch.pi * torch.arange(response.shape[1]) / period)
        return response

    assert measure(respond, segments=50).dataset.orders == "slots"


@pytest.mark.parametrize("width", [0.2, 0.9, 1.9])
def test_margins_cover_the_model_and_no_more(width):
    run = measure(boxcars(width), segments=50).dataset
    assert run.orders == "free"
    assert 0.8 * width <= run.margin <= 1.3 * width


def test_two_peaks_are_not_read_in_the_valley_between():
    # An echo: each of two 100 ms boxcars, 500 ms apart, carries half of the variance.
    echo = np.concatenate([np.ones(100), np.zeros(400), np.ones(100)])
    peak = measure(filters(echo), segments=2000).dataset.peak.sel(duration=0.16)
    assert peak.mean() == pytest.approx(0.5, abs=0.03)


def test_as_published_is_the_papers_design():
    result = measure(boxcars(0.2), as_published=True, segments=1000)
    run = result.dataset
    assert (run.orders, run.block, run.margin) == ("free", 48, 8)
    np.testing.assert_array_equal(run.peak, result.curves("output").max("lag"))
    assert median_window(result) == pytest.approx(boxcar_window(0.2), rel=0.04)


def test_as_published_says_when_positions_count_as_context():
    result = measure(lambda x: position_code(boxcars()(x)), as_published=True, segments=100)
    assert any("place in its input" in note for note in result.notes)


def test_another_threshold_needs_no_new_run():
    result = measure(boxcars(0.2), segments=2000)
    expected = analytic_window(envelope("flat", 0.2), threshold=0.5)
    assert median_window(result.at_threshold(0.5)) == pytest.approx(expected, rel=0.03)
    assert result.dataset.threshold == 0.75


@pytest.mark.parametrize("offset", [0, 0.013, -0.3])
def test_lags_are_time_stamps_from_a_second_before_to_a_second_after(offset):
    result = measure(boxcars(0.2), wrap={"offset": offset}, segments=2000)
    curve = result.curves("output").sel(stretch=1, duration=0.4).mean("unit").dropna("lag")
    assert curve.lag[[0, -1]].values == pytest.approx([-1, 1.4], abs=0.011)
    # The boxcar ends at its frame, so it is half inside 100 ms after the onset and the offset.
    centre = (curve * curve.lag).sum() / curve.sum()
    assert centre == pytest.approx(0.3 + offset, abs=0.01)
