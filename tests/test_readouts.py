"""Inputs, slices, heads, readouts and directions, on filters whose windows are known."""

import numpy as np
import pytest
import safetensors.torch
import soundfile
import torch
from known import RATE, boxcar_window, boxcars, measure, white_noise
from scipy.stats import ortho_group
from test_huggingface import save
from torch import nn
from typer.testing import CliRunner

import earspan
from earspan import EarspanError
from earspan.cli.app import app
from earspan.models.attention_heads import heads_of
from earspan.models.layers import survey

WIDTHS = np.geomspace(0.08, 0.6, 8).round(2)
TRUTH = np.array([boxcar_window(each) for each in WIDTHS])
ROTATION = torch.tensor(ortho_group.rvs(8, random_state=0)).float()
DEFAULT = {"durations": None, "precision": 0.1}
JOB = {"sample_rate": RATE, "progress": False}


def sources(widths=WIDTHS):
    """Flat filters of one variance. Each has every eighth sample to itself, so all are independent.

    Random filters on the same samples are not: some of their mixtures are truly briefer than any.
    """
    age = np.arange(600)[::-1, None]
    own = (age % 8 == np.arange(8)) & (age < RATE * np.array(widths))
    signs = np.random.default_rng(0).choice([-1, 1], own.shape)
    weights = torch.tensor(own * signs / np.sqrt(own.sum(0))).float()
    return lambda samples: nn.functional.pad(samples, (599, 0)).unfold(1, 600, 20) @ weights


def mixed(widths=WIDTHS):
    plain = sources(widths)
    return lambda samples: plain(samples) @ ROTATION


def windows_of(result, layer):
    return result.to_dataframe().query("layer == @layer and stretch == 1").window_ms.to_numpy()


@pytest.fixture(scope="module")
def found():
    return measure(mixed(), white_noise(3600), directions=True, **DEFAULT)


def test_directions_find_each_filter_in_a_mixture_whose_units_look_alike(found):
    assert found.layers == ["output", "output:directions"]
    units = windows_of(found, "output")
    assert np.log(units).std() < 0.7 * np.log(TRUTH).std()
    np.testing.assert_allclose(windows_of(found, "output:directions"), TRUTH, rtol=0.1)
    assert np.abs((ROTATION.numpy() @ found.directions("output")).diagonal()).min() > 0.9


def test_saved_directions_and_the_inverse_serve_as_readouts(found, tmp_path):
    found.save(tmp_path)
    model = earspan.wrap(mixed(), RATE).with_readout("inverse", "output", ROTATION.T)
    model = model.with_readout("saved", "output", tmp_path / "directions.safetensors")
    model = model.with_readout("slowest", "inverse[7:]", lambda frames: frames.mul_(2))
    job = {"durations": [0.04, 0.08, 0.14, 0.24, 0.4, 0.6], "segments": 700}
    result = earspan.measure_windows(model, white_noise(3600), **job, **JOB)
    assert result.layers == ["output", "inverse", "saved", "slowest"]
    for layer in ("inverse", "saved"):
        np.testing.assert_allclose(windows_of(result, layer), TRUTH, rtol=0.12)
    assert windows_of(result, "slowest") == pytest.approx(windows_of(result, "inverse")[7:])

    whole = result.summary().set_index("layer").whole_ms
    assert whole["inverse"] == pytest.approx(whole["output"], rel=0.005)
    assert whole["slowest"] == pytest.approx(TRUTH[-1], rel=0.1)
    result.save(tmp_path, overwrite=True)
    assert not (tmp_path / "directions.safetensors").exists()


def test_sources_with_one_window_give_directions_that_spread_no_more_than_their_noise():
    result = measure(mixed([0.2] * 8), white_noise(3600), directions=True, segments=400)
    table, summary = result.to_dataframe().query("layer != 'output'"), result.summary()
    truth = boxcar_window(0.2)
    assert (table.low_ms.lt(truth) & table.high_ms.gt(truth)).sum() >= 7
    assert table.window_ms.std() < 2 * windows_of(result, "output").std()
    assert summary.whole_low_ms[0] < truth < summary.whole_high_ms[0]


