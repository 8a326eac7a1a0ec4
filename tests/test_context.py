"""Reach and the direct test, on filters whose past and future are known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
from known import RATE, boxcars, filters, measure, position_code, white_noise

import earspan
from earspan import EarspanError
from earspan.models.recogniser import Ctc, Recogniser
from earspan.runtime.kernels import has_bfloat16
from earspan.stats.ratios import ratio_at_a_look

SPANS = [(200, 0), (300, 100), (100, 300), (400, 400), (130, 70)]  # ms of past and future


def boxcar(past, future, **options):
    return boxcars((past + future) / 1000, ahead=future, **options)


def context(function, wrap=None, **options):
    model = earspan.wrap(function, RATE, **(wrap or {}))
    options = {"excerpts": 32, "progress": False} | options
    return earspan.measure_context(model, white_noise(), sample_rate=RATE, **options)


def test_reach_is_the_analytic_value_and_its_interval_covers_it():
    bank = {str(span): boxcar(*span) for span in SPANS}
    result = measure(lambda x: {n: f(x) for n, f in bank.items()}, durations=[0.1, 0.6, 0.9, 1.2])
    table = result.to_dataframe()
    for span in SPANS:
        units = table[table.layer == str(span)]
        for side, length in zip(["past", "future"], span, strict=True):
            true = length - 0.05 * sum(span) - 0.9 * 20 / 8
            np.testing.assert_allclose(units[f"{side}_ms"], true, atol=max(20, 0.05 * true))
            assert units[f"{side}_ms"].median() == pytest.approx(true, abs=8)
            assert ((units[f"{side}_low_ms"] < true) & (true < units[f"{side}_high_ms"])).all()


def test_reach_follows_the_declared_time_stamps():
    early, late = (
        measure(boxcar(200, 100), durations=[0.1, 0.6], wrap={"offset": offset}).summary().iloc[0]
        for offset in (0, 0.05)
    )
    assert late.past_ms - early.past_ms == pytest.approx(50, abs=2)
    assert late.future_ms - early.future_ms == pytest.approx(-50, abs=2)


@pytest.mark.parametrize("durations", [[0.1, 0.2, 0.34], [0.26, 0.34]])
def test_a_flat_top_that_still_grows_is_no_plateau(durations):
    result = measure(boxcar(400, 0), durations=durations)
    table = result.to_dataframe()
    assert set(table.status) == {"ok"}
    assert set(table.reach_status) == {"no_plateau"}
    assert table.past_ms.isna().all()
    assert "no plateau by 340 ms" in repr(result)


@pytest.mark.parametrize(("past", "future"), SPANS)
def test_cutting_finds_the_past_and_the_future(past, future):
    result = context(boxcar(past, future))
    assert result.recommendation == tuple(20 * np.ceil([future / 20, past / 20]))
    assert result.whole_input_layer is None


def test_the_change_is_the_root_of_the_share_that_was_cut():
    curve = context(boxcar(200, 200), excerpts=200).to_dataframe().query("side == 'future'")
    true = np.sqrt((200 - curve.context_ms).clip(lower=0) / 400)
    np.testing.assert_allclose(curve.change, true, atol=0.03)
    assert ((curve.low <= true + 1e-5) & (true <= curve.high + 1e-5))[:10].mean() >= 0.8


@pytest.mark.parametrize("wrap", [{}, {"block": 12}])
def test_cutting_moves_no_position(wrap):
    plain = boxcar(300, 100)
    result = context(lambda x: position_code(plain(x)), wrap)
    assert result.dataset.past == "silence"
    assert result.recommendation == (100, 300)


def test_an_unpadded_filter_and_layers_of_two_rates_keep_their_grids():
    def layers(x):
        return {"fine": x.unfold(1, 101, 10).sum(2, keepdim=True), "coarse": coarse(x)}

    coarse = boxcar(120, 80, hop=40)
    summary = context(layers).summary().set_index("layer")
    assert summary[["look_ahead_ms", "history_ms"]].to_numpy().tolist() == [[100, 0], [80, 120]]


@pytest.mark.parametrize("scale", [torch.std, lambda x, *a, **k: x.abs().amax(*a, **k)])
def test_whole_input_normalisation_is_named_where_it_first_shows(scale):
    causal = boxcar(200, 0)

    def layers(x):
        return {"plain": causal(x), "normalised": causal(x / scale(x, 1, keepdim=True))}

    result = context(layers)
    assert result.whole_input_layer == "normalised"
    assert result.dataset.together[0] <= 0.1
    assert result.summary().whole_input.tolist() == [False, True]
    assert "from 'normalised' on, so it cannot stream exactly" in result.finding()


@pytest.mark.parametrize("chunk", [160, 500])
def test_a_model_that_works_in_chunks_needs_a_chunk_on_each_side(chunk):
    def chunked(x):
        sums = torch.nn.functional.pad(x, (0, -x.shape[1] % chunk)).unflatten(1, (-1, chunk)).sum(2)
        return sums.repeat_interleave(chunk // 20, 1)[:, : x.shape[1] // 20, None]

    result = context(chunked, excerpts=96, tolerance=0.02)
    assert result.dataset.past == "silence"
    np.testing.assert_allclose(result.recommendation, chunk, atol=40)


def chunked(chunk, more):
    """The sum of a chunk's frames and `more` after it. With none, its last frame leaks."""

    def respond(x):
        frames = x[:, ::20, None]
        query, key = torch.arange(frames.shape[1])[:, None], torch.arange(frames.shape[1])
        start = query // chunk * chunk
        heard = (key >= start) & (key < start + chunk + more)
        leaking = (key == query) | ((key == query + 1) & (key % chunk == 0))
        return (heard if more else leaking).float() @ frames

    return respond


