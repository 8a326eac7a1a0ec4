"""Models that could give a wrong number give the right one, or say why not."""

import random

import numpy as np
import pandas as pd
import pytest
import torch
from known import boxcar_window, boxcars, measure, median_window, position_code, white_noise
from torch import nn

import earspan
from earspan import EarspanError

TRUE = pytest.approx(boxcar_window(0.2), rel=0.04)
plain = boxcars(0.2)


def statuses(function, **options):
    table = measure(function, **options).to_dataframe()
    assert table.window_ms.notna().eq(table.status == "ok").all()
    return set(table.status)


@pytest.mark.parametrize("block", [None, 20.0])
@pytest.mark.parametrize(
    "change",
    [
        lambda x: x[:, :-1],
        lambda x: torch.cat([x, x[:, -1:]], 1),
        lambda x: x[:, 10:],
        lambda x: x.half(),
        lambda x: x.bfloat16(),
        lambda x: x + 1e5,
        lambda x: x.double() + 1e10,
        lambda x: x * 1e-10,
        lambda x: x * 1e12,
        lambda x: x.mT,
        lambda x: x.numpy(),
    ],
)
def test_frame_counts_formats_and_scales_do_not_matter(change, block):
    assert median_window(measure(lambda x: change(plain(x)), wrap={"block": block})) == TRUE


@pytest.mark.parametrize(
    ("rate", "hop"), [(1000, 40), (1000, 80), (1000, 1), (1000, 13), (22050, 441), (22050, 256)]
)
def test_the_frame_rate_is_measured_and_durations_stay_near_those_asked(rate, hop):
    function = boxcars(0.4, rate, hop=hop, units=8)
    noise = white_noise(400, rate)
    result = measure(function, noise, rate=rate, durations=[0.14, 0.22, 0.3, 0.38, 0.5])
    assert result.curves("output").frame_seconds == hop / rate
    np.testing.assert_allclose(result.dataset.duration, [0.14, 0.22, 0.3, 0.38, 0.5], rtol=0.03)
    assert median_window(result) == pytest.approx(boxcar_window(0.4), rel=0.05)


def test_layers_at_different_frame_rates_share_a_run():
    fast, slow = boxcars(0.2, hop=10), boxcars(0.4, hop=40)
    result = measure(lambda x: {"a": fast(x), "b": slow(x), "c": fast(x)[..., :9]})
    assert median_window(result, "a") == TRUE
    assert median_window(result, "b") == pytest.approx(boxcar_window(0.4), rel=0.04)
    assert median_window(result, "c") == TRUE


def test_a_model_that_needs_whole_frames_is_given_them():
    def respond(samples):
        return plain(samples.reshape(len(samples), -1, 80).flatten(1))[:, ::4]

    assert measure(respond, segments=50).curves("output").frame_seconds == 0.08


def test_the_order_and_repeats_of_durations_do_not_matter():
    tidy = measure(plain, durations=[0.08, 0.16, 0.28])
    messy = measure(plain, durations=np.array([0.28, 0.08, 0.16, 0.08, 0.161]))
    pd.testing.assert_frame_equal(tidy.to_dataframe(), messy.to_dataframe())


@pytest.mark.parametrize("durations", [None, [0.1, 0.2, 0.4], [0.1, 2.4]])
@pytest.mark.parametrize("delay", [1200, 1500, 2000, 3000, 5000, 9000])
def test_a_response_delayed_by_seconds_is_called_delayed(delay, durations):
    assert statuses(boxcars(delay=delay), durations=durations, segments=100) == {"delayed"}


def test_a_delay_within_the_lags_or_declared_is_measured():
    assert median_window(measure(boxcars(delay=700))) == TRUE
    assert median_window(measure(boxcars(delay=3000), wrap={"offset": -3})) == TRUE


@pytest.mark.parametrize(
    ("change", "status"),
    [
        (lambda x: x * 0, "constant"),
        (lambda x: x * 0 + 0.1, "constant"),
        (lambda x: x.softmax(-1).sum(-1, keepdim=True), "constant"),
        (lambda x: x + 1e8, "constant"),
        (lambda x: (x + 1000).half().float(), "constant"),
        (lambda x: x * 0 + torch.arange(x.shape[1])[:, None] / 7, "constant"),
        (lambda x: x * torch.nan, "not_finite"),
        (lambda x: x.where(x < 3, torch.inf), "not_finite"),
        (lambda x: (x - 2.9).relu(), "sparse"),
    ],
)
def test_units_without_a_window_say_why(change, status):
    result = measure(lambda x: {"odd": change(plain(x)), "sound": plain(x)})
    assert set(result.to_dataframe().query("layer == 'odd'").status) == {status}
    assert median_window(result, "sound") == TRUE


