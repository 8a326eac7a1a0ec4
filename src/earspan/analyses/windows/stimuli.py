"""The audio of a round: segments drawn, put in two orders, and cut into blocks."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from earspan.analyses.windows.design import SLOT_BLOCKS, Design, Round
from earspan.inputs.audio.pool import Places, Pool
from earspan.inputs.audio.recordings import Samples
from earspan.inputs.audio.splicing import join


@dataclass(frozen=True)
class Layout:
    """Where a round's segments lie, in ticks, in the kept responses laid end to end."""

    duration: int
    onsets: NDArray[np.int64]
    """[order, segment], for the segments that are scored."""
    rows: int
    period: int
    """Each order's response is `rows` repeats of `period` ticks, alike but for the audio."""


@dataclass(frozen=True)
class Stimuli:
    design: Design
    pool: Pool
    seed: int
    words: Places | None = None
    """Where scored segments are centred. By default they are drawn from anywhere."""

    def build(self, round_: Round, factor: float = 1.0) -> tuple[Samples, Layout]:
        """The blocks of both orders, [2 x blocks, samples], and where the segments went.

        The draws do not depend on `factor`, so each rate has the same moments in the same orders.
        """
        rng = np.random.default_rng([self.seed, round_.duration * self.design.tick, round_.earlier])
        return (self._slots if self.design.slots else self._free)(round_, factor, rng)

    def _free(
        self, round_: Round, factor: float, rng: np.random.Generator
    ) -> tuple[Samples, Layout]:
        design, (duration, _, count) = self.design, round_
        segments = self._draw(round_, factor, rng, count, slice(None))
        orders = np.stack([np.arange(count), rng.permutation(count)])
        # The blocks overlap by their margins, so that their kept parts make up the whole loop.
        before, step = design.margin * design.tick, len(design.kept) * design.tick
        length = (design.blocks(round_) - 1) * step + design.block
        sequences = join(segments[orders], design.crossfade)
        blocks = sliding_window_view(_looped(sequences, -before, length), design.block, axis=1)
        layout = Layout(duration, orders.argsort() * duration, rows=count, period=duration)
        return np.concatenate(list(blocks[:, ::step])), layout

    def _slots(
        self, round_: Round, factor: float, rng: np.random.Generator
    ) -> tuple[Samples, Layout]:
        design, duration = self.design, round_.duration
        length = duration * design.tick
        count = math.ceil(design.block / length)
        slots = np.array(design.scored_slots(duration)[: round_.segments // SLOT_BLOCKS])
        if design.excerpt is None:
            segments = self._draw(round_, factor, rng, (SLOT_BLOCKS, count), np.s_[:, slots])
            first = join(segments, design.crossfade)
        else:
            # Joins lie at the same places in all blocks, so a slot is scored in all or in none.
            run, gap = design.natural_run(duration)
            shape = SLOT_BLOCKS, math.ceil(count / (run + gap))
            excerpts = self._draw(
                round_, factor, rng, shape, np.s_[:, (slots - slots[0]) // (run + gap)]
            )
            start = gap * length // 2 - slots[0] * length
            speech = join(excerpts, design.crossfade)
            first = _looped(speech, start, count * length)
            padded = _looped(
                speech, start - design.crossfade // 2, count * length + design.crossfade
            )
            segments = sliding_window_view(padded, length + design.crossfade, axis=1)[:, ::length]

        # A position embedding would differ between the two orders, so a segment keeps its slot
        # and changes its block.
        rows = np.tile(np.arange(SLOT_BLOCKS)[:, None], count)
        shuffled = rng.permuted(rows, axis=0)
        second = join(segments[shuffled, np.arange(count)], design.crossfade)
        onsets = (
            np.stack([rows, shuffled.argsort(axis=0)])[..., slots] * design.span + slots * duration
        )
        layout = Layout(duration, onsets.reshape(2, -1), rows=SLOT_BLOCKS, period=design.span)
        return np.concatenate([first[:, : design.block], second[:, : design.block]]), layout

    def _draw(
        self,
        round_: Round,
        factor: float,
        rng: np.random.Generator,
        shape: int | tuple[int, int],
        scored: slice | tuple[slice, NDArray[np.int64]],
    ) -> Samples:
        """Excerpts [*shape, samples], of which those `scored` are centred on words if any."""
        length = self.design.source(round_.duration)
        centres = self.pool.draw(rng, int(np.prod(shape)), length).reshape(shape)
        if self.words is not None:
            words = np.random.default_rng([self.seed, round_.duration]).permutation(self.words)
            centres[scored] = words[round_.earlier :][: round_.segments].reshape(
                centres[scored].shape
            )
        return self.pool.read(centres.ravel(), length, factor).reshape(*centres.shape, length)


def _looped(sequences: Samples, start: int, length: int) -> Samples:
    """`length` samples from `start` of each row, which repeats without end in both directions."""
    before, after = max(-start, 0), max(start + length - sequences.shape[1], 0)
    looped = np.pad(sequences, [(0, 0), (before, after)], mode="wrap")
    return looped[:, start + before : start + before + length]
