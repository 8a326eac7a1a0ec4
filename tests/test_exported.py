"""ONNX and TorchScript files by path."""

import numpy as np
import onnx
import pytest
import torch
from known import RATE, SHORT, boxcar_window, median_window, white_noise
from onnx import TensorProto, helper, numpy_helper
from torch import nn
from typer.testing import CliRunner

import earspan
from earspan import EarspanError
from earspan.cli.app import app

TAPS = np.random.default_rng(0).choice([-1, 1], (16, 1, 200)).astype("f")


def save_onnx(path, shape=("batch", 1, "samples")):
    """Boxcars of 200 samples, times the input `gain`."""
    nodes = [
        helper.make_node("Conv", ["audio", "taps"], ["filtered"], strides=[20]),
        helper.make_node("Mul", ["filtered", "gain"], ["scaled"]),
    ]
    declared = [("gain", []), ("audio", shape), ("scaled", None)]
    *inputs, output = (helper.make_tensor_value_info(n, TensorProto.FLOAT, s) for n, s in declared)
    graph = helper.make_graph(nodes, "", inputs, [output], [numpy_helper.from_array(TAPS, "taps")])
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return path


class Scripted(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("taps", torch.from_numpy(TAPS))

    def forward(self, samples, gain: float):
        return gain * nn.functional.conv1d(samples[:, None], self.taps, stride=20)


def save_script(path):
    torch.jit.script(Scripted()).save(path)
    return path


@pytest.mark.parametrize(
    "save",
    [
        lambda folder: save_onnx(folder / "model.ONNX"),
        lambda folder: save_onnx(folder / "fixed.onnx", (1, 1, 12_000)),
        lambda folder: save_script(folder / "model.pt"),
    ],
)
def test_a_file_gives_the_windows_of_its_filters(save, tmp_path):
    path = save(tmp_path)
    model = earspan.load_model(path, sample_rate=RATE, inputs={"gain": 2.0})
    result = earspan.measure_windows(
        model, white_noise(), sample_rate=RATE, durations=SHORT, segments=600, progress=False
    )
    assert median_window(result) == pytest.approx(boxcar_window(0.2), rel=0.04)
    assert result.dataset.model_revision.endswith("gain=2.0")
    listed = CliRunner().invoke(
        app, ["layers", str(path), "--sample-rate", "1000", "--inputs", "gain=2.5"]
    )
    assert ["16", "20", "yes"] in [line.split()[1:] for line in listed.output.splitlines()]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "also needs gain"),
        ({"inputs": {"gian": 1}}, "no input 'gian'.* takes: gain"),
        ({"inputs": {"gain": 1}, "untrained": True}, "fresh weights"),
        ({"revision": "main"}, "revision is for a Hugging Face id"),
    ],
)
@pytest.mark.parametrize(("save", "name"), [(save_onnx, "m.onnx"), (save_script, "m.jit")])
def test_what_a_file_lacks_is_named(save, name, options, message, tmp_path):
    with pytest.raises(EarspanError, match=message):
        earspan.load_model(save(tmp_path / name), **options)


def test_a_file_named_as_a_checkpoint_is_never_run(tmp_path):
    with pytest.raises(EarspanError, match="damaged"):
        earspan.load_model(save_script(tmp_path / "model.ckpt"))


def test_a_broken_graph_is_named(tmp_path):
    (tmp_path / "m.onnx").write_text("no graph")
    with pytest.raises(EarspanError, match="as ONNX"):
        earspan.load_model(tmp_path / "m.onnx")
