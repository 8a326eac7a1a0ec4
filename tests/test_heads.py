"""What each head does and which ones time words, on attention that was planted."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from known import RATE, measure, white_noise
from torch import nn
from transformers.models.whisper import generation_whisper as theirs

import earspan
from earspan import EarspanError
from earspan.analyses.attention.alignment import choose_heads, scores_of
from earspan.analyses.attention.boundaries import Boundaries
from earspan.analyses.attention.maps import Head, Heard, Maps
from earspan.analyses.attention.paths import path_starts, sharpened
from earspan.analyses.attention.traits import traits_of
from earspan.inputs.corpus.alignments import Word
from earspan.models.capture import self_attention


@given(st.integers(2, 12), st.integers(4, 40), st.integers(0, 99))
def test_tokens_start_where_transformers_starts_them(steps, frames, seed):
    weights = torch.rand(1, 3, steps, frames, generator=torch.Generator().manual_seed(seed))
    scores = (weights - weights.mean(2, keepdim=True)) / weights.std(2, False, keepdim=True)
    mean = theirs._median_filter(scores, 7).mean(1)[0].double().numpy()
    ours = np.mean([sharpened(each) for each in weights[0].numpy()], axis=0)
    np.testing.assert_allclose(ours, mean, atol=1e-5)

    untied = np.random.default_rng(seed).standard_normal((steps, frames))
    rows, columns = theirs._dynamic_time_warping(-untied)
    assert path_starts(untied[None])[0].tolist() == columns[np.diff(rows, prepend=-1) > 0].tolist()


def spoken(with_words):
    """Heads that attend a token early, on time, a token late, and to nothing much."""
    rng, maps = np.random.default_rng(0), Maps([])
    for number in range(20):
        letters = rng.integers(1, 9, 15)
        edges = np.r_[0, np.cumsum(3 * letters + rng.integers(2, 7, 15))]
        token = np.searchsorted(edges, np.arange(edges[-1]), side="right") - 1
        heads = [token == np.arange(15)[:, None] + late for late in (-1, 0, 1)]
        sharpness = np.array([20, 8, 20, 0])[:, None, None]
        weights = sharpness * np.array([*heads, heads[0]]) + rng.random((4, 15, edges[-1]))
        texts = ["abcdefgh"[:count] for count in letters]
        words = [Word(0.02 * edges[n], 0.02 * edges[n + 1], x, ()) for n, x in enumerate(texts)]
        heard = Heard(0.02 * edges[-1], tuple(f" {x}" for x in texts), words if with_words else ())
        maps.add(number, "", [(weights / weights.sum(2, keepdims=True), None, None)], heard)
    return maps


@pytest.mark.parametrize(("with_words", "basis"), [(False, "lengths"), (True, "boundaries")])
def test_the_head_that_is_on_time_is_chosen_over_sharper_ones(with_words, basis):
    heads, found_basis = choose_heads(spoken(with_words), range(15))
    assert (heads[0], found_basis) == ((0, 1), basis)
    scores = scores_of(spoken(True), {"chosen": heads, "late": [Head(0, 2)]}, range(15, 20))
    assert scores.within_50ms[0] > 0.95 > 0.1 > scores.within_50ms[1]
    assert scores.boundaries.tolist() == [70, 70]


def test_a_boundary_may_lie_anywhere_in_a_pause_and_needs_both_its_words():
    tokens = [" It", "'s", " a", " dog", ",", " 2", " cats"]
    times = [(0, 1, "it's"), (1.5, 2, "a"), (2, 3, "dog"), (3, 4, "two"), (4, 5, "cats")]
    boundaries = Boundaries.between(tokens, [Word(*each, ()) for each in times])
    assert boundaries.steps.tolist() == [2, 3]
    np.testing.assert_allclose(boundaries.errors(np.array([0, 0, 1.2, 2.1, 0, 0, 0])), [0, 0.1])


def test_a_band_and_a_fixed_frame_have_the_numbers_of_their_arithmetic():
    offsets = np.arange(400) - np.arange(400)[:, None]
    weights = 0.7 * ((offsets >= -11) & (offsets <= 4)) / 16
    weights[:, 0] += 0.3
    traits = traits_of([weights.astype("f4")], [np.arange(400.0)], 20)
    assert traits["fixed_share"] == pytest.approx(0.3, abs=0.01)
    assert traits["back_ms"] == pytest.approx(9.5 * 20, abs=10)  # an eighth of 16 frames is cut
    assert traits["ahead_ms"] == pytest.approx(2.5 * 20, abs=10)
    assert traits_of([np.eye(50, dtype="f4")], [np.arange(50.0)], 20)["fixed_share"] == 0


class Banded(nn.Module):
    """Two heads that attend about evenly to the last 8 frames, and to the next 16."""

    def forward(self, frames):
        offsets = torch.arange(frames.shape[1]) - torch.arange(frames.shape[1])[:, None]
        allowed = torch.stack([(offsets > -8) & (offsets <= 0), (offsets >= 0) & (offsets < 16)])
        scores = (frames @ frames.mT)[:, None] / 100 - 30 * ~allowed
        return (scores.softmax(-1) @ frames[:, None]).sum(1)


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.block = Banded()

    def forward(self, samples):
        return self.block(samples.unfold(1, 20, 20)[..., :4])


def test_an_encoders_spans_stand_beside_its_windows_and_every_head_has_a_map(tmp_path):
    model = earspan.wrap(Encoder(), RATE)
    measure(Encoder(), durations=[0.1, 0.3, 0.9], segments=100).save(tmp_path)
    audio = [white_noise(3, seed=seed) for seed in range(6)]
    job = {"sample_rate": RATE, "history": 1, "cells": 1000, "progress": False}
    result = earspan.explain_attention(model, audio, windows=tmp_path, **job)
    heads = result.summary()
    np.testing.assert_allclose(heads.span_ms, [6 * 20, 12 * 20], atol=40)
    np.testing.assert_allclose(heads.ahead_ms, [-20, 13 * 20], atol=20)
    assert heads.window_ms.tolist() == [earspan.load_result(tmp_path).summary().median_ms[0]] * 2
    assert result.example_map(0, 0).seconds.max() == pytest.approx(3, abs=0.05)
    assert result.example_map(0, 1).shape[0] <= 200
    assert "1 step back (20 ms)" in result.rules().rule[0]
    earspan.write_report(result, tmp_path / "report.html")
    with pytest.raises(EarspanError, match="need a decoder's attention"):
        result.alignment_heads()
    with pytest.raises(EarspanError, match="no decoder"):
        earspan.find_alignment_heads(model, audio, sample_rate=RATE)


def test_heads_outside_the_measured_layers_get_no_window():
    network = Encoder()
    network.block = nn.Sequential(Banded(), Banded())
    model = earspan.wrap(network, RATE)
    found = self_attention(model, torch.randn(2000), blocks=["block.1"])
    assert [each.block for each in found] == ["", "block.1"]


def test_tokens_of_one_length_are_not_chosen_by_their_lengths():
    maps = spoken(False)
    maps.heard[:] = [each._replace(tokens=("a",) * 15) for each in maps.heard]
    assert choose_heads(maps, range(15)).basis == "concentration"


@pytest.mark.slow
def test_whisper_tiny_gets_a_list_that_fits_tokens_lengths_better_than_its_own(data, tmp_path):
    files = sorted((data / "librispeech" / "train-clean-100").rglob("*.flac"))[::14]
    job = {"language": "en", "progress": False}
    result = earspan.find_alignment_heads("openai/whisper-tiny", files, **job)
    chosen, shipped = result.alignment_scores().length_fit
    assert chosen > shipped > 0.2
    assert {layer for layer, _ in result.alignment_heads()} & {2, 3}
    result.save(tmp_path)
    assert earspan.load_result(tmp_path).alignment_heads() == result.alignment_heads()
    earspan.write_report(result, tmp_path / "report.html")
