"""Runs side by side."""

import numpy as np
import pandas as pd
import pytest
from known import boxcar_window, boxcars, measure

import earspan
from earspan import EarspanError
from earspan.cli.arguments import named
from earspan.stats.ranks import rank_sum


def run(names, widths, **options):
    bank = {name: boxcars(width) for name, width in zip(names, widths, strict=True)}
    return measure(lambda x: {name: each(x) for name, each in bank.items()}, **options)


def test_the_rank_sum_of_samples_that_do_not_overlap():
    # One of the 20 ways to split six ranks in two is this extreme, on each side.
    assert rank_sum(np.array([1.0, 2, 3]), np.array([4, 5, np.inf, np.nan])) == pytest.approx(
        (0.1, 1)
    )


def test_a_comparison_finds_the_layer_that_differs(tmp_path):
    runs = {"before": run("ab", [0.2, 0.2], stretch=1.5)}
    runs["after"] = run("ab", [0.2, 0.4], stretch=1.5, seed=1)
    comparison = earspan.compare(runs)
    tests = comparison.summary().set_index(["measure", "layer"])
    assert tests.p["window_ms", "a"] > 0.01 > 1e-5 > tests.p["window_ms", "b"]
    assert tests.effect["window_ms", "b"] == 1
    assert tests.second_median["window_ms", "b"] == pytest.approx(boxcar_window(0.4), rel=0.04)
    assert abs(tests.second_median["adaptation", "b"]) < 0.1

    comparison.save(tmp_path)
    loaded = earspan.load_result(tmp_path)
    pd.testing.assert_frame_equal(loaded.summary(), comparison.summary())
    earspan.write_report(loaded, tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text().count("<img") == 2


def test_different_ranges_and_layer_names_make_no_false_difference():
    narrow, wide = run("a", [0.4], durations=[0.1, 0.2]), run("z", [0.4])
    (test,) = earspan.compare({"narrow": narrow, "wide": wide}).summary().itertuples()
    assert (test.layer, test.effect, test.second_median) == ("layer 1", 0, np.inf)


def test_thresholds_must_agree():
    runs = {"one": run("a", [0.2])}
    runs["other"] = runs["one"].at_threshold(0.5)
    with pytest.raises(EarspanError, match="different thresholds"):
        earspan.compare(runs)
    assert earspan.compare(runs, threshold=0.6).summary().effect.item() == 0


def test_runs_are_named_by_their_folders():
    found = named(["runs/a", "x/b", "y/b", "control=runs/c"])
    assert found == {"a": "runs/a", "x/b": "x/b", "y/b": "y/b", "control": "runs/c"}
