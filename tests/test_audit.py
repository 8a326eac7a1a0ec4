"""Exact bounds, on planted faults whose bounds follow from their arithmetic."""

import math
from collections import OrderedDict

import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from known import white_noise
from test_layers import Apply
from torch import nn
from torch.nn.functional import pad, scaled_dot_product_attention
from typer.testing import CliRunner

import earspan
from earspan import EarspanError
from earspan.cli.app import app

RATE, HOP, UNITS = 2000, 40, 8  # frames of 20 ms


class Conv(nn.Module):
    """Over [batch, frames, units], with this many frames of padding on either side."""

    def __init__(self, left, right=0, dilation=1, stride=1, units=UNITS, mode="constant"):
        super().__init__()
        self.sides, self.mode = (left * dilation, right * dilation), mode
        self.conv = nn.Conv1d(units, UNITS, left + right + 1, stride, dilation=dilation)

    def forward(self, x):
        return self.conv(pad(x.mT, self.sides, self.mode)).mT


class Attention(nn.Module):
    """Each frame attends to those that `allowed(query, key)` marks."""

    def __init__(self, allowed):
        super().__init__()
        self.allowed, self.project = allowed, nn.Linear(UNITS, 3 * UNITS)

    def forward(self, x):
        index = torch.arange(x.shape[1])
        mask = self.allowed(index[:, None], index)
        return x + scaled_dot_product_attention(*self.project(x).chunk(3, -1), attn_mask=mask)


