"""Closures, models that keep state, returned dicts, integer codes and spectrogram patches."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from known import RATE, boxcar_window, boxcars, measure, median_window, position_code, white_noise
from scipy.optimize import brentq
from scipy.stats import multivariate_normal, norm
from sklearn.metrics import cohen_kappa_score
from test_layers import Apply
from torch import nn

import earspan
from earspan import EarspanError
from earspan.analyses.windows.codes import code_vectors

TRUE = pytest.approx(boxcar_window(0.2), rel=0.04)
plain = boxcars(0.2)


class Normed(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.output = nn.BatchNorm1d(16), nn.Identity()

    def forward(self, features, lengths):
        return self.encode(features), lengths

    def encode(self, features):
        normed = self.norm(features.mT).mT
        return self.output(nn.functional.dropout(normed, 0.5, self.training))


@pytest.mark.parametrize(
    "call", [lambda held, x: held[0](x, None), lambda held, x: held[0].encode(x)]
)
@pytest.mark.parametrize("named", [False, True])
def test_a_closures_modules_are_found_measured_and_left_as_they_were(call, named):
    net, front = Normed(), Apply(plain)
    before = {name: value.clone() for name, value in net.state_dict().items()}
    wrap = {"module": net} if named else {}
    layers = ["Apply", "norm", "Normed.output", "output"]
    result = measure(lambda x: call([net], front(x)), layers=layers, wrap=wrap)
    assert result.layers == layers
    assert median_window(result) == TRUE
    assert all(part.training for part in net.modules())
    assert all(value.equal(before[name]) for name, value in net.state_dict().items())


def unregistered(net):
    return Apply(lambda x: net(plain(x).mT))


def only_long(net):
    return lambda x: net(plain(x).mT) if x.shape[1] > 3000 else 1 / 0


def by_forward(net):
    return lambda x: net.forward(plain(x).mT)


@pytest.mark.parametrize(
    ("hold", "convert"), [(unregistered, None), (only_long, None), (by_forward, torch.jit.script)]
)
def test_no_way_of_calling_a_module_changes_its_statistics(hold, convert):
    net = nn.BatchNorm1d(16)
    net = convert(net) if convert else net
    assert median_window(measure(hold(net))) == TRUE
    assert net.training
    assert net.num_batches_tracked == 0


@pytest.mark.parametrize("chunk", [20, 80])
def test_steps_may_give_their_channels_first(chunk):
    net = Stateful(chunk)
    model = earspan.wrap(
        lambda x: net(x).view(len(x), -1, 16).mT, RATE, chunk=chunk / RATE, reset=net.reset
    )
    samples = torch.from_numpy(white_noise(4).reshape(2, -1))
    torch.testing.assert_close(model.output_of("output", samples), plain(samples).mT)


def test_a_module_that_fails_on_a_batch_is_given_none():
    assert median_window(measure(lambda x: plain(x.view(1, x.shape[1])))) == TRUE


def test_a_batch_laid_end_to_end_is_taken_apart():
    assert median_window(measure(lambda x: plain(x).flatten(0, 1))) == TRUE


class Stateful(nn.Module):
    """The boxcars, a chunk at a time."""

    def __init__(self, chunk):
        super().__init__()
        self.chunk, self.inner = chunk, nn.Identity()
        self.reset()

    def reset(self):
        self.past = None

    def forward(self, chunk):
        assert chunk.shape[1] == self.chunk
        past = chunk.new_zeros(len(chunk), 200) if self.past is None else self.past
        heard = torch.cat([past, chunk], 1)
        self.past = heard[:, -200:]
        return self.inner(plain(heard)[:, 10:].squeeze(1))


@pytest.mark.parametrize("chunk", [20, 80])
def test_a_model_with_state_is_stepped_through_its_input(chunk):
    net = Stateful(chunk)
    model = earspan.wrap(net, RATE, chunk=chunk / RATE, reset=net.reset)
    samples = torch.from_numpy(white_noise(4).reshape(2, -1))
    torch.testing.assert_close(model.output_of("output", samples), plain(samples))
    frames = earspan.list_layers(model).set_index("layer").frame_ms
    assert frames.to_dict() == {"inner": chunk, "output": 20}


def test_state_that_is_never_reset_is_refused():
    with pytest.raises(EarspanError, match="random from call to call"):
        measure(Stateful(500), wrap={"chunk": 0.5}, segments=50)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"chunk": 512}, "chunk .seconds."),
        ({"chunk": 0.0205}, "no whole number of samples"),
        ({"reset": 3}, "reset must be a function"),
        ({"module": plain}, "module must be"),
    ],
)
def test_bad_arguments_of_wrap_are_named(options, message):
    with pytest.raises(EarspanError, match=message):
        earspan.wrap(plain, RATE, **options)


def test_returned_layers_are_in_the_order_in_which_they_run():
    def deepest_first(samples):
        early = plain(samples)
        late = nn.functional.avg_pool1d(early.mT, 5, 1, 2).mT.tanh()
        return {"late": late, "early": early.abs()}

    def side_by_side(samples):
        one, other = plain(samples), plain(-samples)
        return {"other": other.mT, "one": one.mT.contiguous()}

    def with_a_branch(samples):
        first = plain(samples)
        branch = (first.abs() + 1).log().tanh()
        return {"numpy": first.numpy().cumsum(1), "branch": branch, "first": first}

    functions = deepest_first, side_by_side, with_a_branch
    orders = [list(earspan.list_layers(earspan.wrap(each, RATE)).layer) for each in functions]
    assert orders == [["early", "late"], ["one", "other"], ["first", "branch", "numpy"]]
    model = earspan.wrap(deepest_first, RATE)
    context = earspan.measure_context(model, white_noise(), sample_rate=RATE, progress=False)
    assert context.dataset.recommended_ms[0] == 40


@given(st.integers(2, 32), st.floats(0.1, 0.9), st.integers(0, 99))
def test_the_correlation_of_code_vectors_is_cohens_kappa(codes, share, seed):
    rng = np.random.default_rng(seed)
    first = rng.integers(codes, size=400)
    # The same codes in another order, so that both have the same chance of agreeing.
    second, moved = first.copy(), rng.random(400) < share
    second[moved] = rng.permutation(second[moved])
    vectors = code_vectors(torch.tensor(np.stack([first, second]))[..., None].float())
    a, b = (vectors - vectors.mean(1, keepdim=True)).flatten(1)
    assert float(a @ b / (a.norm() * b.norm())) == pytest.approx(
        cohen_kappa_score(first, second), abs=1e-4
    )


@pytest.mark.parametrize(("levels", "dtype"), [(2, torch.uint16), (4, torch.int64)])
def test_codes_have_the_window_of_their_agreement_however_they_are_numbered(levels, dtype):
    edges = norm.ppf(np.linspace(0, 1, levels + 1)).clip(-9, 9)

    def kappa(r):
        both = multivariate_normal(cov=[[1, r], [r, 1]])
        cells = pairwise(edges)
        agreement = sum(both.cdf([high] * 2, lower_limit=[low] * 2) for low, high in cells)
        return (agreement - 1 / levels) / (1 - 1 / levels)

    def codes(samples):
        return torch.bucketize(plain(samples), torch.tensor(edges[1:-1]).float())

    renumbered = torch.tensor([2**40, 7, 900, 1])
    result = measure(lambda x: {"a": codes(x), "b": renumbered[codes(x)].to(dtype)}, segments=1500)
    windows = result.to_dataframe().pivot(index="unit", columns="layer", values="window_ms")
    pd.testing.assert_series_equal(windows.a, windows.b, check_names=False)
    needed = brentq(lambda r: kappa(r) - 0.75, 0.5, 0.9999)
    assert windows.a.median() == pytest.approx(200 * needed, rel=0.06)
    assert "Cohen's kappa" in result.notes[0]


def test_a_large_codebook_agrees_as_often_as_its_codes_do():
    # A code names the loudest of the last 200 samples, so it agrees if that lies in the segment.
    def codes(samples):
        padded = nn.functional.pad(samples, (199, 0)).unfold(1, 200, 20)
        return (1e5 * padded.amax(-1, keepdim=True)).long()

    options = {"crossfade": 0, "segments": 3000, "durations": [0.12, 0.16, 0.18, 0.2, 0.28]}
    # Both contexts add 200 - d samples of their own, so the chance is d / (400 - d).
    assert median_window(measure(codes, **options)) == pytest.approx(400 * 0.75 / 1.75, rel=0.04)


@pytest.mark.parametrize("dtype", [torch.float32, torch.uint8])
def test_small_whole_numbers_with_a_large_mean_are_amounts(dtype):
    assert median_window(measure(lambda x: (2 * (2 * plain(x) + 100).round()).to(dtype))) == TRUE


@pytest.mark.parametrize("time_first", [False, True])
@pytest.mark.parametrize(
    ("special", "block"), [((0, 0), 10.24), ((2, 0), 10.24), ((0, 1), 10.24), ((1, 0), None)]
)
def test_patches_are_unfolded_into_frames_of_bands(time_first, special, block):
    def tokens(samples):
        before = samples.roll(1, 1)
        bands = torch.stack([plain(samples + gain * before) for gain in (1, -0.5, -1)], 1)
        patches = (bands.transpose(1, 2) if time_first else bands).flatten(1, 2)
        return position_code(nn.functional.pad(patches, (0, 0, *special)), 1 if block else 0)

    result = measure(tokens, wrap={"block": block})
    assert result.curves("output").frame_seconds == 0.02
    assert result.summary().units.item() == 3 * 16
    assert result.summary().future_ms.item() == pytest.approx(-12, abs=8)
    assert median_window(result) == TRUE


@pytest.mark.parametrize(("hop", "width"), [(100, 175), (97, 300), (64, 64), (80, 400)])
def test_a_coarse_hop_that_does_not_divide_the_block_is_exact(hop, width):
    weights = torch.randn(width, 300, generator=torch.Generator().manual_seed(0))
    model = earspan.wrap(lambda x: (x.unfold(1, width, hop) @ weights).abs(), RATE, block=10.24)
    assert earspan.list_layers(model)[["units", "frame_ms"]].values.tolist() == [[300, hop]]