def test_windows_outside_the_durations_are_called_so():
    assert statuses(boxcars(0.02)) == {"below_range"}
    assert statuses(boxcars(0.8)) == {"above_range"}
    assert statuses(boxcars(3.0), segments=100) == {"above_range"}


def test_a_layers_median_counts_units_out_of_range():
    middle, long = boxcars(0.2, units=2), boxcars(0.8, units=3)
    summary = measure(lambda x: torch.cat([middle(x), long(x)], -1)).summary()
    assert summary.median_ms.item() == np.inf
    assert summary.above_range.item() == 3


@pytest.mark.parametrize("code", [0, 100])
def test_a_random_function_is_refused(code):
    with pytest.raises(EarspanError, match="random from call to call"):
        measure(lambda x: position_code(nn.functional.dropout(plain(x), 0.1), code))


@pytest.mark.parametrize("code", [0, 100])
def test_a_function_that_mixes_its_batch_is_run_one_block_at_a_time(code):
    assert median_window(measure(lambda x: position_code(plain(x + x.mean(0)), code))) == TRUE


def test_a_function_may_write_over_its_input():
    assert median_window(measure(lambda x: plain(x.mul_(2)))) == TRUE


def test_a_model_that_cuts_its_input_must_declare_its_block():
    def respond(samples):
        return plain(nn.functional.pad(samples, (0, 30_000))[:, :30_000])

    with pytest.raises(EarspanError, match=r"wrap\(block="):
        measure(respond)
    assert median_window(measure(respond, wrap={"block": 30})) == TRUE


class Noisy(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.dropout, self.frozen = nn.BatchNorm1d(16), nn.Dropout(), nn.Dropout().eval()

    def forward(self, samples):
        random.random(), np.random.rand(), torch.rand(1)  # noqa: NPY002
        return self.frozen(self.dropout(self.norm(plain(samples).mT).mT))


def test_a_module_in_training_mode_is_measured_and_left_as_it_was():
    module = Noisy()

    def state():
        return (
            [(part.training, len(part._forward_hooks)) for part in module.modules()],
            [value.tolist() for value in module.state_dict().values()],
            random.getstate(),
            np.random.get_state()[1:3][1],  # noqa: NPY002
            torch.get_rng_state().tolist(),
            torch.is_grad_enabled(),
        )

    before = state()
    assert median_window(measure(module, layers=["norm", "output"])) == TRUE
    assert state() == before
    with pytest.raises(EarspanError):
        measure(module, layers="nrom")
    assert state() == before


def test_the_seed_decides_the_result():
    one, same, other = (measure(plain, precision=0.1, seed=s).to_dataframe() for s in (1, 1, 2))
    pd.testing.assert_frame_equal(one, same, check_exact=True)
    assert not one.window_ms.equals(other.window_ms)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"durations": [40, 80]}, "durations .seconds."),
        ({"durations": [0.01, 0.2]}, "shorter than the crossfade"),
        ({"durations": [0.2]}, "different durations"),
        ({"durations": [0.2, 0.201]}, "All durations round"),
        ({"durations": [0.2, np.nan]}, "not nan"),
        ({"durations": [0.2, 2], "block": 4}, "too short for durations"),
        ({"segments": 0}, "segments must"),
        ({"segments": 10**9}, "segments must"),
        ({"segments": 10, "precision": 0.1}, "not both"),
        ({"precision": 5}, "a fraction"),
        ({"threshold": 75}, "threshold must"),
        ({"seed": -1}, "seed must"),
        ({"device": "gpu"}, "device 'gpu'"),
        ({"block": 10, "wrap": {"block": 30}}, "only blocks of 30"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(EarspanError, match=message):
        measure(plain, **options)


def test_an_unwrapped_function_is_named():
    with pytest.raises(EarspanError, match=r"earspan\.wrap"):
        earspan.measure_windows(plain, "speech")


def test_a_model_may_set_cudnns_flags():
    def respond(samples):
        with torch.backends.cudnn.flags(enabled=False):
            return plain(samples)

    assert median_window(measure(respond)) == TRUE
    assert torch.backends.cudnn.allow_tf32
