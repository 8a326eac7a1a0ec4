"""The audio that one measurement draws on, checked to be enough."""

import numpy as np

from earspan.analyses.windows.design import JOIN_SECONDS
from earspan.analyses.windows.options import PAPER_DURATIONS, WindowsOptions
from earspan.analyses.windows.slots import FULL_ROWS
from earspan.errors import EarspanError
from earspan.inputs.audio.pool import Piece, Places, Pool, choose_pieces
from earspan.inputs.corpus.corpus import Corpus
from earspan.inputs.corpus.words import FEWEST_TOKENS, select_words

POOL_SECONDS = (2 * 3600, 10 * 3600)
FEWEST_SECONDS, FEWEST_EXCERPTS = 8, 8


class Source:
    def __init__(self, corpus: Corpus, sample_rate: int, options: WindowsOptions) -> None:
        self.options = options
        durations = options.durations or PAPER_DURATIONS
        self._needed = max(FEWEST_TOKENS, (options.segments or 0) + FULL_ROWS - 1)
        self._moments: list[tuple[int, float]] = []
        if options.word_selection:
            pieces = self._around_words(corpus, max(durations))
        else:
            limit = np.clip((options.segments or 0) * max(durations), *POOL_SECONDS)
            pieces = choose_pieces(corpus.recordings, float(limit), options.seed)
        self.pool = Pool(
            corpus.recordings,
            pieces,
            sample_rate=sample_rate,
            normalize=options.normalize,
            stretch=options.factors,
            stretcher=options.stretcher,
        )
        self.notes = corpus.left_out(self.pool.skipped)
        if self.pool.seconds < FEWEST_SECONDS:
            self.pool.close()
            problem = (
                f"Too little audio: {self.pool.seconds:.3g} s is usable, and windows need at "
                f"least {FEWEST_SECONDS} s, or better ten minutes."
            )
            raise EarspanError(" ".join([problem, *self.notes]))

    def check_room(self, length: int) -> None:
        """Refuse excerpts of `length` samples if the recordings hold too few of them."""
        pool = self.pool
        if pool.capacity(length) < FEWEST_EXCERPTS:
            raise EarspanError(
                f"Too little audio for the longest duration. With its crossfade and any natural "
                f"context it takes {length / pool.sample_rate:.3g} s unbroken, but the "
                f"recordings hold {FEWEST_EXCERPTS} such excerpts only up to "
                f"{pool.longest(FEWEST_EXCERPTS) / pool.sample_rate:.3g} s. Give more or longer "
                "recordings, or shorter durations."
            )

    def excerpt(self) -> int:
        """Samples of unbroken speech for natural context, short enough to fit most of the audio."""
        if self.options.word_selection:
            return 0  # each word has an excerpt of its own
        lengths = self.pool.lengths
        typical = np.quantile(lengths, 0.5, weights=lengths, method="inverted_cdf")
        return min(
            int(typical * min(self.pool.stretch)) // 2, self.pool.longest(4 * FEWEST_EXCERPTS)
        )

    def word_places(self, length: int) -> Places | None:
        """The centres of the chosen words around which `length` samples fit."""
        if not self.options.word_selection:
            return None
        places = self.pool.locate(self._moments, length)
        if len(places) < self._needed:
            raise EarspanError(
                f"Only {len(places)} of the chosen words have {length / self.pool.sample_rate:.3g} "
                f"s of usable audio around them, and {self._needed} are needed. Choose shorter "
                "durations or looser thresholds."
            )
        return places

    def _around_words(self, corpus: Corpus, longest: float) -> list[Piece]:
        """The audio near the chosen words, in pieces that do not overlap unless they must."""
        options = self.options
        assert options.word_selection
        context = 2 * JOIN_SECONDS if options.context == "natural" else 0
        room = (longest + context + options.crossfade) / min(options.factors) + 0.01
        self._moments = select_words(
            corpus, options.word_selection, room=room, needed=self._needed, seed=options.seed
        )
        pieces: list[Piece] = []
        for index, centre in sorted(self._moments):
            recording = corpus.recordings[index]
            start, stop = (
                round((centre + side * (room + 1)) * recording.sample_rate) for side in (-1, 1)
            )
            piece = Piece(index, max(start, 0), min(stop, recording.length))
            last = pieces[-1] if pieces else None
            if (
                last
                and last.recording == index
                and piece.start <= last.stop < last.start + 60 * recording.sample_rate
            ):
                piece = piece._replace(start=pieces.pop().start)
            pieces.append(piece)
        return pieces
