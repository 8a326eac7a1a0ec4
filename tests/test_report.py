"""The report in a real browser, for every kind of result, and at the size of a large model."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from known import RATE, boxcars, measure, white_noise
from playwright.sync_api import sync_playwright
from test_heads import Encoder

import earspan
from earspan.analyses.windows.options import PAPER_DURATIONS
from earspan.registry import ANALYSES
from earspan.report.charts import chart

STORED = sorted((Path(__file__).parent / "format1").glob("*.nc"))
AWKWARD = "</script><b>層"
SMALLEST_TEXT = """Math.min(...[...document.querySelectorAll("section:not([hidden]) svg text")]
    .filter(each => each.textContent).map(each => each.getBoundingClientRect())
    .map(box => Math.max(box.width, box.height)))"""


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs chromium")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a result's report with no network. An error or a request fails the test."""
    context, faults = browser.new_context(offline=True), []

    def open_report(result, width=1280):
        earspan.write_report(result, tmp_path / "report.html")
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("request", lambda each: each.url.startswith("http") and faults.append(each.url))
        page.set_viewport_size({"width": width, "height": 800})
        page.goto((tmp_path / "report.html").as_uri())
        page.wait_for_selector("body[data-drawn=overview]")
        return page

    yield open_report
    context.close()
    assert not faults


def show(page, view):
    page.click(f"nav a[data-view={view}]")
    page.wait_for_selector(f"body[data-drawn={view}]")


def check_on_a_phone(page, result):
    assert page.inner_text(".finding") == result.finding()
    for link in page.query_selector_all("nav a"):
        show(page, link.get_attribute("data-view"))
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
        assert page.evaluate(SMALLEST_TEXT) >= 10
        for panel in page.query_selector_all("section:not([hidden]) .js-plotly-plot"):
            assert panel.evaluate("panel => panel.data.length")
    assert page.query_selector(".js-plotly-plot")


@pytest.fixture(scope="module")
def two_layers():
    short, long = boxcars(0.1), boxcars(0.3)
    return measure(lambda x: {AWKWARD: short(x), "long": long(x)})


@pytest.fixture
def short_speech(data):
    files = sorted((data / "librispeech" / "test-clean" / "1089").rglob("*.flac"))
    return sorted(files, key=lambda file: file.stat().st_size)[:5]


@pytest.mark.parametrize("file", STORED, ids=lambda file: file.stem)
def test_every_view_of_a_stored_result_is_drawn_and_fits_a_phone(file, opened):
    result = earspan.load_result(file)
    check_on_a_phone(opened(result, 400), result)


def test_an_audit_fits_a_phone(opened):
    result = earspan.audit_streaming(earspan.wrap(boxcars(0.1, ahead=40), RATE), progress=False)
    check_on_a_phone(opened(result, 400), result)


def test_a_real_recognisers_word_errors_fit_a_phone(short_speech, opened):
    least = {"excerpts": 8, "excerpt": 1, "wer_seconds": 1, "contexts": [0.25], "chunk": 2}
    least |= {"layers": "feature_extractor.conv_layers.0", "progress": False}
    result = earspan.measure_context("facebook/wav2vec2-base-960h", short_speech, **least)
    page = opened(result, 400)
    check_on_a_phone(page, result)
    assert "word error" in page.text_content("#overview").lower()


def test_whispers_alignment_heads_fit_a_phone(short_speech, opened):
    result = earspan.find_alignment_heads(
        "openai/whisper-tiny", short_speech, language="en", progress=False
    )
    check_on_a_phone(opened(result, 400), result)


def test_no_kind_of_result_is_left_out_above():
    assert {file.stem for file in STORED} | {"audit", "alignment_heads"} == set(ANALYSES)


