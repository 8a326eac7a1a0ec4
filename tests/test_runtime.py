"""The one runner and probe: what they check, what they record, and what they leave as it was."""

import json
import logging
import os

import numpy as np
import pytest
import torch
from known import RATE, boxcar_window, boxcars, measure, median_window, white_noise
from torch import nn

import earspan
from earspan import EarspanError

TRUE = pytest.approx(boxcar_window(0.2), rel=0.04)
plain = boxcars(0.2)


def test_a_unit_that_holds_only_rounding_is_found_without_other_kernels():
    def respond(samples):
        response = plain(samples)
        scaled = response[..., :1] * (3 + len(samples))  # so that it rounds by the batch's size
        return torch.cat([(scaled + 100) - 100 - scaled, response], -1)

    result = measure(respond)
    assert result.to_dataframe().status.tolist() == ["constant"] + ["ok"] * 16
    assert (result.dataset.kernels, result.dataset.batch > 1) == ("torch", True)


def test_a_model_that_gives_every_item_the_first_ones_response_runs_alone():
    result = measure(lambda x: plain(x[:1]).repeat(len(x), 1, 1))
    assert (median_window(result), result.dataset.batch) == (TRUE, 1)


@pytest.mark.parametrize(
    "message",
    [
        "CUDA error: out of memory",
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "MPS backend out of memory (MPS allocated: 9 GB)",
    ],
)
def test_a_batch_that_runs_out_of_memory_is_halved(message):
    def respond(samples, most):
        if samples.numel() > most:
            raise RuntimeError(message)
        return plain(samples)

    result = measure(lambda x: respond(x, 2 * 16 * RATE))
    assert (median_window(result), result.dataset.batch) == (TRUE, 2)
    with pytest.raises(EarspanError, match="ran out of memory"):
        measure(lambda x: respond(x, 15 * RATE))


def test_a_failure_that_has_nothing_to_do_with_length_gets_no_advice_on_it():
    with pytest.raises(EarspanError, match="ZeroDivisionError") as caught:
        measure(lambda x: 1 / 0)
    assert "block=" not in str(caught.value)


def test_results_record_how_the_model_ran():
    model = earspan.wrap(lambda x: plain(x).half(), RATE)
    cut = earspan.measure_context(model, white_noise(), sample_rate=RATE, progress=False)
    for run in (measure(model.forward).dataset, cut.dataset):
        assert (run.device, run.kernels, json.loads(run.formats)) == ("cpu", "torch", ["float16"])
        assert (run.batch > 1, run.bfloat16_layers) == (True, "[]")


def test_cudnn_computes_in_true_float32_and_the_process_is_left_as_it_was():
    def state():
        loggers = [logging.root, logging.getLogger("earspan"), logging.getLogger("transformers")]
        return (
            dict(os.environ),
            [(each.level, list(each.handlers)) for each in loggers],
            logging.root.manager.disable,
            torch.backends.cudnn.conv.fp32_precision,
            torch.backends.cudnn.allow_tf32,
        )

    def respond(samples):
        seen.add(torch.backends.cudnn.conv.fp32_precision)
        return plain(samples)

    before, seen = state(), set()
    model = earspan.wrap(respond, RATE)
    seen.clear()  # of the pass in which wrap looks for modules
    earspan.measure_windows(model, white_noise(), sample_rate=RATE, segments=48, progress=False)
    assert (state(), seen) == (before, {"ieee"})


def test_the_log_says_why_a_design_was_chosen(caplog):
    with caplog.at_level(logging.INFO, "earspan"):
        measure(lambda x: plain(x + x.mean(0)), segments=48)
    assert "mixes a batch" in caplog.text
    assert "Both orders are free" in caplog.text


@pytest.mark.parametrize("pooled", [False, True])
def test_attention_refuses_a_model_with_dropout_on(pooled):
    layer = nn.TransformerEncoderLayer(20, 2, 8, dropout=0.5, batch_first=True)

    def respond(samples):
        frames = nn.functional.dropout(layer(samples.unfold(1, 20, 250)))
        return frames.mean(1) if pooled else frames

    noise = np.split(white_noise(200), 10)
    with pytest.raises(EarspanError, match="random from call to call"):
        earspan.explain_attention(earspan.wrap(respond, RATE), noise, sample_rate=RATE)
