"""The report in a browser, and at the size of a large model."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from known import boxcars, measure

import earspan
from earspan.analyses.windows.options import PAPER_DURATIONS

CHOOSE = """<script>
document.getElementById("layer").selectedIndex = 1;
document.getElementById("unit").value = 3;
document.getElementById("unit").dispatchEvent(new Event("input"));
</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_choosing_a_layer_and_a_unit_draws_its_curves(tmp_path):
    short, long = boxcars(0.1), boxcars(0.3)
    result = measure(lambda x: {"</script>": short(x), "long": long(x)})
    page = tmp_path / "report.html"
    earspan.write_report(result, page)
    page.write_text(page.read_text(encoding="utf-8") + CHOOSE, encoding="utf-8")
    quiet = "headless no-sandbox disable-gpu no-first-run disable-background-networking "
    quiet += f"disable-component-update disable-sync dump-dom user-data-dir={tmp_path / 'profile'}"
    command = ["chromium", *(f"--{flag}" for flag in quiet.split()), page.as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    window = result.to_dataframe().query("layer == 'long' and unit == 3").window_ms.item()
    assert f"Unit 3: {window:.0f} ms" in shown
    # The last line is the peaks, which for a boxcar rise to 1, at 29 on the page.
    points = re.findall(r'<polyline points="([^"]*)"', shown)[-1]
    heights = [float(point.split(",")[1]) for point in points.split()]
    assert heights[0] > 170
    assert heights[-1] == pytest.approx(29, abs=2)


def test_a_report_of_50_000_units_is_under_10_mb(tmp_path):
    small = measure(boxcars(0.2, units=50, hop=100), durations=PAPER_DURATIONS[4:], segments=48)
    many = np.tile(np.arange(50), 1000)
    large = small.dataset.isel(channel=many, unit_0=many).assign_coords(
        unit=("channel", range(50_000))
    )
    earspan.write_report(earspan.WindowsResult(large), tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 10e6
    assert '"every": 1,' in (tmp_path / "report.html").read_text(encoding="utf-8")
