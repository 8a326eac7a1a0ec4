"""Invariants of the stimuli and of the moments taken from them."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from known import RATE, white_noise

from earspan.analyses.windows.design import Design
from earspan.analyses.windows.estimate import crossing, smoother
from earspan.analyses.windows.moments import reduce
from earspan.analyses.windows.options import PAPER_DURATIONS
from earspan.analyses.windows.stimuli import Stimuli
from earspan.inputs.audio.pool import Pool, choose_pieces
from earspan.inputs.audio.recordings import find_recordings
from earspan.inputs.audio.splicing import join
from earspan.stats.correlations import pearson

NOISE = find_recordings(white_noise(), RATE)[0]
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
    lambda d: st.sampled_from([replace(d, excerpt=e) for e in [None, 0, 250][: 1 + 2 * d.slots]])
)


@given(st.integers(0, 20), st.integers(20, 50), st.integers(1, 5))
def test_the_crossfade_is_complementary(crossfade, duration, count):
    joined = join(np.ones((2, count, duration + crossfade), np.float32), crossfade)
    np.testing.assert_allclose(joined, np.ones((2, count * duration)), rtol=1e-6)


@given(designs, st.integers(1, 60), st.integers(1, 3000))
def test_rounds_score_at_least_the_segments_asked_for(design, duration, segments):
    assert sum(each.segments for each in design.rounds(duration, 0, segments)) >= segments


@given(designs, st.integers(2, 60), st.integers(0, 99))
def test_a_segment_is_the_same_sound_in_both_orders(design, duration, seed):
    (round_,) = design.rounds(duration, 0, 1)
    blocks, layout = Stimuli(design, POOL, seed).build(round_)
    kept = blocks[:, design.kept.start * design.tick : design.kept.stop * design.tick]
    inside = np.arange(5, duration * design.tick - 5)
    first, second = (
        order[onsets[:, None] * design.tick + inside]
        for order, onsets in zip(kept.reshape(2, -1), layout.onsets, strict=True)
    )
    np.testing.assert_array_equal(first, second)
    assert len(first) == round_.segments
    assert not np.array_equal(*kept.reshape(2, -1))


@given(designs, st.integers(2, 60), st.integers(0, 99))
def test_moments_give_the_correlation_of_the_segment_aligned_matrices(design, duration, seed):
    (round_,) = design.rounds(duration, 0, 1)
    _, layout = Stimuli(design, POOL, seed).build(round_)
    response = np.random.default_rng(seed).normal(
        5, 1, (2, design.blocks(round_), len(design.kept), 1)
    )
    lags = range(-10, duration + 10)
    found = pearson(reduce(torch.tensor(response).flatten(0, 1), layout, 1, lags).by_lag)

    if design.slots:
        response -= response.mean(1, keepdims=True)
    first, second = (
        order[: layout.rows * layout.period].take(onsets[:, None] + np.array(lags), mode="wrap")
        for order, onsets in zip(response.reshape(2, -1), layout.onsets, strict=True)
    )
    expected = [np.corrcoef(a, b)[0, 1] for a, b in zip(first.T, second.T, strict=True)]
    np.testing.assert_allclose(found[:, 0], expected, atol=1e-5)


def test_a_crossing_is_linear_between_durations():
    curves = np.array([[0.5, 0.8, 0.1], [0.7, 0.9, 0.2], [0.9, 0.7, 0.3]])
    assert crossing(np.array([1.0, 2, 4]), curves, 0.75) == pytest.approx([2.5, 0, np.inf])


@given(st.floats(0.12, 0.6), st.lists(st.integers(48, 9999), min_size=23, max_size=23))
def test_pooling_leaves_a_parabola_as_it_is(bandwidth, segments):
    x = np.log(PAPER_DURATIONS)
    curve = 0.9 + 0.1 * x - 0.02 * x**2
    pooled = smoother(np.array(PAPER_DURATIONS), np.array(segments), bandwidth) @ curve
    np.testing.assert_allclose(pooled, curve, atol=1e-6)
