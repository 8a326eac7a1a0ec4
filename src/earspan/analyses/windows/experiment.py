"""From a model, audio and options to the design that suits them."""

import math
from dataclasses import dataclass

import numpy as np

from earspan.analyses.windows.design import Design, round_durations
from earspan.analyses.windows.estimate import Array
from earspan.analyses.windows.options import PAPER_DURATIONS, WindowsOptions
from earspan.analyses.windows.probe import Findings, probe
from earspan.analyses.windows.responses import Recorder
from earspan.analyses.windows.sources import Source
from earspan.analyses.windows.stimuli import Stimuli
from earspan.errors import EarspanError
from earspan.inputs.audio.pool import Pool
from earspan.models.layers import Survey
from earspan.runtime.devices import batch_size

BLOCK_SECONDS = 16
PUBLISHED_BLOCK_SECONDS, PUBLISHED_MARGIN_SECONDS = 48, 8


@dataclass(frozen=True)
class Experiment:
    options: WindowsOptions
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
        return np.array(self.durations) * self.design.tick / self.pool.sample_rate


def prepare(
    survey: Survey, recorder: Recorder, source: Source, options: WindowsOptions
) -> Experiment:
    """Probe the model, and choose the block, the margins and the orders."""
    model, tick, pool, notes = survey.model, recorder.tick, source.pool, list(source.notes)
    sample_rate = pool.sample_rate
    crossfade = round(options.crossfade * sample_rate)
    durations = round_durations(options.durations or PAPER_DURATIONS, sample_rate, tick, crossfade)
    source.check_room(durations[-1] * tick + crossfade)

    coarsest = max(recorder.layers.values(), key=lambda layer: layer.hop)
    finest = min(layer.hop.numerator for layer in recorder.layers.values())
    asked = options.durations or PAPER_DURATIONS
    if tick > max(finest, sample_rate / 50) and len(
        round_durations(asked, sample_rate, finest, crossfade)
    ) > len(durations):
        notes.append(
            f"To be whole frames in '{coarsest.name}' and all other layers, durations are "
            f"multiples of {1000 * tick / sample_rate:.3g} ms. Faster layers are measured more "
            "finely on their own."
        )

    block = _block(options, model.block, durations[-1] * tick / sample_rate)
    samples = (
        round(block * sample_rate) if model.block else round(block * sample_rate / tick) * tick
    )
    exact = options.full_precision or options.as_published
    findings = probe(
        recorder,
        pool,
        samples,
        batch=batch_size(model, recorder.device, survey.largest * block),
        bfloat16=not exact,
        seed=options.seed,
    )

    natural = options.context == "natural"
    slots = natural or (findings.margin is None and not options.as_published)
    reach = max(math.ceil((band.reach + 1) / band.frames) for band in recorder.bands)
    margin = max(findings.margin or 0, (reach if slots else 0) + recorder.uncovered)
    if options.as_published:
        margin = max(
            margin, math.ceil(min(PUBLISHED_MARGIN_SECONDS, block / 3) * sample_rate / tick)
        )
    if findings.margin is None and not slots:
        notes.append(
            "This model's responses depend on the place in its input. The published design "
            "counts that as context, which lengthens windows; the default design does not."
        )
    excerpt = min(source.excerpt(), samples) // tick if natural else None
    design = Design(sample_rate, tick, samples, crossfade, margin, slots, excerpt)

    fitting = [d for d in durations if 3 * d <= design.span and design.per_block(d) >= 1]
    if len(fitting) < len(durations):
        problem = f"A block of {block:g} s is too short for durations of " + (
            f"{min(set(durations) - set(fitting)) * tick / sample_rate:.3g} s and more."
        )
        if options.durations or len(fitting) < 2:
            raise EarspanError(f"{problem} Choose shorter durations or a longer block.")
        notes.append(f"{problem} They were left out.")
    if len(fitting) < 2:
        raise EarspanError(
            f"All durations round to {durations[0] * tick / sample_rate:.3g} s at frames of "
            f"{1000 * tick / sample_rate:.3g} ms. Give durations that differ by a frame or more."
        )
    longest = max(map(design.source, fitting))
    source.check_room(longest)
    stimuli = Stimuli(design, pool, options.seed, source.word_places(longest))
    return Experiment(options, recorder, stimuli, fitting, findings, notes)


def _block(options: WindowsOptions, fixed: float | None, longest: float) -> float:
    if fixed and options.block not in (None, fixed):
        raise EarspanError(f"This model takes only blocks of {fixed:g} s, not {options.block:g}.")
    usual = PUBLISHED_BLOCK_SECONDS if options.as_published else BLOCK_SECONDS
    return fixed or options.block or max(usual, math.ceil(6.4 * longest))
