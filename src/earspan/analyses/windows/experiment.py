"""From a model, audio and options to the design that suits them."""

import logging
import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from torch import Tensor

from earspan.analyses.windows.design import Design, lag_frames, round_durations
from earspan.analyses.windows.footprint import check_probe_fits, check_run_fits
from earspan.analyses.windows.options import FINER_DURATIONS, PAPER_DURATIONS, WindowsOptions
from earspan.analyses.windows.outliers import suspect_layers
from earspan.analyses.windows.rounds import per_block
from earspan.analyses.windows.sources import Source
from earspan.analyses.windows.stimuli import Stimuli
from earspan.errors import EarspanError
from earspan.inputs.audio.pool import Pool
from earspan.inputs.audio.recordings import Samples
from earspan.inputs.audio.splicing import join
from earspan.models.layers import Layer
from earspan.models.model import Model
from earspan.runtime.bands import Framing
from earspan.runtime.devices import batching
from earspan.runtime.probe import Profile, probe
from earspan.runtime.runner import Runner
from earspan.runtime.timing import Locality

BLOCK_SECONDS = 16
PUBLISHED_BLOCK_SECONDS, PUBLISHED_MARGIN_SECONDS = 48, 8
NEAR_OFFSET = 0.1  # seconds: far less than the lags that are measured
FIRST_LOOK_BLOCKS = 4  # in which outlying frames are sought

logger = logging.getLogger(__name__)


class Decided(NamedTuple):
    """What an unfinished run has settled, and a run that goes on from it must keep."""

    whole_frames: bool
    """Whether every segment is whole frames and begins on one, as in format 1."""
    trimmed_layers: list[str]
    layers: list[str]
    """In the order of their sums."""
    offset: float
    """The time stamp by which responses were placed."""
    bfloat16: bool


@dataclass(frozen=True)
class Experiment:
    options: WindowsOptions
    stimuli: Stimuli
    durations: list[int]
    """In samples: all that may be run."""
    profile: Profile
    locality: Locality
    trimmed_layers: list[str]
    """Those that are also measured without their outlying frames."""
    notes: list[str]
    directions: dict[str, Tensor] = field(default_factory=dict)
    """[unit, direction] for each layer that has a layer of them."""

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
    def decided(self) -> Decided:
        framing, reduced = self.runner.framing, bool(self.runner.execution.bfloat16_layers)
        whole_frames, layers = self.design.coarsest_hop is None, list(framing.layers)
        return Decided(whole_frames, self.trimmed_layers, layers, framing.placed_by, reduced)


def framing_of(model: Model, layers: list[Layer], decided: Decided | None) -> Framing:
    """An unfinished run keeps its order of layers and its placing, which change no number."""
    if decided is None:
        return Framing.of(model, layers)
    if {layer.name for layer in layers} == set(decided.layers):
        layers = sorted(layers, key=lambda layer: decided.layers.index(layer.name))
    near = abs(decided.offset - model.offset) <= NEAR_OFFSET
    return Framing.of(model, layers, decided.offset if near else None)