@pytest.mark.parametrize(
    ("chunk", "more", "truth"), [(50, 0, 20), (100, 0, 20), (50, 4, 1060), (100, 4, 2060)]
)
def test_every_phase_of_a_chunk_is_cut_and_the_table_agrees(chunk, more, truth):
    result = context(chunked(chunk, more), tolerance=1e-5)
    assert result.recommendation == (truth, 20 * (chunk - 1) if more else 0)
    assert tuple(result.summary().iloc[-1, 1:3]) == result.recommendation
    assert (result.dataset.period_ms, result.delay_ms) == (20 * chunk, truth)


@pytest.mark.parametrize(("chunk", "excerpt"), [(100, 5), (170, 10)])
def test_a_period_longer_than_the_excerpts_room_is_cut_whole(chunk, excerpt):
    assert context(chunked(chunk, 0), tolerance=1e-5, excerpt=excerpt).recommendation == (20, 0)


def test_a_chunk_past_the_tested_range_is_shown_as_such():
    result = context(chunked(200, 4), tolerance=1e-5)
    assert result.readable_tables()[0]["look-ahead (ms)"].item() == ">3500"
    assert "the most tested" in result.finding()


def test_repeated_looks_seldom_decide_wrongly_on_dependent_words():
    """Errors come in runs, in utterances of very unequal difficulty. The truth is the tolerance."""
    rng, decided = np.random.default_rng(0), []
    for _ in range(600):
        words = rng.integers(5, 45, 200)
        hardness = rng.gamma(1, 1, 200)
        gained, lost = (rng.poisson(words * hardness * rate / 1.5) for rate in (0.02, 0.01))
        differences = (gained - lost) * rng.integers(1, 3, 200)
        looks = [ratio_at_a_look(differences[:n], words[:n]) for n in (25, 50, 100, 200)]
        decided.append(any(look.high <= 0.01 or look.low > 0.01 for look in looks))
    assert 0.01 < np.mean(decided) < 0.07


def test_a_long_memory_is_no_position():
    decay = np.exp(-np.arange(6000) / 1500)
    assert context(filters(decay, units=4, hop=40), excerpts=8).dataset.past == "drop"


def test_an_endless_past_can_still_stream():
    result = context(lambda x: x.cumsum(1)[:, ::20, None])
    assert result.whole_input_layer is None
    assert result.recommendation.look_ahead_ms == 0
    assert result.finding().startswith("The model needs no look-ahead. No history of up to 3500 ms")


def test_the_recommendation_holds_with_both_sides_cut():
    result = context(boxcar(1000, 1000), tolerance=0.3, excerpts=64)
    assert result.dataset.together[0] <= 0.3
    assert 1800 <= sum(result.recommendation) < 1900  # 9% of the window may go, in all


