"""Attention trees on matrices whose structure is known."""

import logging
import os
import subprocess
import sys
import textwrap
import time

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import earspan
from earspan import EarspanError
from earspan.analyses.attention.examples import neighbourhoods
from earspan.analyses.attention.forest import ForestSettings
from earspan.analyses.attention.growers import start_growers
from earspan.analyses.attention.levels import deciles, levels_of
from earspan.analyses.attention.traits import entropy, monotonicity


def matrices(lag=None, count=60, seed=0, shares=True):
    """Each cell's logit correlates by 0.9 with that `lag` rows before, or with nothing."""
    rng, found = np.random.default_rng(seed), []
    for _ in range(count):
        logits = rng.standard_normal((rng.integers(10, 50), rng.integers(20, 160)))
        for step in range(lag, len(logits)) if lag else []:
            logits[step] = 0.9 * logits[step - lag] + np.sqrt(1 - 0.81) * logits[step]
        weights = np.exp(logits)
        found.append(weights / weights.sum(1, keepdims=True) if shares else weights)
    return found


AGREEMENT = 1 - np.arccos(0.9) / np.pi  # how often two such normals have one sign


def explain(source, **options):
    options = {"history": range(1, 6), "cells": 10_000, "progress": False} | options
    return earspan.explain_attention(source, **options)


def accuracy(result, features):
    return result.to_dataframe().query("features == @features").set_index("history").accuracy


@pytest.fixture(scope="module")
def third():
    return explain(matrices(lag=3))


def test_accuracy_jumps_and_influence_peaks_at_the_planted_lag(third):
    history = accuracy(third, "history")
    np.testing.assert_allclose(history[[1, 2]], 0.5, atol=0.03)
    np.testing.assert_allclose(history[[3, 4, 5]], AGREEMENT, atol=0.02)
    influence = third.influence().set_index("lag")
    assert influence.impurity.idxmax() == 3
    assert influence.permutation[3] > 0.3 > 0.02 > influence.permutation.drop(3).abs().max()
    assert third.summary().steps_that_matter.item() == 3
    assert third.rules().rule.str.contains("3 steps back, the weight on this same sound was").all()
    assert third.rules().precision[:2].min() > 0.9  # the two tails
    assert third.claims().verdict.tolist()[::2] == ["not tested", "does not hold"]


def test_copying_scores_the_agreement_of_neighbouring_rows():
    result = explain(matrices(lag=1, shares=False), history=1)
    assert accuracy(result, "copy")[1] == pytest.approx(AGREEMENT, abs=0.015)
    assert accuracy(result, "position")[1] == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("shares", [True, False])
def test_independent_rows_are_at_chance_whatever_their_lengths(shares):
    result = explain(matrices(shares=shares), history=[1, 4])
    np.testing.assert_allclose(result.to_dataframe().accuracy, 0.5, atol=0.025)
    np.testing.assert_allclose(result.influence().impurity, 0.25, atol=0.025)
    assert result.influence().permutation.abs().max() < 0.02
    assert "holds" not in set(result.claims().verdict)
    np.testing.assert_allclose(result.top_level().accuracy[:2], 0.9, atol=0.015)


def test_where_each_row_copies_the_one_before_history_gains_nothing_over_copying():
    copies = [np.repeat(each[:1], len(each), axis=0) for each in matrices(count=30)]
    result = explain(copies, history=[1, 4])
    assert (accuracy(result, "copy") == 1).all()
    assert result.summary().gain.item() <= 0


def test_a_head_that_favours_fixed_frames_in_no_order_is_not_chosen_and_upholds_no_claim():
    rng, moving = np.random.default_rng(1), matrices(lag=1, count=40, shares=False)
    fixed = [np.exp(rng.standard_normal(x.shape) + rng.standard_normal(x.shape[1])) for x in moving]
    both = explain([np.stack(pair) for pair in zip(fixed, moving, strict=True)], history=[1, 4])
    assert both.studied == [(0, 1)]
    assert "states" not in set(both.to_dataframe().features)
    alone = explain(fixed)
    assert accuracy(alone, "history")[5] > accuracy(alone, "copy")[5] + 0.04
    assert abs(alone.summary().order_gain.item()) < 0.02
    assert "holds" not in set(alone.claims().verdict)


def test_a_first_row_unlike_the_others_is_no_order():
    rng = np.random.default_rng(0)
    logits = 0.5 * rng.standard_normal((100, 25, 60)) + rng.standard_normal((100, 1, 60))
    logits[:, 0] = rng.standard_normal((100, 60))
    weights = np.exp(logits) / np.exp(logits).sum(2, keepdims=True)
    result = earspan.explain_attention(weights, history=[1, 4], cells=20_000, progress=False)
    assert abs(result.summary().order_gain.item()) < 0.005
    assert "holds" not in result.claims().verdict.tolist()


