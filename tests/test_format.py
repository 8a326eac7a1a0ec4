"""Files of format 1, which every version must open. They are never written again."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from known import boxcar_window, boxcars, measure
from safetensors import safe_open

import earspan
from earspan.runtime import bands

FILES = Path(__file__).parent / "format1"


def test_windows_open_whole_and_gain_their_reach():
    stored = pd.read_csv(FILES / "windows.csv")
    table = earspan.load_result(FILES / "windows.nc").to_dataframe()
    pd.testing.assert_frame_equal(table[list(stored)], stored, check_dtype=False, rtol=1e-5)
    assert table.future_ms.median() == pytest.approx(60 - 12.25, abs=10)


@pytest.mark.parametrize("file", sorted(FILES.glob("*.nc")), ids=lambda file: file.stem)
def test_every_kind_of_result_opens_saves_and_shows(file, tmp_path):
    result = earspan.load_result(file)
    assert result.kind == file.stem
    result.save(tmp_path)
    assert repr(earspan.load_result(tmp_path)) == repr(result)
    assert "<table" in result._repr_html_()
    pdf, svg, *_ = earspan.write_figures(result, tmp_path)
    assert pdf.read_bytes().startswith(b"%PDF")
    assert "<svg" in svg.read_text(encoding="utf-8")


def test_an_unfinished_run_goes_on(tmp_path):
    model, options = (
        boxcars(0.2, units=2, ahead=60),
        {"durations": [0.1, 0.2, 0.5], "precision": 0.02},
    )
    folder = shutil.copytree(FILES / "checkpoint", tmp_path / "checkpoint")
    with safe_open(folder / "checkpoint.safetensors", "np") as file:
        products, first, second = file.get_tensor("3")  # by lag, at the second duration
    stored = measure(model, checkpoint=folder, max_seconds=0, **options).curves("output")[0, 1]
    expected = products / np.sqrt(first * second)
    np.testing.assert_allclose(stored[: len(expected)], expected, atol=0.002)

    resumed = measure(model, checkpoint=folder, **options)
    assert resumed.summary().median_ms.item() == pytest.approx(boxcar_window(0.2), rel=0.02)
    assert "began in format 1" in resumed.notes[0]
    again = measure(model, checkpoint=folder, **options)  # from the file in today's format
    pd.testing.assert_frame_equal(again.to_dataframe(), resumed.to_dataframe())


def test_stored_windows_get_the_layers_intervals_and_tests():
    stored = earspan.load_result(FILES / "windows.nc")
    layer = stored.summary().iloc[0]
    assert layer.median_low_ms < layer.median_ms < layer.median_high_ms < 1.5 * layer.median_ms
    assert stored.layer_medians[layer.layer, 1].window.value == pytest.approx(layer.median_ms)
    assert earspan.compare({"a": stored, "b": stored}).summary().p.min() == 1


def test_a_recogniser_gives_what_it_gave():
    samples = torch.sin(torch.arange(3200.0) ** 2 / 4000)[None]
    with torch.no_grad():
        found = earspan.load_model(FILES / "recogniser").module(samples)[0]
    stored = pd.read_csv(FILES / "recogniser" / "output.csv").to_numpy("f")
    torch.testing.assert_close(found, torch.tensor(stored), atol=1e-3, rtol=0)


def test_an_unfinished_run_is_divided_among_todays_bands(tmp_path, monkeypatch):
    long, short = boxcars(0.2, units=2), boxcars(0.1, units=1)

    def resumed(name):
        folder = shutil.copytree(FILES / "two-layers", tmp_path / name)
        options = {"durations": [0.06, 0.2], "precision": 0.02, "max_seconds": 0}
        result = measure(
            lambda x: {"long": long(x), "short": short(x)}, checkpoint=folder, **options
        )
        return result.to_dataframe()

    together = resumed("together")
    monkeypatch.setattr(bands, "MOST_UNITS", 2)
    pd.testing.assert_frame_equal(resumed("apart"), together, rtol=1e-4)
