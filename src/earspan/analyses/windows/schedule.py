"""The rounds of a run, planned a stage at a time from the finished stages alone."""

import logging
from dataclasses import dataclass, field

import numpy as np

from earspan.analyses.windows import plan
from earspan.analyses.windows.dataset import curve_origin
from earspan.analyses.windows.experiment import Experiment
from earspan.analyses.windows.rounds import Round, per_block, plan_rounds
from earspan.analyses.windows.slots import FULL_ROWS
from earspan.runtime.kernels import is_large
from earspan.stats.windows import Peaks, Windows, estimate_windows

FEWEST_DURATIONS = 4  # from which a first estimate is made
MANY_UNITS = 1_000  # the sign of a costly model, where a function hides its parameters

logger = logging.getLogger(__name__)


@dataclass
class Schedule:
    """The rounds planned so far, of which the first `done` have been added up."""

    rounds: list[Round] = field(default_factory=list)
    done: int = 0
    essential: int = 0
    """How many are run however little time there is."""
    expected: float = 0
    """Blocks that the whole run is expected to take."""
    finished: bool = False
    """Whether all are done, and no more are needed."""

    @property
    def durations(self) -> list[int]:
        return sorted({each.duration for each in self.rounds})


def estimates_of(experiment: Experiment, peaks: list[Peaks]) -> dict[float, Windows]:
    """By stretch factor."""
    options = experiment.options
    origin = None if options.as_published else curve_origin(options.settings())
    return {
        factor: estimate_windows(each, options.threshold, pooled=options.pooled, origin=origin)
        for factor, each in zip(options.factors, peaks, strict=True)
    }


def first_stage(experiment: Experiment) -> tuple[list[Round], float]:
    """The pilot's rounds, and the blocks that are expected after them."""
    options, durations = experiment.options, experiment.durations
    if options.refines:
        durations = plan.coarse_durations(durations)
    want = options.segments or plan.PILOT_SEGMENTS
    # A pilot also finds the lags at which later rounds keep their groups.
    first = want if want < 4 * plan.PILOT_SEGMENTS else plan.PILOT_SEGMENTS
    later = sum((want - first) / per_block(experiment.design, each) for each in durations)
    return _pilot(experiment, plan.spread_first(durations), first), later


def essential_rounds(pilot: list[Round]) -> int:
    """How many of the pilot's rounds it takes to finish the first few durations."""
    first = list(dict.fromkeys(each.duration for each in pilot))[:FEWEST_DURATIONS]
    return sum(each.duration in first for each in pilot)


def next_stage(
    experiment: Experiment, durations: list[int], peaks: list[Peaks]
) -> tuple[list[Round], float]:
    """The rounds that follow those at `durations`, and the blocks that are expected after them."""
    design, options = experiment.design, experiment.options
    layers, have = experiment.runner.framing.columns, peaks[0].segments
    cost = 1 / np.array([per_block(design, each) for each in durations])
    if options.target is None:
        want = np.maximum(have, options.segments or 0)
        more = np.minimum(want - have, 3 * have)  # each stage finds better lags for the next
    else:
        estimates = estimates_of(experiment, peaks)
        allowed = experiment.durations if options.refines else []
        if added := plan.refinements(durations, allowed, estimates, layers, options.target):
            logger.info("Windows lie near %s s.", [each / design.sample_rate for each in added])
            return _pilot(experiment, added, plan.PILOT_SEGMENTS), 0
        needs = list(plan.needs(estimates, layers, options.target))
        if waiting := sorted({need.layer for need in needs if need.excess > 1}):
            logger.info("Short of the precision: %s.", ", ".join(waiting))
        limits = _limits(experiment, options.target)
        want = plan.segments_for(needs, have, cost, limits, options.target)
        if design.most_segments:
            want = np.maximum(np.minimum(want, design.most_segments - FULL_ROWS + 1), have)
        smallest = [sum(each.segments for each in plan_rounds(design, d, 0, 1)) for d in durations]
        more = plan.next_stage(have, want, np.array(smallest), cost)

    turns = []
    for duration, earlier, count in zip(durations, have.tolist(), more.tolist(), strict=True):
        rounds = plan_rounds(design, duration, earlier, count)
        turns += [(index / len(rounds), each) for index, each in enumerate(rounds)]
    # Durations take turns, so that a run that runs out of time has served them all.
    return [each for _, each in sorted(turns)], float(np.maximum(want - have - more, 0) @ cost)


def _limits(experiment: Experiment, precision: float) -> dict[str, float]:
    """By layer."""
    layers = experiment.runner.framing.layers
    units = sum(each.units for each in layers.values())
    costly = units >= MANY_UNITS or is_large(experiment.runner.model)
    return {
        name: plan.patience(
            precision, name, outlying=name in experiment.trimmed_layers, costly=costly
        )
        for name in layers
    }


def _pilot(experiment: Experiment, durations: list[int], segments: int) -> list[Round]:
    return [each for d in durations for each in plan_rounds(experiment.design, d, 0, segments)]
