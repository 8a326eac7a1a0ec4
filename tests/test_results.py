"""Results on disk and on the page."""

import json

import h5py
import pandas as pd
import pytest
import torch
import xarray as xr
from known import boxcars, measure

import earspan
from earspan import EarspanError

AWKWARD = "=1+1 <script>$\\x$"


@pytest.fixture(scope="module")
def result():
    plain, fast = boxcars(), boxcars(0.02, hop=10, units=1)
    return measure(
        lambda x: {AWKWARD: plain(x), "fast": fast(x), "dead": torch.zeros_like(plain(x))},
        precision=0.1,
        seed=3,
    )


def test_a_saved_result_opens_whole(result, tmp_path):
    result.save(tmp_path / "new" / "run")
    loaded = earspan.load_result(tmp_path / "new" / "run")
    xr.testing.assert_identical(loaded.dataset, result.dataset)
    for each in (lambda r: r, lambda r: r.at_threshold(0.9)):
        pd.testing.assert_frame_equal(each(loaded).to_dataframe(), each(result).to_dataframe())
    assert (loaded.dataset.format_version, loaded.dataset.seed) == (1, 3)
    assert torch.__version__.startswith(json.loads(loaded.dataset.versions)["torch"])
    loaded.save(tmp_path / "again")


def test_the_table_has_its_columns_and_no_formulas(result, tmp_path):
    result.save(tmp_path)
    table = pd.read_csv(tmp_path / "windows.csv")
    assert (
        ",".join(table.columns[:8]) == "layer,unit,stretch,window_ms,low_ms,high_ms,status,plateau"
    )
    assert table.layer[0] == f"'{AWKWARD}"
    assert len(table) == 33


def test_an_earlier_result_is_replaced_only_when_asked_and_only_whole(
    result, tmp_path, monkeypatch
):
    def contents():
        return {path.name: path.read_bytes() for path in tmp_path.iterdir()}

    def full_disk(*args, **kwargs):
        raise OSError(28, "No space left on device")

    result.save(tmp_path)
    before, other = contents(), result.at_threshold(0.5)
    with pytest.raises(EarspanError, match="already exists"):
        other.save(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(xr.Dataset, "to_netcdf", full_disk)
        with pytest.raises(EarspanError, match="No space left"):
            other.save(tmp_path, overwrite=True)
    assert contents() == before
    other.save(tmp_path, overwrite=True)
    assert earspan.load_result(tmp_path).dataset.threshold == 0.5


def test_missing_damaged_and_later_results_are_named(result, tmp_path):
    with pytest.raises(EarspanError, match="no result"):
        earspan.load_result(tmp_path)
    result.save(tmp_path)
    file = tmp_path / "result.nc"
    with h5py.File(file, "r+") as opened:
        opened.attrs["format_version"] = 99
    with pytest.raises(EarspanError, match="later earspan"):
        earspan.load_result(file)
    file.write_bytes(file.read_bytes()[:5000])
    with pytest.raises(EarspanError, match="damaged"):
        earspan.load_result(file)


def test_a_report_is_not_overwritten(result, tmp_path):
    earspan.write_report(result, tmp_path / "report.html")
    with pytest.raises(EarspanError, match="already exists"):
        earspan.write_report(result, tmp_path / "report.html")


def test_a_result_prints_and_plots_its_layers(result):
    assert "16 constant" in repr(result)
    assert "<40" in repr(result)
    labels = [label.get_text() for label in result.plot().axes[0].get_xticklabels()]
    assert result.plot()._repr_png_().startswith(b"\x89PNG")
    assert labels == [AWKWARD, "fast", "dead"]


def test_a_report_is_written_when_no_unit_has_a_window(tmp_path):
    dead = measure(lambda x: 0 * boxcars()(x), segments=48, stretch=1.5)
    for name, each in [("one.html", dead), ("two.html", earspan.compare({"a": dead, "b": dead}))]:
        earspan.write_report(each, tmp_path / name)
    assert "16 constant" in (tmp_path / "one.html").read_text(encoding="utf-8")