def test_rows_cut_from_a_longer_softmax_or_under_a_mask_are_at_chance():
    rng = np.random.default_rng(0)
    cut = [rng.dirichlet(np.ones(400), 15)[:, :frames] for frames in range(30, 390, 6)]
    flat = [np.tril(rng.uniform(0.8, 1.2, (40, 40))) for _ in range(60)]
    causal = [each / each.sum(1, keepdims=True) for each in flat]
    band = [np.triu(np.tril(rng.random((40, 40)), 8), -8) for _ in range(60)]
    for source in (cut, causal, band):
        result = explain(source, history=2)
        np.testing.assert_allclose(result.to_dataframe().accuracy, 0.5, atol=0.025)
        assert result.summary().shuffled.item() == pytest.approx(0.5, abs=0.025)


def test_the_layers_that_transformers_gives_stay_layers():
    rng = np.random.default_rng(0)
    outputs = [tuple(rng.random((3, 1, 2, 20, 30))) for _ in range(6)]
    result = explain(outputs, history=1, cells=1000, heads=(2, 1), screen=False)
    assert (result.studied, result.dataset.utterances) == ([(2, 1)], 6)


def test_many_zeros_do_not_break_the_levels():
    sparse = [np.where(each > 1.7, each, 0) for each in matrices(lag=2, shares=False)]  # 70% zeros
    result = explain(sparse, history=[1, 2])
    assert accuracy(result, "majority")[1] == pytest.approx(0.7, abs=0.03)
    assert accuracy(result, "history")[2] > 0.85 > accuracy(result, "history")[1]


def test_the_published_protocol_is_inflated_by_padding_and_says_so():
    result = explain(matrices(), history=[2], as_published=True)
    assert accuracy(result, "history")[2] > 0.75
    assert "as published" in result.describe()
    assert any("inflated" in note for note in result.notes)


def test_the_screen_finds_the_telling_heads_and_logs_why(caplog):
    caplog.set_level(logging.INFO, "earspan")
    heads = [matrices(lag, count=20) for lag in (None, 2, None, 3, 2)]
    heads = [[each[::-1] if n == 2 else each for each in head] for n, head in enumerate(heads)]
    stacked = [np.stack(each) for each in zip(*heads, strict=True)]
    result = explain(stacked, history=[1, 4], cells=2000)
    assert sorted(result.studied) == [(0, 1), (0, 3), (0, 4)]
    assert result.summary().studied.tolist() == [False, True, False, True, True]
    assert "Studying layer 0 head 3 in full: order adds" in caplog.text
    assert "Weights of layer 0 head 0 are multiplied by their row's length" in caplog.text
    with pytest.raises(EarspanError, match="no layer 1 head 0"):
        explain(stacked, heads="1.0")


def test_files_and_padded_arrays_give_what_a_list_does(tmp_path):
    given = matrices(lag=1, count=8)
    padded = np.zeros((8, 60, 200))
    for index, each in enumerate(given):
        padded[index, : len(each), : each.shape[1]] = each
        np.save(tmp_path / f"{index}.npy", each)
    (tmp_path / ".hidden").mkdir()
    np.savez(tmp_path / ".hidden" / "all.npz", *given)
    sources = [given, padded, tmp_path, tmp_path / ".hidden" / "all.npz"]
    first, *others = (explain(each, history=1, cells=1000).to_dataframe() for each in sources)
    for other in others:
        pd.testing.assert_frame_equal(first, other)


def test_a_result_is_saved_whole_and_reported(third, tmp_path):
    third.save(tmp_path)
    table = pd.read_csv(tmp_path / "accuracy.csv")
    assert list(table) == ["layer", "head", "features", "history", "accuracy", "low", "high"]
    assert set(table.features) == {"history", "majority", "copy", "position"}
    loaded = earspan.load_result(tmp_path)
    assert repr(loaded) == repr(third)
    earspan.write_report(loaded, tmp_path / "report.html")
    assert "3 steps back" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (matrices(count=3), "needs at least 5"),
        ([each.T for each in matrices(count=6)], "Transpose"),
        ([np.stack([each, each]) for each in matrices(count=6)], "mean over heads"),
        ([np.array([[np.inf, 1.0], [1, 1]])] * 6, "infinite"),
        ((np.ones((1, 2, 9, 9)),) * 6, "layers of one utterance"),
        ([np.ones(9)] * 6, "must be numbers as"),
        (7, "a list of arrays"),
    ],
)
def test_matrices_that_would_mislead_are_refused(source, message):
    with pytest.raises(EarspanError, match=message):
        explain(source)


def test_a_pickle_in_a_npy_file_is_not_run(tmp_path):
    np.save(tmp_path / "ragged.npy", np.array([np.ones((2, 3)), np.ones(4)], object))
    with pytest.raises(EarspanError, match="savez"):
        explain(tmp_path / "ragged.npy")


@given(arrays(np.float32, (6, 10), elements=st.sampled_from([0, 0.25, 0.5, 1, 2, 3, 7])))
def test_levels_keep_the_order_of_weights(weights):
    levels = levels_of(weights, deciles([weights], np.random.default_rng(0))).ravel()
    assert 1 <= levels.min() <= levels.max() <= 10
    assert (np.diff(levels[weights.ravel().argsort()].astype(int)) >= 0).all()


