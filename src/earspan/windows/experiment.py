"""From a model, audio and settings to the design that suits them."""

import math
from dataclasses import dataclass

import numpy as np

from earspan.audio.pool import Pool
from earspan.errors import EarspanError
from earspan.models.devices import batch_size
from earspan.models.layers import Survey
from earspan.windows.design import Design, round_durations
from earspan.windows.estimate import Array
from earspan.windows.probe import Findings, probe
from earspan.windows.responses import Recorder
from earspan.windows.settings import PAPER_DURATIONS, Settings
from earspan.windows.sources import Source
from earspan.windows.stimuli import Stimuli

BLOCK_SECONDS = 16
PUBLISHED_BLOCK_SECONDS, PUBLISHED_MARGIN_SECONDS = 48, 8


@dataclass(frozen=True)
class Experiment:
    settings: Settings
    recorder: Recorder
    stimuli: Stimuli
    durations: list[int]
    """In ticks."""
    findings: Findings
    notes: list[str]

    @property
    def pool(self) -> Pool:
        return self.stimuli.pool

    @property
    def design(self) -> Design:
        return self.stimuli.design

    @property
    def seconds(self) -> Array:
        """The durations in seconds."""
        return np.array(self.durations) * self.design.tick / self.pool.rate


def prepare(survey: Survey, recorder: Recorder, source: Source, settings: Settings) -> Experiment:
    """Probe the model, and choose the block, the margins and the orders."""
    model, tick, pool, notes = survey.model, recorder.tick, source.pool, list(source.notes)
    rate = pool.rate
    crossfade = round(settings.crossfade * rate)
    durations = round_durations(settings.durations or PAPER_DURATIONS, rate, tick, crossfade)
    source.check_room(durations[-1] * tick + crossfade)

    coarsest = max(recorder.layers.values(), key=lambda layer: layer.hop)
    finest = min(layer.hop.numerator for layer in recorder.layers.values())
    asked = settings.durations or PAPER_DURATIONS
    if tick > max(finest, rate / 50) and len(round_durations(asked, rate, finest, crossfade)) > len(
        durations
    ):
        notes.append(
            f"To be whole frames in '{coarsest.name}' and all other layers, durations are "
            f"multiples of {1000 * tick / rate:.3g} ms. Faster layers are measured more finely on "
            "their own."
        )

    block = _block(settings, model.block, durations[-1] * tick / rate)
    samples = round(block * rate) if model.block else round(block * rate / tick) * tick
    exact = settings.full_precision or settings.as_published
    findings = probe(
        recorder,
        pool,
        samples,
        batch=batch_size(model, recorder.device, survey.largest * block),
        bfloat16=not exact,
        seed=settings.seed,
    )

    natural = settings.context == "natural"
    slots = natural or (findings.margin is None and not settings.as_published)
    reach = max(math.ceil((band.reach + 1) / band.frames) for band in recorder.bands)
    margin = max(findings.margin or 0, (reach if slots else 0) + recorder.uncovered)
    if settings.as_published:
        margin = max(margin, math.ceil(min(PUBLISHED_MARGIN_SECONDS, block / 3) * rate / tick))
    if findings.margin is None and not slots:
        notes.append(
            "This model's responses depend on the place in its input. The published design "
            "counts that as context, which lengthens windows; the default design does not."
        )
    excerpt = min(source.excerpt(), samples) // tick if natural else None
    design = Design(rate, tick, samples, crossfade, margin, slots, excerpt)

    fitting = [d for d in durations if 3 * d <= design.span and design.per_block(d) >= 1]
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
    longest = max(map(design.source, fitting))
    source.check_room(longest)
    stimuli = Stimuli(design, pool, settings.seed, source.word_places(longest))
    return Experiment(settings, recorder, stimuli, fitting, findings, notes)


def _block(settings: Settings, fixed: float | None, longest: float) -> float:
    if fixed and settings.block not in (None, fixed):
        raise EarspanError(f"This model takes only blocks of {fixed:g} s, not {settings.block:g}.")
    usual = PUBLISHED_BLOCK_SECONDS if settings.as_published else BLOCK_SECONDS
    return fixed or settings.block or max(usual, math.ceil(6.4 * longest))