def test_an_unfinished_run_goes_on_with_its_own_directions(tmp_path):
    job = {"directions": True, "precision": 0.2, "checkpoint": tmp_path}
    early = measure(mixed(), max_seconds=0, **job)
    later = measure(mixed(), **job)
    np.testing.assert_array_equal(early.directions("output"), later.directions("output"))
    assert later.dataset.segments.sum() > early.dataset.segments.sum()
    with pytest.raises(EarspanError, match="differ: layers"):
        measure(mixed(), **job | {"directions": False})


def test_a_late_direction_and_a_constant_unit_do_not_confuse_the_table():
    late, long = boxcars(0.08, units=1, delay=300), boxcars(0.3, units=1)

    def respond(samples):
        return torch.cat([late(samples), long(samples), 0 * long(samples) + 3.3], -1)

    result = measure(respond, directions=True, durations=[0.04, 0.08, 0.16, 0.32], segments=300)
    assert result.directions("output").shape == (3, 2)
    row = result.readable_tables()[1].iloc[0]
    shown = [int(row[f"{name} direction (ms)"].split()[0]) for name in ("fastest", "slowest")]
    np.testing.assert_allclose(shown, [boxcar_window(0.08), boxcar_window(0.3)], rtol=0.2)


def test_directions_take_no_place_when_layers_are_matched_by_position():
    short, long = boxcars(0.1, units=2), boxcars(0.3, units=2)
    first = measure(lambda x: {"a": short(x), "b": long(x)}, segments=200, directions=True)
    second = measure(lambda x: {"c": short(x), "d": long(x)}, segments=200)
    tests = earspan.compare({"first": first, "second": second}).summary()
    assert tests.difference.abs().tolist() == pytest.approx([0, 0], abs=1)


def test_an_unfinished_run_refuses_another_probe(tmp_path):
    def run(weight):
        model = earspan.wrap(lambda x: sources()(x).repeat(1, 1, 20), RATE)
        model = model.with_readout("probe", "output", np.eye(160)[0] + weight * np.eye(160)[1])
        earspan.measure_windows(model, white_noise(), checkpoint=tmp_path, max_seconds=0, **JOB)

    run(0)
    with pytest.raises(EarspanError, match="'probe' has changed"):
        run(1)


def test_a_readout_leaves_the_context_that_the_model_needs():
    plain = earspan.wrap(sources(), RATE)
    first, second = (
        earspan.measure_context(model, white_noise(60), excerpts=8, **JOB).recommendation
        for model in (plain, plain.with_readout("probe", "output", np.eye(8)[0]))
    )
    assert first == second


def test_a_block_that_only_knows_a_count_of_heads_has_none():
    block = nn.ModuleDict({"up": nn.Linear(4, 8), "proj": nn.Linear(8, 4)})
    block.num_heads = 2
    assert heads_of(block) is None


class Network(nn.Module):
    """Channels come first in its convolutions."""

    sample_rate = RATE

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.front, self.back = nn.Conv1d(1, 6, 20, 20), nn.Conv1d(6, 4, 5, padding=2)
        self.attention = nn.MultiheadAttention(4, 2, batch_first=True)

    def forward(self, samples):
        frames = self.back(self.front(samples[:, None]).tanh()).mT
        return self.attention(frames, frames, frames)[0]


def recorded(model, names, samples):
    model, names = model.with_parts(names)
    with model.evaluating(torch.device("cpu")):
        layers = survey(model, torch.device("cpu"), 4.8).select(names)
        return {x.name: x.arrange(model.output_of(x.name, samples), 1).flatten(2) for x in layers}


