"""The command, run as a user runs it."""

import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
import soundfile
from known import RATE, boxcar_window, white_noise
from typer.testing import CliRunner

import earspan
from earspan import EarspanError
from earspan.cli.app import app
from earspan.cli.printing import print_table

MODELS = """
import torch, earspan
from known import RATE, boxcars

model = earspan.wrap(boxcars(0.2), RATE)

class Network(torch.nn.Module):
    sample_rate = RATE

    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv1d(1, 4, 200, 20)
        torch.nn.init.constant_(self.conv.weight, 1)

    def forward(self, samples):
        return self.conv(samples[:, None]).mT
"""
ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(__file__).parent), "OMP_NUM_THREADS": "1"}
EARSPAN = [sys.executable, "-m", "earspan"]
WINDOWS = ["windows", "models.py:model", "noise.wav", "--durations", "0.08,0.12,0.16,0.24"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "models.py").write_text(MODELS)
    soundfile.write(tmp_path / "noise.wav", white_noise() / 10, RATE)
    monkeypatch.chdir(tmp_path)


def run(*command):
    return subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, timeout=300)


def torchrun():
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    return [*command, "--master-addr=127.0.0.1", f"--master-port={port}", "-m", "earspan"]


def test_windows_fills_its_folder_once():
    done = run(*EARSPAN, *WINDOWS, "--out", "run")
    assert sorted(os.listdir("run")) == [
        "report.html",
        "result.nc",
        "summary.csv",
        "windows.csv",
    ], done.stderr
    median = pd.read_csv("run/windows.csv").window_ms.median()
    assert median == pytest.approx(boxcar_window(0.2), rel=0.04)
    assert f" {median:.0f} (" in done.stdout

    again = run(*EARSPAN, *WINDOWS, "--out", "run")
    assert again.returncode == 1
    assert again.stderr.count("\n") == 1
    assert "--overwrite" in again.stderr

    compare = [*EARSPAN, "compare", "a=run", "b=run", "--overwrite", "--out"]
    assert "holds a windows result" in run(*compare, "run").stderr
    assert "+0.00" in run(*compare, "other").stdout


@pytest.mark.slow
def test_a_killed_run_resumes_and_two_processes_agree_with_one():
    job = [*WINDOWS, "--precision", "0.02", "--out"]
    assert run(*EARSPAN, *job, "whole").returncode == 0

    with subprocess.Popen([*EARSPAN, *job, "killed"], env=ENVIRONMENT) as victim:
        while victim.poll() is None and not list(Path().glob("killed/*/checkpoint.safetensors")):
            time.sleep(0.01)
        victim.kill()
    assert not Path("killed/result.nc").exists()
    assert "differ: seed" in run(*EARSPAN, *job, "killed", "--seed", "1").stderr

    shared = run(*torchrun(), *job, "killed")
    assert shared.returncode == 0, shared.stderr
    assert shared.stdout.count("The report is") == 1
    whole, killed = (earspan.load_result(name) for name in ("whole", "killed"))
    assert whole.dataset.segments.equals(killed.dataset.segments)
    pd.testing.assert_frame_equal(whole.to_dataframe(), killed.to_dataframe(), rtol=1e-4)


@pytest.mark.slow
def test_the_same_command_goes_on_from_an_early_result():
    def segments(*more):
        job = [*WINDOWS, "--precision", "0.02", "--no-progress", *more]
        CliRunner().invoke(app, job, catch_exceptions=False)
        return earspan.load_result(more[1]).dataset.segments.sum()

    early = segments("--out", "run", "--max-seconds", "0")
    with pytest.raises(EarspanError, match="differ: seed"):
        segments("--out", "run", "--seed", "1")
    assert early < segments("--out", "run") == segments("--out", "whole")
    assert not Path("run/.earspan-checkpoint").exists()
    with pytest.raises(EarspanError, match="already exists"):
        segments("--out", "run")


@pytest.mark.parametrize("command", ["windows", "attention", "context"])
@pytest.mark.parametrize(
    ("option", "message"), [("--seed=-1", "seed must"), ("--device=abacus", "device 'abacus'")]
)
def test_options_are_checked_before_the_model_is_loaded(command, option, message):
    arguments = [command, "missing.py:model", "noise.wav", "--out", "run", option]
    with pytest.raises(EarspanError, match=message):
        CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_layers_lists_a_modules_layers():
    rows = [
        line.split() for line in run(*EARSPAN, "layers", "models.py:Network").stdout.split("\n")
    ]
    assert ["conv", "4", "20"] in rows
    assert ["output", "4", "20", "yes"] in rows


