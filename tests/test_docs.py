"""The manual's examples, on small stand-ins for its models and with the least work allowed."""

import inspect
import re
import runpy
import shlex
import shutil
from functools import wraps
from pathlib import Path

import pytest
import transformers as hf
from test_huggingface import RAW, SEQ2SEQ
from typer.testing import CliRunner

import earspan
from earspan.cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WHISPER, WAV2VEC2 = "openai/whisper-tiny", "facebook/wav2vec2-base-960h"
PLACEHOLDERS = {"MODEL": WHISPER, "AUDIO": "speech", "AUDIO...": "speech", "DIR": "out"}
QUICK = ("README", "tutorial", "models", "pytci")  # the other pages run with `-m slow`
LEAST = {
    "measure_windows": {"max_seconds": 0, "durations": [0.04, 0.2]},
    "explain_attention": {"cells": 1000, "history": [1, 2]},
    "measure_context": {"excerpts": 8, "wer_seconds": 1},
    "fit_recordings": {"resamples": 0},
}


@pytest.fixture(scope="module")
def stage(data, tmp_path_factory):
    """A folder in which the models' ids are folders, which transformers tries first."""
    folder = tmp_path_factory.mktemp("stage")
    for name, kind, sizes in [
        (WHISPER, hf.WhisperForConditionalGeneration, SEQ2SEQ),
        (WAV2VEC2, hf.Wav2Vec2ForCTC, RAW | {"vocab_size": 32}),
    ]:
        kind(kind.config_class.from_pretrained(name, **sizes)).save_pretrained(folder / name)
        hf.AutoProcessor.from_pretrained(name).save_pretrained(folder / name)
    hf.GenerationConfig.from_pretrained(WHISPER).save_pretrained(folder / WHISPER)
    chapter = sorted((data / "librispeech" / "train-clean-100").glob("*/*"))[0]
    (folder / "speech").mkdir()
    for file in [*sorted(chapter.glob("*.flac"))[:8], *chapter.glob("*.txt")]:
        shutil.copy(file, folder / "speech")
    return folder


def examples(page):
    """Python blocks, and the lines of shell blocks that call earspan."""
    for language, block in re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(), re.S | re.M):
        if language == "python":
            yield block
        else:
            lines = re.findall(r"^earspan (.*)", block, re.M)
            yield from (
                [PLACEHOLDERS.get(w, w) for w in shlex.split(x, comments=True)] for x in lines
            )


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.slow] * (page.stem not in QUICK))
        for page in PAGES
        if any(examples(page))
    ],
)
def test_the_examples_run(page, stage, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(stage, tmp_path / "work"))
    for name, least in LEAST.items():
        function = getattr(earspan, name)
        quick = wraps(function)(lambda *a, f=function, least=least, **k: f(*a, **k | least))
        monkeypatch.setattr(earspan, name, quick)
    if page.name == "results.md":
        earspan.measure_windows(earspan.load_model(WHISPER), "speech").save("run")
    names = {}
    for example in examples(page):
        if isinstance(example, str):
            exec(example, names)
        else:
            done = CliRunner().invoke(app, example, catch_exceptions=False)
            assert done.exit_code == 0, done.output


@pytest.mark.parametrize(
    ("name", "function"), [("write_api_reference", "reference"), ("write_glossary", "glossary")]
)
def test_a_written_page_is_up_to_date(name, function):
    script = runpy.run_path(ROOT / "scripts" / f"{name}.py")
    assert script["PAGE"].read_text(encoding="utf-8") == script[function]()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_within_the_manual_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


@pytest.mark.parametrize(
    ("command", "function"),
    [
        ("windows", "measure_windows"),
        ("attention", "explain_attention"),
        ("context", "measure_context"),
        ("recordings", "fit_recordings"),
        ("stimuli", "write_stimuli"),
        ("train", "train"),
        ("evaluate", "evaluate"),
    ],
)
def test_every_keyword_is_an_option_with_the_same_default(command, function):
    (callback,) = [c.callback for c in app.registered_commands if c.name == command]
    options = inspect.signature(callback).parameters
    for name, keyword in inspect.signature(getattr(earspan, function)).parameters.items():
        if keyword.kind == keyword.KEYWORD_ONLY and name not in ("sample_rate", "distributed"):
            assert options[name].default in (None, keyword.empty, keyword.default), name