def test_inputs_slices_and_heads_are_the_tensors_that_they_name():
    network, samples = Network(), torch.randn(1, 2000)
    network.attention.out_proj.weight.data[:2] = 0  # pruned, so that its mixing cannot be undone
    names = ["back:input", "front[1:3]", "back:input[4:]", "attention:head*", "output[:1]"]
    found = recorded(earspan.wrap(network, RATE), names, samples)
    front = network.front(samples[:, None])
    torch.testing.assert_close(found["back:input"], front.tanh().mT)
    torch.testing.assert_close(found["front[1:3]"], front.mT[..., 1:3])
    torch.testing.assert_close(found["back:input[4:]"], front.tanh().mT[..., 4:])
    torch.testing.assert_close(found["output[:1]"], network(samples)[..., :1])

    frames, attention = network.back(front.tanh()).mT, network.attention
    values = frames @ attention.in_proj_weight[8:].T + attention.in_proj_bias[8:]
    weights = attention(frames, frames, frames, average_attn_weights=False)[1]
    expected = weights[:, 1] @ values[..., 2:]
    torch.testing.assert_close(found["attention:head1"], expected, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(
    ("kind", "module"),
    [
        ("WhisperForConditionalGeneration", "layers.1.self_attn"),
        ("HubertModel", "encoder.layers.1.attention"),
        ("WavLMForCTC", "encoder.layers.1.attention"),
    ],
)
def test_a_transformers_heads_add_up_to_its_attention(kind, module, tmp_path):
    save(kind, tmp_path)
    model = earspan.load_model(tmp_path)
    samples = torch.randn(1, round(16_000 * (model.block or 2))) / 20
    found = recorded(model, ["*layers.1.*att*n:head*", module], samples)
    whole, count = found.pop(module), earspan.list_layers(model).set_index("layer").heads[module]
    assert list(found) == [f"{module}:head{number}" for number in range(count)]
    mixing = model.taps[f"{module}.out_proj"].module
    torch.testing.assert_close(mixing(torch.cat(list(found.values()), -1)), whole)


def test_a_layers_responses_come_with_their_time_stamps_at_the_usual_level():
    network, samples = Network(), white_noise(2)
    model = earspan.wrap(network, RATE, offset=0.01)
    (found,) = earspan.layer_responses(model, samples, layers=["front[:2]", "output"], **JOB)
    expected = network.front(torch.tensor(0.05 * samples / samples.std())[None]).detach().T
    np.testing.assert_allclose(found["front[:2]"], expected[:, :2], atol=1e-4)
    np.testing.assert_allclose(found["output"].time, 0.01 + 0.02 * np.arange(100))


def test_the_audit_gives_a_readout_its_own_bounds():
    def late(frames):
        return torch.nn.functional.pad(frames, (0, 0, 0, 3))[:, 3:]

    model = earspan.wrap(Network(), RATE).with_readout("same", "back", np.ones(4))
    model = model.with_readout("ahead", "back", late)
    audit = earspan.audit_streaming(model, span=1.0, progress=False)
    ahead = audit.to_dataframe().set_index("layer").look_ahead_ms
    assert ahead[["back", "same", "ahead"]].tolist() == [59, 59, 119]


@pytest.mark.parametrize(
    ("layer", "readout", "message"),
    [
        ("front", np.ones((2, 6)), r"must be \[units, outputs\].* 6 units. Transpose"),
        ("fornt", np.ones((6, 2)), "no layer 'fornt'.* Did you mean 'front'"),
        ("front", lambda x: x.mean(1), "must keep the batch and the frames"),
        ("front", lambda x: (x, x), "gives 2 things"),
        ("front", nn.Linear(5, 2), "its readout failed"),
        ("front", np.full((6, 2), np.nan), "finite numbers"),
        ("front[2:9]", np.ones(4), "6 units, and no more"),
        ("front:head0", np.ones(4), "No heads were found"),
        ("attention:head2", np.ones(2), "head0 to head1"),
    ],
)
def test_a_readout_that_cannot_be_right_is_refused(layer, readout, message):
    def run():
        model = earspan.wrap(Network(), RATE).with_readout("probe", layer, readout)
        earspan.list_layers(model)

    with pytest.raises(EarspanError, match=message):
        run()


def test_the_command_takes_a_readout_from_either_kind_of_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("noise.wav", white_noise(60) / 10, RATE)
    probe = nn.Linear(4, 4)
    safetensors.torch.save_file(probe.state_dict(), "probe.safetensors")
    np.save("probe.npy", probe.weight.detach().numpy().T)
    readouts = ["--readout", "a=back@probe.npy", "--readout", "b=back@probe.safetensors"]
    job = ["--layers", "a,b", "--durations", "0.04,0.2", "--segments", "50", "--out", "run"]
    model = f"{__file__}:Network"
    CliRunner().invoke(
        app, ["windows", model, "noise.wav", *readouts, *job], catch_exceptions=False
    )
    result = earspan.load_result("run")
    np.testing.assert_allclose(result.curves("a"), result.curves("b"), atol=0.01)
    listed = CliRunner().invoke(app, ["layers", model], catch_exceptions=False).output
    assert ":head0" in listed
    assert ["attention", "4", "20", "2"] in [line.split() for line in listed.splitlines()]