@pytest.mark.parametrize("columns", [40, 80, 120])
def test_a_table_fits_the_terminal_and_loses_nothing(columns, monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", str(columns))
    row = {"layer": "encoder.layer_norm", "units": "768", "median window (ms)": "143 (132 to 154)"}
    row |= {"quartiles": "126 to 158", "one unit's interval": "±23%", "plateau": "0.97"}
    print_table(pd.DataFrame([row | {"not ok": "10 below_range"}]))
    shown = capsys.readouterr().out
    assert max(map(len, shown.splitlines())) <= columns
    assert all(cell in shown for cell in [*row.values(), *" ".join(row).split()])


def test_help_imports_nothing_heavy():
    imported = run(sys.executable, "-X", "importtime", "-m", "earspan", "--help").stderr.split()
    assert "typer" in imported
    assert not {"torch", "numpy", "pandas"} & set(imported)


def test_a_module_in_a_file_can_be_loaded_untrained():
    trained, fresh = (earspan.load_model("models.py:Network", untrained=u) for u in (False, True))
    assert trained.sample_rate == RATE
    assert trained.module.conv.weight.std() == 0 < fresh.module.conv.weight.std()
    with pytest.raises(EarspanError, match="with parameters"):
        earspan.load_model("models.py:model", untrained=True)


@pytest.mark.parametrize(
    ("source", "message"),
    [("models.py", "Name the model"), ("models.py:modle", "'modle'"), ("mod.py:m", "no file")],
)
def test_a_mistyped_model_is_named(source, message):
    with pytest.raises(EarspanError, match=message):
        earspan.load_model(source)


@pytest.mark.slow
def test_two_processes_train_one_recogniser_that_the_command_scores():
    Path("my speech é").mkdir()
    for index, text in enumerate(["ab", "ba", "aa b", "b"]):
        soundfile.write(f"my speech é/{index}.WAV", white_noise(0.5, 16_000, index) / 10, 16_000)
        Path(f"my speech é/{index}.TXT").write_text(f"{text}\r\n", "utf-16")
    for litter in (".DS_Store", "._0.WAV", "._0.TXT"):
        Path("my speech é", litter).write_bytes(b"\0\5\x16\7")
    job = ["train", "bilstm-small", "my speech é", "--epochs", "2", "--out", "model"]
    done = run(*torchrun(), *job)
    assert done.stdout.count("model is now a model") == 1, done.stderr
    assert "Note" not in done.stderr
    run(*EARSPAN, "evaluate", "model", "my speech é", "--out", "scores")
    scores = pd.read_csv("scores/scores.csv")
    assert scores.utterances.tolist() == [4]
    assert scores[["wer", "cer", "per"]].notna().to_numpy().tolist() == [[True, True, False]]


def test_ctrl_c_gives_one_line_and_keeps_the_checkpoint():
    job = [*EARSPAN, *WINDOWS, "--precision", "0.003", "--no-progress", "--out", "run"]

    def heed_ctrl_c():  # a shell's background jobs ignore it, and so would their children
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(
        job, env=ENVIRONMENT, stderr=subprocess.PIPE, text=True, preexec_fn=heed_ctrl_c
    ) as process:
        while process.poll() is None and not list(Path().glob("run/*/checkpoint.safetensors")):
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert process.stderr.read() == "Stopped. `windows` and `train` resume if run again.\n"
    assert list(Path().glob("run/*/checkpoint.safetensors"))


@pytest.mark.parametrize("command", ["windows", "attention", "context", "evaluate"])
def test_an_unwritable_folder_is_found_before_the_model_is_loaded(command):
    arguments = [command, "missing.py:model", "noise.wav", "--out", "noise.wav/run"]
    with pytest.raises(EarspanError, match="Cannot write"):
        CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_a_model_that_runs_out_of_memory_is_named():
    model = earspan.wrap(lambda samples: samples.new_empty(2**50), name="greedy")
    with pytest.raises(EarspanError, match="greedy ran out of memory"):
        earspan.measure_context(model, "noise.wav")


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "joblib", None)
    with pytest.raises(EarspanError, match=r"pip install '.\[align\]'"):
        earspan.align_corpus("noise.wav", "out")
