"""How many bytes a measurement takes, so that one that cannot fit is refused before it begins."""

from collections.abc import Sequence

from earspan.analyses.windows.design import Design
from earspan.analyses.windows.rounds import plan_rounds
from earspan.runtime.bands import Band
from earspan.runtime.runner import Runner
from earspan.runtime.scratch import MOST_HELD, check_room

FLOAT = 4  # bytes
PROBE_BLOCKS = 5  # responses that the probe holds at once
MANY_SEGMENTS = 10_000  # enough that their rounds are of the largest size


def sums_bytes(design: Design, band: Band, durations: Sequence[int]) -> int:
    """Those of one unit's three sums by lag, at one stretch factor."""
    lags = sum(len(design.lags(each, band)) * design.phases(each, band) for each in durations)
    return 3 * lags * FLOAT


def check_probe_fits(runner: Runner, ticks: int) -> None:
    _check(runner, memory=PROBE_BLOCKS * _response_bytes(runner, ticks), files=0)


def check_run_fits(runner: Runner, design: Design, durations: Sequence[int], factors: int) -> None:
    """For a run at all of `durations`, and at this many stretch factors."""
    largest = [plan_rounds(design, each, 0, MANY_SEGMENTS)[:1] for each in durations]
    blocks = max((each.blocks(design) for rounds in largest for each in rounds), default=0)
    responses = 2 * blocks * _response_bytes(runner, len(design.kept))
    sums = curves = 0
    for band in runner.framing.bands:
        units = factors * len(band.columns)
        sums += units * sums_bytes(design, band, durations)
        curves += units * len(durations) * len(design.lags(durations[-1], band)) * FLOAT
    files = sum(size for size in (responses, sums) if size > MOST_HELD)
    _check(runner, memory=responses + sums + curves - files, files=files)


def _response_bytes(runner: Runner, ticks: int) -> int:
    """Those on a GPU take none of the computer's memory."""
    values = sum(ticks * band.frames * len(band.columns) for band in runner.framing.bands)
    return values * runner.dtype.itemsize if runner.device.type == "cpu" else 0


def _check(runner: Runner, *, memory: float, files: float) -> None:
    units = sum(len(band.columns) for band in runner.framing.bands)
    advice = "Measure fewer layers, durations or stretch factors in each run."
    check_room(f"Measuring {units:,} units", memory=memory, files=files, advice=advice)
