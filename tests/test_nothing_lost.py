"""Locks, kills and damaged files."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
import soundfile
from known import RATE, boxcars, measure, white_noise
from safetensors.torch import load_file
from typer.testing import CliRunner

import earspan
from earspan import EarspanError
from earspan.cli.app import app
from earspan.results.storage import locked, write_table

FORMAT_1 = Path(__file__).parent / "format1"


def zero_a_block(file, at):
    with file.open("r+b") as opened:
        opened.seek(at)
        opened.write(bytes(256))


def test_a_second_run_is_kept_out_of_a_folder(tmp_path):
    result = measure(boxcars(), segments=24)
    with locked(tmp_path / "run"), ThreadPoolExecutor() as other:
        with pytest.raises(EarspanError, match="Another run is writing"):
            other.submit(result.save, tmp_path / "run", overwrite=True).result()
        result.save(tmp_path / "run")
    assert not list((tmp_path / "run").glob(".*"))


def test_a_zeroed_block_of_an_unfinished_run_is_refused(tmp_path):
    options = {"checkpoint": tmp_path, "max_seconds": 0, "precision": 0.02}
    measure(boxcars(), **options)
    file = tmp_path / "checkpoint.safetensors"
    zero_a_block(file, file.read_bytes().index(load_file(file)["0/200/0/by_lag"].numpy().tobytes()))
    with pytest.raises(EarspanError, match="is damaged"):
        measure(boxcars(), **options)


def test_a_zeroed_block_of_format_1_is_refused_too(tmp_path):
    file = shutil.copytree(FORMAT_1 / "checkpoint", tmp_path / "run") / "checkpoint.safetensors"
    zero_a_block(file, file.read_bytes().index(load_file(file)["3"].numpy().tobytes()) + 64)
    with pytest.raises(EarspanError, match="is damaged"):
        measure(
            boxcars(0.2, units=2, ahead=60),
            checkpoint=file.parent,
            durations=[0.1, 0.2, 0.5],
            precision=0.02,
        )


def test_a_zeroed_block_of_a_result_is_refused(tmp_path):
    result = measure(boxcars(), segments=24)
    result.save(tmp_path)
    file = tmp_path / "result.nc"
    zero_a_block(file, file.read_bytes().index(result.dataset.peak.values.tobytes()))
    with pytest.raises(EarspanError, match="is damaged"):
        earspan.load_result(tmp_path)


@pytest.mark.parametrize("killed_at", ["result.nc", "windows.csv", "report.html"])
def test_the_same_command_finishes_after_a_kill_in_the_last_writes(
    killed_at, tmp_path, monkeypatch
):
    (tmp_path / "model.py").write_text(
        f"import earspan\nmodel = earspan.wrap(lambda x: x.unfold(1, 200, 20).sum(-1), {RATE})"
    )
    soundfile.write(tmp_path / "a.wav", white_noise(100) / 10, RATE)
    out = tmp_path / "run"
    command = ["windows", f"{tmp_path}/model.py:model", str(tmp_path / "a.wav"), "--out", str(out)]
    command += ["--durations", "0.1,0.3", "--segments", "50"]
    replace = Path.replace

    def killing(draft, target):
        if Path(target).name == killed_at:  # a kill leaves the folder just as it is now
            shutil.copytree(out, tmp_path / "killed")
            (tmp_path / "killed" / ".earspan-draft-left").mkdir()
        return replace(draft, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", killing)
        assert CliRunner().invoke(app, command, catch_exceptions=False).exit_code == 0
    whole = out.rename(tmp_path / "whole")
    (tmp_path / "killed").rename(out)
    assert CliRunner().invoke(app, command, catch_exceptions=False).exit_code == 0
    assert sorted(os.listdir(out)) == sorted(os.listdir(whole))
    assert (out / "windows.csv").read_text() == (whole / "windows.csv").read_text()


def test_a_table_that_is_not_ascii_carries_the_mark_that_excel_needs(tmp_path):
    table = pd.DataFrame({"said": ["grün"]})
    write_table(table, tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_bytes().startswith(b"\xef\xbb\xbfsaid")
    assert pd.read_csv(tmp_path / "a.csv").equals(table)


def test_a_stretch_of_all_but_1_is_refused():
    with pytest.raises(EarspanError, match="too near 1"):
        measure(boxcars(), stretch=1.0000001)