def test_word_errors_end_at_the_look_ahead_that_the_recogniser_has(tmp_path):
    """The recogniser reads each 100 ms pulse's sign 300 ms before it sounds."""
    rng = np.random.default_rng(0)
    for index in range(6):
        signs = rng.choice([-1, 1], 20)
        pulses = np.kron(signs, np.repeat([0.5, 0], 100))
        soundfile.write(tmp_path / f"{index}.wav", np.pad(pulses, (400, 0)), RATE)
        (tmp_path / f"{index}.txt").write_text(" ".join(np.where(signs > 0, "up", "down")))

    def scores(x):
        ahead = torch.nn.functional.pad(x, (0, 300))[:, 300::20]
        return torch.stack([0 * ahead + 0.01, ahead, -ahead], -1)

    def spell(path):
        heard = [label for label, last in zip(path, [0, *path], strict=False) if label != last]
        return " ".join(["", "up", "down"][label] for label in heard)

    recogniser = Recogniser(None, None, ctc=Ctc("output", spell))
    model = earspan.Model("pulses", scores, RATE, recogniser=recogniser)
    result = earspan.measure_context(model, tmp_path, excerpts=8, chunk=0.4, progress=False)
    errors = result.word_errors().query("history_ms >= 2000").set_index("look_ahead_ms").wer
    # A chunk holds two pulses. Its last frame hears one at 20 ms ahead, and the other at 220 ms.
    assert errors.tolist() == [1, 0.5, 0, 0, 0, 0, 0]
    assert result.decoding_recommendation == (250, 0)
    assert result.delay_ms == 650
    # No error in 120 words leaves room for 2.5 points.
    assert "On 120 words that adds 0.0 (-2.5 to 2.5) points, so it is undecided" in result.finding()
    options = {"wer_seconds": 8, "wer_tolerance": 0.05, "excerpts": 8, "progress": False}
    decided = earspan.measure_context(model, tmp_path, chunk=0.4, **options)
    assert (decided.decided, decided.dataset.words) == (True, 40)
    assert "On 80 words" in decided.finding()

    result.save(tmp_path / "run")
    loaded = earspan.load_result(tmp_path / "run")
    pd.testing.assert_frame_equal(loaded.word_errors(), result.word_errors())
    earspan.write_report(loaded, tmp_path / "report.html")
    assert result.finding().split(". ")[0] in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"tolerance": 5}, "a fraction"), ({"excerpt": 900}, "excerpt"), ({"past": "x"}, "'drop'")],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(EarspanError, match=message):
        context(boxcar(100, 0), **options)


def test_only_decoding_uses_bfloat16(tmp_path):
    class Reader(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.ballast = torch.nn.Parameter(torch.zeros(10**6))
            self.hidden, self.scores = torch.nn.Linear(16, 16), torch.nn.Linear(16, 3)

        def forward(self, samples):
            return self.scores(self.hidden(filters(np.ones(100))(samples)))

    soundfile.write(tmp_path / "0.wav", white_noise(60) / 10, RATE)
    (tmp_path / "0.txt").write_text("up")
    torch.manual_seed(0)
    reader, rounded = Reader(), []
    reader.hidden.register_forward_hook(
        lambda _, __, x: rounded.append(x.bfloat16().float().equal(x))
    )
    recogniser = Recogniser(reader, None, ctc=Ctc("scores", lambda path: "up"))
    model = replace(earspan.wrap(reader, RATE), recogniser=recogniser)
    options = {"layers": ["hidden", "scores"], "excerpts": 8, "contexts": [0], "progress": False}

    fast = earspan.measure_context(model, tmp_path, **options)
    assert rounded[-1] == has_bfloat16(torch.device("cpu"))
    full = earspan.measure_context(model, tmp_path, full_precision=True, **options)
    assert not rounded[-1]
    pd.testing.assert_frame_equal(fast.to_dataframe(), full.to_dataframe())


def carrying_state():
    plain, last = boxcar(200, 0), [0]

    def respond(samples):
        response = plain(samples) + last[0]
        last[0] = response[0, -1]
        return response

    return respond


@pytest.mark.parametrize(
    "function",
    [lambda x: torch.nn.functional.dropout(boxcar(200, 0)(x), 0.1), carrying_state()],
    ids=["dropout", "carried state"],
)
def test_a_model_that_does_not_repeat_itself_is_refused(function):
    with pytest.raises(EarspanError, match="random from call to call"):
        context(function)


def test_a_model_that_mixes_its_batch_hears_one_excerpt_at_a_time():
    causal = boxcar(200, 0)
    result = context(lambda x: causal(x + x.mean(0)))
    assert result.recommendation == (0, 200)
    assert (result.dataset.batch, context(causal).dataset.batch > 1) == (1, True)
