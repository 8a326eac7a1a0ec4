"""From a model, audio and settings to the design that suits them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from earspan.audio.pool import Pool
from earspan.audio.recordings import find_recordings
from earspan.errors import EarspanError
from earspan.models.arithmetic import batch_size, gains_from_bfloat16
from earspan.models.layers import Survey
from earspan.windows.design import Design, round_durations
from earspan.windows.estimate import Array
from earspan.windows.probe import Findings, probe
from earspan.windows.responses import Recorder
from earspan.windows.settings import PAPER_DURATIONS, Settings

BLOCK_SECONDS = 16
PUBLISHED_BLOCK_SECONDS, PUBLISHED_MARGIN_SECONDS = 48, 8
POOL_SECONDS = (2 * 3600, 10 * 3600)
FEWEST_SECONDS, FEWEST_EXCERPTS = 8, 8


@dataclass(frozen=True)
class Experiment:
    settings: Settings
    recorder: Recorder
    pool: Pool
    design: Design
    durations: list[int]
    """In ticks."""
    findings: Findings
    notes: list[str]

    @property
    def seconds(self) -> Array:
        """The durations in seconds."""
        return np.array(self.durations) * self.design.tick / self.pool.rate

    @property
    def layers(self) -> dict[str, slice]:
        """Where each layer's units lie among all."""
        layers = self.recorder.layers
        edges = np.cumsum([0, *(layer.units for layer in layers.values())]).tolist()
        return {name: slice(*edges[index : index + 2]) for index, name in enumerate(layers)}


def open_pool(
    audio: Any, sample_rate: int | None, rate: int, settings: Settings
) -> tuple[Pool, list[str]]:
    """The audio at the model's rate, and notes on what was left out."""
    recordings, skipped = find_recordings(audio, sample_rate)
    needed = (settings.segments or 0) * max(settings.durations or PAPER_DURATIONS)
    pool = Pool(
        recordings,
        rate=rate,
        limit=float(np.clip(needed, *POOL_SECONDS)),
        normalize=settings.normalize,
        seed=settings.seed,
    )
    skipped |= pool.skipped
    listed = "; ".join(f"{name} ({reason})" for name, reason in list(skipped.items())[:10])
    notes = [f"Left out {len(skipped)} of the recordings: {listed}."] if skipped else []
    if pool.seconds < FEWEST_SECONDS:
        pool.close()
        problem = (
            f"Too little audio: {pool.seconds:.3g} s is usable, and windows need at least "
            f"{FEWEST_SECONDS} s, or better ten minutes."
        )
        raise EarspanError(" ".join([problem, *notes]))
    return pool, notes


def prepare(
    survey: Survey, recorder: Recorder, pool: Pool, settings: Settings, notes: list[str]
) -> Experiment:
    """Probe the model, and choose the block, the margins and the orders."""
    model, tick, rate = survey.model, recorder.tick, pool.rate
    crossfade = round(settings.crossfade * rate)
    durations = round_durations(settings.durations or PAPER_DURATIONS, rate, tick, crossfade)
    _check_audio(pool, durations[-1] * tick + crossfade)

    block = _block(settings, model.block, durations[-1] * tick / rate)
    samples = round(block * rate) if model.block else round(block * rate / tick) * tick
    exact = settings.full_precision or settings.as_published
    findings = probe(
        recorder,
        pool,
        samples,
        batch=batch_size(model, recorder.device, survey.largest * block),
        bfloat16=not exact and gains_from_bfloat16(model, recorder.device),
        seed=settings.seed,
    )

    if settings.as_published:
        margin = math.ceil(min(PUBLISHED_MARGIN_SECONDS, block / 3) * rate / tick)
        design = Design(tick, samples, crossfade, max(margin, recorder.uncovered), slots=False)
        if findings.margin is None:
            notes.append(
                "This model's responses depend on the place in its input. The published design "
                "counts that as context, which lengthens windows; the default design does not."
            )
    elif findings.margin is None:
        reach = max(math.ceil((band.reach + 1) / band.frames) for band in recorder.bands)
        design = Design(tick, samples, crossfade, reach + recorder.uncovered, slots=True)
    else:
        design = Design(tick, samples, crossfade, findings.margin, slots=False)

    fitting = [d for d in durations if 3 * d <= design.span and design.segments(d, 1) > 0]
    if len(fitting) < len(durations):
        problem = f"A block of {block:g} s is too short for durations of " + (
            f"{min(set(durations) - set(fitting)) * tick / rate:.3g} s and more."
        )
        if settings.durations or len(fitting) < 2:
            raise EarspanError(f"{problem} Choose shorter durations or a longer block.")
        notes.append(f"{problem} They were left out.")
    if len(fitting) < 2:
        raise EarspanError(
            f"All durations round to {durations[0] * tick / rate:.3g} s at frames of "
            f"{1000 * tick / rate:.3g} ms. Give durations that differ by a frame or more."
        )
    return Experiment(settings, recorder, pool, design, fitting, findings, notes)


def _block(settings: Settings, fixed: float | None, longest: float) -> float:
    if fixed and settings.block not in (None, fixed):
        raise EarspanError(f"This model takes only blocks of {fixed:g} s, not {settings.block:g}.")
    usual = PUBLISHED_BLOCK_SECONDS if settings.as_published else BLOCK_SECONDS
    return fixed or settings.block or max(usual, math.ceil(6.4 * longest))


def _check_audio(pool: Pool, longest: int) -> None:
    if pool.capacity(longest) < FEWEST_EXCERPTS:
        fits = max(n for n in range(1, longest, 1 + longest // 1000) if pool.capacity(n) >= FEWEST_EXCERPTS)
        raise EarspanError(
            f"Too little audio for the longest duration: the recordings hold "
            f"{pool.capacity(longest)} separate segments of {longest / pool.rate:.3g} s with the "
            f"crossfade, and {FEWEST_EXCERPTS} are the least. Give more or longer recordings, or "
            f"durations under {fits / pool.rate:.2g} s."
        )