def test_distinct_weights_fill_the_levels_evenly():
    weights = np.random.default_rng(0).permutation(1000).reshape(20, 50).astype(np.float32)
    edges = deciles([weights], np.random.default_rng(0))
    np.testing.assert_array_equal(levels_of(weights, edges), weights // 100 + 1)


@given(st.lists(st.tuples(st.integers(4, 9), st.integers(1, 15)), min_size=2, max_size=5))
def test_an_example_holds_the_cells_above_it_and_no_others(shapes):
    rng = np.random.default_rng(0)
    levels = [rng.integers(1, 11, shape, np.uint8) for shape in shapes]
    tested = np.arange(len(levels)) == 0
    ((train, test),) = neighbourhoods(levels, tested, 3, 10_000, rng)
    assert set(test.index) == {0} != set(train.index) & {0}
    assert len(train.level) + len(test.level) == sum((rows - 3) * size for rows, size in shapes)
    for past, level, index, step, frame in zip(
        train.past, train.level, train.index, train.step, train.frame, strict=True
    ):
        padded = np.pad(levels[index], ((3, 0), (5, 5)))
        assert level == levels[index][step, frame]
        np.testing.assert_array_equal(past, padded[step : step + 3, frame : frame + 11][::-1])


def test_entropy_and_monotonicity_of_plain_maps():
    assert (entropy([np.eye(9)]), monotonicity([np.eye(9)])) == (0, 1)
    assert entropy([np.ones((4, 9))]) == pytest.approx(1)
    assert monotonicity([np.eye(9)[::-1]]) == -1


@pytest.mark.slow
def test_an_unguarded_script_never_has_xgboost_and_torch_in_one_process(tmp_path):
    # Every Python process runs this file, which notes the process's imports, and prints as well.
    watcher = f"""
        import os, sys
        def note(event, arguments):
            if event == "import" and arguments[0] in ("torch", "xgboost"):
                with open({str(tmp_path)!r} + f"/{{os.getpid()}}.imports", "a") as file:
                    print(arguments[0], file=file)
        sys.addaudithook(note)
        print("start-up noise", end="", flush=True)
    """
    script = """
        import multiprocessing, os, threading
        import numpy as np, torch, earspan
        multiprocessing.set_start_method("spawn")
        torch.set_num_threads(2)
        explain = earspan.explain_attention
        before = dict(os.environ), threading.active_count()
        maps = list(np.random.default_rng(0).random((6, 20, 30)))
        result = explain(maps, history=1, cells=1000, progress=False)
        assert (dict(os.environ), threading.active_count()) == before
        print("ran with", result.dataset.xgboost)
    """
    (tmp_path / "sitecustomize.py").write_text(textwrap.dedent(watcher))
    (tmp_path / "script.py").write_text(textwrap.dedent(script))
    path = os.pathsep.join([str(tmp_path), *sys.path])
    run = subprocess.run(
        [sys.executable, tmp_path / "script.py"],
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr
    assert run.stdout.count("ran with") == 1
    imports = [set(file.read_text().split()) for file in tmp_path.glob("*.imports")]
    assert sum("torch" in each for each in imports) == 1
    assert [each for each in imports if "xgboost" in each] == [{"xgboost"}] * 2


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        ("Library not loaded: @rpath/libomp.dylib", "brew install libomp"),
        ("wrong architecture", "did not start(.|\n)*wrong architecture"),
    ],
)
def test_a_broken_xgboost_is_reported_before_the_model_listens(
    failure, message, tmp_path, monkeypatch
):
    (tmp_path / "xgboost.py").write_text(f"raise ValueError({failure!r})")
    monkeypatch.syspath_prepend(tmp_path)
    heard = []
    model = earspan.wrap(lambda audio: heard.append(audio) or audio[..., None], 16_000)
    heard.clear()
    audio = list(np.random.default_rng(0).standard_normal((6, 16_000)))
    with pytest.raises(EarspanError, match=message):
        earspan.explain_attention(model, audio, sample_rate=16_000, progress=False)
    assert not heard


def test_the_number_of_workers_changes_no_result(monkeypatch):
    tables = []
    for threads in (1, 3):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        result = explain(matrices(lag=1, count=10), history=[1, 2], cells=2000)
        tables.append(pd.concat([result.to_dataframe(), result.influence()]))
    pd.testing.assert_frame_equal(*tables, check_exact=True)


def test_an_error_in_a_worker_reaches_the_caller():
    def predict_without_a_forest(grower, features):
        return grower.predict(features)

    with start_growers(1) as growers, pytest.raises(EarspanError, match="AttributeError"):
        list(growers.map(predict_without_a_forest, [np.zeros((3, 2))]))


def test_an_interrupt_does_not_wait_for_the_forests():
    features = np.random.default_rng(0).integers(11, size=(200_000, 40), dtype=np.uint8)

    def grow_for_minutes(grower, seed):
        grower.grow(features, features.sum(1) > 200, ForestSettings(5000, seed))

    def interrupted():
        with start_growers(1) as growers:
            growers.map(grow_for_minutes, range(3))
            time.sleep(0.5)
            raise KeyboardInterrupt

    began = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert time.monotonic() - began < 60
