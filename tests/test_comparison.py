"""Runs side by side."""

import re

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
    assert (tmp_path / "report.html").read_text().count("<figure data-chart") == 2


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


def test_a_run_does_not_differ_from_its_own_copy():
    one = run("ab", [0.2, 0.4], stretch=1.5)
    comparison = earspan.compare({"one": one, "copy": one})
    assert comparison.summary()[["difference", "p"]].to_numpy().tolist() == [[0, 1]] * 4
    assert comparison.finding().startswith("No difference between the runs is significant")


def test_the_finding_names_the_largest_difference_where_effects_tie():
    runs = {name: run("ab", [0.1, width]) for name, width in [("x", 0.1), ("y", 0.2), ("z", 0.4)]}
    comparison = earspan.compare(runs)
    assert comparison.summary().query("layer == 'b'").effect.tolist() == [1, 1, 1]
    assert re.search(r"1 of 2 layers, most in b.* for x and \d+ ms for z", comparison.finding())


def test_a_median_out_of_range_differs_by_at_least_so_much():
    comparison = earspan.compare({"short": run("a", [0.2]), "long": run("a", [0.8])})
    (test,) = comparison.summary().itertuples()
    assert (test.difference, test.high, test.p < 1e-6) == (np.inf, np.inf, True)
    assert test.low == pytest.approx(400 - boxcar_window(0.2), abs=12)
    assert re.search(r"difference of \+2\d\d.\d ms or more", comparison.finding())


def test_a_series_is_ordered_by_step_in_one_table(tmp_path):
    runs = {
        name: run("a", [width]) for name, width in [("last", 0.4), ("first", 0.1), ("mid", 0.2)]
    }
    earspan.compare(runs, steps=[5000, 0, 1000]).save(tmp_path)
    series = earspan.load_result(tmp_path)
    medians = pd.read_csv(tmp_path / "medians.csv")
    assert medians.step.tolist() == [0, 1000, 5000]
    np.testing.assert_allclose(
        medians["median"], boxcar_window(np.array([0.1, 0.2, 0.4])), rtol=0.03
    )
    pairs = series.summary()[["first", "second"]].to_numpy().tolist()
    assert pairs == [["first", "mid"], ["mid", "last"], ["first", "last"]]
    (axes,) = series.plot().axes
    assert (axes.lines[0].get_xdata().tolist(), len(axes.collections)) == ([0, 1000, 5000], 1)
    earspan.write_report(series, tmp_path / "report.html")
    with pytest.raises(EarspanError, match="a different number for each of the 3 runs"):
        earspan.compare(runs, steps=[0, 1])
