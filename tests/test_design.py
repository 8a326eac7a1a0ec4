"""Invariants of the stimuli and of the moments taken from them."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from known import RATE, white_noise

import earspan
from earspan.analyses.windows.design import Design, round_durations
from earspan.analyses.windows.moments import Lags, Onsets, reduce
from earspan.analyses.windows.options import PAPER_DURATIONS
from earspan.analyses.windows.rounds import plan_rounds
from earspan.analyses.windows.stimuli import Stimuli
from earspan.inputs.audio.pool import Pool, choose_pieces
from earspan.inputs.audio.splicing import join
from earspan.runtime.bands import Band
from earspan.stats.correlations import pearson
from earspan.stats.crossings import crossing, crossing_weights
from earspan.stats.peaks import box_centres, boxed
from earspan.stats.pooling import smoother

NOISE = earspan.load_corpus(white_noise(), sample_rate=RATE).recordings
POOL = Pool(NOISE, choose_pieces(NOISE, 1e9, 0), sample_rate=RATE)
designs = st.builds(
    Design,
    sample_rate=st.just(RATE),
    tick=st.sampled_from([10, 13, 20]),
    block=st.just(5200),
    crossfade=st.sampled_from([0, 5, 10]),
    margin=st.integers(12, 40),
    slots=st.booleans(),
).flatmap(
    lambda d: st.sampled_from(
        [
            replace(d, excerpt=excerpt, coarsest_hop=hop)
            for excerpt in [None, 0, 250][: 1 + 2 * d.slots]
            for hop in (None, d.tick)
        ]
    )
)


def rounded(design, milliseconds):
    whole = design.coarsest_hop is None
    (duration,) = round_durations([milliseconds / RATE], RATE, design.tick, 10, whole_ticks=whole)
    return duration


@given(st.integers(0, 20), st.integers(20, 50), st.integers(1, 5))
def test_the_crossfade_is_complementary(crossfade, duration, count):
    joined = join(np.ones((2, count, duration + crossfade), np.float32), crossfade)
    np.testing.assert_allclose(joined, np.ones((2, count * duration)), rtol=1e-6)


@given(designs, st.integers(10, 600), st.integers(1, 3000))
def test_rounds_score_at_least_the_segments_asked_for(design, duration, segments):
    rounds = plan_rounds(design, rounded(design, duration), 0, segments)
    assert sum(each.segments for each in rounds) >= segments


@given(designs, st.integers(25, 600), st.integers(0, 99), st.sampled_from([1, 300]))
def test_a_segment_is_the_same_sound_at_the_same_phase_in_both_orders(design, duration, seed, more):
    duration = rounded(design, duration)
    round_ = plan_rounds(design, duration, 0, more)[-1]
    blocks, layout = Stimuli(design, POOL, seed).build(round_)
    kept = blocks[:, design.kept.start * design.tick : design.kept.stop * design.tick]
    inside = np.arange(5, duration - 5)
    first, second = (
        order[: layout.rows * layout.period].take(onsets[:, None] + inside, mode="wrap")
        for order, onsets in zip(kept.reshape(2, -1), layout.onsets, strict=True)
    )
    np.testing.assert_array_equal(first, second)
    np.testing.assert_array_equal(*layout.onsets % design.tick)
    assert len(first) == round_.segments
    assert not np.array_equal(*kept.reshape(2, -1))


@pytest.mark.parametrize("slots", [False, True])
@pytest.mark.parametrize("duration", [20, 30, 45, 160])
def test_short_segments_meet_every_phase_about_equally(slots, duration):
    design = Design(RATE, 20, 16_000, 20, 51, slots, coarsest_hop=20)
    layouts = [
        Stimuli(design, POOL, 0).build(each)[1] for each in plan_rounds(design, duration, 0, 1)
    ]
    phases, counts = np.unique(np.hstack([x.onsets[0] for x in layouts]) % 20, return_counts=True)
    assert phases.tolist() == [0, 5, 10, 15]
    assert counts.max() <= 1.1 * counts.min()


@given(st.integers(80, 400), st.integers(0, 99), st.sampled_from([(1, 8), (9999, 24)]))
def test_in_slots_no_segment_meets_its_old_neighbours(duration, seed, size):
    design = Design(RATE, 20, 30_000, 0, 51, slots=True)
    duration = rounded(design, duration)
    round_ = plan_rounds(design, duration, 0, size[0])[0]
    blocks, layout = Stimuli(design, POOL, seed).build(round_)
    assert len(blocks) == size[1]
    for side in (-duration // 2, duration + duration // 2):
        first, second = np.take_along_axis(blocks.reshape(2, -1), layout.onsets + side, 1)
        assert (first == second).mean() < 0.002  # a stretch of sound may be drawn twice


@given(designs, st.integers(25, 600), st.integers(0, 99), st.sampled_from([1, 300]))
def test_moments_give_the_correlation_of_the_segment_aligned_matrices(design, duration, seed, more):
    duration = rounded(design, duration)
    round_ = plan_rounds(design, duration, 0, more)[-1]
    _, layout = Stimuli(design, POOL, seed).build(round_)
    response = np.random.default_rng(seed).normal(
        5, 1, (2, round_.blocks(design), len(design.kept))
    )
    band = Band(1, design.tick / RATE, 0, 0, False, {}, np.arange(1))
    lags = Lags.of(design, duration, band)._replace(frames=range(-10, duration // design.tick + 10))
    onsets = Onsets.of(layout, design.tick, band, lags.phases)
    rows = onsets.by_row(torch.tensor(response).flatten(0, 1)[..., None])
    moments = reduce(rows, onsets, lags, torch.tensor([15 * lags.phases]))

    by_place = response.reshape(2, -1)[:, : layout.rows * layout.period // design.tick]
    by_place = by_place.reshape(2, layout.teams, layout.rows // layout.teams, -1)
    centred = (by_place - by_place.mean(2, keepdims=True)).reshape(2, -1)
    frames, late = np.divmod(
        np.floor(layout.onsets / design.tick * lags.phases + 0.5001), lags.phases
    )
    a, b = (
        order.take(starts.astype(int)[:, None] + np.array(lags.frames), mode="wrap")
        for order, starts in zip(centred, frames, strict=True)
    )
    for phase in np.unique(late).astype(int):
        own = late[0] == phase
        expected = (a * b)[own].sum(0) / np.sqrt((a * a)[own].sum(0) * (b * b)[own].sum(0))
        found = pearson(moments.by_lag)[lags.phases - 1 - phase :: lags.phases, 0]
        np.testing.assert_allclose(found, expected, atol=1e-5)
    # The groups hold the same sums as the totals do, in the boxes around the chosen lag.
    boxes = boxed(moments.by_lag, lags.box)[:, 15 * lags.phases + np.array(box_centres(lags.box))]
    np.testing.assert_allclose(moments.by_group.sum(2), boxes, rtol=1e-4, atol=1e-3)


@given(st.floats(0.1, 10), st.floats(0, 1), st.sampled_from(["flat", "decay", "power law"]))
def test_a_curved_crossing_is_exact_on_durations_that_double(window, offset, shape):
    durations = window * 2 ** (np.arange(-3, 3) + offset)
    x = durations / window
    curve = {
        "flat": np.minimum(0.75 * x, 1),
        "decay": 1 - 0.25**x,
        "power law": 1 - 1 / (1 + 3 * x),
    }
    (found,) = crossing(durations, curve[shape][:, None], 0.75, origin=0)
    assert found == pytest.approx(window, rel=0.002)


def test_some_point_always_counts_at_a_crossing():
    leap = np.array([[-0.2], [1.0]])
    assert crossing_weights(np.array([1.0, 5]), leap, 0.75, origin=0).sum() == pytest.approx(1)


def test_a_crossing_is_linear_between_durations():
    curves = np.array([[0.5, 0.8, 0.1], [0.7, 0.9, 0.2], [0.9, 0.7, 0.3]])
    assert crossing(np.array([1.0, 2, 4]), curves, 0.75) == pytest.approx([2.5, 0, np.inf])


@given(st.floats(0.12, 0.6), st.lists(st.integers(48, 9999), min_size=23, max_size=23))
def test_pooling_leaves_a_parabola_as_it_is(bandwidth, segments):
    x = np.log(PAPER_DURATIONS)
    curve = 0.9 + 0.1 * x - 0.02 * x**2
    pooled = smoother(np.array(PAPER_DURATIONS), np.array(segments), bandwidth) @ curve
    np.testing.assert_allclose(pooled, curve, atol=1e-6)