def test_the_first_screen_has_the_answer_and_the_layers_names(two_layers, opened):
    page = opened(two_layers)
    names = page.query_selector(".js-plotly-plot").query_selector_all(".xtick text")
    assert [each.text_content() for each in names] == [AWKWARD, "long"]
    assert all(each.bounding_box()["y"] < 780 for each in names)
    assert re.search(r"\d+ ms \(\d+ to \d+\)", page.inner_text(".finding"))


def test_a_chosen_unit_has_an_address_and_survives_the_back_button(two_layers, opened):
    page = opened(two_layers)
    show(page, "units")
    page.select_option("#layer", "long")
    page.wait_for_function("location.hash.includes('layer=long')")
    page.fill("#unit", "3")
    page.press("#unit", "Enter")
    page.wait_for_function("location.hash.includes('unit=3')")
    page.goto("about:blank")
    page.go_back()
    page.wait_for_selector("body[data-drawn=units]")

    units = two_layers.to_dataframe().query("layer == 'long'")
    assert page.input_value("#layer") == "long"
    assert page.inner_text("#verdict").startswith(f"Unit 3: {units.window_ms.iloc[3]:.0f} ms")
    peaks = page.evaluate("document.getElementById('peaks').data[0]")
    truth = np.minimum(np.array(peaks["x"]) / 300, 1)  # a boxcar's, but for the crossfade
    np.testing.assert_allclose(peaks["y"], truth, atol=0.15)

    show(page, "data")
    with page.expect_download() as download:
        page.click("a[download='windows.csv']")
    taken = pd.read_csv(download.value.path())
    np.testing.assert_allclose(taken.window_ms, two_layers.to_dataframe().window_ms, rtol=1e-4)


def hover_texts(result):
    traces = [trace for panel in chart(result.plot())["panels"] for trace in panel["data"]]
    return {text for trace in traces for text in np.ravel(trace.get("text", []))}


def test_what_is_drawn_at_an_edge_is_not_given_the_edges_value():
    local = boxcars(0.1, ahead=40)
    model = earspan.wrap(lambda x: {"near": local(x), "all": local(x).cumsum(1)}, RATE)
    texts = hover_texts(earspan.audit_streaming(model, progress=False))
    assert {"History of all: no bound", "Look-ahead of near: 40 ms"} <= texts
    (text,) = hover_texts(measure(boxcars(2.0), durations=[0.1, 0.4]))
    assert text.endswith("400 to &gt;400")


def test_heads_are_sorted_and_picked_and_their_maps_have_seconds(opened):
    audio = [white_noise(3, seed=seed) for seed in range(6)]
    job = {"sample_rate": RATE, "history": 1, "cells": 1000, "progress": False}
    result = earspan.explain_attention(earspan.wrap(Encoder(), RATE), audio, **job)
    page = opened(result)
    show(page, "heads")
    page.click("#head-table th:has-text('ahead')")
    page.wait_for_selector("#head-table th[aria-sort=descending]")
    page.click("#head-table tbody tr")
    page.wait_for_selector("#head-table tbody tr:first-child[aria-selected=true]")
    drawn = page.evaluate("document.getElementById('map').data[0]")
    np.testing.assert_allclose(drawn["z"], result.example_map(0, 1), atol=0.005)
    assert max(drawn["x"]) == pytest.approx(3, abs=0.05)


def test_exported_figures_hold_no_bitmaps(tmp_path):
    for file in earspan.write_figures(earspan.load_result(STORED[0]), tmp_path):
        assert not re.search(rb"<image|/Subtype /Image", file.read_bytes()), file.name


@pytest.mark.slow
def test_a_report_of_50_000_units_is_under_10_mb(tmp_path):
    small = measure(boxcars(0.2, units=50, hop=100), durations=PAPER_DURATIONS[4:], segments=48)
    many = np.tile(np.arange(50), 1000)
    large = small.dataset.isel(channel=many, unit_0=many).assign_coords(
        unit=("channel", range(50_000))
    )
    earspan.write_report(earspan.WindowsResult(large), tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 10e6
    assert '"every":1,' in (tmp_path / "report.html").read_text(encoding="utf-8")
