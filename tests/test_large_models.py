"""Runs of many units, whose arrays are divided and kept in files."""

from types import SimpleNamespace

import pandas as pd
import pytest
from calibration import amplitude, layer
from known import boxcars, measure, position_code

from earspan import EarspanError
from earspan.analyses.windows import footprint, totals
from earspan.runtime import bands, runner, scratch


@pytest.fixture
def everything_is_large(monkeypatch):
    def apply():
        monkeypatch.setattr(bands, "MOST_UNITS", 20)
        for module in (runner, totals, footprint):
            monkeypatch.setattr(module, "MOST_HELD", 0)

    return apply


@pytest.mark.parametrize("code", [0, 100])
def test_files_and_parts_change_no_number(everything_is_large, tmp_path, code):
    parts = {"flat": boxcars(), "huge": layer("huge frames", amplitude("gamma", 80), 0)}

    def respond(samples):
        return {name: position_code(each(samples), code) for name, each in parts.items()}

    expected = measure(respond, stretch=1.5, segments=300)
    everything_is_large()
    measure(respond, stretch=1.5, segments=300, checkpoint=tmp_path, max_seconds=0)
    found = measure(respond, stretch=1.5, segments=300, checkpoint=tmp_path)
    pd.testing.assert_frame_equal(found.summary(), expected.summary(), rtol=1e-3, atol=1e-3)


def test_a_run_that_memory_cannot_hold_is_refused_before_it_begins(monkeypatch):
    monkeypatch.setattr(scratch.psutil, "virtual_memory", lambda: SimpleNamespace(available=1e8))
    monkeypatch.setattr(scratch.psutil, "swap_memory", lambda: SimpleNamespace(free=0))
    measure(boxcars(), segments=50)
    with pytest.raises(
        EarspanError, match=r"8,000 units needs about 0\.1 GB of memory.*fewer layers"
    ):
        measure(boxcars(units=8000))


def test_a_run_that_the_disk_cannot_hold_is_refused_before_it_begins(
    everything_is_large, monkeypatch
):
    everything_is_large()
    monkeypatch.setattr(scratch.shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(EarspanError, match="TMPDIR"):
        measure(boxcars())
