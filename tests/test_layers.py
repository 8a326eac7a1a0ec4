"""Recording the submodules of any torch module."""

from fractions import Fraction

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from known import RATE, boxcar_window, boxcars, measure, median_window
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence

import earspan
from earspan import EarspanError
from earspan.models.frames import hop_from_lengths


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Layouts(nn.Module):
    """The same boxcars in every layout, and some outputs that are no responses in time."""

    def __init__(self):
        super().__init__()
        self.front = Apply(boxcars(0.2))
        self.good = nn.ModuleDict(
            {
                "channels_first": Apply(lambda x: x.mT),
                "time_first": Apply(lambda x: x.transpose(0, 1)),
                "image": Apply(lambda x: x.mT.unflatten(1, (4, 4))),
                "pair": Apply(lambda x: (x, x.mean(1))),
                "named": Apply(lambda x: {"hidden": x}),
                "packed": Apply(
                    lambda x: (pack_padded_sequence(x, [x.shape[1]] * len(x), batch_first=True), 0)
                ),
                "nested": nn.Sequential(nn.Identity()),
            }
        )
        self.pooled, self.shared, self.unused = Apply(lambda x: x.mean(1)), nn.Tanh(), nn.Tanh()
        self.rectify = nn.ReLU(inplace=True)
        self.finished = 0

    def forward(self, samples):
        response = self.front(samples)
        for layout in self.good.values():
            layout(response)
        self.pooled(self.shared(self.shared(response)))
        self.finished += 1
        return self.rectify(response.sub_(9))


@pytest.mark.parametrize("block", [None, 20.0])
def test_every_layout_gives_the_same_windows_before_anything_changes_in_place(block):
    result = measure(Layouts(), layers=["front", "good.*"], wrap={"block": block})
    windows = result.to_dataframe().pivot(index="unit", columns="layer", values="window_ms")
    assert result.layers == ["front", *(f"good.{name}" for name in Layouts().good)]
    assert windows.sub(windows.front, axis=0).abs().max().max() < 0.01
    assert median_window(result) == pytest.approx(boxcar_window(0.2), rel=0.03)


def test_nothing_runs_past_the_deepest_layer():
    few, many = Layouts(), Layouts()
    measure(few, layers="front", segments=50)
    measure(many, layers="front", segments=1000)
    assert few.finished == many.finished


def test_only_layers_that_fire_once_and_follow_time_are_listed():
    table = earspan.list_layers(earspan.wrap(Layouts(), RATE)).set_index("layer")
    assert {"front", "good.packed", "rectify", "output"} <= set(table.index)
    assert not {"pooled", "shared", "unused", "good"} & set(table.index)
    assert set(zip(table.units, table.frame_ms, strict=True)) == {(16, 20)}
    assert list(table.index[table.default]) == ["output"]


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        ("fornt", "Did you mean 'front'"),
        ("pooled", "follows time"),
        ("shared", "runs 2 times"),
        ("unused", "does not run"),
    ],
)
def test_a_layer_that_cannot_be_recorded_says_why(layer, message):
    with pytest.raises(EarspanError, match=message):
        measure(Layouts(), layers=layer)


@given(
    st.tuples(st.sampled_from([Fraction(441, 2), Fraction(2205, 4), 1432]), st.just(1))
    | st.tuples(st.integers(1, 3000), st.just(1))
    | st.tuples(st.sampled_from([160, 256, 320, 441, 640, 1280]), st.integers(2, 40)),
    st.integers(-4000, 4000),
)
def test_any_hop_is_found_exactly_even_in_chunks(framing, padding):
    hop, chunk = framing
    found = hop_from_lengths(
        lambda n: (n + padding) // (hop * chunk) * chunk, 115_200, 230_400, 16_000
    )
    assert found == hop


@pytest.mark.parametrize(
    ("hop", "chunk", "rate"),
    [(320, 512, 16_000), (160, 1000, 16_000), (441, 1024, 44_100), (960, 2048, 24_000)],
)
def test_padding_to_chunks_that_are_no_whole_frames_leaves_the_hop(hop, chunk, rate):
    assert hop_from_lengths(lambda n: -(-n // chunk) * chunk // hop, 115_200, 230_400, rate) == hop


@pytest.mark.parametrize("chunk", [320, 500, 1000, 4000])
def test_a_model_that_pads_to_whole_chunks_gets_its_own_frame_rate(chunk):
    result = measure(lambda x: boxcars()(nn.functional.pad(x, (0, -x.shape[1] % chunk))))
    assert median_window(result) == pytest.approx(boxcar_window(0.2), rel=0.03)


@pytest.mark.parametrize(("hop", "lost"), [(12, 0), (30, 0), (60, 0), (20, 70), (30, 20)])
def test_the_hop_of_a_model_with_one_length_is_not_guessed(hop, lost):
    model = earspan.wrap(lambda x: boxcars(hop=hop)(x)[:, lost:], RATE, block=10)
    assert earspan.list_layers(model).frame_ms.item() == hop


def only_lengths(*lengths):
    def respond(samples):
        if samples.shape[1] not in lengths:
            raise ValueError("wrong size")
        return boxcars()(samples)

    return respond


@pytest.mark.parametrize(
    ("function", "layer", "advised"),
    [
        (only_lengths(30 * RATE), None, True),
        (only_lengths(*range(10 * RATE)), None, True),
        (lambda x: boxcars()(x[:, :2000]), None, True),
        (only_lengths(), None, False),
        (Layouts(), "pooled", False),
    ],
)
def test_declaring_a_block_is_advised_only_where_length_is_the_cause(function, layer, advised):
    with pytest.raises(EarspanError, match=r"wrong size|follows time") as caught:
        measure(function, layers=layer)
    assert ("wrap(block=" in str(caught.value)) == advised


def test_a_submodule_may_be_named_output():
    network = nn.Sequential()
    network.output, network.last = Apply(boxcars()), Apply(lambda x: x[..., :3])
    units = earspan.list_layers(earspan.wrap(network, RATE)).set_index("layer").units
    assert units.to_dict() == {"output": 16, "last": 3, "model_output": 3}


def test_a_real_lstm_over_packed_sequences_is_recorded():
    class Recurrent(nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm = nn.LSTM(20, 6, bidirectional=True)

        def forward(self, samples):
            frames = samples.unfold(1, 20, 20).transpose(0, 1)
            self.lstm(pack_padded_sequence(frames, [len(frames)] * len(samples)))

    torch.manual_seed(0)
    table = measure(Recurrent(), layers="lstm", durations=[0.02, 0.06, 0.4]).to_dataframe()
    assert len(table) == 12
    assert table.plateau.min() > 0.99