class Recurrent(nn.LSTM):
    def __init__(self, both=False):
        super().__init__(UNITS, UNITS // (1 + both), batch_first=True, bidirectional=both)

    def forward(self, x):
        return super().forward(x)[0]


def stack(**middle):
    """A causal front end and a causal head around the parts under test."""
    front = nn.Sequential(Apply(lambda x: 20 * x[..., None]), Conv(59, stride=HOP, units=1))
    return nn.Sequential(OrderedDict(front=front, **middle, act=nn.Tanh(), head=Conv(2)))


def audit(function, **options):
    wrap = options.pop("wrap", {})
    return earspan.audit_streaming(earspan.wrap(function, RATE, **wrap), progress=False, **options)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def ahead(x, frames):
    return pad(x, (0, 0, 0, frames))[:, frames:]


def edge_leak(frames):
    return Apply(
        lambda x: x + ahead(x, 1) * (torch.arange(x.shape[1])[:, None] % frames == frames - 1)
    )


def in_chunks(frames, more=0):
    return Attention(
        lambda q, k: (k >= q // frames * frames) & (k < (q // frames + 1) * frames + more)
    )


def fft_convolution(block=None):
    kernel = torch.randn(30, UNITS)

    def whole(x):
        size = x.shape[1] + 30
        spectrum = torch.fft.rfft(x, size, dim=1) * torch.fft.rfft(kernel, size, dim=0)
        return torch.fft.irfft(spectrum, size, dim=1)

    def overlap_add(x):
        parts = [pad(whole(part), (0, 0, n * block, 0)) for n, part in enumerate(x.split(block, 1))]
        return sum(pad(part, (0, 0, 0, x.shape[1] - part.shape[1])) for part in parts)

    return Apply(overlap_add if block else lambda x: whole(x)[:, : x.shape[1]])


@pytest.mark.parametrize(
    ("make", "history_ms"),
    [
        (lambda: Conv(4, dilation=3), 240),
        (Recurrent, math.inf),
        (lambda: Attention(lambda q, k: k <= q), math.inf),
        (lambda: Attention(lambda q, k: (k <= q) & (k >= q - 10)), 200),
        (fft_convolution, 580),
        (lambda: fft_convolution(block=64), 580),
    ],
)
def test_causal_layers_raise_no_false_alarm(make, history_ms):
    found = earspan.assert_streams(earspan.wrap(stack(middle=make()), RATE))
    assert (found.look_ahead_ms, found.history_ms) == (0, history_ms + 29.5 + 40)
    assert found.first_over(0) is None
    assert found.finding().startswith("The model is causal")


@pytest.mark.parametrize("layers", [3, 6])
@pytest.mark.slow
def test_a_deep_transformers_faint_far_paths_have_their_exact_bounds(layers):
    block = nn.TransformerEncoderLayer(UNITS, 2, 16, batch_first=True)
    encoder = nn.TransformerEncoder(block, layers, enable_nested_tensor=False).eval()

    def masked(x):
        distance = torch.arange(x.shape[1]) - torch.arange(x.shape[1])[:, None]
        return encoder(x, (distance > 2) | (distance < -16))

    found = audit(stack(encoder=Apply(masked)), span=2.4)
    assert (found.look_ahead_ms, found.history_ms) == (40 * layers, 320 * layers + 69.5)


def test_a_memory_that_fades_within_an_fft_has_no_bound():
    def state_space(x):
        decay, size = 0.8 ** torch.arange(x.shape[1])[:, None], 2 * x.shape[1]
        spectrum = torch.fft.rfft(x, size, dim=1) * torch.fft.rfft(decay, size, dim=0)
        return torch.fft.irfft(spectrum, size, dim=1)[:, : x.shape[1]]

    found = audit(stack(memory=Apply(state_space)))
    assert (found.look_ahead_ms, found.history_ms) == (0, math.inf)


def test_rounding_to_bfloat16_after_an_fft_is_no_leak():
    narrow = stack()[-1].bfloat16()
    model = stack(fft=fft_convolution(), rounded=Apply(lambda x: x.bfloat16()), narrow=narrow)[:4]
    assert audit(model).look_ahead_ms == 0


def test_the_period_of_fast_frames_need_be_no_round_time():
    assert audit(lambda x: edge_leak(13)(x[:, ::16, None])).period_ms == 104


def test_every_output_is_compared_with_the_offline_forms():
    def outputs(gain):
        return lambda x: {"a": gain * x[:, ::40], "b": x[:, ::40].tanh(), "pooled": x.mean(1)}

    assert audit(outputs(2), offline=earspan.wrap(outputs(1), RATE), span=1).differs_from_frame == 0


def test_a_padding_that_is_off_by_one_is_found_to_the_sample():
    model = stack()
    model.front[1].sides = (58, 1)
    found = audit(model)
    assert (found.look_ahead_ms, found.first_over(0)) == (0.5, "front.1.conv")
    assert found.first_over(0.0005) is None


@pytest.mark.parametrize("before", [nn.Identity, fft_convolution])
def test_a_faint_leak_is_told_from_rounding_and_given_its_size(before):
    model = stack(before=before(), leak=Apply(lambda x: x + 1e-4 * ahead(x, 40)))
    found = audit(model[:3])
    assert (found.look_ahead_ms, found.first_over(0)) == (800, "leak")
    assert found.leak == pytest.approx(1e-4, rel=0.5)


@pytest.mark.parametrize("chunk_ms", [160, 1000, 2000, 3000])
def test_one_frame_that_leaks_at_the_edge_of_each_chunk_is_found(chunk_ms):
    found = audit(stack(leak=edge_leak(chunk_ms // 20)))
    assert (found.look_ahead_ms, found.period_ms, found.first_over(0)) == (20, chunk_ms, "leak")
    assert found.to_dataframe().least_look_ahead_ms.iloc[-1] == 0


def test_a_leak_is_traced_through_a_later_stride_and_look_ahead():
    found = audit(stack(leak=edge_leak(49), slow=Conv(3, 3, stride=4)))
    rows = found.to_dataframe().set_index("layer").look_ahead_ms
    assert (rows["leak"], found.look_ahead_ms, found.first_over(0)) == (20, 80, "leak")


@pytest.mark.parametrize(("chunk_ms", "layers"), [(1000, 1), (2000, 1), (400, 3)])
def test_chunked_attention_adds_a_chunk_with_each_layer(chunk_ms, layers):
    blocks = {f"block{n}": in_chunks(chunk_ms // 20, more=4) for n in range(layers)}
    found = audit(stack(**blocks))
    assert (found.look_ahead_ms, found.period_ms) == (layers * chunk_ms + 60, chunk_ms)
    assert found.to_dataframe().least_look_ahead_ms.iloc[-1] == (layers - 1) * chunk_ms + 80
    assert found.first_over(found.look_ahead_ms / 1000 - 0.001) == f"block{layers - 1}"


@pytest.mark.parametrize(
    "make",
    [
        lambda: Apply(lambda x: x / x.std(1, keepdim=True)),
        lambda: Apply(lambda x: x - x.amax(1, keepdim=True)),
        lambda: Apply(lambda x: x + 1e-3 * x.abs().mean(-1, keepdim=True).amin(1, keepdim=True)),
        lambda: Recurrent(both=True),
    ],
)
def test_a_layer_that_hears_the_whole_input_has_no_bound(make):
    found = audit(stack(whole=make()))
    assert (found.look_ahead_ms, found.first_over(3)) == (math.inf, "whole")
    assert "no bound within 4 s, from 'whole' on" in found.finding()


def test_a_floor_under_the_loudest_moment_has_no_bound_though_noise_never_meets_it():
    def features(x):
        level = pad(x, (39, 0)).unfold(1, 40, 40).square().mean(-1, keepdim=True).log10()
        return level.maximum(level.amax(1, keepdim=True) - 8)

    assert audit(features).look_ahead_ms == math.inf


def test_frames_that_differ_by_chance_have_no_period():
    found = audit(lambda x: (pad(x, (0, 80))[:, 80::40] > 0)[..., None] * x[:, ::40, None].relu())
    assert (found.look_ahead_ms, math.isnan(found.period_ms)) == (40, True)


def test_a_centred_stft_looks_half_its_window_ahead():
    window = torch.hann_window(200)
    stft = Apply(lambda x: torch.stft(x, 200, HOP, window=window, return_complex=True))
    found = audit(nn.Sequential(OrderedDict(stft=stft, power=Apply(lambda x: x.abs().square()))))
    # The window's first weight is zero, so 99 samples count on either side.
    assert (found.look_ahead_ms, found.history_ms, found.first_over(0.04)) == (49.5, 49.5, "stft")


def test_padding_by_reflection_makes_the_first_frame_look_ahead():
    found = audit(stack(mirror=Conv(3, mode="reflect")))
    assert (found.look_ahead_ms, found.first_over(0)) == (60, "mirror.conv")
    assert math.isnan(found.period_ms)


def test_a_waveform_model_is_audited_to_the_sample():
    def enhance(x):
        last_of_chunk = torch.arange(x.shape[1]) % 512 == 511
        return x + pad(x, (7, 0))[:, :-7] + pad(x, (0, 1))[:, 1:] * last_of_chunk

    found = audit(enhance)
    assert (found.look_ahead_ms, found.history_ms, found.period_ms) == (0.5, 3.5, 256)


LAYERS = st.one_of(
    st.builds(Conv, st.integers(0, 4), st.integers(0, 2), st.integers(1, 3), st.integers(1, 2)),
    st.builds(in_chunks, st.integers(2, 5), st.integers(0, 2)),
    st.builds(edge_leak, st.integers(2, 7)),
    st.builds(nn.LayerNorm, st.just(UNITS)),
)


@settings(max_examples=12)
@given(st.lists(LAYERS, min_size=1, max_size=3))
def test_random_stacks_agree_with_autograd(layers):
    model = stack(**{f"layer{n}": layer for n, layer in enumerate(layers)})
    samples = torch.from_numpy(white_noise(9.6, RATE) / 20)[None].requires_grad_()
    (output,) = model(samples)
    hop = samples.shape[1] // len(output)
    ahead, back = [], []
    for frame in range(3 * 4 * RATE // 2 // hop):
        (gradient,) = torch.autograd.grad(output[frame].square().sum(), samples, retain_graph=True)
        heard = gradient[0].nonzero()[:, 0] - frame * hop
        ahead.append(heard.max() / 2), back.append(-heard.min() / 2)
    found = audit(model)
    assert (found.look_ahead_ms, found.history_ms) == (max(ahead), max(back))


def test_padding_and_a_neighbour_in_the_batch_are_traced_to_their_modules():
    mixing = Apply(lambda x: x - x.mean(0) / 2)
    found = audit(stack(centred=Conv(2, 2), mixing=mixing))
    assert "Padding changes the last 40 ms, from 'centred.conv' on" in found.finding()
    assert "the batch changes it, from 'mixing' on" in found.finding()
    normed = audit(stack(norm=Apply(lambda x: x / x.std(1, keepdim=True))))
    assert "Padding changes all of the output, from 'norm' on" in normed.finding()
    assert audit(stack()).finding().endswith("The output is the same with padding or a batch.")


def test_the_overlap_makes_chunks_exact_and_a_frame_less_does_not():
    model, samples = stack(centred=Conv(5, 3)), torch.from_numpy(white_noise(4, RATE) / 20)[None]
    before, after = (int(ms * RATE / 1000) for ms in audit(model).overlap_ms)
    expected = model(samples)[:, 100:110]

    def chunk(before, after):
        return model(samples[:, 4000 - before : 4400 + after])[:, before // HOP :][:, :10]

    torch.testing.assert_close(chunk(before, after), expected)
    assert not chunk(before - HOP, after).allclose(expected, atol=1e-5)
    assert not chunk(before, after - HOP).allclose(expected, atol=1e-5)
    placed = stack(place=Apply(lambda x: x + torch.arange(x.shape[1])[:, None].sin()))
    assert "No overlap makes chunks exact" in audit(placed).finding()


@pytest.mark.parametrize(("kept", "differs"), [(160, None), (80, 10)])
def test_a_chunked_form_is_compared_with_its_offline_form(kept, differs):
    model, past = stack(), []

    def step(chunk):
        heard = torch.cat([*past, chunk], 1)
        past[:] = [heard[:, -kept:]]
        return model(heard)[:, -10:]

    offline = earspan.wrap(model, RATE)
    found = audit(step, wrap={"chunk": 0.2, "reset": past.clear}, offline=offline, span=1)
    assert (found.differs_from_frame, found.passes) == (differs, differs is None)


def test_a_mere_delay_is_named():
    model = stack()
    found = audit(lambda x: pad(model(x), (0, 0, 3, -3)), offline=earspan.wrap(model, RATE), span=1)
    assert "equal but for a delay of 60 ms" in found.finding()


def test_the_assertion_names_the_module_and_the_budget():
    model = earspan.wrap(stack(centred=Conv(3, 3)), RATE)
    with pytest.raises(AssertionError, match=r"60 ms ahead.*budget of 40 ms is 'centred.conv'"):
        earspan.assert_streams(model, max_look_ahead=0.04)
    audio = {"audio": white_noise(3, RATE), "sample_rate": RATE}
    assert earspan.assert_streams(model, max_look_ahead=0.06, **audio).look_ahead_ms == 60


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: torch.rand_like(x) + x, "random from call to call"),
        (lambda x: 0 * x, "No sound changes the output"),
    ],
)
def test_a_model_of_which_nothing_can_be_shown_is_refused(function, message):
    with pytest.raises(EarspanError, match=message):
        audit(function)


def test_the_command_exits_by_the_budget_and_saves_its_result(tmp_path):
    file = tmp_path / "model.py"
    file.write_text("def model(x):\n    return x.unfold(1, 641, 1280).sum(-1)\n")

    def run(*arguments):
        return CliRunner().invoke(app, ["audit", *map(str, arguments)])

    name, out = f"{file}:model", tmp_path / "out"
    assert run(name, "--max-look-ahead", 0.04, "--out", out).exit_code == 0
    assert run(name, "--max-look-ahead", 0.039).exit_code == 1
    assert run(f"{file}:none").exit_code == run(name, "--out", out).exit_code == 2
    saved = earspan.load_result(out)
    assert saved.look_ahead_ms == 40
    assert saved.finding() in run(name, "--max-look-ahead", 0.04).output
    assert list(pd.read_csv(out / "audit.csv"))[:3] == ["layer", "look_ahead_ms", "history_ms"]
