"""The one probe: what a few blocks show about a model before any analysis relies on it."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from earspan.errors import EarspanError
from earspan.inputs.audio.recordings import Samples
from earspan.runtime.baseline import TOLERANCE, Array, Baseline, Response
from earspan.runtime.devices import Batching
from earspan.runtime.kernels import has_bfloat16, is_large
from earspan.runtime.runner import Execution, Runner
from earspan.runtime.timing import Locality, Position, locality_of, position_of

# A gain this near to 1 moves no real unit, but makes every sum round in another way.
NUDGE = np.float32(1 + 3e-5)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Profile:
    runner: Runner
    """With the fastest execution that leaves the model's responses as they are."""
    uncovered: int
    """Ticks at either end of an input for which some layer gives no frames."""
    resolution: Array
    """The relative step of each unit's number format, or 1 if the unit holds only rounding."""
    signature: Array
    """Two statistics of each unit, [2, unit], to tell one function from another."""
    locality: Locality | None = None
    position: Position | None = None


def probe(
    plain: Runner,
    blocks: Samples,
    batching: Batching,
    *,
    bfloat16: bool = False,
    locality: bool = False,
    position: bool = False,
) -> Profile:
    """Examine a model on two blocks of unlike sound, [2, samples].

    A model that is random or carries state is refused. Faster kernels, `bfloat16` and batches of
    up to `batching` are each taken only if they change no response. `locality` and `position` cost
    several more passes, so they are measured only if asked for.
    """
    baseline = Baseline(plain, blocks)
    _check_repeatable(plain, baseline)
    baseline.set_aside_rounding(baseline.change(*baseline.respond(plain, NUDGE * blocks[:1])))

    runner = _with_kernels(plain, baseline) if is_large(plain.model) else plain
    if bfloat16 and runner.execution.kernels and has_bfloat16(runner.device):
        runner = _with_bfloat16(runner, baseline)
    runner = _with_batches(runner, baseline, batching)
    logger.info("%s runs on %s with %s.", runner.model.name, runner.device, runner.execution)
    return Profile(
        runner,
        baseline.uncovered,
        baseline.resolution,
        baseline.signature,
        locality_of(runner, baseline) if locality else None,
        position_of(runner.in_float32(), baseline) if position else None,
    )


def random_model_error(name: str) -> EarspanError:
    return EarspanError(
        f"{name} is random from call to call: the same audio gave two responses, and the "
        "difference would pass for a finding. Turn off dropout and noise. If it keeps state, give "
        "earspan.wrap a function that clears it, as reset=."
    )


def _check_repeatable(runner: Runner, baseline: Baseline) -> None:
    (again,) = baseline.respond(runner, baseline.blocks[:1])
    if baseline.mismatch(again).max() > TOLERANCE:
        raise random_model_error(runner.model.name)


def _attempt(runner: Runner, baseline: Baseline, blocks: Samples) -> Response | None:
    """The response to the last block, or None if the model cannot be run in this way."""
    try:
        return baseline.respond(runner, blocks)[-1]
    except EarspanError as error:
        logger.info("%s failed: %s", runner.execution, error)
        return None


def _using(runner: Runner, **changes: object) -> Runner:
    execution: Execution = replace(runner.execution, **changes)  # type: ignore[arg-type]
    return replace(runner, execution=execution)


def _with_kernels(runner: Runner, baseline: Baseline) -> Runner:
    fast = _using(runner, kernels=True)
    if (response := _attempt(fast, baseline, baseline.blocks[:1])) is None:
        return runner
    change = baseline.change(response)
    for name, units in runner.framing.columns.items():
        if np.median(change[units]) > TOLERANCE / 10:
            logger.info("The faster kernels change '%s', so torch's own are used.", name)
            return runner
    baseline.set_aside_rounding(change)
    baseline.response = response
    return fast


def _with_bfloat16(runner: Runner, baseline: Baseline) -> Runner:
    """Use it on the way to as many layers as it does not harm."""
    names = list(runner.framing.layers)
    chosen = names.copy()
    while chosen:
        reduced = _using(runner, bfloat16={name: name in chosen for name in names})
        response = _attempt(reduced, baseline, baseline.blocks[:1])
        harmed = baseline.first_differing(baseline.change(response)) if response else names[0]
        if response and harmed is None:
            baseline.response = response
            return reduced
        logger.info("bfloat16 on the way to %s changes '%s'.", chosen, harmed)
        suspects = [name for name in chosen if names.index(name) <= names.index(str(harmed))]
        chosen.remove(suspects[-1] if suspects else chosen[0])
    return runner


def _with_batches(runner: Runner, baseline: Baseline, batching: Batching) -> Runner:
    if batching.inputs == 1:
        return runner
    # The block comes second, where a model that handles only a batch's first item would fail.
    response = _attempt(_using(runner, batch=2), baseline, baseline.blocks[::-1].copy())
    runner.usage.largest_batch = 1
    if response is None or baseline.first_differing(baseline.change(response)):
        logger.info("The model mixes a batch or fails on one, so it hears one input at a time.")
        return runner
    return _using(runner, batch=batching.inputs, batch_seconds=batching.seconds)