def prepare(
    runner: Runner, largest: int, source: Source, options: WindowsOptions, decided: Decided | None
) -> Experiment:
    """Probe the model, and choose the block, the margins and the orders.

    `largest` is the most values that any layer puts out for a second of audio.
    """
    model, tick, pool, notes = runner.model, runner.framing.tick, source.pool, list(source.notes)
    sample_rate, crossfade = pool.sample_rate, round(options.crossfade * pool.sample_rate)
    whole_frames = decided.whole_frames if decided else options.as_published
    if whole_frames and not options.as_published:
        notes.append(
            "This run began in format 1, so all its segments are whole frames and begin on one. "
            "Windows of under ten frames may read several percent long. A new run would not."
        )
    if codes := [name for name, layer in runner.framing.layers.items() if layer.codes]:
        notes.append(
            f"The integers in {', '.join(codes)} are taken as codes, so their correlation is their "
            "agreement beyond chance (Cohen's kappa). If they are amounts, return them as floats."
        )
    asked = options.durations or PAPER_DURATIONS
    if options.refines and not whole_frames:
        asked = (*asked, *FINER_DURATIONS)
    durations = round_durations(asked, sample_rate, tick, crossfade, whole_ticks=whole_frames)
    source.check_room(durations[-1] + crossfade)

    seconds = _block_seconds(options, model.block, durations[-1] / sample_rate)
    block = (
        round(seconds * sample_rate) if model.block else round(seconds * sample_rate / tick) * tick
    )
    check_probe_fits(runner, block // tick)
    exact = options.full_precision or options.as_published or (decided and not decided.bfloat16)
    profile = probe(
        runner,
        _scrambled(pool, block, 2, options.seed),
        batching(model, runner.device, largest, shortest=seconds),
        bfloat16=not exact,
        locality=True,
    )
    assert profile.locality

    natural, local = options.context == "natural", profile.locality.margin is not None
    slots = natural or not (local or options.as_published)
    _log_orders(slots, natural, local)
    if not (local or slots):
        notes.append(
            "This model's responses depend on the place in its input. The published design "
            "counts that as context, which lengthens windows; the default design does not."
        )
    margin = _margin(profile, profile.locality, slots)
    if options.as_published:
        published = min(PUBLISHED_MARGIN_SECONDS, seconds / 3)
        margin = max(margin, math.ceil(published * sample_rate / tick))
    excerpt = min(source.excerpt(), block) // tick if natural else None
    coarsest_hop = None if whole_frames else tick / min(b.frames for b in runner.framing.bands)
    design = Design(sample_rate, tick, block, crossfade, margin, slots, excerpt, coarsest_hop)
    logger.info("Blocks last %g s, with margins of %g s.", seconds, margin * tick / sample_rate)

    durations = _fitting(durations, design, options, notes)
    longest = max(map(design.source, durations))
    source.check_room(longest)
    if (words := source.word_places(longest)) is not None:
        design = replace(design, most_segments=len(words))
    check_run_fits(runner, design, durations, len(options.factors))
    stimuli = Stimuli(design, pool, options.seed, words)
    if decided:
        trimmed = decided.trimmed_layers
    else:
        first_look = _scrambled(pool, block, FIRST_LOOK_BLOCKS, options.seed)
        trimmed = suspect_layers(profile.runner, first_look, range(margin, design.ticks - margin))
    logger.info("Also measured without outlying frames: %s.", ", ".join(trimmed) or "no layer")
    return Experiment(options, stimuli, durations, profile, profile.locality, trimmed, notes)


def _block_seconds(options: WindowsOptions, fixed: float | None, longest: float) -> float:
    if fixed and options.block not in (None, fixed):
        raise EarspanError(f"This model takes only blocks of {fixed:g} s, not {options.block:g}.")
    usual = PUBLISHED_BLOCK_SECONDS if options.as_published else BLOCK_SECONDS
    return fixed or options.block or max(usual, math.ceil(6.4 * longest))


def _scrambled(pool: Pool, block: int, count: int, seed: int) -> Samples:
    """`count` blocks of short segments in random order."""
    crossfade = pool.sample_rate // 50
    length = min(pool.sample_rate // 4, pool.longest(1) - crossfade)
    segments = count * math.ceil(block / length)
    centres = pool.draw(np.random.default_rng(seed), segments, length + crossfade)
    excerpts = pool.read(centres, length + crossfade).reshape(count, -1, length + crossfade)
    return join(excerpts, crossfade)[:, :block]


def _log_orders(slots: bool, natural: bool, local: bool) -> None:
    if slots:
        why = "natural context needs it" if natural else "no margin hides a place in the input"
        logger.info("Each segment keeps its slot, because %s.", why)
    else:
        why = "the model's responses are local" if local else "the paper has them"
        logger.info("Both orders are free, because %s.", why)


def _margin(profile: Profile, locality: Locality, slots: bool) -> int:
    """Ticks at a block's ends that are not scored. In slots, all lags must lie inside the block."""
    bands = profile.runner.framing.bands
    lags = max(math.ceil((lag_frames(band) + 1) / band.frames) for band in bands) if slots else 0
    return max(locality.margin or 0, lags + profile.uncovered)


def _fitting(
    durations: list[int], design: Design, options: WindowsOptions, notes: list[str]
) -> list[int]:
    """The durations that a block has room for."""
    whole = design.ticks * design.tick
    fitting = [each for each in durations if 3 * each <= whole and per_block(design, each) >= 1]
    if too_long := sorted(set(durations) - set(fitting)):
        block = f"A block of {design.block / design.sample_rate:.4g} s"
        if not fitting:
            raise EarspanError(f"{block} leaves no room between its margins. Choose a longer one.")
        listed = ", ".join(f"{each / design.sample_rate:.3g}" for each in too_long)
        problem = f"{block} is too short for durations of {listed} s."
        if options.durations or len(fitting) < 2:
            raise EarspanError(f"{problem} Choose shorter durations or a longer block.")
        notes.append(f"{problem} They were left out.")
    if len(fitting) < 2:
        raise EarspanError(
            f"All durations round to {durations[0] / design.sample_rate:.3g} s at frames of "
            f"{1000 * design.tick / design.sample_rate:.3g} ms. Give durations that differ more."
        )
    return fitting
