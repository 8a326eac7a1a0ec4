"""From a model, audio and options to the design that suits them."""

import logging
import math
from dataclasses import dataclass

import numpy as np

from earspan.analyses.windows.design import Design, lag_frames, round_durations
from earspan.analyses.windows.estimate import Array
from earspan.analyses.windows.options import PAPER_DURATIONS, WindowsOptions
from earspan.analyses.windows.sources import Source
from earspan.analyses.windows.stimuli import Stimuli
from earspan.errors import EarspanError
from earspan.inputs.audio.pool import Pool
from earspan.inputs.audio.recordings import Samples
from earspan.inputs.audio.splicing import join
from earspan.models.layers import Survey
from earspan.runtime.devices import batching
from earspan.runtime.probe import Profile, probe
from earspan.runtime.runner import Runner

BLOCK_SECONDS = 16
PUBLISHED_BLOCK_SECONDS, PUBLISHED_MARGIN_SECONDS = 48, 8

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Experiment:
    options: WindowsOptions
    stimuli: Stimuli
    durations: list[int]
    """In ticks."""
    profile: Profile
    notes: list[str]

    @property
    def runner(self) -> Runner:
        return self.profile.runner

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


def prepare(survey: Survey, runner: Runner, source: Source, options: WindowsOptions) -> Experiment:
    """Probe the model, and choose the block, the margins and the orders."""
    model, tick, pool, notes = survey.model, runner.framing.tick, source.pool, list(source.notes)
    sample_rate = pool.sample_rate
    crossfade = round(options.crossfade * sample_rate)
    durations = round_durations(options.durations or PAPER_DURATIONS, sample_rate, tick, crossfade)
    source.check_room(durations[-1] * tick + crossfade)

    coarsest = max(runner.framing.layers.values(), key=lambda layer: layer.hop)
    finest = min(layer.hop.numerator for layer in runner.framing.layers.values())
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
    profile = probe(
        runner,
        _scrambled(pool, samples, options.seed),
        batching(model, runner.device, survey.largest, shortest=block),
        bfloat16=not exact,
        locality=True,
    )
    assert profile.locality
    findings = profile.locality

    natural = options.context == "natural"
    slots = natural or (findings.margin is None and not options.as_published)
    if slots:
        why = "natural context needs it" if natural else "no margin hides a place in the input"
        logger.info("Each segment keeps its slot, because %s.", why)
    else:
        why = "the paper has them" if options.as_published else "the model's responses are local"
        logger.info("Both orders are free, because %s.", why)
    reach = max(math.ceil((lag_frames(band) + 1) / band.frames) for band in runner.framing.bands)
    margin = max(findings.margin or 0, (reach if slots else 0) + profile.uncovered)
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
    return Experiment(options, stimuli, fitting, profile, notes)


def _scrambled(pool: Pool, block: int, seed: int) -> Samples:
    """Two blocks of short segments in random order, for the probe."""
    crossfade = pool.sample_rate // 50
    length = min(pool.sample_rate // 4, pool.longest(1) - crossfade)
    count = math.ceil(block / length)
    centres = pool.draw(np.random.default_rng(seed), 2 * count, length + crossfade)
    segments = pool.read(centres, length + crossfade).reshape(2, count, -1)
    return join(segments, crossfade)[:, :block]


def _block(options: WindowsOptions, fixed: float | None, longest: float) -> float:
    if fixed and options.block not in (None, fixed):
        raise EarspanError(f"This model takes only blocks of {fixed:g} s, not {options.block:g}.")
    usual = PUBLISHED_BLOCK_SECONDS if options.as_published else BLOCK_SECONDS
    return fixed or options.block or max(usual, math.ceil(6.4 * longest))
