"""The faster kernels and bfloat16 leave a large model's windows where they were."""

import json

import numpy as np
import pytest
import torch
from known import boxcar_window, boxcars, measure, median_window, position_code
from torch import nn
from torch.nn import functional

from earspan.runtime.kernels import Kernels, has_bfloat16

CPU = torch.device("cpu")


@pytest.mark.parametrize(
    ("function", "shapes", "options"),
    [
        (functional.linear, [(2, 5, 8), (3, 8), (3,)], {}),
        (functional.linear, [(8,), (3, 8)], {}),
        (
            functional.conv1d,
            [(2, 4, 30), (6, 2, 3), (6,)],
            {"stride": 2, "padding": 1, "groups": 2},
        ),
        (functional.conv1d, [(2, 4, 30), (6, 4, 3)], {"dilation": (2,), "padding": "same"}),
        (functional.conv2d, [(2, 4, 9, 30), (6, 4, 3, 5)], {"stride": (2, 1)}),
        (functional.group_norm, [(2, 4, 30)], {"num_groups": 2}),
        (functional.scaled_dot_product_attention, [(2, 3, 7, 4)] * 3, {"scale": 0.7}),
        (functional.scaled_dot_product_attention, [(2, 3, 7, 4)] * 3, {"is_causal": True}),
    ],
)
def test_a_kernel_computes_what_torch_does(function, shapes, options):
    generator = torch.Generator().manual_seed(0)
    inputs = [torch.randn(shape, generator=generator) for shape in shapes]
    with Kernels(CPU):
        found = function(*inputs, **options)
    torch.testing.assert_close(found, function(*inputs, **options), atol=1e-4, rtol=1e-4)


class Large(nn.Module):
    """Boxcars passed on unchanged, the second time on a mean that bfloat16 would drown them in."""

    def __init__(self):
        super().__init__()
        self.ballast = nn.Parameter(torch.zeros(10**6))
        self.robust, self.delicate = nn.Linear(16, 16), nn.Linear(16, 16)
        for layer, bias in [(self.robust, 0), (self.delicate, 300)]:
            nn.init.eye_(layer.weight)
            nn.init.constant_(layer.bias, bias)

    def forward(self, samples):
        return self.delicate(self.robust(boxcars()(samples)))


def test_bfloat16_is_used_only_where_it_does_no_harm():
    fast, full = (
        measure(Large(), layers=["robust", "delicate"], full_precision=each)
        for each in (False, True)
    )
    assert json.loads(fast.dataset.bfloat16_layers) == ["robust"] * has_bfloat16(CPU)
    assert json.loads(full.dataset.bfloat16_layers) == []
    np.testing.assert_allclose(fast.dataset.window_ms, full.dataset.window_ms, rtol=0.01)
    assert median_window(fast) == pytest.approx(boxcar_window(0.2), rel=0.03)


def test_a_position_code_does_not_hide_what_bfloat16_would_do():
    class Placed(Large):
        def forward(self, samples):
            return self.robust(position_code(boxcars()(samples)))

    assert measure(Placed(), segments=48).dataset.bfloat16_layers == "[]"


def test_a_model_that_needs_its_own_memory_layout_keeps_it():
    class Viewing(Large):
        def forward(self, samples):
            response = boxcars()(samples).mT.contiguous()
            same = functional.conv1d(response, torch.eye(16)[..., None])
            return same.view(len(same) * 16, -1).view(same.shape).mT

    assert median_window(measure(Viewing())) == pytest.approx(boxcar_window(0.2), rel=0.03)
